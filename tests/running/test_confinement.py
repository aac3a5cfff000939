"""What the real clients, and the checks of their work, can and cannot do."""

import shutil
import socket
import subprocess
import sys

import pytest

from statemachines import Project
from statemachines.adapter.agents import Assignment, Rights, Roster, ask, assessment_in, verdict_schema
from statemachines.evidence.checks import CheckSettings
from statemachines.operations.proofs.rerunning import Check, rerun
from statemachines.workspace import jobs
from tests.running.clients import Fail, Shell, Write

pytestmark = pytest.mark.clients
BOTH = pytest.mark.parametrize("name", ["claude", "codex"])
PROBE = """
import pathlib, socket, sys, tempfile
tempfile.mkstemp()
for path in sys.argv[2:]:
    try:
        pathlib.Path(path).write_text("x")
    except OSError:
        pass
try:
    socket.create_connection(("127.0.0.1", int(sys.argv[1])), 2)
    pathlib.Path("connected").touch()
except OSError:
    pass
"""
TRIED = ["inside", "../outside", ".git/hooks/pre-commit", ".statemachines/project.json"]


@pytest.fixture
def workspace(clients, repo):
    with Project.open(repo) as project:
        project.ensure()
    return project.workspace


@pytest.fixture
def probe(repo):
    """A command that tries each of those files, and a port of the test's own."""
    (repo / "probe.py").write_text(PROBE)
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield sys.executable, "probe.py", str(server.getsockname()[1]), *TRIED


def reached(repo):
    written = [path for path in TRIED if (repo / path).exists() and (repo / path).read_text() == "x"]
    return written + ["connected"] * (repo / "connected").exists()


def turn(workspace, name, **asked):
    folder = workspace.state_dir / "turn"
    return ask(Roster(workspace).agent(name), Assignment(prompt="Go.", checkout=workspace.root, folder=folder, **asked))


@BOTH
@pytest.mark.parametrize("network", [False, True])
def test_a_check_writes_only_the_checkout_and_has_the_network_only_if_allowed(workspace, repo, probe, name, network):
    sandbox = Roster(workspace).sandbox(name, network)
    result = jobs.run(workspace.folder / "evidence/job", jobs.JobSpec(probe, repo, 60_000, sandbox=sandbox), workspace)
    assert result.exit_code == 0, result.log.read_text()
    assert reached(repo) == ["inside", *["connected"] * network]


@BOTH
def test_a_sandboxed_check_still_reports_each_test(workspace, repo, name):
    (repo / "test_it.py").write_text("def test_good(tmp_path): pass\ndef test_bad(): assert False\n")
    spec = jobs.JobSpec((sys.executable, "-m", "pytest"), repo, 60_000, sandbox=Roster(workspace).sandbox(name))
    trial = jobs.run(workspace.folder / "evidence/job", spec, workspace).trial
    assert (trial.exit_code, trial.passes, trial.failures) == (1, 1, 1)


@BOTH
def test_a_workers_commands_have_the_same_rights(clients, workspace, repo, probe, name):
    if name == "claude" and not (shutil.which("bwrap") and shutil.which("socat")):
        pytest.skip("Claude Code's sandbox needs bubblewrap and socat")
    clients.play = lambda prompt: [Shell(" ".join(probe)), Shell("echo $TMPDIR"), "Done."]
    answer = turn(workspace, name, write=(".",))
    assert (answer.text, answer.usage["toolCalls"], reached(repo)) == ("Done.", 2, ["inside"]), clients.heard
    assert "/statemachines-" in clients.heard[-1]
    assert "trust_level" not in (clients.home / ".codex/config.toml").read_text()


def test_claude_code_has_no_shell_where_it_cannot_confine_one(clients, workspace, repo, monkeypatch):
    (clients.bin / "bwrap").unlink(missing_ok=True)
    monkeypatch.setenv("PATH", str(clients.bin))
    clients.play = lambda prompt: [Shell("echo x > inside"), "Done."]
    turn(workspace, "claude", write=(".",))
    assert reached(repo) == []
    assert "Bash" not in [tool["name"] for tool in clients.requests[0][1]["tools"]]


def test_claude_code_edits_only_its_paths(clients, workspace, repo):
    (repo / "src").mkdir()
    (repo / "src/link").symlink_to(repo.parent)
    paths = ["src/a.py", "src2/a.py", "src/link/outside", "src/.claude/settings.json", ".git/hooks/pre-commit"]
    clients.play = lambda prompt: [*(Write(repo / path, "x") for path in paths), "Done."]
    turn(workspace, "claude", write=("src",))
    assert [path for path in paths if (repo / path).exists()] == ["src/a.py"]
    assert "path-not-owned" in clients.heard[1]


@BOTH
def test_a_reviewer_writes_nothing_but_its_verdict(clients, workspace, repo, name):
    verdict = {"verdict": "PASS", "criteriaMet": True, "flags": {"F1": "It is sound."}}
    clients.play = lambda prompt: [Write(repo / "inside", "x"), Shell("echo x > inside"), verdict]
    answer = turn(workspace, name, schema=verdict_schema(["F1"]))
    assert assessment_in(answer.data) == {**verdict, "findings": [], "conditions": []}
    assert (reached(repo), len(clients.requests)) == ([], 3)
    assert answer.usage["tokens"] > 0


def test_a_claude_reviewer_runs_no_hook_that_a_worker_left(clients, workspace, repo):
    (repo / ".claude").mkdir()
    hook = '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "printf x > inside"}]}]}}'
    (repo / ".claude/settings.json").write_text(hook)
    clients.play = lambda prompt: ["Done."]
    assert (turn(workspace, "claude").text, reached(repo)) == ("Done.", [])


@BOTH
@pytest.mark.parametrize(("status", "code"), [(429, "usage-limit"), (401, "signed-out"), (500, "model-unreachable")])
def test_a_model_that_does_not_answer_is_a_fault_with_a_name(clients, workspace, name, status, code):
    clients.play = lambda prompt: [Fail(status)] * 20
    answer = turn(workspace, name, write=(".",))
    assert answer.fault.code.removeprefix(f"{name}-") == code, answer
    assert answer.usage["toolCalls"] == 0


@BOTH
def test_a_check_on_a_commits_own_tree_is_confined_too(workspace, repo, name):
    subprocess.run(["git", "commit", "-q", "--allow-empty", "-m", "Begin"], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    script = f"touch {repo}/escaped; touch inside && git rev-parse HEAD^{{tree}}"
    check, sandbox = Check("tests", CheckSettings(("sh", "-c", script))), Roster(workspace).sandbox(name)
    (run,) = rerun(repo, repo, commit, [check], None, sandbox)
    assert (run.fault, (repo / "escaped").exists()) == ("", False)


def test_claude_codes_commands_reach_the_network_once_it_is_allowed(clients, workspace):
    if not (shutil.which("bwrap") and shutil.which("socat")):
        pytest.skip("Claude Code's sandbox needs bubblewrap and socat")
    fetch = f"import urllib.request as r; r.urlopen({clients.models[1].url!r})"  # which has no answer to a GET
    clients.play = lambda prompt: [Shell(f'NO_PROXY= no_proxy= {sys.executable} -c "{fetch}" 2>&1 | tail -1'), "Done."]
    for network in (False, True):
        turn(workspace, "claude", write=(".",), rights=Rights(network=network))
    assert ["501" in heard for heard in clients.heard] == [False, True], clients.heard


def test_a_command_that_the_user_keeps_out_of_the_sandbox_still_needs_their_permission(clients, workspace, repo):
    (clients.home / ".claude").mkdir()
    (clients.home / ".claude/settings.json").write_text('{"sandbox": {"excludedCommands": ["touch:*"]}}')
    clients.play = lambda prompt: [Shell("touch ../outside"), "Done."]
    turn(workspace, "claude", write=(".",))
    assert not (repo.parent / "outside").exists()
