"""What must be true for a task to reserve a dispatch."""

from collections.abc import Iterator

from attrs import evolve

from statemachines.evidence.review import Verdict
from statemachines.evidence.scope import outside, within
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Reason
from statemachines.tasks import advice
from statemachines.tasks.advice import advance, task_command, wait_or_recover
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.events import Observed, Reserve, Widen
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.dispatch import COMPLETED
from statemachines.tasks.machines.job import CriterionStatus
from statemachines.tasks.model import Attempt, Task
from statemachines.tasks.task import gates
from statemachines.tasks.vocabulary import Kind, Purpose

_PROTECTED = (".git", ".statemachines")


def mode_allows(task: Task, event: Reserve) -> Reason | None:
    """An audit or a plan launches no implementer."""
    if event.dispatch.kind is Kind.IMPLEMENTATION and task.mode is not Mode.IMPLEMENT:
        fix = advice.reserve(task.id, "--kind", "analysis")
        return Reason.mended_by("mode-forbids", f"{task.id} is in {task.mode} mode, which changes no source", fix)
    return None


def write_paths_sound(task: Task, event: Reserve) -> Iterator[Reason]:
    """An implementer has at least one write path, and a reviewer or analyst has none."""
    paths = event.dispatch.write_paths
    if event.dispatch.kind is not Kind.IMPLEMENTATION:
        if paths:
            yield Reason("bad-write-path", f"{event.dispatch.kind} writes no source", "leave writePaths empty")
        return
    if not paths and event.dispatch.purpose is not Purpose.REPAIR:
        fix = advice.name_paths(task.id)
        yield Reason.mended_by("bad-write-path", "implementation needs at least one write path", fix)
    yield from outside_source(paths, task.place.checkout)


def outside_source(paths: tuple[str, ...], checkout: str) -> Iterator[Reason]:
    """A write path lies inside the checkout, and outside .git and .statemachines."""
    for path in paths:
        if within("..", path):
            message = f"{path.removeprefix('../')} is outside the checkout"
            yield Reason("bad-write-path", message, f"name a path inside {checkout}")
        elif any(part in _PROTECTED for part in path.casefold().split("/")):
            yield Reason("bad-write-path", f"{path} is not source", "name a path outside .git and .statemachines")


def new_paths_sound(task: Task, event: Widen) -> Iterator[Reason]:
    """Only a task that changes code is given write paths."""
    if task.mode is not Mode.IMPLEMENT:
        message = f"{task.id} is in {task.mode} mode, which changes no source"
        yield Reason("mode-forbids", message, "start another task for the change")
    yield from outside_source(event.widening.paths, task.place.checkout)


def needs_met(task: Task, event: Reserve) -> Reason | None:
    """A worker that needed more paths is followed by one that has them, or that is given new evidence."""
    lacking = outside(event.dispatch.write_paths, task.needs.paths) if task.needs else ()
    return None if event.dispatch.cited else unmet_needs(task, lacking)


def unmet_needs(task: Task, lacking: tuple[str, ...]) -> Reason | None:
    """If the last worker asked for more paths, the task has been given them with `task widen`."""
    needs, last = task.needs, task.last_work
    if not (needs and last and (lacking or not needs.paths)):
        return None
    without = "to go on without, tell the next worker how:", advice.reserve(task.id, "--cite", advice.FILE)
    if lacking:
        first = advice.widen(task.id, task.lacking) if task.lacking else advance(task.id)
        fix = first, "or,", *without, "or", advice.cancel(task.id)
        return Reason.mended_by("needs-paths", f"{last.id} needs {listing(lacking)}", *fix)
    message = f"{last.id} needs {listing(needs.barred)}, which is not this checkout's source"
    return Reason.mended_by("needs-paths", message, advice.cancel(task.id), "or,", *without)


def write_paths_ship(task: Task, event: Observed) -> Iterator[Reason]:
    """Git does not ignore a write path, since nothing there would be reviewed or committed."""
    for path in event.facts.ignored_paths:
        fix = "name the source that it is made from, or stop ignoring it"
        yield Reason("write-path-ignored", f"git ignores {path}, and tracks nothing in it", fix)


def repair_has_feedback(task: Task, event: Reserve) -> Reason | None:
    """A repair has something to fix: a recorded negative review, a failed criterion or a failed required check."""
    if event.dispatch.purpose is Purpose.REPAIR and not has_feedback(task, event.facts):
        return Reason.mended_by(
            "repair-needs-feedback", "no review, criterion or required check has failed", advance(task.id)
        )
    return None


def qa_follows_repair(task: Task, event: Reserve) -> Iterator[Reason]:
    """A QA dispatch is a read-only analysis, and follows a completed repair."""
    if event.dispatch.purpose is Purpose.QA:
        if event.dispatch.kind is not Kind.ANALYSIS:
            yield Reason("qa-needs-repair", f"QA is analysis, not {event.dispatch.kind}", 'set kind to "analysis"')
        if not any(a.purpose is Purpose.REPAIR and a.state is COMPLETED for a in task.attempts):
            yield Reason.mended_by("qa-needs-repair", "no repair has completed", advance(task.id))


def citations_intact(task: Task, event: Reserve) -> Iterator[Reason]:
    """What a request cites has the hash that it gives."""
    return gates.intact(event.dispatch.cited, event.facts)


def work_ready(task: Task, event: Observed) -> Iterator[Reason]:
    """A review starts only when the work is recorded as finished, and has not changed since."""
    unmet = [*gates.work_current(task, event), *(gates.checks_pass(task, event) if task.work else ())]
    yield from (evolve(reason, code="work-not-ready") for reason in unmet)
    for attempt in task.in_flight:
        if task.is_work(attempt.kind, attempt.purpose):
            yield Reason.mended_by(
                "work-not-ready", f"{attempt.id} is still at work", *wait_or_recover(task.id), retryable=True
            )


def no_reviewer_in_flight(task: Task, event: Reserve) -> Iterator[Reason]:
    """A task has one reviewer at a time."""
    for attempt in task.in_flight:
        if attempt.kind is Kind.REVIEW:
            message = f"{attempt.id} is {attempt.state}"
            yield Reason.mended_by("reviewer-in-flight", message, *wait_or_recover(task.id), retryable=True)


def something_new(task: Task, event: Reserve) -> Reason | None:
    """Work that failed its review is reviewed again only after a change, a later check or new evidence."""
    latest = task.last_verdict(task.subject(event.facts))
    if latest is None or latest.verdict is Verdict.PASS or checked_since(task, latest, event.facts):
        return None
    if any(file.sha256 not in latest.seen for file in event.dispatch.cited):
        return None
    work = advice.repair(task.id) if latest.consumed else advice.reserve(task.id)
    fix = "have it changed:", work, "or bring evidence:", advice.review_with_evidence(task.id)
    return Reason.mended_by("nothing-new", f"{latest.id} said {latest.verdict}, and nothing has changed since", *fix)


def design_compared(task: Task, event: Observed) -> Iterator[Reason]:
    """A plan that revises a document has been compared with it, by `task design-compare`, since its last change."""
    intake, made = task.contract.intake, task.comparison
    if task.contract.needs_comparison:
        fix = task_command(
            task.id, "design-compare", "--baseline", intake.revises, "--file", intake.analysis_artifacts[0]
        )
        if made is None or event.facts.artifacts.get(made.candidate.path) != made.candidate.sha256:
            yield Reason.mended_by(
                "design-compare-missing", f"the plan as it stands is not compared with {intake.revises}", fix
            )
        else:
            yield from gates.intact([made.receipt], event.facts, fix)


def not_ready_to_launch(task: Task, facts: Facts, review: Attempt) -> list[Reason]:
    """The work has not changed between reserving a review and launching it."""
    unmet = list(gates.unmet([*gates.CONTRACT_HOLDS, work_ready, design_compared], task, facts))
    if not unmet and (review.subject, review.revision) != (task.subject(facts), task.contract.revision):
        return [
            Reason.mended_by("work-not-ready", f"the work has changed since {review.id} was reserved", advance(task.id))
        ]
    return unmet


def early_criteria_pass(ancestor: Task) -> Iterator[Reason]:
    """A parent task's criteria that are marked `early` pass before a child task launches an implementer."""
    for criterion in ancestor.contract.measured_criteria:
        result = ancestor.measured(criterion, ancestor.last_run(criterion.check))
        if criterion.checkpoint == "early" and result.status is not CriterionStatus.PASS:
            message = f"{criterion.id} of {ancestor.id} is {result.status}: {result.detail}"
            yield Reason.mended_by(
                "early-checkpoint-unmet", message, gates.verify_command(ancestor, criterion.check or "")
            )


def has_feedback(task: Task, facts: Facts) -> bool:
    if task.review and task.review.assessment and task.review.assessment.verdict is not Verdict.PASS:
        return True
    if task.rejection and task.rejection.subject != task.subject(facts):  # an edit keeps it from being recorded
        return True
    for check in task.required(facts):
        run = task.deciding_run(check, facts.snapshot) or task.last_run(check)
        end = run.job.end if run and run.job.contract_hash == task.contract.hash else None
        if run and end and (not run.passed or any(m.status is CriterionStatus.FAIL for m in end.measured.values())):
            return True
    return False


def checked_since(task: Task, review: Attempt, facts: Facts) -> bool:
    return any(r.started_at > review.settled_at and r.job.end and r.job.snapshot == facts.snapshot for r in task.runs)
