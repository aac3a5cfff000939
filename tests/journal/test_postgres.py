"""What is particular to PostgreSQL: writers side by side, a server that goes away, and passwords."""

import select
import signal
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from statemachines import AllEnded, Failure, Journal, Lifecycle, Refused, Unavailable, Worker, on, spawn
from tests.journal.machines import ACCOUNT, SAVINGS, Account, Close, Pay, account_machine, balance, book, fill, transfer
from tests.journal.server import PASSWORD
from tests.journal.stores import run_sql
from tests.runtime.shop import ORDER, Approve, Charge, Charged, Order

pytestmark = pytest.mark.postgres

PARENT = Lifecycle(
    "parent",
    int,
    initial="waiting",
    final=["over"],
    transitions=[
        spawn("waiting", ACCOUNT, lambda _: {"only": Account()}, cancel=Close()),
        on(Close, "waiting", "over"),
        on(AllEnded, "waiting", "over"),
    ],
)


@pytest.fixture
def store(postgres):
    with postgres.database() as url:
        yield url


class Wire:
    """Relays one connection to the server. It counts what the client sends, and calls `at_commit` for a COMMIT."""

    def __init__(self, server):
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.at_commit = lambda server, message: server.sendall(message) or True
        self.round_trips = 0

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
                self.round_trips += source is client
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


def test_a_create_or_a_send_takes_two_round_trips_and_a_key_one_more(journal, store, postgres):
    wire, counts = Wire(postgres), []
    with wire.journal(store) as wired, patch("time.monotonic", return_value=0):  # so that it is never idle for long
        for command, content, key in [
            (wired.create, Account(), None),
            (wired.send, Pay(1), None),
            (wired.send, Pay(1), "k"),
        ]:
            wire.round_trips = 0
            command(ACCOUNT, "a", content, key)
            counts.append(wire.round_trips)
    assert (counts, balance(journal, "a")) == ([2, 2, 3], 2)


@pytest.mark.parametrize("id", ["b", "new"])
def test_a_send_that_waits_for_its_instance_holds_no_watcher_up_and_is_numbered_last(journal, store, id):
    fill(journal)
    with Journal.open(store) as other, Journal.open(store, timeout=5) as watcher, ThreadPoolExecutor() as pool:
        with journal.transaction() as tx:
            if not tx.find(ACCOUNT, id):
                tx.create(ACCOUNT, id, Account(20))
            tx.send(ACCOUNT, id, Pay(1))
            waiting = pool.submit(other.send, ACCOUNT, id, Pay(2))
            until_someone_waits(store)
            assert watcher.head() == 7
        assert waiting.result().data == Account(23)
    assert (journal.entries(7)[-1].body, journal.verify([ACCOUNT]).problems) == ({"amount": 2}, ())


def until_someone_waits(store):
    while not run_sql(store, "SELECT 1 FROM pg_locks WHERE NOT granted"):
        time.sleep(0.01)


def test_nor_does_a_parent_that_waits_for_its_child(journal, store):
    with Journal.open(store) as other, Journal.open(store, timeout=5) as watcher, ThreadPoolExecutor() as pool:
        journal.create(PARENT, "p", 0)
        (child,) = journal.ids(ACCOUNT)
        with journal.transaction() as tx:
            tx.get(ACCOUNT, child)
            waiting = pool.submit(other.send, PARENT, "p", Close())
            until_someone_waits(store)
            assert [entry.id for entry in watcher.entries()] == ["p", child]
        assert waiting.result().state == "over"
    assert [entry.id for entry in journal.entries() if entry.event == "Close"] == ["p", child]


def test_a_refused_send_holds_no_watcher_up(journal, store):
    fill(journal)
    with pytest.raises(Refused):
        journal.send(ACCOUNT, "b", Pay(-1000))
    with Journal.open(store, timeout=1) as watcher:
        assert watcher.head() == 7


def test_statements_behind_one_that_timed_out_work_the_next_time(journal, store):
    with Journal.open(store, timeout=0.05) as other:
        with journal.transaction() as tx:
            assert tx.find(ACCOUNT, "a") is None
            with ThreadPoolExecutor() as pool:
                assert pool.submit(other.create, ACCOUNT, "a", Account()).exception().codes == ("journal-busy",)
        assert other.create(ACCOUNT, "a", Account(3)).data == Account(3)


def test_ctrl_c_ends_a_wait_changes_nothing_and_leaves_the_journal_usable(journal, store):
    def interrupt():
        until_someone_waits(store)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    fill(journal)
    with Journal.open(store) as other:
        with journal.transaction() as tx:
            tx.get(ACCOUNT, "b")
            threading.Thread(target=interrupt).start()
            with pytest.raises(KeyboardInterrupt):
                other.send(ACCOUNT, "b", Pay(100), key="k")
        assert other.send(ACCOUNT, "b", Pay(1), key="k").data == Account(21)


def test_a_connection_that_the_server_has_just_ended_is_replaced(journal, store):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    fill(journal)
    run_sql(store, f"SELECT pg_terminate_backend(pid, 60000) {others}")
    assert journal.send(ACCOUNT, "b", Pay(1)).data == Account(21)


def test_a_send_that_is_cut_off_for_its_slow_reducer_takes_effect_once(journal, store):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'"

    def slow(account, event):
        """The server would do this after 20 seconds, to a transaction that watchers are waiting for."""
        drawers = "SELECT pid FROM pg_locks WHERE relation = 'journal_seq'::regclass"
        cut_off.extend(run_sql(store, f"SELECT pg_terminate_backend(pid, 60000) {others} AND pid IN ({drawers})"))
        time.sleep(1.1)
        return book(account, event)

    cut_off = []
    fill(journal)
    assert journal.send(account_machine(apply=slow), "b", Pay(1)).data == journal.get(ACCOUNT, "b").data == Account(21)
    assert (cut_off, journal.verify([ACCOUNT]).problems) == ([(True,)], ())


def test_a_late_failure_undoes_a_transaction_of_many_round_trips(journal, store):
    run_sql(store, "ALTER TABLE journal_register ADD CHECK (id <> 'a999')")
    with pytest.raises(Unavailable, match="journal-damaged"):
        journal.atomically(lambda tx: [tx.create(ACCOUNT, f"a{number}", Account()) for number in range(1000)])
    assert (journal.head(), journal.ids(ACCOUNT)) == (0, [])


@pytest.mark.parametrize("analysed_while_small", [False, True])
def test_the_rows_read_for_a_workflow_do_not_grow_with_the_journal(store, analysed_while_small):
    with Journal.open(store) as journal:
        worker = Worker(journal, [ORDER], {Charge: lambda *_: Charged()})
        for round, size in enumerate([1] * 10 + [20] * 75):
            with journal.transaction() as tx:
                for number in range(size):
                    tx.create(ORDER, id := f"{round}-{number}", Order())
                    tx.send(ORDER, id, Approve())
            worker.drain()
            if analysed_while_small and not round:
                run_sql(store, "VACUUM ANALYZE")
    while connections(store):  # each reports its figures as it ends
        time.sleep(0.01)
    ((rows,),) = run_sql(store, "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_user_tables")
    assert 1500 < rows < 1500 * 20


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
