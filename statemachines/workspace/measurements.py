"""Captures the measurement files that a run wrote, and no file that was merely lying there."""

import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from statemachines.workspace import evidence
from statemachines.workspace.stamps import SECOND, settles_at
from statemachines.workspace.supervisor import LOCK


class Version(NamedTuple):
    """Moves with every write, even of the same bytes. A change of owner or mode does not move it."""

    inode: int
    written_ns: int
    size: int


LeftOver = dict[str, Version]


def note_left_over(measurements: dict[str, str]) -> LeftOver:
    found = {}
    for name, path in measurements.items():
        with suppress(OSError):
            status = os.stat(path)
            found[name] = _version(status)
            # A write within the same tick of the file system's clock would not show.
            time.sleep(min(max(0, settles_at(status) - time.time_ns()) / SECOND, 2.1))
    return found


def capture(measurements: dict[str, str], left_over: LeftOver, roots: list[Path], folder: Path) -> dict[str, str]:
    """Copy each file that was written into `folder`, and give the copies' names."""
    copies = {}
    for number, (name, path) in enumerate(measurements.items(), 1):
        with suppress(PermissionError):
            if (file := next(filter(None, (evidence.open_inside(root, Path(path)) for root in roots)), None)) is None:
                continue
            with file:
                status = os.fstat(file.fileno())
                if _version(status) != left_over.get(name) and _touched_since_start(status, folder):
                    copy = f"measurement-{number}{Path(path).suffix}"
                    with evidence.writing(folder / copy) as target:
                        target.writelines(iter(partial(file.read, 2**20), b""))
                    copies[name] = copy
    return copies


def _touched_since_start(status: os.stat_result, folder: Path) -> bool:
    """False for an old file that the run only pointed a link at, or whose folder it moved into place."""
    counts_seconds = status.st_ctime_ns % SECOND == 0
    return (settles_at(status) if counts_seconds else status.st_ctime_ns) >= (folder / LOCK).stat().st_mtime_ns


def _version(status: os.stat_result) -> Version:
    return Version(status.st_ino, status.st_mtime_ns, status.st_size)
