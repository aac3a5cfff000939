"""Files that appear whole or not at all."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

JOURNAL_SUFFIXES = ("", "-wal", "-shm", "-journal", "-lock", "-queue")
"""Of the files that make up a SQLite journal."""


@contextmanager
def drafted(path: Path, name: str, *, overwrite: bool = True, durable: bool = True) -> Iterator[Path]:
    """Where to write, under `name` beside `path`, a file that takes its place if the block ends well.

    Without `overwrite`, a file already there is a `FileExistsError`.
    """
    draft = path.with_name(name)
    try:
        yield draft
        if durable:
            _sync(draft, os.O_RDWR)
        (os.replace if overwrite else _add)(draft, path)
    finally:
        if os.path.lexists(draft):
            draft.unlink()
    if durable:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    with suppress(PermissionError):  # Windows cannot open a folder
        _sync(folder, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    with _opened(path, flags) as file:
        os.fsync(file)
        if sys.platform == "darwin":  # where that stops at the drive's cache
            with suppress(OSError):  # not every file system can
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def _add(draft: Path, path: Path) -> None:
    """Give `draft` a name that is not taken. Of several processes that try at once, one succeeds."""
    if sys.platform == "win32":
        return os.rename(draft, path)  # which never replaces a file there
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        # FAT, and many folders shared with a virtual machine, have no hard links. NFS has, but cannot lock a folder.
        with _opened(path.parent, os.O_RDONLY) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if os.path.lexists(path):
                raise OSError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
            os.rename(draft, path)


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
