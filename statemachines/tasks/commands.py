"""Commands that move several machines at once. Services run these in a transaction, and the explorer in memory.

Each reads its task first, then dispatch, checkout and budgets, so that rows are locked in one order. When one
raises `Refused`, its ledger must be rolled back.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from attrs import astuple, evolve

from statemachines.evidence import authorship, custody, holds, scope
from statemachines.evidence.custody import Fingerprints
from statemachines.evidence.flags import unanswered
from statemachines.evidence.holds import CHECKOUT, Hold
from statemachines.evidence.review import Verdict
from statemachines.evidence.tally import Tally
from statemachines.kernel.errors import Reason, Refused, require
from statemachines.kernel.ledger import Ledger, Reader, key_conflict
from statemachines.kernel.lifecycle import Instance
from statemachines.kernel.table import objections
from statemachines.tasks import advice, events
from statemachines.tasks.documents.intake import Limits
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines import budget, dispatch
from statemachines.tasks.machines.budget import BUDGET, Metric
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch, DispatchState, Kind, Purpose
from statemachines.tasks.machines.job import JOB, End, Job
from statemachines.tasks.model import Task, TaskState
from statemachines.tasks.runs import Baseline
from statemachines.tasks.task import gates, reserving
from statemachines.tasks.task.table import TASK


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
    """A task has reached the state that a step starts from."""
    return Reason.mended_by("wrong-state", f"{id} is {state}, not {needed}", advice.advance(id))


def ended(id: str, state: TaskState) -> Reason:
    """A task that has ended takes no more steps."""
    return Reason("wrong-state", f"{id} is {state}, and nothing leaves that state", "start another task")


def reserve(
    ledger: Ledger,
    new: Dispatch,
    facts: Facts,
    *,
    key: str | None = None,
    request: str = "",
    limits: Limits | None = None,
    now_ms: int = 0,
    ignores_case: bool = False,
    former_checkout_id: str | None = None,
    unmet: Iterable[Reason] = (),
) -> str:
    """Reserve `new`, and give its id, or that of the dispatch which the same request has already made."""
    state, task = ledger.get(TASK, new.task)
    if key is not None and (earlier := next((a for a in task.attempts if a.key == key), None)):
        if earlier.request != request:
            raise key_conflict(key)
        return earlier.id
    if state in TASK.final:
        raise Refused(ended(task.id, state))
    reasons = list(unmet)
    is_work = task.is_work(new.kind, new.purpose)
    step = events.ReserveReview if new.kind is Kind.REVIEW else events.ReserveWork if is_work else events.ReserveSupport
    with _gathering(reasons):
        send(ledger, task.id, step(facts, new, key, request))
    if new.kind is Kind.IMPLEMENTATION:
        reasons += (r for id in task.ancestors for r in reserving.early_criteria_pass(ledger.get(TASK, id).data))
    if former_checkout_id and (former := ledger.find(CHECKOUT, former_checkout_id)) and former.data.holds:
        new = evolve(new, checkout_id=former_checkout_id)
    with _gathering(reasons):
        _hold(ledger, new, task.contract.policy.max_parallel_workers, ignores_case)
    slot = "review" if new.kind is Kind.REVIEW else None if new.purpose is Purpose.DELIVERY else new.purpose.value
    with _gathering(reasons):
        ledger.send(BUDGET, task.id, budget.Charge(new.id, slot, limits, now_ms))
    for ancestor in task.ancestors:
        with _gathering(reasons):
            ledger.send(BUDGET, ancestor, budget.Charge(new.id, None))
    require(reasons)
    return ledger.create(DISPATCH, new.id, new).data.id


def claim(
    ledger: Ledger,
    task_id: str,
    id: str,
    event: dispatch.Claim,
    facts: Facts | None,
    settings: Mapping[str, Fingerprints] | None = None,
) -> list[Reason]:
    """Claim a dispatch. A review needs `facts`; if its work is no longer ready it fails, and this says why.

    `settings` are those that its worker could reach, by checkout.
    """
    task = ledger.get(TASK, task_id).data
    state, current = ledger.get(DISPATCH, id)
    if current.session is not None:
        require(objections([dispatch.same_invocation], current, event))
        return []
    attempt = task.attempt(id)
    if (
        facts
        and attempt
        and state is dispatch.RESERVED
        and (unready := reserving.not_ready_to_launch(task, facts, attempt))
    ):
        settle(ledger, task_id, id, dispatch.Reject(f"not launched: {unready[0].message}"))
        return unready
    _move(ledger, id, event)
    ledger.send(TASK, task_id, events.Track(id, dispatch.CLAIMED))
    ledger.send(CHECKOUT, current.checkout_id, holds.Launch(id))
    for checkout, now in (settings or {}).items():
        custody.tell(ledger, checkout, custody.Enter(custody.Worker(id, task_id), now))
    return []


def identify(ledger: Ledger, task_id: str, id: str, event: dispatch.Identify) -> None:
    ledger.get(TASK, task_id)
    if ledger.get(DISPATCH, id).data.agent_id != event.agent_id:
        _move(ledger, id, event)


def settle(
    ledger: Ledger, task_id: str, id: str, ending: dispatch.Ending, settings: Mapping[str, Fingerprints] | None = None
) -> None:
    """End a dispatch, free its paths and account for it. A repeat changes nothing."""
    task = ledger.get(TASK, task_id).data
    state, current = ledger.get(DISPATCH, id)
    if state in DISPATCH.final and _repeats(current, ending):
        return
    if isinstance(ending, dispatch.AfterWork) and state in dispatch.IN_FLIGHT:
        place = ledger.get(CHECKOUT, current.checkout_id).data
        owned = [path for hold in place.holds if hold.dispatch == id for path in (*hold.paths, *hold.alongside)]
        ending = evolve(ending, stray_paths=scope.outside(owned, ending.stray_paths, place.ignores_case))
    state, current = _move(ledger, id, ending)
    ledger.send(TASK, task_id, events.Track(id, state, current.agent_id, *_verdict(task, current)))
    holds.give_up(ledger, current.checkout_id, id)
    for checkout, now in (settings or {}).items():
        custody.tell(ledger, checkout, custody.Leave(custody.Worker(id, task_id), now))
    if current.write_paths and current.snapshot and current.final_snapshot:
        left = authorship.Contribution(task_id, current.snapshot, current.final_snapshot, current.write_paths)
        authorship.contribute(ledger, current.checkout_id, left)
    measured = {Metric.DURATION.value: current.usage.duration_ms, Metric.COST.value: current.usage.cost_usd}
    for owner in task.lineage:
        ledger.send(BUDGET, owner, budget.Account(id, measured if current.session is not None else {}))


def start_job(ledger: Ledger, job: Job, facts: Facts) -> None:
    state, task = ledger.get(TASK, job.task)
    if state not in TASK.final:
        require(gates.unmet(gates.CONTRACT_HOLDS, task, facts))
    send(ledger, job.task, events.StartCheck(job))
    ledger.create(JOB, job.id, job)


def take_baseline(ledger: Ledger, id: str, baseline: Baseline) -> None:
    send(ledger, id, events.TakeBaseline(baseline))
    if baseline.job:
        ledger.create(JOB, baseline.job.id, baseline.job)


def end_job(ledger: Ledger, task_id: str, id: str, end: End, tally: Tally | None = None) -> None:
    state = ledger.get(TASK, task_id).state
    if ledger.get(JOB, id).state not in JOB.final:
        job = ledger.send(JOB, id, end).data
        if state not in TASK.final:
            ledger.send(TASK, task_id, events.EndCheck(job, tally))


def record(ledger: Ledger, id: str, event: events.Record) -> None:
    changes = event.assessment is not None and event.assessment.verdict is Verdict.CHANGES_REQUIRED
    step = (
        events.RecordWork
        if event.stage is not Kind.REVIEW
        else events.RequestChanges
        if changes
        else events.RecordReview
    )
    send(ledger, id, step(*astuple(event, recurse=False)))


def revise(ledger: Ledger, id: str, event: events.Revise, now_ms: int = 0) -> None:
    send(ledger, id, event)
    ledger.send(BUDGET, id, budget.Rerate(event.contract.risk, event.contract.intake.limits, now_ms))


def extend(ledger: Ledger, id: str, event: budget.BudgetEvent, unmet: Iterable[Reason] = ()) -> None:
    """An operator's change to a budget. A cancelled task's budget still serves its open children."""
    state, task = ledger.get(TASK, id)
    if state is TaskState.DONE:
        raise Refused(ended(id, state))
    reasons = [*unmet, *gates.dispatches_settled(task, event)]
    with _gathering(reasons):
        ledger.send(BUDGET, id, event)
    require(reasons)


def end(
    ledger: Ledger, id: str, event: events.Close | events.Cancel, left: dict[str, str | None] | None = None
) -> None:
    """Close or cancel a task. `left` is what it changed, if it ran in another worktree than its parent."""
    task = send(ledger, id, event)
    if isinstance(event, events.Close) and task.work and (change := task.work.change):
        checkout = ledger.get(DISPATCH, task.work.dispatch).data.checkout_id
        authorship.contribute(ledger, checkout, authorship.Contribution(id, change.before, change.after, finished=True))
    if heir := open_ancestor(ledger, task):
        state = TaskState.DONE if isinstance(event, events.Close) else TaskState.CANCELLED
        ledger.send(TASK, heir.id, events.TrackChild(id, state, left or {}))
        for child in task.open_children:
            ledger.send(TASK, heir.id, events.TrackChild(child, TaskState.INIT))


def open_ancestor(reader: Reader, task: Task) -> Task | None:
    """The task that waits for this one: its parent or, if that was cancelled, the nearest above that is open."""
    return next((up.data for id in task.ancestors if (up := reader.get(TASK, id)).state not in TASK.final), None)


def deadline_ms(reader: Reader, task: Task) -> tuple[int, str] | None:
    """The earliest deadline in the task's lineage, and whose it is."""
    deadlines = ((reader.get(BUDGET, id).data.deadline_ms, id) for id in task.lineage)
    return min(((at, id) for at, id in deadlines if at is not None), default=None)


@contextmanager
def _gathering(reasons: list[Reason]) -> Iterator[None]:
    """Go on after a refusal, so that the caller hears from every machine at once."""
    try:
        yield
    except Refused as refusal:
        reasons += refusal.reasons


def _hold(ledger: Ledger, new: Dispatch, max_writers: int, ignores_case: bool) -> None:
    writes = new.kind is Kind.IMPLEMENTATION
    hold = Hold(new.id, new.task, new.write_paths if writes else (), max_writers, launched=False)
    holds.take(ledger, new.checkout_id, holds.Write(hold) if writes else holds.Read(hold), ignores_case)


def _move(
    ledger: Ledger, id: str, event: dispatch.Claim | dispatch.Identify | dispatch.Ending
) -> Instance[DispatchState, Dispatch]:
    state, current = ledger.get(DISPATCH, id)
    if isinstance(event, dispatch.Identify | dispatch.Finish):
        require(objections([dispatch.same_worker], current, event))
    if type(event) not in DISPATCH.accepts(state):
        raise Refused(_out_of_turn(state, current))
    return ledger.send(DISPATCH, id, event)


def _out_of_turn(state: DispatchState, current: Dispatch) -> Reason:
    """A dispatch is claimed, then ended, and each only once."""
    fix = {
        dispatch.RESERVED: ("to claim it first,", advice.claim(current.id)),
        dispatch.CLAIMED: advice.wait_or_recover(current.task),
    }.get(state, (advice.advance(current.task),))
    message = f"{current.id} is {state}" + (f": {current.diagnosis}" if current.diagnosis else "")
    return Reason.mended_by("wrong-state", message, *fix)


def _repeats(settled: Dispatch, ending: dispatch.Ending) -> bool:
    if isinstance(ending, dispatch.Finish):
        return settled.was_finished and settled.agent_id == ending.agent_id
    return settled.diagnosis == ending.reason


def _verdict(task: Task, settled: Dispatch) -> tuple[Verdict | None, bool]:
    """What its reviewer said, and whether that was a PASS which it had not earned."""
    if (assessment := settled.review.assessment if settled.review else None) is None:
        return None, False
    objects = bool(assessment.objections) or any(unanswered(task.flags, assessment.flags))
    return assessment.verdict, assessment.verdict is Verdict.PASS and objects
