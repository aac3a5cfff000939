"""One suite, with short real timers, that gives the same states on SQLite, on PostgreSQL and on Temporal."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import wraps
from threading import Barrier
from uuid import uuid4

import pytest
from temporalio.client import Client

from statemachines import (
    AsyncJournal,
    GaveUp,
    Handler,
    Lifecycle,
    Parallel,
    Reason,
    Refused,
    Retry,
    State,
    Statechart,
    Unavailable,
    Worker,
    after,
    during,
    on,
)
from statemachines_temporal import TemporalMachines, temporal_worker
from tests.docs.blocks import blocks, run_shell
from tests.runtime.shop import (
    PARCEL,
    SHIPMENT,
    Approve,
    Bank,
    Cancel,
    Charge,
    Charged,
    Deliver,
    Lose,
    Order,
    Reprice,
    order_machine,
    shipment_machine,
)
from tests.temporal import server

SHORT = timedelta(milliseconds=200)
QUICK = Retry(attempts=3, first=timedelta(milliseconds=10))
ORDER = order_machine(retry=QUICK)


@pytest.fixture(scope="session")
def temporal():
    with server.started() as address:
        yield address


@asynccontextmanager
async def on_a_journal(store, machine, handlers):
    async with AsyncJournal.open(store) as journal, Worker(journal, [machine], handlers):
        yield journal


@asynccontextmanager
async def on_temporal(address, machine, handlers):
    client, queue = await Client.connect(address), uuid4().hex
    async with temporal_worker(client, [machine], handlers, task_queue=queue):
        yield TemporalMachines(client, queue)


@pytest.fixture(
    params=["sqlite", *(pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("postgres", "temporal"))]
)
def engine(request, tmp_path):
    if request.param == "temporal":
        address = request.getfixturevalue("temporal")
        yield lambda machine, handlers=None: on_temporal(address, machine, handlers)
    elif request.param == "postgres":
        with request.getfixturevalue("postgres").database() as url:
            yield lambda machine, handlers=None: on_a_journal(url, machine, handlers)
    else:
        yield lambda machine, handlers=None: on_a_journal(tmp_path / "journal.db", machine, handlers)


@pytest.fixture
def id():
    return uuid4().hex


def scenario(test):
    return wraps(test)(lambda **fixtures: asyncio.run(asyncio.wait_for(test(**fixtures), 60)))


async def arrives(machines, machine, id, state):
    while True:
        try:
            if (now := await machines.get(machine, id)).is_in(state):
                return now
            assert now.state not in machine.final
        except Refused:  # a child on Temporal starts just after its parent's step
            pass
        await asyncio.sleep(0.02)


async def refusal(command):
    with pytest.raises(Refused) as caught:
        await command
    return caught.value


async def approve(machines, machine, id):
    assert await machines.create(machine, id, Order()) == ("approval", Order())
    assert await machines.send(machine, id, Approve()) == ("charging", Order())


@pytest.mark.parametrize(("failures", "state"), [(0, "paid"), (2, "paid"), (3, "failed")])
@scenario
async def test_retries_with_one_key(engine, id, failures, state):
    machine = order_machine(
        on(GaveUp, "charging", "failed", apply=lambda _, e: Order(e.attempts, (e.error,))), retry=QUICK
    )
    async with engine(machine, {Charge: (bank := Bank(failures))}) as machines:
        await approve(machines, machine, id)
        now = await arrives(machines, machine, id, state)
    assert bank.calls == [(Charge(5), bank.keys[0])] * min(3, failures + 1)
    assert now.data == (
        Order(5, (bank.keys[0],)) if state == "paid" else Order(3, ("ConnectionError: the bank is closed",))
    )


@scenario
async def test_a_timer(engine, id):
    async with engine(machine := order_machine(delay=SHORT), {Charge: Bank()}) as machines:
        await machines.create(machine, id, Order())
        await arrives(machines, machine, id, "expired")
        assert (await refusal(machines.send(machine, id, Approve()))).codes == ("wrong-state",)


@scenario
async def test_refusals_and_keys(engine, id):
    reasons = Reason("too-dear", "5 is too much", "ask for less"), Reason("closed", "it is night", retryable=True)
    machine = order_machine(on(Deliver, "approval", "paid", guards=[lambda *_: reasons]))
    async with engine(machine, {Charge: Bank()}) as machines:
        assert (await refusal(machines.send(machine, id, Approve()))).codes == ("not-found",)
        assert (await refusal(machines.get(machine, id))).codes == ("not-found",)
        await machines.create(machine, id, Order(), key="new")
        assert (await refusal(machines.create(machine, id, Order()))).codes == ("already-exists",)
        assert (await refusal(machines.send(machine, id, Deliver(), key="k"))).reasons == reasons
        assert (await refusal(machines.send(machine, id, Lose()))).codes == ("wrong-state",)
        first = await machines.send(machine, id, Reprice(6), key="k")
        for ended in (False, True):
            again = await machines.send(machine, id, Reprice(6), key="k")
            assert (again, again.repeated, first.repeated) == (("approval", Order(6)), True, False)
            assert (await machines.create(machine, id, Order(), key="new")).repeated
            assert (await refusal(machines.send(machine, id, Reprice(7), key="k"))).codes == ("key-conflict",)
            if not ended:
                await machines.send(machine, id, Approve())
                await arrives(machines, machine, id, "paid")


@scenario
async def test_a_late_result_is_dropped(engine, id):
    keys, left = [], asyncio.Event()

    async def charge(effect, key):
        keys.append(key)
        await (left.wait() if len(keys) == 1 else asyncio.sleep(SHORT.total_seconds()))
        return Charged(key)

    async with engine(ORDER, {Charge: charge}) as machines:
        await approve(machines, ORDER, id)
        while not keys:
            await asyncio.sleep(0.01)
        await machines.send(ORDER, id, Cancel())
        await machines.send(ORDER, id, Approve())
        left.set()
        assert (await arrives(machines, ORDER, id, "paid")).data.receipts == (keys[1],) != (keys[0],)


@scenario
async def test_a_handler_times_out(engine, id):
    async with engine(ORDER, {Charge: Handler(lambda *_: time.sleep(0.3), timeout=SHORT / 10)}) as machines:
        await approve(machines, ORDER, id)
        assert (await arrives(machines, ORDER, id, "failed")).data == Order()


@scenario
async def test_no_handler_spends_its_timeout_waiting_for_a_thread(engine, id):
    def charge(effect, key):
        together.wait(30)
        return Charged()

    together, machine = Barrier(3), order_machine(retry=Retry(attempts=1))
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    async with engine(machine, {Charge: Handler(charge, timeout=timedelta(seconds=20))}) as machines:
        for each in "abc":
            await approve(machines, machine, id + each)
        for each in "abc":
            await arrives(machines, machine, id + each, "paid")


@scenario
async def test_a_handler_that_has_timed_out_counts_against_its_limit_until_it_returns(engine, id):
    def charge(effect, key):
        seen.append("begins")
        time.sleep(len(seen) == 1)
        seen.append("ends")
        return Charged()

    seen, machine = [], order_machine(retry=Retry(attempts=9, first=timedelta()))
    async with engine(machine, {Charge: Handler(charge, timeout=SHORT, concurrency=1)}) as machines:
        await asyncio.gather(*(approve(machines, machine, id + each) for each in "ab"))
        await asyncio.gather(*(arrives(machines, machine, id + each, "paid") for each in "ab"))
    assert seen[:3] == ["begins", "ends", "begins"]


@scenario
async def test_a_stuck_result_is_retried(engine, id):
    keys = []

    def charge(effect, key):
        keys.append(key)
        return Charged(key) if len(keys) > 1 else Lose()

    async with engine(ORDER, {Charge: charge}) as machines:
        await approve(machines, ORDER, id)
        while not await (machines.stuck(ORDER, id) if hasattr(machines, "stuck") else machines.pending(stuck=True)):
            await asyncio.sleep(0.02)
        await machines.retry(ORDER, id)
        assert (await arrives(machines, ORDER, id, "paid")).data.receipts * 2 == tuple(keys)


@pytest.mark.parametrize("lost", [False, True])
@scenario
async def test_children(engine, id, lost):
    async with engine(SHIPMENT) as machines:
        await machines.create(SHIPMENT, id, ["tea", "cup"])
        for name, event in {"cup": Lose()}.items() if lost else {"cup": Deliver(), "tea": Deliver()}.items():
            await arrives(machines, PARCEL, f"{id}/{name}", "sent")
            await machines.send(PARCEL, f"{id}/{name}", event)
        now = await arrives(machines, SHIPMENT, id, "failed" if lost else "shipped")
        assert now.data == (["cup", "lost"] if lost else ["TEA", "CUP"])
        await arrives(machines, PARCEL, f"{id}/tea", "recalled" if lost else "delivered")


@scenario
async def test_a_state_that_is_entered_again_has_new_children(engine, id):
    async with engine(machine := shipment_machine(on(Approve, "shipping", "shipping"))) as machines:
        await machines.create(machine, id, ["tea"])
        await machines.send(machine, id, Approve())
        await arrives(machines, PARCEL, f"{id}/tea", "recalled")
        await arrives(machines, PARCEL, f"{id}/tea#2", "sent")
        await machines.send(PARCEL, f"{id}/tea#2", Deliver())
        assert (await arrives(machines, machine, id, "shipped")).data == ["TEA"]


@scenario
async def test_regions(engine, id):
    both = Parallel("both", [State("money", ["charging", "paid"]), State("time", ["early", "late"])])
    rows = (
        during("charging", Charge),
        on(Charged, "charging", "paid"),
        on(GaveUp, "both", "both"),
        after(SHORT, "early", "late"),
    )
    async with engine(
        machine := Statechart("regions", int, states=[both], transitions=rows), {Charge: Bank()}
    ) as machines:
        await machines.create(machine, id, 5)
        await arrives(machines, machine, id, "late")
        assert (await arrives(machines, machine, id, "paid")).active == ("paid", "late")


@pytest.mark.temporal
@scenario
async def test_a_terminated_workflow_and_a_rule_that_raises_are_named(temporal, id):
    machine = order_machine(make=lambda order: Charge(order.amount // 0))
    async with on_temporal(temporal, machine, {Charge: Bank()}) as machines:
        await machines.create(machine, id, Order())
        with pytest.raises(Unavailable, match=r"crash: .*ZeroDivisionError"):
            await machines.send(machine, id, Approve())
        assert await machines.get(machine, id) == ("approval", Order())
        await (await Client.connect(temporal)).get_workflow_handle(f"order/{id}").terminate()
        with pytest.raises(Unavailable, match="workflow-closed"):
            await machines.send(machine, id, Reprice(1))


@pytest.fixture(scope="module")
def cramped():
    """A server that ends a workflow after 80 events of history, in place of 51,200."""
    limits = {"suggestContinueAsNew": 20, "warn": 80, "error": 80}
    options = (("--dynamic-config-value", f"limit.historyCount.{name}={n}") for name, n in limits.items())
    with server.started(*(word for option in options for word in option)) as address:
        yield address


@pytest.mark.temporal
@scenario
async def test_a_loop_of_effects_outlives_temporals_limit_on_a_history(cramped, id):
    def is_done(n, _):
        return None if n == 25 else Reason("counting", "it is not there yet")

    rows = [
        during("on", Charge),
        on(Charged, "on", "off", guards=[is_done]),
        on(Charged, "on", "on", apply=lambda n, _: n + 1),
        on(GaveUp, "on", "off"),
    ]
    machine, calls = Lifecycle("loop", int, initial="on", final=["off"], transitions=rows), []
    handlers = {Charge: lambda effect, key: calls.append((effect.amount, key)) or Charged()}
    async with on_temporal(cramped, machine, handlers) as machines:
        await machines.create(machine, id, 0)
        assert await arrives(machines, machine, id, "off") == ("off", 25)
    assert ([amount for amount, _ in calls], len({key for _, key in calls})) == ([*range(26)], 26)


@pytest.mark.temporal
@scenario
async def test_keys_and_timers_outlive_it_too(cramped, id):
    rows = [
        on(Reprice, "on", None, apply=lambda n, event: n + event.amount),
        after(SHORT, "on", None, apply=lambda n, _: n + 100),
        after(timedelta(seconds=8), "on", "off"),
    ]
    machine = Lifecycle("sum", int, initial="on", final=["off"], transitions=rows)
    async with on_temporal(cramped, machine, {}) as machines:
        await machines.create(machine, id, 0, key="made")
        first = await machines.send(machine, id, Reprice(1), key="first")
        for _ in range(25):
            await machines.send(machine, id, Reprice(1))
        again = await machines.send(machine, id, Reprice(1), key="first")
        assert (again, again.repeated, await machines.create(machine, id, 0, key="made")) == (first, True, ("on", 0))
        assert await arrives(machines, machine, id, "off") == ("off", 126)


@pytest.mark.temporal
def test_the_manuals_example(temporal, tmp_path):
    (shop,) = (source for source in blocks("docs/workflows.md", "python") if "def charge(" in source)
    (example,) = blocks("docs/temporal.md", "python")
    (tmp_path / "shop.py").write_text(shop)
    (tmp_path / "example.py").write_text(example.replace("localhost:7233", temporal))
    assert run_shell("python example.py", tmp_path) == "Charging 700 cents\npaid\n"
