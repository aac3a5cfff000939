import sys

import pytest
from attrs import evolve

from statemachines.cli.explore import explore
from statemachines.evidence import holds
from statemachines.tasks import runs
from statemachines.tasks.exploration import moves
from statemachines.tasks.exploration.scenarios import scenarios
from statemachines.tasks.machines import budget
from statemachines.tasks.task import checking, gates, recording, reserving


def scenario(name):
    return next(scenario for scenario in scenarios() if scenario.name == name)


def test_the_default_run_is_complete_and_keeps_every_promise(cli):
    ran = cli("explore", "tasks", "--json")
    assert (ran.exit_code, ran.json["violations"], ran.json["complete"]) == (0, [], True)
    assert ran.json["states"] >= 10_000
    reached = {run["name"]: run["reached"] for run in ran.json["scenarios"]}
    assert all(
        "DONE" in reached[name]["task"] for name in ("checks", "criteria", "edits", "reviews", "flags", "settings")
    )
    assert all("DONE" in reached[name]["task"] for name in ("second looks", "given edits", "widening", "withdrawals"))
    assert "Withdraw" not in str(ran.json["untaken"])
    assert {"WRITING", "READING"} <= set(reached["paths"]["checkout"])


@pytest.mark.parametrize(
    ("guard", "name", "rule"),
    [
        (gates.checks_pass, "checks", "done_is_checked"),
        (gates.criteria_met, "criteria", "done_is_checked"),
        (gates.review_passed, "criteria", "done_is_reviewed"),
        (recording.pass_earned, "reviews", "done_is_reviewed"),
        (recording.repeats_the_reviewer, "reviews", "done_is_reviewed"),
        (recording.dispatch_fit, "reviews", "done_is_reviewed"),
        (recording.names_current_source, "edits", "done_is_reviewed"),
        (checking.baseline_taken, "baselines", "baseline_comes_first"),
        (gates.something_changed, "idle workers", "done_is_a_change"),
        (gates.settings_untouched, "settings", "done_keeps_the_settings"),
        (gates.something_changed, "given edits", "done_is_a_change"),
        (gates.review_passed, "second looks", "done_is_reviewed"),
        (reserving.needs_met, "needs", "needs_are_heeded"),
        (budget.slot_available, "room", "budgets_hold"),
        (budget.slot_available, "budgets", "budgets_hold"),
        (budget.review_round_left, "reviews", "budgets_hold"),
        (budget.raises_the_true_limit, "budgets", "budgets_hold"),
        (holds.paths_are_free, "paths", "no_path_is_shared"),
        (holds.room_for_a_writer, "paths", "no_path_is_shared"),
        (gates.dispatches_settled, "criteria", "can_end"),
    ],
)
def test_a_promise_breaks_without_its_guard(guard, name, rule):
    (violation,) = scenario(name).explore(without=[guard]).violations
    assert violation.rule == rule
    assert violation.trace


def test_a_worker_passes_its_own_work_without_the_rule_of_independence(monkeypatch):
    monkeypatch.setattr(gates, "independent", lambda *_: ())  # recording a review and closing both ask it
    (violation,) = scenario("reviews").explore().violations
    assert violation.rule == "done_is_reviewed"
    assert "the worker ends t-02 with PASS" in [step.move for step in violation.trace]


def test_a_careless_pass_closes_flagged_work_without_the_rule_that_flags_are_answered(monkeypatch):
    monkeypatch.setattr(gates, "answered_in", lambda *_: ())  # recording a review and closing both ask it
    (violation,) = scenario("flags").explore().violations
    assert violation.rule == "done_is_reviewed"


def test_a_dropped_test_gets_through_without_the_rule_that_tests_stand(monkeypatch):
    monkeypatch.setattr(runs, "tests_stand", lambda *_: ())
    (violation,) = scenario("flags").explore().violations
    assert violation.rule == "done_is_checked"


def test_earlier_edits_go_unreviewed_without_the_rule_that_a_review_saw_the_change(monkeypatch):
    monkeypatch.setattr(gates, "saw_the_change", lambda *_: True)
    (violation,) = scenario("widening").explore().violations
    assert violation.rule == "done_is_reviewed"


def test_work_goes_unreviewed_if_a_second_look_may_build_on_any_verdict(monkeypatch):
    monkeypatch.setattr(moves, "last_approval", lambda task, _: next((a for a in task.attempts if a.verdict), None))
    (violation,) = scenario("second looks").explore().violations
    assert violation.rule == "done_is_reviewed"


def test_a_refund_is_noticed(monkeypatch):
    step = budget.BUDGET.step

    def refunding(current, event):
        moved = step(current, event)
        refund = isinstance(event, budget.Account)
        return moved._replace(data=evolve(moved.data, spent=moved.data.spent - refund))

    monkeypatch.setattr(budget.BUDGET, "step", refunding)
    assert "nothing_is_refunded" in [violation.rule for violation in scenario("budgets").explore().violations]


def test_only_a_terminal_is_shown_progress(capsys, monkeypatch):
    def stderr():
        explore.main(["tasks", "--max-states", "5"], standalone_mode=False)
        return capsys.readouterr().err

    assert stderr() == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "checks: 1 states, 1 to visit" in stderr()
