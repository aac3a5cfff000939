"""Captures the measurement files that a run wrote, and no file that was merely lying there."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from statemachines.workspace import evidence
from statemachines.workspace.order import LOCK
from statemachines.workspace.stamps import SECOND, Versions, settles_at, version_of


def capture(measurements: dict[str, str], left_over: Versions, roots: list[Path], folder: Path) -> dict[str, str]:
    """Copy each file that was written into `folder`, and give the copies' names."""
    copies = {}
    for number, (name, path) in enumerate(measurements.items(), 1):
        with suppress(PermissionError):
            if (file := next(filter(None, (evidence.open_inside(root, Path(path)) for root in roots)), None)) is None:
                continue
            with file:
                status = os.fstat(file.fileno())
                if version_of(status) != left_over.get(name) and _touched_since_start(status, folder):
                    copy = f"measurement-{number}{Path(path).suffix}"
                    with evidence.writing(folder / copy) as target:
                        target.writelines(iter(partial(file.read, 2**20), b""))
                    copies[name] = copy
    return copies


def _touched_since_start(status: os.stat_result, folder: Path) -> bool:
    """False for an old file that the run only pointed a link at, or whose folder it moved into place."""
    counts_seconds = status.st_ctime_ns % SECOND == 0
    return (settles_at(status) if counts_seconds else status.st_ctime_ns) >= (folder / LOCK).stat().st_mtime_ns
