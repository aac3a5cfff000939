"""The locks that keep runs apart."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from statemachines.kernel.errors import Reason, Refused
from statemachines.operations.agents import asking
from statemachines.workspace.jobs import require_posix
from statemachines.workspace.root import Workspace
from statemachines.workspace.runs import LOCK, run_folder

if sys.platform != "win32":
    import fcntl


@contextmanager
def driving(workspace: Workspace, id: str) -> Iterator[bool]:
    """Only one process works on a run at a time.

    Gives whether the last one was killed. Whatever that left running has been ended by the time this one begins.
    """
    try:
        lock = _locked(run_folder(workspace, id) / LOCK, wait=False)
    except BlockingIOError:
        message, fix = f"another process is running {id}", "wait for it, or stop it with Ctrl-C"
        raise Refused(Reason("run-busy", message, fix, retryable=True)) from None
    with lock:
        was_killed = lock.tell() > 0
        lock.write(b"x")
        lock.flush()
        for turn in run_folder(workspace, id).glob("*/") if was_killed else ():
            asking.stop(turn)
        try:
            yield was_killed
        finally:
            lock.truncate(0)


def in_turn(workspace: Workspace) -> BinaryIO:
    """Held while a run takes its id, or git adds a worktree, which fails if it meets another that is half made."""
    return _locked(workspace.state_dir / "runs.lock", wait=True)


def _locked(path: Path, *, wait: bool) -> BinaryIO:
    """The lock goes when the file is closed, or its process ends."""
    require_posix()
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BaseException:
        file.close()
        raise
    return file
