"""What must be true for a task to record a stage, a check, a report or a decision."""

from collections.abc import Iterable, Iterator
from shlex import join

from statemachines.evidence.review import Verdict
from statemachines.kernel import documents
from statemachines.kernel.errors import Command, Reason
from statemachines.tasks import advice
from statemachines.tasks.advice import advance, task_command
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.events import (
    Accept,
    FileReport,
    ImportReceipt,
    Observed,
    Record,
    Revise,
    StartCheck,
    WaiveMerge,
)
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.dispatch import COMPLETED, Dispatch
from statemachines.tasks.model import Attempt, Task
from statemachines.tasks.task import gates
from statemachines.tasks.vocabulary import Kind, Review


def stage_suits_mode(task: Task, event: Record) -> Reason | None:
    """A task that changes code records an implementation stage, and an audit or a plan records an analysis."""
    if event.stage is not task.work_kind:
        message = f"{task.id} is in {task.mode} mode, so its work stage is {task.work_kind}"
        return Reason.mended_by("mode-forbids", message, advance(task.id))
    return None


def dispatch_fit(task: Task, event: Record) -> Iterator[Reason]:
    """A stage is recorded from a completed dispatch of the right kind and contract that is not out of date."""
    attempt = task.attempt(event.dispatch.id)
    for fault in unfitness(task, attempt, event.stage) if attempt else [f"belongs to {event.dispatch.task}"]:
        yield Reason.mended_by("dispatch-unfit", f"{event.dispatch.id} {fault}", advance(task.id))


def unfitness(task: Task, attempt: Attempt, stage: Kind) -> Iterator[str]:
    if attempt.state is not COMPLETED:
        yield f"is {attempt.state}, not COMPLETED"
        return
    if attempt.kind is not stage or not (stage is Kind.REVIEW or task.is_work(attempt.kind, attempt.purpose)):
        yield f"is a {attempt.purpose} of kind {attempt.kind}, which does not certify the {stage} stage"
    if attempt.revision != task.contract.revision:
        yield "was reserved under an earlier contract"
    if attempt.verdict is Verdict.PASS and not gates.saw_the_change(task, attempt):
        yield "was shown another change"
    for later in task.attempts:
        if later.settled_at > attempt.settled_at:
            if later.started and later.state is not COMPLETED and task.is_work(later.kind, later.purpose):
                yield f"was followed by {later.id}, which started work and did not complete"
            if stage is Kind.REVIEW and later.verdict and later.subject == attempt.subject:
                yield f"was overtaken by the verdict of {later.id}"


def work_was_delivered(task: Task, event: Observed) -> Reason | None:
    """Your own edits are recorded only on top of a worker's recorded work, or in a task that began with them."""
    last = task.last_work
    if task.mode is Mode.IMPLEMENT and (last.consumed and work_stands(task) if last else task.given):
        return None
    return Reason.mended_by("work-not-ready", "no implementation stands for these edits to join", advance(task.id))


def work_stands(task: Task) -> bool:
    """Its last worker can certify the work, or it began with edits and has had no worker."""
    last = task.last_work
    return not any(unfitness(task, last, task.work_kind)) if last else bool(task.given)


def dispatch_unused(task: Task, event: Record) -> Reason | None:
    """A dispatch is used to record only one stage, once."""
    if (attempt := task.attempt(event.dispatch.id)) and attempt.consumed:
        return Reason.mended_by("dispatch-consumed", f"{attempt.id} has already certified a stage", advance(task.id))
    return None


def effort_observed(task: Task, event: Record) -> Reason | None:
    """Where the policy requires it, the worker's reasoning effort was reported."""
    if task.contract.policy.require_observed_effort and event.dispatch.usage.effort is None:
        fix = "report effort with the next worker's usage:", _redo(task, event)
        return Reason.mended_by("effort-unobserved", f"no effort was observed for {event.dispatch.id}", *fix)
    return None


def names_current_source(task: Task, event: Record) -> Iterator[Reason]:
    """A stage names the source as it is now, and a review was given that same work."""
    if event.snapshot != event.facts.snapshot:
        yield gates.stale(task, event.facts, event.snapshot, "the snapshot that this stage names")
    attempt = task.attempt(event.dispatch.id)
    if attempt and attempt.kind is Kind.REVIEW and attempt.subject != task.subject(event.facts):
        yield gates.stale(task, event.facts, event.dispatch.snapshot, "the review was reserved")


def stage_evidence(event: Record) -> tuple[Evidence, ...]:
    return tuple(dict.fromkeys([*event.dispatch.evidence, *event.cited]))


def evidence_intact(task: Task, event: Record) -> Iterator[Reason]:
    """The handoff, and all else that a stage cites, is as it was pinned."""
    return gates.intact(stage_evidence(event), event.facts, _redo(task, event))


def results_delivered(task: Task, event: Record) -> Iterator[Reason]:
    """An audit or plan has written its declared results."""
    results = () if task.mode is Mode.IMPLEMENT else task.contract.intake.analysis_artifacts
    return gates.present(task, results, event.facts)


def reviewer_independent(task: Task, event: Record) -> Iterator[Reason]:
    """The reviewer is none of the task's workers."""
    return gates.independent(task, task.attempt(event.dispatch.id))


def repeats_the_reviewer(task: Task, event: Record) -> Iterator[Reason]:
    """The reviewer's handoff has one valid verdict block for this task and source, and it is recorded unchanged."""
    review = event.dispatch.review or Review(None, (f"{event.dispatch.id} left no review",))
    if not task.contract.policy.review_contract_required and event.assessment:
        return
    again = _redo(task, event)
    if review.assessment is None:
        yield from (Reason.mended_by("review-block-invalid", problem, again) for problem in review.problems)
        return
    fix = task_command(task.id, "record", "--stage", "review", "--dispatch", event.dispatch.id)
    if event.dispatch.handoff and event.handoff_sha256 not in (None, event.dispatch.handoff.file.sha256):
        yield Reason.mended_by("review-mismatch", "evidence is not the handoff that the reviewer completed with", fix)
    repeated = documents.dump(event.assessment) or {}
    for key, written in documents.dump(review.assessment).items():
        if repeated.get(key) != written:
            yield Reason.mended_by("review-mismatch", f"{key} is not what the reviewer wrote", fix)


def pass_earned(task: Task, event: Record) -> Iterator[Reason]:
    """A PASS verdict says that the criteria are met, sets no conditions, and leaves no BLOCKER or HIGH finding open."""
    if event.assessment and event.assessment.verdict is Verdict.PASS:
        again = _redo(task, event)
        yield from (Reason.mended_by("pass-not-earned", objection, again) for objection in event.assessment.objections)
        yield from gates.criteria_met(task, event)


def pass_answers_flags(task: Task, event: Record) -> Iterator[Reason]:
    """A PASS answers each flag on the work, in the reviewer's own words."""
    if event.assessment and event.assessment.verdict is Verdict.PASS:
        yield from gates.answered_in(task, event.assessment)


def impacts_stated(task: Task, event: Record) -> Iterator[Reason]:
    """When a plan revises a document, each finding of its review has an `acceptanceImpact`."""
    if task.contract.needs_comparison and event.assessment:
        for position, finding in enumerate(event.assessment.findings):
            if finding.acceptance_impact in (None, ""):
                again = _redo(task, event)
                yield Reason.mended_by("design-compare-missing", f"findings[{position}] has no acceptanceImpact", again)


def last_approval(task: Task, dispatches: Iterable[Dispatch]) -> Attempt | None:
    """The last of these to give a verdict, if it is a PASS that counted or would have. The next review builds on it."""
    reviews = {dispatch.id: dispatch for dispatch in dispatches}
    last = next((a for a in reversed(task.attempts) if a.verdict and a.id in reviews), None)
    if last is None or last.verdict is not Verdict.PASS or last.unearned or last.revision != task.contract.revision:
        return None
    is_unobserved = task.contract.policy.require_observed_effort and reviews[last.id].usage.effort is None
    return None if is_unobserved or any(gates.independent(task, last)) else last


def _redo(task: Task, event: Record) -> Command:
    """Another dispatch in this one's place. A negative verdict stands even if it cannot be recorded, so needs work."""
    attempt = task.attempt(event.dispatch.id)
    negative = attempt is not None and attempt.verdict not in (None, Verdict.PASS)
    return advice.reserve(task.id, "--kind", task.work_kind if negative else event.stage)


def pinned_command_runs(task: Task, event: StartCheck) -> Reason | None:
    """A check that has a configured command is run with that command and no other."""
    pinned = task.contract.settings_of(event.job.check).command
    if pinned and event.job.command != pinned:
        fix = task_command(task.id, "verify", "--name", event.job.check)
        return Reason.mended_by("check-command-pinned", f"{event.job.check} is pinned to: {join(pinned)}", fix)
    return None


def report_evidence_intact(task: Task, event: FileReport) -> Iterator[Reason]:
    """What a report cites has the hash that it gives."""
    return gates.intact(event.report.artifacts, event.facts)


def same_mode(task: Task, event: Revise) -> Reason | None:
    """A task's mode (implement, audit or plan) never changes."""
    if event.contract.intake.mode is not task.mode:
        fix = "restore the mode in the intake, and start another task for the other kind of work"
        return Reason("mode-forbids", f"{task.id} began in {task.mode} mode", fix)
    return None


def receipt_valid(task: Task, event: ImportReceipt) -> Iterator[Reason]:
    """An outside reviewer's receipt is valid, is new, and is for this task, its contract and the current source."""
    receipt, known = event.receipt, [imported.receipt.id for imported in task.receipts]
    changed = event.facts.changes(receipt.snapshot)
    faults = {
        f"it is for task {receipt.task_id}": receipt.task_id != task.id,
        "it is for another contract": receipt.contract_hash != task.contract.hash,
        f"{changed} changed after its snapshot": not task.is_about_now(receipt.snapshot, event.facts),
        "it is already imported": receipt.id in known,
        "it supersedes without a supersessionReason": bool(receipt.supersedes) and not receipt.supersession_reason,
        **{f"it supersedes {id}, which was never imported": id not in known for id in receipt.supersedes},
    }
    fix = "ask for a receipt on a new packet:", task_command(task.id, "export-external")
    for fault in filter(faults.get, faults):
        yield Reason.mended_by("receipt-invalid", f"{receipt.id}: {fault}", *fix)


def decision_current(task: Task, event: Accept) -> Iterator[Reason]:
    """An acceptance decision is the Product Owner's, and is for this task, its contract and the current source."""
    decision = event.decision
    fix = advice.accept(task.id, task.subject(event.facts))
    if decision.actor != "Product Owner":
        yield Reason.mended_by("acceptance-missing", f"the actor is {decision.actor}, not Product Owner", fix)
    if decision.task_id != task.id:
        yield Reason.mended_by("acceptance-missing", f"the decision is for task {decision.task_id}", fix)
    if decision.contract_hash != task.contract.hash:
        yield Reason.mended_by("stale-snapshot", "the decision is for another contract", fix)
    if not task.is_about_now(decision.snapshot, event.facts):
        message = f"{event.facts.changes(decision.snapshot)} changed after the decision"
        again = "read it as it is now:", task_command(task.id, "diff"), "and then", fix
        yield Reason.mended_by("stale-snapshot", message, *again)
    yield from gates.intact(event.cited, event.facts, fix)


def merge_is_owed(task: Task, event: WaiveMerge) -> Reason | None:
    """`waive-merge` names a finished child task that left changes in another worktree."""
    if event.child not in task.to_merge:
        message = f"{event.child} is not a finished child of {task.id} with changes to merge"
        return Reason.mended_by("not-found", message, task_command(task.id, "inspect"))
    return None
