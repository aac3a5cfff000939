"""Finding and ending the processes of a job."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_GRACE_SECONDS = 0.5
_START_SECONDS = 30
_GIVE_UP_SECONDS = 5.0  # on a process that cannot be killed: another user's, or one stuck in the kernel


def descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def of_job(marker: str, session: int | None) -> set[psutil.Process]:
    """Those with the job's `marker` in their environment or in its `session`, and all that descend from them."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process not in found and (os.getsid(process.pid) == session or marker in process.environ()):
                found |= {process, *process.children(recursive=True)}
    return set(filter(_runs, found - {psutil.Process()}))


def session_in(pid_file: Path) -> int | None:
    """The session that the job's command led, unless its number may have gone to another process since."""
    with suppress(OSError, ValueError):
        pid, started_by = int(pid_file.read_text()), pid_file.stat().st_mtime
        try:
            # Start times are known only to the second, as is the time of the boot that they count from.
            # A much older one had the number all along: the job ran in a sandbox, which numbers its own processes.
            return pid if -_START_SECONDS < psutil.Process(pid).create_time() - started_by < 2 else None
        except psutil.NoSuchProcess:
            is_older = any(started < started_by - _START_SECONDS for started in _starts_in(pid))
            return pid if psutil.boot_time() < started_by and not is_older else None
    return None


def _starts_in(session: int) -> Iterator[float]:
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == session:
                yield process.create_time()


def end_all(find: Callable[[], set[psutil.Process]]) -> set[psutil.Process]:
    """Ask the processes to end, then kill them, and look again, since they may be starting more. Gives any left."""
    began = time.monotonic()
    asked: set[psutil.Process] = set()
    while (alive := set(filter(_runs, find() | asked))) and (waited := time.monotonic() - began) < _GIVE_UP_SECONDS:
        for process in alive:
            with suppress(psutil.Error):
                if waited > _GRACE_SECONDS:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= alive
        time.sleep(0.005)
    return alive


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False
