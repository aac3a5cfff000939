import re

from statemachines_claude import briefing
from tests.claude import shop
from tests.docs.blocks import blocks, run_shell

PAGE = "docs/claude-code.md"
DOCTOR, REFUSAL, PROVEN, QUESTION = blocks(PAGE, "text")
TESTS = """
import unittest
from total import TOTAL

class Shop(unittest.TestCase):
    def test_total(self): assert TOTAL == 42
    def test_export(self): assert False
"""


def test_the_manuals_commands_run(repo, client_version):
    client_version("2.1.358")
    printed = run_shell("".join(blocks(PAGE, "sh")), repo)
    assert DOCTOR in printed.replace(str(repo), "/home/you/shop")
    assert not (repo / ".claude").exists()


def test_the_refusal_is_as_shown(root, coordinator, launch):
    assert coordinator.writes("src/x.py").objection.replace(str(root), "/home/you/shop").strip() == REFUSAL.strip()


def test_the_question_is_as_shown(root, project, coordinator):
    (root / "src/test_shop.py").write_text(TESTS)
    run_shell("git add -A && git commit -qm tests", root)
    project.checks.add("tests", ["python", "-B", "-m", "unittest", "discover", "src"])
    view = project.tasks.start("Fix the total", ["src"], id="fix")
    assert 'the objective covers\n- "test_shop.Shop.test_export"\n' in view.launch.prompt
    while view.launch:
        work(project, view.launch)
        view = project.tasks.advance("fix")
    assert "asks the user" in briefing.brief(view)["next"]
    assert coordinator.runs(QUESTION.rpartition("once: ")[2].strip()).question == QUESTION.strip()


def test_the_proof_is_as_shown(root, project, cli):
    (root / "test_total.py").write_text("from total import TOTAL\ndef test_total(): assert TOTAL == 42\n")
    (root / ".gitignore").write_text("__pycache__\n")
    run_shell("git add -A && git commit -qm tests", root)
    project.checks.add("tests", ["pytest", "-o", "pythonpath=. src"])
    view = project.tasks.start("Fix the total", ["src"], id="fix")
    while view.launch:
        work(project, view.launch)
        view = project.tasks.advance("fix")
    project.tasks.commit("fix")
    varying = re.compile(r"^\w{12}|\(.*\)")
    assert varying.sub("", cli("verify").out) == varying.sub("", PROVEN)


def work(project, launch):
    project.dispatches.claim(launch.dispatch, "orchestrator", launch.dispatch)
    (project.workspace.root / "src/total.py").write_text(shop.FIXED)
    project.dispatches.complete(launch.dispatch, launch.dispatch, reply=shop.handoff_of(launch.prompt)[1])
