"""The conditions in the table. One that holds gives what it found: the step's target, its reasons, or just True."""

from typing import TypeAlias

from statemachines.evidence import holds
from statemachines.evidence.review import Verdict
from statemachines.kernel.errors import Reason
from statemachines.tasks import advice
from statemachines.tasks.commands import dispatching, running
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.machines.dispatch import COMPLETED, RESERVED
from statemachines.tasks.model import TaskState
from statemachines.tasks.task import checking, gates, recording, reserving
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind, Purpose
from statemachines.tasks.workflow.situation import MOST_TRIES, Action, CheckStanding, Situation

Found: TypeAlias = str | tuple[Reason, ...] | bool | None


def task_has_ended(now: Situation) -> Found:
    return now.state in TASK.final


def worker_is_reserved(now: Situation) -> Found:
    return next((attempt.id for attempt in now.task.in_flight if attempt.state is RESERVED), None)


def worker_is_at_work(now: Situation) -> Found:
    return next((attempt.id for attempt in now.task.in_flight), None)


def job_is_running(now: Situation) -> Found:
    return next((job.id for job in now.task.running), None)


def contract_is_broken(now: Situation) -> Found:
    """The inputs, the policy, the settings or the checkout are not as the task pinned them."""
    return now.unmet(*gates.CONTRACT_HOLDS)


def no_work_stands(now: Situation) -> Found:
    """No worker has started, or the last one cannot certify the work."""
    return now.last_work is None or any(recording.unfitness(now.task, now.last_work, now.task.work_kind))


def recorded_work_is_stale(now: Situation) -> Found:
    """The source or the evidence has changed since the work was recorded."""
    return now.last_work is not None and now.last_work.consumed and now.unmet(gates.work_current)


def rejected_work_is_stale(now: Situation) -> Found:
    """It is, but its review asked for more work anyway."""
    judged = now.task.review and now.task.review.assessment
    return bool(judged and judged.verdict is not Verdict.PASS and recorded_work_is_stale(now))


def nothing_changed(now: Situation) -> Found:
    return bool(work_is_unrecorded(now)) and now.unmet(gates.something_changed)


def baseline_is_owed(now: Situation) -> Found:
    """A check that could not run is tried again on each run, since the user may have mended it."""
    return bool(_awaiting_baseline(now)) and (_unusable_baselines(now) or True)


def baseline_failed_again(now: Situation) -> Found:
    return now.has_taken(Action.BASELINE) and _unusable_baselines(now)


def repair_fell_through(now: Situation) -> Found:
    return now.last_work is not None and now.last_work.purpose is Purpose.REPAIR


def failure_may_be_flaky(now: Situation) -> Found:
    """A test has newly failed, and only once on this source."""
    return now.standings.get(now.due_check) is CheckStanding.FLAKY and now.due_check


def check_is_owed(now: Situation) -> Found:
    """A required check has no run that judges the work."""
    return now.due_check


def work_failed_a_check(now: Situation) -> Found:
    return CheckStanding.FAILED in now.standings.values() and (checks_are_unmet(now) or True)


def checks_are_unmet(now: Situation) -> Found:
    return now.unmet(gates.checks_pass, gates.criteria_met)


def work_is_unrecorded(now: Situation) -> Found:
    return now.last_work is not None and not now.last_work.consumed and now.last_work.id


def check_changed_source(now: Situation) -> Found:
    """A check that has just run wrote outside the work's paths."""
    return tuple(reason for run in now.fresh_runs if run.strayed for reason in run.faults)


def check_was_just_tried(now: Situation) -> Found:
    """This run of `advance` has tried it, and it did not merely tidy the source."""
    tries = now.tries(now.due_check)
    tidied = now.task.deciding_run(now.due_check, now.facts.snapshot) is None
    if not tries or (tidied and tries < MOST_TRIES):
        return False
    return tuple(reason for run in now.fresh_runs for reason in run.faults) or checks_are_unmet(now) or True


def last_try_fell_through(now: Situation) -> Found:
    """Since the work, the check could not start, or wrote outside the work's paths."""
    run = now.task.last_run(now.due_check)
    if not (run and run.job.end and now.last_work and run.started_at > now.last_work.settled_at):
        return False
    return (run.strayed or run.job.end.ending == "not-started") and run.faults


def command_is_unknown(now: Situation) -> Found:
    """The check has no pinned command, and has never been given one."""
    known = now.task.last_run(now.due_check) or now.task.contract.settings_of(now.due_check).command
    return not known and now.unmet(gates.checks_pass)


def repair_may_help(now: Situation) -> Found:
    """Failures from the start get one repair, and another only after each that mended one of them."""
    mended = checking.mended_so_far(now.task, now.facts)
    earlier = [a.mended for a in now.task.attempts if a.mended is not None and a.state is COMPLETED]
    return mended is None or all(mended > before for before in earlier)


def one_plan_is_uncompared(now: Situation) -> Found:
    """With one result, there is no doubt what to compare."""
    results = now.task.contract.intake.analysis_artifacts
    return len(results) == 1 and plans_are_uncompared(now) and results[0]


def plans_are_uncompared(now: Situation) -> Found:
    return now.unmet(reserving.design_compared)


def verdict_is_in_prose(now: Situation) -> Found:
    """The policy asks for no review block, and the reviewer wrote none."""
    task, last = now.task, now.task.attempts[-1]
    unread = last.kind is Kind.REVIEW and last.state is COMPLETED and last.verdict is None
    current = last.subject == task.subject(now.facts)
    return unread and current and not task.contract.policy.review_contract_required and (_in_prose(task.id, last.id),)


def verdict_is_unrecorded(now: Situation) -> Found:
    return now.last_verdict is not None and not now.last_verdict.consumed and now.last_verdict.id


def review_has_passed(now: Situation) -> Found:
    return now.state is TaskState.REVIEW and not now.unmet(gates.review_passed, gates.flags_answered)


def changes_are_required(now: Situation) -> Found:
    return now.last_verdict is not None and now.last_verdict.verdict is Verdict.CHANGES_REQUIRED


def review_is_blocked(now: Situation) -> Found:
    """The reviewer said BLOCKED, and no check has run since."""
    task, latest = now.task, now.last_verdict
    if latest is None or latest.verdict is not Verdict.BLOCKED or reserving.checked_since(task, latest, now.facts):
        return False
    conditions = task.review.assessment.objections if task.review and task.review.assessment else []
    return (_blocked(task.id, latest.id, conditions),)


def verdict_is_sound(now: Situation) -> Found:
    """It was earned, its reviewer is independent, and nothing has overtaken it."""
    if (latest := now.last_verdict) is None or latest.unearned or now.state is not TaskState.REVIEW:
        return False
    return not any([*recording.unfitness(now.task, latest, Kind.REVIEW), *gates.independent(now.task, latest.agent_id)])


def verdict_is_negative(now: Situation) -> Found:
    return now.last_verdict is not None and now.last_verdict.verdict is not Verdict.PASS


def flags_are_unanswered(now: Situation) -> Found:
    return now.unmet(gates.flags_answered)


def report_is_owed(now: Situation) -> Found:
    return not now.has_taken(Action.REPORT) and bool(now.unmet(gates.success_reported))


def gates_are_unmet(now: Situation) -> Found:
    return now.unmet(*gates.GATES.values())


def report_may_be_behind(now: Situation) -> Found:
    """Something that it tells of may have come after it."""
    task = now.task
    later = task.acceptance or task.receipts or task.children or task.contract.intake.required_artifacts
    return bool(later) and not now.has_taken(Action.REPORT)


def deadline_has_passed(now: Situation) -> Found:
    return tuple(running.before_the_deadline(now.reader, now.task, now.now_ms))


def another_is_writing(now: Situation) -> Found:
    """Another task or a batch holds the checkout, and its edit may be half made."""
    return holds.in_the_way(now.reader, now.checkout_id, holds.Read(holds.Hold("", now.task.id)))


def paths_are_unknown(now: Situation) -> Found:
    return now.task.mode is Mode.IMPLEMENT and not now.task.write_paths and (_no_paths(now.task.id),)


def nothing_to_repair(now: Situation) -> Found:
    """Nothing has failed, or there is no file that a repair could be given."""
    return not (reserving.has_feedback(now.task, now.facts) and now.repairable)


def results_are_missing(now: Situation) -> Found:
    """An audit or plan has not written all that it declared."""
    results = now.task.contract.intake.analysis_artifacts
    return now.task.mode is not Mode.IMPLEMENT and any(path not in now.facts.artifacts for path in results)


def no_room_for_a_delivery(now: Situation) -> Found:
    """A budget is spent, or another task or a batch is in the way. So too for a repair and a review."""
    task = now.task
    return dispatching.obstacles(now.reader, task, now.checkout_id, task.work_kind, Purpose.DELIVERY, task.write_paths)


def no_room_for_a_repair(now: Situation) -> Found:
    return dispatching.obstacles(
        now.reader, now.task, now.checkout_id, now.task.work_kind, Purpose.REPAIR, now.repairable
    )


def no_room_for_a_review(now: Situation) -> Found:
    return dispatching.obstacles(now.reader, now.task, now.checkout_id, Kind.REVIEW, Purpose.DELIVERY, ())


def _awaiting_baseline(now: Situation) -> list[str]:
    return checking.awaiting_baseline(now.task, now.task.write_paths) if now.task.write_paths else []


def _unusable_baselines(now: Situation) -> tuple[Reason, ...]:
    latest = (baseline for check in _awaiting_baseline(now) for baseline in now.task.baselines_of(check)[-1:])
    return tuple(checking.unusable(now.task, baseline) for baseline in latest)


def _no_paths(task: str) -> Reason:
    """Someone has said which paths an implementation may write."""
    return Reason.mended_by("bad-write-path", "nobody has said which paths may be written", advice.name_paths(task))


def _in_prose(task: str, review: str) -> Reason:
    """A verdict that was given in prose is written out and recorded."""
    record = advice.task_command(task, "record", "--stage", "review", "--evidence", advice.FILE)
    return Reason.mended_by("review-missing", f"{review} gave its verdict in prose", record)


def _blocked(task: str, review: str, conditions: list[str]) -> Reason:
    """A BLOCKED review is answered with evidence or a repair."""
    fix = "bring evidence:", advice.review_with_evidence(task), "or repair it:", advice.repair(task)
    return Reason.mended_by("review-missing", "; ".join([f"{review} says BLOCKED", *conditions]), *fix)
