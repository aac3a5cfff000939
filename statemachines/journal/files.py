"""Files that appear whole or not at all, and folders whose files stay."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

JOURNAL_SUFFIXES = ("", "-wal", "-shm", "-journal", "-lock", "-queue")
"""Of the files that make up a SQLite journal."""

_SECOND = 10**9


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


class Folder:
    """Tells in one system call that none of its files was removed, renamed or replaced."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._checked: tuple[int, int] | None = None

    def unless_unchanged(self, check: Callable[[], None]) -> None:
        """Run `check`, unless the folder is as it was when that last passed."""
        try:
            folder = os.stat(self._path)
        except OSError:
            return check()
        if (stamp := (folder.st_ino, changed := folder.st_ctime_ns)) != self._checked:
            # A second change within one tick of the file system's clock would leave the same stamp.
            settled = time.time_ns() - changed > (_SECOND // 20 if changed % _SECOND else 2 * _SECOND)
            check()
            self._checked = stamp if settled else None
        return None
