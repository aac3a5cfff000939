"""All there is to see of one instance."""

from typing import NamedTuple

from attrs import frozen

from statemachines.cer.machines.batch import BATCH, batch_key
from statemachines.cer.status import CycleView, status
from statemachines.journal.rows import Entry
from statemachines.journal.transaction import View
from statemachines.operations.tasks import describing
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.views import CriterionView, DispatchView, JobView, TaskView, Telemetry
from statemachines.operations.watching import cards, recorded
from statemachines.operations.watching.cards import Card
from statemachines.operations.watching.recorded import Tail
from statemachines.tasks.machines.dispatch import CLAIMED, DISPATCH, Dispatch
from statemachines.tasks.machines.job import JOB, Job
from statemachines.tasks.model import Task, TaskState
from statemachines.workspace.order import LOG

_LOG_BYTES = 4000


class Span(NamedTuple):
    """A dispatch or a job in time. It is queued from `created` until it has `started`."""

    created: str
    started: str | None
    ended: str | None


@frozen
class DispatchDetail:
    view: DispatchView
    record: Dispatch
    span: Span


@frozen
class CheckDetail:
    view: JobView
    record: Job
    span: Span
    decides: bool
    """False once the source or the contract has moved on."""
    log: Tail | None


@frozen
class TaskDetail:
    card: Card
    view: TaskView
    record: Task
    criteria: tuple[CriterionView, ...]
    telemetry: Telemetry
    dispatches: tuple[DispatchDetail, ...]
    checks: tuple[CheckDetail, ...]


@frozen
class CycleDetail:
    card: Card
    view: CycleView
    batch_ids: dict[str, str]
    """For each batch that its recipient has taken, the id of that instance."""


def cycle_detail(reader: View, id: str) -> CycleDetail:
    view = status(reader, id)
    keys = {sent.batch_id: batch_key(sent.thread_id, sent.batch_id) for sent in view.batches}
    taken = {batch: key for batch, key in keys.items() if reader.find(BATCH, key)}
    return CycleDetail(cards.cycle_card(reader, view), view, taken)


def task_detail(reader: View, state: TaskState, opened: OpenedTask, telemetry: Telemetry) -> TaskDetail:
    view, facts = cards.task_view(reader, state, opened)
    deciding = {check.job for check in view.checks}
    return TaskDetail(
        cards.task_card(reader, opened, view),
        view,
        opened.task,
        tuple(describing.criteria_views(state, opened.task, facts)),
        telemetry,
        tuple(_dispatch(reader, dispatch) for dispatch in view.dispatches),
        tuple(_check(reader, opened, run.job, decides=run.job.id in deciding) for run in opened.task.runs),
    )


def _dispatch(reader: View, view: DispatchView) -> DispatchDetail:
    history = reader.history(DISPATCH, view.id)
    claimed = next((entry.at for entry in history if entry.state == CLAIMED), None)
    span = _span(history, claimed, ended=view.state in DISPATCH.final)
    return DispatchDetail(view, reader.get(DISPATCH, view.id).data, span)


def _check(reader: View, opened: OpenedTask, job: Job, *, decides: bool) -> CheckDetail:
    history, path = reader.history(JOB, job.id), f"{job.folder}/{LOG}"
    intact = job.end is None or (job.end.log is not None and opened.sha256(path) == job.end.log.sha256)
    log = recorded.tail(opened, path, _LOG_BYTES) if intact else None
    span = _span(history, history[0].at, ended=job.end is not None)
    return CheckDetail(describing.job_view(opened, job), job, span, decides, log)


def _span(history: list[Entry], started: str | None, *, ended: bool) -> Span:
    return Span(history[0].at, started, history[-1].at if ended else None)
