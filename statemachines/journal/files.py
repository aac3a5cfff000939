"""Files that appear whole or not at all, and folders whose files stay."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SECOND = 10**9


@contextmanager
def drafted(path: Path, suffix: str) -> Iterator[Path]:
    """An empty file beside `path`, which durably takes its place if the block ends well."""
    draft = path.with_name(path.name + suffix)
    draft.write_bytes(b"")
    try:
        yield draft
        _sync(draft, os.O_RDWR)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(PermissionError):  # Windows cannot open a folder
        _sync(path.parent, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    file = os.open(path, flags)
    try:
        os.fsync(file)
        if sys.platform == "darwin":  # where that stops at the drive's cache
            import fcntl

            with suppress(OSError):  # not every file system can
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)
    finally:
        os.close(file)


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
