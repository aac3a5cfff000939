import shlex

import pytest

from tests.evidence.shop import FIXED, PYTEST, flagged

WEB = {"web/package.json": '{"scripts": {"test": "node --test"}}', "web/cart.test.js": "process.exit(1)\n"}
ADDING = "statemachines checks add tests.web --cwd web -- npm test"


def unrun(shop, edit):
    view = shop.step(shop.start(fast=True), {"shop.py": FIXED} | edit)
    return view, [subject for kind, subject in flagged(view) if kind == "suite-not-run"]


def test_a_suite_that_the_task_adds_must_be_answered_for(shop):
    view, suites = unrun(shop, WEB)
    assert suites == [f"web (`{ADDING}`)"]
    assert shop.drive(view) != "DONE"


@pytest.mark.parametrize(("edit", "count"), [({"web/cart.js": ""}, 1), ({}, 0)])
def test_a_later_task_is_flagged_if_it_changes_that_suites_folder(shop, edit, count):
    shop.commit(WEB)
    assert len(unrun(shop, edit)[1]) == count


def test_the_flags_command_adds_the_suite(shop, cli):
    shop.commit(WEB)
    assert cli(*shlex.split(ADDING)[1:]).exit_code == 0
    assert ("tests.web", True, "web") in [(check.name, check.required, check.cwd) for check in shop.checks.list()]


def test_a_second_suite_in_the_root_is_flagged(shop):
    suites = unrun(shop, {name.removeprefix("web/"): text for name, text in WEB.items()})[1]
    assert suites == ["the root (`statemachines checks add tests.npm -- npm test`)"]


@pytest.mark.parametrize(
    "check",
    [
        {"command": ["npm", "test"], "cwd": "./web/"},
        {"command": ["npm", "--prefix", "web", "test"]},
        {"command": ["sh", "all.sh"]},
    ],
)
def test_a_suite_that_even_an_optional_check_runs_is_not_flagged(shop, check):
    shop.edit_settings(checks={"web": check})
    shop.commit(WEB | {"all.sh": "cd web && npm test\n"})
    assert unrun(shop, {"web/cart.js": ""})[1] == []


def test_a_suite_whose_tests_an_outer_check_ran_is_not_flagged(shop):
    inner = {"lib/pytest.ini": "[pytest]\n", "lib/test_lib.py": "def test_lib():\n    assert True\n"}
    assert unrun(shop, inner)[1] == []


def test_a_script_of_the_projects_own_stands_for_one_suite(shop):
    shop.edit_settings(checks={"tests": {"command": ["sh", "run.sh"]}})
    shop.commit({"run.sh": f"RUNS=/dev/null {shlex.join(PYTEST)}\n"})
    assert unrun(shop, {})[1] == []
