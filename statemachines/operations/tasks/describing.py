"""Builds the views of a task from the journal and the facts."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from statemachines.deferring import deferred
from statemachines.evidence import scope, tolerance
from statemachines.evidence.flags import MEANINGS
from statemachines.evidence.policy import ExternalMode
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Command
from statemachines.kernel.ledger import Reader
from statemachines.kernel.lifecycle import Instance
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.opened import OpenedTask, now_ms
from statemachines.operations.tasks.repairs import files_to_repair
from statemachines.operations.tasks.views import (
    BudgetView,
    CriterionView,
    DispatchView,
    FlagView,
    Gate,
    JobView,
    TaskView,
    TestCounts,
    Tolerated,
)
from statemachines.tasks import advice
from statemachines.tasks.commands import limits
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.machines.dispatch import DISPATCH, RUN_SESSION, Dispatch, DispatchState
from statemachines.tasks.machines.job import CriterionStatus, Job, JobState, failures
from statemachines.tasks.model import Task, TaskState
from statemachines.tasks.runs import CheckRun
from statemachines.tasks.task import gates
from statemachines.tasks.task.table import TASK
from statemachines.tasks.workflow.situation import Action, NextStep, Situation
from statemachines.tasks.workflow.standing import TRIED_AGAIN, standing_of, waiting_for
from statemachines.tasks.workflow.table import next_step

if TYPE_CHECKING:
    from statemachines.workspace import runs
else:
    globals().update(deferred("statemachines.workspace", "runs"))


def step_of(
    reader: Reader, state: TaskState, opened: OpenedTask, facts: Facts | None, taken: Sequence[NextStep] = ()
) -> NextStep:
    """The one answer that `advance` acts on, and that `inspect` and the board show."""
    situation = Situation(
        reader=reader,
        state=state,
        task=opened.task,
        gather=lambda: facts or facts_of(opened),
        checkout_id=opened.checkout_ids[0],
        now_ms=now_ms(),
        find_repairable=lambda: files_to_repair(opened),
        is_altered=lambda file: opened.sha256(file.path) != file.sha256,
        run_was_killed=lambda: runs.was_killed(opened.workspace, opened.task.id),
        taken=taken,
    )
    return next_step(situation)


def task_view(
    reader: Reader, state: TaskState, opened: OpenedTask, facts: Facts, step: NextStep | None = None
) -> TaskView:
    task, contract = opened.task, opened.task.contract
    spend = reader.get(BUDGET, task.id).data
    step = step or step_of(reader, state, opened, facts)
    waiting = waiting_for(step)
    # What mere waiting clears has a command too, but only for when the other party is gone.
    commands = [command for reason in waiting if not reason.retryable for command in reason.commands]
    if not commands or step.action in TRIED_AGAIN:
        commands += _next_commands(reader, task, step)
    if state is TaskState.DONE and _awaits_its_commit(opened, facts):
        commands.append(advice.task_command(task.id, "commit"))
    judged = task.work.snapshot if task.work and state is TaskState.DONE else facts.snapshot
    deciding = (task.deciding_run(name, judged) for name in dict.fromkeys(run.job.check for run in task.runs))
    return TaskView(
        task.id,
        state,
        contract.intake.objective,
        task.mode,
        contract.risk,
        contract.risk_reason,
        contract.hash,
        facts.snapshot,
        str(opened.checkout),
        task.ancestors[0] if task.ancestors else None,
        tuple(task.children),
        BudgetView(
            spend.limit,
            spend.spent,
            spend.protected,
            spend.review_limit,
            spend.reviews_spent,
            spend.ceilings,
            spend.used,
            limits.left(reader, task),
        ),
        tuple(dispatch_view(opened, reader.get(DISPATCH, attempt.id)) for attempt in task.attempts),
        tuple(job_view(opened, run.job) for run in deciding if run),
        () if state in TASK.final else tuple(gate_views(task, facts)),
        tuple(task.current_receipts(task.subject(facts))),
        opened.shown(task.report.file.path) if task.report else None,
        task.checkpoint,
        tuple(_notes(task)),
        waiting,
        tuple(map(str, dict.fromkeys(commands))),
        tuple(dict.fromkeys(commands)),
        standing_of(reader, task, step),
        tuple(flag_views(task)),
        tuple(_tolerated(reader, opened, state)),
        write_paths=task.write_paths,
        widenings=task.widenings,
    )


def _awaits_its_commit(opened: OpenedTask, facts: Facts) -> bool:
    """A file in its paths is uncommitted, and still as it was reviewed."""
    task = opened.task
    if not (facts.snapshot and task.work and (change := task.work.change)):
        return False
    files = set(scope.inside(task.write_paths, opened.changed(change.before, change.after)))
    as_reviewed = files.difference(change.hidden, opened.changed(change.after, facts.snapshot))
    return bool(opened.workspace.snapshots.uncommitted(opened.checkout, as_reviewed))


def flag_views(task: Task) -> Iterator[FlagView]:
    answers = task.review.assessment.flags if task.review and task.review.assessment else {}
    return (FlagView(f.id, f.kind, f.subject, MEANINGS[f.kind], answers.get(f.id) or None) for f in task.flags)


def _tolerated(reader: Reader, opened: OpenedTask, state: TaskState) -> Iterator[Tolerated]:
    """The task's own waivers, then what the project tolerates. An ended task shows what its last runs relied on."""
    task = opened.task
    yield from (Tolerated(waiver.check, waiver.tests, waiver.reason) for waiver in task.waivers)
    grants = tolerance.tolerated(reader, opened.project_id).grants
    for check in task.contract.required_checks:
        reasons = {test: grant.reason for grant in grants if grant.check == check for test in grant.tests}
        if state in TASK.final:
            run = task.deciding_run(check, task.work.snapshot if task.work else None)
            relied_on = run.tally.tolerated.first if run and run.tally else ()
            reasons = {test: reasons.get(test, "tolerated at the time") for test in relied_on}
        own = task.waived(check)
        for reason in dict.fromkeys(reasons.values()):
            if tests := tuple(test for test, why in reasons.items() if why == reason and test not in own):
                yield Tolerated(check, tests, reason)


def gate_views(task: Task, facts: Facts) -> Iterator[Gate]:
    """The gates that apply to this task. One that does not apply is shown only if it objects."""
    contract = task.contract
    applies = {
        "source": task.mode is not Mode.IMPLEMENT,
        "settings": False,
        "checks": contract.required_checks,
        "flags": task.flags,
        "criteria": contract.measured_criteria,
        "children": task.children,
        "artifacts": contract.intake.required_artifacts,
        "external review": contract.policy.external_review.mode is ExternalMode.REQUIRED,
        "acceptance": contract.needs_owner,
    }
    for name, guard in gates.GATES.items():
        if (reasons := gates.unmet([guard], task, facts)) or applies.get(name, True):
            yield Gate(name, not reasons, reasons)


def dispatch_view(opened: OpenedTask, current: Instance[DispatchState, Dispatch]) -> DispatchView:
    state, dispatch = current
    return DispatchView(
        dispatch.id,
        dispatch.task,
        state,
        dispatch.kind,
        dispatch.purpose,
        dispatch.agent,
        dispatch.write_paths,
        opened.shown(dispatch.handoff_path),
        dispatch.stray_paths,
        dispatch.agent_id,
        dispatch.usage,
        _shown(opened, dispatch.runtime),
        dispatch.review.assessment if dispatch.review else None,
        dispatch.diagnosis or ("; ".join(dispatch.review.problems) or None if dispatch.review else None),
        dispatch.diagnosis_code,
    )


def job_view(opened: OpenedTask, job: Job, forgotten: CheckRun | None = None) -> JobView:
    run = next((run for run in opened.task.runs if run.job == job), forgotten)
    end, reasons = job.end, run.faults if run else failures(job)
    return JobView(
        job.id,
        job.check,
        JobState.RUNNING if end is None else JobState.FAIL if reasons else JobState.PASS,
        job.command,
        job.timeout_ms,
        end.exit_code if end else None,
        end.duration_ms if end else None,
        job.snapshot,
        end.snapshot if end else None,
        _shown(opened, end.log if end else None),
        _shown(opened, end.receipt if end else None),
        reasons,
        TestCounts.of(end.trial if end else None),
        run.tally if run else None,
    )


def criteria_views(state: TaskState, task: Task, facts: Facts) -> Iterator[CriterionView]:
    """A finished task is described as it was when it closed."""
    finished = task.work if state is TaskState.DONE else None
    snapshot, subject = (finished.snapshot, finished.subject) if finished else (facts.snapshot, task.subject(facts))
    measured = {criterion.id: result for criterion, result in task.criteria(snapshot)}
    review = task.review.assessment if task.review and task.review.subject == subject else None
    decision = task.acceptance.decision if task.acceptance and task.acceptance.subject == subject else None
    decided = {gate.id: gate.decision == "ACCEPTED" for gate in decision.manual_gates} if decision else {}
    for criterion in task.contract.intake.acceptance:
        result = measured.get(criterion.id)
        if result and not (criterion.manual and result.status is CriterionStatus.PASS):
            yield CriterionView(criterion.id, result.status, result.detail)
            continue
        met = decided.get(criterion.id) if criterion.manual else review.criteria_met if review else None
        status = CriterionStatus.UNVERIFIED if met is None else CriterionStatus.PASS if met else CriterionStatus.FAIL
        yield CriterionView(
            criterion.id, status, f"judged by the {'Product Owner' if criterion.manual else 'reviewer'}"
        )


def _shown(opened: OpenedTask, file: Evidence | None) -> Evidence | None:
    return Evidence(opened.shown(file.path), file.sha256) if file else None


def _next_commands(reader: Reader, task: Task, step: NextStep) -> tuple[Command, ...]:
    last = next((attempt for attempt in reversed(task.attempts) if attempt.started), None)
    match step.action:
        case Action.NOTHING:
            return ()
        case action if last and reader.get(DISPATCH, last.id).data.session == RUN_SESSION:
            return () if action is Action.AWAIT_WORKER else (advice.run(task.id),)
        case Action.LAUNCH:
            return advice.task_command(task.id, "dispatch-prompt", "--dispatch", step.target), advice.claim(step.target)
        case Action.AWAIT_WORKER if reader.get(DISPATCH, step.target).data.agent_id:
            return (advice.recover(task.id),)  # a runtime knows this worker, and reports its end
        case Action.AWAIT_WORKER:
            return advice.dispatch_command(step.target, "complete", "--agent-id", step.target), advice.recover(task.id)
    return (advice.advance(task.id),)


def _notes(task: Task) -> Iterator[str]:
    for criterion in task.contract.measured_criteria:
        if not criterion.assertions:
            yield (
                f"{criterion.id} names a check but no assertions, so it stays UNVERIFIED and blocks DONE. "
                "Add assertions, or move a check that is judged by its exit code to requiredChecks."
            )
    if not task.contract.required_checks and task.mode is Mode.IMPLEMENT:
        yield "No check is required, so DONE rests on the review alone."
    for job in (baseline.job for baseline in task.baselines):
        if job and job.end and job.end.snapshot not in (None, job.snapshot):
            yield f"The check {job.check} changed source when it ran at the start. That is no part of the change."
    if task.unbaselined:
        yield f"There is no baseline for {listing(task.unbaselined)}, so a test that the work drops would not show."
