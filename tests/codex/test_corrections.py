"""A plan with a mistake in its checks, and what it costs to put that right. On the real Codex."""

from pathlib import Path

import pytest

from tests.codex.rig import PARSER, WORK, codes, does, plan
from tests.codex.test_evidence import PYTEST, pin_tests

pytestmark = pytest.mark.clients

RENAME = WORK[PARSER["objective"]]
WITH_SRC = [*PYTEST, "-o", "pythonpath=src"]
MISSPELT = PARSER | {"checks": [["grep", "-q", "dry_run", "src/cli.py"]]}


def test_a_check_that_cannot_load_the_projects_tests_is_asked_about_before_any_turn(rig):
    rig.commit({"tests/test_cli.py": "import cli\ndef test_flag():\n    assert '--dry' in cli.FLAG\n"})
    pin_tests(rig, WITH_SRC)
    status = rig.run(plan(PARSER | {"checks": [PYTEST]}))
    assert (codes(status), rig.model.messages) == (["check-unusable"], [])
    assert "pythonpath=src` runs them" in status.questions[0]
    assert rig.run(plan(PARSER | {"checks": [WITH_SRC]})).state == "CLOSED"


def test_a_suite_that_waits_for_the_batchs_module_is_no_mistake(rig):
    rig.commit({"tests/test_new.py": "import new\ndef test_it():\n    assert new.IT\n"})
    pin_tests(rig, WITH_SRC)
    rig.model.on("work", does("echo 'IT = 1' > src/new.py"))
    assert rig.run(plan(PARSER | {"checks": [[*WITH_SRC, "tests/test_new.py"]]})).state == "CLOSED"


@pytest.mark.parametrize(("repairs", "code"), [(0, "decision-needed"), (1, "nothing-changed")])
def test_a_corrected_check_judges_the_work_with_no_decision_and_no_waiver(rig, repairs, code):
    assert codes(rig.run(plan(MISSPELT, repairBudget=repairs))) == [code]
    assert codes(rig.run(plan(MISSPELT | {"background": "Try harder"}, repairBudget=repairs))) == [code]
    closed = rig.run(plan(repairBudget=repairs))
    assert (closed.state, closed.results[0].waived, len(rig.sent("work"))) == ("CLOSED", (), 1 + repairs)


def test_another_check_excuses_neither_its_own_failure_nor_a_stray_file(rig):
    rig.model.on("work", does(f"{RENAME}\ndate > stray.txt"))
    status = rig.run(plan(MISSPELT, repairBudget=0))
    [check] = status.results[0].checks
    assert f"log     {check.log}" in status.card
    assert Path(check.log).exists()
    assert not any("\n" in each.text for each in rig.progress if "stray.txt" in each.text)
    assert "`false` fails" in rig.run(plan(PARSER | {"checks": [["false"]]}, repairBudget=0)).questions[0]
    assert rig.run(plan(repairBudget=0)).questions[0].endswith("outside the scope: stray.txt")


def test_another_check_does_not_excuse_a_batch_that_did_nothing(rig):
    rig.model.on("work", does(""))
    assert codes(rig.run(plan())) == ["nothing-changed"]
    assert codes(rig.run(plan(PARSER | {"checks": [["true"]]}))) == ["nothing-changed"]


def test_a_waived_repair_that_added_nothing_does_not_deny_the_earlier_work(rig):
    step = plan(MISSPELT, repairBudget=1)
    assert "added nothing to the attempt before it" in rig.run(step).questions[0]
    rig.choose("waive")
    assert rig.run(step).results[0].waived == ("b2 added nothing to the attempt before it",)


def test_a_rejection_for_many_tests_shows_a_few_and_the_question_has_them_all(rig):
    rig.commit({"tests/test_many.py": "".join(f"def test_{n}():\n    open('notes.txt')\n" for n in range(12))})
    rig.model.on("work", does("rm notes.txt"), does("date > src/more.txt"))
    batch = PARSER | {"allowedScope": ["src", "notes.txt"], "checks": [PYTEST]}
    status = rig.run(plan(batch, repairBudget=1))
    said = next(each.text for each in rig.progress if "is not accepted" in each.text)
    assert (said.count("does not pass"), said.endswith("; and more (11 findings in all)")) == (3, True)
    assert (status.questions[0].count("does not pass"), "2 more tests do not pass" in status.questions[0]) == (10, True)
