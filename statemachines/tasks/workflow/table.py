"""The questions that lead to a task's next step."""

from enum import Enum, auto

from statemachines.kernel.decisions import OTHERWISE, Decisions
from statemachines.tasks.workflow import conditions as c
from statemachines.tasks.workflow.situation import Action, NextStep, Situation


class Question(Enum):
    IN_FLIGHT = auto()
    WORK = auto()
    NO_WORK = auto()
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


# fmt: off
NEXT = Decisions[Question | Action, Situation]("task-next", Situation, steps=Action, questions={
    Question.IN_FLIGHT: [
        (c.task_has_ended,          Action.NOTHING),
        (c.worker_is_reserved,      Action.LAUNCH),
        (c.worker_is_at_work,       Action.AWAIT_WORKER),
        (c.job_is_running,          Action.AWAIT_JOB),
        (c.contract_is_broken,      Action.REFUSE),
        (OTHERWISE,                 Question.WORK),
    ],
    Question.WORK: [
        (c.no_work_stands,          Question.NO_WORK),
        (c.rejected_work_is_stale,  Question.MAY_REPAIR),
        (c.recorded_work_is_stale,  Action.REFUSE),
        (c.nothing_changed,         Action.ASK),
        (OTHERWISE,                 Question.CHECKS),
    ],
    Question.NO_WORK: [
        (c.baseline_failed_again,   Action.REFUSE),
        (c.baseline_is_owed,        Question.MAY_BASELINE),
        (c.repair_fell_through,     Question.MAY_REPAIR),
        (OTHERWISE,                 Question.MAY_DELIVER),
    ],
    Question.CHECKS: [
        (c.failure_may_be_flaky,    Question.MAY_VERIFY),
        (c.check_is_owed,           Question.OWED_CHECK),
        (c.work_failed_a_check,     Question.FAILED_CHECK),
        (c.checks_are_unmet,        Action.REFUSE),
        (c.work_is_unrecorded,      Question.MAY_RECORD),
        (OTHERWISE,                 Question.REVIEWS),
    ],
    Question.OWED_CHECK: [
        (c.check_changed_source,    Action.REFUSE),
        (c.check_was_just_tried,    Action.REFUSE),
        (c.command_is_unknown,      Action.ASK),
        (c.last_try_fell_through,   Question.MAY_VERIFY),
        (OTHERWISE,                 Question.MAY_VERIFY),
    ],
    Question.FAILED_CHECK: [
        (c.repair_may_help,         Question.MAY_REPAIR),
        (OTHERWISE,                 Action.ASK),
    ],
    Question.REVIEWS: [
        (c.one_plan_is_uncompared,  Action.COMPARE),
        (c.plans_are_uncompared,    Action.ASK),
        (c.verdict_is_in_prose,     Action.ASK),
        (c.verdict_is_unrecorded,   Question.NEW_VERDICT),
        (c.review_has_passed,       Question.CLOSING),
        (c.changes_are_required,    Question.MAY_REPAIR),
        (c.review_is_blocked,       Action.ASK),
        (OTHERWISE,                 Question.MAY_REVIEW),
    ],
    Question.NEW_VERDICT: [
        (c.verdict_is_sound,        Action.RECORD_REVIEW),
        (c.verdict_is_negative,     Question.MAY_REPAIR),
        (c.flags_are_unanswered,    Question.MAY_REVIEW),
        (OTHERWISE,                 Question.MAY_REVIEW),
    ],
    Question.CLOSING: [
        (c.report_is_owed,          Action.REPORT),
        (c.gates_are_unmet,         Action.ASK),
        (c.report_may_be_behind,    Action.REPORT),
        (OTHERWISE,                 Action.CLOSE),
    ],
    Question.MAY_BASELINE: [
        (c.deadline_has_passed,     Action.REFUSE),
        (OTHERWISE,                 Action.BASELINE),
    ],
    Question.MAY_DELIVER: [
        (c.paths_are_unknown,       Action.ASK),
        (c.no_room_for_a_delivery,  Action.REFUSE),
        (OTHERWISE,                 Action.DELIVER),
    ],
    Question.MAY_REPAIR: [
        (c.nothing_to_repair,       Question.MAY_DELIVER),
        (c.no_room_for_a_repair,    Action.REFUSE),
        (OTHERWISE,                 Action.REPAIR),
    ],
    Question.MAY_VERIFY: [
        (c.another_is_writing,      Action.REFUSE),
        (c.deadline_has_passed,     Action.REFUSE),
        (OTHERWISE,                 Action.VERIFY),
    ],
    Question.MAY_RECORD: [
        (c.results_are_missing,     Question.MAY_DELIVER),
        (c.another_is_writing,      Action.REFUSE),
        (OTHERWISE,                 Action.RECORD_WORK),
    ],
    Question.MAY_REVIEW: [
        (c.no_room_for_a_review,    Action.REFUSE),
        (OTHERWISE,                 Action.REVIEW),
    ],
})
# fmt: on


def next_step(situation: Situation) -> NextStep:
    """Its target and its reasons are what the conditions on the way found, the last first."""
    action, findings = NEXT.decide(situation)
    assert isinstance(action, Action)
    target = next((found for found in reversed(findings) if isinstance(found, str)), "")
    reasons = (reason for found in reversed(findings) if isinstance(found, tuple) for reason in found)
    return NextStep(action, target, tuple(dict.fromkeys(reasons)))
