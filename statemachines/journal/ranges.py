"""Shared locks on ranges of a file that belong to one open description of it, and not to the whole process.

SQLite's own locks belong to the process, which loses them all when it closes any descriptor of that file. These
conflict with the same things, and last. So that we cause no such loss ourselves, a descriptor that is done with is
kept for its next user, and closed only once nothing has the database open.
"""

import os
import struct
import sys
import time
from collections import defaultdict
from contextlib import suppress

try:
    from fcntl import F_RDLCK, F_UNLCK, F_WRLCK, fcntl
except ImportError:  # Windows, whose locks belong to a handle already
    SUPPORTED = False
else:
    SUPPORTED = sys.platform in ("linux", "darwin")

# By number, because a Python that was built against old headers lacks the names F_OFD_GETLK and F_OFD_SETLK.
_GET, _SET = (92, 90) if sys.platform == "darwin" else (36, 37)
_KIND = slice(20, 22) if sys.platform == "darwin" else slice(0, 2)


class Range:
    """A length of 0 reaches to infinity."""

    def __init__(self, start: int, length: int = 1) -> None:
        if SUPPORTED:
            self.shared, self.alone, self.free = (_flock(kind, start, length) for kind in (F_RDLCK, F_WRLCK, F_UNLCK))


def _flock(kind: int, start: int, length: int) -> bytes:
    if sys.platform == "darwin":
        return struct.pack("qqihh", start, length, 0, kind, os.SEEK_SET)
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)


EVERYTHING = Range(0, 0)


def try_to_hold(file: int, range: Range) -> bool:
    try:
        fcntl(file, _SET, range.shared)
    except (BlockingIOError, PermissionError):
        return False
    return True


def hold(file: int, range: Range, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not try_to_hold(file, range):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.001)


def release(file: int, range: Range) -> None:
    fcntl(file, _SET, range.free)


def is_held_elsewhere(file: int, range: Range) -> bool:
    """By any other description, or by SQLite in any process, this one included."""
    return fcntl(file, _GET, range.alone)[_KIND] != range.free[_KIND]


_spare: defaultdict[tuple[str, str], list[int]] = defaultdict(list)


def borrow(database: str, suffix: str) -> int:
    """A descriptor of a database's file, or of the one with `suffix` beside it."""
    with suppress(IndexError):
        while True:
            file = _spare[database, suffix].pop()
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file), os.stat(database + suffix)):
                    return file
            os.close(file)
    return os.open(database + suffix, os.O_RDONLY)


def give_back(database: str, suffix: str, file: int) -> None:
    release(file, EVERYTHING)
    _spare[database, suffix].append(file)


def close_spares(*, even_in_use: bool = False) -> None:
    """A database is in use while it has an index, which SQLite removes with the last connection of all."""
    for database, suffix in [*_spare]:
        if even_in_use or not os.path.exists(f"{database}-shm"):
            files = _spare.pop((database, suffix), [])
            with suppress(IndexError):
                while True:
                    os.close(files.pop())


if SUPPORTED:  # a child would share their locks with its parent
    os.register_at_fork(after_in_child=lambda: close_spares(even_in_use=True))
