import json
from random import Random
from xml.etree import ElementTree

import pytest

from statemachines import History, Parallel, State, Statechart, on
from statemachines.drawing.chart import printable
from statemachines.drawing.diagram import draw
from statemachines.kernel.definition import parse, trigger_type
from statemachines.operations.catalogue import lifecycle
from tests.charts.generating import random_chart
from tests.charts.samples import FOLDER, wide
from tests.drawing.samples import HOSTILE
from tests.drawing.svg import elements, titles


def sample(name):
    return lifecycle(str(FOLDER / name))


def test_mermaid_nests_states_and_divides_regions():
    lines = [line.strip() for line in draw(sample("player.toml")).decode().splitlines()]
    opened = lines.index('state "playing" as playing {')
    assert lines[opened + 1 : opened + 8] == [
        'state "sound" as sound {',
        "[*] --> loud",
        "loud",
        "muted",
        "}",
        "--",
        'state "screen" as screen {',
    ]
    assert {'state "H#42; resume" as resume', "idle --> playing: play<br>sneak<br>into muted, dark"} <= set(lines)


@pytest.mark.parametrize("format", ["mermaid", "dot", "svg"])
def test_actions_and_the_guards_of_eventless_rows_always_show(format):
    assert b"entry / add 1 to /tries" in (picture := draw(sample("upload.toml"), format))
    assert b"instance /tries" in picture
    assert b"exit / add 1 to /stops" in draw(sample("washer.toml"), format)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_chart_is_drawn_with_each_row_and_no_complaint(seed, capfd):
    definition = random_chart(Random(seed))
    definition["transitions"] = [row for row in definition["transitions"] if isinstance(row["dest"], str)][:15]
    chart = parse(json.dumps(definition).encode(), "random.json")
    svg = draw(chart, "svg")
    drawn = {arrow.title for arrow in elements(svg, "transition") if "edge" in arrow.classes}
    assert drawn == {f"{edge.source}->{edge.dest}" for edge in chart.edges}
    assert len(elements(svg, "state")) + len(elements(svg, "group")) == len(chart.states)
    assert capfd.readouterr().err == ""


def test_a_path_marks_the_states_passed_on_the_way_and_each_region_that_is_current():
    history = [("Created", "cart"), ("place", "unpaid, picking"), ("pack", "unpaid, packed")]
    assert titles(draw(sample("order.toml"), "svg", history=history), "current") == {"unpaid", "packed"}
    svg = draw(
        sample("order.toml"), "svg", history=[*history, ("renamed since", "gone"), history[-1], ("pay", "shipped")]
    )
    assert titles(svg, "taken") == {"cart->placed", "picking->packed", "unpaid->paid", "placed->shipped"}
    assert "paid" in titles(svg, "visited")


def test_any_name_stays_text():
    first, second, third, *rest = HOSTILE
    states = [State(first, [Parallel(second, rest), History(third)])]
    chart = Statechart("m", object, states=states, transitions=[on(trigger_type("go"), first, rest[:2])])
    svg = draw(chart, "svg")
    shown = [box.texts[-1].lstrip("\xa0") for kind in ("state", "group") for box in elements(svg, kind)]
    assert sorted(shown) == sorted(map(printable, HOSTILE))


def test_twenty_regions_are_drawn_as_frames():
    assert draw(wide()[0], "dot").count(b"subgraph") == 21


def test_what_follows_a_parallel_state_is_drawn_below_all_its_regions():
    """Or else the arrows from its frame shrink to stubs, far from their labels."""
    ways = "a1 a2", "a2 a3", "a2 closed", "b1 b2", "b2 b3", "live paused", "paused back", "live closed", "paused closed"
    regions = [State("a", ["a1", "a2", "a3"]), State("b", ["b1", "b2", "b3"]), History("back", deep=True)]
    rows = [on(trigger_type(f"e{n}"), *way.split()) for n, way in enumerate(ways)]
    svg = draw(Statechart("m", object, states=[Parallel("live", regions), "paused", "closed"], transitions=rows), "svg")
    depth = {text.text: float(text.get("y")) for text in ElementTree.fromstring(svg).iterfind(".//{*}text")}
    assert max(depth["a3"], depth["b3"]) < depth["e5"] < depth["paused"]
