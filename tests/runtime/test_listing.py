import random
from datetime import datetime

import pytest

from statemachines import InvalidInput, Lifecycle, Parallel, State, Statechart, on
from tests.runtime.shop import HOUR, ORDER, Approve, Cancel, Deliver, Reprice


def flat(indexed):
    rows = [on(Approve, "a", "b"), on(Cancel, "*", "a"), on(Reprice, "*", None), on(Deliver, "b", "c")]
    return Lifecycle("m", int, initial="a", transitions=rows, indexed=indexed)


def chart(indexed):
    states = ["a", Parallel("b", [State("x", ["x1", "x2"]), State("y", ["y1", "y2"])])]
    rows = [on(Approve, "a", "b"), on(Cancel, "*", "a"), on(Reprice, "x1", "x2"), on(Deliver, "y1", "y2")]
    return Statechart("m", int, states=states, transitions=rows, indexed=indexed)


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("build", [flat, chart])
def test_pages_by_state_and_age_agree_with_a_model(journal, clock, build, indexed):
    machine, chance, since, start = build(indexed), random.Random(0), {}, clock()

    def move(tx, times):
        for _ in range(times):
            clock.advance(HOUR)
            id, event = (
                f"{chance.randrange(30):02}",
                chance.choice([Approve(), Approve(), Cancel(), Reprice(1), Deliver()]),
            )
            if id not in since:
                now = tx.create(machine, id, 0)
            elif not machine.why_not(now := tx.get(machine, id), event):
                now = tx.send(machine, id, event)
            since[id] = {state: since.get(id, {}).get(state, clock()) for state in machine.states if now.is_in(state)}

    def compare(view):
        for state in machine.states:
            for before in (None, *(start + hours * HOUR for hours in (20, 100, 140, 160, 999))):
                expected = sorted(id for id, at in since.items() if state in at and (not before or at[state] < before))
                assert [*view.list(machine, state, entered_before=before)] == expected
                paged = []
                while page := view.ids(machine, state, entered_before=before, after=max(paged, default=None), limit=2):
                    assert len(page) <= 2
                    paged += page
                assert paged == expected

    with journal.transaction() as tx:
        move(tx, 150)
    compare(journal)
    with journal.transaction() as tx:
        move(tx, 20)
        compare(tx)


@pytest.mark.parametrize("indexed", [False, True])
def test_the_moment_of_entry_is_not_before_itself(journal, clock, indexed):
    journal.create(machine := flat(indexed), "i", 0)
    for state in ("a", None):
        assert journal.ids(machine, state, entered_before=clock()) == []
        assert journal.ids(machine, state, entered_before=clock() + HOUR) == ["i"]
        assert journal.list(machine, state, limit=0) == {}


@pytest.mark.parametrize("wrong", [{"limit": -1}, {"entered_before": datetime(2030, 1, 1)}, {"after": 7}], ids=str)
def test_a_wrong_query_is_named(journal, wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong))):
        journal.ids(ORDER, **wrong)
