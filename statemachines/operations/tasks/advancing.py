"""The short path: `start` and `advance`, which only compose the other verbs."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from statemachines.evidence.checks import TESTS
from statemachines.kernel import documents
from statemachines.kernel.documents import Name, Text
from statemachines.kernel.errors import Refused, require
from statemachines.kernel.ledger import Ledger
from statemachines.operations.cancellation import stop_if_cancelled
from statemachines.operations.tasks.contracts import Contracts
from statemachines.operations.tasks.opened import OpenedTask, now_ms
from statemachines.operations.tasks.reading import Document
from statemachines.operations.tasks.reservations import Reservations, reservation, resolved, usual_request
from statemachines.operations.tasks.stages import Stages
from statemachines.operations.tasks.verifying import Checks
from statemachines.operations.tasks.views import Progress, TaskView
from statemachines.tasks.commands import stepping
from statemachines.tasks.facts import Facts
from statemachines.tasks.model import TaskState
from statemachines.tasks.runs import Stand
from statemachines.tasks.task import checking
from statemachines.tasks.task.reserving import outside_source
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind, Outcome, Purpose
from statemachines.tasks.workflow.situation import STOPS, Action, NextStep
from statemachines.tasks.workflow.table import next_step

if TYPE_CHECKING:
    from statemachines.tasks.documents.requests import Request


class Everyday(Contracts, Reservations, Checks, Stages):
    def start(
        self,
        objective: str,
        write: Sequence[str | Path],
        *,
        checks: Sequence[str] = (),
        fast: bool = False,
        id: str | None = None,
        parent: str | None = None,
        checkout: str | Path | None = None,
        on_progress: Progress | None = None,
    ) -> TaskView:
        """Create an implementation task, run its checks on the starting source, and reserve its first dispatch.

        `write` is relative to the checkout. The project's tests are required, and `checks` adds to them. A start that
        is refused leaves no task, unless a check could not run: then `advance` goes on once that is mended.
        """
        from statemachines.tasks.documents.requests import Request

        documents.load(Text, objective, "objective")
        paths = [str(path) for path in write] if not isinstance(write, str | Path) else [str(write)]
        request = documents.load(Request, {"kind": "implementation", "writePaths": paths}, "request")
        required = documents.load(tuple[Name, ...], checks, "checks")
        if id is not None:
            documents.load(Name, id, "id")
        where = self._checkout(checkout)
        require(outside_source(resolved(where, request.write_paths), str(where)))  # before anything is set up
        self._project.ensure()
        if not required and TESTS in self._project.workspace.settings().checks:
            required = (TESTS,)
        intake = {
            "schemaVersion": 1,
            "objective": objective,
            "mode": "implement",
            **({"readiness": "ready", "scope": "local", "target": "fix"} if fast else {}),
            **(
                {"requiredChecks": required}
                if required
                else {"acceptance": [{"id": "objective", "description": objective}]}
            ),
        }
        while True:
            try:
                return self._create_and_reserve(
                    id or self._unused_id(objective), intake, request, parent, checkout, on_progress
                )
            except Refused as refusal:
                if id or refusal.codes != ("already-exists",):  # else another caller took the id that we chose
                    raise

    def advance(self, id: str, on_progress: Progress | None = None) -> TaskView:
        """Take every step that needs no judgement, and stop when a worker or a person is needed.

        Each step is a command of its own, so those taken stand even if a later one is refused.
        """
        taken: list[NextStep] = []
        done: list[str] = []
        while True:
            stop_if_cancelled()
            state, opened = self._open(id)
            facts = opened.facts()
            if state not in TASK.final and self._catch_up(opened, facts, on_progress):
                continue
            from statemachines.operations.tasks.describing import situation

            step = next_step(situation(self._project.journal, state, opened, facts, taken))
            if step.action is Action.REFUSE:
                raise Refused(*step.reasons)
            if step.action in STOPS:
                return self._progress(id, facts, step, done)
            try:
                done.append(self._take(step, state, opened, facts, on_progress))
            except Refused as refusal:
                if self._project.journal.get(TASK, id) == (state, opened.task) or step.action is Action.BASELINE:
                    raise Refused(*refusal.reasons, *(() if step.action is Action.BASELINE else step.reasons)) from None
                continue  # another caller moved the task meanwhile
            taken.append(step)

    def _create_and_reserve(
        self,
        id: str,
        intake: Document,
        request: "Request",
        parent: str | None,
        checkout: str | Path | None,
        on_progress: Progress | None,
    ) -> TaskView:
        paths = resolved(self._checkout(checkout), request.write_paths)
        opened, *files = self._draft(id, intake, parent, checkout, paths)
        facts = Facts(opened.task.baseline)
        reserve = reservation(opened, request, facts)

        def create(ledger: Ledger) -> None:
            stepping.create(ledger, opened.task, parent, now_ms())

        def both(ledger: Ledger) -> str:
            create(ledger)
            return reserve(ledger)

        if not checking.awaiting_baseline(opened.task, paths):
            return self._progress(id, facts, NextStep(Action.LAUNCH, self._commit(both, opened, *files)), [])
        self._rehearse_but_for_baselines(both)
        self._commit(create, opened, *files)
        return self.advance(id, on_progress)

    def _catch_up(self, opened: OpenedTask, facts: Facts, on_progress: Progress | None) -> bool:
        if not opened.task.runs:
            return False
        from statemachines.operations.tasks import baselines

        return baselines.catch_up(self._project.journal, opened, facts, on_progress)

    def _take(
        self, step: NextStep, state: TaskState, opened: OpenedTask, facts: Facts, on_progress: Progress | None
    ) -> str:
        task = opened.task
        match step.action:
            case Action.BASELINE:
                from statemachines.operations.tasks import baselines

                later = baselines.before_a_writer(self._project.journal, opened, task.write_paths, on_progress).task
                ran = (f"{b.check} {b.trial or b.obstacle}" for b in later.baselines if b.stand is Stand.START)
                return f"took the baseline: {'; '.join(ran)}"
            case Action.VERIFY | Action.AWAIT_JOB:
                if step.action is Action.VERIFY:
                    job = self._see_through(task.id, self._start_job(opened, step.target, facts=facts), on_progress)
                else:
                    job = self.job_wait(task.id, step.target, None, on_progress)
                return f"ran {job.name}: {job.status}"
            case Action.RECORD_WORK | Action.RECORD_REVIEW:
                stage = Kind.REVIEW if step.action is Action.RECORD_REVIEW else task.work_kind
                self._record_dispatch(opened, stage, step.target, facts.snapshot)
                attempt = task.attempt(step.target)
                return f"recorded the {stage}" + (f": {attempt.verdict}" if attempt and attempt.verdict else "")
            case Action.COMPARE:
                self.design_compare(task.id, task.contract.intake.revises or "", step.target)
                return f"compared {step.target} with {task.contract.intake.revises}"
            case Action.REPORT:
                written = task.report if task.report and task.report.outcome is Outcome.SUCCESS else None
                summary = written.summary if written else task.contract.intake.objective
                return f"wrote {opened.shown(self._report(state, opened, facts, Outcome.SUCCESS, summary).path)}"
            case Action.CLOSE:
                self._close(opened, facts)
                return "closed the task"
        return self._reserve_next(step, opened, facts, on_progress)

    def _reserve_next(self, step: NextStep, opened: OpenedTask, facts: Facts, on_progress: Progress | None) -> str:
        kind = Kind.REVIEW if step.action is Action.REVIEW else None
        request = usual_request(opened, kind, Purpose.REPAIR if step.action is Action.REPAIR else Purpose.DELIVERY)
        # Two callers who advance at once ask with one key, and get one dispatch.
        keyed = evolve(request, request_key=f"advance-{len(opened.task.attempts) + 1}")
        self._reserve(opened, keyed, facts, on_progress)
        return f"reserved a {kind or request.purpose}"

    def _progress(self, id: str, facts: Facts, step: NextStep, done: list[str]) -> TaskView:
        launch = self._launch(self._open(id)[1], step.target, facts) if step.action is Action.LAUNCH else None
        return self._view(id, facts, step)._replace(launch=launch, steps=tuple(done))

    def _unused_id(self, objective: str) -> str:
        plain = unicodedata.normalize("NFKD", objective).encode("ascii", "ignore").decode().lower()
        stem = "-".join(re.findall("[a-z0-9]{1,12}", plain)[:4]) or "task"
        candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        return next(id for id in candidates if self._project.journal.find(TASK, id) is None)
