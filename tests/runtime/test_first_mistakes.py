"""What people get wrong in their first workflow is named at once."""

import pytest

from statemachines import (
    AllEnded,
    ChildFailed,
    FakeClock,
    InvalidInput,
    Journal,
    Lifecycle,
    Refused,
    Worker,
    during,
    on,
    spawn,
)
from statemachines.operations.catalogue import lifecycle
from tests.runtime.shop import ORDER, PARCEL, Approve, Charge, Charged, Order


def handler(effect, key):
    return Charged


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda _: Worker("shop.db", [ORDER]), r"journal: must be Journal\.open"),
        (lambda journal: Worker(journal, ORDER), "machines: must be a list"),
        (lambda _: on(Approve, "a", "b", guards=handler), r"guards=\[handler\]"),
        (lambda _: during("a", handler), "pass its handler to the Worker"),
        (lambda _: spawn("a", PARCEL, handler), "where a function of the data belongs"),
        (lambda _: FakeClock().advance(5), "hours=24"),
        (lambda _: Journal.open("shop.db", clock=FakeClock), "clock: must be a function that gives the time"),
        (lambda _: lifecycle(__file__), r"test_first_mistakes\.py:ORDER"),
    ],
)
def test_a_mistake_is_named(journal, mistake, said):
    with pytest.raises(InvalidInput, match=said):
        mistake(journal)


def test_a_handler_that_returns_a_class_is_stuck_with_the_remedy(journal):
    journal.create(ORDER, "o", Order())
    journal.send(ORDER, "o", Approve())
    Worker(journal, [ORDER], {Charge: handler}).drain()
    assert "where Charged() belongs" in journal.pending(stuck=True)[0].error


def test_a_row_for_a_failed_child_needs_to_know_which_ends_are_failures():
    def parent(**failed):
        rows = [spawn("a", PARCEL, list, **failed), on(AllEnded, "a", "done"), on(ChildFailed, "a", "failed")]
        return Lifecycle("parent", list, initial="a", transitions=rows)

    assert parent(failed=["lost"]).accepts("a") == (AllEnded, ChildFailed)
    with pytest.raises(InvalidInput, match=r"never gives ChildFailed; it needs failed=\["):
        parent()


def test_an_event_that_is_sent_as_its_class_is_refused_with_the_remedy():
    with pytest.raises(Refused, match=r"send Approve\(\)"):
        ORDER.step(ORDER.start(Order()), Approve)
