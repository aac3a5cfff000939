"""Telling from a file's status alone that it has not been written since."""

import os
import time
from contextlib import suppress
from operator import attrgetter

UNTRUSTED = 0
"""A stamp that matches no file."""

SECOND = 10**9

Versions = dict[str, tuple[int, int, int]]
"""What `version_of` gave for some files."""

_identity = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def stamp_of(status: os.stat_result) -> int:
    """Programs can set a file's mtime back, but not its ctime."""
    return hash(_identity(status)) or 1


def settles_at(status: os.stat_result) -> int:
    """Until this time in ns, a file can be written again without its times moving, because their clock is coarse."""
    return status.st_ctime_ns + 30_000_000 + (0 if status.st_ctime_ns % SECOND else 2 * SECOND)


def trusted_stamp(status: os.stat_result, now_ns: int) -> int:
    """A stamp that any write after `now_ns` would change. Windows has no ctime, and so no such stamp."""
    return stamp_of(status) if settles_at(status) < now_ns and os.name != "nt" else UNTRUSTED


def version_of(status: os.stat_result) -> tuple[int, int, int]:
    """Moves with every write, even of the same bytes. A change of owner or mode does not move it."""
    return status.st_ino, status.st_mtime_ns, status.st_size


def note_left_over(paths: dict[str, str]) -> Versions:
    """The versions of those that exist, by name. Waits until a later write would show."""
    found = {}
    for name, path in paths.items():
        with suppress(OSError):
            status = os.stat(path)
            found[name] = version_of(status)
            time.sleep(min(max(0, settles_at(status) - time.time_ns()) / SECOND, 2.1))
    return found
