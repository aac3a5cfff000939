"""Files that appear whole or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def drafted(path: Path, suffix: str) -> Iterator[Path]:
    """An empty file beside `path`, which durably takes its place if the block ends well."""
    draft = path.with_name(path.name + suffix)
    draft.write_bytes(b"")
    try:
        yield draft
        _sync(draft, os.O_RDWR)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(PermissionError):  # Windows cannot open a folder
        _sync(path.parent, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    file = os.open(path, flags)
    try:
        os.fsync(file)
        if sys.platform == "darwin":  # where that stops at the drive's cache
            import fcntl

            with suppress(OSError):  # not every file system can
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)
    finally:
        os.close(file)
