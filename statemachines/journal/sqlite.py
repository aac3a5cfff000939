"""A journal in one SQLite file: write-ahead log, and a sync at every commit."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from statemachines.journal import faults
from statemachines.journal.files import drafted
from statemachines.journal.rows import FORMAT
from statemachines.journal.store import INSERT, SCHEMA, Mode, Rows, Session, Store, Writes
from statemachines.journal.turns import Turn
from statemachines.kernel.errors import Unavailable

_APPLICATION_ID = int.from_bytes(b"smjl")
_PAGE = 4096
_UNWRITABLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")


class SqliteSession(Session):
    def __init__(self, path: str, store: Store) -> None:
        self._path, self._store = path, store
        self._turn: Turn | None = None
        self._writing = False
        self._inode = _stat(path).st_ino
        try:
            uri = f"{Path(path).as_uri()}?mode=rw"
            self._db = sqlite3.connect(uri, store.timeout, isolation_level=None, check_same_thread=False, uri=True)
        except sqlite3.Error as error:
            raise self._fault(error) from None
        self._cursor = self._db.cursor()

    def begin(self, mode: Mode) -> None:
        if mode == "write":
            self._take_turn()
        # An open file outlives its removal, and would go on taking commits that nobody can read.
        if (file := _stat(self._path)).st_ino != self._inode or not file.st_size:
            raise faults.damaged(self._path, "it was replaced while in use")
        if mode == "write":
            self.run("BEGIN IMMEDIATE")
        elif mode == "read":
            self.run("BEGIN")

    def commit(self, writes: Writes = ()) -> None:
        try:
            for sql, rows in writes:
                self._cursor.executemany(sql, rows)
            self._cursor.execute("COMMIT")
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def reset(self) -> None:
        if self._db.in_transaction:
            self.run("ROLLBACK")
        if self._writing and self._turn:
            self._turn.release()
            self._writing = False

    def close(self) -> None:
        self._db.close()
        if self._turn:
            self._turn.close()

    def run(self, sql: str, *parameters: object) -> Rows:
        try:
            return self._cursor.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        try:
            for row in self._db.execute(sql):  # noqa: UP028 (`yield from` would close the cursor after its connection)
                yield row
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def load(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        try:
            self._db.executemany(INSERT[table], rows)
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def check_structure(self) -> None:
        if (verdict := self.run("PRAGMA integrity_check(1)")[0][0]) != "ok":
            raise faults.damaged(self._path, verdict.splitlines()[-1])

    def next_seqs(self, count: int) -> Sequence[int]:
        first = self.head() + 1
        return range(first, first + count)

    def _take_turn(self) -> None:
        try:
            self._turn = self._turn or Turn(self._path)
            self._writing = self._turn.take(self._store.timeout)
        except OSError as error:
            raise faults.unwritable(self._path, error.strerror) from None
        if not self._writing:
            raise faults.busy(self._path)

    def _fault(self, error: sqlite3.Error) -> Unavailable:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL")):
            return faults.busy(self._store.where)
        return (faults.unwritable if name.startswith(_UNWRITABLE) else faults.damaged)(self._store.where, error)


class SqliteStore(Store):
    one_writer = True
    synchronous = "FULL"

    def __init__(self, path: str, timeout: float) -> None:
        super().__init__(os.path.realpath(os.path.expanduser(path)), timeout)

    def connect(self) -> Session:
        size = _stat(self.where).st_size
        if os.path.isdir(self.where):
            raise faults.damaged(self.where, "it is a folder, not a journal")
        # SQLite would take an empty file for a new database, and pad a cut page with zeros.
        if not size or (size % _PAGE and not os.path.exists(f"{self.where}-wal")):
            raise faults.damaged(self.where, f"it ends early, after {size:,} bytes")
        # Opening a read-only journal leaves these behind read-only, and they would keep it so once that is mended.
        for helper in (f"{self.where}-wal", f"{self.where}-shm"):
            with suppress(OSError):
                if not os.access(helper, os.W_OK):
                    os.chmod(helper, os.stat(self.where).st_mode)
        return SqliteSession(self.where, self)

    def prepare(self, session: Session) -> None:
        if session.run("PRAGMA application_id")[0][0] != _APPLICATION_ID:
            raise faults.damaged(self.where, "it is some other database, not a journal")
        if (found := session.run("PRAGMA user_version")[0][0]) > FORMAT:
            raise faults.too_new(self.where, found)
        session.run(f"PRAGMA synchronous = {self.synchronous}")
        session.run("PRAGMA fullfsync = ON")  # without it, macOS syncs only as far as the drive's cache

    def create(self, fill: Callable[[Session], object] | None = None) -> bool:
        if os.path.exists(self.where):
            return False
        try:
            os.makedirs(os.path.dirname(self.where), exist_ok=True)
            with closing(Turn(self.where)) as turn:
                if not turn.take(self.timeout):
                    raise faults.busy(self.where)
                if absent := not os.path.exists(self.where):
                    self._build(fill)
                return absent
        except OSError as error:
            raise faults.unwritable(self.where, error.strerror) from None

    def _build(self, fill: Callable[[Session], object] | None) -> None:
        """Under another name until it is whole, so that an empty file always means a loss."""
        with drafted(Path(self.where), "-new") as draft, closing(SqliteSession(str(draft), self)) as session:
            marks = f"application_id = {_APPLICATION_ID}", f"user_version = {FORMAT}"
            for setting in ("journal_mode = MEMORY", "synchronous = OFF", f"page_size = {_PAGE}", *marks):
                session.run(f"PRAGMA {setting}")
            schema = SCHEMA.format(seq="INTEGER", name="TEXT", bytes="BLOB", clustered="WITHOUT ROWID")
            for statement in ("BEGIN", *schema.split(";")):
                session.run(statement)
            if fill:
                fill(session)
            session.commit()
            session.run("PRAGMA journal_mode = WAL")
            for leftover in ("-wal", "-shm"):  # of a lost journal, which SQLite would replay into this one
                Path(self.where + leftover).unlink(missing_ok=True)


class ThrowAwayStore(SqliteStore):
    """Stands for ":memory:". In memory proper, SQLite cannot let one connection read while another writes."""

    synchronous = "OFF"

    def __init__(self, timeout: float) -> None:
        from tempfile import TemporaryDirectory

        self._folder = TemporaryDirectory(prefix="statemachines-", ignore_cleanup_errors=True)
        super().__init__(os.path.join(self._folder.name, "journal.db"), timeout)
        self.create()

    def close(self) -> None:
        super().close()
        self._folder.cleanup()


def _stat(path: str) -> os.stat_result:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise faults.missing(path) from None
    except OSError as error:
        raise faults.unwritable(path, error.strerror) from None
