from concurrent.futures import ThreadPoolExecutor

import pytest

from statemachines import Refused
from tests.tasks.team import BAD, GOOD, HIGH, TESTS, python


@pytest.fixture
def started(team):
    return team.tasks.start("Answer correctly", ["src"], id="t", fast=True).launch


def test_a_fix_with_a_failed_check_and_a_repair(team, started):
    assert (started.agent, started.prompt.splitlines()[0]) == (
        "nccgs-fast-implementer",
        f"[NCCGS-DISPATCH:{started.dispatch}]",
    )
    team.run(started.dispatch, {"src/app.py": "answer = 43\n"})
    view = team.tasks.advance("t")
    assert view.steps == ("ran tests: FAIL", "reserved a repair")
    assert view.dispatches[-1].write_paths == ("src/app.py",)
    assert "tests exited 1" in view.launch.prompt
    team.run(view.launch.dispatch, {"src/app.py": GOOD})
    launch = team.tasks.advance("t").launch
    assert launch.agent == "nccgs-adversarial-reviewer"
    template = launch.prompt[launch.prompt.index("```nccgs-review") :]
    team.run(
        launch.dispatch, handoff="Status: COMPLETE\n" + template.replace('"BLOCKED"', '"PASS"').replace("false", "true")
    )
    done = team.tasks.advance("t")
    assert (done.state, done.launch, done.budget.spent) == ("DONE", None, 3)
    assert done.next == ("statemachines task commit --id t",)
    assert "+answer = 42" in team.tasks.diff("t").patch


def test_a_repair_gets_the_files_that_the_review_names_within_the_tasks_paths(team):
    team.write("src/other.py", "")
    team.run(team.tasks.start("Answer correctly", ["src"], id="t").launch.dispatch, {"src/app.py": GOOD})
    findings = [HIGH | {"description": "See src/other.py:3 and docs/design.md."}, HIGH | {"file": "src/new.py"}]
    team.review(verdict="CHANGES_REQUIRED", findings=findings, dispatch=team.tasks.advance("t").launch.dispatch)
    view = team.tasks.advance("t")
    assert view.dispatches[-1].write_paths == ("src/app.py", "src/other.py", "src/new.py")
    assert "See src/other.py:3" in view.launch.prompt


def test_start_is_all_or_nothing_and_names_the_task(team, started):
    with team.refused("path-overlap"):
        team.tasks.start("Écrire the docs", ["src/app.py"])
    assert [team.tasks.start("Écrire the docs", ["docs"]).id, *(task.id for task in team.tasks.list("WORK"))][:2] == [
        "ecrire-the-docs"
    ] * 2


def test_advance_repeats_itself_while_a_worker_is_needed_or_running(team, started):
    assert team.tasks.advance("t").launch == started
    team.claim(started.dispatch)
    view = team.tasks.advance("t")
    assert (view.launch, view.steps, view.budget.spent) == (None, (), 1)


def test_callers_who_advance_at_once_get_one_dispatch(team, started):
    team.run(started.dispatch, {"src/app.py": GOOD})
    with ThreadPoolExecutor(4) as pool:
        launches = {view.launch.dispatch for view in pool.map(team.tasks.advance, ["t"] * 4)}
    assert (len(launches), team.tasks.inspect("t").budget.spent) == (1, 2)


def test_a_failed_worker_is_followed_by_another_until_the_budget_says_no(team, started):
    team.run(started.dispatch, handoff="Status: PARTIAL")
    team.run(team.tasks.advance("t").launch.dispatch, handoff="Status: PARTIAL")
    with team.refused("slot-protected"):
        team.tasks.advance("t")
    assert team.tasks.inspect("t").next == (
        "statemachines task extend --id t --workers 1 --reviews 1 --reason approved",
    )


@pytest.mark.no_remedy("a program must be installed")
def test_a_check_that_cannot_start_spends_no_repair(team):
    team.settings(checks={"tests": {"command": ["../not-installed"]}})
    team.write("../not-installed", "#!/bin/sh\n").chmod(0o755)
    launch = team.tasks.start("Answer correctly", ["src"], id="t").launch
    (team.root / "../not-installed").unlink()
    team.run(launch.dispatch, {"src/app.py": GOOD})
    with pytest.raises(Refused, match="check-failed"):
        team.tasks.advance("t")
    team.write("../not-installed", "#!/bin/sh\n").chmod(0o755)
    assert team.tasks.advance("t").steps[0] == "ran tests: PASS"


def test_a_check_is_run_again_after_a_repair_that_mended_only_the_environment(team):
    team.settings(checks={"tests": {"command": python("open('../installed')")}})
    team.run(team.tasks.start("Answer correctly", ["src"], id="t").launch.dispatch, {"src/app.py": GOOD})
    team.run(team.tasks.advance("t").launch.dispatch, {"../installed": ""})
    assert team.tasks.advance("t").state == "REVIEW"


def test_a_check_with_no_command_is_asked_for_once(team):
    team.settings()
    team.run(
        team.tasks.start("Answer correctly", ["src"], id="t", checks=["unit"]).launch.dispatch,
        {"src/app.py": BAD + "#"},
    )
    assert team.tasks.advance("t").next == ("statemachines task verify --id t --name unit -- COMMAND",)
    team.tasks.verify("t", "unit", TESTS)
    team.run(team.tasks.advance("t").launch.dispatch, {"src/app.py": GOOD})
    assert team.tasks.advance("t").state == "REVIEW"


def test_a_blocked_review_is_for_a_person(team, started):
    team.run(started.dispatch, {"src/app.py": GOOD})
    conditions = [{"id": "C", "description": "Show the benchmark"}]
    team.review(verdict="BLOCKED", conditions=conditions, dispatch=team.tasks.advance("t").launch.dispatch)
    view = team.tasks.advance("t")
    assert view.launch is None
    assert "Show the benchmark" in view.waiting[0].message


def test_advance_takes_a_plan_from_init_to_done(team):
    team.init_audit(mode="plan", revises="docs/design.md")
    team.run(team.tasks.advance("t").launch.dispatch, {"out.md": "Draft"})
    team.review(verdict="CHANGES_REQUIRED", dispatch=team.tasks.advance("t").launch.dispatch)
    team.run(team.tasks.advance("t").launch.dispatch, {"out.md": "Better"})
    team.review(dispatch=team.tasks.advance("t").launch.dispatch)
    assert team.tasks.advance("t").state == "DONE"


def test_checks_wait_for_another_tasks_writer(team, started):
    team.run(started.dispatch, {"src/app.py": GOOD})
    other = team.tasks.start("Write the docs", ["docs"]).launch.dispatch
    with team.refused("reader-writer-overlap", saying=other):
        team.tasks.advance("t")
    team.run(other)
    assert team.tasks.advance("t").state == "REVIEW"


@pytest.mark.no_remedy("a program must be installed")
def test_an_audits_failed_check_is_tried_again(team):
    team.settings(requiredChecks=["env"], checks={"env": {"command": python("open('../installed')")}})
    team.init_audit()
    team.run(team.tasks.advance("t").launch.dispatch, {"out.md": "Risks"})
    with pytest.raises(Refused, match="check-failed"):
        team.tasks.advance("t")
    team.write("../installed", "")
    assert team.tasks.advance("t").state == "REVIEW"


def test_a_log_full_of_odd_words_still_gives_a_repair(team):
    team.settings(checks={"tests": {"command": python("print('語' * 150 + '.x ../a.b'); raise SystemExit(1)")}})
    team.run(team.tasks.start("Answer correctly", ["src"], id="t").launch.dispatch, {"src/app.py": GOOD})
    assert team.tasks.advance("t").dispatches[-1].write_paths == ("src/app.py",)


def test_starts_at_once_get_ids_of_their_own(team):
    team.policy(maxParallelWorkers=4)
    with ThreadPoolExecutor(4) as pool:
        assert len({view.id for view in pool.map(lambda path: team.tasks.start("Tidy up", [path]), "abcd")}) == 4
