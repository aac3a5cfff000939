"""Reserving, claiming and settling dispatches."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from attrs import evolve

from statemachines.evidence import authorship, custody, holds, scope
from statemachines.evidence.custody import Fingerprints
from statemachines.evidence.flags import unanswered
from statemachines.evidence.holds import CHECKOUT, Hold
from statemachines.evidence.review import Verdict
from statemachines.kernel.errors import Reason, Refused, require
from statemachines.kernel.ledger import Ledger, Reader, key_conflict
from statemachines.kernel.lifecycle import Instance
from statemachines.kernel.table import objections
from statemachines.tasks import advice, events
from statemachines.tasks.commands.limits import passed_by, way_past
from statemachines.tasks.commands.stepping import ended, send
from statemachines.tasks.documents.intake import Limits
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines import budget, dispatch
from statemachines.tasks.machines.budget import BUDGET, Metric
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch, DispatchState
from statemachines.tasks.model import Task, Widening
from statemachines.tasks.task import reserving
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind, Purpose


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
        shown = task.work.change if task.work and new.kind is Kind.REVIEW else None
        send(ledger, task.id, step(facts, new, key, request, shown))
        if task.write_paths and (added := scope.outside(task.write_paths, new.write_paths)):
            send(ledger, task.id, events.Widen(facts, Widening(added, f"the {new.purpose} {new.id} was given them")))
    reasons += _early_criteria(ledger, task, new.kind)
    if former_checkout_id and (former := ledger.find(CHECKOUT, former_checkout_id)) and former.data.holds:
        new = evolve(new, checkout_id=former_checkout_id)
    held, unaffordable = list[Reason](), list[Reason]()
    with _gathering(held):
        holds.take(ledger, new.checkout_id, _hold(task, new.id, new.kind, new.write_paths), ignores_case)
    extend = way_past(ledger, task, now_ms, held, workers=int(new.kind is not Kind.REVIEW))
    with _gathering(unaffordable):
        charge = budget.Charge(new.id, _slot(new.kind, new.purpose), limits, now_ms, task.is_in_a_round)
        ledger.send(BUDGET, task.id, charge)
    for ancestor in task.ancestors:
        with _gathering(unaffordable):
            ledger.send(BUDGET, ancestor, budget.Charge(new.id, None))
    require([*reasons, *passed_by(extend, unaffordable), *held])
    return ledger.create(DISPATCH, new.id, new).data.id


def obstacles(
    reader: Reader, task: Task, checkout_id: str, kind: Kind, purpose: Purpose, paths: tuple[str, ...], now_ms: int
) -> tuple[Reason, ...]:
    """What the ancestors, the checkout and the budgets would answer to `reserve`."""
    reasons = [*_early_criteria(reader, task, kind)]
    held = holds.in_the_way(reader, checkout_id, _hold(task, "", kind, paths))
    for id in task.lineage:
        charge = budget.Charge("", _slot(kind, purpose) if id == task.id else None, in_a_round=task.is_in_a_round)
        if unaffordable := objections(budget.AFFORDABLE, reader.get(BUDGET, id).data, charge):
            extend = way_past(reader, task, now_ms, held, workers=int(kind is not Kind.REVIEW))
            reasons += passed_by(extend, unaffordable)
    return (*reasons, *held)


def widen(ledger: Ledger, id: str, event: events.Widen) -> None:
    """Add to a task's paths. A delivery that is not launched yet gets them too, unless another writer holds them."""
    state, task = ledger.get(TASK, id)
    if not event.widening.paths and state not in TASK.final:
        return
    for attempt in send(ledger, id, event).in_flight:
        if (attempt.state, attempt.kind, attempt.purpose) == (dispatch.RESERVED, Kind.IMPLEMENTATION, Purpose.DELIVERY):
            wider = ledger.send(DISPATCH, attempt.id, dispatch.AddPaths(event.widening.paths)).data
            holds.give_up(ledger, wider.checkout_id, wider.id)
            holds.take(ledger, wider.checkout_id, _hold(task, wider.id, wider.kind, wider.write_paths))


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


def withdraw(ledger: Ledger, id: str, reason: str, settings: Mapping[str, Fingerprints]) -> None:
    current = ledger.send(DISPATCH, id, dispatch.Withdraw(reason)).data
    ledger.send(TASK, current.task, events.Track(id, dispatch.RESERVED))
    for checkout, now in settings.items():
        custody.tell(ledger, checkout, custody.Leave(custody.Worker(id, current.task), now))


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
    needs = current.handoff.needs if current.handoff else None
    edited = current.kind is Kind.REVIEW and bool(current.stray_paths)
    ledger.send(TASK, task_id, events.Track(id, state, current.agent_id, *_verdict(task, current), needs, edited))
    holds.give_up(ledger, current.checkout_id, id)
    for checkout, now in (settings or {}).items():
        custody.tell(ledger, checkout, custody.Leave(custody.Worker(id, task_id), now))
    if current.write_paths and current.snapshot and current.final_snapshot:
        left = authorship.Contribution(task_id, current.snapshot, current.final_snapshot, current.write_paths)
        authorship.contribute(ledger, current.checkout_id, left)
    measured = {Metric.DURATION.value: current.usage.duration_ms, Metric.COST.value: current.usage.cost_usd}
    for owner in task.lineage:
        ledger.send(BUDGET, owner, budget.Account(id, measured if current.session is not None else {}))


def cancel(ledger: Ledger, ids: Iterable[str], reason: str) -> None:
    """Give up reservations, of whichever tasks."""
    for id in ids:
        settle(ledger, ledger.get(DISPATCH, id).data.task, id, dispatch.Cancel(reason))


@contextmanager
def _gathering(reasons: list[Reason]) -> Iterator[None]:
    """Go on after a refusal, so that the caller hears from every machine at once."""
    try:
        yield
    except Refused as refusal:
        reasons += refusal.reasons


def _early_criteria(reader: Reader, task: Task, kind: Kind) -> Iterator[Reason]:
    for id in task.ancestors if kind is Kind.IMPLEMENTATION else ():
        yield from reserving.early_criteria_pass(reader.get(TASK, id).data)


def _hold(task: Task, id: str, kind: Kind, paths: tuple[str, ...]) -> holds.Write | holds.Read:
    hold = Hold(id, task.id, (), task.contract.policy.max_parallel_workers, launched=False)
    return holds.Write(evolve(hold, paths=paths)) if kind is Kind.IMPLEMENTATION else holds.Read(hold)


def _slot(kind: Kind, purpose: Purpose) -> str | None:
    return "review" if kind is Kind.REVIEW else None if purpose is Purpose.DELIVERY else purpose.value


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
    """A dispatch is claimed once, and then ended once."""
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
