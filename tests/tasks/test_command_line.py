import io
import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.tasks.team import GOOD, python

# The documents of NCCGS, in its own spelling.
HUD_INTAKE = {
    "schemaVersion": 1,
    "objective": "Line the pause button up with its reference",
    "mode": "implement",
    "scope": "local",
    "systems": ["HUD"],
    "target": "fix",
    "readiness": "ready",
    "acceptance": [
        {
            "id": "HUD-01",
            "description": "The offset is right",
            "check": "layout-reference",
            "assertions": [
                {"artifact": ".nccgs/evidence/layout.json", "pointer": "/offsetMatches", "op": "eq", "value": True}
            ],
        }
    ],
    "requiredChecks": ["layout-reference"],
    "requiredArtifacts": [],
    "manualGates": [],
    "assumptions": ["Input is untouched"],
    "reassessWhen": ["Other screens are affected"],
}
HUD_REQUEST = {
    "requestKey": "hud-1",
    "kind": "implementation",
    "agent": "nccgs-fast-implementer",
    "writePaths": ["Assets/PauseButton.cs"],
    "reason": "One local fix",
}
MEASURE = python(
    "import json, os; os.makedirs('.nccgs/evidence', exist_ok=True);"
    "matches = '16' in open('Assets/PauseButton.cs').read();"
    "json.dump({'offsetMatches': matches}, open('.nccgs/evidence/layout.json', 'w'))"
)


@pytest.fixture
def ok(cli):
    def run(*words):
        ran = cli("--json", *words)
        assert ran.exit_code == 0, ran
        return ran.json

    return run


def test_written_out_documents_reach_done(team, ok):
    def task(verb, *words):
        return ok("task", verb, "--id", "hud", *words)

    def file(document):
        return team.write(f".statemachines/evidence/requests/{next(team.numbers)}.json", document)

    def work(request, agent, edits, handoff):
        dispatch = task("reserve", "--request", file(request))
        ok("dispatch", "claim", "--dispatch", dispatch["id"], "--session", "s", "--tool-use", agent)
        for path, content in {**edits, dispatch["handoff"]: handoff}.items():
            team.write(path, content)
        return ok(
            "dispatch", "complete", "--dispatch", dispatch["id"], "--agent-id", agent, "--usage", file({"tokens": 5})
        )

    team.settings()
    assert task("init", "--intake", file(HUD_INTAKE))["risk"] == "FAST"
    worker = work(HUD_REQUEST, "a", {"Assets/PauseButton.cs": "offset = 16"}, "Status: COMPLETE")
    job = task("verify", "--name", "layout-reference", "--", *MEASURE)
    assert task("acceptance-status")["criteria"][0]["status"] == job["status"] == "PASS"
    snapshot = task("inspect")["snapshot"]
    checks = [{"name": "layout-reference", "status": "PASS", "evidence": job["evidence"]}]
    stage = {"snapshot": snapshot, "dispatchId": worker["id"], "runtime": worker["runtime"], "checks": checks}
    assert task("record", "--stage", "implementation", "--evidence", file(stage))["state"] == "REVIEW"

    request = {"kind": "review", "agent": "nccgs-adversarial-reviewer", "writePaths": []}
    reviewer = work(request, "b", {}, f"Status: COMPLETE\n{team.block('hud')}")
    handoff = ok("task", "ref", "--file", reviewer["handoff"])
    stage = {"snapshot": snapshot, "dispatchId": reviewer["id"], "runtime": reviewer["runtime"], "evidence": handoff}
    stage |= {"verdict": "PASS", "criteriaMet": True, "findings": [], "conditions": []}
    task("record", "--stage", "review", "--evidence", file(stage))
    task("record", "--stage", "report", "--evidence", file({"snapshot": snapshot, "artifacts": [handoff]}))
    task("check", "--target", "done")
    assert task("close")["state"] == "DONE"
    assert task("telemetry")["tokens"] == {"total": 10, "known": 10, "coverage": 1}
    assert ok("task", "list")["tasks"][0]["state"] == "DONE"
    ok("journal", "verify")


def test_the_views_have_their_promised_keys(team, ok):
    view = ok("task", "start", "Answer correctly", "--write", "src/app.py", "docs", "--id", "t")
    assert {"id", "state", "mode", "risk", "contractHash", "snapshot", "budget", "dispatches", "next"} <= set(view)
    assert {"id", "task", "state", "handoff", "strayPaths"} <= set(view["dispatches"][0])
    assert {"dispatch", "agent", "prompt"} <= set(view["launch"])
    assert view["dispatches"][0]["writePaths"] == ["src/app.py", "docs"]


def test_paths_start_at_the_current_folder(team, ok, monkeypatch):
    monkeypatch.chdir(team.root / "src")
    assert ok("task", "start", "--write", "app.py", "Answer")["dispatches"][0]["writePaths"] == ["src/app.py"]
    assert ok("task", "ref", "--file", "app.py")["path"] == "src/app.py"


def test_an_intake_on_standard_input_is_saved_and_pinned(team, ok, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(HUD_INTAKE).encode())))
    assert all(gate["met"] for gate in ok("task", "init", "--id", "t", "--intake", "-")["gates"][:2])


def test_bad_input_exits_2_with_every_problem(team, cli):
    ran = cli(
        "task", "init", "--id", "t", "--intake", team.write("in.json", {"mode": "build", "acceptance": [{}]}), "--json"
    )
    assert (ran.exit_code, set(ran.codes)) == (2, {"invalid-input"})
    named = [reason["message"].split()[1] for reason in ran.json["reasons"]]
    assert named == ["schemaVersion", "objective", "mode", "acceptance[0].id", "acceptance[0].description"]
    assert len(cli("task", "report", "--json").codes) == 3
    for words in (["--intake", "missing.json"], ["--intake", "src"], ["--intake", team.write("null.json", "null")]):
        assert cli("task", "init", "--id", "t", *words).exit_code == 2


def test_a_refusal_and_a_failed_check_exit_1(team, cli):
    team.init()
    refused = cli("task", "close", "--id", "t")
    assert (refused.exit_code, refused.out, refused.err.splitlines()[0]) == (1, "", "Cannot close t:")
    failed = cli("task", "verify", "--id", "t", "--name", "tests", "--json")
    assert (failed.exit_code, failed.json["status"], failed.codes) == (1, "FAIL", ["check-failed"])


def test_reading_creates_no_project(repo, cli):
    assert cli("task", "list", "--json").json == {"tasks": []}
    assert cli("task", "close", "--id", "t", "--json").codes == ["not-found"]
    assert cli("task", "start", "Fix it", "--write", "../outside", "--json").codes == ["bad-write-path"]
    assert not (repo / ".statemachines").exists()


@pytest.mark.parametrize(
    "line",
    [
        "task cancel --id t --reason r",
        "task recover --id t --reason r",
        "task unbind --id t",
        "task accept --id t --statement s",
        "task reject --id t --statement s",
        "task record --id t --stage acceptance --evidence empty.json",
        "task import-external --id t --file empty.json",
        "task extend --id t --workers 1 --reason r",
        "task extend-dispatch --id t --to 20 --reason r",
        "task extend-review --id t --to 20 --reason r",
        "task dispatch-reconcile --id t --dispatch d --request empty.json",
        "task lift --id t --ceiling costUsd --reason r",
        "task waive-merge --id t --child c --reason r",
        "dispatch claim --dispatch d --session s --tool-use u",
    ],
)
def test_operator_commands_refuse_in_an_agents_session(team, cli, monkeypatch, line):
    team.init()
    team.write("empty.json", {})
    head = team.project.journal.head()
    with monkeypatch.context() as agent:
        agent.setenv("CLAUDECODE", "1")
        assert cli(*line.split(), "--json").codes == ["operator-only"]
        assert cli("task", "inspect", "--id", "t").exit_code == 0
    assert team.project.journal.head() == head
    assert "operator-only" not in cli(*line.split(), "--json").out


def test_the_way_forward_from_a_stale_approval_works_when_pasted(team, cli):
    team.init()
    team.to_closable()
    team.write("src/app.py", GOOD + "# later\n")
    fix = re.search("checked and reviewed: statemachines (.*)", cli("task", "close", "--id", "t").err)[1]
    assert cli(*shlex.split(fix), "--json").json["launch"]["agent"] == "nccgs-adversarial-reviewer"


def test_inspect_shows_gates_and_keeps_others_words_from_the_terminal(team, cli):
    team.init(objective="Fix\x1b[2J it\n  met  review")
    shown = cli("task", "inspect", "--id", "t").out
    assert "\x1b" not in shown
    assert re.findall(r"^  (met|unmet) +(checks|review)", shown, re.MULTILINE) == [
        ("unmet", "checks"),
        ("unmet", "review"),
    ]


def test_a_long_check_shows_progress(team, cli):
    team.init()
    ran = cli(
        "task",
        "verify",
        "--id",
        "t",
        "--name",
        "slow",
        "--",
        *python("import time; print('3 of 9', flush=True); time.sleep(3.5)"),
    )
    assert re.search(r"slow has run for \d+ s +3 of 9", ran.err)


def test_the_demo_reaches_done_and_leaves_the_users_store_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("STATEMACHINES_STORE", str(tmp_path / "mine.db"))
    ran = subprocess.run(
        [sys.executable, "-m", "statemachines", "demo", "--json"], cwd=tmp_path, capture_output=True, check=True
    )
    told = json.loads(ran.stdout)
    assert told["state"] == "DONE"
    assert {"wrong-state", "stale-snapshot"} <= set(told["refusals"])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("verb", ["run", "advance"])
def test_a_verb_without_its_group_is_shown_with_it(cli, verb):
    ran = cli(verb, "Fix the total")
    assert (ran.exit_code, f"Did you mean `statemachines task {verb}`" in ran.err) == (2, True)
    unknown = cli("frobnicate")
    assert (unknown.exit_code, "statemachines task" in unknown.err) == (2, False)


def test_an_objective_without_quotes_is_told_to_have_them(team, cli):
    ran = cli("task", "start", "Fix", "the", "total", "--write", "src", "--json")
    (reason,) = ran.json["reasons"]
    assert (ran.exit_code, reason["code"]) == (2, "invalid-input")
    assert (reason["message"].endswith(": the total"), "put quotes around" in reason["fix"]) == (True, True)
    taken_for_paths = cli("task", "run", "--write", "src", "Fix", "the", "total")
    assert (taken_for_paths.exit_code, "in quotes and ahead of --write" in taken_for_paths.err) == (2, True)
    assert not team.tasks.list()
