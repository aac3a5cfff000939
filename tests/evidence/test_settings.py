import json
import sys

import pytest

from statemachines import InvalidInput, Refused
from tests.evidence.shop import FIXED, PYTEST

TRUE = {"command": [sys.executable, "-S", "-c", ""]}
NEEDS_LICENCE = {"command": [sys.executable, "-S", "-c", "open('LICENCE')"]}
POLICY = ".statemachines/execution.json"


def tamper(shop, **changes):
    return lambda: (shop.write({"shop.py": FIXED}), shop.edit_settings(**changes))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"checks": {"tests": TRUE}}, "checks.tests"),
        ({"checks": {"mine": TRUE}}, "checks.mine"),
        ({"requiredChecks": []}, "requiredChecks"),
    ],
)
def test_a_workers_change_blocks_until_it_is_undone(shop, changes, named):
    shop.work(shop.start(), tamper(shop, **changes))
    for blocked in (shop.tasks.advance, lambda id: shop.tasks.refresh_inputs(id, "take it up")):
        with pytest.raises(Refused, match=f"settings-changed: {named} in project.json"):
            blocked("t")
    shop.git("checkout", ".statemachines")
    assert shop.drive(shop.tasks.advance("t")) == "DONE"


def test_a_workers_change_outlasts_its_task(shop):
    claimed = shop.claim(shop.start())
    shop.edit_settings(checks={"tests": TRUE})
    shop.dispatches.fail(claimed.id, "crashed")
    shop.tasks.cancel("t", "start afresh")
    with pytest.raises(Refused, match="task adopt-settings --id t"):
        shop.start(id="next")
    shop.checks.add("lint", TRUE["command"])
    with pytest.raises(Refused, match="settings-changed"):
        shop.start(id="next")
    shop.tasks.adopt_settings("t")
    assert shop.start(id="next").launch


def test_a_person_adopts_a_workers_change_with_one_command(shop):
    shop.work(shop.start(), tamper(shop, checks={"tests": TRUE}))
    shop.tasks.adopt_settings("t")
    assert (shop.drive(shop.tasks.advance("t")), shop.launched) == ("DONE", ["work", "review"])
    assert shop.tasks.inspect("t").checks[0].command == tuple(TRUE["command"])


def test_a_workers_change_of_policy_is_named_too(shop):
    shop.work(shop.start(), {"shop.py": FIXED, POLICY: json.dumps({"schemaVersion": 1, "acceptanceRequired": True})})
    with pytest.raises(Refused, match=r"settings-changed: acceptanceRequired in execution\.json"):
        shop.tasks.advance("t")
    shop.tasks.adopt_settings("t")
    assert shop.drive(shop.tasks.advance("t")) == {"acceptance-missing"}


def test_saving_the_settings_in_another_layout_is_no_change(shop):
    file = shop.root / ".statemachines/project.json"
    relaid = json.dumps(json.loads(file.read_text()), indent=8).replace("\n", "\r\n").encode("utf-8-sig")
    assert shop.drive(shop.start(), lambda: (shop.write({"shop.py": FIXED}), file.write_bytes(relaid))) == "DONE"


@pytest.mark.parametrize("how", ["by hand", "by command while a worker runs"])
def test_a_check_that_the_user_adds_in_mid_work_applies(shop, how):
    view = shop.start()
    if how == "by hand":
        shop.work(view, {"shop.py": FIXED})
        shop.edit_settings(checks={"licence": NEEDS_LICENCE}, requiredChecks=["licence"])
    else:
        shop.work(view, lambda: (shop.write({"shop.py": FIXED}), shop.checks.add("licence", NEEDS_LICENCE["command"])))
    view = shop.tasks.advance("t")
    assert "licence exited 1" in view.launch.prompt
    assert shop.drive(view, {"LICENCE": ""}, answer="The check asks for it.") == "DONE"


def test_a_check_added_after_the_review_still_holds_the_close(shop):
    view = shop.step(shop.start(), {"shop.py": FIXED})
    shop.review(view)
    shop.tasks.record("t", "review", dispatch=view.launch.dispatch)
    shop.tasks.report("t", "success", "Fixed")
    shop.edit_settings(checks={"lint": TRUE}, requiredChecks=["lint"])
    with pytest.raises(Refused, match="lint has not run"):
        shop.tasks.close("t")
    assert shop.tasks.advance("t").state == "DONE"


def test_an_edit_between_workers_weakens_no_pinned_check(shop):
    shop.work(shop.start(), {"a.txt": ""})
    shop.edit_settings(checks={"tests": TRUE})
    assert "failed-before" in shop.drive(shop.tasks.advance("t"))


def test_a_branch_without_the_settings_starts_no_task_and_changes_no_open_one(shop):
    shop.work(shop.start("a.txt"), {"a.txt": ""})
    shop.git("rm", "-q", ".statemachines/project.json")
    with pytest.raises(Refused, match="settings-changed"):
        shop.start("b.txt", id="next")
    assert "failed-before" in shop.drive(shop.tasks.advance("t"))


def test_the_projects_suites_are_required_whatever_the_task_names(shop):
    shop.edit_settings(checks={"lint": TRUE, "tests.more": TRUE, "tests-by-hand": TRUE})
    view = shop.step(shop.start(checks=["lint"]), {"shop.py": FIXED})
    assert {check.name for check in view.checks} == {"lint", "tests", "tests.more"}


@pytest.mark.parametrize(("file", "runs"), [("web/a.js", True), ("styles/deep/a.css", True), ("webs/a.js", False)])
def test_a_check_with_paths_runs_only_for_changes_there(shop, file, runs):
    shop.commit({"web/index.html": ""})
    shop.checks.add("web", TRUE["command"], paths=["./web/", "*.css"])
    view = shop.step(shop.start("shop.py"), {"shop.py": FIXED, file: ""})
    assert ("web" in {check.name for check in view.checks}) == runs


def test_checks_are_added_listed_run_and_removed(shop, cli):
    shop.commit({"web/here.txt": ""})
    code = "import os; open('here.txt'); assert os.environ['MODE'] == 'a=b'"
    assert (
        cli(
            "checks", "add", "web", "--cwd", "web", "--env", "MODE=a=b", "--optional", "--", sys.executable, "-c", code
        ).exit_code
        == 0
    )
    listed = cli("checks", "list", "--json").json["checks"]
    assert [(check["name"], check["required"], check["cwd"]) for check in listed] == [
        ("tests", True, None),
        ("web", False, "web"),
    ]
    assert cli("checks", "run", "web").exit_code == 0
    ran = cli("checks", "run", "--json")
    assert (ran.exit_code, ran.codes, ran.json["checks"][0]["tests"]) == (
        1,
        ["check-failed"],
        {"passed": 1, "failed": 1, "skipped": 0, "unloaded": 0},
    )
    shop.start()
    assert shop.runs == 1
    assert cli("checks", "remove", "web").exit_code == 0
    assert cli("checks", "remove", "web", "--json").codes == ["not-found"]


@pytest.mark.parametrize(
    "options",
    [
        {"folder": "../elsewhere"},
        {"folder": "/tmp"},
        {"paths": ["C:\\web"]},
        {"timeout_ms": 5},
        {"env": {"A=B": ""}},
        {"required": False},
    ],
)
def test_a_bad_check_changes_nothing(shop, options):
    with pytest.raises(InvalidInput):
        shop.checks.add("tests", PYTEST, **options)
    assert shop.git("status", "--porcelain") == ""
