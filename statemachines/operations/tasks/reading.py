"""What all the verbs share, and those that only read."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from statemachines.kernel import documents
from statemachines.kernel.ledger import Ledger, Rehearsal, not_found
from statemachines.kernel.lifecycle import Instance
from statemachines.operations.tasks import changes, describing, following
from statemachines.operations.tasks.opened import OpenedTask, reference
from statemachines.operations.tasks.views import (
    CriterionView,
    Diff,
    DispatchView,
    TaskSummary,
    TaskView,
    Telemetry,
    Total,
)
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch, DispatchState
from statemachines.tasks.model import TaskState
from statemachines.tasks.task.table import TASK
from statemachines.tasks.workflow.situation import NextStep
from statemachines.workspace.root import Workspace

if TYPE_CHECKING:
    from statemachines.operations.project import Project

T = TypeVar("T")
Document: TypeAlias = Mapping[str, Any]
"""A JSON object in the protocol's spelling."""


class Service:
    def __init__(self, project: "Project") -> None:
        self._project = project

    def _open(self, id: str) -> tuple[TaskState, OpenedTask]:
        """The task as it stands, once any job that has ended is recorded and the user's new settings are taken up."""
        journal = self._project.journal
        state, task = journal.get(TASK, id)
        opened = OpenedTask(self._project.workspace, task, journal)
        if task.running:
            from statemachines.operations.tasks.jobs import collect

            if collect(journal, opened):
                return self._open(id)
        if state not in TASK.final and following.follow(journal, opened):
            return self._open(id)
        return state, opened

    def _commit(
        self, command: Callable[[Ledger], T], opened: OpenedTask | None = None, *files: tuple[Evidence, bytes]
    ) -> T:
        """Run a command in one transaction. Files that it pins are written first, unless it would be refused."""
        if opened and files:
            self._rehearse(command)
            for file in files:
                opened.write(*file)
        return self._project.journal.atomically(command)

    def _rehearse(self, command: Callable[[Ledger], T]) -> T:
        with self._project.journal.reading() as reader:
            return command(Rehearsal(reader))

    def _dispatch_of(self, id: str, dispatch: str) -> Instance[DispatchState, Dispatch]:
        found = self._project.journal.get(DISPATCH, dispatch)
        if found.data.task != id:
            raise not_found(f"dispatch of {id} named", dispatch)
        return found


class Reading(Service):
    def inspect(self, id: str) -> TaskView:
        """The state, the budget, each gate, and what can be done next."""
        return self._view(id)

    def resume(self, id: str) -> TaskView:
        """Where work stood at the last checkpoint, and what is in flight. It spends nothing."""
        return self._view(id)

    def list(self, state: TaskState | str | None = None) -> tuple[TaskSummary, ...]:
        only = documents.load(TaskState, state, "state") if state else None
        return tuple(
            TaskSummary(
                id, at, task.contract.intake.objective, task.mode, task.contract.risk, next(iter(task.ancestors), None)
            )
            for id, (at, task) in self._project.journal.list(TASK, only).items()
        )

    def ref(self, file: str | os.PathLike[str]) -> Evidence:
        """A reference to a file, given from the project's root or in full."""
        return reference(self._project.workspace.root, file)

    def dispatch_status(self, id: str) -> tuple[DispatchView, ...]:
        _, opened = self._open(id)
        with self._project.journal.reading() as reader:
            return tuple(describing.dispatch_view(opened, reader.get(DISPATCH, a.id)) for a in opened.task.attempts)

    def acceptance_status(self, id: str) -> tuple[CriterionView, ...]:
        state, opened = self._open(id)
        return tuple(describing.criteria_views(state, opened.task, opened.facts()))

    def telemetry(self, id: str) -> Telemetry:
        """Totals over the attempts that started, in this task and its descendants."""
        usages: list[dict[str, Any]] = []
        with self._project.journal.reading() as reader:
            tree = [reader.get(TASK, id).data]
            supplied = reader.get(BUDGET, id).data.supplied
            for task in tree:
                below = (reader.get(TASK, child).data for child in task.children)
                tree += (child for child in below if child.ancestors[0] == task.id)
                started = (attempt.id for attempt in task.attempts if attempt.started)
                usages += (documents.dump(reader.get(DISPATCH, d).data.usage) | supplied.get(d, {}) for d in started)
        return Telemetry(
            duration_ms=_total(usages, "durationMs"),
            tool_calls=_total(usages, "toolCalls"),
            tokens=_total(usages, "tokens"),
            cost_usd=_total(usages, "costUsd"),
            started=len(usages),
            requested=tree[0].contract.route,
            observed_models=tuple(dict.fromkeys(usage["model"] for usage in usages if usage["model"])),
        )

    def diff(self, id: str, files: Sequence[str | Path] = (), page: int = 1, *, start: Path | None = None) -> Diff:
        """One page of the task's change, or of its part in some files or folders. That of ended work never changes.

        Paths begin at `start` if that lies in the task's checkout, and otherwise at the checkout's root.
        """
        wanted = [files] if isinstance(files, str | Path) else files
        state, opened = self._open(id)
        base = start if start and wanted and Workspace.find(start).root == opened.checkout else opened.checkout
        return changes.diff(state, opened, [base / path for path in wanted], documents.load(int, page, "page"))

    def _view(self, id: str, facts: Facts | None = None, step: NextStep | None = None) -> TaskView:
        state, opened = self._open(id)
        facts = facts or opened.facts()
        with self._project.journal.reading() as reader:
            return describing.task_view(reader, state, opened, facts, step)


def _total(usages: list[dict[str, Any]], metric: str) -> Total:
    measured = [usage[metric] for usage in usages if usage[metric] is not None]
    known = round(sum(measured), 9) if measured else None
    return Total(known if len(measured) == len(usages) else None, known, len(measured) / len(usages) if usages else 0)
