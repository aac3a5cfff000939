"""The conditions in the table. One that holds gives what it found: the step's target, its reasons, or just True."""

from typing import TypeAlias

from statemachines.evidence import holds
from statemachines.evidence.review import Verdict
from statemachines.evidence.scope import inside
from statemachines.kernel.errors import Reason
from statemachines.tasks.commands import limits, running
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.machines.dispatch import COMPLETED, RESERVED, RUN_SESSION, shortfall
from statemachines.tasks.model import TaskState
from statemachines.tasks.task import checking, gates, recording, reserving
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind, Purpose
from statemachines.tasks.workflow import stops
from statemachines.tasks.workflow.situation import MOST_TRIES, Action, CheckStanding, Situation
from statemachines.tasks.workflow.standing import is_at_work

Found: TypeAlias = str | tuple[Reason, ...] | bool | None


def task_has_ended(now: Situation) -> Found:
    return now.state in TASK.final


def reserved_review_is_stale(now: Situation) -> Found:
    """The work has changed under it, so its launch would be refused."""
    task = now.task
    reserved = (a for a in task.in_flight if a.state is RESERVED and a.kind is Kind.REVIEW)
    stale = (a.id for a in reserved if a.subject != task.subject(now.facts) or (task.work and task.work.outgrown))
    return next((id for id in stale if not now.unmet(*gates.CONTRACT_HOLDS)), None)


def reserved_repair_is_needless(now: Situation) -> Found:
    """It was only for failures from the start, and those have since been tolerated."""
    reserved = (a for a in now.task.in_flight if a.state is RESERVED and a.purpose is Purpose.REPAIR)
    return next((a.id for a in reserved if a.mended is not None and not checks_are_unmet(now)), None)


def worker_is_reserved(now: Situation) -> Found:
    return next((attempt.id for attempt in now.task.in_flight if attempt.state is RESERVED), None)


def worker_has_lost_its_run(now: Situation) -> Found:
    """`task run` launched it and was killed, so nothing will record its end."""
    is_a_runs = any(now.dispatch(attempt).session == RUN_SESSION for attempt in now.task.in_flight)
    return is_a_runs and now.run_was_killed() and stops.killed_run(now.task.id)


def worker_is_at_work(now: Situation) -> Found:
    return next((attempt.id for attempt in now.task.in_flight), None)


def job_is_running(now: Situation) -> Found:
    return next((job.id for job in now.task.running), None)


def contract_is_broken(now: Situation) -> Found:
    """The inputs, the policy, the settings or the checkout are not as the task pinned them."""
    return now.unmet(*gates.CONTRACT_HOLDS)


def paths_are_needed(now: Situation) -> Found:
    return tuple(filter(None, [reserving.unmet_needs(now.task, now.task.lacking)]))


def widening_would_not_do(now: Situation) -> Found:
    """A limit stands in the next worker's way as well."""
    purpose = now.last_work.purpose if now.last_work else Purpose.DELIVERY
    obstacles = now.obstacles(Kind.IMPLEMENTATION, purpose, now.task.write_paths) if now.task.lacking else ()
    return tuple(filter(limits.extension_in, obstacles))


def no_work_stands(now: Situation) -> Found:
    """No worker has started, or the last one cannot certify the work."""
    if recording.work_stands(now.task):
        return False
    last = now.dispatch(now.last_work) if now.last_work else None
    return stops.unfinished(now, shortfall(last.diagnosis, last.diagnosis_code)) if last and last.diagnosis else True


def retry_would_be_the_same(now: Situation) -> Found:
    """The last worker gave up, or the last two changed nothing and stopped short, and the source is as they left it."""
    if now.last_work is None or now.task.needs or now.last_work.revision != now.task.contract.revision:
        return False
    if now.last_work.state is now.task.attempts[-1].state is COMPLETED:
        return False
    last = now.dispatch(now.last_work)
    if last.final_snapshot != now.facts.snapshot or now.task.mode is not Mode.IMPLEMENT:
        return False
    two = [now.dispatch(attempt) for attempt in now.task.attempts[-2:]]
    idle = [d for d in two if d.handoff and d.handoff.status == "PARTIAL" and d.snapshot == last.final_snapshot]
    is_stuck = len(idle) == len(two) > 1 and not any(d.handoff and d.handoff.needs for d in two)
    return bool(last.handoff and (last.handoff.gave_up or is_stuck)) and stops.blocked_worker(now, last)


def rejection_outlasts_an_edit(now: Situation) -> Found:
    """A review asked for changes, and what has been edited since is not what it named."""
    task = now.task
    if not (task.rejection and task.work and _all_work_is_recorded(now) and now.unmet(gates.work_current)):
        return False
    review = now.dispatch(task.rejection).review
    named = [f.file for f in review.assessment.findings if f.file] if review and review.assessment else []
    edited = now.facts.changed_since.get(task.work.snapshot or "", ())
    return bool(edited or not task.work.outgrown) and not inside(named or now.repairable, edited)


def work_needs_doing_again(now: Situation) -> Found:
    """What it rests on is lost or changed, as when someone edits an audit's results."""
    return _all_work_is_recorded(now) and now.unmet(gates.work_evidence_intact)


def nothing_changed(now: Situation) -> Found:
    unmet = now.unmet(gates.something_changed)
    return bool(unmet) and stops.idle(now, unmet[0].message)


def worker_is_expected(now: Situation) -> Found:
    """An operator has made room for one since the last dispatch."""
    return now.task.room_made_after == len(now.task.attempts)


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


def work_cannot_be_recorded(now: Situation) -> Found:
    """As when its handoff has been edited, or its worker's effort was not observed."""
    return now.last_work is not None and not now.last_work.consumed and now.refusal_to_record(now.last_work)


def edits_are_unrecorded(now: Situation) -> Found:
    """The task began with them, or they came after its work was recorded."""
    return now.task.mode is Mode.IMPLEMENT and bool(now.unmet(gates.work_current))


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
    if not (run and run.job.end and run.started_at > (now.last_work.settled_at if now.last_work else 0)):
        return False
    return (run.strayed or run.job.end.ending == "not-started") and run.faults


def command_is_unknown(now: Situation) -> Found:
    """The check has no pinned command, and has never been given one."""
    known = now.task.last_run(now.due_check) or now.task.contract.settings_of(now.due_check).command
    return not known and now.unmet(gates.checks_pass)


def old_failures_had_their_repair(now: Situation) -> Found:
    """Failures from the start get one repair, and another only after each that mended one of them."""
    mended = checking.mended_so_far(now.task, now.facts)
    earlier = [a.mended for a in now.task.attempts if a.mended is not None and a.state is COMPLETED]
    if mended is None:
        return False
    return any(mended <= before for before in earlier) or checking.is_only_barred(now.task, now.facts)


def repair_was_idle(now: Situation) -> Found:
    """The source is as the last repair found it."""
    last = now.last_work
    if last is None or last.purpose is not Purpose.REPAIR or now.dispatch(last).snapshot != now.facts.snapshot:
        return False
    return stops.idle_repair(now, last.id)


def rejection_went_unanswered(now: Situation) -> Found:
    """A worker has followed the review that asked for changes, and left the work as that review saw it."""
    last, review = now.last_work, now.last_verdict
    if not (last and review and review.verdict is Verdict.CHANGES_REQUIRED and last.settled_at > review.settled_at):
        return False
    return stops.idle(now, f"{last.id} changed nothing, though {review.id} asks for changes")


def one_plan_is_uncompared(now: Situation) -> Found:
    """With one result, there is no doubt what to compare."""
    results = now.task.contract.intake.analysis_artifacts
    return len(results) == 1 and plans_are_uncompared(now) and results[0]


def plans_are_uncompared(now: Situation) -> Found:
    return now.unmet(reserving.design_compared)


def verdict_is_in_prose(now: Situation) -> Found:
    """The policy asks for no review block, and the reviewer wrote none."""
    if not now.task.attempts:
        return False
    task, last = now.task, now.task.attempts[-1]
    unread = last.kind is Kind.REVIEW and last.state is COMPLETED and last.verdict is None
    current = last.subject == task.subject(now.facts)
    return unread and current and not task.contract.policy.review_contract_required and stops.in_prose(task.id, last.id)


def verdict_is_unrecorded(now: Situation) -> Found:
    return now.last_verdict is not None and not now.last_verdict.consumed and now.last_verdict.id


def review_has_passed(now: Situation) -> Found:
    return now.state is TaskState.REVIEW and not now.unmet(gates.review_passed, gates.flags_answered)


def changes_are_required(now: Situation) -> Found:
    is_rejected = now.last_verdict is not None and now.last_verdict.verdict is Verdict.CHANGES_REQUIRED
    return is_rejected and now.unmet(gates.review_passed)


def review_is_blocked(now: Situation) -> Found:
    """The reviewer said BLOCKED, and no check has run since."""
    task, latest = now.task, now.last_verdict
    if latest is None or latest.verdict is not Verdict.BLOCKED or reserving.checked_since(task, latest, now.facts):
        return False
    conditions = task.review.assessment.objections if task.review and task.review.assessment else []
    return stops.blocked_review(now, latest.id, conditions)


def verdict_is_sound(now: Situation) -> Found:
    """It was earned, its reviewer is independent, and nothing has overtaken it."""
    if (latest := now.last_verdict) is None or latest.unearned or now.state is not TaskState.REVIEW:
        return False
    return not any([*recording.unfitness(now.task, latest, Kind.REVIEW), *gates.independent(now.task, latest)])


def verdict_cannot_be_recorded(now: Situation) -> Found:
    return now.last_verdict is not None and now.refusal_to_record(now.last_verdict)


def verdict_is_negative(now: Situation) -> Found:
    return now.last_verdict is not None and now.last_verdict.verdict is not Verdict.PASS


def flags_are_unanswered(now: Situation) -> Found:
    return now.unmet(gates.flags_answered)


def report_is_owed(now: Situation) -> Found:
    return not now.has_taken(Action.REPORT) and bool(now.unmet(gates.success_reported))


def external_review_objects(now: Situation) -> Found:
    receipts = now.task.current_receipts(now.task.subject(now.facts))
    return not all(receipt.passes for receipt in receipts) and now.unmet(gates.external_review_met)


def owner_objects(now: Situation) -> Found:
    given = now.task.acceptance
    is_current = given is not None and given.subject == now.task.subject(now.facts)
    return bool(given and is_current and given.decision.rejects) and now.unmet(gates.owner_accepted)


def artifacts_are_missing(now: Situation) -> Found:
    return tuple(stops.for_a_worker(now, reason) for reason in now.unmet(gates.artifacts_present))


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


def only_children_have_work(now: Situation) -> Found:
    """It has no paths of its own, and needs none while a descendant is at work."""
    return bool(paths_are_unknown(now)) and is_at_work(now.reader, now.task) and now.unmet(gates.children_done)


def paths_are_unknown(now: Situation) -> Found:
    return now.task.mode is Mode.IMPLEMENT and not now.task.write_paths and stops.no_paths(now.task.id)


def nothing_to_repair(now: Situation) -> Found:
    """Nothing has failed, or a repair could not be given the files that it takes."""
    return not now.can_repair


def results_are_missing(now: Situation) -> Found:
    """An audit or plan has not written all that it declared."""
    results = now.task.contract.intake.analysis_artifacts
    return now.task.mode is not Mode.IMPLEMENT and any(path not in now.facts.artifacts for path in results)


def no_room_for_a_delivery(now: Situation) -> Found:
    """A budget is spent, or another task or a batch is in the way. So too for a repair and a review."""
    return now.obstacles(now.task.work_kind, Purpose.DELIVERY, now.task.write_paths)


def no_room_for_a_repair(now: Situation) -> Found:
    return now.obstacles(now.task.work_kind, Purpose.REPAIR, now.repairable)


def no_room_for_a_worker(now: Situation) -> Found:
    return no_room_for_a_repair(now) if now.can_repair else no_room_for_a_delivery(now)


def no_room_for_a_review(now: Situation) -> Found:
    return now.obstacles(Kind.REVIEW, Purpose.DELIVERY)


def _all_work_is_recorded(now: Situation) -> bool:
    return now.last_work is None or now.last_work.consumed


def _awaiting_baseline(now: Situation) -> list[str]:
    return checking.awaiting_baseline(now.task, now.task.write_paths) if now.task.write_paths else []


def _unusable_baselines(now: Situation) -> tuple[Reason, ...]:
    latest = (baseline for check in _awaiting_baseline(now) for baseline in now.task.baselines_of(check)[-1:])
    return tuple(checking.unusable(now.task, baseline) for baseline in latest)
