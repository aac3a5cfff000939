import io
import json
import shutil
from pathlib import Path

import pytest

from statemachines import Refused, route
from tests.charts.samples import FILES, FOLDER, wide
from tests.kernel.samples import ARTICLE, Article, Phase


@pytest.fixture(autouse=True)
def samples(repo):
    for file in FILES:
        shutil.copy(file, repo)


@pytest.fixture
def machine(cli):
    return lambda words, *more: cli("machine", *words.split(), *more, "--json")


def edited(name, *pairs):
    text = (FOLDER / name).read_text()
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    (new := Path("new").with_suffix(Path(name).suffix)).write_text(text)
    return new.name


def written(*rows, states=("a", "b"), **more):
    rows = [{"trigger": "go", "source": "a", "dest": "b", **row} for row in rows]
    Path("m.json").write_text(json.dumps({"name": "m", "initial": "a", "states": states, "transitions": rows, **more}))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_sample_is_sound_and_keeps_its_promises_with_every_row_tried(cli, machine, file):
    assert machine("check", file.name).exit_code == 0
    found = cli("explore", file.name, "--json").json
    assert (found["complete"], found["violations"], found["untaken"]) == (True, [], {})


def test_a_chart_runs_and_is_listed_by_a_state_at_any_depth(machine):
    assert machine("list player.toml").json == {"instances": []}
    for id in "ab":
        assert machine("new player.toml --id", id).json["active"] == ["off"]
    steps = [machine("send player.toml --id a", event).json for event in ("power", "sneak", "power", "power")]
    assert [step["state"] for step in steps] == ["idle", "muted, dark", "off", "muted, dark"]
    assert machine("show player.toml --id a").json["active"] == ["muted", "dark"]
    assert machine("send player.toml --id a play").codes == ["wrong-state"]
    listed = {state: machine("list player.toml --state", state).json["instances"] for state in ("on", "dark", "lit")}
    assert listed == {
        "on": (a := [{"id": "a", "state": "muted, dark", "active": ["muted", "dark"]}]),
        "dark": a,
        "lit": [],
    }
    assert machine("list player.toml --state nowhere").exit_code == 2


def test_a_completion_cannot_be_sent_from_outside(machine):
    machine("new order.toml --id o"), machine("send order.toml --id o place")
    assert machine("send order.toml --id o done.state.placed").codes == ["wrong-state"]


def test_a_dry_run_answers_as_a_send_would_and_changes_nothing(cli, machine):
    machine("new order.toml --id o")
    log = cli("journal", "log", "--json").json
    assert machine("send order.toml --id o place --key k --dry-run").json["active"] == ["unpaid", "picking"]
    assert machine("send order.toml --id o pay --dry-run").codes == ["wrong-state"]
    assert cli("journal", "log", "--json").json == log
    assert not machine("send order.toml --id o place --key k").json["repeated"]
    assert machine("send order.toml --id o place --key k --dry-run").json["repeated"]


@pytest.mark.parametrize("given", ["d.json", "@d.json", "-"])
def test_data_may_come_from_a_file(machine, monkeypatch, given):
    Path("d.json").write_bytes(content := b'\xef\xbb\xbf{"n": 1.5}\r\n')
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert machine("new order.toml --id o --data", given).json["data"] == {"n": 1.5}
    assert [machine("new order.toml --id p --data", bad).exit_code for bad in ("@gone.json", "gone.json")] == [2, 2]


@pytest.mark.parametrize(
    ("op", "value", "meets", "misses"),
    [
        ("gt", 5, [6, 5.1], [5, "6", ...]),
        ("lt", 5, [4], [5, True, ...]),
        ("ne", 1, [2, True, None], [1, 1.0, ...]),
        ("in", ["x", 1], ["x", 1], ["y", True, ...]),
        ("exists", True, [None, 0], [...]),
        ("exists", False, [...], [None]),
    ],
)
@pytest.mark.parametrize("of", ["event", "instance"])
def test_each_comparison_on_both_sides(machine, op, value, meets, misses, of):
    written({"when": [{"of": of, "pointer": "/n", "op": op, "value": value}]})
    for id, n in enumerate([*meets, *misses]):
        data = {"event": "{}", "instance": "{}", of: json.dumps({} if n is ... else {"n": n})}
        machine("new m.json --id", id, "--data", data["instance"])
        sent = machine("send m.json go --id", id, "--data", data["event"])
        assert sent.exit_code == 0 if id < len(meets) else sent.codes == ["guard-failed"]


def test_changes_are_made_in_order_or_not_at_all(machine):
    written({"apply": [{"pointer": "/a/n", "op": "add", "value": 2}, {"pointer": "/a/n", "op": "add", "from": "/n"}]})
    machine("new m.json --id i")
    assert (
        machine("send m.json --id i go").codes
        == machine('send m.json --id i go --data {"n":"3"}').codes
        == ["change-failed"]
    )
    assert machine('send m.json --id i go --data {"n":3}').json["data"] == {"a": {"n": 5}}


@pytest.mark.parametrize(
    ("row", "state", "problem"),
    [
        ({}, {"name": "b", "children": ["x"], "parallel": ["y"]}, "states[1] may have only one of"),
        ({}, {"name": "b", "children": [{"name": "h", "history": "wide"}]}, "states[1].children[0].history must be"),
        ({}, {"name": "b", "children": ["x"], "initial": "y"}, "states[1].initial is 'y'"),
        ({"always": True}, "b", "transitions[0].trigger cannot go with always"),
        ({"dest": ["a", "b"]}, "b", "not in different regions"),
        ({"apply": [{"pointer": "/n", "op": "set"}]}, "b", "must have either value or from"),
        ({"when": [{"pointer": "/n", "op": "in", "value": 1}]}, "b", "must be a list"),
    ],
)
def test_a_wrong_file_is_told_where(machine, row, state, problem):
    written(row, states=["a", state])
    assert problem in (ran := machine("check m.json")).json["reasons"][0]["message"]
    assert ran.exit_code == 2


def test_an_endless_loop_is_found_by_check_and_changes_nothing_when_met(machine):
    written({}, {"trigger": None, "always": True, "source": "b"})
    assert machine("check m.json").codes == ["endless-loop"]
    machine("new m.json --id i")
    assert machine("send m.json --id i go").codes == ["endless-loop"]
    assert machine("show m.json --id i").json["state"] == "a"


def counter(op, value, pointer="/n"):
    return {"when": [{"of": "instance", "pointer": pointer, "op": op, "value": value}]}


def adding(value, pointer="/n"):
    return {"apply": [{"pointer": pointer, "op": "add", "value": value}]}


@pytest.mark.parametrize(
    ("rows", "is_endless"),
    [
        ([counter("lt", 3)], True),
        ([counter("lt", 3) | adding(1, "/other")], True),
        ([counter("lt", 3) | adding(1)], False),
        ([counter("lt", 3) | adding(1), {}], True),
        ([counter("gt", 3) | {"dest": "a"}, adding(1)], False),
    ],
)
def test_check_finds_a_loop_that_its_guards_cannot_end(machine, rows, is_endless):
    automatic = ({"trigger": None, "always": True, "source": "b", **row} for row in rows)
    written({}, *automatic, {"source": "b", "dest": "a"})
    assert [reason["code"] for reason in machine("check m.json").json["reasons"]] == ["endless-loop"] * is_endless


def test_an_unfinished_proof_fails_and_its_command_finishes_it(cli):
    written({"trigger": "count", "dest": "a", **adding(1)}, counter("eq", 30))
    ran = cli("explore", "m.json", "--max-states", 10, "--data", '{"n": 1.0}', "--never", "a,b", "--json")
    assert (ran.exit_code, ran.codes) == (1, ["proof-unfinished"])
    further = cli(*ran.json["reasons"][0]["commands"][0]["argv"][1:], "--json")
    assert (further.exit_code, further.json["complete"]) == (0, True)


def test_a_sum_that_can_fall_is_followed_past_its_assertions(cli):
    written(
        {"dest": "a", **adding(10)},
        {"trigger": "less", "dest": "a", **adding(-9)},
        {"trigger": "end", **counter("eq", 1)},
    )
    assert len(cli("explore", "m.json", "--never", "b", "--json").json["violations"][0]["trace"]) == 3


def test_an_entry_reducer_that_raises_at_the_start_is_a_crash_that_names_it(machine):
    Path("crashing_chart.py").write_text(
        "from statemachines import *\ndef greet(data, event):\n    return 1 / 0\n"
        "M = Statechart('m', dict, states=[State('a', entry=greet)], transitions=[])"
    )
    ran = machine("new crashing_chart:M --id i")
    assert (ran.exit_code, ran.codes) == (3, ["crash"])
    assert "greet raised ZeroDivisionError" in ran.json["reasons"][0]["message"]


class TestDiff:
    @pytest.fixture(autouse=True)
    def orders(self, samples, machine):
        for id, events in {"new": "", "open": "place", "packed": "place pack", "gone": "place cancel"}.items():
            machine("new order.toml --id", id)
            for event in events.split():
                machine("send order.toml --id", id, event)

    def test_a_harmless_change_is_listed_and_passes(self, machine):
        ran = machine("diff order.toml", edited("order.toml", "value = 0", "value = 5"))
        assert (ran.exit_code, ran.json["live"], ran.json["instances"]) == (0, 3, [])
        old, new = (f"to paid if /amount > {n}" for n in (0, 5))
        assert ran.json["changes"] == [{"change": "changed", "subject": "pay from unpaid", "old": old, "new": new}]
        assert machine("diff order.toml order.toml").json["changes"] == []

    def test_each_instance_that_would_be_stuck_is_named(self, machine):
        new = edited(
            "order.toml",
            '"picking", dest = "packed"',
            '"picking", dest = "="',
            '"placed", dest = "cancelled"',
            '"cart", dest = "cancelled"',
        )
        ran = machine("diff order.toml", new)
        assert (ran.exit_code, ran.codes) == (1, ["stranded-instance"])
        assert ran.json["instances"] == [{"id": "open", "state": "unpaid, picking", "problem": "stranded"}]
        assert machine("diff new.toml new.toml").exit_code == 0

    def test_an_assertion_that_an_instance_can_never_meet_strands_it(self, machine):
        machine("new order.toml --id vip --data", '{"vip": true}')
        when = 'dest = "placed", when = [{ of = "instance", pointer = "/vip", op = "eq", value = true }]'
        ran = machine("diff order.toml", edited("order.toml", 'dest = "placed"', when))
        assert [each["id"] for each in ran.json["instances"]] == ["new"]

    def test_a_rename_fails_until_it_is_declared(self, machine):
        ran = machine("diff order.toml", edited("order.toml", '"picking"', '"fetching"'))
        assert (ran.exit_code, ran.codes, ran.json["instances"][0]["id"]) == (1, ["unreadable-instance"], "open")
        declared = 'version = 2\nrenames = [{ version = 2, from = "picking", to = "fetching" }]\nfinal ='
        assert (
            machine("diff order.toml", edited("order.toml", '"picking"', '"fetching"', "final =", declared)).exit_code
            == 0
        )
        assert machine("show new.toml --id open").json["active"] == ["unpaid", "fetching"]

    def test_another_name_loses_them_all_but_ended_ones_are_only_counted(self, machine):
        ran = machine("diff order.toml", edited("order.toml", '"order"', '"purchase"'))
        assert (len(ran.json["instances"]), ran.json["lost"]) == (3, 1)
        assert machine("diff order.toml", edited("order.toml", '"cancelled"', '"dropped"')).exit_code == 0


@pytest.mark.parametrize(
    ("edits", "problem"),
    [
        ((), None),
        (('"b"', '"c"', '"version": 1', '"version": 2'), "unreadable"),
        (('"b"', '"c"', '"version": 1', '"version": 2, "renames": [{"version": 2, "from": "b", "to": "c"}]'), None),
        (('"h"', '"renamed"'), "unreadable"),
        ((', {"name": "h", "history": "deep"}', "", '"h"', '"on"'), None),
        (('"source": "b", "dest": "a"', '"source": "b", "dest": "b"'), "stranded"),
        (('"trigger": "resume"', '"always": true'), "stranded"),
    ],
)
def test_diff_follows_what_an_instance_remembers_and_what_would_wake_it(machine, edits, problem):
    rows = ["go a b", "back b a", "pause on off", "resume off h", "end a ended"]
    on = {"name": "on", "children": ["a", "b", {"name": "h", "history": "deep"}]}
    rows = (dict(zip(("trigger", "source", "dest"), row.split(), strict=True)) for row in rows)
    written(*rows, states=[on, "off", "ended"], final=["ended"], version=1)
    machine("new m.json --id i"), machine("send m.json --id i go"), machine("send m.json --id i pause")
    ran = machine("diff m.json", edited(Path("m.json").absolute(), *edits))
    assert [each["problem"] for each in ran.json["instances"]] == [problem] * ran.exit_code == [problem] * bool(problem)


def test_diff_passes_no_instance_whose_search_was_cut_short(machine):
    rows = {}, {"trigger": "on", "source": "b", "dest": "c"}, {"trigger": "end", "source": "c", "dest": "ended"}
    written(*rows, states=[{"name": "all", "children": ["a", "b", "c"]}, "ended"], final=["ended"])
    machine("new m.json --id i")
    new = edited(Path("m.json").absolute(), '"end"', '"finish"')
    ran = machine("diff m.json --max-moves 2", new)
    assert (ran.exit_code, ran.codes, ran.json["instances"][0]["problem"]) == (1, ["undecided-instance"], "undecided")
    assert machine("diff m.json --max-moves 20", new).exit_code == 0
    assert machine("diff m.json m.json --max-moves 2").exit_code == 0


def test_two_modules_of_one_name_are_not_taken_for_each_other(machine, tmp_path):
    for state in "ab":
        (tmp_path / state).mkdir()
        source = f"from statemachines import Lifecycle\nM = Lifecycle('m', dict, initial='{state}', transitions=[])"
        (tmp_path / state / "deployed.py").write_text(source)
    old, new = (f"{tmp_path / state}/deployed.py:M" for state in "ab")
    machine("new --id i", old)
    assert machine("diff", old, new).codes == ["unreadable-instance"]


def test_a_route_goes_through_regions_and_completions_and_uses_what_history_remembers(machine):
    machine("new order.toml --id o")
    steps = machine("route order.toml --id o --to shipped").json["steps"]
    assert [(step["event"], step["guards"]) for step in steps] == [
        ("place", []),
        ("pack", []),
        ("pay", ["/amount > 0"]),
    ]
    assert machine("route order.toml --id o --to cart").json["steps"] == []
    machine("send order.toml --id o place")
    assert machine("route order.toml --id o --to cart").codes == ["no-route"]
    assert machine("route order.toml --id o --to nowhere").exit_code == 2
    machine("new washer.toml --id w")
    for event in "next", "next", "open":
        machine("send washer.toml --id w", event)
    assert [step["event"] for step in machine("route washer.toml --id w --to finished").json["steps"]] == [
        "shut",
        "next",
    ]


def test_a_route_tells_which_guards_object_now_and_which_must_fail(machine):
    (short,), (long,) = (route(ARTICLE, ARTICLE.start(Article(words)), Phase.PUBLISHED) for words in (1, 300))
    assert (short.guards, [reason.code for reason in short.unmet], long.unmet) == (("long_enough",), ["too-short"], ())
    machine("new upload.toml --id u")
    assert machine("route upload.toml --id u --to waiting").json["steps"][0]["unless"] == ["instance /tries >= 3"]


def test_a_route_among_twenty_regions_looks_only_at_the_one_that_matters():
    chart, _ = wide()
    assert [leg.event for leg in route(chart, chart.start(0), "r7s9")] == ["turn7"] * 9


def test_a_search_past_its_limit_is_refused(monkeypatch):
    monkeypatch.setattr("statemachines.kernel.routes.MAX_MOVES", 30)
    chart, _ = wide()
    with pytest.raises(Refused, match="route-too-far"):
        route(chart, chart.start(0), "r7s9")


def test_a_broken_promise_comes_with_its_shortest_trace(cli):
    ran = cli("explore", "player.toml", "--never", "muted,dark", "--out", "trace.mmd", "--json")
    assert (ran.exit_code, [step["move"] for step in ran.json["violations"][0]["trace"]]) == (
        1,
        ["power {}", "sneak {}"],
    )
    assert Path("trace.mmd").exists()
    assert cli("explore", "player.toml", "--never", "muted,idle", "--reachable", "dark").exit_code == 0
    assert cli("explore", "order.toml", "--reachable", "cart").exit_code == 1
    assert (
        cli(
            "explore", edited("crossing.toml", 'trigger = "clear", source = "red"', 'trigger = "go", source = "red"')
        ).exit_code
        == 1
    )
    assert [cli("explore", "player.toml", "--never", names).exit_code for names in ("muted,typo", "resume")] == [2, 2]


def test_the_explorer_finds_data_that_meets_every_assertion_at_once(cli):
    between = [{"pointer": "/a/n", "op": "gt", "value": 1}, {"pointer": "/a/n", "op": "lt", "value": 2}]
    written({"when": [*between, {"pointer": "/s", "op": "ne", "value": "x"}]})
    assert cli("explore", "m.json", "--never", "b").exit_code == 1
    written({"when": [*between, {"pointer": "/a/n", "op": "eq", "value": 3}]})
    assert cli("explore", "m.json", "--never", "b").exit_code == 0
    copied = {"dest": "a", "trigger": "set", "apply": [{"pointer": "/k", "op": "set", "from": "/n"}]}
    written(copied, {"when": [{"of": "instance", "pointer": "/k", "op": "eq", "value": "open sesame"}]})
    assert cli("explore", "m.json", "--never", "b").exit_code == 1


def test_a_sum_that_decides_something_is_explored_only_with_given_amounts(cli):
    pay = {"trigger": "pay", "dest": "c", "apply": [{"pointer": "/total", "op": "add", "from": "/n"}]}
    exactly = {"source": "c", "when": [{"of": "instance", "pointer": "/total", "op": "eq", "value": 7}]}
    written(pay, states=("a", "b", "c"))
    assert cli("explore", "m.json", "--never", "b").exit_code == 0
    written(pay, exactly, states=("a", "b", "c"))
    assert cli("explore", "m.json", "--never", "b").exit_code == 2
    assert cli("explore", "m.json", "--never", "b", "--event", 'pay={"n": 7}').exit_code == 1


def held(pointer, op, value, of="instance"):
    return {"of": of, "pointer": pointer, "op": op, "value": value}


def copying(pointer, **row):
    return {"trigger": "put", "dest": "c", "apply": [{"pointer": pointer, "op": "set", "from": "/n"}], **row}


@pytest.mark.parametrize(
    "rows",
    [
        [{"when": [held("/n", "gt", 1e300, "event")]}],
        [{"when": [held("/n", "lt", -1e300, "event")]}],
        [{"when": [held("", "ne", {}, "event")]}],
        [{"when": [held("/a", "ne", {"x": 1}, "event"), held("/a/x", "eq", 1, "event")]}],
        [copying("/box/k"), {"source": "c", "when": [held("/box", "eq", {"k": 7})]}],
    ],
)
def test_made_up_data_reaches_each_region_that_an_assertion_marks_off(cli, rows):
    written(*rows, states=("a", "b", "c"))
    assert cli("explore", "m.json", "--never", "b", "--json").codes == ["promise-broken"]


def test_a_value_that_starts_a_sum_must_be_given(cli):
    step = {"trigger": "step", "source": "c", "dest": "d", "apply": [{"pointer": "/k", "op": "add", "value": 5}]}
    written(copying("/k"), step, {"source": "d", "when": [held("/k", "eq", 50)]}, states=[*"abcd"])
    assert cli("explore", "m.json", "--never", "b").exit_code == 2
    assert cli("explore", "m.json", "--never", "b", "--event", 'put={"n": 45}').exit_code == 1
    assert "with your data for put" in str(cli("explore", "m.json", "--event", "put", "--json").json["scenarios"])


@pytest.mark.parametrize("more", [{}, {"apply": [{"pointer": "/left", "op": "add", "value": -1}]}])
def test_first_data_that_decides_something_must_be_given(cli, more):
    row = {"when": [held("/left", "gt", 0)], **more}
    written(row)
    exits = [cli("explore", "m.json", "--never", "b", *data).exit_code for data in ([], ["--data", '{"left": 1}'])]
    assert (exits, cli("explore", "m.json", "--never", "b", "--data", "{}").exit_code) == ([2, 1], 0)
    written(row, {"trigger": "empty", "dest": "a", "apply": [{"pointer": "/left", "op": "set", "value": 0}]})
    assert cli("explore", "m.json", "--never", "b").exit_code == 0


def test_a_sum_that_nothing_reads_can_still_refuse(cli):
    written({"apply": [{"pointer": "/tries", "op": "add", "value": 1}]}, final=["b"])
    assert [cli("explore", "m.json", "--data", json.dumps({"tries": n})).exit_code for n in (3, "3")] == [0, 1]


def test_an_events_defaults_do_not_stand_for_all_that_a_guard_may_read(cli, tmp_path):
    (tmp_path / "tipping.py").write_text(
        "from attrs import frozen\nfrom statemachines import Lifecycle, Reason, on\n"
        "@frozen\nclass Tip:\n    cents: int = 0\n"
        "big = lambda _, tip: None if tip.cents > 9 else Reason('small', 'it is small')\n"
        "READ = Lifecycle('m', dict, initial='a', transitions=[on(Tip, 'a', 'b', guards=[big])])\n"
        "UNREAD = Lifecycle('m', dict, initial='a', final=['b'], transitions=[on(Tip, 'a', 'b')])\n"
    )
    words = "explore", f"{tmp_path}/tipping.py:READ", "--never", "b"
    assert [cli(*words, *more).exit_code for more in ([], ["--event", 'Tip={"cents": 10}'])] == [2, 1]
    assert cli("explore", f"{tmp_path}/tipping.py:UNREAD").exit_code == 0


def test_a_python_machine_is_explored_with_the_events_that_are_given(cli):
    words = "explore", "tests.kernel.samples:ARTICLE", "--data", '{"words": 1}', "--json"
    assert [reason["message"] for reason in cli(*words).json["reasons"]] == ["Edit: needs data", "Publish: needs data"]
    assert cli(*words, "--event", 'Edit={"words": 300}', "--event", 'Publish={"by": "me"}').json["states"] == 3


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("machine send order.toml --id ", "plain,o1"),
        ("machine send order.toml --id o1 ", "plain,place"),
        ("machine send order.toml pa", "plain,pay plain,pack"),
        ("machine list order.toml --state pi", "plain,picking"),
        ("diagram order.toml --id o", "plain,o1"),
        ("machine send ord", "file,ord"),
        ("diagram disp", "plain,dispatch"),
        ("machine new order.toml --data ", "file,"),
        ("task init --intake ", "file,"),
        ("task inspect --id ", ""),
        ("machine send gone.toml --id ", ""),
    ],
)
def test_a_shell_is_offered_ids_events_and_files(cli, machine, monkeypatch, capsys, line, offered):
    machine("new order.toml --id o1")
    asked = {
        "_STATEMACHINES_COMPLETE": "bash_complete",
        "COMP_WORDS": f"statemachines {line}",
        "COMP_CWORD": str(line.count(" ") + 1),
    }
    for name, value in asked.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        cli()
    assert capsys.readouterr().out.split() == offered.split()
