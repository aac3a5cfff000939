"""Creating a task, recording its stages, and ending it."""

from collections.abc import Iterable

from attrs import asdict, evolve

from statemachines.evidence import authorship
from statemachines.evidence.review import Verdict
from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.ledger import Ledger, Reader
from statemachines.kernel.table import objections
from statemachines.tasks import advice, events
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines import budget
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch
from statemachines.tasks.model import Task, TaskState
from statemachines.tasks.task import gates
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind


def create(ledger: Ledger, task: Task, parent: str | None = None, now_ms: int = 0) -> None:
    if parent is not None:
        task = evolve(task, ancestors=ledger.get(TASK, parent).data.lineage)
    ledger.create(TASK, task.id, task)
    contract = task.contract
    ledger.create(BUDGET, task.id, budget.new_budget(task.id, task.mode, contract.risk, contract.intake.limits, now_ms))
    if parent is not None:
        send(ledger, parent, events.TrackChild(task.id, TaskState.INIT))
        ledger.send(BUDGET, parent, budget.Share(task.id))


def send(ledger: Ledger, id: str, event: events.TaskEvent) -> Task:
    """Step a task. In the wrong state this adds what the guards would say, so that an early close lists every gate."""
    try:
        return ledger.send(TASK, id, event).data
    except Refused as refusal:
        if refusal.codes != ("wrong-state",):
            raise
    state, task = ledger.get(TASK, id)
    if state in TASK.final:
        raise Refused(ended(id, state))
    row = next(row for row in TASK.transitions if row.event is type(event))
    raise Refused(_not_there(id, state, row.sources[0]), *objections(row.guards, task, event))


def _not_there(id: str, state: TaskState, needed: str) -> Reason:
    """The task is in the state that this step starts from."""
    return Reason.mended_by("wrong-state", f"{id} is {state}, not {needed}", advice.advance(id))


def ended(id: str, state: TaskState) -> Reason:
    """A task that has ended takes no more steps."""
    return Reason("wrong-state", f"{id} is {state}, and nothing leaves that state", "start another task")


def as_handed_off(dispatch: Dispatch, stage: Kind, facts: Facts) -> events.Record:
    """A stage that says just what the journal knows of its dispatch."""
    assessment = dispatch.review.assessment if dispatch.review and stage is Kind.REVIEW else None
    return events.Record(facts=facts, stage=stage, dispatch=dispatch, snapshot=facts.snapshot, assessment=assessment)


def record(ledger: Ledger, id: str, event: events.Record) -> None:
    changes = event.assessment is not None and event.assessment.verdict is Verdict.CHANGES_REQUIRED
    step = (
        events.RecordWork
        if event.stage is not Kind.REVIEW
        else events.RequestChanges
        if changes
        else events.RecordReview
    )
    send(ledger, id, step(**asdict(event, recurse=False)))


def revise(ledger: Ledger, id: str, event: events.Revise, now_ms: int = 0) -> None:
    send(ledger, id, event)
    ledger.send(BUDGET, id, budget.Rerate(event.contract.risk, event.contract.intake.limits, now_ms))


def extend(ledger: Ledger, id: str, event: budget.BudgetEvent, unmet: Iterable[Reason] = ()) -> None:
    """An operator's change to a budget. A cancelled task's budget still serves its open children."""
    state, task = ledger.get(TASK, id)
    if state is TaskState.DONE:
        raise Refused(ended(id, state))
    if reasons := [*unmet, *gates.dispatches_settled(task, event)]:
        raise Refused(*reasons, *BUDGET.why_not(ledger.get(BUDGET, id), event))
    ledger.send(BUDGET, id, event)


def end(
    ledger: Ledger,
    id: str,
    event: events.Close | events.Cancel,
    left: dict[str, str | None] | None = None,
    paths: tuple[str, ...] = (".",),
) -> None:
    """Close or cancel a task. `left` is what it changed, if it ran in another worktree than its parent.

    Its change counts as finished work within `paths`.
    """
    task = send(ledger, id, event)
    if isinstance(event, events.Close) and task.review and task.work and (change := task.work.change):
        checkout = ledger.get(DISPATCH, task.review.dispatch).data.checkout_id
        made = authorship.Contribution(id, change.before, change.after, paths, finished=True)
        authorship.contribute(ledger, checkout, made)
    if heir := open_ancestor(ledger, task):
        state = TaskState.DONE if isinstance(event, events.Close) else TaskState.CANCELLED
        ledger.send(TASK, heir.id, events.TrackChild(id, state, left or {}))
        for child in task.open_children:
            ledger.send(TASK, heir.id, events.TrackChild(child, TaskState.INIT))


def open_ancestor(reader: Reader, task: Task) -> Task | None:
    """The task that waits for this one: its parent or, if that was cancelled, the nearest above that is open."""
    return next((up.data for id in task.ancestors if (up := reader.get(TASK, id)).state not in TASK.final), None)
