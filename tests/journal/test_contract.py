"""What every store does alike."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import UTC, datetime
from itertools import islice

import pytest

from statemachines import Instance, InvalidInput, Journal, Refused, Unavailable
from tests.journal.machines import ACCOUNT, SAVINGS, Account, Close, Pay, Phase, balance, fill, transfer


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as raised:
        call(*arguments, **options)
    return raised.value.codes


def test_what_is_sent_is_there_after_reopening(store):
    with Journal.open(store) as journal:
        assert journal.create(ACCOUNT, "a", Account(1)) == Instance(Phase.OPEN, Account(1))
        assert journal.send(ACCOUNT, "a", Pay(2)) == Instance(Phase.OPEN, Account(3))
    with Journal.open(store, create=False) as journal:
        assert journal.get(ACCOUNT, "a") == Instance(Phase.OPEN, Account(3))
        assert journal.find(ACCOUNT, "b") is None
        assert journal.find(SAVINGS, "a") is None


def test_a_refusal_changes_nothing(journal):
    fill(journal)
    before = journal.entries(), journal.list(ACCOUNT)
    assert refusal(journal.send, ACCOUNT, "b", Pay(-21)) == ("overdrawn",)
    assert refusal(journal.send, ACCOUNT, "a", Pay(1)) == ("wrong-state",)
    assert refusal(journal.send, ACCOUNT, "c", Pay(1)) == ("not-found",)
    assert refusal(journal.create, ACCOUNT, "a", Account()) == ("already-exists",)
    assert refusal(journal.get, ACCOUNT, "c") == refusal(journal.history, ACCOUNT, "c") == ("not-found",)
    assert (journal.entries(), journal.list(ACCOUNT)) == before


def test_lists_are_in_the_order_of_ids(journal):
    for id in ("b", "é", "B", "a"):
        journal.create(ACCOUNT, id, Account())
    journal.create(SAVINGS, "s", Account())
    journal.send(ACCOUNT, "b", Close())
    assert journal.ids(ACCOUNT) == list(journal.list(ACCOUNT)) == ["B", "a", "b", "é"]
    assert journal.ids(ACCOUNT, Phase.OPEN) == ["B", "a", "é"]
    assert journal.list(ACCOUNT, state=Phase.CLOSED) == {"b": Instance(Phase.CLOSED, Account())}
    assert journal.machines() == ["account", "savings"]
    assert journal.tips("savings") == [("s", "OPEN", 5)]
    with pytest.raises(InvalidInput, match="no state SHUT"):
        journal.list(ACCOUNT, "SHUT")


def test_history_is_one_instances_events_in_order(journal):
    started = datetime.now(UTC)
    fill(journal)
    history = journal.history(ACCOUNT, "a")
    assert [(entry.seq, entry.event, entry.body, entry.state, entry.key) for entry in history] == [
        (1, "Created", {"balance": 10}, "OPEN", None),
        (3, "Pay", {"amount": 1}, "OPEN", "first"),
        (4, "Pay", {"amount": 2}, "OPEN", None),
        (5, "Close", {"by": "Zoë"}, "CLOSED", None),
    ]
    assert started <= datetime.fromisoformat(history[0].at) <= datetime.now(UTC)
    assert journal.history("account", "a", last=2) == history[2:]
    assert journal.history(ACCOUNT, "a", last=0) == []


def test_entries_are_paged_and_filtered(journal):
    def seqs(entries):
        return [entry.seq for entry in entries]

    assert (journal.head(), journal.entries(), journal.latest(5)) == (0, [], [])
    fill(journal)
    assert journal.head() == 7
    assert seqs(journal.entries(after=2, limit=3)) == [3, 4, 5]
    assert seqs(journal.latest(3)) == [5, 6, 7]
    assert seqs(journal.latest(4, "account")) == [2, 3, 4, 5]
    assert seqs(journal.latest(2, id="a")) == [4, 5]
    assert journal.latest(2, "savings", "a") == []


@pytest.mark.parametrize("id", ["it's", "a?b%s", '"; DROP TABLE journal_events; --', "line\nbreak", "é" * 1000])
def test_any_text_is_an_id_or_a_key(journal, id):
    journal.create(ACCOUNT, id, Account(), key=id)
    assert [(entry.id, entry.key) for entry in journal.history(ACCOUNT, id)] == [(id, id)]


@pytest.mark.parametrize("name", ["", "a\0b", "\ud800", "x" * 2001, 7])
def test_what_a_store_cannot_hold_is_no_id_or_key(journal, name):
    with pytest.raises(InvalidInput, match="id: must be text"):
        journal.create(ACCOUNT, name, Account())
    with pytest.raises(InvalidInput, match="key: must be text"):
        journal.create(ACCOUNT, "a", Account(), key=name)
    assert journal.head() == 0


def test_a_repeated_key_gives_the_first_result_even_after_later_events(journal):
    fill(journal)
    assert journal.send(ACCOUNT, "a", Pay(1), key="first") == Instance(Phase.OPEN, Account(11))
    journal.send(ACCOUNT, "b", Pay(1))
    assert journal.create(ACCOUNT, "b", Account(20), key="open-b") == Instance(Phase.OPEN, Account(20))
    assert len(journal.entries()) == 8


@pytest.mark.parametrize(
    "other", [(ACCOUNT, "a", Pay(2)), (ACCOUNT, "b", Pay(1)), (SAVINGS, "a", Pay(1)), (ACCOUNT, "a", Close())]
)
def test_a_key_with_other_content_is_refused(journal, other):
    fill(journal)
    assert refusal(journal.send, *other, key="first") == ("key-conflict",)
    assert journal.head() == 7


def test_a_refusal_does_not_use_its_key_up(journal):
    journal.create(ACCOUNT, "a", Account())
    assert refusal(journal.send, ACCOUNT, "a", Pay(-1), key="k") == ("overdrawn",)
    assert journal.send(ACCOUNT, "a", Pay(1), key="k").data.balance == 1


def test_keys_hold_inside_a_transaction(journal):
    with journal.transaction() as tx:
        tx.create(ACCOUNT, "a", Account())
        first = tx.send(ACCOUNT, "a", Pay(1), key="k")
        tx.send(ACCOUNT, "a", Pay(5))
        assert tx.send(ACCOUNT, "a", Pay(1), key="k") == first
        assert refusal(tx.send, ACCOUNT, "a", Pay(2), key="k") == ("key-conflict",)
    assert journal.send(ACCOUNT, "a", Pay(1), key="k") == first
    assert balance(journal) == 6


def test_a_transaction_is_all_or_nothing(journal):
    fill(journal)
    assert refusal(journal.atomically, lambda tx: transfer(tx, "b", "a")) == ("wrong-state",)
    assert (balance(journal, "b"), journal.head()) == (20, 7)


def test_a_refusal_caught_inside_a_transaction_leaves_it_usable(journal):
    with journal.transaction() as tx:
        tx.create(ACCOUNT, "a", Account())
        assert refusal(tx.create, ACCOUNT, "a", Account()) == ("already-exists",)
        assert refusal(tx.send, ACCOUNT, "a", Pay(-1)) == ("overdrawn",)
        tx.send(ACCOUNT, "a", Pay(4))
    assert balance(journal) == 4
    assert journal.verify([ACCOUNT]).problems == ()


def test_the_journals_own_methods_join_its_open_transaction(journal):
    def work(tx):
        tx.send(ACCOUNT, "b", Pay(1))
        journal.send(ACCOUNT, "b", Close())
        journal.create(ACCOUNT, "c", Account())
        assert journal.get(ACCOUNT, "b") == tx.get(ACCOUNT, "b") == Instance(Phase.CLOSED, Account(21))
        assert journal.ids(ACCOUNT, Phase.OPEN) == list(journal.list(ACCOUNT, Phase.OPEN)) == ["c"]
        assert (len(journal.history(ACCOUNT, "b")), journal.head(), len(journal.entries())) == (1, 7, 7)
        raise KeyError

    fill(journal)
    with pytest.raises(KeyError):
        journal.atomically(work)
    assert journal.ids(ACCOUNT, Phase.OPEN) == ["b"]


def test_another_coroutine_on_the_same_thread_never_joins_a_transaction(journal):
    mine, other = copy_context(), copy_context()
    block = journal.transaction()
    mine.run(block.__enter__).create(ACCOUNT, "a", Account())
    assert mine.run(journal.find, ACCOUNT, "a") is not None
    assert other.run(journal.find, ACCOUNT, "a") is None
    with ThreadPoolExecutor() as pool:  # as web frameworks do, which end a block on whichever thread is free
        pool.submit(block.__exit__, None, None, None).result()
    assert mine.run(journal.send, ACCOUNT, "a", Pay(1)).data == Account(1)


def test_an_inner_transaction_undoes_only_its_own_changes(journal):
    def fail(tx):
        tx.send(ACCOUNT, "a", Pay(10), key="k")
        tx.create(ACCOUNT, "b", Account())
        raise KeyError

    with journal.transaction() as tx:
        tx.create(ACCOUNT, "a", Account(1))
        with pytest.raises(KeyError):
            journal.atomically(fail)
        tx.send(ACCOUNT, "a", Pay(100), key="k")
    assert journal.list(ACCOUNT) == {"a": Instance(Phase.OPEN, Account(101))}


def test_an_ended_transaction_and_a_closed_journal_cannot_be_used(journal):
    with journal.transaction() as tx:
        tx.create(ACCOUNT, "a", Account())
    with pytest.raises(RuntimeError, match="ended"):
        tx.send(ACCOUNT, "a", Pay(1))
    journal.close()
    with pytest.raises(RuntimeError, match="closed"):
        journal.get(ACCOUNT, "a")


def test_a_reader_sees_one_moment_and_holds_no_writer_up(journal):
    fill(journal)
    with journal.reading() as reader:
        assert balance(reader) == 13
        journal.send(ACCOUNT, "b", Pay(5))
        assert balance(reader, "b") == 20
    assert balance(journal, "b") == 25


@pytest.mark.parametrize(
    "intrusion",
    [lambda other: other.send(ACCOUNT, "b", Pay(1)), lambda other: other.create(ACCOUNT, "absent", Account())],
)
def test_what_a_transaction_read_or_found_absent_stays_so(journal, store, intrusion):
    fill(journal)
    with Journal.open(store, timeout=0.2) as other:
        with journal.transaction() as tx:
            assert (balance(tx, "b"), tx.find(ACCOUNT, "absent")) == (20, None)
            with pytest.raises(Unavailable) as raised:
                intrusion(other)
            assert (raised.value.codes, raised.value.retryable) == (("journal-busy",), True)
            assert balance(other, "b") == 20
        journal.send(SAVINGS, "s", Pay(1))  # the writer that gave up has left no lock behind
        intrusion(other)


def test_a_transaction_may_create_tens_of_thousands(journal):
    with journal.transaction() as tx:
        for number in range(15_000):
            tx.create(ACCOUNT, str(number), Account())
    assert len(journal.ids(ACCOUNT)) == 15_000


def test_of_100_threads_one_wins_and_no_payment_is_lost(journal):
    def race(number):
        journal.send(ACCOUNT, "a", Pay(1))
        journal.send(ACCOUNT, "a", Pay(1000), key="once")
        return journal.send(ACCOUNT, "b", Close(str(number)))

    journal.create(ACCOUNT, "a", Account())
    journal.create(ACCOUNT, "b", Account())
    with ThreadPoolExecutor(100) as pool:
        errors = [future.exception() for future in [pool.submit(race, number) for number in range(100)]]
    assert [error.codes for error in errors if error] == [("wrong-state",)] * 99
    assert balance(journal) == 1100


def test_watch_misses_no_commit_of_racing_writers(journal, store):
    def write(id):
        with Journal.open(store) as own:
            own.create(ACCOUNT, id, Account())
            for _ in range(49):
                own.send(ACCOUNT, id, Pay(1))

    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(write, id) for id in "abcdef"]
        seen = []
        while not all(writer.done() for writer in writers):
            seen += journal.entries(seen[-1].seq if seen else 0)
    assert len(everything := journal.entries()) == 300
    assert seen == everything[: len(seen)]
    assert list(islice(journal.watch(after=everything[9].seq), 290)) == everything[10:]


def test_watch_waits_for_new_events_and_ends_when_the_journal_closes(journal):
    watch = journal.watch()
    threading.Timer(0.1, journal.create, [ACCOUNT, "a", Account()]).start()
    assert next(watch).id == "a"
    threading.Timer(0.1, journal.close).start()
    assert list(watch) == []


def test_a_journal_in_memory_is_private_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with Journal.open(":memory:") as one, Journal.open(":memory:") as other:
        fill(one)
        assert (one.head(), other.head()) == (7, 0)
    assert list(tmp_path.iterdir()) == []
