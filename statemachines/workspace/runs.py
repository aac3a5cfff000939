"""A run's own folder, beside the journal, where no sandboxed worker can write."""

import sys
from pathlib import Path

from statemachines.workspace.root import Workspace

if sys.platform != "win32":
    import fcntl

LOCK = "lock"
"""Whoever drives the run holds it, and empties it on leaving."""


def run_folder(workspace: Workspace, id: str) -> Path:
    return workspace.state_dir / "runs" / id


def was_killed(workspace: Workspace, id: str) -> bool:
    """The last process that drove the run on this host never came to its end, and no other has taken over."""
    try:
        with (run_folder(workspace, id) / LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return bool(lock.read(1))
    except (BlockingIOError, FileNotFoundError):
        return False
