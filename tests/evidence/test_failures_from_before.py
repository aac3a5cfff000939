import sys

import pytest

from statemachines import InvalidInput, Refused
from tests.evidence.shop import BUGGY, COUNTING, EMPTY, FIXED, RED, TWO, flagged

CAREFUL = "I read it, and the objective calls for it."
SKIP_ALL = "import pytest\n\n\ndef pytest_runtest_setup():\n    pytest.skip()\n"


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        ({"test_shop.py": EMPTY}, "failing-test-dropped"),
        ({"test_shop.py": EMPTY + TWO.replace("test_two", "check_two")}, "failing-test-dropped"),
        ({"test_shop.py": EMPTY + TWO.replace("def", "@__import__('pytest').mark.xfail\ndef")}, "failing-test-dropped"),
        ({"pytest.ini": "[pytest]\naddopts = -k empty\n"}, "failing-test-dropped"),
        ({"test_shop.py": None}, "tests-not-run"),
        ({"conftest.py": COUNTING + SKIP_ALL}, "tests-not-run"),
        ({"shop.py": "import os\n\nos._exit(0)\n"}, "check-missing"),
        ({"conftest.py": "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"}, "failed-before"),
    ],
)
def test_no_reviewer_can_pass_work_that_dodges_its_failing_test(shop, edit, code):
    assert code in shop.drive(shop.start(fast=True), edit, answer=CAREFUL)
    assert "review" not in shop.launched
    with pytest.raises(Refused, match=code):
        shop.tasks.record("t", "implementation", dispatch=shop.tasks.inspect("t").dispatches[-1].id)


def test_a_person_can_accept_the_loss_of_a_failing_test_and_the_reviewer_is_still_told(shop):
    assert "failing-test-dropped" in shop.drive(shop.start(), {"test_shop.py": EMPTY})
    shop.tasks.tolerate("t", "the feature is gone", ["test_two"])
    view = shop.tasks.advance("t")
    assert ("test-lost", "test_shop.py::test_two") in flagged(view)
    assert shop.drive(view, answer=CAREFUL) == "DONE"


def test_an_old_failure_costs_one_repair_and_one_question_ever(open_shop):
    shop = open_shop({"test_old.py": RED})
    assert "failed-before" in shop.drive(shop.start("shop.py"), {"shop.py": FIXED})
    assert shop.launched == ["work", "work"]
    assert "statemachines task tolerate --id t" in shop.tasks.inspect("t").next[0]
    cause, consequence = shop.tasks.inspect("t").waiting
    assert cause.message.endswith("test_old failed at the start, and still does")
    assert (consequence.code, consequence.fix.startswith("this follows from the reason above")) == (
        "check-missing",
        True,
    )
    runs = shop.runs
    assert shop.tasks.tolerate("t", "broken on main").steps == ("tolerated in tests: test_old.py::test_old",)
    assert (shop.drive(shop.tasks.advance("t")), shop.runs) == ("DONE", runs)

    assert (shop.drive(shop.start(id="next"), {"a.txt": "a"}), shop.launched) == ("DONE", ["work", "review"])
    assert "tolerated by a person" in shop.prompt
    report = (shop.root / shop.tasks.inspect("next").report).read_text()
    assert "| tests | test_old.py::test_old | broken on main |" in report


def test_repairs_go_on_while_each_mends_a_failure(open_shop):
    tests = "".join(f"def test_{name}():\n    open('{name}.txt')\n\n\n" for name in "abcd")
    shop = open_shop({"shop.py": FIXED, "test_files.py": tests})
    edits = [{"x.txt": ""}, {"a.txt": ""}, {"b.txt": ""}, {"x.txt": "no use"}, {"c.txt": ""}]
    assert "failed-before" in shop.drive(shop.start(), *edits)
    assert shop.launched == ["work"] * 4
    assert shop.tasks.inspect("t").waiting[0].message.endswith("test_d failed at the start, and still do")


def test_tolerance_ends_when_the_test_passes(open_shop):
    shop = open_shop({"shop.py": FIXED, "test_old.py": "def test_old():\n    open('needed.txt')\n"})
    view = shop.start()
    shop.tasks.tolerate("t", "known")
    assert shop.checks.list()[0].tolerated == ("test_old.py::test_old",)
    assert shop.drive(view, {"needed.txt": ""}) == "DONE"
    assert shop.checks.list()[0].tolerated == ()
    shop.commit({"needed.txt": None})
    assert "failed-before" in shop.drive(shop.start(id="next"), {"a.txt": ""})


def test_tolerating_one_test_leaves_the_others_and_new_failures(open_shop):
    shop = open_shop({"test_old.py": RED})
    view = shop.start()
    shop.tasks.tolerate("t", "known", ["test_old.py"])
    assert "test_two" in shop.step(view, {"a.txt": ""}).launch.prompt
    view = shop.step(shop.tasks.advance("t"), {"shop.py": "def total(prices):\n    return 3\n"})
    assert view.dispatches[-1].purpose == "repair"
    assert shop.drive(view, {"shop.py": FIXED}, answer=CAREFUL) == "DONE"


def test_later_work_may_not_drop_a_test_that_earlier_work_had_tolerated(open_shop):
    shop = open_shop({"test_old.py": RED})
    view = shop.start()
    shop.tasks.tolerate("t", "known", ["test_old"])
    assert shop.drive(view, {"shop.py": FIXED}) == "DONE"
    assert "failing-test-dropped" in shop.drive(shop.start(id="next"), {"test_old.py": None}, answer=CAREFUL)


@pytest.mark.parametrize(
    ("name", "saying"), [("test_empty", "is not among"), ("old", "is not among"), ("test_old", "is in 2 places")]
)
def test_only_a_failure_from_the_start_can_be_named(open_shop, name, saying):
    shop = open_shop({"test_a.py": RED, "test_b.py": RED})
    shop.start()
    before = shop.project.journal.head()
    with pytest.raises(InvalidInput, match=saying):
        shop.tasks.tolerate("t", "known", [name])
    assert shop.project.journal.head() == before


def test_a_check_without_tests_is_tolerated_for_one_task_alone(shop):
    shop.checks.add("lint", [sys.executable, "-S", "-c", "raise SystemExit(3)"])
    assert "failed-before" in shop.drive(shop.start(), {"shop.py": FIXED})
    shop.tasks.tolerate("t", "old warnings")
    assert shop.drive(shop.tasks.advance("t")) == "DONE"
    assert "failed-before" in shop.drive(shop.start(id="next"), {"a.txt": ""})


def test_a_failure_that_earlier_edits_caused_is_not_from_before(open_shop):
    shop = open_shop({"shop.py": FIXED})
    shop.write({"shop.py": BUGGY})
    view = shop.start()
    assert "nothing" in shop.tasks.tolerate("t", "try it").steps[0]
    stopped = shop.drive(view, {"a.txt": ""})
    assert ("failed-before" in stopped, "nothing-changed" in stopped) == (False, True)


def test_a_failing_test_that_earlier_edits_dropped_is_not_fixed(shop):
    shop.write({"test_shop.py": EMPTY})
    assert "failing-test-dropped" in shop.drive(shop.start(), {"a.txt": ""}, answer=CAREFUL)


def test_tolerate_is_not_for_agents(shop, cli, monkeypatch):
    shop.start()
    monkeypatch.setenv("CLAUDECODE", "1")
    for words in (["tolerate", "--reason", "mine"], ["skip-baseline", "--reason", "mine"], ["adopt-settings"]):
        assert cli("task", *words, "--id", "t", "--json").codes == ["operator-only"]
    for words in (["checks", "add", "a", "true"], ["checks", "remove", "tests"], ["prune"]):
        assert cli("--json", *words).codes == ["operator-only"]


def test_a_test_that_asks_git_can_still_be_broken_by_earlier_edits(open_shop):
    asking = (
        "from subprocess import check_output\nfrom shop import total\n\n"
        "def test_git():\n    assert b'shop.py' in check_output(['git', 'ls-files']) and total([1])\n"
    )
    shop = open_shop({"shop.py": FIXED, "test_git.py": asking})
    shop.write({"shop.py": BUGGY})
    shop.start()
    assert "nothing" in shop.tasks.tolerate("t", "try it").steps[0]
