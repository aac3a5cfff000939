"""What all the verbs share, and those that only read."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from statemachines.kernel import documents
from statemachines.operations.context import Context
from statemachines.operations.tasks import changes, describing
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.opened import OpenedTask, reference
from statemachines.operations.tasks.opening import open_task
from statemachines.operations.tasks.views import (
    CriterionView,
    DispatchView,
    TaskSummary,
    TaskView,
    Telemetry,
    Total,
)
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.tasks.model import TaskState
from statemachines.tasks.task.table import TASK
from statemachines.tasks.workflow.situation import NextStep
from statemachines.workspace.changes import Diff


def summaries(context: Context, only: TaskState | None) -> tuple[TaskSummary, ...]:
    return tuple(
        TaskSummary(
            id, at, task.contract.intake.objective, task.mode, task.contract.risk, next(iter(task.ancestors), None)
        )
        for id, (at, task) in context.journal.list(TASK, only).items()
    )


def dispatches(context: Context, id: str) -> tuple[DispatchView, ...]:
    _, opened = open_task(context, id)
    with context.journal.reading() as reader:
        return tuple(describing.dispatch_view(opened, reader.get(DISPATCH, a.id)) for a in opened.task.attempts)


def criteria(context: Context, id: str) -> tuple[CriterionView, ...]:
    state, opened = open_task(context, id)
    return tuple(describing.criteria_views(state, opened.task, facts_of(opened)))


def telemetry(context: Context, id: str) -> Telemetry:
    usages: list[dict[str, Any]] = []
    with context.journal.reading() as reader:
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


def diff(context: Context, id: str, files: Sequence[str | Path], page: int, cwd: Path | None, size: int | None) -> Diff:
    state, opened = open_task(context, id)
    return changes.diff(state, opened, opened.as_typed_in(cwd, files), page, size)


def reference_to(context: Context, file: str | os.PathLike[str]) -> Evidence:
    return reference(context.workspace.root, file)


def view_of(context: Context, id: str, facts: Facts | None = None) -> TaskView:
    state, opened = open_task(context, id)
    return view_of_opened(context, state, opened, facts or facts_of(opened))


def view_of_opened(
    context: Context, state: TaskState, opened: OpenedTask, facts: Facts, step: NextStep | None = None
) -> TaskView:
    with context.journal.reading() as reader:
        return describing.task_view(reader, state, opened, facts, step)


def _total(usages: list[dict[str, Any]], metric: str) -> Total:
    measured = [usage[metric] for usage in usages if usage[metric] is not None]
    known = round(sum(measured), 9) if measured else None
    return Total(known if len(measured) == len(usages) else None, known, len(measured) / len(usages) if usages else 0)
