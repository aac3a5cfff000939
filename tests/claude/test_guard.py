"""Which tools and paths each agent may use."""

import json
import subprocess
import sys

import pytest

from tests.claude import shop
from tests.claude.hooks import PASSES, Agent

AUDIT = {
    "schemaVersion": 1,
    "objective": "Look it over",
    "mode": "audit",
    "analysisArtifacts": [".statemachines/evidence/analysis/found.md", "found.md"],
    "acceptance": [{"id": "read", "description": "All is read"}],
}
PROTECTED = [
    ".statemachines/execution.json",
    ".statemachines/project.json",
    ".statemachines/evidence/tasks/fix/report.md",
    ".statemachines/evidence/handoffs/another.md",
    ".statemachines/evidence/intake/../../project.json",
    ".STATEMACHINES/project.json",
    ".git/statemachines/journal.db",
    ".git/statemachines/journal.db-wal",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/agents/nccgs-adversarial-reviewer.md",
    ".claude/skills/statemachines/SKILL.md",
    ".mcp.json",
    "../another-worktree/.statemachines/project.json",
]


@pytest.fixture
def implementer(coordinator, launch):
    return coordinator.starts(launch)


@pytest.fixture
def reviewer(project, root, coordinator, implementer):
    (root / "src/total.py").write_text(shop.FIXED)
    implementer.returns()
    return coordinator.starts(project.tasks.advance("fix").launch, "reviewer")


@pytest.fixture
def analyst(project, coordinator):
    project.tasks.init("look", AUDIT)
    return coordinator.starts(project.tasks.advance("look").launch)


def verdicts(ask, cases):
    return {case: ask(case).codes for case in cases}


def each(cases, *codes):
    return {case: list(codes) for case in cases}


def test_a_free_session_works_as_usual(coordinator, project):
    project.tasks.start("Another session's task", ["src"])
    head = project.journal.head()
    for agent in (coordinator, coordinator.subagent("helper")):
        assert agent.writes("src/total.py") == agent.writes(".claude/agents/mine.md") == PASSES
        assert agent.runs("make | tee log") == agent.uses("mcp__db__drop") == agent.uses("SendMessage") == PASSES
        assert agent.uses("Agent", prompt="Help.") == PASSES
    assert coordinator.event("SessionStart") == coordinator.event("Stop") == PASSES
    assert project.journal.head() == head


@pytest.mark.parametrize("transport", ["mcp", "command"])
def test_no_agent_edits_what_is_protected(coordinator, project):
    assert verdicts(coordinator.writes, PROTECTED) == each(PROTECTED, "protected-path")
    owns_everything = coordinator.starts(project.tasks.start("Anything", ["."]).launch)
    assert verdicts(coordinator.writes, PROTECTED) == each(PROTECTED, "protected-path")
    assert verdicts(owns_everything.writes, PROTECTED) == each(PROTECTED, "protected-path")
    assert owns_everything.writes("docs/guide.md") == PASSES
    assert owns_everything.writes(".git/config").codes == ["path-not-owned"]


def test_a_session_that_an_orchestrator_runs_as_a_worker_writes_its_own_handoff(coordinator, project):
    mine, other = (project.tasks.start("Fix it", [folder]).launch for folder in ("src", "docs"))
    project.dispatches.claim(mine.dispatch, coordinator.session, "by-hand")
    project.dispatches.claim(other.dispatch, "another-session", "by-hand")
    assert coordinator.writes(shop.handoff_of(mine.prompt)[0]) == PASSES
    assert coordinator.writes(shop.handoff_of(other.prompt)[0]).codes == ["protected-path"]
    project.dispatches.complete(mine.dispatch, "me")
    assert coordinator.writes(shop.handoff_of(mine.prompt)[0]).codes == ["protected-path"]


def test_links_lead_nowhere_protected(coordinator, root, tmp_path):
    (root / "shortcut").symlink_to(".statemachines")
    (root / ".statemachines/evidence/intake").symlink_to("..")
    (root / ".mcp.json").symlink_to(tmp_path / "dotfile.json")
    paths = ["shortcut/project.json", ".statemachines/evidence/intake/project.json", tmp_path / "dotfile.json"]
    assert verdicts(coordinator.writes, paths) == each(paths, "protected-path")


def test_a_journal_that_is_kept_elsewhere_is_protected(coordinator, root, cli):
    assert coordinator.writes("data/tasks.db") == PASSES
    (root / ".statemachines/project.json").write_text('{"store": "data/tasks.db"}')
    cli("init")
    assert coordinator.writes("data/tasks.db").codes == ["protected-path"]
    assert coordinator.writes("data/other.db") == PASSES


def test_the_coordinator_writes_its_own_files_and_no_source(coordinator, launch, implementer):
    own = [".statemachines/evidence/intake/a.json", ".statemachines/evidence/requests/a.json"]
    notes = [coordinator.home / "plans/plan.md", coordinator.home / "projects/shop/memory/MEMORY.md"]
    assert verdicts(coordinator.writes, own + notes) == each(own + notes)
    assert verdicts(implementer.writes, own) == each(own, "protected-path")
    others = ["src/total.py", "../elsewhere.txt", implementer.file("meta.json")]
    assert verdicts(coordinator.writes, others) == each(others, "path-not-owned")
    assert coordinator.writes(shop.handoff_of(launch.prompt)[0]).codes == ["protected-path"]


@pytest.mark.parametrize("transport", ["mcp", "command"])
def test_each_edit_tool_is_held_to_the_workers_paths(implementer, root):
    keys = {"Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path"}
    owned = ["src/total.py", "src/new/deep é.py", "docs/../src/a"]
    foreign = ["src2/a", "SRC/a", "docs/guide.md", "src/link/guide.md", "src/../docs/a", "src\\a", "../src/a"]
    for tool, key in keys.items():
        said = verdicts(lambda path: implementer.uses(tool, **{key: str(root / path)}), owned + foreign)  # noqa: B023
        assert said == each(owned) | each(foreign, "path-not-owned")


def test_a_handoff_that_is_a_link_opens_no_door(implementer, launch, root):
    handoff = root / shop.handoff_of(launch.prompt)[0]
    assert implementer.writes(handoff) == PASSES
    handoff.parent.mkdir(exist_ok=True)
    handoff.symlink_to(root / "docs/guide.md")
    assert implementer.writes(handoff).codes == ["path-not-owned"]


def test_a_reviewer_writes_only_its_handoff(reviewer, launch):
    assert reviewer.writes("src/total.py").codes == ["path-not-owned"]
    assert reviewer.writes(shop.handoff_of(launch.prompt)[0]).codes == ["protected-path"]
    reviewer.hands_off()


def test_an_analyst_writes_only_what_is_declared(analyst, coordinator):
    declared = AUDIT["analysisArtifacts"]
    assert verdicts(analyst.writes, declared) == each(declared)
    assert [coordinator.writes(path).codes for path in declared] == [["protected-path"], ["path-not-owned"]]
    assert analyst.writes("src/total.py").codes == ["path-not-owned"]


def test_a_worker_is_held_to_its_own_worktree(project, coordinator, launch, tmp_path):
    subprocess.run(["git", "worktree", "add", "-q", tmp_path / "side"], check=True)
    child = project.tasks.start("On the side", ["src"], parent="fix", checkout=tmp_path / "side")
    worker = coordinator.starts(child.launch)
    assert worker.writes(tmp_path / "side/src/total.py") == PASSES
    assert worker.writes("src/total.py").codes == ["path-not-owned"]
    worker.hands_off()


def test_the_servers_tools_start_no_task_for_a_session_that_has_moved(coordinator, root, tmp_path):
    subprocess.run(["git", "worktree", "add", "-q", tmp_path / "side"], check=True)
    starting = {"tool_name": "mcp__statemachines__task_start", "tool_input": {}}
    assert coordinator.event("PreToolUse", **starting, cwd=str(root / "src")) == PASSES
    assert coordinator.event("PreToolUse", **starting, cwd=str(tmp_path / "side")).codes == ["tool-not-allowed"]


def test_an_implementer_has_a_free_shell_and_unknown_tools(implementer):
    assert implementer.runs("make | tee log") == implementer.uses("mcp__db__query") == PASSES
    assert implementer.runs("statemachines task verify --id fix --name tests | tail") == PASSES
    assert implementer.runs("make && statemachines task advance --id fix").codes == ["tool-not-allowed"]
    assert implementer.uses("mcp__statemachines__task_advance", id="fix").codes == ["tool-not-allowed"]


@pytest.mark.parametrize("role", ["coordinator", "reviewer", "analyst"])
def test_everyone_else_only_reads_plans_and_calls_on_us(request, role):
    if role == "coordinator":
        request.getfixturevalue("launch")
    agent = request.getfixturevalue(role)
    harmless = ["Read", "Grep", "TodoWrite", "ToolSearch", "SubagentHandback", "mcp__statemachines__task_diff"]
    unknown = ["mcp__db__query", "Monitor", "PowerShell", "ToolOfALaterRelease"]
    assert verdicts(agent.uses, harmless + unknown) == each(harmless) | each(unknown, "tool-not-allowed")
    composed = ["make", "statemachines task list | tee log", "cd / && ls", "statemachines diagram src/total.py:TOTAL"]
    assert verdicts(agent.runs, composed) == each(composed, "tool-not-allowed")
    assert agent.runs("statemachines task list --json | head -3") == agent.runs("git status && ls src") == PASSES


def test_a_project_names_the_mcp_tools_that_every_role_may_use(coordinator, reviewer, root):
    names = ["mcp__docs__search", "mcp__tracker__get_*", "Monitor", "mcp__statemachines__*"]
    (root / ".statemachines/project.json").write_text(json.dumps({"allowedTools": names}))
    allowed, others = ["mcp__docs__search", "mcp__tracker__get_issue"], ["mcp__docs__search_and_drop", "Monitor"]
    for agent in (coordinator, reviewer):
        assert verdicts(agent.uses, allowed + others) == each(allowed) | each(others, "tool-not-allowed")
    assert coordinator.subagent("explorer").uses("mcp__docs__search") == PASSES
    assert reviewer.uses("mcp__statemachines__task_advance", id="fix").codes == ["tool-not-allowed"]


def test_the_clients_own_readers_need_no_dispatch_and_only_read(project, coordinator, launch):
    head = project.journal.head()
    assert coordinator.uses("Agent", subagent_type="Explore", prompt="Find it.", model="haiku") == PASSES
    named = coordinator.uses("Agent", subagent_type="Plan", prompt="Plan it.", name="mate", isolation="remote")
    assert named.instead == {"subagent_type": "Plan", "prompt": "Plan it."}
    explorer = coordinator.subagent("explorer")
    assert explorer.runs("grep -rn TOTAL src | head") == PASSES
    assert "worker-unknown" in explorer.runs("touch src/a").codes
    assert explorer.writes("src/a").codes == ["worker-unknown"]
    assert "dispatch-required" in explorer.uses("Agent", subagent_type="Explore", prompt="More.").codes
    assert project.journal.head() == head


def test_an_output_path_is_an_edit(coordinator, launch):
    exporting = "statemachines task export-external --id fix --out"
    assert coordinator.runs(f"{exporting} .statemachines/evidence/external/requests/a.json") == PASSES
    assert coordinator.runs(f"{exporting}=src/a.json").codes == ["path-not-owned"]
    assert coordinator.runs("statemachines diagram task --out src/total.py").codes == ["path-not-owned"]
    assert coordinator.runs("statemachines journal export --out .mcp.json").codes == ["protected-path"]


def test_two_dashes_as_a_value_hide_nothing(coordinator, launch):
    assert coordinator.runs("statemachines diagram task --format -- --out src/a").codes == ["path-not-owned"]


@pytest.mark.parametrize("linked", [".statemachines", ".statemachines/evidence"])
def test_our_folder_may_be_a_link(coordinator, launch, root, tmp_path, linked):
    (root / linked).rename(tmp_path / "moved")
    (root / linked).symlink_to(tmp_path / "moved")
    worker = coordinator.starts(launch)
    worker.hands_off()
    assert worker.writes(".statemachines/evidence/handoffs/another.md").codes == ["protected-path"]


def test_checks_are_run_by_no_reviewer(reviewer, coordinator):
    verifying = "statemachines task verify --id fix --name tests -- pytest"
    assert reviewer.runs(verifying).codes == ["tool-not-allowed"]
    assert coordinator.runs(verifying) == PASSES


def test_nobody_runs_checks_on_an_audit(analyst, coordinator):
    for agent in (analyst, coordinator):
        assert agent.runs("statemachines task verify --id look --name x -- ls").codes == ["tool-not-allowed"]
        assert agent.uses("mcp__statemachines__task_verify", id="look").codes == ["tool-not-allowed"]


def test_operators_commands_that_are_no_plain_decision_are_denied_to_everyone(coordinator, implementer):
    free = Agent(coordinator.send, coordinator.root, coordinator.home, "free")
    verbs = ["import-external --file f", "extend-review --request=-", "record --stage acceptance --evidence f"]
    others = ["init", "dispatch claim", "journal import", "claude uninstall", "claude hook", "codex run", "mcp"]
    commands = [f"statemachines {words} --id fix" for words in [*others, *(f"task {verb}" for verb in verbs)]]
    for agent in (coordinator, implementer, free):
        assert verdicts(agent.runs, commands) == each(commands, "operator-only")
        assert agent.uses("mcp__statemachines__claude_hook").codes == ["operator-only"]
    smuggled = [sys.executable, "-m", "statemachines", "task", "cancel"]
    assert coordinator.uses("mcp__statemachines__task_verify", id="fix", command=smuggled).codes == ["operator-only"]


def test_no_other_route_starts_or_revives_a_worker(coordinator, implementer, launch):
    routes = ["SendMessage", "Skill", "Workflow", "EnterWorktree"]
    for agent in (coordinator, implementer):
        assert verdicts(agent.uses, routes) == each(routes, "dispatch-required")
    assert implementer.uses("Agent", prompt=launch.prompt, subagent_type=launch.agent).codes == ["dispatch-required"]
    assert coordinator.uses("Skill", skill="statemachines") == PASSES


def test_a_session_moves_only_tasks_of_its_own_tree(project, coordinator, launch):
    project.tasks.start("Part of it", ["docs"], id="child", parent="fix")
    project.tasks.start("Unrelated", ["other"], id="other")
    within = ["advance --id child", "start More --write x --parent child", "inspect --id other", "advance --id typo"]
    beyond = ["advance --id other", "resume --id=other", "start More --write x", "init --id x --parent other"]
    said = verdicts(lambda words: coordinator.runs(f"statemachines task {words}"), within + beyond)
    assert said == each(within) | each(beyond, "session-bound")
    project.tasks.unbind("fix")
    assert coordinator.runs("statemachines task advance --id other") == coordinator.writes("src/a") == PASSES


def test_a_session_names_the_edits_that_it_hands_in(coordinator):
    tool, line = "mcp__statemachines__task_start", "statemachines task start Fix --from-diff"
    assert coordinator.uses(tool, objective="Fix", fromDiff=True, write=[]).codes == ["tool-not-allowed"]
    assert coordinator.runs(line).codes == ["tool-not-allowed"]
    assert coordinator.uses(tool, objective="Fix", fromDiff=True, write=["src/total.py"]) == PASSES
    assert coordinator.runs(f"{line} --write src/total.py") == PASSES
