"""Pending work across changes of definition, exports and audits."""

import io

import pytest
from attrs import frozen

from statemachines import GaveUp, Journal, Lifecycle, Worker, after, during, on
from tests.journal.stores import run_sql
from tests.runtime.shop import (
    DAY,
    HOUR,
    ORDER,
    PARCEL,
    SHIPMENT,
    Approve,
    Bank,
    Cancel,
    Charge,
    Charged,
    Deliver,
    Order,
    Reprice,
    approved,
    charge_for,
    order_machine,
    reprice,
    shipment_machine,
)

NEXT = {"version": 2, "upgrades": {1: lambda state, data: (state, data)}}


def plain(**options):
    rows = [on(Approve, "approval", "charging"), on(Reprice, "*", None, apply=reprice)]
    return Lifecycle("order", Order, initial="approval", transitions=rows, **options)


def states(journal, machine):
    assert journal.verify([machine]).problems == ()
    return [each.state for each in journal.list(machine).values()]


@pytest.mark.parametrize("version", [{}, NEXT])
def test_resting_instances_get_timers_and_effects_that_are_new(journal, clock, version):
    journal.create(plain(), "a", Order())
    approved(journal, "b", machine=plain())
    clock.advance(hours=23)
    journal.send(plain(), "a", Reprice(1))
    worker = Worker(journal, [machine := order_machine(**version)], {Charge: Bank()})
    assert journal.ids(machine, "charging") == ["b"]
    worker.drain()
    assert states(journal, machine) == ["approval", "paid"]
    clock.advance(HOUR)
    worker.drain()
    assert states(journal, machine) == ["expired", "paid"]


def test_renamed_states_keep_their_times_keys_and_attempts(journal, clock):
    journal.create(ORDER, "a", Order())
    approved(journal, "b")
    Worker(journal, [ORDER], {Charge: (bank := Bank(failures=1))}).drain()
    before = [(each.key, each.due, each.attempts) for each in journal.pending()]
    rows = [
        after(DAY, "APPROVAL", "end"),
        during("CHARGING", charge_for),
        on(Charged, "CHARGING", "end"),
        on(GaveUp, "*", "end"),
    ]
    upgrades = {1: lambda state, data: (state.upper(), data)}
    renamed = Lifecycle(
        "order", Order, initial="APPROVAL", final=["end"], transitions=rows, version=2, upgrades=upgrades
    )
    (worker := Worker(journal, [renamed], {Charge: bank})).drain()
    assert [(each.key, each.due, each.attempts) for each in journal.pending()] == before
    assert journal.ids(renamed, "APPROVAL") == ["a"]
    clock.advance(DAY)
    worker.drain()
    assert (states(journal, renamed), len(set(bank.keys))) == (["end", "end"], 1)


def test_a_changed_delay_counts_from_the_entry(journal, clock):
    journal.create(ORDER, "a", Order())
    due = clock() + 2 * DAY
    clock.advance(DAY)
    Worker(journal, [machine := order_machine(delay=2 * DAY, **NEXT)], {Charge: Bank()}).drain()
    assert (states(journal, machine), journal.pending()[0].due) == (["approval"], due)


def test_what_a_definition_drops_is_not_done(journal, clock):
    journal.create(ORDER, "a", Order())
    approved(journal, "b", "c")
    journal.send(machine := plain(**NEXT), "c", Reprice(1))
    clock.advance(DAY)
    Worker(journal, [machine]).drain()
    assert (states(journal, machine), journal.pending()) == (["approval", "charging", "charging"], [])


@pytest.mark.parametrize("name", ["Charge", "Bill"])
def test_an_effect_whose_class_has_changed_is_made_again_under_its_key(journal, name):
    approved(journal, "o")
    key, kind = journal.pending()[0].key, frozen(type(name, (), {"__annotations__": {"cents": int}}))
    machine = order_machine(make=lambda order: kind(100 * order.amount), **NEXT)
    Worker(journal, [machine], {kind: (bank := Bank())}).drain()
    assert bank.calls == [(kind(500), key)]


def test_what_is_done_is_not_done_again(journal, clock):
    reminder = after(HOUR, "charging", None, apply=lambda order, _: Order(order.amount + 1))
    approved(journal, "o", machine=order_machine(reminder))
    clock.advance(HOUR)
    calls = []
    for machine in order_machine(reminder), order_machine(reminder, **NEXT):
        Worker(journal, [machine], {Charge: lambda *call: calls.append(call)}).drain()
    assert (len(calls), journal.get(machine, "o").data.amount) == (1, 6)


def test_old_and_new_code_side_by_side(journal):
    new, bank = order_machine(**NEXT), Bank()
    approved(journal, "new", machine=new)
    Worker(journal, [ORDER], {Charge: bank}).drain()
    assert (bank.calls, journal.pending(stuck=True)) == ([], [])
    approved(journal, "old", machine=plain())
    worker = Worker(journal, [new], {Charge: (closed := Bank(failures=99))})
    worker.drain()
    journal.send(plain(), "old", Reprice(1))  # which knows of no effect
    worker.drain()
    assert (len(closed.keys), len(set(closed.keys))) == (3, 2)


@pytest.mark.parametrize("done", [False, True])
def test_a_definition_that_lacks_an_effect_never_makes_it_start_anew(journal, done):
    approved(journal, "o")
    key, calls = journal.pending()[0].key, []
    worker = Worker(journal, [ORDER], {Charge: lambda effect, key: calls.append(key)})
    if done:
        worker.drain()
    Worker(journal, [plain(indexed=True)]).drain()
    assert (journal.pending(), journal.verify().problems) == ([], ())
    worker.drain()
    assert calls == [key]


def test_an_instance_that_cannot_be_read_stops_no_other(journal):
    approved(journal, "a", "b")
    journal.send(ORDER, "a", Reprice(0))
    machine = order_machine(version=2, upgrades={1: lambda state, data: (state, {"amount": 5 // data["amount"]})})
    Worker(journal, [machine], {Charge: Bank()}).drain()
    (stuck,) = journal.pending(stuck=True)
    assert (stuck.id, "definition-mismatch" in stuck.error, journal.get(machine, "b").state) == ("a", True, "paid")
    Worker(journal, [mended := order_machine(**NEXT)], {Charge: Bank()}).drain()
    assert states(journal, mended) == ["paid", "paid"]


def test_an_export_carries_pending_work(store, tmp_path, clock):
    with Journal.open(tmp_path / "first.db", clock=clock) as first:
        first.create(ORDER, "a", Order())
        approved(first, "b")
        first.create(SHIPMENT, "s", ["tea"])
        Worker(first, [ORDER], {Charge: (bank := Bank(failures=1))}).drain()
        first.export(file := io.BytesIO())
        Journal.restore(store, io.BytesIO(file.getvalue()))
        before = first.pending()
    with Journal.open(store, clock=clock) as journal:
        assert (journal.pending(), journal.verify().problems) == (before, ())
        journal.send(PARCEL, "s/tea", Deliver())
        clock.advance(DAY)
        Worker(journal, [ORDER, SHIPMENT], {Charge: bank}).drain()
        assert (states(journal, ORDER), states(journal, SHIPMENT)) == (["expired", "paid"], ["shipped"])
        assert len(set(bank.keys)) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM journal_agenda WHERE kind = 'timer'",
        "DELETE FROM journal_agenda WHERE id = 'b'",
        "UPDATE journal_agenda SET due = due + 1 WHERE kind = 'timer'",
        "UPDATE journal_agenda SET due = NULL WHERE kind = 'effect'",
        """UPDATE journal_agenda SET body = '{"amount":500}' WHERE kind = 'effect'""",
        "UPDATE journal_agenda SET key = 'other' WHERE kind = 'effect'",
        "UPDATE journal_agenda SET body = 'many' WHERE kind = 'stay'",
        "UPDATE journal_instances SET plan = 0",
    ],
)
def test_the_audit_finds_altered_work_without_the_definition(journal, store, statement):
    journal.create(ORDER, "a", Order())
    approved(journal, "b")
    assert journal.verify().problems == ()
    run_sql(store, statement)
    assert {problem.code for problem in journal.verify().problems} == {"agenda-altered"}


def test_children_that_end_while_their_row_is_removed_count_when_it_comes_back(journal, clock):
    journal.create(SHIPMENT, "s", ["tea"])
    journal.send(PARCEL, "s/tea", Deliver())
    rows = [after(DAY, "shipping", "failed")]
    Worker(journal, [Lifecycle("shipment", list[str], initial="shipping", transitions=rows), PARCEL]).drain()
    assert journal.verify().problems == ()
    clock.advance(HOUR)
    Worker(journal, [SHIPMENT]).drain()
    assert states(journal, SHIPMENT) == ["shipped"]


def test_a_child_whose_state_becomes_final_has_ended(journal):
    def parcel(*final, **options):
        rows = [on(Deliver, "sent", "delivered"), on(Cancel, "sent", "lost")]
        return Lifecycle("parcel", str, initial="sent", final=["lost", *final], transitions=rows, **options)

    journal.create(shipment_machine(child=parcel()), "s", ["tea"])
    journal.send(parcel(), "s/tea", Deliver())
    Worker(journal, [shipment := shipment_machine(child=parcel("delivered", **NEXT))]).drain()
    assert states(journal, shipment) == ["shipped"]


def charge_or_reprice(order) -> Charge | Reprice:
    return Charge(order.amount) if order.amount else Reprice(0)


def charge_a_share(order) -> Charge:
    return Charge(25 // order.amount)


@pytest.mark.parametrize("make", [charge_or_reprice, charge_a_share])
@pytest.mark.parametrize("done", [False, True])
def test_an_upgrade_keeps_the_effect_that_the_data_asked_for_at_the_entry(journal, make, done):
    calls = []
    handlers = dict.fromkeys([Charge, Reprice], lambda effect, _: calls.append(effect))
    approved(journal, "o", machine=(machine := order_machine(make=make)))
    if done:
        Worker(journal, [machine], handlers).drain()
    journal.send(machine, "o", Reprice(0))
    Worker(journal, [machine := order_machine(make=make, **NEXT)], handlers).drain()
    assert (calls, journal.send(machine, "o", Cancel()).state) == ([Charge(5)], "approval")


@pytest.mark.parametrize(
    "damage", ["DELETE FROM journal_agenda WHERE kind = 'report'", "UPDATE journal_agenda SET attempts = 0"]
)
def test_an_audit_notices_a_parent_that_would_wait_for_ever(journal, store, damage):
    journal.create(SHIPMENT, "s", ["tea", "cups"])
    journal.send(PARCEL, "s/tea", Deliver())
    Worker(journal, [SHIPMENT]).drain()
    assert journal.verify().problems == ()
    run_sql(store, damage)
    assert [problem.code for problem in journal.verify().problems] == ["agenda-altered"]
