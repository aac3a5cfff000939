"""A mark says what one file holds: a letter for its kind, then a SHA-256."""

import errno
import hashlib
import os
import stat
import time
from contextlib import suppress

from statemachines.workspace import evidence
from statemachines.workspace.stamps import SECOND, UNTRUSTED, stamp_of, trusted_stamp

PLAIN, EXECUTABLE, LINK, UNREADABLE = b"f", b"x", b"l", b"?"
MARK_SIZE = 33
FOLDER_MARK = b"d"

Files = dict[bytes, bytes]
"""Marks by name."""


def mark_of(kind: bytes, content: bytes) -> bytes:
    return kind + hashlib.sha256(content).digest()


def is_content_of(mark: bytes, content: bytes) -> bool:
    return mark == mark_of(mark[:1], content)


def examine(path: bytes, *, unread: bool = False) -> tuple[bytes | None, int]:
    """A file's mark, and the stamp under which the mark may be used again. An `unread` one has only its kind."""
    this_second = time.time_ns() // SECOND * SECOND
    try:
        status = os.lstat(path)
        if unread and stat.S_ISREG(status.st_mode):
            return PLAIN.ljust(MARK_SIZE), UNTRUSTED
        return _mark(path, status), trusted_stamp(status, this_second)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None, UNTRUSTED
        raise


def still_has(path: bytes, mark: bytes | None, stamp: int) -> bool:
    """Whether a file is as `examine` found it."""
    with suppress(OSError):
        if stamp_of(os.lstat(path)) == stamp:
            return True
    return examine(path)[0] == mark


def _mark(path: bytes, status: os.stat_result) -> bytes | None:
    if stat.S_ISDIR(status.st_mode):
        return FOLDER_MARK
    if stat.S_ISLNK(status.st_mode):
        return mark_of(LINK, os.readlink(path))
    try:
        file = evidence.open_regular(path) if stat.S_ISREG(status.st_mode) else None
    except PermissionError:
        return mark_of(UNREADABLE, b"%d" % stamp_of(status))
    if file is None:
        return None
    with file:
        digest = hashlib.sha256()
        while block := file.read1(2**16):  # `file_digest` clears a buffer that is larger than most files
            digest.update(block)
    return (EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN) + digest.digest()
