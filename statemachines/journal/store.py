"""What SQLite and PostgreSQL have in common: the tables, the queries, and a pool of connections."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Literal

from statemachines.journal import faults, forks
from statemachines.journal.rows import FORMAT, TABLES, EventRow, InstanceRow, RegisterRow
from statemachines.journal.statements import INSERT, Rows, Statements, update
from statemachines.kernel.errors import Unavailable

Mode = Literal["query", "read", "write"]
"""Statements that each stand alone; a consistent view; or a transaction that locks what it reads."""

# No index serves history, or every instance's state: each would be one more page to sync in every commit.
SCHEMA = """
CREATE TABLE journal_events (
    seq {seq} PRIMARY KEY, previous BIGINT NOT NULL, machine {name} NOT NULL, id {name} NOT NULL,
    version INTEGER NOT NULL, event TEXT NOT NULL, body TEXT NOT NULL, state TEXT NOT NULL, at BIGINT NOT NULL,
    key {name}, result TEXT, digest {bytes} NOT NULL, hash {bytes} NOT NULL);
CREATE UNIQUE INDEX journal_keys ON journal_events (key) WHERE key IS NOT NULL;
CREATE TABLE journal_instances (
    machine {name}, id {name}, version INTEGER NOT NULL, state TEXT NOT NULL, seq BIGINT NOT NULL,
    hash {bytes} NOT NULL, data TEXT NOT NULL, PRIMARY KEY (machine, id)) {clustered};
CREATE TABLE journal_register (seq {seq} PRIMARY KEY, machine {name} NOT NULL, id {name} NOT NULL)
"""
# What format 3 adds. Only machines that use the agenda write to its indexes, and a send leaves `journal_plans` alone.
# That one has every instance: its condition only keeps planners from using it for queries that do not repeat it.
AGENDA_SCHEMA = """
ALTER TABLE journal_instances ADD COLUMN plan BIGINT NOT NULL DEFAULT 0;
CREATE INDEX journal_plans ON journal_instances (machine, plan, id) WHERE plan >= 0;
CREATE TABLE journal_agenda (
    machine {name}, id {name}, state {name}, slot INTEGER, kind TEXT NOT NULL, name {name} NOT NULL, key TEXT NOT NULL,
    at BIGINT NOT NULL, body TEXT NOT NULL, seal {bytes} NOT NULL, status TEXT NOT NULL, due BIGINT,
    attempts INTEGER NOT NULL, lapses INTEGER NOT NULL, error TEXT, PRIMARY KEY (machine, id, state, slot)) {clustered};
CREATE INDEX journal_due ON journal_agenda (machine, name, due) WHERE due IS NOT NULL;
CREATE INDEX journal_stuck ON journal_agenda (machine, id) WHERE status = 'stuck';
CREATE INDEX journal_states ON journal_agenda (machine, state, id, at) WHERE slot = 0;
CREATE INDEX journal_ages ON journal_agenda (machine, state, at, id) WHERE slot = 0
"""
_COLUMNS = ", ".join(InstanceRow._fields)
INSTANCES = {
    True: f"SELECT {_COLUMNS} FROM journal_instances",
    False: f"SELECT {_COLUMNS.replace('plan', '0')} FROM journal_instances",
}
"""By whether the journal has an agenda."""
SELECT_INSTANCE = {has_agenda: f"{sql} WHERE machine = ? AND id = ?" for has_agenda, sql in INSTANCES.items()}
_UPDATE, _UPDATE_WITH_PLAN = (
    update("journal_instances", InstanceRow._fields[2:last], "machine = ? AND id = ?") for last in (-1, None)
)
_CHAIN = """
WITH RECURSIVE chain AS (
    SELECT e.*, CAST(1 AS BIGINT) AS depth FROM journal_instances i JOIN journal_events e ON e.seq = i.seq
    WHERE i.machine = ? AND i.id = ?
    UNION ALL
    SELECT e.*, depth + 1 FROM chain c JOIN journal_events e ON e.seq = c.previous WHERE e.seq < c.seq AND depth < ?)
SELECT * FROM chain WHERE depth <= ? ORDER BY seq
"""
_ALL = 2**63 - 1


class Connection(ABC):
    """One connection, used by one thread at a time. Whatever goes wrong in the database is `Unavailable`."""

    format = FORMAT
    """The journal's, when this connection last looked."""
    is_brief = False
    """Whether this transaction is likely to be one event, so that its seq can be drawn as its instance is read."""
    unless_locked: ClassVar[str] = ""
    """Ends a query, to lock the rows that it finds, and pass over those that others hold."""
    by_bytes: ClassVar[str] = ""
    """Follows a text, to give it the order that names have."""

    @property
    def has_agenda(self) -> bool:
        return self.format >= 3

    @abstractmethod
    def prepare(self) -> None:
        """Set a new connection up, and check that it leads to a journal whose format we read."""

    @abstractmethod
    def check_format(self) -> None: ...

    def hold_format(self) -> None:
        """In a transaction that may write: look at the format, and let nobody else change it until this one ends."""
        self.check_format()

    @abstractmethod
    def migrate(self) -> None:
        """Bring the journal to today's format, as part of this transaction. The old rows are valid as they are.

        The caller holds `no_fork` from here to the commit.
        """

    @abstractmethod
    def begin(self, mode: Mode) -> None: ...

    @abstractmethod
    def commit(self, writes: Statements = ()) -> None:
        """Run each statement for each of its rows, and make all of it durable."""

    @abstractmethod
    def reset(self) -> None:
        """Undo what is not committed, and let go of every lock."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def run(self, sql: str, *parameters: object) -> Rows: ...

    def run_all(self, statements: Statements) -> list[Rows]:
        """In order, and in one round trip where there are any. For each, the rows of all the times that it ran."""
        return [[row for parameters in times for row in self.run(sql, *parameters)] for sql, times in statements]

    @abstractmethod
    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """The rows of a query of any size, in flat memory. Needs a transaction."""

    @abstractmethod
    def load(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        """Insert any number of rows, in flat memory."""

    @abstractmethod
    def next_seqs(self, count: int) -> Sequence[int]: ...

    def claim(self, *names: str) -> None:  # noqa: B027
        """Lock something that may have no row, where a transaction does not lock everything anyway."""

    def check_structure(self) -> None:  # noqa: B027
        """Raise if the database's own pages or indexes are damaged, where the store can tell."""

    def announce(self) -> Statements:
        """What tells other processes' workers, at the commit, that there is work. Without it they only poll."""
        return []

    def is_empty(self) -> bool:
        """Whether the journal holds nothing, which stays so until this transaction ends."""
        return not any(self.run(f"SELECT 1 FROM {table} LIMIT 1") for table in TABLES)

    def head(self) -> int:
        """The last seq, such that no event can still appear before it."""
        return self.run("SELECT max(seq) FROM journal_events")[0][0] or 0

    def instance(self, machine: str, id: str) -> InstanceRow | None:
        found = self.run(SELECT_INSTANCE[self.has_agenda], machine, id)
        return InstanceRow._make(found[0]) if found else None

    def keyed(self, key: str) -> EventRow | None:
        found = self.run("SELECT * FROM journal_events WHERE key = ?", key)
        return EventRow._make(found[0]) if found else None

    def result(self, seq: int) -> str | None:
        found = self.run("SELECT result FROM journal_events WHERE seq = ?", seq)
        return found[0][0] if found else None

    def tips(self, machine: str) -> Rows:
        return self.run("SELECT id, state, seq FROM journal_instances WHERE machine = ? ORDER BY id", machine)

    def machines(self) -> list[str]:
        names = [""]  # hops from name to name, where DISTINCT would read every instance
        while name := self.run("SELECT min(machine) FROM journal_instances WHERE machine > ?", names[-1])[0][0]:
            names.append(name)
        return names[1:]

    def history(self, machine: str, id: str, last: int | None) -> list[EventRow]:
        depth = _ALL if last is None else last
        return [EventRow._make(row) for *row, _depth in self.run(_CHAIN, machine, id, depth, depth)]

    def events(self, after: int, limit: int | None) -> list[EventRow]:
        sql = "SELECT * FROM journal_events WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        return list(map(EventRow._make, self.run(sql, after, self.head(), _ALL if limit is None else limit)))

    def latest(self, count: int, machine: str | None, id: str | None) -> list[EventRow]:
        if machine is None and id is None:
            rows = self.run("SELECT * FROM journal_events ORDER BY seq DESC LIMIT ?", count)
            return list(map(EventRow._make, reversed(rows)))
        # By way of the instances that moved last, because no index finds one machine's events among the rest.
        names = self.machines() if machine is None else [machine]
        sql = "SELECT machine, id FROM journal_instances WHERE machine = ? ORDER BY seq DESC LIMIT ?"
        chains = self.run(sql, machine, count) if id is None else [(name, id) for name in names]
        return sorted(event for name, each in chains for event in self.history(name, each, count))[-count:]

    def append(
        self,
        events: Sequence[EventRow],
        moved: Sequence[InstanceRow],
        created: Sequence[InstanceRow],
        replanned: Sequence[InstanceRow] = (),
        also: Statements = (),
    ) -> None:
        """Commit new events, with the instances that they moved or created, and those whose plan has changed."""
        writes: list[tuple[str, Rows]] = [(INSERT["journal_events"], events)] if events else []
        if moved:
            writes.append((_UPDATE, [row[2:-1] + row[:2] for row in moved]))
        if replanned:
            writes.append((_UPDATE_WITH_PLAN, [row[2:] + row[:2] for row in replanned]))
        if created:
            registered = [RegisterRow(event.seq, event.machine, event.id) for event in events if not event.previous]
            writes += (INSERT["journal_instances"], created), (INSERT["journal_register"], registered)
        writes += also
        if self.format == FORMAT:
            self.commit(writes)
            return
        with forks.thread.no_fork:
            self.migrate()
            self.commit(writes)


class Store(ABC):
    """A journal's place, and the connections to it that are not in use."""

    one_writer: ClassVar[bool]
    """Whether any open transaction makes every other wait."""
    poll_seconds: ClassVar[float]
    """How often an idle worker looks for work."""

    def __init__(self, where: str, timeout: float) -> None:
        self.where = where
        self.timeout = timeout
        self.closed = False
        self.listeners: set[Callable[[], object]] = set()
        """Each is called when a commit of this process has put work on the agenda."""
        self._idle: list[Connection] = []
        self._pid = os.getpid()
        weakref.finalize(self, close_idle, self._idle)

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def create(self, fill: Callable[[Connection], object] | None = None) -> bool:
        """Make the journal appear, with what `fill` writes, all at once. False if there is one already."""

    def listen(self, wake: Callable[[], object], until: Callable[[], bool]) -> None:  # noqa: B027
        """Call `wake` whenever another process may have put work on the agenda, if the store can tell."""

    @contextmanager
    def connection(self, mode: Mode) -> Iterator[Connection]:
        connection = self.begin(mode)
        try:
            yield connection
        finally:
            self.end(connection, mode)

    def close(self) -> None:
        self.closed = True
        close_idle(self._idle)

    def begin(self, mode: Mode) -> Connection:
        """A connection that is the caller's until `end`."""
        if self.closed:
            raise faults.Closed("this journal is closed")
        if self._pid != os.getpid():
            raise RuntimeError("this journal was opened before a fork; open it again in each process")
        while True:
            try:
                connection, fresh = self._idle.pop(), False
            except IndexError:
                connection, fresh = self.connect(), True
            try:
                if fresh:
                    connection.prepare()
                elif connection.format < FORMAT:
                    connection.check_format()
                connection.begin(mode)
                if connection.format < FORMAT and mode == "write":
                    connection.hold_format()
            except BaseException as error:
                connection.close()
                # An idle connection may have outlived its server or its file, so only a fresh one's word counts.
                if fresh or not isinstance(error, Unavailable) or "journal-busy" in error.codes:
                    raise
            else:
                return connection

    def end(self, connection: Connection, mode: Mode) -> None:
        try:
            connection.reset()
        except Unavailable:
            close_idle(self._idle)  # what broke this one has broken those
            connection.close()
        else:
            self._idle.append(connection)
            if self.closed:
                self.close()


def close_idle(idle: list[Connection], keep: int = 0) -> None:
    with suppress(IndexError):  # another thread took the last
        while len(idle) > keep:
            idle.pop(0).close()
