import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from statemachines import (
    AsyncJournal,
    DefinitionError,
    FakeClock,
    Handler,
    InvalidInput,
    Journal,
    Lifecycle,
    Refused,
    Retry,
    Worker,
    after,
    during,
    on,
)
from tests.runtime import shop
from tests.runtime.shop import (
    DAY,
    HOUR,
    ORDER,
    SECOND,
    Approve,
    Bank,
    Cancel,
    Charge,
    Charged,
    Order,
    Reprice,
    approved,
    charge_for,
    events,
    eventually,
    keep_receipt,
    order_machine,
)

ONCE = order_machine(retry=Retry(attempts=1))
MOMENT = timedelta(milliseconds=20)


class Gate(Bank):
    """Each call waits until it is opened."""

    def __init__(self, failures=0):
        super().__init__(failures)
        self.arrivals, self.opened = [], threading.Event()

    def __call__(self, effect, key):
        self.arrivals.append(key)
        assert self.opened.wait(60)
        return super().__call__(effect, key)


def state(journal, id="o"):
    return journal.get(ORDER, id).state


def test_an_effect_is_done_once_as_it_was_asked_for(journal):
    approved(journal, "o", "p")
    journal.send(ORDER, "o", Reprice(9))
    worker = Worker(journal, [ORDER], {Charge: (bank := Bank())})
    worker.drain()
    worker.drain()
    assert ([effect for effect, _ in bank.calls], len(set(bank.keys))) == ([Charge(5)] * 2, 2)
    assert events(journal, "o") == ["Created", "Approve", "Reprice", "Charged"]
    assert journal.verify([ORDER]).problems == ()


def test_retries_back_off_with_one_key_and_then_it_gives_up(journal, clock):
    approved(journal, "o")
    worker, calls = Worker(journal, [ORDER], {Charge: (bank := Bank(failures=99))}), []
    for seconds in (0, 0.999, 0.001, 1.999, 0.001, 9999):
        clock.advance(seconds=seconds)
        worker.drain()
        calls.append(len(bank.calls))
    assert (calls, len(set(bank.keys)), state(journal)) == ([1, 1, 2, 2, 3, 3], 1, "failed")
    error = "ConnectionError: the bank is closed"
    assert journal.history(ORDER, "o")[-1].body == {
        "effect": "Charge",
        "attempts": 3,
        "error": error,
        "state": "charging",
    }


def test_pauses_have_a_ceiling_and_some_errors_are_final():
    retry = Retry(attempts=10_000, unless=(LookupError,))
    assert [retry.pause(n, OSError()) for n in (1, 3, 20, 9_999, 10_000)] == [SECOND, 4 * SECOND, HOUR, HOUR, None]
    assert retry.pause(1, KeyError()) is None
    assert Retry(first=DAY).pause(2, OSError()) == DAY


@pytest.mark.parametrize("error", [SystemExit(), asyncio.CancelledError(), ValueError("\0\udc80" * 5000)], ids=type)
def test_any_exception_is_a_failed_attempt(journal, error, caplog):
    caplog.set_level("CRITICAL", "statemachines")  # pytest-xdist cannot pass on a log that is not Unicode

    def fail(effect, key):
        raise error

    approved(journal, "o", machine=ONCE)
    Worker(journal, [ONCE], {Charge: fail}).drain()
    assert state(journal) == "failed"


def test_an_effect_is_not_begun_once_its_state_is_left_or_timed_out(journal, clock):
    machine = order_machine(after(HOUR, "charging", "failed"))
    approved(journal, "o", "p", machine=machine)
    journal.send(machine, "o", Cancel())
    clock.advance(HOUR)
    Worker(journal, [machine], {Charge: (bank := Bank())}).drain()
    assert (bank.calls, state(journal), state(journal, "p")) == ([], "approval", "failed")


@pytest.mark.parametrize("fails", [False, True])
def test_a_late_ending_never_reaches_a_later_entry(journal, fails):
    keys = []

    def charge(effect, key):
        keys.append(key)
        if len(keys) == 1:
            with journal.transaction() as tx:
                tx.send(ONCE, "o", Cancel())
                tx.send(ONCE, "o", Approve())
            assert not fails
        return Charged(key)

    approved(journal, "o", machine=ONCE)
    Worker(journal, [ONCE], {Charge: charge}, concurrency=1).drain()
    assert keys[0] != keys[1]
    assert journal.get(ONCE, "o") == ("paid", Order(receipts=(keys[1],)))


def test_a_lapsed_lease_is_taken_over_and_the_two_results_count_once(store):
    machine = order_machine(on(Charged, "charging", None, apply=keep_receipt))
    slow, quick, later = Gate(), Bank(), FakeClock()
    with Journal.open(store, clock=FakeClock()) as journal, Journal.open(store, clock=later) as other:
        approved(journal, "o", machine=machine)
        with Worker(journal, [machine], {Charge: slow}):
            eventually(lambda: slow.arrivals)
            for seconds, calls in (29.999, 0), (0.001, 1):
                later.advance(seconds=seconds)
                Worker(other, [machine], {Charge: quick}).drain()
                assert len(quick.calls) == calls
            slow.opened.set()
        assert list(journal.get(machine, "o").data.receipts) == slow.keys == quick.keys


def test_a_living_worker_keeps_its_lease(journal, clock):
    approved(journal, "o")
    slow, rival = Gate(), Bank()
    with Worker(journal, [ORDER], {Charge: slow}) as worker:
        eventually(lambda: slow.arrivals)
        for _ in range(3):
            clock.advance(seconds=20)
            worker.wake()
            eventually(lambda: journal.pending()[0].due == clock() + 30 * SECOND)
            Worker(journal, [ORDER], {Charge: rival}).drain()
        slow.opened.set()
    assert (len(slow.calls), rival.calls, state(journal)) == (1, [], "paid")


def test_stopping_finishes_what_is_under_way_and_begins_nothing(journal):
    approved(journal, "o", "p")
    worker = Worker(journal, [ORDER], {Charge: (slow := Gate())}, concurrency=1)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(worker.run)
        eventually(lambda: slow.arrivals)
        with pytest.raises(RuntimeError, match="at work already"):
            worker.drain()
        worker.stop()
        slow.opened.set()
        running.result()
    assert (len(journal.ids(ORDER, "paid")), [each.status for each in journal.pending()]) == (1, ["waiting"])
    worker.drain()
    assert journal.ids(ORDER, "paid") == ["o", "p"]


def test_an_effect_whose_workers_keep_dying_uses_no_attempt_and_ends_up_stuck(journal, clock):
    approved(journal, "o", machine=ONCE)
    hangs = Gate()
    for death in range(1, 21):
        with Worker(journal, [ONCE], {Charge: hangs}, grace=timedelta()):
            eventually(lambda death=death: len(hangs.arrivals) == death)
        clock.advance(HOUR)
    worker = Worker(journal, [ONCE], {Charge: Bank()})
    worker.drain()
    hangs.opened.set()
    assert [(each.status, each.attempts) for each in journal.pending()] == [("stuck", 0)]
    journal.retry(ONCE, "o")
    worker.drain()
    assert journal.get(ONCE, "o").data.receipts == (*set(hangs.arrivals),)


def test_a_plain_handler_times_out(journal):
    approved(journal, "o", machine=ONCE)
    Worker(journal, [ONCE], {Charge: Handler(hangs := Gate(), timeout=MOMENT)}).drain()
    hangs.opened.set()
    assert journal.history(ONCE, "o")[-1].body["error"] == "TimeoutError: it took more than 20ms"


def test_an_async_handler_is_cancelled_at_its_timeout_and_tried_again(journal):
    machine, cancelled = order_machine(retry=Retry(first=timedelta())), []

    async def charge(effect, key):
        try:
            await asyncio.sleep(0 if cancelled else 60)
        except asyncio.CancelledError:
            cancelled.append(key)
            raise
        return Charged(key)

    approved(journal, "o", machine=machine)
    Worker(journal, [machine], {Charge: Handler(lambda *given: charge(*given), timeout=10 * MOMENT)}).drain()
    assert journal.get(machine, "o").data.receipts == (cancelled[0],)


def test_async_handlers_share_the_applications_loop(store):
    async def main():
        loop, charged = asyncio.get_running_loop(), asyncio.Event()

        async def charge(effect, key):
            charged.set()
            return Charged(str(asyncio.get_running_loop() is loop))

        async with AsyncJournal.open(store) as journal:
            async with Worker(journal, [ORDER], {Charge: charge}):
                await journal.create(ORDER, "o", Order())
                await journal.send(ORDER, "o", Approve())
                await charged.wait()
            return await journal.get(ORDER, "o"), await journal.pending()

    assert asyncio.run(main()) == (("paid", Order(receipts=("True",))), [])


@pytest.mark.parametrize("own", [True, False])
def test_concurrency_is_limited_and_holds_up_no_timer(journal, clock, own):
    approved(journal, *"abcdef")
    journal.create(ORDER, "idle", Order())
    slow, limit = Gate(), {"concurrency": 2}
    with Worker(journal, [ORDER], {Charge: Handler(slow, **limit if own else {})}, **{} if own else limit):
        eventually(lambda: len(slow.arrivals) == 2)
        clock.advance(DAY)
        eventually(lambda: state(journal, "idle") == "expired")
        assert [each.status for each in journal.pending()].count("running") == len(slow.arrivals) == 2
        slow.opened.set()
        eventually(lambda: len(journal.ids(ORDER, "paid")) == 6)
    assert len(slow.calls) == 6


@pytest.mark.parametrize("poison", ["reducer", "refused", "unstorable"])
def test_a_poisonous_result_stops_no_other_and_can_be_retried(journal, clock, caplog, poison):
    bad = {"reducer": Charged("0"), "refused": Approve(), "unstorable": Charged(object())}[poison]
    machine = order_machine(apply=lambda order, event: Order(1 // int(event.receipt)))
    approved(journal, "a", machine=machine)
    journal.create(machine, "b", Order(13))
    journal.send(machine, "b", Approve())
    worker = Worker(journal, [machine], {Charge: lambda effect, key: bad if effect.amount == 13 else Charged("1")})
    worker.drain()
    (stuck,) = journal.pending(stuck=True)
    assert (state(journal, "a"), stuck.id, stuck.due, bool(stuck.error)) == ("paid", "b", None, True)
    assert [record.getMessage() for record in caplog.records if record.levelno == logging.ERROR] == [
        "order 'b': Charge is stuck" + {"refused": " (wrong-state)", "unstorable": " (invalid-input)"}.get(poison, "")
    ]
    assert [each.key for each in journal.retry(machine, "b")] == [stuck.key]
    Worker(journal, [machine], {Charge: lambda effect, key: Charged("1")}).drain()
    assert (state(journal, "b"), journal.verify([machine]).problems) == ("paid", ())
    with pytest.raises(Refused, match="not-stuck"):
        journal.retry(machine, "b")


def test_a_poisonous_timer_is_looked_at_again_later(journal, clock):
    machine = order_machine(after(HOUR, "approval", "failed", apply=lambda order, _: Order(1 // order.amount)))
    for id, amount in ("a", 0), ("b", 1):
        journal.create(machine, id, Order(amount))
    clock.advance(HOUR)
    (worker := Worker(journal, [machine], {Charge: Bank()})).drain()
    assert ([each.id for each in journal.pending(stuck=True)], state(journal, "b")) == (["a"], "failed")
    assert journal.verify([machine]).problems == ()
    journal.send(machine, "a", Reprice(1))
    clock.advance(minutes=5)
    worker.drain()
    assert state(journal, "a") == "failed"


def test_an_effect_that_cannot_be_made_refuses_the_step(journal):
    machine = order_machine(make=lambda order: Charge(1 // order.amount))
    journal.create(machine, "o", Order(0))
    with journal.transaction() as tx, pytest.raises(ZeroDivisionError):
        tx.send(machine, "o", Approve())
    assert (state(journal), [each.kind for each in journal.pending()]) == ("approval", ["timer"])


def test_a_handler_may_give_no_event(journal):
    approved(journal, "o")
    worker = Worker(journal, [ORDER], {Charge: lambda *call: calls.append(call)})
    calls = []
    worker.drain()
    worker.drain()
    assert (len(calls), state(journal), journal.pending()) == (1, "charging", [])


@pytest.mark.parametrize(
    ("annotation", "is_stuck"),
    [(Charged, True), ("Charged", True), (Charged | None, False), (None, False), (object, False), ("shop.gone", False)],
)
def test_a_handler_that_forgets_the_event_that_it_promises_is_stuck(journal, annotation, is_stuck):
    def charge(effect, key) -> annotation: ...

    approved(journal, "o")
    Worker(journal, [ORDER], {Charge: charge}).drain()
    assert ["gave None" in each.error for each in journal.pending()] == [True] * is_stuck


MAKERS = [charge_for]


def quoted(order) -> "Charge | Reprice": ...


@pytest.mark.parametrize(
    "make",
    [
        charge_for,
        quoted,
        lambda order: Charge(order.amount),
        lambda order: Charge(order.amount * DAY.days),
        lambda order: charge_for(order),
        lambda order: shop.Charge(order.amount),
        partial(lambda kind, order: kind(order.amount), Charge),
    ],
)
def test_a_missing_handler_fails_at_the_start(journal, make):
    with pytest.raises(DefinitionError, match=r"order during\(charging\) has none for Charge"):
        Worker(journal, [order_machine(make=make)], {Reprice: Bank()})


def test_a_handler_that_only_running_shows_to_be_missing_leaves_it_stuck(journal):
    approved(journal, "o", machine=(machine := order_machine(make=lambda order: MAKERS[0](order))))
    Worker(journal, [machine], {Reprice: Bank()}).drain()
    assert "no handler for Charge" in journal.pending(stuck=True)[0].error


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda _: Lifecycle("m", int, initial="a", transitions=[during("a", str)]), r"needs a row on\(GaveUp, a"),
        (lambda _: order_machine(during("paid", charge_for)), "not final"),
        (lambda _: order_machine(during("nowhere", charge_for)), "one of its states"),
        (lambda _: during("a", Charge(1)), "function of the data"),
        (lambda _: during("a", charge_for, retry=3), "Retry belongs"),
        (lambda _: Retry(attempts=0, first=1), "(?s)attempts must.*first must"),
        (lambda journal: Worker(journal, [ORDER], {Charge: lambda effect: None}), r"\(effect, key\)"),
        (lambda journal: Worker(journal, [ORDER], {Charge: Handler(Bank(), timeout=5)}), "timeout must"),
        (lambda journal: Worker(journal, [ORDER, ONCE], {Charge: Bank()}), "two are named order"),
        (lambda journal: Worker(journal, [], lease=30, concurrency=0), "(?s)lease: .*concurrency: "),
    ],
)
def test_a_mistake_is_named_at_the_start(build, words):
    with Journal.open(":memory:") as journal, pytest.raises(InvalidInput, match=words):
        build(journal)


def test_a_worker_refuses_to_work_inside_a_transaction(journal):
    with journal.transaction(), pytest.raises(RuntimeError, match="inside a transaction"):
        Worker(journal, []).drain()


def test_the_log_does_not_quote_a_result_that_is_refused(journal, caplog):
    approved(journal, "o")
    Worker(journal, [ORDER], {Charge: lambda *_: Charged(["card 4111"])}).drain()
    assert ("card 4111" in journal.pending()[0].error, "card 4111" in caplog.text) == (True, False)


class AsyncBank(Bank):
    async def __call__(self, effect, key):
        return super().__call__(effect, key)


@pytest.mark.parametrize(("with_ids", "bank"), [(False, Bank), (True, AsyncBank)])
def test_spans_hold_no_data(journal, clock, monkeypatch, with_ids, bank):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public setter works once in a process
    approved(journal, "ada@example.invalid")
    journal.create(ORDER, "idle", Order())
    worker = Worker(journal, [ORDER], {Charge: bank(failures=1)}, trace_ids=with_ids)
    worker.drain()
    clock.advance(DAY)
    worker.drain()
    found = sorted((span.name, span.attributes.get("error.type", "")) for span in spans.get_finished_spans())
    assert found == [("order Charge", ""), ("order Charge", "ConnectionError"), ("order after 24h", "")]
    text = "".join(span.to_json() for span in spans.get_finished_spans())
    assert ("ada@" in text, "bank is closed" in text) == (with_ids, False)


@pytest.mark.postgres
def test_a_locked_instance_holds_up_no_other(postgres):
    with postgres.database() as url, Journal.open(url) as journal, Journal.open(url) as other:
        approved(journal, "a", "b")
        with other.transaction() as tx:
            tx.get(ORDER, "a")
            Worker(journal, [ORDER], {Charge: Bank()}).drain()
        assert journal.ids(ORDER, "paid") == ["b"]


@pytest.mark.postgres
def test_a_worker_is_notified_and_outlasts_a_restart_of_the_server(postgres, monkeypatch):
    with postgres.database() as url, Journal.open(url) as journal, Journal.open(url) as other:
        monkeypatch.setattr(type(journal.store), "poll_seconds", 600)
        with Worker(journal, [ORDER], {Charge: Bank()}):
            for id in "ab":
                approved(other, id)
                eventually(lambda id=id: state(other, id) == "paid")
            postgres.stop()
            postgres.start()
            approved(other, "c")
            eventually(lambda: state(other, "c") == "paid")


@pytest.mark.postgres
def test_a_worker_works_behind_a_pooler(postgres):
    with postgres.database() as direct, postgres.pooler(direct) as url, Journal.open(url) as journal:
        with Worker(journal, [ORDER], {Charge: Bank()}), Journal.open(direct) as other:
            approved(other, "o")
            eventually(lambda: state(other) == "paid")
        assert journal.verify([ORDER]).problems == ()
