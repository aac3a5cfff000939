"""What is particular to PostgreSQL: writers side by side, a server that goes away, and passwords."""

import select
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from statemachines import Failure, Journal, Unavailable
from tests.journal.machines import ACCOUNT, SAVINGS, Account, Pay, balance, fill, transfer
from tests.journal.server import PASSWORD
from tests.journal.stores import run_sql

pytestmark = pytest.mark.postgres


@pytest.fixture
def store(postgres):
    with postgres.database() as url:
        yield url


class Wire:
    """Relays one connection to the server, and calls `at_commit` when the client sends COMMIT."""

    def __init__(self, server):
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.at_commit = None

    @contextmanager
    def journal(self, store):
        threading.Thread(target=self._relay, daemon=True).start()
        url = store.replace(f":{self._server.port}/", f":{self._listener.getsockname()[1]}/")
        with self._listener, Journal.open(url, create=False) as journal:
            yield journal

    def _relay(self):
        with self._listener.accept()[0] as client, socket.create_connection(("127.0.0.1", self._server.port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (message := source.recv(65536)):
                    return
                if source is client and b"COMMIT\0" in message:
                    if not self.at_commit(server, message):
                        return
                else:
                    (server if source is client else client).sendall(message)


def lose_the_request(server, message):
    return False


def lose_the_answer(server, message):
    server.sendall(message)
    server.recv(65536)
    return False


@pytest.mark.parametrize(("loss", "meanwhile"), [(lose_the_request, 20), (lose_the_answer, 21)])
def test_after_a_connection_drops_around_a_commit_the_same_key_settles_it(journal, store, postgres, loss, meanwhile):
    fill(journal)
    wire = Wire(postgres)
    wire.at_commit = loss
    with wire.journal(store) as wired, pytest.raises(Unavailable) as raised:
        wired.send(ACCOUNT, "b", Pay(1), key="k")
    assert (raised.value.codes, raised.value.retryable) == (("journal-unreachable",), True)
    assert balance(journal, "b") == meanwhile
    assert journal.send(ACCOUNT, "b", Pay(1), key="k").data == journal.get(ACCOUNT, "b").data == Account(21)
    assert journal.verify([ACCOUNT]).problems == ()


def test_watch_waits_for_an_earlier_number_that_commits_later(journal, store, postgres):
    held, release = threading.Event(), threading.Event()

    def hold(server, message):
        held.set()
        release.wait(60)
        server.sendall(message)
        return True

    fill(journal)
    wire = Wire(postgres)
    wire.at_commit = hold
    with wire.journal(store) as wired, ThreadPoolExecutor() as pool:
        pool.submit(wired.send, ACCOUNT, "b", Pay(1))
        assert held.wait(60)
        journal.send(SAVINGS, "s", Pay(1))
        watching = pool.submit(journal.entries, 7)
        with pytest.raises(TimeoutError):
            watching.result(0.3)
        journal.send(SAVINGS, "s", Pay(1))  # a waiting watcher holds no writer up
        release.set()
        assert [(entry.seq, entry.id) for entry in watching.result()] == [(8, "b"), (9, "s")]


def test_unrelated_instances_do_not_wait_for_each_other(journal, store):
    fill(journal)
    with Journal.open(store, timeout=5) as other, journal.transaction() as tx:
        tx.send(ACCOUNT, "b", Pay(1), key="mine")
        tx.create(ACCOUNT, "c", Account())
        other.send(SAVINGS, "s", Pay(1), key="theirs")
        other.create(ACCOUNT, "d", Account())
        assert [entry.id for entry in other.entries(7)] == ["s", "d"]
    assert run_sql(store, "SELECT * FROM journal_claims") == []


@pytest.mark.parametrize("repeats", [True, False])
def test_a_deadlock_is_repeated_by_atomically_and_reported_by_transaction(journal, repeats):
    both_hold_one = threading.Barrier(2)

    def move(source, target):
        waits = [both_hold_one]

        def command(tx):
            tx.get(ACCOUNT, source)
            if waits:
                waits.pop().wait(60)
            transfer(tx, source, target)

        if repeats:
            return journal.atomically(command)
        with journal.transaction() as tx:
            return command(tx)

    for id in "ab":
        journal.create(ACCOUNT, id, Account(5))
    with ThreadPoolExecutor() as pool:
        errors = [future.exception() for future in [pool.submit(move, *pair) for pair in ("ab", "ba")]]
    assert [error.codes for error in errors if error] == ([] if repeats else [("journal-deadlock",)])
    assert len(journal.entries()) == (6 if repeats else 4)


def test_an_open_journal_outlives_a_crash_of_its_server(journal, store, postgres):
    def interrupted(tx):
        tx.send(ACCOUNT, "b", Pay(1), key="k")
        postgres.stop()

    fill(journal)
    with Journal.open(store) as idle:
        try:
            with pytest.raises(Unavailable, match="journal-unreachable"):
                journal.atomically(interrupted)
            with pytest.raises(Unavailable, match="journal-unreachable"):
                journal.get(ACCOUNT, "b")
        finally:
            postgres.start()
        assert balance(idle, "b") == 20
    assert journal.send(ACCOUNT, "b", Pay(1), key="k").data == Account(21)
    assert journal.verify([ACCOUNT]).problems == ()


def test_a_commit_is_synchronous_whatever_the_servers_default(store):
    with (
        Journal.open(f"{store}?options=-csynchronous_commit%3Doff") as journal,
        journal.store.connection("query") as connection,
    ):
        assert connection.run("SHOW synchronous_commit") == [("on",)]


def test_a_read_only_server_is_named(journal, store):
    with Journal.open(f"{store}?options=-cdefault_transaction_read_only%3Don") as standby:
        with pytest.raises(Unavailable, match="journal-unwritable"):
            standby.create(ACCOUNT, "a", Account())
        assert standby.head() == 0


def test_projects_can_share_a_database_in_schemas_of_their_own(journal, store):
    fill(journal)
    run_sql(store, "CREATE SCHEMA other")
    with Journal.open(f"{store}?options=-csearch_path%3Dother") as other:
        other.create(ACCOUNT, "a", Account(), key="first")
        assert (other.head(), journal.head()) == (1, 7)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://tester:wrong-s3cret@{server}/postgres",
        "postgresql://tester:{password}@{server}/absent",
        "postgresql://{server}/absent?user=tester&password={password}",
        "postgresql://tester:{password}@{server}/postgres?nonsense=1",
        "postgresql://tester:a@s3cret@{server}/postgres",
        "postgresql://tester:a/s3cret@{server}/postgres",
        "postgresql://tester:%zz-s3cret@{server}/postgres",
        "postgresql://{server}/postgres?password=a&s3cret",
        "postgresql:/tester:{password}@{server}/postgres",
        "postgresql://127.0.0.1:{password}/postgres",
        "mysql://tester:{password}@{server}/postgres",
        "host=127.0.0.1 password={password}",
    ],
)
def test_no_message_holds_the_password(postgres, url):
    with pytest.raises(Failure) as raised:
        Journal.open(url.format(server=f"127.0.0.1:{postgres.port}", password=PASSWORD))
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))


def test_a_journal_shows_its_place_without_the_password(journal, store):
    assert repr(journal) == f"<Journal {store.replace(f':{PASSWORD}', '')}>"


def connections(store):
    count = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    return run_sql(store, count)[0][0]


def test_connections_are_given_back_after_a_burst(journal, store):
    together = threading.Barrier(12)
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: journal.atomically(lambda _: together.wait(60)), range(12)))
    for _ in range(500):  # the server takes a moment to notice
        if connections(store) <= 2:
            break
    assert connections(store) == 2


def test_a_full_server_is_waited_for(journal, store):
    role = store.rpartition("/")[2]
    run_sql(store, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' CONNECTION LIMIT 1 IN ROLE tester")
    limited = store.replace("tester", role)
    with ThreadPoolExecutor() as pool:
        with Journal.open(limited):
            with pytest.raises(Unavailable, match="journal-crowded"):
                Journal.open(limited, timeout=0.05)
            waiting = pool.submit(Journal.open, limited)
        waiting.result().close()


@pytest.mark.parametrize("code", ["42P05", "26000", "08P01", "XX000"])
def test_what_poolers_answer_is_not_damage(journal, store, code):
    run_sql(
        store,
        f"CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE SQLSTATE '{code}'; END $$",
        "CREATE TRIGGER failing BEFORE INSERT ON journal_events EXECUTE FUNCTION fail()",
    )
    with pytest.raises(Unavailable, match="journal-unreachable"):
        journal.create(ACCOUNT, "a", Account())


def test_journals_share_a_poolers_connections_transaction_by_transaction(store, postgres):
    def pay(_):
        with Journal.open(pooled) as journal:
            for _ in range(20):
                journal.send(ACCOUNT, "b", Pay(1))
                journal.get(ACCOUNT, "a")

    run_sql(store, f"ALTER DATABASE {store.rpartition('/')[2]} SET synchronous_commit = off")
    with postgres.pooler(store) as pooled, Journal.open(pooled) as journal, ThreadPoolExecutor(4) as pool:
        fill(journal)
        list(pool.map(pay, range(4)))
        assert (balance(journal, "b"), journal.verify([ACCOUNT]).problems) == (100, ())
        with journal.store.connection("write") as connection:
            assert connection.run("SHOW synchronous_commit") == [("on",)]
