import json

import pytest

from statemachines.kernel import analysis, definition
from statemachines.operations.catalogue import builtin_machines


def faults(*rows, states="abz", final="z"):
    """A row is a trigger, a source, a destination, and any (op, value) that it asserts of /n."""
    transitions = [
        {"trigger": t, "source": s, "dest": d, "when": [{"pointer": "/n", "op": op, "value": v} for op, v in when]}
        for t, s, d, *when in rows
    ]
    document = {"name": "m", "initial": "a", "states": [*states], "final": [*final], "transitions": transitions}
    return [(r.code, r.message) for r in analysis.check(definition.parse(json.dumps(document).encode(), "m.json"))]


def test_a_sound_table_has_no_faults():
    assert faults(("go", "a", "b"), ("go", "b", "z")) == []


@pytest.mark.parametrize("name", builtin_machines())
def test_the_built_in_tables_are_sound(cli, name):
    assert cli("machine", "check", name).out.startswith(f"{name} is sound")


def test_an_unreachable_state():
    assert faults(("go", "*", "z")) == [("unreachable-state", "nothing leads from a to b")]


@pytest.mark.parametrize("loop", [[], [("spin", "b", "=")]])
def test_a_state_that_leads_to_no_final_one_is_a_dead_end(loop):
    found = faults(("go", "a", "b"), ("end", "a", "z"), *loop)
    assert found == [("dead-end", "b is not final, and leads to no final state")]


def test_a_machine_without_final_states_only_needs_a_way_on():
    assert faults(("go", "a", "b"), ("go", "b", "a"), states="ab", final="") == []
    assert [code for code, _ in faults(("go", "a", "b"), states="ab", final="")] == ["dead-end"]


@pytest.mark.parametrize(
    ("first", "second", "shadowed"),
    [
        ([], [], True),
        ([], [("gte", 1)], True),
        ([("gte", 1)], [], False),
        ([("gte", 80)], [("gte", 90)], True),
        ([("gte", 90)], [("gte", 80)], False),
        ([("lte", 5)], [("eq", 5)], True),
        ([("eq", 5)], [("lte", 5)], False),
        ([("eq", 1)], [("eq", True)], False),
        ([("gte", 1), ("lte", 5)], [("gte", 1)], False),
    ],
)
def test_a_row_is_shadowed_when_an_earlier_one_passes_whenever_it_would(first, second, shadowed):
    found = faults(("go", "a", "z", *first), ("go", "a", "b", *second), ("go", "b", "z"))
    assert [code for code, _ in found] == (["unreachable-state", "shadowed-transition"] if shadowed else [])


def test_a_wildcard_may_be_the_fallback_but_may_not_hide_a_later_row():
    assert faults(("go", "a", "b"), ("go", "*", "z")) == []
    assert faults(("next", "a", "b"), ("go", "*", "z"), ("go", "b", "a")) == [
        ("shadowed-transition", "transitions[2] is never taken from b: transitions[1] takes go first")
    ]
