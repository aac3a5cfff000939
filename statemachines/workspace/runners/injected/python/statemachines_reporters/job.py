"""What a reporter knows of the check that it is in, and how it keeps that from the tests."""

from __future__ import annotations

import json
import os
import sys

PYTHON_FOLDER = os.path.dirname(os.path.dirname(__file__))
INJECTED = os.path.dirname(PYTHON_FOLDER)
REPORTS = os.path.dirname(INJECTED)


def checkout(injected: str = INJECTED) -> str:
    with open(os.path.join(injected, "checkout"), "rb") as file:
        return os.fsdecode(file.read())


def withdraw(injected: str = INJECTED) -> dict[str, str]:
    """Take the reporters out of the environment, so that a test's own runs are silent. Gives what was there."""
    preload = "--require " + json.dumps(f"{injected}/node/preload.cjs", ensure_ascii=False)
    before = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "NODE_OPTIONS") if name in os.environ}
    for name, value in before.items():
        if name == "NODE_OPTIONS":
            rest = value.replace(preload, "").strip()
        else:
            rest = ":".join(folder for folder in value.split(":") if not folder.startswith(injected))
        if rest:
            os.environ[name] = rest
        else:
            del os.environ[name]
    return before


class Turn:
    """Only the outermost run in a process reports, and not one that a test makes."""

    taken = False

    def __init__(self) -> None:
        Turn.taken = True
        self.environment = withdraw()

    def end(self) -> None:
        os.environ.update(self.environment)
        Turn.taken = False


def imported() -> dict[str, str]:
    """The file of each module outside the standard library."""
    standard = os.path.dirname(os.__file__) + os.sep
    files = {}
    for name, module in list(sys.modules.items()):
        try:
            file = object.__getattribute__(module, "__dict__").get("__file__")  # which wakes no lazy module
        except AttributeError:
            continue
        is_wanted = isinstance(file, str) and os.path.isabs(file) and not file.startswith(INJECTED)
        if is_wanted and ("-packages" in file or not file.startswith(standard)):
            files[name] = file
    return files
