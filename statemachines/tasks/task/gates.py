"""The gates on the way to DONE. `close` checks all of them afresh; earlier steps borrow the ones that they need."""

from collections.abc import Iterable, Iterator

from attrs import evolve

from statemachines.evidence.flags import unanswered
from statemachines.evidence.policy import ExternalMode
from statemachines.evidence.review import Assessment, Verdict
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Blank, Command, Reason
from statemachines.kernel.table import Guard, objections
from statemachines.tasks import advice
from statemachines.tasks.advice import FILE, advance, operator_command, reserve, task_command
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.events import Observed
from statemachines.tasks.facts import Evidence, Facts, SettingsChange
from statemachines.tasks.machines.dispatch import RESERVED
from statemachines.tasks.machines.job import CriterionStatus
from statemachines.tasks.model import Attempt, Task
from statemachines.tasks.vocabulary import Kind, Outcome

_ABOUT_THE_TESTS = ("tests-not-run", "failing-test-dropped", "failed-before")


def inputs_unchanged(task: Task, event: Observed) -> Reason | None:
    """The intake, and the documents that it lists as sources, have not changed since the task recorded them."""
    if changed := event.facts.changed_inputs:
        refresh = task_command(task.id, "refresh-inputs", "--reason", "the inputs changed")
        return Reason.mended_by(
            "inputs-changed", f"{listing(changed)} changed since it was pinned", "undo that, or:", refresh
        )
    return None


def policy_unchanged(task: Task, event: Observed) -> Reason | None:
    """The project's policy is the one that the task started under."""
    if change := event.facts.policy_change:
        fix = "restore .statemachines/execution.json, or", advice.adopt_settings(task.id)
        return Reason.mended_by("policy-changed", change, *fix)
    return None


def settings_untouched(task: Task, event: Observed) -> Reason | None:
    """No worker has changed the project's settings or policy, unless a person has adopted the change."""
    return settings_changed(change) if (change := event.facts.settings_change) else None


def settings_changed(change: SettingsChange) -> Reason:
    """If a worker changed the project's settings, the change has been undone or an operator has accepted it."""
    message = f"{listing(change.keys)} changed while {change.dispatch} ran"
    return Reason.mended_by("settings-changed", message, "undo that, or", advice.adopt_settings(change.task))


def source_in_order(task: Task, event: Observed) -> Iterator[Reason]:
    """The task's checkout exists and, if the task is an audit or a plan, its source has not changed."""
    give_up = advice.cancel(task.id)
    if event.facts.snapshot is None:
        yield Reason.mended_by("checkout-missing", f"{task.place.checkout} is not there", "restore it, or", give_up)
    elif task.mode is not Mode.IMPLEMENT and event.facts.snapshot != task.baseline:
        message = f"{event.facts.changes(task.baseline)} changed since this {task.mode} began"
        yield Reason.mended_by("source-edited", message, "undo the edit, or", give_up)


def dispatches_settled(task: Task, event: object) -> Iterator[Reason]:
    """Every dispatch of the task has ended."""
    for attempt in task.in_flight:
        unused = "launch it, or", advice.recover(task.id)
        fix = unused if attempt.state is RESERVED else advice.wait_or_recover(task.id)
        yield Reason.mended_by("dispatch-unsettled", f"{attempt.id} is {attempt.state}", *fix, retryable=True)


def checks_pass(task: Task, event: Observed) -> Iterator[Reason]:
    """Each required check has passed on the source as it is now, and is not still running."""
    for check in task.required(event.facts):
        run = task.deciding_run(check, event.facts.snapshot)
        if run is None:
            yield Reason.mended_by(
                "check-missing", f"{check} has not run on the current source", verify_command(task, check)
            )
        elif run.job.end is None:
            wait = task_command(task.id, "job-wait", "--job", run.job.id)
            yield Reason.mended_by("check-missing", f"{check} is still running", wait, retryable=True)
        elif faults := run.faults:
            if telling := [reason for reason in faults if reason.code in _ABOUT_THE_TESTS]:
                first = faults[0]
                message = f"{check} has not passed on the current source" if first in telling else first.message
                later = "this follows from the reason above; once that is settled:", advance(task.id)
                yield from (*telling, Reason.mended_by("check-missing", message, *later))
            else:
                broken = run.tally.broken if run.tally and run.trial and run.trial.failures else None
                named = f"; newly failing: {broken}" if broken else ""
                yield evolve(faults[0], code="check-missing", message=faults[0].message + named)
        else:
            yield from intact(run.evidence, event.facts, verify_command(task, check))


def criteria_met(task: Task, event: Observed) -> Iterator[Reason]:
    """Each acceptance criterion that a check measures passes on the source as it is now."""
    for criterion, result in task.criteria(event.facts.snapshot):
        if result.status is not CriterionStatus.PASS:
            fix: tuple[str | Command, ...]
            if not criterion.assertions:
                refresh = task_command(task.id, "refresh-inputs", "--reason", "the criterion is now measured")
                fix = f"mend {task.contract.intake_file.path}, then:", refresh
            else:
                fix = (
                    advance(task.id)
                    if result.status is CriterionStatus.FAIL
                    else verify_command(task, criterion.check or ""),
                )
            yield Reason.mended_by("criteria-unmet", f"{criterion.id} is {result.status}: {result.detail}", *fix)


def something_changed(task: Task, event: Observed) -> Reason | None:
    """A task that is meant to change the source has changed it."""
    if event.facts.nothing_changed:
        fix = "try another worker:", reserve(task.id), "or", advice.cancel(task.id)
        return Reason.mended_by("nothing-changed", "the source is as it was before the first worker", *fix)
    return None


def work_current(task: Task, event: Observed) -> Iterator[Reason]:
    """The work is recorded as finished, for the source as it is now."""
    if task.work is None:
        yield Reason.mended_by("work-not-ready", f"no {task.work_kind} stage is recorded", advance(task.id))
    elif task.work.snapshot != event.facts.snapshot:
        passed = task.review and task.review.assessment and task.review.assessment.verdict is Verdict.PASS
        yield stale(task, event.facts, task.work.snapshot, "the review passed" if passed else "the work was recorded")
    elif task.work.outgrown:
        yield Reason.mended_by("work-not-ready", "the task was widened after its work was recorded", advance(task.id))
    else:
        yield from work_evidence_intact(task, event)


def work_evidence_intact(task: Task, event: Observed) -> Iterator[Reason]:
    """What the recorded work rests on is as it was pinned."""
    return intact(task.work.evidence if task.work else (), event.facts, reserve(task.id))


def review_passed(task: Task, event: Observed) -> Iterator[Reason]:
    """The latest review of the current work says PASS, and has been recorded."""
    latest = task.last_verdict(task.subject(event.facts))
    if latest and latest.verdict is not Verdict.PASS:
        yield Reason.mended_by(
            "review-missing", f"the latest review, {latest.id}, says {latest.verdict}", advance(task.id)
        )
    elif latest and latest.unearned:
        yield Reason.mended_by(
            "review-missing", f"the latest review, {latest.id}, has open objections", advance(task.id)
        )
    elif not (task.review and task.review.assessment and task.review.assessment.verdict is Verdict.PASS):
        yield Reason.mended_by("review-missing", "no PASS review is recorded", advance(task.id))
    elif task.review.subject != task.subject(event.facts):
        yield Reason.mended_by("review-missing", "the PASS review is of earlier work", *_after_an_edit(task))
    elif not saw_the_change(task, task.attempt(task.review.dispatch)):
        yield Reason.mended_by("review-missing", "the PASS review was shown another change", advance(task.id))
    else:
        yield from intact(task.review.evidence, event.facts, reserve(task.id, "--kind", "review"))
        yield from independent(task, task.attempt(task.review.dispatch))


def flags_answered(task: Task, event: Observed) -> Iterator[Reason]:
    """The recorded review answers each flag on the work."""
    return answered_in(task, task.review.assessment if task.review else None)


def answered_in(task: Task, assessment: Assessment | None) -> Iterator[Reason]:
    """A review answers each flag on the work, in the reviewer's own words."""
    for flag in unanswered(task.flags, assessment.flags if assessment else {}):
        yield Reason.mended_by("flag-unanswered", f"no review answers {flag.id}: {flag.subject}", advance(task.id))


def external_review_met(task: Task, event: Observed) -> Iterator[Reason]:
    """Where the policy requires an outside review, the current work has passed one, and none objects."""
    if task.contract.policy.external_review.mode is not ExternalMode.REQUIRED:
        return
    receipts = task.current_receipts(task.subject(event.facts))
    take_in = operator_command(task.id, "import-external", "--file", FILE)
    if not receipts:
        ask = task_command(task.id, "export-external"), "then", take_in
        yield Reason.mended_by("external-review-unmet", "there is no external receipt for the current work", *ask)
    for receipt in receipts:
        if not receipt.passes:
            objection = "has an unresolved finding" if receipt.verdict is Verdict.PASS else f"says {receipt.verdict}"
            fix = "reserve new work:", reserve(task.id), "or, with a receipt that supersedes it,", take_in
            yield Reason.mended_by("external-review-unmet", f"receipt {receipt.id} {objection}", *fix)


def owner_accepted(task: Task, event: Observed) -> Iterator[Reason]:
    """If acceptance is required or a decision was given, the Product Owner accepts this work and each manual gate."""
    fix = advice.accept(task.id, task.subject(event.facts))
    given = task.acceptance
    if given is None or given.subject != task.subject(event.facts):
        if task.contract.needs_owner:
            either = fix, "or, to send it back,", advice.reject(task.id)
            yield Reason.mended_by("acceptance-missing", "the Product Owner has not accepted the current work", *either)
        return
    accepted = {gate.id: gate.decision == "ACCEPTED" for gate in given.decision.manual_gates}
    others = (
        "have it changed:",
        reserve(task.id),
        "or, to give it up,",
        advice.cancel(task.id),
        "or, to accept it after all,",
    )
    ways = (*others, fix) if given.decision.rejects else (fix,)
    if given.decision.decision != "ACCEPTED":
        yield Reason.mended_by(
            "acceptance-missing", f"the Product Owner rejected it: {given.decision.statement}", *ways
        )
    elif open_gates := [gate for gate in task.contract.intake.gates_for_owner if not accepted.get(gate)]:
        yield Reason.mended_by("acceptance-missing", f"the decision does not accept {listing(open_gates)}", *ways)
    yield from intact(given.evidence, event.facts, fix)


def artifacts_present(task: Task, event: Observed) -> Iterator[Reason]:
    """Each required artifact exists."""
    return present(task, task.contract.intake.required_artifacts, event.facts)


def children_done(task: Task, event: Observed) -> Iterator[Reason]:
    """Each child task has ended, and any changes that it made in another worktree are merged into this one."""
    for child in task.open_children:
        yield Reason.mended_by("child-open", f"{child} has not ended", advance(child), retryable=True)
    for child, files in task.to_merge.items():
        if child not in event.facts.merged:
            waive = operator_command(task.id, "waive-merge", "--child", child, "--reason", "merged by hand")
            message = f"what {child} did to {listing(files)} in its worktree is not all here"
            yield Reason.mended_by("child-open", message, "merge it, or", waive)


def success_reported(task: Task, event: Observed) -> Iterator[Reason]:
    """The task's latest report says success, and is about the current work."""
    fix = task_command(task.id, "report", "--outcome", "success", "--summary", "Done and reviewed")
    report = task.report
    if report is None or report.outcome is not Outcome.SUCCESS or report.subject != task.subject(event.facts):
        yield Reason.mended_by("report-missing", "there is no success report for the current source", fix)
    else:
        yield from intact((report.file, *report.artifacts), event.facts, fix)


def intact(evidence: Iterable[Evidence], facts: Facts, redo: Command | None = None) -> Iterator[Reason]:
    """Each file that was recorded as evidence still exists, and has not changed."""
    for file in evidence:
        if file in facts.altered:
            anew = "restore it, or take a new reference:", Command.of("task", "ref", "--file", file.path)
            fix = ("restore it, or:", redo) if redo else anew
            yield Reason.mended_by("evidence-altered", f"{file.path} is missing or has changed", *fix)


def present(task: Task, artifacts: Iterable[str], facts: Facts) -> Iterator[Reason]:
    """Each file that the task is required to produce exists."""
    for path in artifacts:
        if path not in facts.artifacts:
            yield Reason.mended_by("artifact-missing", f"{path} does not exist", "produce it, then:", advance(task.id))


def independent(task: Task, review: Attempt | None) -> Iterator[Reason]:
    """The reviewer has done no other work on the task, and judges no edit made during one of its own reviews."""
    if review is None or review.kind is not Kind.REVIEW or (reviewer := review.agent_id) is None:
        return
    fix = "have someone else review it:", reserve(task.id, "--kind", "review")
    for attempt in (attempt for attempt in task.attempts if attempt.agent_id == reviewer):
        if attempt.kind is not Kind.REVIEW:
            yield Reason.mended_by("reviewer-not-independent", f"{reviewer} also worked on {attempt.id}", *fix)
        elif attempt.edited and attempt.settled_at < review.settled_at and attempt.subject != review.subject:
            message = f"the source changed while {reviewer} ran {attempt.id}, so the edit may be its own"
            yield Reason.mended_by("reviewer-not-independent", message, *fix)


def stale(task: Task, facts: Facts, snapshot: str | None, moment: str) -> Reason:
    """The source has not changed since the work, review or decision that is being relied on."""
    message = f"{facts.changes(snapshot)} changed after {moment}"
    return Reason.mended_by("stale-snapshot", message, *_after_an_edit(task))


def _after_an_edit(task: Task) -> tuple[str, Command]:
    if task.mode is Mode.IMPLEMENT:
        return "undo the edit, or have it checked and reviewed:", advance(task.id)
    return "undo the edit, or reserve new work:", reserve(task.id)


def saw_the_change(task: Task, review: Attempt | None) -> bool:
    return not review or not task.work or review.saw(task.work.change)


def unmet(guards: Iterable[Guard[Task, Observed]], task: Task, facts: Facts) -> tuple[Reason, ...]:
    return objections(guards, task, Observed(facts))


def verify_command(task: Task, check: str) -> Command:
    known = task.contract.settings_of(check).command or task.last_run(check)
    return task_command(task.id, "verify", "--name", check, *([] if known else ["--", Blank("COMMAND")]))


# Inputs cannot be refreshed under changed settings, so the settings come first.
CONTRACT_HOLDS = (policy_unchanged, settings_untouched, inputs_unchanged, source_in_order)
SUCCESS = (*CONTRACT_HOLDS, checks_pass, criteria_met, work_current, review_passed, flags_answered)

GATES: dict[str, Guard[Task, Observed]] = {
    "policy": policy_unchanged,
    "settings": settings_untouched,
    "inputs": inputs_unchanged,
    "source": source_in_order,
    "dispatches": dispatches_settled,
    "checks": checks_pass,
    "criteria": criteria_met,
    "work": work_current,
    "review": review_passed,
    "flags": flags_answered,
    "children": children_done,
    "artifacts": artifacts_present,
    "report": success_reported,
    "external review": external_review_met,
    "acceptance": owner_accepted,
}
