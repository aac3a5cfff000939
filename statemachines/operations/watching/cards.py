"""An instance in a few lines. Its standing, reasons and commands are those of `task inspect` or `cycle status`."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from attrs import evolve, frozen

from statemachines.cer.cycle.model import Stage
from statemachines.cer.cycle.table import CYCLE
from statemachines.cer.status import CycleView, status
from statemachines.evidence.standing import Standing
from statemachines.journal.pending import Pending
from statemachines.kernel.errors import Command, Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import state_name
from statemachines.operations.accounts import Account
from statemachines.operations.attendance import is_attended
from statemachines.operations.tasks import describing
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.views import Gate, TaskView
from statemachines.operations.watching.glance import Glance
from statemachines.operations.watching.index import Key, Row
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.dispatch import CLAIMED, IN_FLIGHT
from statemachines.tasks.model import Report, TaskState
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Outcome
from statemachines.tasks.workflow.standing import busy_children, standing_of

AnyMachine: TypeAlias = Lifecycle[Any, Any, Any]

SUPERVISED = {machine.name: machine for machine in (TASK, CYCLE)}
"""The machines whose instances have a standing."""


class Worker(NamedTuple):
    name: str
    started: bool


class Spend(NamedTuple):
    spent: int
    limit: int
    of: str


class Label(NamedTuple):
    """As much of a card as counting and searching need, for a fraction of the cost."""

    state: str
    standing: Standing | None = None
    title: str = ""


@frozen
class Card:
    machine: str
    id: str
    label: Label
    moved_at: str
    spend: Spend | None = None
    workers: tuple[Worker, ...] = ()
    gate: Gate | None = None
    """The first that is unmet."""
    problem: Report | None = None
    """The latest report, unless it is of success."""
    waiting: tuple[Reason, ...] = ()
    commands: tuple[Command, ...] = ()
    has_work: bool = False


def label(glance: Glance, row: Row, definition: AnyMachine | None) -> Label:
    if row.machine == TASK.name:
        state, opened = glance.open(row.id, for_its_standing=True)
        step = describing.step_of(glance, state, opened, None)
        standing = standing_of(glance, opened.task, step)
        return Label(state, standing, opened.task.contract.intake.objective)
    if row.machine == CYCLE.name:
        return _cycle_label(view := cycle_view(glance, row.id), glance.account_of(view))
    if definition and definition.upgrades:  # which may have renamed the state that is stored
        return Label(state_name(glance.get(definition, row.id).state))
    return Label(row.state)


def card(glance: Glance, row: Row, definition: AnyMachine | None) -> Card:
    if row.machine == TASK.name:
        state, opened = glance.open(row.id)
        return task_card(glance, opened, describing.task_view(glance, state, opened, facts_for(state, opened)))
    if row.machine == CYCLE.name:
        return cycle_card(glance, view := cycle_view(glance, row.id), glance.account_of(view))
    return Card(row.machine, row.id, label(glance, row, definition), moved_at(glance, row.key))


def stuck(card: Card, pending: Iterable[Pending]) -> Card:
    """An instance whose timers, effects or children no worker can finish needs a person."""
    waiting = tuple(_is_stuck(each) for each in pending)
    return evolve(card, label=card.label._replace(standing=Standing.WAITING), waiting=waiting)


def _is_stuck(work: Pending) -> Reason:
    """None of an instance's timers, effects or children is stuck."""
    message = f"{work.name} in {work.state} is stuck: {(work.error or '')[:1000]}"
    return Reason.mended_by("work-stuck", message, "mend the cause, and then", *filter(None, [work.retry]))


def unreadable(row: Row) -> Label:
    return Label(row.state, Standing.WAITING if row.machine in SUPERVISED else None)


def title(glance: Glance, key: Key) -> str:
    machine, id = key
    if machine == CYCLE.name:
        return glance.view.get(CYCLE, id).data.name
    return glance.view.get(TASK, id).data.contract.intake.objective


def moved_at(glance: Glance, key: Key) -> str:
    return glance.view.history(*key, 1)[0].at


def facts_for(state: TaskState, opened: OpenedTask) -> Facts:
    """No source matters to an ended task."""
    return Facts(opened.task.work.snapshot if opened.task.work else None) if state in TASK.final else facts_of(opened)


def task_card(glance: Glance, opened: OpenedTask, view: TaskView) -> Card:
    task, report = opened.task, opened.task.report
    workers = (
        *(Worker(d.agent, d.state is CLAIMED) for d in view.dispatches if d.state in IN_FLIGHT),
        *(Worker(f"check {job.check}", started=True) for job in task.running),
        *(Worker(f"child {child}", started=True) for child in busy_children(glance, task)),
    )
    return Card(
        TASK.name,
        view.id,
        Label(view.state, view.standing, view.objective),
        moved_at(glance, (TASK.name, view.id)),
        Spend(view.budget.spent, view.budget.spendable, "dispatches"),
        workers,
        next((gate for gate in view.gates if not gate.met), None),
        report if report and report.outcome is not Outcome.SUCCESS else None,
        view.waiting,
        view.commands,
        task.work is not None,
    )


def cycle_view(glance: Glance, id: str) -> CycleView:
    """A controller that is a program runs checks while no batch is out, and may be killed while one is."""
    view = status(glance, id)
    if (
        view.standing in (Standing.WAITING, Standing.ENDED)
        or (is_there := is_attended(glance.disk.workspace, id)) is None
    ):
        return view
    return evolve(view, standing=Standing.RUNNING if is_there else Standing.IDLE)


def cycle_card(glance: Glance, view: CycleView, account: Account | None) -> Card:
    out = {batch.batch_id for batch in view.open if batch.stage is Stage.OUT and view.standing is not Standing.IDLE}
    return Card(
        CYCLE.name,
        view.id,
        _cycle_label(view, account),
        moved_at(glance, (CYCLE.name, view.id)),
        Spend(view.repairs_spent, view.repair_budget, "repairs"),
        tuple(Worker(f"{sent.role}: {sent.objective}", True) for sent in view.batches if sent.batch_id in out),
        waiting=account.waiting if account else view.blockers,
        commands=account.commands if account else view.commands,
        has_work=any(batch.result for batch in view.open) or bool(account and any(s.made for s in account.steps)),
    )


def _cycle_label(view: CycleView, account: Account | None) -> Label:
    return Label(view.state.name, Standing.WAITING if account and account.waiting else view.standing, view.name)
