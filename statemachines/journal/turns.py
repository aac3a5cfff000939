"""Writers take turns on a file lock. SQLite's own waiting sleeps and retries, which starves the unlucky for seconds."""

import os
import threading
from io import FileIO

try:
    import fcntl
except ImportError:  # Windows, where SQLite's own waiting is all there is
    fcntl = None  # type: ignore[assignment]


class Turn:
    """One connection's place in the queue. The system releases it if the process dies."""

    def __init__(self, path: str) -> None:
        self._file = FileIO(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666))

    def take(self, timeout: float) -> bool:
        """False if the time ran out, after which this turn can only be closed."""
        if not fcntl:
            return True
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            # The lock has no timeout, so a thread waits in our place.
            waiter = threading.Thread(target=_wait, args=[os.dup(self._file.fileno())], daemon=True)
            waiter.start()
            waiter.join(timeout)
            return not waiter.is_alive()
        return True

    def release(self) -> None:
        if fcntl:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        self._file.close()


def _wait(file: int) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    finally:
        os.close(file)  # which lets the lock go again if the turn was closed meanwhile
