"""A journal in one SQLite file: write-ahead log, and a sync at every commit."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from statemachines.journal import faults, forks
from statemachines.journal.files import drafted
from statemachines.journal.rows import FORMAT
from statemachines.journal.sqlite_connection import APPLICATION_ID, DIALECT, SqliteConnection, stat_of
from statemachines.journal.store import AGENDA_SCHEMA, SCHEMA, Connection, Store
from statemachines.journal.turns import Turn

_PAGE = 4096


class SqliteStore(Store):
    one_writer = True
    poll_seconds = 0.1
    synchronous = "FULL"

    def __init__(self, path: str, timeout: float) -> None:
        super().__init__(os.path.realpath(os.path.expanduser(path)), timeout)

    def connect(self) -> Connection:
        size = stat_of(self.where).st_size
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
        return SqliteConnection(self.where, self.timeout, self.synchronous)

    def create(self, fill: Callable[[Connection], object] | None = None) -> bool:
        if os.path.exists(self.where):
            return False
        try:
            os.makedirs(os.path.dirname(self.where), exist_ok=True)
            with closing(Turn(self.where)) as turn:
                if not turn.take(self.timeout):
                    raise faults.busy(self.where)
                if absent := not os.path.exists(self.where):
                    # Under another name until it is whole, so that an empty file always means a loss.
                    with forks.thread.no_fork, drafted(path := Path(self.where), f"{path.name}-new") as draft:
                        self._build(draft, fill)
                return absent
        except OSError as error:
            raise faults.unwritable(self.where, error.strerror) from None

    def _build(self, draft: Path, fill: Callable[[Connection], object] | None) -> None:
        draft.write_bytes(b"")
        with closing(SqliteConnection(str(draft), self.timeout)) as connection:
            marks = f"application_id = {APPLICATION_ID}", f"user_version = {FORMAT}"
            for setting in ("journal_mode = MEMORY", "synchronous = OFF", f"page_size = {_PAGE}", *marks):
                connection.run(f"PRAGMA {setting}")
            schema = f"{SCHEMA};{AGENDA_SCHEMA}".format(**DIALECT)
            for statement in ("BEGIN", *schema.split(";")):
                connection.run(statement)
            if fill:
                fill(connection)
            connection.commit()
            connection.run("PRAGMA journal_mode = WAL")
            for leftover in ("-wal", "-shm"):  # of a lost journal, which SQLite would replay into this one
                Path(self.where + leftover).unlink(missing_ok=True)
