"""What a task needs next. `advance` takes these steps, and `inspect` shows them."""

from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import NamedTuple

from statemachines.evidence.review import Verdict
from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Instance
from statemachines.tasks.advice import FILE, name_paths, review_with_evidence, task_command
from statemachines.tasks.advice import repair as repair_it
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.events import Observed
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.dispatch import COMPLETED, RESERVED, Kind, Purpose
from statemachines.tasks.machines.job import Status
from statemachines.tasks.model import Attempt, Task, TaskState
from statemachines.tasks.runs import Run
from statemachines.tasks.task import checking, gates, recording, reserving


class Action(Enum):
    BASELINE = auto()
    VERIFY = auto()
    AWAIT_JOB = auto()
    RECORD_WORK = auto()
    RECORD_REVIEW = auto()
    COMPARE = auto()
    DELIVER = auto()
    REPAIR = auto()
    REVIEW = auto()
    REPORT = auto()
    CLOSE = auto()
    LAUNCH = auto()
    AWAIT_WORKER = auto()
    ASK = auto()
    REFUSE = auto()
    NOTHING = auto()


MOST_TRIES = 3
"""How often `advance` runs one check: again after a formatter, and again after a new failure."""

STOPS = (Action.LAUNCH, Action.AWAIT_WORKER, Action.ASK, Action.REFUSE, Action.NOTHING)


class Step(NamedTuple):
    action: Action
    target: str = ""
    """The check, job or dispatch concerned."""
    reasons: tuple[Reason, ...] = ()
    """Why it stops; or what called for the step, to be shown if the step is refused."""


def next_step(current: Instance[TaskState, Task], facts: Facts, taken: Collection[Step] = ()) -> Step:
    """`taken` holds the steps of this run, so that a failed check is tried again on the next run but not in a loop."""
    state, task = current
    now = Observed(facts)
    if state in (TaskState.DONE, TaskState.CANCELLED):
        return Step(Action.NOTHING)
    if waiting := next((attempt for attempt in task.in_flight if attempt.state is RESERVED), None):
        return Step(Action.LAUNCH, waiting.id)
    if task.in_flight:
        return Step(Action.AWAIT_WORKER, task.in_flight[0].id, tuple(gates.dispatches_settled(task, now)))
    if task.running:
        return Step(Action.AWAIT_JOB, task.running[0].id)
    if broken := gates.unmet(gates.CONTRACT_HOLDS, task, facts):
        return _refuse(broken)

    started = (a for a in task.attempts if a.started and task.is_work(a.kind, a.purpose))
    last = max(started, key=lambda attempt: attempt.settled_at, default=None)
    if last is None or any(recording.unfitness(task, last, task.work_kind)):
        return _baseline(task, taken) or _more_work(
            task, facts, repair=last is not None and last.purpose is Purpose.REPAIR
        )
    if last.consumed and (outdated := tuple(gates.work_current(task, now))):
        judged = task.review and task.review.assessment
        return (
            _more_work(task, facts, repair=True) if judged and judged.verdict is not Verdict.PASS else _refuse(outdated)
        )
    if not last.consumed and (idle := gates.unmet([gates.something_changed], task, facts)):
        return Step(Action.ASK, reasons=idle)
    if step := _checks(task, facts, last, taken):
        return step
    if not last.consumed:
        undelivered = task.mode is not Mode.IMPLEMENT and set(task.contract.intake.analysis_artifacts) - set(
            facts.artifacts
        )
        return Step(Action.DELIVER) if undelivered else Step(Action.RECORD_WORK, last.id)
    return _review(state, task, facts) or _closing(task, facts, taken)


def _baseline(task: Task, taken: Collection[Step]) -> Step | None:
    """A check that could not run is tried again on each run, since the user may have mended it."""
    awaited = checking.awaiting_baseline(task, task.write_paths) if task.write_paths else []
    unusable = tuple(checking.unusable(task, last) for check in awaited for last in task.baselines_of(check)[-1:])
    if any(step.action is Action.BASELINE for step in taken) and unusable:
        return _refuse(unusable)
    return Step(Action.BASELINE, reasons=unusable) if awaited else None


def _more_work(task: Task, facts: Facts, *, repair: bool) -> Step:
    """Implementation has write paths, and review and analysis have none."""
    if task.mode is Mode.IMPLEMENT and not task.write_paths:
        fix = name_paths(task.id)
        return Step(
            Action.ASK, reasons=(Reason.mended_by("bad-write-path", "nobody has said which paths may be written", fix),)
        )
    return Step(Action.REPAIR if repair and reserving.has_feedback(task, facts) else Action.DELIVER)


def _checks(task: Task, facts: Facts, last_work: Attempt, taken: Collection[Step]) -> Step | None:
    results = [
        (criterion.check, result.status) for criterion, result in task.criteria(facts.snapshot) if criterion.assertions
    ]
    repair = False
    for check in task.required(facts):
        run = task.deciding_run(check, facts.snapshot)
        end = run.job.end if run else None
        tries = sum(step[:2] == (Action.VERIFY, check) for step in taken)
        if run and end and not any(file in facts.altered for file in run.evidence) and _is_trusted(run, facts):
            statuses = {status for name, status in results if name == check}
            if run.passed and statuses <= {Status.PASS}:
                continue
            failed = not run.tally.passes if run.tally else end.exit_code not in (0, None)
            the_works_fault = end.ending == "timed-out" or failed or Status.FAIL in statuses
            really_ran = end.ending in ("exited", "timed-out") and run.started_at > last_work.settled_at
            if the_works_fault and really_ran and task.mode is Mode.IMPLEMENT:
                if run.tally and run.tally.broken and not run.failed_earlier and tries < MOST_TRIES:
                    return Step(Action.VERIFY, check)  # it may be a flaky test, which no repair would mend
                repair = True
                continue
        latest = task.last_run(check)
        strayed = [reason for other in _latest_runs(task, taken) if _strayed(other) for reason in other.faults]
        if strayed or (tries and not (run is None and tries < MOST_TRIES)):
            faults = strayed or [reason for other in _latest_runs(task, taken) for reason in other.faults]
            return _refuse(faults or gates.unmet([gates.checks_pass, gates.criteria_met], task, facts))
        if latest is None and not task.contract.settings_of(check).command:
            return Step(Action.ASK, check, tuple(gates.checks_pass(task, Observed(facts))))
        return Step(Action.VERIFY, check)
    unmet = gates.unmet([gates.checks_pass, gates.criteria_met], task, facts)
    if not repair:
        return _refuse(unmet) if unmet else None
    if not checking.repair_may_help(task, facts):
        return Step(Action.ASK, reasons=unmet)
    step = _more_work(task, facts, repair=True)
    return step._replace(reasons=step.reasons or unmet)


def _is_trusted(run: Run, facts: Facts) -> bool:
    """A worker's own run saves another only if nothing in its environment could have swayed it."""
    return not run.job.by_worker or run.job.environment == facts.environment


def _strayed(run: Run) -> bool:
    end = run.job.end
    return end is not None and end.snapshot != run.job.snapshot and not end.tidied


def _latest_runs(task: Task, taken: Collection[Step]) -> list[Run]:
    """Of the checks that this run of `advance` has started."""
    checks = dict.fromkeys(step.target for step in taken if step.action is Action.VERIFY)
    return [run for check in checks if (run := task.last_run(check))]


def _review(state: TaskState, task: Task, facts: Facts) -> Step | None:
    """The latest verdict on the current work is a recorded PASS."""
    now = Observed(facts)
    if uncompared := tuple(reserving.design_compared(task, now)):
        results = task.contract.intake.analysis_artifacts
        return Step(Action.COMPARE, results[0]) if len(results) == 1 else Step(Action.ASK, reasons=uncompared)
    last = task.attempts[-1]
    unread = last.kind is Kind.REVIEW and last.state is COMPLETED and last.verdict is None
    if unread and not task.contract.policy.review_contract_required and last.subject == task.subject(facts):
        fix = task_command(task.id, "record", "--stage", "review", "--evidence", FILE)
        return Step(
            Action.ASK, reasons=(Reason.mended_by("review-missing", f"{last.id} gave its verdict in prose", fix),)
        )
    latest = task.last_verdict(task.subject(facts))
    if latest and not latest.consumed:
        doubted = any(recording.unfitness(task, latest, Kind.REVIEW)) or any(gates.independent(task, latest.agent_id))
        if state is TaskState.REVIEW and not doubted and not latest.unearned:
            return Step(Action.RECORD_REVIEW, latest.id)
        if latest.verdict is not Verdict.PASS:
            return _more_work(task, facts, repair=True)
        return Step(Action.REVIEW, reasons=tuple(gates.flags_answered(task, now)))
    if latest is None or latest.verdict is Verdict.PASS:
        unmet = gates.unmet([gates.review_passed, gates.flags_answered], task, facts)
        return Step(Action.REVIEW) if state is not TaskState.REVIEW or unmet else None
    if latest.verdict is Verdict.CHANGES_REQUIRED:
        return _more_work(task, facts, repair=True)
    if reserving.checked_since(task, latest, facts):
        return Step(Action.REVIEW)
    conditions = task.review.assessment.objections if task.review and task.review.assessment else []
    way = "bring evidence:", review_with_evidence(task.id), "or repair it:", repair_it(task.id)
    return Step(
        Action.ASK,
        reasons=(Reason.mended_by("review-missing", "; ".join([f"{latest.id} says BLOCKED", *conditions]), *way),),
    )


def _closing(task: Task, facts: Facts, taken: Collection[Step]) -> Step:
    now = Observed(facts)
    report = Step(Action.REPORT)
    if any(gates.success_reported(task, now)) and report not in taken:
        return report
    if unmet := gates.unmet(gates.GATES.values(), task, facts):
        return Step(Action.ASK, reasons=unmet)
    may_be_behind = task.acceptance or task.receipts or task.children or task.contract.intake.required_artifacts
    return report if may_be_behind and report not in taken else Step(Action.CLOSE)


def _refuse(reasons: Iterable[Reason]) -> Step:
    return Step(Action.REFUSE, reasons=tuple(reasons))
