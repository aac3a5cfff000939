import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from enum import Enum

import pytest
from transitions import Machine
from transitions.extensions import HierarchicalMachine

from statemachines import ANY, SAME, InvalidInput, Lifecycle, Unavailable, explore, on
from statemachines.drawing.chart import printable
from statemachines.drawing.diagram import draw, draw_sequence, draw_violation
from statemachines.drawing.notebook import mime_bundle
from statemachines.kernel.definition import trigger_type
from statemachines.kernel.table import state_name
from statemachines.kernel.world import Sent
from statemachines.operations.catalogue import builtin_machines
from tests.drawing.samples import HOSTILE, hostile_machine, nested_machine
from tests.drawing.svg import elements, titles
from tests.kernel.samples import ARTICLE, Article, Edit, Phase, Publish

block, resume, skip, go, ping, drop = map(trigger_type, ["block", "resume", "skip", "go", "ping", "drop"])
ORDER = Lifecycle(
    "order",
    object,
    initial="a",
    final=["done", "dropped"],
    failures=["blocked", "dropped"],
    transitions=[
        on(block, ["a", "b", "c"], "blocked"),
        on(resume, "blocked", "c"),
        on(drop, ANY, "dropped"),
        on(go, "a", "b"),
        on(go, "b", "c"),
        on(skip, "a", "c"),
        on(ping, "b", SAME),
        on(ping, "c", None),
        on(go, "c", "done"),
    ],
)


def arrows(machine, **options):
    return {arrow.title: arrow.texts for arrow in elements(draw(machine, "svg", **options), "transition")}


@pytest.mark.parametrize("machine", [ORDER, *builtin_machines().values()], ids=repr)
def test_a_picture_has_exactly_the_edges_of_its_table(machine):
    svg = draw(machine, "svg")
    drawn = {(arrow.title, event) for arrow in elements(svg, "transition") for event in arrow.texts}
    drawn |= {(box.title, event) for box in elements(svg, "state") for event in box.texts[1:]}
    assert drawn == {
        (state_name(e.source) + ("" if e.internal else f"->{state_name(e.dest)}"), e.event.__name__)
        for e in machine.edges
    }


def test_mermaid_reads_like_the_table():
    assert draw(ARTICLE, guards=True).decode().splitlines()[:7] == [
        "stateDiagram-v2",
        "    DRAFT",
        "    [*] --> DRAFT",
        "    PUBLISHED",
        "    DRAFT --> PUBLISHED: <b>Publish<br>[long_enough]</b>",
        "    DRAFT --> DRAFT: Edit",
        "    PUBLISHED --> [*]",
    ]


def test_the_main_path_follows_the_table_past_escapes_and_shortcuts():
    svg = draw(ORDER, "svg")
    assert titles(svg, "main") == {"a", "a->b", "b", "b->c", "c", "c->done", "done"}
    assert {"dropped", "a->dropped", "blocked", "a->blocked", "blocked->c"} <= titles(svg, "failure")
    assert titles(svg, "plain") == {"a->c", "b->b"}


def test_the_main_path_goes_through_an_escape_only_if_it_must():
    def path(*more):
        rows = [on(go, "a", "b"), on(go, "b", "c"), on(block, ANY, "blocked"), on(resume, "blocked", "done"), *more]
        return titles(draw(Lifecycle("m", object, initial="a", final=["done"], transitions=rows), "svg"), "main")

    assert "blocked" in path()
    assert path(on(skip, "a", "done")) == {"a", "a->done", "done"}


def test_a_round_of_work_is_part_of_the_main_path_but_a_pause_is_not():
    main = titles(draw(builtin_machines()["cycle"], "svg"), "main")
    assert {"READY->POST_DISPATCH_PARKED", "ADJUDICATING", "ADJUDICATING->READY", "READY->CLOSING"} <= main
    assert not [title for title in main if "BLOCKED" in title]
    rows = [on(block, "a", "paused"), on(resume, "paused", "a"), on(go, "a", "done")]
    pausing = Lifecycle("m", object, initial="a", final=["done"], transitions=rows)
    assert titles(draw(pausing, "svg"), "main") == {"a", "a->done", "done"}


def test_an_overview_leaves_out_what_keeps_the_state_and_folds_a_whole_fan():
    kept = {title: texts for title, texts in arrows(ORDER).items() if title != "b->b" and texts != ["drop"]}
    assert arrows(ORDER, overview=True) == kept | {"state 6->dropped": ["drop"]}
    assert b"any open state" in draw(ORDER, overview=True)
    assert b"ping" not in draw(ORDER, overview=True)


def test_a_fan_keeps_the_arrow_that_was_taken_and_is_not_folded_with_guards():
    assert titles(draw(ORDER, "svg", overview=True, history=[("Created", "a"), ("drop", "dropped")]), "taken") == {
        "a->dropped"
    }
    assert b"any open state" not in draw(ORDER, overview=True, guards=True)


def test_guards_are_shown_only_on_request():
    assert arrows(ARTICLE)["DRAFT->PUBLISHED"] == ["Publish"]
    assert arrows(ARTICLE, guards=True)["DRAFT->PUBLISHED"] == ["Publish", "[long_enough]"]


def test_a_history_marks_its_path_and_where_it_ends():
    history = [("Created", "a"), ("skip", "c"), ("ping", "c")]
    svg = draw(ORDER, "svg", history=history)
    assert (titles(svg, "visited"), titles(svg, "taken"), titles(svg, "current")) == ({"a", "c"}, {"a->c"}, {"c"})
    marked = [line.strip() for line in draw(ORDER, history=history).decode().splitlines() if "✓" in line]
    assert marked == ["c: ping ✓", "a --> c: skip ✓"]


def test_any_name_stays_text():
    svg, shown = draw(hostile_machine(), "svg"), list(map(printable, HOSTILE))
    assert sorted(box.texts[0] for box in elements(svg, "state")) == sorted(shown)
    assert sorted(arrow.texts[0] for arrow in elements(svg, "transition")) == sorted(shown[:-1])
    story = draw_sequence("s", [Sent(name, "", name, name) for name in HOSTILE], "svg")
    assert sorted(caption.texts[0] for caption in elements(story, "caption")) == sorted(shown)


def test_a_transitions_machine_is_drawn_without_its_automatic_triggers():
    Light = Enum("Light", "RED GREEN")
    rows = [["go", Light.RED, Light.GREEN], ["to_work", "*", "="], ["hum", Light.GREEN, None]]
    machine = Machine(states=Light, transitions=rows, initial=Light.RED)
    assert arrows(machine) == {"RED->GREEN": ["go"], "RED->RED": ["to_work"], "GREEN->GREEN": ["to_work"]}
    assert titles(draw(machine, "svg"), "initial") == {"RED"}
    assert "GREEN: hum" in draw(machine).decode()


def test_a_trigger_of_its_own_named_like_an_automatic_one_is_kept():
    machine = Machine(states=["a", "b"], transitions=[["to_b", "a", "b"]], initial="a", auto_transitions=False)
    assert arrows(machine) == {"a->b": ["to_b"]}


@pytest.mark.parametrize("kind", [Machine, HierarchicalMachine])
def test_a_guarded_row_of_its_own_is_kept_beside_the_automatic_ones(kind):
    rows = [{"trigger": "to_review", "source": "draft", "dest": "review", "conditions": "ready"}]
    machine = kind(states=["draft", "review", "merged"], transitions=rows, initial="draft")
    assert arrows(machine, guards=True) == {"draft->review": ["to_review", "[ready]"]}


def test_no_failure_is_guessed_and_any_can_be_named():
    rows = [on(go, "a", "b"), on(go, "b", "c"), on(skip, ["a", "b", "c"], "merged"), on(drop, "a", "closed")]
    for final in [], ["closed", "merged"]:
        machine = Lifecycle("m", object, initial="a", final=final, transitions=rows)
        assert titles(draw(machine, "svg"), "failure") == set()
        assert titles(draw(machine, "svg", failures=["closed"]), "failure") == {"closed", "a->closed"}
    assert "merged" in titles(draw(machine, "svg", failures=["closed"]), "main")
    with pytest.raises(InvalidInput, match="has no state typo"):
        draw(machine, failures=["typo"])


def test_a_wide_table_is_laid_from_left_to_right():
    def fan(size):
        return Lifecycle("m", object, initial="a", transitions=[on(go, "a", f"b{n}") for n in range(size)])

    assert [b"direction LR" in draw(fan(size)) for size in (11, 12)] == [False, True]


def test_nested_states_keep_their_edges_at_every_level():
    assert arrows(nested_machine(), guards=True) == {
        "off->on": ["plug"],
        "on->off": ["unplug"],
        "on_idle->on_brewing": ["brew", "[full]", "[not dirty]"],
        "on_brewing_heating->on_brewing_poured": ["pour"],
        "on_brewing_heating->off": ["spill"],
    }
    assert len(elements(draw(nested_machine(), "svg"), "group")) == 2


def test_a_violation_is_drawn_as_a_sequence():
    result = explore(ARTICLE, Article(0), [Edit(300), Publish("")], invariants=[lambda a: a.state is Phase.DRAFT])
    lines = [line.strip() for line in draw_violation(result.violations[0]).decode().splitlines()]
    assert [line for line in lines if "->>" in line] == ["p0->>p1: Edit", "p0->>p1: Publish"]
    assert "Note over p1: PUBLISHED" in lines


def test_output_is_the_same_from_run_to_run():
    code = (
        "from statemachines.drawing.diagram import Format, draw; from statemachines.tasks.task.table import TASK; "
        "from hashlib import sha256; print([sha256(draw(TASK, f, guards=True)).hexdigest() for f in Format])"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}) for n in "12"]
    assert runs[0] == runs[1]


def test_font_settings_that_graphviz_does_not_know_cause_no_warning(tmp_path):
    (settings := tmp_path / "fonts.conf").write_text("<fontconfig><dir>/usr/share/fonts</dir><novel/></fontconfig>")
    code = (
        "import sys; from statemachines.drawing.diagram import draw; from statemachines.tasks.machines.job import JOB; "
        "draw(JOB, 'svg'); draw(JOB, 'png'); print('still heard', file=sys.stderr)"
    )
    environment = os.environ | {"FONTCONFIG_FILE": str(settings)}
    ran = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert "Fontconfig warning" not in ran.stderr
    assert "still heard" in ran.stderr


def test_threads_can_draw_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: draw(ORDER, "svg"), range(12)))) == 1


def test_a_notebook_gets_svg_or_else_mermaid(monkeypatch):
    assert titles(mime_bundle(ARTICLE)["image/svg+xml"], "state") == {"DRAFT", "PUBLISHED"}
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert mime_bundle(ARTICLE)["text/markdown"].startswith("```mermaid\nstateDiagram-v2")
    assert draw(ARTICLE, "dot").startswith(b"digraph")
    with pytest.raises(Unavailable, match="extra-missing"):
        draw(ARTICLE, "png")


def test_a_machine_shows_itself_in_a_notebook():
    cell = """
import sys
sys.modules["IPython"] = sys
from statemachines import Lifecycle
print(*Lifecycle("door", dict, initial="shut", transitions=[])._repr_mimebundle_(include=None, exclude=None))
"""
    assert subprocess.check_output([sys.executable, "-c", cell], text=True) == "image/svg+xml\n"
