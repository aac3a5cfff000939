"""An instance in a few lines."""

from typing import NamedTuple

from attrs import frozen

from statemachines.cer.cycle.model import Stage
from statemachines.cer.cycle.table import CYCLE
from statemachines.cer.status import CycleView, status
from statemachines.journal.transaction import View
from statemachines.kernel.errors import Reason
from statemachines.operations.tasks import describing
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.views import Gate, TaskView
from statemachines.operations.watching.index import Key, Row, Standing
from statemachines.operations.watching.shared import Sites
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.dispatch import CLAIMED, IN_FLIGHT
from statemachines.tasks.model import Report, TaskState
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Outcome

SUPERVISED = (TASK, CYCLE)
"""The machines whose instances have a standing."""


class Worker(NamedTuple):
    name: str
    started: bool


class Spend(NamedTuple):
    spent: int
    limit: int
    of: str


@frozen
class Card:
    machine: str
    id: str
    state: str
    moved_at: str
    title: str = ""
    standing: Standing | None = None
    spend: Spend | None = None
    workers: tuple[Worker, ...] = ()
    gate: Gate | None = None
    """The first that is unmet."""
    problem: Report | None = None
    """The latest report, unless it is of success."""
    waiting: tuple[Reason, ...] = ()


def card(reader: View, sites: Sites, row: Row) -> Card:
    if row.machine == TASK.name:
        state, task = reader.get(TASK, row.id)
        opened = sites.of(task, reader)
        return task_card(reader, opened, task_view(reader, state, opened)[0])
    if row.machine == CYCLE.name:
        return cycle_card(reader, status(reader, row.id))
    last = reader.history(row.machine, row.id, 1)[0]
    return Card(row.machine, row.id, last.state, last.at)


def unreadable(reader: View, row: Row, reasons: tuple[Reason, ...]) -> Card:
    at = moved_at(reader, row.machine, row.id)
    return Card(row.machine, row.id, row.state, at, standing=Standing.WAITING, waiting=reasons)


def title(reader: View, key: Key) -> str:
    """That of its card, for a fraction of the cost."""
    machine, id = key
    return (
        reader.get(CYCLE, id).data.name
        if machine == CYCLE.name
        else reader.get(TASK, id).data.contract.intake.objective
    )


def moved_at(reader: View, machine: str, id: str) -> str:
    return reader.history(machine, id, 1)[0].at


def task_view(reader: View, state: TaskState, opened: OpenedTask) -> tuple[TaskView, Facts]:
    """As `inspect` gives it, but without recording jobs that have ended. No source matters to an ended task."""
    facts = Facts(opened.task.work.snapshot if opened.task.work else None) if state in TASK.final else facts_of(opened)
    return describing.task_view(reader, state, opened, facts), facts


def task_card(reader: View, opened: OpenedTask, view: TaskView) -> Card:
    report = opened.task.report
    workers = (
        *(Worker(d.agent, d.state is CLAIMED) for d in view.dispatches if d.state in IN_FLIGHT),
        *(Worker(f"check {job.check}", started=True) for job in opened.task.running),
    )
    return Card(
        TASK.name,
        view.id,
        view.state,
        moved_at(reader, TASK.name, view.id),
        view.objective,
        _standing(ended=view.state in TASK.final, waiting=view.waiting, workers=workers),
        Spend(view.budget.spent, view.budget.spendable, "dispatches"),
        workers,
        next((gate for gate in view.gates if not gate.met), None),
        report if report and report.outcome is not Outcome.SUCCESS else None,
        view.waiting,
    )


def cycle_card(reader: View, view: CycleView) -> Card:
    out = {batch.batch_id for batch in view.open if batch.stage is Stage.OUT}
    workers = tuple(Worker(f"{sent.role}: {sent.objective}", True) for sent in view.batches if sent.batch_id in out)
    return Card(
        CYCLE.name,
        view.id,
        view.state.name,
        moved_at(reader, CYCLE.name, view.id),
        view.name,
        _standing(ended=view.state in CYCLE.final, waiting=view.blockers, workers=workers),
        Spend(view.repairs_spent, view.repair_budget, "repairs"),
        workers,
        waiting=view.blockers,
    )


def _standing(*, ended: bool, waiting: tuple[Reason, ...], workers: tuple[Worker, ...]) -> Standing:
    if ended:
        return Standing.ENDED
    if waiting:
        return Standing.WAITING
    return Standing.RUNNING if any(worker.started for worker in workers) else Standing.IDLE
