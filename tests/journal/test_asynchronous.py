"""`AsyncJournal`: many tasks, cancellations, and a loop that keeps turning."""

import asyncio
import inspect
import threading
from io import BytesIO

import pytest

from statemachines import AsyncJournal, Journal, Refused, Unavailable
from tests.journal.machines import ACCOUNT, Account, Close, Pay, Phase, account_machine, transfer
from tests.journal.stores import run_sql


def in_a_loop(test):
    """Runs `test` on a journal that holds the empty accounts a and b, and then audits that."""

    async def run(store):
        async with asyncio.timeout(120), AsyncJournal.open(store) as journal:
            await journal.create(ACCOUNT, "a", Account())
            await journal.create(ACCOUNT, "b", Account())
            await test(journal, store)
            assert (await journal.verify()).problems == ()

    def runner(store):
        asyncio.run(run(store))

    return runner


async def balances(journal):
    return [value.data.balance for value in (await journal.list(ACCOUNT)).values()]


class Gate:
    """A machine whose guard holds its thread until the test lets it go."""

    def __init__(self):
        self._reached, self.opened = threading.Event(), threading.Event()
        self.machine = account_machine(guards=[self._hold])

    def _hold(self, *_):
        self._reached.set()
        assert self.opened.wait(60)

    async def reached(self):
        assert await asyncio.to_thread(self._reached.wait, 60)


def test_it_mirrors_the_journal():
    def parameters(cls, name):
        return list(inspect.signature(getattr(cls, name)).parameters)

    for name in {name for name in vars(Journal) if not name.startswith("_")} - {"entries_while_open"}:
        assert parameters(AsyncJournal, name) == parameters(Journal, name)


@in_a_loop
async def test_it_opens_by_await_too_and_reads_everything(journal, store):
    journal = await AsyncJournal.open(store, create=False)
    assert (await journal.send(ACCOUNT, "a", Pay(2), key="k")) == await journal.get(ACCOUNT, "a")
    await journal.atomically(lambda tx: transfer(tx, "a", "b"))
    async with journal.reading() as reader:
        assert await balances(reader) == [1, 1]
        await journal.send(ACCOUNT, "b", Close())
        assert await reader.ids(ACCOUNT, Phase.CLOSED) == []
    assert (await journal.find(ACCOUNT, "c"), await journal.machines(), await journal.head()) == (None, ["account"], 6)
    assert await journal.latest(1) == await journal.entries(5) == await journal.history(ACCOUNT, "b", last=1)
    file = BytesIO()
    assert (await journal.export(file)).events == 6
    await journal.close()
    file.seek(0)
    assert (await AsyncJournal.restore(":memory:", file)).events == 6


@in_a_loop
async def test_of_100_racing_tasks_one_wins(journal, store):
    racers = (journal.send(ACCOUNT, "a", Close(str(number))) for number in range(100))
    outcomes = await asyncio.gather(*racers, return_exceptions=True)
    assert [outcome.codes for outcome in outcomes if isinstance(outcome, Refused)] == [("wrong-state",)] * 99


@in_a_loop
async def test_an_answer_means_that_others_can_read_it(journal, store):
    async def pay(number):
        await journal.send(ACCOUNT, "a", Pay(1), key=str(number))
        assert run_sql(store, f"SELECT count(*) FROM journal_events WHERE key = '{number}'") == [(1,)]

    await asyncio.gather(*map(pay, range(30)))
    assert await balances(journal) == [30, 0]


@in_a_loop
async def test_a_command_that_fails_in_a_group_is_undone_alone(journal, store):
    def half_done(tx):
        tx.send(ACCOUNT, "a", Pay(100))
        raise KeyError

    sends = journal.send(ACCOUNT, "a", Pay(1)), journal.atomically(half_done), journal.send(ACCOUNT, "a", Pay(2))
    assert isinstance((await asyncio.gather(*sends, return_exceptions=True))[1], KeyError)
    assert await balances(journal) == [3, 0]


@in_a_loop
async def test_100_transactions_commit_or_roll_back_each_for_itself(journal, store):
    async def work(number):
        async with journal.transaction() as tx:
            await tx.send(ACCOUNT, "a", Pay(1))
            await tx.create(ACCOUNT, f"c{number}", Account())
            if number % 2:
                raise KeyError

    await asyncio.gather(*map(work, range(100)), return_exceptions=True)
    assert await balances(journal) == [50] + [0] * 51


@in_a_loop
async def test_a_rollback_takes_the_tasks_own_sends_and_no_others(journal, store):
    others = []

    async def work():
        async with journal.transaction() as tx:
            await tx.send(ACCOUNT, "a", Pay(10))
            others.append(asyncio.create_task(journal.send(ACCOUNT, "b", Pay(1))))
            await journal.send(ACCOUNT, "a", Pay(10))
            assert (await journal.get(ACCOUNT, "a")).data == Account(20)
            assert (await asyncio.create_task(journal.get(ACCOUNT, "a"))).data == Account(0)
            raise KeyError

    with pytest.raises(KeyError):
        await work()
    await others[0]
    assert await balances(journal) == [0, 1]


@in_a_loop
async def test_an_inner_transaction_undoes_only_its_own_changes(journal, store):
    async def overdraw():
        async with journal.transaction() as inner:
            await inner.send(ACCOUNT, "b", Pay(5))
            await inner.send(ACCOUNT, "a", Pay(-5))

    async with journal.transaction() as tx:
        await tx.send(ACCOUNT, "a", Pay(1))
        with pytest.raises(Refused):
            await overdraw()
    assert await balances(journal) == [1, 0]


@in_a_loop
async def test_the_loop_turns_while_a_send_waits_and_a_cancellation_leaves_it_whole(journal, store):
    gate = Gate()
    sending = asyncio.create_task(journal.send(gate.machine, "a", Pay(1), key="k"))
    await gate.reached()
    behind = asyncio.create_task(journal.send(ACCOUNT, "a", Pay(10)))
    assert await balances(journal) == [0, 0]
    sending.cancel()
    with pytest.raises(asyncio.CancelledError):
        await sending
    gate.opened.set()
    await behind
    await journal.send(ACCOUNT, "a", Pay(1), key="k")
    assert await balances(journal) == [11, 0]


@in_a_loop
async def test_a_cancelled_transaction_rolls_back_whether_it_was_working_or_waiting(journal, store):
    async def work(machine):
        async with journal.transaction() as tx:
            await tx.send(ACCOUNT, "b", Pay(1))
            await tx.send(machine, "a", Pay(1))

    gate = Gate()
    working = asyncio.create_task(work(gate.machine))
    await gate.reached()
    waiting = asyncio.create_task(work(ACCOUNT))
    await asyncio.sleep(0.05)
    for task in (waiting, working):
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    gate.opened.set()
    await work(ACCOUNT)
    assert await balances(journal) == [1, 1]


@in_a_loop
async def test_a_group_that_cannot_commit_fails_every_send(journal, store):
    async with AsyncJournal.open(store, timeout=0.2) as other, journal.transaction() as tx:
        await tx.get(ACCOUNT, "a")
        outcomes = await asyncio.gather(*(other.send(ACCOUNT, "a", Pay(1)) for _ in range(3)), return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [Unavailable] * 3
    assert await balances(journal) == [0, 0]


@in_a_loop
async def test_closing_finishes_the_sends_under_way_and_ends_watchers(journal, store):
    async def watch():
        return [entry.seq async for entry in other.watch(after=1)]

    other = await AsyncJournal.open(store)
    assert (await anext(other.watch(after=1))).id == "b"
    watcher = asyncio.create_task(watch())
    sends = [asyncio.create_task(other.send(ACCOUNT, "a", Pay(1))) for _ in range(20)]
    await asyncio.sleep(0)
    await other.close()
    await asyncio.gather(*sends)
    assert (seen := await watcher) == list(range(2, 2 + len(seen)))
    assert await balances(journal) == [20, 0]
