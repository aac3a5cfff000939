"""Writers take turns on a file lock. SQLite's own waiting sleeps and retries, which starves the unlucky for seconds."""

import os
import threading
import time
from io import FileIO

try:
    import fcntl
except ImportError:  # Windows, where SQLite's own waiting is all there is
    fcntl = None  # type: ignore[assignment]

_SLICE_SECONDS = 0.005
_QUEUE_SECONDS = 1  # so that a suspended process at the head of the queue shuts nobody out


class Turn:
    """One connection's right to write. The system releases it if the process dies.

    A busy writer would take the lock back before a waiting one had woken. So whoever is next holds a second lock,
    which everyone must pass, except for a short slice after their last wait: a change of writer costs a send or two.
    """

    def __init__(self, journal: str) -> None:
        self._lock, self._queue_path = _open(f"{journal}-lock"), f"{journal}-queue"
        self._slice_ends = 0.0

    def take(self, timeout: float) -> bool:
        """False if the time ran out, after which this turn can only be closed."""
        now = time.monotonic()
        if not fcntl or (now < self._slice_ends and _lock_now(self._lock)):
            return True
        with _open(self._queue_path) as queue:
            _lock_within(queue, min(timeout, _QUEUE_SECONDS))
            taken = _lock_within(self._lock, now + timeout - time.monotonic())
        self._slice_ends = time.monotonic() + _SLICE_SECONDS
        return taken

    def release(self) -> None:
        if fcntl:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def close(self) -> None:
        self._lock.close()


def _open(path: str) -> FileIO:
    return FileIO(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666))


def _lock_now(file: FileIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _lock_within(file: FileIO, timeout: float) -> bool:
    if _lock_now(file):
        return True
    # The lock has no timeout, so a thread waits in our place.
    waiter = threading.Thread(target=_wait, args=[os.dup(file.fileno())], daemon=True)
    waiter.start()
    waiter.join(timeout)
    return not waiter.is_alive()


def _wait(file: int) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    finally:
        os.close(file)  # which lets the lock go again if the caller has given up meanwhile
