"""One connection to a SQLite journal."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from statemachines.journal import faults, forks, ranges
from statemachines.journal.rows import FORMAT, InstanceRow
from statemachines.journal.statements import INSERT, Rows, Statements
from statemachines.journal.store import AGENDA_SCHEMA, SELECT_INSTANCE, Connection, Mode
from statemachines.journal.tether import Tether
from statemachines.journal.turns import Turn
from statemachines.kernel.errors import Unavailable

APPLICATION_ID = int.from_bytes(b"smjl")
DIALECT = {"seq": "INTEGER", "name": "TEXT", "bytes": "BLOB", "clustered": "WITHOUT ROWID"}
_CHECK_SECONDS = 0.005
_SELECT_INSTANCE_AND_HEAD = {
    has_agenda: sql.replace(" FROM", ", (SELECT max(seq) FROM journal_events) FROM")
    for has_agenda, sql in SELECT_INSTANCE.items()
}
_UNWRITABLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")


class SqliteConnection(Connection):
    def __init__(self, path: str, timeout: float, synchronous: str = "FULL") -> None:
        self._path, self._timeout, self._synchronous = path, timeout, synchronous
        self._inode = stat_of(path).st_ino
        self._writable = os.access(path, os.W_OK)  # or else SQLite takes no write lock, and refuses at the commit
        self._checked_until = 0.0
        self._turn: Turn | None = None
        self._tether: Tether | None = None
        self._has_log = self._writing = self._in_transaction = self._closed = False
        self._suspended = False
        self._broken: Unavailable | None = None
        self._streams: WeakSet[sqlite3.Cursor] = WeakSet()
        uri = f"{Path(path).as_uri()}?mode=rw"
        with forks.thread.no_fork:
            try:
                self._db = sqlite3.connect(
                    uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True
                )
            except sqlite3.Error as error:
                raise self._fault(error) from None
            self._cursor = self._db.cursor()
            forks.disown_in_children(self)
            forks.suspend_before_forks(self)

    def prepare(self) -> None:
        with forks.thread.no_fork:
            try:
                if ranges.SUPPORTED:
                    self._tether = Tether(self._path, self._timeout)
                    self._tether.hold_database()
                if self.run("PRAGMA application_id")[0][0] != APPLICATION_ID:
                    raise faults.damaged(self._path, "it is some other database, not a journal")
                self.check_format()
                if self._tether:
                    self._tie_to_log(self._tether)
            except OSError as error:
                raise self._fault(error) from None
            self.run(f"PRAGMA synchronous = {self._synchronous}")
            self.run("PRAGMA fullfsync = ON")  # without it, macOS syncs only as far as the drive's cache

    def begin(self, mode: Mode) -> None:
        self._head: int | None = None
        try:
            if mode == "write":
                self._begin_writing()
                return
            self._check_database()
            if self._tether:
                self._tether.if_files_changed(self._check_files)
            if mode == "read":
                self._in_transaction = True
                if self._tether:
                    self._tether.begin_reading()
                self.run("BEGIN")
        except OSError as error:
            raise self._fault(error) from None

    def commit(self, writes: Statements = ()) -> None:
        with forks.thread.no_fork:
            try:
                if self._suspended:
                    self._lock_for_writing()
                if self._tether:
                    self._tether.if_files_changed(self._check_files)
                    self._tether.check_lengths()
                for statement, rows in writes:
                    if len(rows) == 1:  # which is quicker
                        self._cursor.execute(statement, rows[0])
                    else:
                        self._cursor.executemany(statement, rows)
                self._cursor.execute("COMMIT")
            except Unavailable as fault:
                self._broken = fault
                raise
            except (sqlite3.Error, OSError) as error:
                raise self._fault(error) from None
            if self._tether and self._tether.begin_checkpoint():
                self._checkpoint()

    def reset(self) -> None:
        if self._broken:
            raise self._broken
        with forks.thread.no_fork:
            self._roll_back()
            if self._writing and self._turn:
                self._turn.release()
            self._writing = self._in_transaction = self._suspended = False

    def close(self) -> None:
        with forks.thread.no_fork:
            if self._closed:
                return
            if self._tether and (not self._has_log or self._may_tidy_up()):
                self._tether.release()
            self._disconnect()
            if self._tether:
                self._tether.close()
            if self._turn:
                self._turn.release()
                self._turn.close()

    def suspend(self) -> None:
        """A child's rollback would wipe entries from the shared index under whoever is writing by then.

        Nothing is written before the commit, and the turn keeps other writers out, so it can begin again there.
        """
        if self._writing and not self._closed and self._db.in_transaction:
            self._roll_back()
            self._suspended = True

    def disown(self) -> None:
        """Left open, it would make SQLite take the parent's locks for the child's own."""
        if self._closed:
            return
        with self._tether.disowned() if self._tether else nullcontext():
            self._disconnect()
        self._tether = self._turn = None
        self._broken = faults.inherited(self._path)

    def run(self, sql: str, *parameters: object) -> Rows:
        with forks.thread.no_fork:
            try:
                return self._cursor.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._fault(error) from None

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        try:
            with forks.thread.no_fork:
                self._streams.add(cursor := self._db.execute(sql))
            while True:
                with forks.thread.no_fork:
                    page = cursor.fetchmany(20)
                if not page:
                    return
                yield from page
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def load(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        """The caller holds `no_fork` from here to the commit."""
        try:
            if self._suspended:
                self._lock_for_writing()
            self._db.executemany(INSERT[table], rows)
        except (sqlite3.Error, OSError) as error:
            raise self._fault(error) from None

    def check_structure(self) -> None:
        if (verdict := self.run("PRAGMA integrity_check(1)")[0][0]) != "ok":
            raise faults.damaged(self._path, verdict.splitlines()[-1])

    def instance(self, machine: str, id: str) -> InstanceRow | None:
        """Reads the last seq on the way, which spares a send one statement."""
        if not (found := self.run(_SELECT_INSTANCE_AND_HEAD[self.has_agenda], machine, id)):
            return None
        self._head = found[0][-1]
        return tuple.__new__(InstanceRow, found[0][:-1])

    def next_seqs(self, count: int) -> Sequence[int]:
        first = (self.head() if self._head is None else self._head) + 1
        return range(first, first + count)

    def check_format(self) -> None:
        self.format = self.run("PRAGMA user_version")[0][0]
        if self.format > FORMAT:
            raise faults.too_new(self._path, self.format)

    def migrate(self) -> None:
        if self._suspended:
            self._lock_for_writing()
        for statement in (*AGENDA_SCHEMA.format(**DIALECT).split(";"), f"PRAGMA user_version = {FORMAT}"):
            self.run(statement)

    def _tie_to_log(self, tether: Tether) -> None:
        if self.run("PRAGMA journal_mode")[0][0] != "wal":  # as in a copy that VACUUM INTO made
            tether.release()
            self.run("PRAGMA journal_mode = WAL")
            tether.hold_database()
            self.check_format()  # any read opens the log
        tether.hold_log(self.run("PRAGMA page_size")[0][0])
        self._has_log = True
        self.run("PRAGMA wal_autocheckpoint = 0")

    def _begin_writing(self) -> None:
        self._turn = self._turn or Turn(self._path)
        self._writing = self._in_transaction = self._turn.take(self._timeout)
        if not self._writing:
            raise TimeoutError
        # A tether checks at the commit in any case, but by then it is too late to connect again.
        if not self._tether or time.monotonic() > self._checked_until:
            self._check_database()
        self._lock_for_writing()

    def _lock_for_writing(self) -> None:
        """Tries again if another program is making a checkpoint, or another thread has just cost us our locks."""
        deadline = time.monotonic() + self._timeout
        with forks.thread.no_fork:
            self._suspended = False
            self.run("BEGIN IMMEDIATE")
            while self._tether and self._writable and not self._tether.begin_writing():
                self._roll_back()
                self._check_files()
                if time.monotonic() > deadline:
                    raise TimeoutError
                time.sleep(0.001)
                self.run("BEGIN IMMEDIATE")

    def _roll_back(self) -> None:
        if self._db.in_transaction:
            self.run("ROLLBACK")
        if self._in_transaction and self._tether:
            self._tether.end_transaction()

    def _check_files(self) -> None:
        self._check_database()
        if self._tether:
            self._tether.check()

    def _check_database(self) -> None:
        """An open file outlives its removal, and would go on taking commits that nobody can read."""
        if (file := stat_of(self._path)).st_ino != self._inode or not file.st_size:
            raise faults.damaged(self._path, "it was replaced while in use")
        self._checked_until = time.monotonic() + _CHECK_SECONDS

    def _checkpoint(self) -> None:
        with suppress(Unavailable):  # the commits are safe in the log, and the next one tries again
            self.run("PRAGMA wal_checkpoint(PASSIVE)")

    def _may_tidy_up(self) -> bool:
        """The last connection removes the log as it closes, and nobody must be writing to it then."""
        with suppress(Unavailable, OSError):
            self._roll_back()
            try:
                self._check_files()
            except Unavailable:
                self._checkpoint()  # the log's commits are out of everyone else's reach
            self._turn = self._turn or Turn(self._path)
            return self._turn.take_now()
        return False

    def _disconnect(self) -> None:
        for cursor in (self._cursor, *self._streams):  # each would keep the connection open
            cursor.close()
        self._db.close()
        self._closed = True

    def _fault(self, error: sqlite3.Error | OSError) -> Unavailable:
        name = getattr(error, "sqlite_errorname", "")
        if self._broken:
            return self._broken
        if isinstance(error, TimeoutError) or name.startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL")):
            return faults.busy(self._path)
        if isinstance(error, OSError):
            return faults.unwritable(self._path, error.strerror)
        return (faults.unwritable if name.startswith(_UNWRITABLE) else faults.damaged)(self._path, error)


def stat_of(path: str) -> os.stat_result:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise faults.missing(path) from None
    except OSError as error:
        raise faults.unwritable(path, error.strerror) from None
