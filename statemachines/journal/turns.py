"""Writers take turns on a file lock. SQLite's own waiting sleeps and retries, which starves the unlucky for seconds."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event, Thread

from statemachines.journal import faults, forks

try:
    import fcntl
except ImportError:  # Windows, where SQLite's own waiting is all there is
    fcntl = None  # type: ignore[assignment]

_FLAGS = os.O_RDONLY | os.O_CREAT
_SLICE_SECONDS = 0.005
_QUEUE_SECONDS = 1  # so that a suspended process at the head of the queue shuts nobody out


class Turn:
    """One connection's right to write. The system releases it if the process dies.

    A busy writer would take the lock back before a waiting one had woken. So whoever is next holds a second lock,
    which everyone must pass, except for a short slice after their last wait: a change of writer costs a send or two.
    """

    def __init__(self, journal: str) -> None:
        with forks.thread.no_fork:
            self._lock, self._queue = (_Lock(os.open(journal + end, _FLAGS, 0o666)) for end in ("-lock", "-queue"))
        self._slice_ends = 0.0

    def take(self, timeout: float) -> bool:
        """False if the time ran out, after which this turn can only be closed."""
        now = time.monotonic()
        if not fcntl or (now < self._slice_ends and self._lock.take_now()):
            return True
        try:
            self._queue.take(min(timeout, _QUEUE_SECONDS))
            taken = self._lock.take(now + timeout - time.monotonic())
        finally:
            self._queue.release()
        self._slice_ends = time.monotonic() + _SLICE_SECONDS
        return taken

    def take_now(self) -> bool:
        return not fcntl or self._lock.take_now()

    def release(self) -> None:
        if fcntl:
            self._lock.release()

    def close(self) -> None:
        self._lock.close()
        self._queue.close()


@contextmanager
def alone_in(folder: Path, timeout: float) -> Iterator[None]:
    """Keeps out whoever else asks for this folder, and leaves no file in it."""
    if not fcntl:
        yield
        return
    with closing(_Lock(os.open(folder, os.O_RDONLY))) as lock:
        if not lock.take(timeout):
            raise faults.busy(str(folder))
        yield


class _Lock:
    """`flock` with a timeout."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._abandoned: Thread | None = None
        forks.disown_in_children(self)

    def close(self) -> None:
        with forks.thread.no_fork:  # or a child could find it marked as closed, and yet have it open
            if self.descriptor >= 0:
                os.close(self.descriptor)
                self.descriptor = -1

    def disown(self) -> None:
        """A child that kept the file would keep the lock of a parent that died with it."""
        self.close()

    def take_now(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def take(self, timeout: float) -> bool:
        """A thread waits in our place. False at once if the last one that we gave up on is waiting still."""
        if self._abandoned and self._abandoned.is_alive():
            return False
        if self.take_now():
            return True
        taken, got, given_up = False, Event(), Event()
        with forks.thread.no_fork:
            waiter = Thread(target=_wait, args=[_Lock(os.dup(self.descriptor)), got, given_up], daemon=True)
        try:
            waiter.start()
            taken = got.wait(timeout)
        finally:
            if not taken:
                self._abandoned = waiter
                given_up.set()
                self.release()  # in case it came just too late
        return taken

    def release(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)


def _wait(file: _Lock, got: Event, given_up: Event) -> None:
    with closing(file):
        fcntl.flock(file.descriptor, fcntl.LOCK_EX)
        got.set()
        if given_up.is_set():
            file.release()
