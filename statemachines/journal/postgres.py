"""A journal on PostgreSQL. A transaction locks only what it reads, so unrelated instances never wait for each other."""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from itertools import count
from typing import Any, get_args

from statemachines.journal import faults, forks
from statemachines.journal.rows import FORMAT, EventRow, InstanceRow
from statemachines.journal.store import AGENDA_SCHEMA, SCHEMA, SELECT_INSTANCE, Connection, Mode, Store, close_idle
from statemachines.journal.writes import Rows, Statement, Writes
from statemachines.kernel import codec
from statemachines.kernel.errors import InvalidInput, Unavailable, missing_extra

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise missing_extra("postgres") from None

CONNECTIONS = 16
"""At most, for each mode of use."""
IDLE_CONNECTIONS = 2
"""Kept for later, and two more for each that is in use."""

_DIALECT = {"seq": "BIGINT", "name": 'TEXT COLLATE "C"', "bytes": "BYTEA", "clustered": "WITH (fillfactor = 80)"}
_SCHEMA = f"""
{SCHEMA.format(**_DIALECT)};
{AGENDA_SCHEMA.format(**_DIALECT)};
CREATE SEQUENCE journal_seq OWNED BY journal_events.seq;
CREATE UNLOGGED TABLE journal_claims (name TEXT COLLATE "C" PRIMARY KEY);
CREATE TABLE journal_format AS SELECT {FORMAT} AS format
"""
_BEGIN = {
    "query": b"",
    "read": b"BEGIN ISOLATION LEVEL REPEATABLE READ",
    "write": b"BEGIN ISOLATION LEVEL READ COMMITTED",
}
_LOCK_INSTANCE = {has_agenda: f"{sql} FOR UPDATE" for has_agenda, sql in SELECT_INSTANCE.items()}
_CHANNEL = "statemachines"
_NOTIFY = Statement(f"SELECT pg_notify('{_CHANNEL}', '')")
_FEW_ROWS, _ROWS_AT_ONCE = 4, 500
_RELEASE = Statement("DELETE FROM journal_claims WHERE name IN (SELECT unnest(string_to_array(?, ' ')))")
_SETTINGS = """
SELECT set_config(name, value, ?) FROM (VALUES
    ('lock_timeout', ?), ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '5'),
    ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))) AS settings (name, value)
"""
_EXISTS = "SELECT FROM pg_class WHERE relname = 'journal_format' AND pg_table_is_visible(oid)"
# Watchers wait for whoever has drawn a number, so a client that stalls from here on is cut off.
_DRAW = """
SELECT nextval('journal_seq'), set_config('idle_in_transaction_session_timeout', '20s', true)
FROM generate_series(1, ?::int)
"""
_DRAWERS = """
SELECT virtualtransaction FROM pg_locks WHERE relation = 'journal_seq'::regclass AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# A broken constraint, a lost table or column, corrupt data or index. Poolers use other codes of these classes.
_DAMAGE = ("23", "42P01", "42703", "XX001", "XX002")
# libpq gives no code with a refused connection, only the server's words.
_NO_ROOM = re.compile("too many (clients|connections)|slots are reserved|no more connections allowed")
_URL = re.compile(r"postgres(ql)?://([^@/?]*@)?[^@]*")


class PostgresConnection(Connection):
    unless_locked = "FOR UPDATE OF i SKIP LOCKED"
    by_bytes = 'COLLATE "C"'

    def __init__(self, options: dict[str, Any], store: Store) -> None:
        self._store = store
        self._locking = False
        self._claims: list[str] = []
        try:
            self._db = psycopg.connect(**options, autocommit=True)
        except psycopg.Error as error:
            raise self._fault(error) from None
        self._cursor = psycopg.RawCursor(self._db)
        forks.disown_in_children(self)
        # A pooler makes a process id up. Behind it, the next transaction may find another client's session.
        self._pooled = self.run("SELECT pg_backend_pid()")[0][0] != self._db.info.backend_pid
        if self._pooled:
            self._db.prepare_threshold = None

    def prepare(self) -> None:
        if not self._pooled:
            self._configure()
        if not self.run(_EXISTS):
            raise faults.missing(self._store.where)
        self.check_format()

    def check_format(self) -> None:
        if (found := self.run("SELECT max(format) FROM journal_format")[0][0]) is None:
            raise faults.damaged(self._store.where, "its tables have been emptied")
        if found > FORMAT:
            raise faults.too_new(self._store.where, found)
        self.format = found

    def hold_format(self) -> None:
        self.run("LOCK TABLE journal_format IN EXCLUSIVE MODE")
        self.check_format()

    def migrate(self) -> None:
        self.run(f"{AGENDA_SCHEMA.format(**_DIALECT)}; UPDATE journal_format SET format = {FORMAT}")

    def announce(self) -> Writes:
        return [(_NOTIFY, [])]

    def listen(self, wake: Callable[[], object], until: Callable[[], bool]) -> None:
        if self._pooled:  # the next client of this session would get them
            return
        self.run(f"LISTEN {_CHANNEL}")
        wake()  # for what was committed before that
        with self._explained():
            while not until():
                for _ in self._db.notifies(timeout=1, stop_after=1):
                    wake()

    def begin(self, mode: Mode) -> None:
        self._locking, self._claims = mode == "write", []
        self._control(_BEGIN[mode])  # even an empty statement shows whether the server is still there
        if self._pooled and mode != "query":
            self._configure()

    def commit(self, writes: Writes = ()) -> None:
        if self._claims:
            writes = [*writes, (_RELEASE, [(" ".join(self._claims),)])]
        shared: list[tuple[str, tuple[Any, ...]]] = []  # these take one round trip
        last = "SELECT"
        for statement, rows in writes:
            if statement is _NOTIFY:
                last = statement.sql
            elif len(rows) > _FEW_ROWS:
                self._write_many(statement, rows)
            else:
                shared += ((statement.sql, row) for row in rows)
        if shared or last != "SELECT":
            steps = ", ".join(f"step{number} AS ({sql})" for number, (sql, _) in enumerate(shared))
            self.run(f"WITH {steps} {last}" if steps else last, *(value for _, row in shared for value in row))
        with self._explained():
            self._db.commit()

    def reset(self) -> None:
        if self._db.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            self._control(b"ROLLBACK")

    def close(self) -> None:
        self._db.close()

    def disown(self) -> None:
        """Closing says goodbye to the server, which must not hear it."""
        if not self._db.closed:
            with open(os.devnull, "r+b") as nowhere:
                os.dup2(nowhere.fileno(), self._db.fileno(), inheritable=False)
            self._db.close()

    def run(self, sql: str, *parameters: object) -> Rows:
        try:
            self._cursor.execute(_numbered(sql), parameters or None)
            return [] if self._cursor.rownumber is None else self._cursor.fetchall()
        except psycopg.Error as error:
            raise self._fault(error) from None

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        self.run(f"DECLARE scan NO SCROLL CURSOR FOR {sql}")
        while True:
            with self._explained():
                page = self._cursor.execute("FETCH 500 FROM scan", prepare=False).fetchall()
            if not page:
                break
            yield from page
        self.run("CLOSE scan")

    def load(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        with self._explained(), self._cursor.copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        self.run("SELECT setval('journal_seq', max(seq)) FROM journal_events")

    def is_empty(self) -> bool:
        self.run("LOCK TABLE journal_events, journal_instances IN EXCLUSIVE MODE")
        return super().is_empty()

    def next_seqs(self, count: int) -> Sequence[int]:
        return [seq for seq, _ in self.run(_DRAW, count)]

    def head(self) -> int:
        """Transactions commit in any order, so wait for those that drew a number before the highest one was seen."""
        head, drawers = self.run(f"SELECT max(seq), ARRAY({_DRAWERS}) FROM journal_events")[0]
        deadline = time.monotonic() + self._store.timeout
        while drawers and self.run(f"{_DRAWERS} AND virtualtransaction = ANY(?)", drawers):
            if time.monotonic() > deadline:
                raise faults.busy(self._store.where)
            time.sleep(0.002)
        return head or 0

    def instance(self, machine: str, id: str) -> InstanceRow | None:
        if not self._locking:
            return super().instance(machine, id)
        if not (found := self.run(lock := _LOCK_INSTANCE[self.has_agenda], machine, id)):
            self._claim(machine, id)
            found = self.run(lock, machine, id)
        return InstanceRow._make(found[0]) if found else None

    def keyed(self, key: str) -> EventRow | None:
        self._claim(key)
        return super().keyed(key)

    def _write_many(self, statement: Statement, rows: Rows) -> None:
        """As one piece of JSON. Its plan is never kept, because the table may have grown by the next time."""
        columns = *statement.sets, *statement.key
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            records = [
                {
                    name: f"\\x{value.hex()}" if type(value) is bytes else value
                    for name, value in zip(columns, row, strict=True)
                }
                for row in rows[first : first + _ROWS_AT_ONCE]
            ]
            with self._explained():
                self._cursor.execute(_for_many(statement), [codec.dumps(records).decode()], prepare=False)

    def _configure(self) -> None:
        """For the session, or behind a pooler for this transaction."""
        self.run(_SETTINGS, self._pooled, f"{max(1, round(self._store.timeout * 1000))}ms")  # 0 would mean for ever

    def _claim(self, *names: str) -> None:
        """Lock something that has no row: whoever inserts the same claim waits until this transaction ends.

        Advisory locks would do, but the server has room for only a few thousand.
        """
        self._claims.append(claim := codec.digest(names))
        self.run("INSERT INTO journal_claims VALUES (?) ON CONFLICT DO NOTHING", claim)

    def _control(self, statement: bytes) -> None:
        """Sent past psycopg, which would take thrice as long, and forget its prepared statements at a ROLLBACK."""
        with self._explained():
            if self._db.pgconn.exec_(statement).status == psycopg.pq.ExecStatus.FATAL_ERROR:
                raise psycopg.OperationalError("the connection was lost")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._fault(error) from None

    def _fault(self, error: psycopg.Error) -> Unavailable:
        where, code = self._store.where, error.sqlstate or ""
        detail = str(error).partition("\n")[0]
        if code == "40P01":
            return faults.deadlock(where)
        if code == "55P03":
            return faults.busy(where)
        if code in ("53100", "25006", "42501", "3F000"):  # disk full, read-only, no privilege, no schema
            return faults.unwritable(where, detail)
        if not code and _NO_ROOM.search(str(error)):
            return faults.crowded(where)
        if code.startswith(_DAMAGE):
            return faults.damaged(where, detail)
        return faults.unreachable(where, detail)


class PostgresStore(Store):
    one_writer = False
    poll_seconds = 0.5

    def __init__(self, url: str, timeout: float) -> None:
        given = _parse(url)
        user, port = given.get("user"), given.get("port")
        server = f"{f'{user}@' if user else ''}{given.get('host', '')}{f':{port}' if port else ''}"
        super().__init__(f"postgresql://{server}/{given.get('dbname', '')}", timeout)
        patience = {"connect_timeout": math.ceil(min(timeout, 10)), "keepalives_idle": 30, "keepalives_interval": 5}
        self._options = {**patience, "application_name": "statemachines", **given, "client_encoding": "utf8"}
        self._room = {mode: threading.Semaphore(CONNECTIONS) for mode in get_args(Mode)}
        self._in_use: set[Connection] = set()

    def begin(self, mode: Mode) -> Connection:
        if not self._room[mode].acquire(timeout=self.timeout):
            raise faults.busy(self.where)
        try:
            connection = self._once_there_is_room(partial(super().begin, mode))
        except BaseException:
            self._room[mode].release()
            raise
        self._in_use.add(connection)
        return connection

    def end(self, connection: Connection, mode: Mode) -> None:
        try:
            self._in_use.discard(connection)
            super().end(connection, mode)
            close_idle(self._idle, keep=IDLE_CONNECTIONS + 2 * len(self._in_use))
        finally:
            self._room[mode].release()

    def listen(self, wake: Callable[[], object], until: Callable[[], bool]) -> None:
        with closing(self.connect()) as connection:
            connection.listen(wake, until)

    def connect(self) -> PostgresConnection:
        return PostgresConnection(self._options, self)

    def create(self, fill: Callable[[Connection], object] | None = None) -> bool:
        with closing(self._once_there_is_room(self.connect)) as connection:
            if connection.run(_EXISTS):
                return False
            connection.begin("write")
            connection.run("SELECT pg_advisory_xact_lock(hashtext('statemachines'))")
            if connection.run(_EXISTS):
                return False
            connection.run(_SCHEMA)
            if fill:
                fill(connection)
            connection.commit()
            return True

    def _once_there_is_room(self, connect: Callable[[], Connection]) -> Connection:
        deadline, pause = time.monotonic() + self.timeout, 0.01
        while True:
            try:
                return connect()
            except Unavailable as fault:
                if "journal-crowded" not in fault.codes or time.monotonic() > deadline:
                    raise
            time.sleep(pause := min(2 * pause, 0.5))


@lru_cache(maxsize=512)
def _numbered(sql: str) -> str:
    """In the server's own spelling, which psycopg need not parse again."""
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def _for_many(statement: Statement) -> str:
    _, table, sets, key = statement
    given = f"json_populate_recordset(NULL::{table}, $1::json) given"
    if not key:
        return f"INSERT INTO {table} SELECT * FROM {given}"
    same = " AND ".join(f"t.{column} = given.{column}" for column in key)
    if not sets:
        return f"DELETE FROM {table} t USING {given} WHERE {same}"
    return (
        f"UPDATE {table} t SET {', '.join(f'{column} = given.{column}' for column in sets)} FROM {given} WHERE {same}"
    )


def _parse(url: str) -> dict[str, Any]:
    """No message repeats any of a URL that is not well formed, because a piece of its password could be anywhere."""
    try:
        # Where "@HOST" was left out, the password stands in the port's place.
        if _URL.fullmatch(url) and re.fullmatch(r"[\d,]*", str((given := conninfo_to_dict(url)).get("port", ""))):
            return given
    except (psycopg.Error, UnicodeError):
        pass
    raise InvalidInput.of(
        "store: is neither a file's path nor a URL like postgresql://USER@HOST:PORT/DATABASE",
        fix="percent-encode any @ / ? & or % in its parts, or give the password in PGPASSWORD or ~/.pgpass",
    )
