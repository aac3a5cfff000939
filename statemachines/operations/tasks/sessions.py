"""Which task an agent's session is working on."""

from pathlib import Path
from typing import NamedTuple

from statemachines.kernel.errors import InvalidInput, Refused
from statemachines.kernel.ledger import Ledger, Reader
from statemachines.operations import clients
from statemachines.operations.context import Context
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.advice import operator_command
from statemachines.tasks.commands import stepping
from statemachines.tasks.machines.budget import BUDGET, Metric
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch, DispatchState
from statemachines.tasks.machines.session import BOUND, SESSION, Bind, Binding, Unbind
from statemachines.tasks.model import Task, TaskState
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind


class InFlight(NamedTuple):
    state: DispatchState
    dispatch: Dispatch
    checkout: Path
    handoff: Path
    artifacts: tuple[Path, ...]
    """The declared artifacts that its worker may write."""


class Scene(NamedTuple):
    """A bound session's task, and all that is in flight in that task's tree."""

    state: TaskState
    task: Task
    checkout: Path
    in_flight: tuple[InFlight, ...]


def bind(context: Context, id: str, session: str) -> None:
    def bind(ledger: Ledger) -> None:
        state, task = ledger.get(TASK, id)
        if state in TASK.final:
            raise Refused(stepping.ended(id, state))
        for owner in task.lineage:
            has_ceiling = Metric.COST in ledger.get(BUDGET, owner).data.ceilings
            if has_ceiling and (blind := next((c for c in clients.known() if not c.reports_cost), None)):
                lift = operator_command(owner, "lift", "--ceiling", Metric.COST, "--reason", "it cannot be measured")
                problem = f"{owner}: limits.maxCostUsd cannot be held to, because {blind.name} reports no cost"
                raise InvalidInput.of(problem, fix=lift)
        current = (ledger.find(SESSION, session) or ledger.create(SESSION, session, Binding())).data
        if current.lineage != task.lineage:
            nearest = _nearest_open(ledger, current)
            ledger.send(SESSION, session, Bind(task.lineage, nearest[1].id if nearest else None))

    context.journal.atomically(bind)


def unbind(context: Context, id: str, session: str | None) -> tuple[str, ...]:
    journal = context.journal
    journal.get(TASK, id)
    freed = tuple(name for name in sorted(_bound_to(context, id)) if session in (None, name))
    journal.atomically(lambda ledger: [ledger.send(SESSION, name, Unbind()) for name in freed])
    return freed


def set_aside(context: Context, id: str) -> None:
    """The task's sessions go back to its parent or, if it has none, to their users. One with a running worker stays."""

    def release(ledger: Ledger) -> None:
        task = ledger.get(TASK, id).data
        flights = (ledger.get(DISPATCH, each).data for each in ledger.get(BUDGET, task.lineage[-1]).data.in_flight)
        for name in bound - {dispatch.session for dispatch in flights}:
            if id in ledger.get(SESSION, name).data.lineage:
                ledger.send(SESSION, name, Bind(task.lineage[1:], None) if task.ancestors else Unbind())

    if bound := _bound_to(context, id):
        context.journal.atomically(release)


def _bound_to(context: Context, id: str) -> set[str]:
    return {name for name, (_, held) in context.journal.list(SESSION, BOUND).items() if id in held.lineage}


def scene(context: Context, session: str) -> Scene | None:
    """None for a free session. It takes no snapshot, and costs the same however long the history is."""
    with context.journal.reading() as reader:
        bound = reader.find(SESSION, session)
        if bound is None or (nearest := _nearest_open(reader, bound.data)) is None:
            return None
        state, task = nearest
        by_task = {task.id: OpenedTask(context.workspace, task, reader)}
        in_flight = []
        for id in reader.get(BUDGET, task.lineage[-1]).data.in_flight:
            at, dispatch = reader.get(DISPATCH, id)
            if dispatch.task not in by_task:
                by_task[dispatch.task] = OpenedTask(context.workspace, reader.get(TASK, dispatch.task).data, reader)
            opened = by_task[dispatch.task]
            declared = opened.task.contract.intake.analysis_artifacts + opened.task.contract.outputs
            artifacts = () if dispatch.kind is Kind.REVIEW else tuple(opened.checkout / path for path in declared)
            in_flight.append(InFlight(at, dispatch, opened.checkout, opened.home / dispatch.handoff_path, artifacts))
    return Scene(state, task, by_task[task.id].checkout, tuple(in_flight))


def _nearest_open(reader: Reader, session: Binding) -> tuple[TaskState, Task] | None:
    if not session.lineage:
        return None
    return next((found for id in session.lineage if (found := reader.get(TASK, id)).state not in TASK.final), None)
