import json
import re
import subprocess
import sys

from statemachines import Project
from statemachines.evidence.flags import Flag, Kind, unanswered
from statemachines.tasks.documents.handoff import read_review
from tests.docs.blocks import ROOT, blocks, run_shell
from tests.docs.shown import shown, steady
from tests.running.shop import Shop
from tests.tasks.team import Team

EXAMPLES = ROOT / "docs/examples"


def test_the_bug_fix_reaches_done(tmp_path):
    page = (ROOT / "docs/tasks.md").read_text(encoding="utf-8")
    script = "".join(body for _, body in re.findall(r"^(`{3,})sh\n(.*?)^\1$", page, re.MULTILINE | re.DOTALL))
    printed = run_shell(script, tmp_path)
    assert "Task total is DONE" in printed
    assert [block for block in shown("docs/tasks.md") if block not in steady(printed)] == []


def test_the_checks_page_runs(repo):
    (repo / "test_a.py").write_text("def test_a():\n    assert True\n")
    (repo / "src").mkdir(exist_ok=True)
    (script,) = blocks("docs/checks.md", "sh")
    assert "1 passed, 0 failed" in run_shell(script, repo)


def test_the_review_pages_answer_is_one():
    (said,) = map(json.loads, blocks("docs/review.md", "json"))
    flag = Flag(next(iter(said["flags"])), Kind.TEST_LOST, "test_empty")
    assert list(unanswered([flag], said["flags"])) == []
    assert set(
        re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/review.md").read_text(encoding="utf-8"), re.MULTILINE)
    ) == set(Kind)


def test_the_protocols_documents_are_accepted(repo):
    team = Team(repo)
    intake, request = map(json.loads, blocks("docs/task-protocol.md", "json"))
    assert team.tasks.init("search", intake).risk == "FAST"
    assert team.tasks.reserve("search", request).state == "RESERVED"
    (block,) = blocks("docs/task-protocol.md", "nccgs-review")
    review = read_review(f"```nccgs-review\n{block}```".encode(), "search", "CONTRACT", "SNAPSHOT")
    assert review.assessment.verdict == "CHANGES_REQUIRED"


def test_the_embedding_page_runs(repo, capsys):
    shop = Shop(repo)
    shop.configure(checks={})
    for block in blocks("docs/embedding.md", "python"):
        exec(block, {})
    out = capsys.readouterr().out
    assert "statemachines/first-price" in out
    assert "dispatch-prompt" in out


def test_the_orchestrator_is_killed_and_resumes(tmp_path):
    command = [sys.executable, EXAMPLES / "orchestrator.py", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        for _ in range(2):
            assert "DONE" in first.stdout.readline()
        first.kill()
    resumed = subprocess.run(command, capture_output=True, text=True)
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stdout.count("DONE") == 8
    with Project.open(tmp_path / "project") as project:
        assert [task.state for task in project.tasks.list()] == ["DONE"] * 8


def test_the_langgraph_example_repairs_and_ends_done(tmp_path):
    ran = subprocess.run([sys.executable, EXAMPLES / "langgraph_gate.py", tmp_path], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "ran tests: FAIL, reserved a repair" in ran.stdout
    assert ran.stdout.endswith("\nDONE\n")
