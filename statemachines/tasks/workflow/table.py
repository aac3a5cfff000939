"""The questions that lead to a task's next step."""

from enum import Enum, auto

from statemachines.kernel.decisions import OTHERWISE, Decisions
from statemachines.tasks.workflow import conditions as c
from statemachines.tasks.workflow import stops
from statemachines.tasks.workflow.situation import Action, NextStep, Situation


class Question(Enum):
    IN_FLIGHT = auto()
    WORK = auto()
    NO_WORK = auto()
    NEEDS = auto()
    TRY_AGAIN = auto()
    CHECKS = auto()
    OWED_CHECK = auto()
    FAILED_CHECK = auto()
    REVIEWS = auto()
    NEW_VERDICT = auto()
    CLOSING = auto()
    MAY_BASELINE = auto()
    MAY_DELIVER = auto()
    MAY_REPAIR = auto()
    MAY_VERIFY = auto()
    MAY_RECORD = auto()
    MAY_REVIEW = auto()
    MAY_RECORD_REVIEW = auto()


# fmt: off
NEXT = Decisions[Question | Action, Situation]("task-next", Situation, steps=Action, questions={
    Question.IN_FLIGHT: [
        (c.task_has_ended,                Action.NOTHING),
        (c.reserved_review_is_stale,      Action.WITHDRAW),
        (c.reserved_repair_is_needless,   Action.WITHDRAW),
        (c.worker_is_reserved,            Action.LAUNCH),
        (c.worker_has_lost_its_run,       Action.ASK),
        (c.worker_is_at_work,             Action.AWAIT_WORKER),
        (c.job_is_running,                Action.AWAIT_JOB),
        (c.contract_is_broken,            Action.REFUSE),
        (OTHERWISE,                       Question.WORK),
    ],
    Question.WORK: [
        (c.paths_are_needed,              Question.NEEDS),
        (c.retry_would_be_the_same,       Question.TRY_AGAIN),
        (c.no_work_stands,                Question.NO_WORK),
        (c.rejection_outlasts_an_edit,    Question.MAY_REPAIR),
        (c.work_needs_doing_again,        Question.TRY_AGAIN),
        (c.nothing_changed,               Question.TRY_AGAIN),
        (OTHERWISE,                       Question.CHECKS),
    ],
    Question.NEEDS: [
        (c.widening_would_not_do,         Action.REFUSE),
        (OTHERWISE,                       Action.ASK),
    ],
    Question.TRY_AGAIN: [
        (c.worker_is_expected,            Question.MAY_REPAIR),
        (c.no_room_for_a_worker,          Action.REFUSE),
        (c.work_needs_doing_again,        Action.REFUSE),
        (OTHERWISE,                       Action.ASK),
    ],
    Question.NO_WORK: [
        (c.baseline_failed_again,         Action.REFUSE),
        (c.baseline_is_owed,              Question.MAY_BASELINE),
        (c.repair_fell_through,           Question.MAY_REPAIR),
        (OTHERWISE,                       Question.MAY_DELIVER),
    ],
    Question.CHECKS: [
        (c.failure_may_be_flaky,          Question.MAY_VERIFY),
        (c.check_is_owed,                 Question.OWED_CHECK),
        (c.work_failed_a_check,           Question.FAILED_CHECK),
        (c.checks_are_unmet,              Action.REFUSE),
        (c.work_is_unrecorded,            Question.MAY_RECORD),
        (c.edits_are_unrecorded,          Question.MAY_RECORD),
        (OTHERWISE,                       Question.REVIEWS),
    ],
    Question.OWED_CHECK: [
        (c.check_changed_source,          Action.REFUSE),
        (c.check_was_just_tried,          Action.REFUSE),
        (c.command_is_unknown,            Action.ASK),
        (c.last_try_fell_through,         Question.MAY_VERIFY),
        (OTHERWISE,                       Question.MAY_VERIFY),
    ],
    Question.FAILED_CHECK: [
        (c.worker_is_expected,            Question.MAY_REPAIR),
        (c.old_failures_had_their_repair, Action.ASK),
        (c.repair_was_idle,               Question.TRY_AGAIN),
        (OTHERWISE,                       Question.MAY_REPAIR),
    ],
    Question.REVIEWS: [
        (c.one_plan_is_uncompared,        Action.COMPARE),
        (c.plans_are_uncompared,          Action.ASK),
        (c.verdict_is_in_prose,           Action.ASK),
        (c.rejection_went_unanswered,     Question.TRY_AGAIN),
        (c.verdict_is_unrecorded,         Question.NEW_VERDICT),
        (c.review_has_passed,             Question.CLOSING),
        (c.changes_are_required,          Question.MAY_REPAIR),
        (c.review_is_blocked,             Question.TRY_AGAIN),
        (OTHERWISE,                       Question.MAY_REVIEW),
    ],
    Question.NEW_VERDICT: [
        (c.verdict_is_sound,              Question.MAY_RECORD_REVIEW),
        (c.verdict_is_negative,           Question.MAY_REPAIR),
        (c.flags_are_unanswered,          Question.MAY_REVIEW),
        (OTHERWISE,                       Question.MAY_REVIEW),
    ],
    Question.CLOSING: [
        (c.report_is_owed,                Action.REPORT),
        (c.external_review_objects,       Question.TRY_AGAIN),
        (c.owner_objects,                 Question.TRY_AGAIN),
        (c.artifacts_are_missing,         Question.TRY_AGAIN),
        (c.gates_are_unmet,               Action.ASK),
        (c.report_may_be_behind,          Action.REPORT),
        (OTHERWISE,                       Action.CLOSE),
    ],
    Question.MAY_BASELINE: [
        (c.deadline_has_passed,           Action.REFUSE),
        (OTHERWISE,                       Action.BASELINE),
    ],
    Question.MAY_DELIVER: [
        (c.only_children_have_work,       Action.ASK),
        (c.paths_are_unknown,             Action.ASK),
        (c.no_room_for_a_delivery,        Action.REFUSE),
        (OTHERWISE,                       Action.DELIVER),
    ],
    Question.MAY_REPAIR: [
        (c.nothing_to_repair,             Question.MAY_DELIVER),
        (c.no_room_for_a_repair,          Action.REFUSE),
        (OTHERWISE,                       Action.REPAIR),
    ],
    Question.MAY_VERIFY: [
        (c.another_is_writing,            Action.REFUSE),
        (c.deadline_has_passed,           Action.REFUSE),
        (OTHERWISE,                       Action.VERIFY),
    ],
    Question.MAY_RECORD: [
        (c.results_are_missing,           Question.MAY_DELIVER),
        (c.another_is_writing,            Action.REFUSE),
        (c.work_cannot_be_recorded,       Action.REFUSE),
        (OTHERWISE,                       Action.RECORD_WORK),
    ],
    Question.MAY_REVIEW: [
        (c.no_room_for_a_review,          Action.REFUSE),
        (OTHERWISE,                       Action.REVIEW),
    ],
    Question.MAY_RECORD_REVIEW: [
        (c.verdict_cannot_be_recorded,    Action.REFUSE),
        (OTHERWISE,                       Action.RECORD_REVIEW),
    ],
})
# fmt: on


def next_step(situation: Situation) -> NextStep:
    """Its target and its reasons are what the conditions on the way found, the last first."""
    action, findings = NEXT.decide(situation)
    assert isinstance(action, Action)
    target = next((found for found in reversed(findings) if isinstance(found, str)), "")
    last, *earlier = [found for found in reversed(findings) if isinstance(found, tuple)] or [()]
    causes = [reason for found in earlier for reason in found]
    reasons = stops.as_one(last, causes) if action is Action.REFUSE else (*last, *causes)
    return NextStep(action, target, tuple(dict.fromkeys(reasons)))
