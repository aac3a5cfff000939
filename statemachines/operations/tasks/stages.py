"""Recording stages, reporting, and ending a task."""

import os
from contextlib import suppress

from attrs import evolve

from statemachines.kernel import documents
from statemachines.kernel.errors import Failure, InvalidInput, Reason, Refused
from statemachines.kernel.ledger import Ledger
from statemachines.operations.context import Context
from statemachines.operations.declaration import Document
from statemachines.operations.tasks import changes, flagging, jobs
from statemachines.operations.tasks.decisions import record_acceptance
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.jobs import collect
from statemachines.operations.tasks.opened import EVIDENCE, OpenedTask, named_by_content, task_folder
from statemachines.operations.tasks.opening import commit, open_task
from statemachines.operations.tasks.reading import view_of
from statemachines.operations.tasks.reports import markdown
from statemachines.operations.tasks.views import TaskView
from statemachines.tasks import events
from statemachines.tasks.advice import task_command
from statemachines.tasks.commands import dispatching, stepping
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.documents.payloads import ReportPayload, ReviewPayload, WorkPayload
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.dispatch import DISPATCH, RESERVED, Dispatch
from statemachines.tasks.model import Comparison, Report, TaskState
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind, Outcome
from statemachines.workspace import evidence
from statemachines.workspace.patch import difference
from statemachines.workspace.paths import inside
from statemachines.workspace.snapshot import ANYTHING


def record(context: Context, id: str, stage: str, evidence: Document | None, dispatch: str | None) -> TaskView:
    if (evidence is None) == (dispatch is None) or (stage == "acceptance" and evidence is None):
        ways = "evidence" if stage == "acceptance" else "either evidence or dispatch"
        raise InvalidInput.of(f"the {stage} stage takes {ways}")
    state, opened = open_task(context, id)
    if stage == "acceptance":
        record_acceptance(context, opened, evidence or {})
    elif stage == "report":
        _record_report(context, state, opened, evidence or {})
    elif dispatch is not None:
        record_dispatch(context, opened, Kind(stage), dispatch)
    else:
        _record_payload(context, opened, Kind(stage), evidence or {})
    return view_of(context, id)


def report(context: Context, id: str, outcome: Outcome, summary: str) -> Evidence:
    state, opened = open_task(context, id)
    file = write_report(context, state, opened, facts_of(opened), outcome, summary)
    return Evidence(opened.shown(file.path), file.sha256)


def design_compare(
    context: Context, id: str, baseline: str | os.PathLike[str], file: str | os.PathLike[str]
) -> Evidence:
    _, opened = open_task(context, id)
    contract = opened.task.contract
    old, new = inside(opened.home, os.fspath(baseline)), inside(opened.checkout, os.fspath(file))
    baselines = [contract.intake.revises] if contract.intake.revises else [pin.path for pin in contract.sources]
    facts = facts_of(opened)
    faults = {
        f"baseline: {baseline} is not the pinned source that the plan revises": old not in baselines,
        f"file: {file} is not among the analysisArtifacts": new not in contract.intake.analysis_artifacts,
        f"file: {file} does not exist": new in contract.intake.analysis_artifacts and new not in facts.artifacts,
    }
    if old is None or new is None or any(faults.values()):
        raise InvalidInput.of(*(fault for fault, found in faults.items() if found))
    patch = difference(old, evidence.read(opened.home, old) or b"", new, evidence.read(opened.checkout, new) or b"")
    heading = f"contract {contract.hash}\n{old} {opened.sha256(old)}\n{new} {facts.artifacts[new]}\n\n"
    receipt = named_by_content(f"{task_folder(id)}/comparison", ".diff", heading + patch)
    event = events.Compare(facts, Comparison(Evidence(new, facts.artifacts[new]), receipt[0]))
    commit(context, lambda ledger: stepping.send(ledger, id, event), opened, receipt)
    return Evidence(opened.shown(receipt[0].path), receipt[0].sha256)


def checkpoint(context: Context, id: str, reason: str) -> TaskView:
    event = events.Checkpoint(reason)
    commit(context, lambda ledger: stepping.send(ledger, id, event))
    return view_of(context, id)


def check(context: Context, id: str) -> None:
    event = events.Close(facts_of(open_task(context, id)[1]))
    context.rehearse(lambda ledger: stepping.end(ledger, id, event))


def close(context: Context, id: str) -> TaskView:
    _, opened = open_task(context, id)
    facts = facts_of(opened)
    close_opened(context, opened, facts)
    return view_of(context, id, facts)


def cancel(context: Context, id: str, reason: str) -> TaskView:
    event = events.Cancel(reason)
    state, opened = open_task(context, id)

    def end(ledger: Ledger) -> None:
        unlaunched = [each.id for each in ledger.get(TASK, id).data.in_flight if each.state is RESERVED]
        dispatching.cancel(ledger, unlaunched, "it was never launched")
        stepping.end(ledger, id, event)

    context.rehearse(end)
    collect(context.journal, opened, stop=True)
    with suppress(Failure, OSError):  # cancelling always works
        event = evolve(event, change=changes.change_of(state, opened))
    commit(context, end)
    _outlive_worktree(opened)
    return view_of(context, id)


def close_opened(context: Context, opened: OpenedTask, facts: Facts) -> None:
    task = opened.task
    left: dict[str, str | None] = {}
    heir = stepping.open_ancestor(context.journal, task)
    if heir and OpenedTask(opened.workspace, heir, opened.reader).checkout != opened.checkout:
        changed = changes.files_in(opened, changes.change_of(TaskState.REVIEW, opened, facts.snapshot))
        # With no record of what it changed, nothing can show that it was merged.
        left |= dict.fromkeys(changed, "unknown") if changed == ANYTHING else opened.fingerprints(changed)
    paths = _what_it_answers_for(opened)
    commit(context, lambda ledger: stepping.end(ledger, task.id, events.Close(facts), left, paths))
    _outlive_worktree(opened)


def _what_it_answers_for(opened: OpenedTask) -> tuple[str, ...]:
    """Its commit will leave the user's own edits out, so another task must be able to take them."""
    change = opened.task.work and opened.task.work.change
    if not change or not opened.checkout.is_dir() or not (theirs := {*changes.the_users_own(opened, change)}):
        return (".",)
    return tuple(path for path in changes.files_in(opened, change) if path not in theirs)


def _outlive_worktree(opened: OpenedTask) -> None:
    """Removing a worktree deletes its ignored files, so an ended task's evidence is copied to the main one."""
    main = opened.workspace.main_root
    if opened.home != main:
        handoffs = (opened.home / EVIDENCE / "handoffs" / f"{attempt.id}.md" for attempt in opened.task.attempts)
        for file in (*(opened.home / task_folder(opened.task.id)).rglob("*"), *handoffs):
            if original := evidence.open_inside(opened.home, file):
                with original, evidence.writing(main / file.relative_to(opened.home)) as copy:
                    copy.writelines(iter(lambda: original.read(2**20), b""))


def record_dispatch(context: Context, opened: OpenedTask, stage: Kind, id: str, snapshot: str | None = None) -> None:
    dispatch = context.journal.get(DISPATCH, id).data
    facts = facts_of(opened, dispatch=dispatch, snapshot=snapshot)
    _record_stage(context, opened, stepping.as_handed_off(dispatch, stage, facts))


def record_edits(context: Context, opened: OpenedTask, facts: Facts) -> None:
    change = changes.to_record(opened, facts.snapshot or "")
    event = events.RecordEdits(facts, flagging.flags_on(opened, change), change)
    commit(context, lambda ledger: stepping.send(ledger, opened.task.id, event))


def _record_payload(context: Context, opened: OpenedTask, stage: Kind, given: Document) -> None:
    payload = documents.load(ReviewPayload if stage is Kind.REVIEW else WorkPayload, given, "evidence")
    dispatch: Dispatch = context.journal.get(DISPATCH, payload.dispatch_id).data
    cited = opened.adopt(payload.cited)
    facts = facts_of(opened, dispatch=dispatch, cited=cited, since=[payload.snapshot])
    assessment = payload.assessment if isinstance(payload, ReviewPayload) else None
    handoff = payload.evidence.sha256 if payload.evidence and assessment else None
    event = events.Record(
        facts=facts,
        stage=stage,
        dispatch=dispatch,
        snapshot=payload.snapshot,
        cited=cited,
        assessment=assessment,
        handoff_sha256=handoff,
    )
    _record_stage(context, opened, event)


def _record_stage(context: Context, opened: OpenedTask, event: events.Record) -> None:
    """Implemented work is pinned with its change and its flags, which the review is then of."""
    task, now = opened.task, event.facts.snapshot
    if event.stage is Kind.IMPLEMENTATION and task.mode is Mode.IMPLEMENT and now:
        context.rehearse(lambda ledger: stepping.record(ledger, task.id, event))
        change = changes.to_record(opened, now)
        event = evolve(event, change=change, flags=flagging.flags_on(opened, change))
        for run in task.runs:
            if run.job.by_worker and (run.job.snapshot, run.job.environment) == (now, event.facts.environment):
                jobs.offer_as_baseline(opened, run.job)
    commit(context, lambda ledger: stepping.record(ledger, task.id, event))


def _record_report(context: Context, state: TaskState, opened: OpenedTask, given: Document) -> None:
    payload = documents.load(ReportPayload, given, "evidence")
    cited = opened.adopt(filter(None, (payload.evidence, *payload.artifacts)))
    facts = facts_of(opened, cited=cited, since=[payload.snapshot])
    if payload.outcome is Outcome.SUCCESS and payload.snapshot not in (None, facts.snapshot):
        raise Refused(_names_other_source(opened.task.id, facts, payload.snapshot))
    write_report(
        context, state, opened, facts, payload.outcome, payload.summary or opened.task.contract.intake.objective, cited
    )


def _names_other_source(id: str, facts: Facts, snapshot: str | None) -> Reason:
    """A success report is about the source as it is now."""
    message = f"{facts.changes(snapshot)} changed after the snapshot that this report names"
    return Reason.mended_by(
        "stale-snapshot", message, "name the snapshot that this shows:", task_command(id, "inspect")
    )


def write_report(
    context: Context,
    state: TaskState,
    opened: OpenedTask,
    facts: Facts,
    outcome: Outcome,
    summary: str,
    cited: tuple[Evidence, ...] = (),
) -> Evidence:
    task = opened.task
    with context.journal.reading() as reader:
        text = markdown(reader, state, opened, facts, outcome, summary)
    file = named_by_content(f"{task_folder(task.id)}/report-{outcome}", ".md", text)
    if state in TASK.final and outcome is not Outcome.SUCCESS:
        opened.write(*file)  # nothing changes a task that has ended, but bad news can always be written
        return file[0]
    required = task.contract.intake.required_artifacts if outcome is Outcome.SUCCESS else ()
    pinned = (*cited, *(Evidence(path, facts.artifacts[path]) for path in required if path in facts.artifacts))
    kind = events.ReportSuccess if outcome is Outcome.SUCCESS else events.ReportProblem
    event = kind(facts, Report(outcome, summary, task.subject(facts), file[0], pinned))
    commit(context, lambda ledger: stepping.send(ledger, task.id, event), opened, file)
    return file[0]
