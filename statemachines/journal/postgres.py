"""A journal on PostgreSQL. A transaction locks only what it reads, so unrelated instances never wait for each other."""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any, TypeVar, get_args

from statemachines.journal import faults, forks
from statemachines.journal.rows import FORMAT, EventRow, InstanceRow
from statemachines.journal.statements import Rows, Statements
from statemachines.journal.store import AGENDA_SCHEMA, SCHEMA, SELECT_INSTANCE, Connection, Mode, Store, close_idle
from statemachines.kernel import codec
from statemachines.kernel.errors import InvalidInput, Unavailable, missing_extra

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    from statemachines.journal.pipeline import Pipeline
except ImportError:
    raise missing_extra("postgres") from None

C = TypeVar("C", bound=Connection)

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
_BEGIN = {"read": "BEGIN ISOLATION LEVEL REPEATABLE READ", "write": "BEGIN ISOLATION LEVEL READ COMMITTED"}
_CHANNEL = "statemachines"
_TRUSTED_SECONDS = 1
# Each statement is meant for an index, however small its table was when it was planned.
_SETTINGS = """
SELECT set_config(name, value, ?) FROM (VALUES
    ('lock_timeout', ?), ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '5'),
    ('enable_seqscan', 'off'), ('enable_sort', 'off'), ('jit', 'off'),
    ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))) AS settings (name, value)
"""
_EXISTS = "SELECT FROM pg_class WHERE relname = 'journal_format' AND pg_table_is_visible(oid)"
# Watchers wait for whoever has drawn a number, so a client that stalls from here on is cut off.
_DRAW = "nextval('journal_seq'), set_config('idle_in_transaction_session_timeout', '20s', true)"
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
    unless_locked = "FOR UPDATE SKIP LOCKED"
    by_bytes = 'COLLATE "C"'

    def __init__(self, options: dict[str, Any], store: Store) -> None:
        self._store = store
        self._locking = False
        self._claims: set[str] = set()
        self._drawn = 0
        self._trusted_until = 0.0
        try:
            self._db = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:
            raise self._fault(error) from None
        self._pipeline = Pipeline(self._db)
        forks.disown_in_children(self)
        # A pooler makes a process id up. Behind it, the next transaction may find another client's session.
        self._pooled = self.run("SELECT pg_backend_pid()")[0][0] != self._db.info.backend_pid
        self._pipeline.prepares = not self._pooled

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
        self._send("LOCK TABLE journal_format IN EXCLUSIVE MODE")
        self.check_format()

    def migrate(self) -> None:
        self.run_script(f"{AGENDA_SCHEMA.format(**_DIALECT)}; UPDATE journal_format SET format = {FORMAT}")

    def announce(self) -> Statements:
        return [(f"NOTIFY {_CHANNEL}", [()])]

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
        self._check_server()
        self._locking, self._claims, self._drawn, self.is_brief = mode == "write", set(), 0, False
        if mode != "query":
            self._send(_BEGIN[mode])
            if self._pooled:
                self._configure()
        self._pipeline.refresh_plans()

    def commit(self, writes: Statements = ()) -> None:
        release = "DELETE FROM journal_claims WHERE name = ?", [(claim,) for claim in self._claims]
        self.run_all([*writes, release, ("COMMIT", [()])])

    def reset(self) -> None:
        self._pipeline.clear()
        if self._db.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            self.run("ROLLBACK")

    def close(self) -> None:
        self._db.close()

    def disown(self) -> None:
        """Closing says goodbye to the server, which must not hear it."""
        if not self._db.closed:
            with open(os.devnull, "r+b") as nowhere:
                os.dup2(nowhere.fileno(), self._db.fileno(), inheritable=False)
            self._db.close()

    def run(self, sql: str, *parameters: object) -> Rows:
        return self.run_all([(sql, [parameters])])[0]

    def run_all(self, statements: Statements) -> list[Rows]:
        answers: list[Rows] = []
        try:
            for sql, times in statements:
                answers.append(answer := list[tuple[Any, ...]]())
                for parameters in times:
                    self._pipeline.add(sql, parameters, answer)
            self._pipeline.flush()
        except psycopg.Error as error:
            raise self._fault(error) from None
        self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
        return answers

    def run_script(self, script: str) -> None:
        self.run_all([(statement, [()]) for statement in script.split(";")])

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        self.run(f"DECLARE scan NO SCROLL CURSOR FOR {sql}")
        while True:
            with self._explained():
                page = self._db.execute("FETCH 500 FROM scan").fetchall()
            if not page:
                break
            yield from page
        self.run("CLOSE scan")

    def load(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        with self._explained():
            self._pipeline.flush()
            with self._db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        self.run("SELECT setval('journal_seq', max(seq)) FROM journal_events")

    def is_empty(self) -> bool:
        self.run("LOCK TABLE journal_events, journal_instances IN EXCLUSIVE MODE")
        return super().is_empty()

    def next_seqs(self, count: int) -> Sequence[int]:
        if count == 1 and self._drawn:
            try:
                self._ping_if_idle()  # as after a breakpoint in a reducer
            except Unavailable:
                raise faults.NotBrief from None
            return [self._drawn]
        # The subquery hides the count, for which the server would plan the statement anew each time.
        return [seq for seq, _ in self.run(f"SELECT {_DRAW} FROM generate_series(1, (SELECT ?::int))", count)]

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
        self._before_locking()
        is_claimed = bool(self._claims) and codec.digest((machine, id)) in self._claims
        if found := self.run(_lock_instance(self.has_agenda, self.is_brief, is_claimed), machine, id):
            *row, self._drawn, _ = found[0]
            return InstanceRow._make(row) if row[0] else None
        self.claim(machine, id)
        return self.instance(machine, id)

    def keyed(self, key: str) -> EventRow | None:
        self.claim(key)
        return super().keyed(key)

    def claim(self, *names: str) -> None:
        """Whoever inserts the same claim waits until this transaction ends.

        Advisory locks would do, but the server has room for only a few thousand.
        """
        self._before_locking()
        self._claims.add(claim := codec.digest(names))
        self._send("INSERT INTO journal_claims VALUES (?) ON CONFLICT DO NOTHING", claim)

    def _before_locking(self) -> None:
        """Watchers wait for whoever has drawn a number, who therefore must wait for nobody."""
        if self._drawn:
            raise faults.NotBrief

    def _send(self, sql: str, *parameters: object) -> None:
        """It travels with the next statement that is `run`."""
        try:
            self._pipeline.add(sql, parameters)
        except psycopg.Error as error:
            raise self._fault(error) from None

    def _configure(self) -> None:
        """For the session, or behind a pooler for this transaction."""
        self._send(_SETTINGS, self._pooled, f"{max(1, round(self._store.timeout * 1000))}ms")  # 0 would mean for ever

    def _check_server(self) -> None:
        """One that has hung up shows that without a round trip."""
        try:
            self._db.pgconn.consume_input()  # which may find only its farewell
            self._db.pgconn.consume_input()
        except psycopg.Error as error:
            raise self._fault(error) from None
        self._ping_if_idle()

    def _ping_if_idle(self) -> None:
        if time.monotonic() > self._trusted_until:
            self.run("")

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
            connection.run_script(_SCHEMA)
            if fill:
                fill(connection)
            connection.commit()
            return True

    def _once_there_is_room(self, connect: Callable[[], C]) -> C:
        deadline, pause = time.monotonic() + self.timeout, 0.01
        while True:
            try:
                return connect()
            except Unavailable as fault:
                if "journal-crowded" not in fault.codes or time.monotonic() > deadline:
                    raise
            time.sleep(pause := min(2 * pause, 0.5))


@cache
def _lock_instance(has_agenda: bool, draws: bool, is_claimed: bool) -> str:
    """Gives a row once the instance is ours, which is empty if it is absent and claimed. Only then does it draw."""
    join = "LEFT JOIN" if is_claimed else "JOIN"
    locked = f"{SELECT_INSTANCE[has_agenda]} FOR UPDATE"
    return f"SELECT i.*, {_DRAW if draws else '0, 0'} FROM (SELECT) one {join} ({locked}) i ON true"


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
