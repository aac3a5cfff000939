import gc
import pickle
import subprocess
import sys
import tracemalloc
from enum import Enum
from random import Random

import pytest

from statemachines import (
    ANY,
    SAME,
    DefinitionError,
    History,
    Instance,
    Lifecycle,
    Parallel,
    Reason,
    State,
    Statechart,
    always,
    done,
    explore,
    on,
    renamed,
)
from statemachines.kernel.analysis import check
from tests.charts.samples import wide
from tests.kernel.samples import ARTICLE, Article, Publish


class Go: ...


class Back: ...


def note(word):
    return lambda log, _: (*log, word)


def refuse(code):
    return lambda data, event: Reason(code, "no")


def logged(name, children=(), kind=State, **more):
    return kind(name, children, entry=note(f"+{name}"), exit=note(f"-{name}"), **more)


def chart(states, *rows, **more):
    return Statechart("m", object, states=states, transitions=rows, **more)


def after(machine, *events):
    """The active leaves, and what the last event ran."""
    current = machine.start(())
    for event in events:
        current = machine.step(current._replace(data=()), event())
    return " ".join(current.active), " ".join(current.data)


NESTED = [logged("p", [logged("a"), logged("b")]), logged("z")]
REGIONS = [Parallel("p", [State("l", ["l1", "l2"]), State("r", ["r1", "r2"])]), "y", "z"]


@pytest.mark.parametrize(
    ("source", "dest", "expected"),
    [
        ("a", "b", ("b", "-a do +b")),
        ("a", SAME, ("a", "-a do +a")),
        ("a", None, ("a", "do")),
        ("a", "p", ("a", "-a -p do +p +a")),
        ("p", "b", ("b", "-a -p do +p +b")),
        ("p", SAME, ("a", "-a -p do +p +a")),
        ("p", None, ("a", "do")),
        (ANY, "z", ("z", "-a -p do +z")),
    ],
)
def test_a_row_leaves_from_the_inside_out_then_applies_then_enters_from_the_outside_in(source, dest, expected):
    assert after(chart(NESTED, on(Go, source, dest, apply=note("do"))), Go) == expected


def test_starting_enters_each_state_on_the_way():
    assert after(chart(NESTED)) == ("a", "+p +a")
    assert after(chart(NESTED, initial="b")) == ("b", "+p +b")
    assert after(chart(REGIONS, initial=["r2", "l2"]))[0] == "l2 r2"


@pytest.mark.parametrize(
    ("rows", "active"),
    [
        ([("p", "z"), ("l1", "l2")], "l2 r1"),
        ([("p", "z"), ("r1", "r2")], "l1 r2"),
        ([("r1", "r2"), ("l1", "l2")], "l2 r2"),
        ([("r1", "y"), ("l1", "z")], "z"),
        ([("r1", "y"), ("l1", "l2")], "l2 r1"),
        ([("r1", "y"), ("l1", None)], "y"),
        ([("l1", "r2")], "l1 r2"),
    ],
)
def test_the_inner_row_wins_a_conflict_and_then_the_earlier_region(rows, active):
    assert after(chart(REGIONS, *(on(Go, *row) for row in rows)), Go)[0] == active


def test_a_refusal_has_the_reasons_of_every_region_and_level_and_one_taker_is_enough():
    rows = [on(Go, source, None, guards=[refuse(source), refuse("both")]) for source in ("p", "r1", "l1")]
    m = chart(REGIONS, *rows, on(Back, "y", "z"))
    assert [reason.code for reason in m.why_not(m.start(()), Go())] == ["l1", "both", "p", "r1"]
    assert m.why_not(m.start(()), Back()) == (
        Reason("wrong-state", "m is l1, r1, which does not take Back", "it takes Go"),
    )
    assert after(chart(REGIONS, *rows, on(Go, "r", "r2")), Go)[0] == "l1 r2"


@pytest.mark.parametrize(("deep", "active"), [(True, "b2"), (False, "b1")])
def test_history_leads_to_its_initial_and_later_to_where_its_parent_was_left(deep, active):
    states = ["off", State("p", ["a", "first", State("b", ["b1", "b2"]), History("h", deep=deep, initial="first")])]
    m = chart(states, on(Back, "off", "h"), on(Back, "p", "off"), on(Go, "first", "b2"))
    assert after(m, Back)[0] == "first"
    assert after(m, Back, Go, Back, Back)[0] == active


def test_a_parent_may_start_in_its_history_which_may_name_each_region():
    inner = Parallel("q", [State("l", ["l1", "l2"]), State("r", ["r1", "r2"])])
    assert after(chart([State("p", [History("h", initial=["l2", "r2"]), "a", inner], initial="h")]))[0] == "l2 r2"
    assert after(chart([State("p", [History("h"), "a", inner], initial="h")]))[0] == "a"


def test_a_parallel_state_is_done_when_all_its_regions_are_at_any_depth():
    inner = Parallel("q", [State("l", ["l1", "l2"]), State("r", ["r1", "r2"])])
    rows = on(Go, "l1", "l2"), on(Back, "r1", "r2"), done("l", None, apply=note("l")), done("p", "z", apply=note("p"))
    m = chart([Parallel("p", [State("s", ["s1"]), inner]), "z"], *rows, final=["s1", "l2", "r2", "z"])
    assert after(m, Go) == ("s1 l2 r1", "l")
    assert after(m, Go, Back) == ("z", "p")
    assert after(m, Back, Go) == ("z", "l p")
    assert (m.final, [*m.event_by_name]) == (("z",), ["Go", "Back"])


def test_eventless_rows_go_before_completions_and_see_the_latest_event():
    seen = lambda log, event: (*log, type(event).__name__)  # noqa: E731
    rows = always("first", "p", apply=seen), on(Go, "a", "b"), done("p", "z")
    states = ["first", State("p", ["a", "b"]), "y", "z"]
    assert after(chart(states, *rows, final=["b"])) == ("a", "NoneType")
    leaving = always("p", "y", guards=[lambda _, event: None if event else Reason("no", "")], apply=seen)
    assert after(chart(states, *rows, leaving, final=["b"]), Go) == ("y", "Go")


def test_a_loop_that_ends_runs_and_one_that_does_not_is_an_error():
    below = lambda count, _: None if count < 500 else Reason("enough", "")  # noqa: E731
    assert chart(["a"], always("a", SAME, guards=[below], apply=lambda count, _: count + 1)).start(0).data == 500
    m = chart(["a", "b", "c"], on(Go, "a", "b"), always("b", "c"), always("c", "b"))
    with pytest.raises(DefinitionError, match=r"endless-loop.*transitions\[1\] from b, transitions\[2\] from c"):
        m.step(m.start(0), Go())
    assert "endless-loop" in [reason.code for reason in check(m)]
    assert explore(m, 0, [Go()], durable=False).violations[0].rule == "crash"


def test_a_trace_tells_what_was_left_and_entered_in_flat_machines_too():
    m = chart(NESTED, on(Go, "a", "b"), always("b", "p"))
    assert m.trace(m.start(()), Go())[1:] == (("a", "b", "p"), ("b", "p", "a"), (0, 1))
    flat = Lifecycle("f", object, initial="a", transitions=[on(Go, "a", SAME), on(Back, "a", None)])
    assert [flat.trace(flat.start(0), event)[1:] for event in (Go(), Back())] == [
        (("a",), ("a",), (0,)),
        ((), (), (1,)),
    ]


def test_a_configuration_answers_for_every_active_state():
    S = Enum("S", "ON IDLE BUSY OFF")
    m = chart([State(S.ON, [S.IDLE, S.BUSY]), S.OFF], on(Go, S.IDLE, S.BUSY))
    now = m.step(Instance(S.ON, 0), Go())
    assert (now.state, now.active, str(now.state)) == (S.BUSY, (S.BUSY,), "BUSY")
    assert [now.is_in(state) for state in S] == [state in now.state for state in S] == [True, False, True, False]
    assert {S.BUSY: "found"}[now.state] == "found"


def test_any_name_survives_in_the_stored_text():
    names = ["a, b", 'say "hi"', " x (y: z)", "a", "b", "é\n"]
    m = chart([Parallel("p", [*names, History("h: (", deep=True)]), "a, b, c"], on(Go, "p", "a, b, c"))
    for state in m.start(0).state, m.step(m.start(0), Go()).state:
        assert m.read_state(str(state)) == state
        assert m.read_state(renamed(renamed(str(state), {"a, b": "new"}), {"new": "a, b"})) == state


@pytest.mark.parametrize(
    ("states", "rows", "options", "problem"),
    [
        ([], [], {}, "needs a state"),
        (["a", State("p", ["a"])], [], {}, "two states are named a"),
        ([State("p", ["a"], initial="z"), "z"], [], {}, "p starts in z, which is not inside p"),
        ([State("p", ["a"], initial="x")], [], {}, "'x' is not one of its states"),
        ([State("p", ["a", "b"], initial=["a", "b"])], [], {}, "a and b, which are not in different regions"),
        (["a", History("h")], [], {}, "h is a history state, which belongs among"),
        ([State("p", [History("h")])], [], {}, "p needs children"),
        ([Parallel("p")], [], {}, "p needs children"),
        ([State("p", ["a", History("h", initial="h")])], [], {}, "a history state of p too"),
        ([State("p", ["a", History("h")])], [on(Go, "h", "a")], {}, "leaves h, which is a history state"),
        ([State("p", [3])], [], {}, "3 cannot be a state"),
        ([State("a", entry="hello")], [], {}, "has 'hello' where a function"),
        (NESTED, [], {"final": ["p"]}, "p cannot be final"),
        (NESTED, [], {"final": ["z"]}, "its exit reducer would never run"),
        (NESTED, [on(Go, "b", "a")], {"final": ["b"]}, "leaves b, which is final"),
        (NESTED, [done("p", "z")], {}, "waits for p to be done"),
        ([Parallel("p", ["a", "b"])], [], {"final": ["a"]}, "since it is a region"),
        (REGIONS, [on(Go, "y", ["l1", "l2"])], {}, "leads to l1 and l2"),
        (REGIONS, [on(Go, "y", ["l", "l2"])], {}, "leads to l and l2"),
        (REGIONS, [on(Go, "y", [])], {}, "needs a state"),
        (REGIONS, [], {"failures": ["x"]}, "'x' is not one of its states"),
    ],
)
def test_a_wrong_chart_fails_when_it_is_defined(states, rows, options, problem):
    with pytest.raises(DefinitionError, match=problem):
        chart(states, *rows, **options)


@pytest.mark.parametrize(
    "parts",
    [
        {"states": ["a", State("p", ["b"])]},
        {"transitions": [always("a", "b")]},
        {"transitions": [on(Go, "a", ["b", "c"])]},
    ],
)
def test_a_flat_machine_with_a_part_of_a_chart_says_what_it_takes(parts):
    with pytest.raises(DefinitionError, match="Statechart"):
        Lifecycle("m", object, initial="a", **{"transitions": [], **parts})


@pytest.mark.parametrize(
    ("rows", "faults"),
    [
        ([on(Go, "l1", "l2"), on(Go, "r1", "r2"), done("p", "z")], []),
        ([on(Go, "l1", "l2"), done("p", "z")], ["unreachable-state r2", "unreachable-state z", "dead-end r1"]),
        ([on(Go, "l1", "l2"), on(Go, "r1", "r2"), on(Back, "l", "z")], []),
        ([on(Go, "l1", "l2"), on(Go, "r1", "r2"), on(Back, "l1", "z")], ["dead-end l2"]),
    ],
)
def test_check_follows_regions_and_completions(rows, faults):
    found = check(chart([REGIONS[0], "z"], *rows, final=["l2", "r2", "z"]))
    assert [f"{r.code} {r.message.split()[0 if r.code == 'dead-end' else -1]}" for r in found] == faults


def test_twenty_regions_of_ten_states_step_in_bounded_memory(monkeypatch):
    monkeypatch.setattr("statemachines.kernel.charts.statechart._CACHED", 100)
    (m, events), random = wide(), Random(1)
    assert check(m) == ()
    current, turns, used = m.start(0), [0] * 20, []
    tracemalloc.start()
    for _ in range(3):
        for _ in range(200):
            turns[region := random.randrange(20)] += 1
            current = m.step(current, events[region])
        gc.collect()
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert current.active == tuple(f"r{r}s{count % 10}" for r, count in enumerate(turns))
    assert used[2] < 1.1 * used[1] < 2e6


def test_machines_and_their_values_can_be_pickled():
    ARTICLE.step(draft := ARTICLE.start(Article(900)), Publish(""))
    assert pickle.loads(pickle.dumps(ARTICLE)).step(draft, Publish("")).state.name == "PUBLISHED"
    m = chart(REGIONS, on(Go, "l1", "l2"))
    twin, start = pickle.loads(pickle.dumps((m, m.start(0))))
    assert twin.step(start, Go()) == m.step(start, Go())


def test_a_flat_machine_loads_neither_the_engine_nor_transitions(tmp_path):
    (tmp_path / "m.toml").write_text(
        'name="m"\ninitial="a"\nstates=["a"]\ntransitions=[{trigger="go",source="a",dest="a"}]'
    )
    code = """
import sys
from statemachines.cli.main import run
for words in "machine new m.toml --id i", "machine send m.toml --id i go", "machine check m.toml", "diagram m.toml":
    assert run(words.split()) == 0
assert not [name for name in sys.modules if name.startswith(("transitions", "statemachines.kernel.charts"))]
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
