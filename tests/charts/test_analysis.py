"""`check` and `route` read the table. Here they are held to what the engine really does."""

import json
from contextlib import suppress
from random import Random

import pytest

from statemachines import DefinitionError, Parallel, Refused, State, Statechart, on, route
from statemachines.drawing.diagram import draw
from statemachines.kernel.analysis import Graph, check
from statemachines.kernel.definition import parse, trigger_type
from tests.charts.generating import random_chart


@pytest.mark.parametrize("seed", [*range(25), 47, 96, 365, 370])
def test_check_raises_no_false_alarm_and_a_route_is_shortest(seed):
    definition = random_chart(Random(seed))
    definition["states"].append({"name": "end", "final": True})
    rows = [{key: row[key] for key in row if key != "when"} for row in definition["transitions"][: 10 + seed % 25]]
    definition["transitions"] = [{**rows[0], "dest": "end"}, *rows[1:]]
    chart = parse(json.dumps(definition).encode(), "random.json")
    try:
        first, fewest, before = walk(chart)
    except DefinitionError:
        assert "endless-loop" in [reason.code for reason in check(chart)]
        return
    graph = Graph(chart)
    assert {*fewest} | {*chart.active_names(str(first.state))} <= graph.reached()
    ending = [state for state in before if state == "end"]
    for state in ending:
        ending += before[state] - {*ending}
    assert not {leaf for state in ending for leaf in state.leaves} & {*graph.dead_ends(chart.final)}
    for goal in [state for state in fewest if not first.is_in(state)][-3:]:
        assert len(route(chart, first, goal)) == fewest[goal]


def walk(chart):
    """The first value, the fewest events that enter each state, and for each configuration those that lead to it."""
    first, fewest = chart.start({}), {}
    queue, before = [(first, 1)], {first.state: set()}
    for current, count in queue:
        for kind in chart.event_by_name.values():
            with suppress(Refused):
                trace = chart.trace(current, kind())
                for state in trace.entered:
                    fewest.setdefault(state, count)
                if trace.after.state not in before:
                    queue.append((trace.after, count + 1))
                before.setdefault(trace.after.state, set()).add(current.state)
    return first, fewest, before


def test_one_guarded_event_in_thirty_regions_does_not_make_a_picture_try_every_answer():
    go, regions = trigger_type("go"), range(30)
    rows = [on(go, f"a{n}", f"b{n}", guards=[lambda data, event: None]) for n in regions]
    states = [Parallel("p", [State(f"r{n}", [f"a{n}", f"b{n}"]) for n in regions])]
    chart = Statechart("m", object, states=states, transitions=rows)
    history = [("Created", str((first := chart.start(0)).state)), ("go", str(chart.step(first, go()).state))]
    assert draw(chart, history=history).decode().count("✓") == 30
