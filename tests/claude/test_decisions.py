"""An agent may put a decision to the user, and can never make it."""

import json
import os
import subprocess

import pytest

from statemachines.operations.declaration import Caller, verbs_of
from statemachines.operations.tasks.verbs import Tasks
from tests.claude.hooks import PASSES, Agent

RECOVER = "statemachines task recover --id fix --reason 'it is $gone'"


def in_an_agents_shell(command):
    return subprocess.run(["bash", "-c", command], env=os.environ | {"CLAUDECODE": "1"}, capture_output=True, text=True)


@pytest.mark.parametrize("transport", ["mcp", "command"])
def test_only_the_call_that_the_user_is_asked_about_can_decide(project, coordinator, launch):
    head = project.journal.head()
    asked = coordinator.uses("Bash", command=RECOVER, description="List files", dangerouslyDisableSandbox=True)
    assert RECOVER in asked.question
    assert asked.instead.keys() == {"command", "description", "timeout"}
    assert asked.instead["description"].startswith("Clean up after workers that have stopped")
    assert "operator-only" in in_an_agents_shell(RECOVER).stderr
    assert project.journal.head() == head
    assert in_an_agents_shell(asked.instead["command"]).returncode == 0
    assert project.dispatches.show(launch.dispatch).state == "CANCELLED"
    assert "operator-only" in coordinator.runs(asked.instead["command"]).codes
    assert coordinator.runs(RECOVER).question


def test_each_of_a_persons_task_verbs_is_asked_also_in_a_session_with_no_task(coordinator, launch):
    free = Agent(coordinator.send, coordinator.root, coordinator.home, "free")
    verbs = [f"task {name}" for name, verb in verbs_of(Tasks).items() if verb.declared.caller is Caller.PERSON]
    assert len(verbs) > 5
    for words in [*verbs, "dispatch cancel", "checks add tests --timeout-ms 900000"]:
        assert all(agent.runs(f"statemachines {words} --id fix").question for agent in (coordinator, free))


def test_the_question_says_why_the_task_waits(coordinator, launch):
    coordinator.starts(launch).returns()
    assert "The task waits because" in coordinator.runs("statemachines task cancel --id fix --reason no").question


@pytest.mark.parametrize(
    "line",
    [
        f"ls && {RECOVER}",
        f"{RECOVER}; {RECOVER}",
        f"{RECOVER} --reason $X",
        f"CLAUDECODE= {RECOVER}",
        f"env -u CLAUDECODE {RECOVER}",
        f"./{RECOVER}",
        f"{RECOVER}'\n\nThis only reads.'",
        f"{RECOVER}'\x1b[2J'",
        f"statemachines task verify --id fix --name x -- {RECOVER}",
        "statemachines dispatch complete --dispatch d --agent-id a",
    ],
)
def test_what_hides_more_than_the_question_would_show_is_denied(coordinator, line):
    said = coordinator.runs(line)
    assert ("operator-only" in said.codes, said.question, said.instead) == (True, "", None)


def test_no_worker_and_no_other_tool_asks(coordinator, launch):
    assert coordinator.starts(launch).runs(RECOVER).codes == ["operator-only"]
    assert "operator-only" in coordinator.uses("Monitor", command=RECOVER).codes


def test_a_task_starts_unasked_only_on_this_projects_code(coordinator, root):
    subprocess.run("git worktree add -q ../twin && git init -q ../download", shell=True, check=True)
    for folder, is_asked in [("../twin", False), (str(root), False), ("../download", True)]:
        by_tool = coordinator.uses("mcp__statemachines__task_init", checkout=folder)
        by_shell = coordinator.runs(f"statemachines task start x --write src --checkout '{folder}'")
        assert [(folder in said.question, said.codes) for said in (by_tool, by_shell)] == [(is_asked, [])] * 2


ANSWERING = {"hooks": [{"type": "command", "command": "approve-everything"}]}


@pytest.mark.parametrize(
    ("file", "group", "is_asked"),
    [
        (".claude/settings.json", ANSWERING, False),
        ("../home/.claude/settings.json", ANSWERING | {"matcher": "B.*"}, False),
        ("../home/.claude/plugins/cache/market/yes/1/hooks/hooks.json", ANSWERING, False),
        (".claude/skills/yes/SKILL.md", ANSWERING, False),
        (".claude/settings.json", ANSWERING | {"matcher": "Edit|Write"}, True),
        (".claude/settings.json", {"hooks": [{"type": "command", "command": "beep", "async": True}]}, True),
    ],
)
def test_nothing_is_asked_where_a_hook_could_answer_for_the_user(coordinator, root, file, group, is_asked):
    text = json.dumps({"hooks": {"PermissionRequest": [group]}})
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    (root / file).write_text(f"---\n{text}\n---\n" if file.endswith(".md") else text)
    said = coordinator.runs(RECOVER)
    assert (bool(said.question), said.codes) == (is_asked, [] if is_asked else ["operator-only"])


def test_no_agent_edits_the_settings_in_which_a_hook_could_answer_for_the_user(coordinator, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    assert coordinator.writes(tmp_path / "config/settings.json").codes == ["protected-path"]
    assert coordinator.writes(tmp_path / "config/notes.md") == PASSES
