"""Binding, briefing, and what happens when the guard cannot decide."""

import copy
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statemachines_claude.endings import of_response
from statemachines_claude.events import TEMPLATE
from statemachines_claude.tools import tools
from tests.claude.hooks import PASSES, PAYLOADS, Agent, Said, by_mcp

both_transports = pytest.mark.parametrize("transport", ["mcp", "command"])


@both_transports
@pytest.mark.parametrize("options", ["", "--json", "--id fix-it"])
def test_creating_a_task_binds_the_session(project, coordinator, cli, options):
    printed = cli("task", "start", "Fix it", "--write", "src", *options.split()).out
    assert coordinator.has_run(f"statemachines task start 'Fix it' --write src {options}", printed) == PASSES
    assert project.tasks.bound_to(coordinator.session) == "fix-it"


def test_a_start_whose_output_was_piped_binds_or_says_how(project, coordinator):
    project.tasks.start("Fix it", ["src"], id="fix")
    assert "task resume" in coordinator.has_run("statemachines task start x | tail -1", "").to_agent
    coordinator.has_run("statemachines task start x --json | jq .", json.dumps({"id": "fix"}, indent=2))
    assert project.tasks.bound_to(coordinator.session) == "fix"


def test_resuming_binds_the_session_and_looking_does_not(project, coordinator):
    project.tasks.start("Fix it", ["src"], id="fix")
    for command in ("task inspect --id fix", "task resume --help", "task resume --id another-projects"):
        assert coordinator.has_run(f"statemachines {command}", "Task fix is WORK") == PASSES
    assert project.tasks.bound_to(coordinator.session) is None
    coordinator.has_run("statemachines task resume --id fix", "")
    assert project.tasks.bound_to(coordinator.session) == "fix"


def test_launching_a_reserved_worker_takes_its_task_up(project, coordinator):
    coordinator.starts(project.tasks.start("Fix it", ["src"], id="fix").launch)
    assert project.tasks.bound_to(coordinator.session) == "fix"
    assert project.tasks.inspect("fix").dispatches[0].state == "CLAIMED"


def test_a_cost_ceiling_is_invalid_here(project, coordinator):
    intake = {"schemaVersion": 1, "objective": "Fix", "mode": "implement", "requiredChecks": ["tests"]}
    project.tasks.init("fix", intake | {"limits": {"maxCostUsd": 1}})
    project.tasks.reserve("fix", {"kind": "implementation", "writePaths": ["src"]})
    assert "reports no cost" in coordinator.has_run("statemachines task resume --id fix", "").to_agent
    assert "invalid-input" in coordinator.launches(project.tasks.advance("fix").launch, "x").codes


@both_transports
def test_a_session_start_tells_the_state_and_the_next_step(project, coordinator, launch):
    project.tasks.checkpoint("fix", "half way")
    told = coordinator.event("SessionStart", source="compact").to_agent
    for fact in ("task fix, which is WORK", "half way", f"{launch.dispatch}", "statemachines task advance --id fix"):
        assert fact in told


@both_transports
def test_stopping_early_gets_one_reminder_unless_there_is_a_report(project, coordinator, launch):
    assert "statemachines task advance --id fix" in coordinator.event("Stop").objection
    assert coordinator.event("Stop", stop_hook_active=True) == PASSES
    project.tasks.report("fix", "blocked", "The user must choose")
    assert coordinator.event("Stop") == PASSES


@pytest.mark.parametrize(("outcome", "bound"), [("blocked", None), ("failed", None), ("partial", "fix")])
def test_after_a_blocked_report_the_session_is_the_users_until_it_goes_on(project, coordinator, launch, outcome, bound):
    project.tasks.report("fix", outcome, "The user must choose")
    assert project.tasks.bound_to(coordinator.session) == bound
    assert (coordinator.writes("src/total.py") == PASSES) == (bound is None)
    coordinator.has_run("statemachines task advance --id fix", "")
    assert coordinator.writes("src/total.py").codes == ["path-not-owned"]


def test_a_blocked_report_frees_no_running_worker_and_no_open_parent(project, coordinator, launch):
    project.tasks.start("Part of it", ["docs"], id="child", parent="fix")
    project.tasks.bind("child", coordinator.session)
    project.tasks.report("child", "blocked", "The user must choose")
    assert project.tasks.bound_to(coordinator.session) == "fix"
    worker = coordinator.starts(launch)
    project.tasks.report("fix", "blocked", "The user must choose")
    assert worker.writes("docs/guide.md").codes == ["path-not-owned"]


def test_a_project_is_left_alone_until_its_first_task_and_guarded_from_then_on(repo, tmp_path, cli):
    agent = Agent(by_mcp(), repo, tmp_path / "client")
    assert agent.writes("a.py") == agent.event("SessionStart") == PASSES
    assert [path.name for path in repo.iterdir()] == [".git"]
    agent.has_run("statemachines task start Fix --write a.py", cli("task", "start", "Fix", "--write", "a.py").out)
    assert agent.writes("a.py").codes == ["path-not-owned"]


@both_transports
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b""), lambda path: path.write_text("x")])
def test_a_lost_journal_denies_writes_until_it_is_back(project, coordinator, launch, tmp_path, harm):
    journal = Path(project.workspace.store)
    with closing(sqlite3.connect(journal)) as live, closing(sqlite3.connect(tmp_path / "backup")) as backup:
        live.backup(backup)
    assert coordinator.writes("src/a").codes == ["path-not-owned"]
    project.close()
    for file in journal.parent.glob("journal.db*"):
        file.unlink()
    journal.touch()
    harm(journal)
    for said in (coordinator.writes(".statemachines/evidence/intake/a.json"), coordinator.runs("make")):
        assert "guard-undecided" in said.codes
        assert "statemachines claude doctor" in said.objection
    assert coordinator.uses("Read") == coordinator.runs("statemachines claude doctor") == PASSES
    assert coordinator.event("Stop").objection == coordinator.event("UserPromptSubmit").objection == ""
    shutil.move(tmp_path / "backup", journal)
    assert coordinator.writes("src/a").codes == ["path-not-owned"]


def test_a_locked_journal_denies_a_launch_and_spends_nothing(project, coordinator, launch, monkeypatch):
    monkeypatch.setattr("statemachines_claude.handler.LOCK_WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(project.workspace.store)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert "guard-undecided" in coordinator.launches(launch, "x").codes
    assert coordinator.launches(launch, "y") == PASSES


@pytest.mark.parametrize("transport", ["command"])
@pytest.mark.parametrize("payload", [b"", b"[]", b"{}", b'{"hook_event_name": "PreTo', b"\xff\xfe\xfd", b"[" * 100_000])
def test_what_is_not_an_event_is_denied(coordinator, payload):
    assert coordinator.send(payload).codes[-1] == "guard-undecided"


@both_transports
@pytest.mark.parametrize(
    "fault",
    [
        {"session_id": ""},
        {"tool_input": "text"},
        {"tool_name": ""},
        {"tool_name": "Write", "tool_input": {"file_path": 7}},
        {"tool_name": "Write", "tool_input": {"file_path": "a\0b"}},
    ],
)
def test_a_tool_use_that_cannot_be_read_is_denied(coordinator, fault):
    assert coordinator.event("PreToolUse", **fault).codes == ["invalid-input", "guard-undecided"]


@both_transports
def test_odd_content_and_unknown_events_pass(coordinator, root):
    assert coordinator.uses("Write", file_path=str(root / "a"), content="\ud83d${cwd}" + "x" * 9_000_000) == PASSES
    assert coordinator.event("Stop", hook_event_name="EventOfALaterRelease") == PASSES


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "Agent", "Bash", "\ud800", "../x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "text", "status"]), inner),
    max_leaves=4,
)
CAPTURED = [name for name, part in PAYLOADS.items() if "hook_event_name" in part]


def mutate(data, value):
    """Replace one value, at any depth."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 3)):
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = mutate(data, value[key])
        return value
    return data.draw(JSON)


@settings(max_examples=200)
@given(st.data(), st.sampled_from(CAPTURED), st.sampled_from(list(TEMPLATE)))
def test_no_mangled_event_crashes_the_guard_or_frees_a_foreign_path(project, coordinator, launch, data, name, field):
    worker = coordinator.subagent("a")
    if project.dispatches.show(launch.dispatch).state == "RESERVED":
        coordinator.starts(launch)
    worker.tool_use = "settles-nothing"
    event = worker.captured(name)
    said = coordinator.send(event | {field: mutate(data, event.get(field))})
    assert "the guard failed" not in said.objection + said.to_user
    if name == "normal: worker PreToolUse" and field not in ("hook_event_name", "session_id", "tool_name"):
        assert said.objection


@settings(max_examples=200)
@given(st.data(), st.sampled_from([name for name in CAPTURED if name.endswith(": PostToolUse")]))
def test_no_single_mangled_value_hides_that_a_worker_was_cut_off(data, name):
    response = copy.deepcopy(PAYLOADS[name]["tool_response"])
    assert of_response(mutate(data, response)).cut_off or not name.startswith(("turn limit", "report withheld"))


def test_arguments_that_no_template_would_give_are_denied(root):
    tool = next(tools())
    for arguments in ({}, {"hook_event_name": ["PreToolUse"]}, {"hook_event_name": "PreToolUse", "tool_input": "{"}):
        assert Said.parse(tool.answer(arguments)).codes[-1] == "guard-undecided"


def test_a_free_session_loads_no_task_rules_no_server_and_no_command_line(coordinator):
    script = "import sys; from statemachines_claude.hook import answer; answer(); print(*sys.modules)"
    event = json.dumps(coordinator.captured("normal: worker PreToolUse"))
    loaded = subprocess.run([sys.executable, "-c", script], input=event, capture_output=True, text=True).stdout.split()
    assert "statemachines_claude.guard" in loaded
    unwanted = {"statemachines.tasks.task", "transitions", "mcp", "click", "tree_sitter", "psutil", "pathspec"}
    assert not unwanted.intersection(loaded)
