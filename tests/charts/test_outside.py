import json
from random import Random

import pytest

from statemachines import DefinitionError, Refused
from statemachines.kernel.definition import parse, trigger_type
from tests.charts.generating import FLAGS, TRIGGERS, random_chart
from tests.charts.outside import Outside


@pytest.mark.parametrize("seed", range(8))
def test_random_charts_agree_with_python_statemachine(seed):
    random = Random(seed)
    assert sum(compare(random_chart(random), random) for _ in range(10)) > 50


def compare(definition, random):
    """Gives the number of steps that were taken, by both."""
    chart, flags, taken = parse(json.dumps(definition).encode(), "random.json"), {}, 0
    try:
        trace = chart.trace_start({})
        theirs = Outside(definition, lambda n: flags[definition["transitions"][n]["when"][0]["pointer"][1:]])
        for _ in range(30):
            now = trace.after
            assert set(chart.active_names(str(now.state))) == theirs.active, definition
            assert chart.read_state(str(now.state)) == now.state
            if not any(returns_from_within(chart, row) for row in trace.rows):
                assert ([*trace.left], [*trace.entered]) == (theirs.left, theirs.entered), definition
            flags.update({flag: random.random() < 0.5 for flag in FLAGS})
            trigger = random.choice(TRIGGERS)
            event = (chart.event_by_name.get(trigger) or trigger_type(trigger))(flags)
            try:
                trace, taken = chart.trace(now, event), taken + 1
                assert chart.step(now, event) == trace.after
            except Refused:
                trace = trace._replace(left=(), entered=(), rows=())
            theirs.send(trigger)
    except DefinitionError as loop:  # which the other engine would follow for ever
        if loop.codes != ("endless-loop",):
            raise
    return taken


def returns_from_within(chart, row):
    """To a history state. That engine's deep history holds more than leaves, so it leaves more than SCXML says."""
    arrows = (arrow for by_source in chart.arrows.values() for each in by_source.values() for arrow in each)
    return any(a.row == row and to.history and to.parent.holds(a.source) for a in arrows for to in a.targets)
