import json
import sys
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest

from statemachines.operations import catalogue
from tests.kernel import samples
from tests.kernel.samples import RELEASE


@pytest.fixture
def machine(cli, repo):
    Path("release.toml").write_text(RELEASE)
    Path("press.py").write_text("print('imported')\n" + Path(samples.__file__).read_text())
    yield lambda *arguments: cli("machine", *arguments, "--json")
    sys.modules.pop("press", None)


@pytest.fixture
def staged(machine):
    assert machine("new", "release.toml", "--id", "r1").json["state"] == "draft"
    assert machine("send", "release.toml", "--id", "r1", "stage", "--key", "k").json["state"] == "staged"
    return lambda verb, *arguments: machine(verb, "release.toml", "--id", "r1", *arguments)


def messages(ran):
    assert ran.exit_code == 2, ran
    return [reason["message"] for reason in ran.json["reasons"]]


def test_a_file_s_machine_runs_to_its_end(staged):
    shipped = staged("send", "ship", "--data", '{"coverage": 90}').json
    assert (shipped["id"], shipped["state"], shipped["final"], shipped["events"]) == ("r1", "shipped", True, [])


@pytest.mark.parametrize(
    ("arguments", "exit_code", "code"),
    [
        (["send", "ship", "--data", '{"coverage": 89}'], 1, "guard-failed"),
        (["send", "ship"], 1, "guard-failed"),
        (["send", "stage"], 1, "wrong-state"),
        (["send", "shipp"], 1, "wrong-state"),
        (["send", "ship", "--key", "k", "--data", '{"coverage": 90}'], 1, "key-conflict"),
        (["send", "ship", "--id", "r2"], 1, "not-found"),
        (["new"], 1, "already-exists"),
        (["new", "--id", " "], 2, "invalid-input"),
        (["send", "ship", "--data", "{coverage: 90}"], 2, "invalid-input"),
        (["send", "ship", "--data", "[90]"], 2, "invalid-input"),
    ],
)
def test_a_refusal_changes_nothing(staged, arguments, exit_code, code):
    ran = staged(*arguments)
    assert (ran.exit_code, ran.codes) == (exit_code, [code])
    assert staged("show").json["state"] == "staged"


def test_a_repeat_with_its_key_gives_the_first_result(staged):
    staged("send", "ship", "--data", '{"coverage": 95}')
    assert staged("send", "stage", "--key", "k").json["state"] == "staged"
    assert staged("show").json["state"] == "shipped"


@pytest.mark.parametrize("name", ["re-stage", 'it\'s "on"\n', "Created", "日本"])
def test_a_trigger_may_have_any_name(cli, machine, name):
    Path("release.toml").write_text(RELEASE.replace('"stage"', json.dumps(name)))
    machine("new", "release.toml", "--id", "r1")
    assert (
        machine("send", "release.toml", "--id", "r1", name, "--data", '{"a": [{"b": true}]}').json["state"] == "staged"
    )
    assert cli("journal", "verify").exit_code == 0


def test_people_read_the_state_and_what_it_takes(cli, staged):
    assert cli("machine", "show", "release.toml", "--id", "r1").out == "release r1 is staged, and takes ship\n"


def test_only_a_new_instance_sets_the_project_up(machine):
    assert machine("check", "release.toml").exit_code == 0
    assert machine("show", "release.toml", "--id", "r1").codes == ["not-found"]
    assert machine("new", "release.toml", "--id", "r1", "--data", "3").exit_code == 2
    assert not Path(".statemachines").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", ["toml", "JSON"])
def test_a_file_reads_the_same_however_it_was_saved(machine, encoding, suffix):
    text = RELEASE.replace("draft", "ébauche")
    text = text if suffix == "toml" else json.dumps(tomllib.loads(text), ensure_ascii=False, indent=1)
    Path("my files").mkdir()
    Path(f"my files/m.{suffix}").write_text(text, encoding, newline="\r\n")
    assert machine("new", f"my files\\m.{suffix}", "--id", "r1").json["state"] == "ébauche"


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('dest = "staged"', 'dest = "stagd"', "transitions[0].dest is 'stagd', which is not in states"),
        ('dest = "staged"', 'dest = "staged", wen = []', "transitions[0].wen is not a known key; did you mean when?"),
        (', dest = "staged"', "", "transitions[0].dest is required"),
        ('source = "draft"', 'source = "shipped"', "transitions[0] leaves shipped, which is final"),
        ("value = 90", 'value = "90"', "transitions[1].when[0].value must be a number for gte"),
        ("value = 90", "value = nan", "transitions[1].when[0].value must be a finite number"),
        ('"gte", value = 90', '"eq", value = 2020-01-01', "value must not hold a date"),
        ('"/coverage"', '"coverage"', "transitions[1].when[0].pointer must be a JSON pointer"),
        ('"release"', "“release”", "is not TOML: Invalid value (at line 1, column 8)"),
        ("final =", 'renames = [{ version = 2, from = "a", to = "draft" }]\nfinal =', "renames[0].version must be"),
        pytest.param("90", "[" * 5000, "is nested deeper than the limit", id="deep"),
        pytest.param("90", " " * 2**23, "is larger than the limit", id="large"),
    ],
)
def test_a_fault_in_a_file_is_named_by_its_path(machine, old, new, problem):
    Path("release.toml").write_text(RELEASE.replace(old, new), "utf-8")
    (message,) = messages(machine("check", "release.toml"))
    assert problem in message


def test_check_exits_1_with_every_fault(machine):
    Path("release.toml").write_text(RELEASE.replace('states = ["draft",', 'states = ["lost", "draft",'))
    ran = machine("check", "release.toml")
    assert (ran.exit_code, ran.codes) == (1, ["unreachable-state", "dead-end"])


def test_a_state_is_renamed_through_a_version(staged):
    renamed = RELEASE.replace("staged", "candidate")
    Path("release.toml").write_text(renamed)
    assert staged("show").codes == ["definition-mismatch"]
    steps = '{ version = 2, from = "staged", to = "ready" }, { version = 4, from = "ready", to = "candidate" }'
    Path("release.toml").write_text(f"{renamed}version = 4\nrenames = [{steps}]\n")
    assert staged("show").json["state"] == "candidate"
    assert staged("send", "ship", "--data", '{"coverage": 90}').json["state"] == "shipped"


def test_adding_and_reordering_states_changes_no_instance(staged):
    Path("release.toml").write_text(RELEASE.replace('["draft", "staged",', '["staged", "new", "draft",'))
    assert staged("show").json["state"] == "staged"


def test_exploring_without_the_first_data_names_its_option(machine, cli):
    events = ["--event", 'Edit={"words": 300}', "--event", 'Publish={"by": "desk"}']
    (reason,) = cli("explore", "press:ARTICLE", *events, "--json").json["reasons"]
    assert (reason["message"], reason["fix"][-11:]) == ("data: words is required", "--data JSON")
    assert cli("explore", "press:ARTICLE", *events, "--data", '{"words": 1}').exit_code == 0


def test_a_python_machine_takes_its_data_and_events_as_json(machine):
    def article(verb, *arguments):
        return machine(verb, "press:ARTICLE", "--id", "a1", *arguments)

    assert article("new", "--data", '{"words": 1}').json["state"] == "DRAFT"
    assert article("send", "Publish", "--data", '{"by": "desk"}').codes == ["too-short"]
    assert messages(article("send", "Edit", "--data", '{"word": 300}')) == [
        "data: word is not a field of Edit, which has words",
        "data: words is required",
    ]
    assert messages(article("send", "Edit", "--data", '{"words": "300"}'))[0].startswith("data: words")
    assert messages(article("send", "Edit", "--data", '{"words": true}'))[0].startswith("data: words")
    assert article("send", "Edit", "--data", '{"words": 300}').json["data"] == {"words": 300}
    assert machine("show", "./press.py:ARTICLE", "--id", "a1").json["data"] == {"words": 300}


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        ("release", "is not a machine"),
        ("absent.toml", "cannot be read"),
        ("absent:M", "No module named 'absent'"),
        ("press:ABSENT", "has no attribute 'ABSENT'"),
        ("press:RELEASE", "is a str, not a Lifecycle"),
    ],
)
def test_a_reference_to_no_machine_says_why(machine, reference, problem):
    assert problem in messages(machine("check", reference))[0]


@pytest.mark.parametrize("reference", ["task", "statemachines.tasks.task.table:TASK", "task.toml", "adapter.toml"])
def test_built_in_machines_move_only_through_their_own_commands(machine, reference):
    Path("task.toml").write_text(RELEASE.replace("release", "task"))
    Path("adapter.toml").write_text(RELEASE.replace("release", "statemachines.codex-run"))
    for ran in (machine("new", reference, "--id", "t"), machine("send", reference, "--id", "t", "Close")):
        assert (ran.exit_code, ran.codes) == (1, ["built-in-machine"])
    shown = machine("show", reference, "--id", "t")
    assert shown.codes == (["built-in-machine"] if reference.endswith(".toml") else ["not-found"])


def test_every_built_in_name_is_reserved():
    assert [name for name in catalogue.builtin_machines() if not catalogue.is_reserved(name)] == []
    assert not catalogue.is_reserved("job")


def test_a_machine_of_a_thousand_states_works_everywhere(cli, machine):
    states = [f"s{n}" for n in range(1000)]
    rows = [{"trigger": f"to {b}", "source": a, "dest": b} for a, b in pairwise(states)]
    rows.append({"trigger": "restart", "source": "*", "dest": "s0"})
    document = {"name": "long", "initial": "s0", "final": ["s999"], "states": states, "transitions": rows}
    Path("long.json").write_text(json.dumps(document))
    assert machine("check", "long.json").json["states"] == 1000
    machine("new", "long.json", "--id", "x")
    assert machine("send", "long.json", "--id", "x", "to s1").json["state"] == "s1"
    assert cli("diagram", "long.json", "--id", "x", "--format", "svg").out.count("restart</text>") == 999


ORDER = """
import json
import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from statemachines import Lifecycle, on

@dataclass
class Card:
    last4: str

@dataclass
class Order:
    total: Decimal = Decimal(0)
    tip: Decimal | int = 0
    pay: Card | bool | None = None
    weight: float = 0
    notes: list[Any] | None = None

def guard(order, event):
    yield json.loads("{")

class Guarded: ...
class Reduced: ...
class Ended: ...
class Unsure: ...

M = Lifecycle("order", Order, initial="a", transitions=[
    on(Guarded, "a", "b", guards=[guard]),
    on(Reduced, "a", "b", apply=lambda *_: open("absent")),
    on(Ended, "a", "b", apply=lambda *_: sys.exit(1)),
    on(Unsure, "a", "b", guards=[lambda *_: False]),
])
"""


@pytest.fixture
def order(machine):
    Path("order-flow.py").write_text(ORDER)
    yield lambda verb, *arguments: machine(verb, "order-flow.py:M", "--id", "o", *arguments)
    sys.modules.pop("order-flow", None)


def test_numbers_are_taken_as_they_were_typed(order):
    typed = '{"total": 19.990000000000000001, "tip": 0.10, "weight": 0.10, "notes": [{"kg": 1.50}]}'
    stored = {"total": "19.990000000000000001", "tip": {"Decimal": "0.10"}, "weight": 0.1, "notes": [{"kg": 1.5}]}
    assert order("new", "--data", typed).json["data"] == {**stored, "pay": None}


def test_every_problem_of_the_data_is_named_by_its_path(order):
    problems = messages(order("new", "--data", '{"pay": 42, "totl": 1, "total": "much", "weight": "1"}'))
    assert [problem.split()[1] for problem in problems] == ["totl", "total:", "pay:", "weight:"]
    assert "total: 'much' is not Decimal" in problems[1]
    assert order("show").codes == ["not-found"]


@pytest.mark.parametrize(("event", "line"), [("Guarded", 22), ("Reduced", 31), ("Ended", 32), ("Unsure", 33)])
def test_a_rule_that_raises_is_exit_3_with_its_line(order, event, line):
    order("new")
    ran = order("send", event)
    assert (ran.exit_code, ran.codes) == (3, ["crash"])
    assert f"order-flow.py, line {line}" in ran.json["reasons"][0]["message"]
    assert order("show").json["state"] == "a"


@pytest.mark.parametrize("file", ["my flows/2-order.py", "order.v2.py", ".flows/order.py", "queue.py"])
def test_a_machine_loads_from_a_file_of_any_name(machine, file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(ORDER)
    assert machine("new", f"{file}:M", "--id", "o").json["state"] == "a"


def test_a_repeat_says_that_it_is_one(cli, machine):
    commands = [("new", "release.toml", "--key", "n"), ("send", "release.toml", "stage", "--key", "s")]
    repeated = [machine(*command, "--id", "r").json["repeated"] for command in commands for _ in range(2)]
    assert repeated == [False, True, False, True]
    assert "nothing happened" in cli("machine", *commands[1], "--id", "r").out


NOISY = """
import asyncio
from statemachines import Lifecycle, on
class Talk: ...
class Cancel: ...
def cancel(*_): raise asyncio.CancelledError
M = Lifecycle("noisy", int, initial="a", transitions=[
    on(Talk, "a", "a", guards=[lambda *_: print("debug")]), on(Cancel, "a", "a", guards=[cancel]),
])
"""


def test_the_output_is_json_although_a_rule_prints_or_is_cancelled(machine):
    Path("noisy.py").write_text(NOISY)
    machine("new", "noisy.py:M", "--id", "n", "--data", "0")
    assert machine("send", "noisy.py:M", "--id", "n", "Talk").json["state"] == "a"
    assert "noisy.py, line 6" in machine("send", "noisy.py:M", "--id", "n", "Cancel").json["reasons"][0]["message"]
