"""Whether a cycle's controller is at work, where that is a program on this machine. No journal shows a kill."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from statemachines.workspace import evidence
from statemachines.workspace.root import Workspace

_CLOCK_SECONDS = 2
"""Start times are known only to the second."""


@contextmanager
def attending(workspace: Workspace, cycle: str) -> Iterator[None]:
    """For as long as this process drives the cycle."""
    (file := _file(workspace, cycle)).parent.mkdir(parents=True, exist_ok=True)
    with evidence.writing(file) as mark:
        mark.write(f"{os.getpid()} {psutil.Process().create_time()}".encode())
    try:
        yield
    finally:
        file.write_bytes(b"")


def is_attended(workspace: Workspace, cycle: str) -> bool | None:
    """None if no program here has ever driven it."""
    try:
        pid, started = _file(workspace, cycle).read_text().split()
        process = psutil.Process(int(pid))
        return abs(process.create_time() - float(started)) < _CLOCK_SECONDS and process.status() != psutil.STATUS_ZOMBIE
    except (ValueError, psutil.Error):
        return False
    except OSError:
        return None


def was_killed(workspace: Workspace, cycle: str) -> bool:
    """Whether the last program to drive it has gone without saying so."""
    return is_attended(workspace, cycle) is False and _file(workspace, cycle).stat().st_size > 0


def _file(workspace: Workspace, cycle: str) -> Path:
    return workspace.state_dir / "controllers" / cycle
