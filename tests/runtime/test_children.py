import pytest

from statemachines import AllEnded, DefinitionError, Lifecycle, Worker, on, spawn
from tests.runtime.shop import (
    DAY,
    ORDER,
    PARCEL,
    SHIPMENT,
    Approve,
    Bank,
    Charge,
    Deliver,
    Lose,
    Order,
    events,
    shipment_machine,
)


def parcels(journal):
    return {id: parcel.state for id, parcel in journal.list(PARCEL).items()}


def test_a_parent_moves_on_once_all_have_ended(journal):
    journal.create(SHIPMENT, "s", ["tea", "cup"])
    assert parcels(journal) == {"s/cup": "sent", "s/tea": "sent"}
    for id, state in ("s/cup", "shipping"), ("s/tea", "shipped"):
        journal.send(PARCEL, id, Deliver())
        Worker(journal, [SHIPMENT]).drain()
        assert journal.get(SHIPMENT, "s").state == state
    assert journal.get(SHIPMENT, "s").data == ["TEA", "CUP"]
    assert (journal.pending(), journal.verify([SHIPMENT, PARCEL]).problems) == ([], ())


def test_the_first_failure_moves_the_parent_and_cancels_the_rest(journal):
    journal.create(SHIPMENT, "s", [*"abcd"])
    for id, event in ("s/a", Deliver()), ("s/b", Lose()), ("s/c", Lose()):
        journal.send(PARCEL, id, event)
    Worker(journal, [SHIPMENT]).drain()
    assert (events(journal, "s", SHIPMENT), journal.get(SHIPMENT, "s").data) == (
        ["Created", "ChildFailed"],
        ["b", "lost"],
    )
    assert ([*parcels(journal).values()], journal.pending()) == (["delivered", "lost", "lost", "recalled"], [])


@pytest.mark.parametrize("count", [0, 450])
def test_none_or_many(journal, count):
    journal.create(SHIPMENT, "s", [f"n{number}" for number in range(count)])
    with journal.transaction() as tx:
        for id in tx.ids(PARCEL):
            tx.send(PARCEL, id, Deliver())
    Worker(journal, [SHIPMENT]).drain()
    assert (journal.get(SHIPMENT, "s").state, len(journal.get(SHIPMENT, "s").data)) == ("shipped", count)


def test_an_earlier_entrys_children_do_not_count(journal):
    machine = shipment_machine(on(Approve, "shipping", "shipping"), make=list)
    journal.create(machine, "s", ["tea"])
    journal.send(PARCEL, "s/1", Lose())
    journal.send(machine, "s", Approve())
    Worker(journal, [machine]).drain()
    assert (journal.get(machine, "s").state, parcels(journal)) == ("shipping", {"s/1": "lost", "s/1#2": "sent"})


def test_children_have_their_own_timers_and_effects(journal, clock):
    rows = [spawn("open", ORDER, lambda n: [Order()] * n), on(AllEnded, "open", "closed", apply=lambda _, e: e.states)]
    day = Lifecycle("day", object, initial="open", final=["closed"], transitions=rows)
    with pytest.raises(DefinitionError, match="none for Charge"):
        Worker(journal, [day])
    journal.create(day, "d", 2)
    journal.send(ORDER, "d/1", Approve())
    clock.advance(DAY)
    Worker(journal, [ORDER], {Charge: Bank()}).drain()
    assert journal.get(day, "d").state == "open"
    Worker(journal, [day], {Charge: Bank()}).drain()
    assert journal.get(day, "d") == ("closed", {"1": "paid", "2": "expired"})


def test_a_child_that_cannot_start_refuses_its_parent(journal):
    with pytest.raises(TypeError, match="parcel holds str"):
        journal.create(shipment_machine(make=lambda _: ["tea", 7]), "s", [])
    assert journal.head() == 0


def test_a_wrong_spawn_is_named():
    with pytest.raises(DefinitionError, match=r"(?s)sent is not a final state.*not an event of parcel"):
        spawn("a", PARCEL, list, failed=["sent"], cancel=Approve())
    with pytest.raises(DefinitionError, match=r"(?s)AllEnded.*ChildFailed"):
        Lifecycle("m", list, initial="a", transitions=[spawn("a", PARCEL, list, failed=["lost"])])


def test_an_audit_replays_the_children_of_a_machine_too(journal):
    journal.create(SHIPMENT, "s", ["tea", "cup"])
    assert journal.verify([SHIPMENT]).replayed == 3
