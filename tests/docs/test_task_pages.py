import json
import re
import subprocess
import sys

from statemachines import Project
from statemachines.evidence.flags import Flag, Kind, unanswered
from statemachines.tasks.documents.handoff import read_review
from statemachines.tasks.task.gates import GATES
from tests.docs.blocks import ROOT, blocks, run_shell
from tests.docs.transcripts import assert_excerpt, shown, steady
from tests.running.shop import Shop
from tests.tasks.team import Team

EXAMPLES = ROOT / "docs/examples"


def test_the_bug_fix_reaches_done(tmp_path):
    page = (ROOT / "docs/tasks.md").read_text(encoding="utf-8")
    script = "".join(body for _, body in re.findall(r"^(`{3,})sh\n(.*?)^\1$", page, re.MULTILINE | re.DOTALL))
    printed = run_shell(script, tmp_path)
    assert "Task total is DONE" in printed
    assert [block for block in shown("docs/tasks.md") if block not in steady(printed)] == []


def open_shop(repo, more_tests=""):
    (repo / "shop.py").write_text("def total(prices): return sum(prices[1:])\n")
    (repo / "test_shop.py").write_text(
        "from shop import total\n"
        "def test_total(): assert total([1, 2]) == 3\n"
        f"def test_empty(): assert total([]) == 0\n{more_tests}"
    )
    run_shell("git add . && git -c user.name=Ann -c user.email=ann@example.com commit -qm Shop", repo)


def assert_sessions(page, repo):
    """Each command of the page's `console` blocks prints the lines under it, however long it takes."""
    for step in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, _, lines = step.partition("\n")
        printed = run_shell(f"{command} 2>&1 || test $? = 1", repo)
        assert_excerpt(*(re.sub(r"[\d.]+ m?s  ", "", text) for text in (lines, printed)))


def test_the_checks_page_runs(repo):
    open_shop(repo, "def test_export(): assert False\n")
    run_shell("statemachines init", repo)
    assert_sessions("docs/checks.md", repo)
    (repo / "src").mkdir()
    (script,) = blocks("docs/checks.md", "sh")
    assert "ruff check src" in run_shell(script, repo)


def test_the_review_page_shows_a_real_diff_and_flag(repo):
    open_shop(repo)
    run_shell(
        """
        statemachines task start "Count the first price" --write shop.py test_shop.py --id total --json > ../step.json
        dispatch=$(python -c "import json; print(json.load(open('../step.json'))['launch']['dispatch'])")
        statemachines dispatch claim --dispatch "$dispatch" --session me --tool-use 1
        echo 'def total(prices): return sum(prices)' > shop.py
        sed -i s/test_empty/test_no_prices/ test_shop.py
        statemachines dispatch complete --dispatch "$dispatch" --agent-id implementer
        statemachines task advance --id total
        """,
        repo,
    )
    assert_sessions("docs/review.md", repo)


def test_the_protocol_lists_every_gate():
    closing = (ROOT / "docs/task-protocol.md").read_text(encoding="utf-8").partition("## Closing")[2].split("## ")[0]
    rows = re.findall(r"^\| ([a-z][^|]*) \|", closing, re.MULTILINE)
    assert {gate for row in rows for gate in row.split(", ")} == set(GATES)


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
