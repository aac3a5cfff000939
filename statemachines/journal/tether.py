"""Keeps a SQLite connection tied to its write-ahead log, or says that it no longer is.

Commits go to the log (`-wal`), which connections search through a shared index (`-shm`). SQLite guards both with locks
that a process loses by merely copying or reading those files. Others then take it for dead: they remove the log, or
begin it again, while it goes on writing. So a tether holds lasting locks on the same bytes, whose offsets are fixed by
SQLite's file formats.
"""

import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from statemachines.journal import faults, ranges
from statemachines.journal.ranges import EVERYTHING, Range, hold, is_held_elsewhere, release, try_to_hold

# In the database.
_CONNECTED = Range(0x40000002, 510)  # whoever gets this alone removes the log
_LOGS = 2**40  # ours: above this, each connection holds the byte that stands for its log

# In the index.
_WRITING = Range(120)
_CHECKPOINTING = Range(121)
_FIRST_READER = Range(123)  # whoever gets this alone copies the log into the database
_LAST_READER = Range(127)  # whoever gets this alone may begin the log again
_IN_TRANSACTION = Range(120, 8)
_INDEX_IN_USE = Range(128)  # whoever gets this alone empties the index
_FRAME_COUNT_AT = 16

_FRAME_HEADER_BYTES = 24
_SECOND = 10**9
_CHECKPOINT_FRAMES = 1000


class Tether:
    """Made before its connection, and closed after it. Raises `TimeoutError` where a lock stays out of reach."""

    def __init__(self, path: str, timeout: float) -> None:
        self._path, self._timeout = path, timeout
        self._log_path, self._index_path = f"{path}-wal", f"{path}-shm"
        self._files = {"": ranges.borrow(path, "")}
        self._folder = os.open(os.path.dirname(path), os.O_RDONLY)
        self._folder_checked = self._frames = 0

    def hold_database(self) -> None:
        """Not while another program has it open with an index that is gone: on closing, that would delete our log."""
        database, deadline = self._files[""], time.monotonic() + self._timeout
        hold(database, _CONNECTED, self._timeout)
        while self._has_a_stranger_without_the_index():  # as any program is, for a moment, while it connects
            release(database, _CONNECTED)
            if time.monotonic() > deadline:
                raise faults.cut_off(self._path, "another program has it open with a -shm file that was removed")
            time.sleep(0.001 + os.urandom(1)[0] / 50_000)
            hold(database, _CONNECTED, self._timeout)

    def release(self) -> None:
        """So that the last connection of all can fold the log into the database, and remove it."""
        for file in self._files.values():
            release(file, EVERYTHING)

    def hold_log(self, page_bytes: int) -> None:
        """Once the connection has read something, and so has a log. Every living connection must have the same."""
        try:
            for suffix in ("-shm", "-wal"):
                self._files[suffix] = ranges.borrow(self._path, suffix)
        except FileNotFoundError:
            raise self._removed() from None
        self._frame_bytes = _FRAME_HEADER_BYTES + page_bytes
        database, self._index, log = self._files.values()
        hold(self._index, _INDEX_IN_USE, self._timeout)
        self._index_inode = os.fstat(self._index).st_ino
        offset = _LOGS + 1 + zlib.crc32(b"%d %d" % (self._index_inode, os.fstat(log).st_ino))
        self._mark = Range(offset)
        for file in (database, log):
            hold(file, self._mark, self._timeout)
        if any(is_held_elsewhere(database, other) for other in (Range(_LOGS, offset - _LOGS), Range(offset + 1, 0))):
            raise faults.cut_off(self._path, "another connection has it open with a different log")

    def if_files_changed(self, check: Callable[[], None]) -> None:
        """Run `check`, unless the folder has gained and lost no file since that last passed."""
        if (changed := os.fstat(self._folder).st_ctime_ns) != self._folder_checked:
            # A second change within one tick of the file system's clock would leave the same time.
            settled = time.time_ns() - changed > (_SECOND // 20 if changed % _SECOND else 2 * _SECOND)
            check()
            self._folder_checked = changed if settled else 0

    def check(self) -> None:
        """A removed file would go on taking commits that nobody else can read."""
        try:
            same = os.stat(self._index_path).st_ino == self._index_inode
            log = os.open(self._log_path, os.O_RDONLY)
        except FileNotFoundError:
            raise self._removed() from None
        try:  # known by our lock on it, because a `stat` of the log makes the next sync half as slow again
            if not (same and is_held_elsewhere(log, self._mark)):
                raise self._removed()
        finally:
            os.close(log)

    def begin_reading(self) -> None:
        """Keeps every page that a view may need as it is."""
        for reader in (_FIRST_READER, _LAST_READER):
            hold(self._index, reader, self._timeout)

    def begin_writing(self) -> bool:
        """Once SQLite has its write lock. Keeps checkpoints out from here on; False if one may have come between."""
        return try_to_hold(self._index, _CHECKPOINTING) and is_held_elsewhere(self._index, _WRITING)

    def check_lengths(self) -> None:
        """Before a commit, which would be lost if it followed a gap."""
        self._frames, files = self._count_frames(), self._files
        logged = os.lseek(files["-wal"], 0, os.SEEK_END)
        if logged < self._frames * self._frame_bytes or not os.lseek(files[""], 0, os.SEEK_END):
            raise faults.damaged(self._path, "it was cut short while in use")

    def begin_checkpoint(self) -> bool:
        """After a commit. If the log is long, lets a checkpoint in, and keeps out whoever would begin the log again."""
        if self._frames < _CHECKPOINT_FRAMES or self._count_frames() < _CHECKPOINT_FRAMES:
            return False
        if due := try_to_hold(self._index, _WRITING):
            release(self._index, _CHECKPOINTING)
        return due

    def end_transaction(self) -> None:
        release(self._index, _IN_TRANSACTION)

    def close(self) -> None:
        while self._files:
            ranges.give_back(self._path, *self._files.popitem())
        os.close(self._folder)
        ranges.close_spares()

    @contextmanager
    def disowned(self) -> Iterator[None]:
        """For a forked child to close its connection in, where a lock of its own stops SQLite from removing the log.

        The inherited locks are the parent's too, so they are not released.
        """
        files = [self._folder, *self._files.values()]
        with suppress(OSError):  # SQLite leaves the log of a file that is gone alone
            files.append(os.open(self._path, os.O_RDONLY))
            hold(files[-1], _CONNECTED, self._timeout)
        yield
        for file in files:
            os.close(file)

    def _has_a_stranger_without_the_index(self) -> bool:
        database = self._files[""]
        if not is_held_elsewhere(database, _CONNECTED) or is_held_elsewhere(database, Range(_LOGS, 0)):
            return False
        try:
            index = ranges.borrow(self._path, "-shm")
        except FileNotFoundError:
            return True
        try:
            return not is_held_elsewhere(index, _INDEX_IN_USE)
        finally:
            ranges.give_back(self._path, "-shm", index)

    def _count_frames(self) -> int:
        return int.from_bytes(os.pread(self._index, 4, _FRAME_COUNT_AT), sys.byteorder)

    def _removed(self) -> Exception:
        return faults.cut_off(self._path, "its -wal or -shm file was removed or replaced while in use")
