"""Recording stages, reporting, and ending a task."""

import os
from contextlib import suppress
from typing import Literal

from attrs import evolve

from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Failure, InvalidInput, Reason, Refused
from statemachines.operations.tasks import changes
from statemachines.operations.tasks.decisions import Outside
from statemachines.operations.tasks.opened import EVIDENCE, OpenedTask, named_by_content, task_folder
from statemachines.operations.tasks.reading import Document
from statemachines.operations.tasks.views import TaskView
from statemachines.tasks import events
from statemachines.tasks.advice import task_command
from statemachines.tasks.commands import stepping
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch
from statemachines.tasks.model import Comparison, Report, TaskState
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind, Outcome
from statemachines.workspace import evidence
from statemachines.workspace.paths import inside
from statemachines.workspace.snapshot import ANYTHING

StageName = Literal["implementation", "analysis", "review", "report", "acceptance"]


class Stages(Outside):
    def record(
        self, id: str, stage: StageName, evidence: Document | None = None, *, dispatch: str | None = None
    ) -> TaskView:
        """Record a stage, from a payload or from what the journal knows of `dispatch`. The guards are the same."""
        documents.load(StageName, stage, "stage")
        if (evidence is None) == (dispatch is None) or (stage == "acceptance" and evidence is None):
            ways = "evidence" if stage == "acceptance" else "either evidence or dispatch"
            raise InvalidInput.of(f"the {stage} stage takes {ways}")
        state, opened = self._open(id)
        if stage == "acceptance":
            self._record_acceptance(opened, evidence or {})
        elif stage == "report":
            self._record_report(state, opened, evidence or {})
        elif dispatch is not None:
            self._record_dispatch(opened, Kind(stage), dispatch)
        else:
            self._record_payload(opened, Kind(stage), evidence or {})
        return self._view(id)

    def report(self, id: str, outcome: Outcome | str, summary: str) -> Evidence:
        """Write a Markdown report. Only a success report can be refused, and then no file is written."""
        state, opened = self._open(id)
        said = documents.load(Outcome, outcome, "outcome"), documents.load(Text, summary, "summary")
        file = self._report(state, opened, opened.facts(), *said)
        return Evidence(opened.shown(file.path), file.sha256)

    def design_compare(self, id: str, baseline: str | os.PathLike[str], file: str | os.PathLike[str]) -> Evidence:
        """Keep a comparison of a plan with the pinned source that it revises, for the reviewer to read."""
        from statemachines.workspace.patch import difference

        _, opened = self._open(id)
        contract = opened.task.contract
        old, new = inside(opened.home, os.fspath(baseline)), inside(opened.checkout, os.fspath(file))
        baselines = [contract.intake.revises] if contract.intake.revises else [pin.path for pin in contract.sources]
        facts = opened.facts()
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
        self._commit(lambda ledger: stepping.send(ledger, id, event), opened, receipt)
        return Evidence(opened.shown(receipt[0].path), receipt[0].sha256)

    def checkpoint(self, id: str, reason: str) -> TaskView:
        """Note where work stands, for `resume` to show."""
        event = events.Checkpoint(documents.load(Text, reason, "reason"))
        self._commit(lambda ledger: stepping.send(ledger, id, event))
        return self._view(id)

    def check(self, id: str) -> None:
        """Raise what `close` would raise, and change nothing."""
        event = events.Close(self._open(id)[1].facts())
        self._rehearse(lambda ledger: stepping.end(ledger, id, event))

    def close(self, id: str) -> TaskView:
        """The only way to DONE. Every gate is checked afresh."""
        _, opened = self._open(id)
        facts = opened.facts()
        self._close(opened, facts)
        return self._view(id, facts)

    def cancel(self, id: str, reason: str) -> TaskView:
        """For an operator. It needs only that every dispatch is settled, and ends any running check."""
        from statemachines.operations.tasks.jobs import collect

        event = events.Cancel(documents.load(Text, reason, "reason"))
        state, opened = self._open(id)
        self._rehearse(lambda ledger: stepping.end(ledger, id, event))
        collect(self._project.journal, opened, stop=True)
        with suppress(Failure, OSError):  # cancelling always works
            event = evolve(event, change=changes.change_of(state, opened))
        self._commit(lambda ledger: stepping.end(ledger, id, event))
        self._outlive_worktree(opened)
        return self._view(id)

    def _close(self, opened: OpenedTask, facts: Facts) -> None:
        task = opened.task
        left: dict[str, str | None] = {}
        heir = stepping.open_ancestor(self._project.journal, task)
        if heir and OpenedTask(opened.workspace, heir, opened.reader).checkout != opened.checkout:
            changed = changes.files_in(opened, changes.change_of(TaskState.REVIEW, opened, facts.snapshot))
            # With no record of what it changed, nothing can show that it was merged.
            left |= dict.fromkeys(changed, "unknown") if changed == ANYTHING else opened.fingerprints(changed)
        self._commit(lambda ledger: stepping.end(ledger, task.id, events.Close(facts), left))
        self._outlive_worktree(opened)

    def _outlive_worktree(self, opened: OpenedTask) -> None:
        """Removing a worktree deletes its ignored files, so an ended task's evidence is copied to the main one."""
        main = self._project.workspace.main_root
        if opened.home != main:
            handoffs = (opened.home / EVIDENCE / "handoffs" / f"{attempt.id}.md" for attempt in opened.task.attempts)
            for file in (*(opened.home / task_folder(opened.task.id)).rglob("*"), *handoffs):
                if original := evidence.open_inside(opened.home, file):
                    with original, evidence.writing(main / file.relative_to(opened.home)) as copy:
                        copy.writelines(iter(lambda: original.read(2**20), b""))

    def _record_dispatch(self, opened: OpenedTask, stage: Kind, id: str, snapshot: str | None = None) -> None:
        dispatch = self._project.journal.get(DISPATCH, id).data
        facts = opened.facts(dispatch=dispatch, snapshot=snapshot)
        assessment = dispatch.review.assessment if dispatch.review and stage is Kind.REVIEW else None
        event = events.Record(
            facts=facts, stage=stage, dispatch=dispatch, snapshot=facts.snapshot, cited=(), assessment=assessment
        )
        self._record_stage(opened, event)

    def _record_payload(self, opened: OpenedTask, stage: Kind, given: Document) -> None:
        from statemachines.tasks.documents.payloads import ReviewPayload, WorkPayload

        payload = documents.load(ReviewPayload if stage is Kind.REVIEW else WorkPayload, given, "evidence")
        dispatch: Dispatch = self._project.journal.get(DISPATCH, payload.dispatch_id).data
        cited = opened.adopt(payload.cited)
        facts = opened.facts(dispatch=dispatch, cited=cited, since=[payload.snapshot])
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
        self._record_stage(opened, event)

    def _record_stage(self, opened: OpenedTask, event: events.Record) -> None:
        """Implemented work is pinned with its change and its flags, which the review is then of."""
        task, now = opened.task, event.facts.snapshot
        if event.stage is Kind.IMPLEMENTATION and task.mode is Mode.IMPLEMENT and now:
            from statemachines.operations.tasks import flagging, jobs

            self._rehearse(lambda ledger: stepping.record(ledger, task.id, event))
            change = changes.change_now(opened, now)
            event = evolve(event, change=change, flags=flagging.flags_on(opened, change))
            for run in task.runs:
                if run.job.by_worker and (run.job.snapshot, run.job.environment) == (now, event.facts.environment):
                    jobs.offer_as_baseline(opened, run.job)
        self._commit(lambda ledger: stepping.record(ledger, task.id, event))

    def _record_report(self, state: TaskState, opened: OpenedTask, given: Document) -> None:
        """A stage, receipt or decision is for the source as it is now."""
        from statemachines.tasks.documents.payloads import ReportPayload

        payload = documents.load(ReportPayload, given, "evidence")
        cited = opened.adopt(filter(None, (payload.evidence, *payload.artifacts)))
        facts = opened.facts(cited=cited, since=[payload.snapshot])
        if payload.outcome is Outcome.SUCCESS and payload.snapshot not in (None, facts.snapshot):
            message = f"{facts.changes(payload.snapshot)} changed after the snapshot that this report names"
            raise Refused(Reason.mended_by("stale-snapshot", message, task_command(opened.task.id, "inspect")))
        self._report(
            state, opened, facts, payload.outcome, payload.summary or opened.task.contract.intake.objective, cited
        )

    def _report(
        self,
        state: TaskState,
        opened: OpenedTask,
        facts: Facts,
        outcome: Outcome,
        summary: str,
        cited: tuple[Evidence, ...] = (),
    ) -> Evidence:
        from statemachines.operations.tasks.reports import markdown

        task = opened.task
        with self._project.journal.reading() as reader:
            text = markdown(reader, state, opened, facts, outcome, summary)
        file = named_by_content(f"{task_folder(task.id)}/report-{outcome}", ".md", text)
        if state in TASK.final and outcome is not Outcome.SUCCESS:
            opened.write(*file)  # nothing changes a task that has ended, but bad news can always be written
            return file[0]
        required = task.contract.intake.required_artifacts if outcome is Outcome.SUCCESS else ()
        pinned = (*cited, *(Evidence(path, facts.artifacts[path]) for path in required if path in facts.artifacts))
        kind = events.ReportSuccess if outcome is Outcome.SUCCESS else events.ReportProblem
        event = kind(facts, Report(outcome, summary, task.subject(facts), file[0], pinned))
        self._commit(lambda ledger: stepping.send(ledger, task.id, event), opened, file)
        return file[0]
