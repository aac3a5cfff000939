import json
import shlex
import subprocess

import pytest

from tests.claude.hooks import PASSES, Agent, by_command

LOCAL = ".claude/settings.local.json"


@pytest.fixture
def installed(root, cli):
    cli("claude", "install", "--transport", "command")
    return root


def change(path, edit):
    settings = json.loads(path.read_text()) if path.exists() else {}
    edit(settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


def guard(settings):
    return settings["hooks"]["PreToolUse"][0]["hooks"][0]


@pytest.mark.parametrize("transport", ["mcp", "command"])
def test_a_fresh_installation_is_healthy(root, cli, client_version, transport):
    client_version("2.1.358")
    assert cli("claude", "doctor", "--json").codes == ["not-installed"]
    cli("claude", "install", "--transport", transport)
    ran = cli("claude", "doctor", "--json")
    assert (ran.exit_code, ran.json["clientVersion"]) == (0, "2.1.358")


def test_a_server_that_cannot_start_is_named_with_its_last_words(root, cli):
    cli("claude", "install")
    dying = ["-c", "exit('no such package')", "statemachines", "mcp", "--tools", "claude"]
    change(root / ".mcp.json", lambda servers: servers["mcpServers"]["statemachines"].update(args=dying))
    ran = cli("claude", "doctor", "--json")
    assert ran.codes == ["hook-failed"]
    assert "no such package" in ran.out


@pytest.mark.parametrize(
    ("code", "edit"),
    [
        ("interpreter-moved", lambda settings: guard(settings).update(command="/moved/python")),
        ("hook-failed", lambda settings: guard(settings).update(command="true")),
        ("hook-failed", lambda settings: guard(settings).update(command="false")),
        ("not-installed", lambda settings: guard(settings).pop("onFailure")),
        ("not-installed", lambda settings: settings["hooks"].pop("PostToolUseFailure")),
        ("not-installed", lambda settings: settings["hooks"]["PreToolUse"][0].update(matcher="Bash")),
        ("workers-in-background", lambda settings: settings.pop("env")),
    ],
)
def test_a_broken_installation_is_named_and_the_remedy_mends_it(installed, cli, code, edit):
    before = (installed / LOCAL).read_text()
    change(installed / LOCAL, edit)
    ran = cli("claude", "doctor", "--json")
    assert (ran.exit_code, ran.codes) == (1, [code])
    cli(*ran.json["reasons"][0]["commands"][0]["argv"][1:])
    assert json.loads((installed / LOCAL).read_text()) == json.loads(before)


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        (LOCAL, lambda settings: settings.update(disableAllHooks=True)),
        ("../home/.claude/settings.json", lambda settings: settings.update(disableAllHooks=True)),
        (LOCAL, lambda settings: settings["hooks"]["PreToolUse"].insert(0, {"hooks": [{"type": "command"}]})),
        (LOCAL, lambda settings: settings.update(permissions={"deny": "Bash"})),
    ],
)
def test_settings_that_silence_every_hook_are_named(installed, cli, file, edit):
    change(installed / file, edit)
    ran = cli("claude", "doctor", "--json")
    assert ran.codes == ["hooks-disabled"]
    assert file.removeprefix("..") in ran.json["reasons"][0]["message"]


def test_a_declined_or_missing_server_is_named(root, cli):
    cli("claude", "install")
    change(root / LOCAL, lambda settings: settings.update(disabledMcpjsonServers=["statemachines"]))
    (root / ".mcp.json").unlink()
    assert cli("claude", "doctor", "--json").codes == ["not-installed", "hooks-disabled"]


def test_an_old_client_a_background_role_and_a_lost_journal_are_named_at_once(installed, cli, client_version):
    client_version("2.0.77")
    (installed / ".claude/agents/nccgs-task-scout.md").write_text("---\nbackground: true\n---\n")
    (installed / ".git/statemachines/journal.db").unlink()
    ran = cli("claude", "doctor", "--json")
    assert ran.codes == ["hook-failed", "client-too-old", "workers-in-background"]
    assert "journal-missing" in ran.out


def test_a_worktree_that_would_be_blocked_is_named_at_install_and_at_its_sessions_start(
    root, cli, tmp_path, monkeypatch
):
    side = tmp_path / "side"
    subprocess.run(["git", "worktree", "add", "-q", side], check=True)
    assert f"cd {side} && statemachines claude install" in cli("claude", "install").out
    monkeypatch.chdir(side)
    session = Agent(by_command(cli, monkeypatch), side, tmp_path / "client")
    assert f"cd {side} && statemachines claude install" in session.event("SessionStart").to_user
    cli("claude", "install")
    assert session.event("SessionStart") == PASSES


def test_a_worktree_without_the_guard_is_named(installed, cli, tmp_path, monkeypatch):
    for folder in (tmp_path / "on the side", installed / ".claude/worktrees/inner"):
        subprocess.run(["git", "worktree", "add", "-q", "--detach", folder], check=True)
    [reason] = cli("claude", "doctor", "--json").json["reasons"]
    assert reason["code"] == "worktree-unguarded"
    _, folder, _, _, *arguments = shlex.split(reason["fix"])
    monkeypatch.chdir(folder)
    assert "worktree-unguarded" in cli("claude", "doctor", "--json").codes
    cli(*arguments)
    assert cli("claude", "doctor").exit_code == 0


def test_a_required_check_whose_program_is_missing_is_found(installed, cli):
    cli("checks", "add", "lint", "--optional", "--", "no-such-linter")
    assert cli("claude", "doctor").exit_code == 0
    cli("checks", "add", "tests", "--", "no-such-runner", "run")
    ran = cli("claude", "doctor", "--json")
    assert (ran.codes, "no-such-runner" in ran.out) == (["check-unusable"], True)
