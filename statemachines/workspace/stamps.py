"""Telling from a file's status alone that it has not been written since."""

import os
from operator import attrgetter

UNTRUSTED = 0
"""A stamp that matches no file."""

SECOND = 10**9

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
