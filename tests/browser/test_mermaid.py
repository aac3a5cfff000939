import json
from pathlib import Path
from random import Random

import pytest

from statemachines.drawing.chart import printable
from statemachines.drawing.diagram import draw, draw_sequence
from statemachines.kernel.definition import parse
from statemachines.kernel.world import Sent
from statemachines.operations.catalogue import builtin_machines, lifecycle
from tests.charts.generating import random_chart
from tests.charts.samples import FILES
from tests.docs.blocks import ROOT, blocks
from tests.drawing.samples import HOSTILE, hostile_machine, nested_machine

pytestmark = pytest.mark.browser
NPM = Path(__file__).parents[2] / ".ci/browser/node_modules"

STATES, EDGES = "g.node, .cluster, .statediagram-cluster", "g.edgeLabel"
SHOWN = sorted(map(printable, HOSTILE))
LINES = """all => all
    .flatMap(e => [...e.querySelectorAll("foreignObject > div, text"), ...e.matches("text") ? [e] : []])
    .map(e => e.innerText ?? [...e.childNodes]
        .map(n => (n.hasAttribute?.("x") ? "\\n" : "") + n.textContent).join(""))
"""


@pytest.fixture(scope="module", params=["mermaid", "mermaid-11"])
def render(browser, request):
    """Draws Mermaid source, and gives a function from a CSS selector to the lines of text that it selects."""
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.add_script_tag(path=NPM / request.param / "dist/mermaid.min.js")

        def lines(selector):
            texts = page.eval_on_selector_all(selector, LINES)
            return sorted(line for text in texts for line in text.splitlines() if line.strip())

        def render(source):
            script = "async s => { document.body.innerHTML = (await mermaid.render('diagram', s)).svg }"
            page.evaluate(script, source.decode())
            return lines

        yield render


@pytest.mark.parametrize("guards", [False, True])
@pytest.mark.parametrize("machine", builtin_machines().values(), ids=repr)
def test_every_state_and_edge_of_a_built_in_machine_is_shown(render, machine, guards):
    lines = render(draw(machine, guards=guards))
    assert set(machine.state_by_name) <= set(lines(STATES))
    moving = {(e.source, e.event, e.dest, e.guards if guards else ()) for e in machine.edges if not e.internal}
    events = [line for line in lines(EDGES) if not line.startswith("[")]
    assert events == sorted(event.__name__ for _, event, _, _ in moving)
    assert {edge.event.__name__ for edge in machine.edges if edge.internal} <= set(lines(STATES))


def test_any_name_stays_text_in_a_state_diagram(render):
    lines = render(draw(hostile_machine()))
    assert lines(STATES) == sorted(map(printable, [*HOSTILE, *HOSTILE[1:]]))
    assert lines(EDGES) == sorted(map(printable, HOSTILE[:-1]))


def test_any_name_stays_text_in_a_sequence_diagram(render):
    lines = render(draw_sequence("s", [Sent(name, "", name, name) for name in HOSTILE]))
    assert lines(".messageText") == lines(".noteText") == SHOWN
    assert set(SHOWN) <= set(lines("text.actor"))


def test_nested_states_are_shown(render):
    lines = render(draw(nested_machine()))
    assert set(lines(STATES)) == {"off", "on · beep", "idle", "brewing", "heating", "poured"}
    assert lines(EDGES) == ["brew", "plug", "pour", "spill", "unplug"]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_every_state_of_a_chart_is_shown(render, file):
    chart = lifecycle(str(file))
    assert set(chart.states) <= {line.split(" · ")[0].split()[-1] for line in render(draw(chart))(STATES)}


@pytest.mark.parametrize("seed", [0, 8, 13])
def test_a_deep_chart_with_arrows_across_its_regions_renders(render, seed):
    definition = random_chart(Random(seed))
    chart = parse(json.dumps({**definition, "transitions": definition["transitions"][:10]}).encode(), "deep.json")
    assert set(chart.states) <= {line.split(" · ")[0].split()[-1] for line in render(draw(chart))(STATES)}


def test_the_current_state_stands_out(render):
    source = draw(builtin_machines()["task"], history=[("Created", "INIT"), ("ReserveWork", "WORK")])
    lines = render(source)
    assert "WORK" in lines(".current")
    assert "ReserveWork ✓" in lines(EDGES)


def test_the_diagrams_in_the_manual_render(render):
    sources = [source for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] for source in blocks(page, "mermaid")]
    for source in [*sources, *(file.read_text("utf-8") for file in ROOT.glob("diagrams/*.mmd"))]:
        assert render(source.encode())("svg"), source
