"""Timers and effects of nested and parallel states."""

from statemachines import GaveUp, Parallel, Retry, State, Statechart, Worker, after, always, during, explore, on
from tests.runtime.shop import HOUR, Approve, Bank, Charge, Charged, Reprice


def regions(*rows, **options):
    both = Parallel("both", [State("left", ["l1", "l2", "l3"]), State("right", ["r1", "r2", "r3"])])
    return Statechart("m", int, states=[both, "end"], final=["end"], transitions=rows, **options)


def active(journal, machine):
    assert journal.verify([machine]).problems == ()
    return journal.get(machine, "i").active


def test_each_states_timer_runs_from_its_own_entry(journal, clock):
    rows = (
        on(Approve, "l1", "l2"),
        after(2 * HOUR, ["l2", "r1"], None, apply=lambda n, _: n + 1),
        after(4 * HOUR, "both", "end"),
    )
    journal.create(machine := regions(*rows), "i", 0)
    clock.advance(HOUR)
    journal.send(machine, "i", Approve())
    seen = []
    for _ in range(3):
        clock.advance(HOUR)
        Worker(journal, [machine]).drain()
        seen.append((journal.get(machine, "i").data, active(journal, machine)))
    assert seen == [(1, ("l2", "r1")), (2, ("l2", "r1")), (2, ("end",))]


def test_giving_up_reaches_only_the_state_that_asked_or_one_around_it(journal):
    once = Retry(attempts=1)
    rows = during("l1", Charge, retry=once), on(GaveUp, "left", None, apply=lambda n, _: n + 1), on(GaveUp, "r1", "r2")
    journal.create(machine := regions(*rows), "i", 0)
    Worker(journal, [machine], {Charge: Bank(failures=1)}).drain()
    assert (active(journal, machine), journal.get(machine, "i").data) == (("l1", "r1"), 1)
    stays = [lambda now: not now.is_in("r2")]
    assert explore(machine, 0, [], invariants=stays, goals=[], results={Charge: []}).proved


def test_a_result_never_stands_in_for_another_regions(journal):
    rows = (
        during("l1", Charge),
        during("r1", Reprice),
        on(GaveUp, "both", "end"),
        on(Charged, "l1", "l2"),
        on(Charged, "r1", "r2"),
    )
    journal.create(machine := regions(*rows), "i", 0)
    Worker(journal, [machine], {Charge: Bank(), Reprice: Bank(failures=1)}).drain()
    assert active(journal, machine) == ("l1", "r1")
    assert "result-ambiguous" in journal.pending(stuck=True)[0].error
    assert "would also move" in explore(machine, 0, [], results={Charge: [Charged()]}).violations[0].message


def test_a_state_that_is_only_passed_through_starts_nothing(journal):
    machine = regions(on(Approve, "l1", "l2"), during("l2", Charge), always("l2", "l3"), on(GaveUp, "both", "end"))
    journal.create(machine, "i", 0)
    journal.send(machine, "i", Approve())
    assert (active(journal, machine), journal.pending()) == (("l3", "r1"), [])


def test_several_renamed_states_keep_their_effects(journal):
    def effects(left, right, **options):
        states = [Parallel("both", [State("left", [left]), State("right", [right])])]
        rows = during(left, Charge), during(right, Reprice), on(GaveUp, "both", None)
        return Statechart("m", int, states=states, transitions=rows, **options)

    journal.create(effects("a", "b"), "i", 0)
    keys = {each.name: each.key for each in journal.pending()}
    renamed = effects(
        "z", "y", version=2, upgrades={1: lambda state, n: (state.replace("a", "z").replace("b", "y"), n)}
    )
    journal.send(renamed, "i", GaveUp())
    assert {each.name: each.key for each in journal.pending()} == keys
    assert active(journal, renamed) == ("z", "y")
