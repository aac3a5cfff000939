"""A check finds no compiled copy of older source."""

import os
from contextlib import suppress
from pathlib import Path

from statemachines.workspace.source.listing import names_in


def drop_stale_bytecode(checkout: Path) -> None:
    """Python and pytest trust bytecode whose source has the same size and second, and so would run the old code."""
    if not checkout.is_dir():
        return
    top, sources = os.fsencode(checkout) + b"/", set(names_in(checkout))
    mirror = os.fsencode(os.environ.get("PYTHONPYCACHEPREFIX", ""))
    for package in {name[: name.rfind(b"/") + 1] for name in sources if name.endswith(b".py")}:
        cache = os.path.join(top, mirror + top + package if mirror else package + b"__pycache__/")
        with suppress(OSError):
            for name in os.listdir(cache):
                if name.endswith(b".pyc") and (cache + name).removeprefix(top) not in sources:
                    _drop_if_older(cache + name, top + package + name.partition(b".")[0] + b".py")


def _drop_if_older(bytecode: bytes, source: bytes) -> None:
    with suppress(OSError):
        if os.lstat(bytecode).st_mtime_ns <= os.stat(source).st_ctime_ns:
            os.unlink(bytecode)
