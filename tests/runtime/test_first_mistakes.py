"""What people get wrong in their first workflow is named at once."""

import pytest

from statemachines import FakeClock, InvalidInput, Worker, during, on, spawn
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
