"""A task's budget, which all its descendants draw on too. Nothing here ever gives a slot back."""

from collections.abc import Iterator
from enum import StrEnum

from attrs import Factory, evolve, frozen

from statemachines.evidence.policy import Risk
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import ANY, Guard, on
from statemachines.tasks import advice
from statemachines.tasks.documents.intake import Limits, Mode
from statemachines.tasks.facts import Evidence

DISPATCH_CEILINGS = {Risk.FAST: 6, Risk.STANDARD: 12, Risk.CONTROLLED: 24}
REVIEW_ROUNDS = {Risk.FAST: 2, Risk.STANDARD: 3, Risk.CONTROLLED: 3}


class BudgetState(StrEnum):
    OPEN = "OPEN"
    PINNED = "PINNED"


class Metric(StrEnum):
    DURATION = "durationMs"
    COST = "costUsd"


@frozen(kw_only=True)
class Budget:
    task: str
    limit: int
    review_limit: int
    protected: dict[str, int]
    """Unused slots that only this task's own reviews, repair and QA may take."""
    asked: Limits = Limits()
    ceilings: dict[str, float] = Factory(dict)
    deadline_ms: int | None = None
    spent: int = 0
    reviews_spent: int = 0
    in_flight: tuple[str, ...] = ()
    used: dict[str, float] = Factory(dict)
    unmeasured: dict[str, tuple[str, ...]] = Factory(dict)
    supplied: dict[str, dict[str, float]] = Factory(dict)
    """Measurements that an operator gave afterwards, by dispatch."""

    @property
    def free(self) -> int:
        return self.limit - self.spent - sum(self.protected.values())


def new_budget(task: str, mode: Mode, risk: Risk, limits: Limits | None, now_ms: int) -> Budget:
    protected = {"review": 2, "repair": 1, "qa": 1} if mode is Mode.IMPLEMENT else {"review": 1}
    return _limited(
        Budget(task=task, limit=DISPATCH_CEILINGS[risk], review_limit=REVIEW_ROUNDS[risk], protected=protected),
        limits,
        now_ms,
    )


@frozen
class Charge:
    dispatch: str
    slot: str | None
    """The kind of protected slot that it may take. A descendant's dispatch has none."""
    limits: Limits | None = None
    now_ms: int = 0
    in_a_round: bool = False
    """It is a review that goes on from one which an edit has overtaken."""

    @property
    def begins_a_round(self) -> bool:
        return self.slot == "review" and not self.in_a_round


@frozen
class Share:
    child: str


@frozen
class Account:
    dispatch: str
    measured: dict[str, float | None]
    """Empty for a dispatch that never started."""


@frozen
class Supply:
    dispatch: str
    measured: dict[str, float]


@frozen
class Rerate:
    risk: Risk
    limits: Limits | None
    now_ms: int


@frozen
class Extend:
    previous_limit: int
    limit: int
    reason: str
    reference: Evidence


class ExtendDispatches(Extend):
    pass


class ExtendReviews(Extend):
    pass


@frozen
class Lift:
    metric: Metric
    reason: str


def slot_available(budget: Budget, event: Charge) -> Iterator[Reason]:
    """The task and each parent task has a dispatch left that is not set aside for another purpose, such as review."""
    if budget.spent >= budget.limit:
        yield Reason("budget-exhausted", f"{budget.task} has spent all {budget.limit} of its dispatches")
    elif budget.free <= 0 and not budget.protected.get(event.slot or ""):
        kept = ", ".join(f"{count} for {slot}" for slot, count in budget.protected.items() if count)
        message = f"{budget.task} has spent {budget.spent} of its dispatches, and the rest are set aside: {kept}"
        yield Reason("slot-protected", message)


def slot_available_as_asked(budget: Budget, event: Charge) -> Iterator[Reason]:
    """The first reservation fits within the limits that it sets."""
    return slot_available(_limited(budget, event.limits, event.now_ms), event)


def review_round_left(budget: Budget, event: Charge) -> Reason | None:
    """The task has a review round left, counting each round as used once its first review is reserved."""
    if event.begins_a_round and budget.reviews_spent >= budget.review_limit:
        message = f"{budget.task} has spent all {budget.review_limit} of its review rounds"
        return Reason("review-rounds-exhausted", message)
    return None


def under_ceilings(budget: Budget, event: Charge) -> Iterator[Reason]:
    """Where the task limits time or cost, the amount used so far is known and is below the limit."""
    for metric, ceiling in budget.ceilings.items():
        if (used := budget.used.get(metric, 0)) >= ceiling:
            yield Reason("budget-exhausted", f"{budget.task} has used {used:,} {metric} of {ceiling:,}")
        if unknown := budget.unmeasured.get(metric):
            measure = advice.dispatch_command(unknown[0], "measure", "--usage", advice.FILE)
            message = f"{budget.task} has a ceiling on {metric}, which is unknown for {listing(unknown)}"
            yield Reason.mended_by("spend-unknown", message, "or, to supply it,", measure)


def within_the_intake(budget: Budget, event: Charge) -> Iterator[Reason]:
    """Limits that come with the first dispatch are no higher than those in the intake."""
    stated = _stated(budget.asked)
    for key, value in _stated(event.limits).items():
        if value > stated.get(key, value):
            yield Reason("limits-pinned", f"the intake sets {key} to {stated[key]}", "drop limits from the request")


def limits_unchanged(budget: Budget, event: Charge) -> Iterator[Reason]:
    """A later request does not change the limits that the first dispatch or child task fixed."""
    pinned = {"maxDispatches": budget.limit} | _stated(budget.asked)
    for key, value in _stated(event.limits).items():
        if value != pinned.get(key):
            message = f"{key} is pinned at {pinned.get(key, 'no ceiling')}"
            yield Reason("limits-pinned", message, "drop limits from the request; only an operator extends them")


def raises_the_true_limit(budget: Budget, event: Extend) -> Iterator[Reason]:
    """A request to raise a limit states the present limit correctly, and asks for a higher one."""
    limit = budget.limit if isinstance(event, ExtendDispatches) else budget.review_limit
    if event.previous_limit != limit:
        yield Reason(
            "bad-extension", f"the limit is {limit}, not {event.previous_limit}", f"set previousLimit to {limit}"
        )
    if event.limit <= limit:
        yield Reason(
            "bad-extension", f"{event.limit} is not above the limit of {limit}", f"ask for {limit + 1} or more"
        )


def was_unmeasured(budget: Budget, event: Supply) -> Iterator[Reason]:
    """An operator supplies a time or cost only where none was recorded."""
    for metric in event.measured:
        if event.dispatch not in budget.unmeasured.get(metric, ()):
            message = f"{event.dispatch} has no unknown {metric}: it is measured, unstarted or in flight"
            yield Reason.mended_by("already-measured", message, advice.task_command(budget.task, "telemetry"))


def spend(budget: Budget, event: Charge) -> Budget:
    protected = {slot: max(0, count - (slot == event.slot)) for slot, count in budget.protected.items()}
    return evolve(
        budget,
        spent=budget.spent + 1,
        reviews_spent=budget.reviews_spent + event.begins_a_round,
        protected=protected,
        in_flight=(*budget.in_flight, event.dispatch),
    )


def pin_and_spend(budget: Budget, event: Charge) -> Budget:
    return spend(_limited(budget, event.limits, event.now_ms), event)


def account(budget: Budget, event: Account) -> Budget:
    used, unmeasured = dict(budget.used), dict(budget.unmeasured)
    for metric, amount in event.measured.items():
        if amount is None:
            unmeasured[metric] = (*unmeasured.get(metric, ()), event.dispatch)
        else:
            used[metric] = round(used.get(metric, 0) + amount, 9)  # so that 0.7 + 0.1 reaches a ceiling of 0.8
    in_flight = tuple(id for id in budget.in_flight if id != event.dispatch)
    return evolve(budget, used=used, unmeasured=unmeasured, in_flight=in_flight)


def supply(budget: Budget, event: Supply) -> Budget:
    unmeasured = {
        metric: tuple(id for id in ids if id != event.dispatch or metric not in event.measured)
        for metric, ids in budget.unmeasured.items()
    }
    supplied = budget.supplied | {event.dispatch: budget.supplied.get(event.dispatch, {}) | event.measured}
    return account(
        evolve(budget, unmeasured=unmeasured, supplied=supplied), Account(event.dispatch, {**event.measured})
    )


def rerate_rounds(budget: Budget, event: Rerate) -> Budget:
    return evolve(budget, review_limit=max(budget.review_limit, REVIEW_ROUNDS[event.risk]))


def rerate(budget: Budget, event: Rerate) -> Budget:
    fresh = Budget(
        task=budget.task,
        limit=DISPATCH_CEILINGS[event.risk],
        review_limit=REVIEW_ROUNDS[event.risk],
        protected=budget.protected,
    )
    return _limited(fresh, event.limits, event.now_ms)


def raise_limit(budget: Budget, event: ExtendDispatches) -> Budget:
    return evolve(budget, limit=event.limit)


def raise_rounds(budget: Budget, event: ExtendReviews) -> Budget:
    return evolve(budget, review_limit=event.limit)


def lift(budget: Budget, event: Lift) -> Budget:
    ceilings = {metric: ceiling for metric, ceiling in budget.ceilings.items() if metric != event.metric}
    return evolve(
        budget, ceilings=ceilings, deadline_ms=None if event.metric is Metric.DURATION else budget.deadline_ms
    )


def _stated(limits: Limits | None) -> dict[str, float]:
    if limits is None:
        return {}
    every = {
        "maxDispatches": limits.max_dispatches,
        "maxDurationMs": limits.max_duration_ms,
        "maxCostUsd": limits.max_cost_usd,
    }
    return {key: value for key, value in every.items() if value is not None}


def _limited(budget: Budget, limits: Limits | None, now_ms: int) -> Budget:
    if limits is None:
        return budget
    asked = Limits(
        limits.max_dispatches or budget.asked.max_dispatches,
        limits.max_duration_ms or budget.asked.max_duration_ms,
        limits.max_cost_usd or budget.asked.max_cost_usd,
    )
    ceilings = {Metric.DURATION.value: asked.max_duration_ms, Metric.COST.value: asked.max_cost_usd}
    deadlines = [budget.deadline_ms, limits.max_duration_ms and now_ms + limits.max_duration_ms]
    return evolve(
        budget,
        asked=asked,
        limit=asked.max_dispatches or budget.limit,
        ceilings={metric: ceiling for metric, ceiling in ceilings.items() if ceiling},
        deadline_ms=min(filter(None, deadlines), default=None),
    )


OPEN, PINNED = BudgetState
BudgetEvent = Charge | Share | Account | Supply | Rerate | Extend | Lift
AFFORDABLE: tuple[Guard[Budget, Charge], ...] = (slot_available, review_round_left, under_ceilings)
"""Their reasons name no extension: the one that passes every limit at once depends on other budgets too."""

# fmt: off
BUDGET = Lifecycle[BudgetState, Budget, BudgetEvent]("budget", Budget, initial=OPEN, transitions=[
    on(Charge,  OPEN,   PINNED, guards=[within_the_intake, slot_available_as_asked], apply=pin_and_spend),
    on(Charge,  PINNED, None,   guards=[limits_unchanged, *AFFORDABLE], apply=spend),
    on(Share,   ANY,    PINNED),
    on(Account, PINNED, None,   apply=account),
    on(Supply,  PINNED, None,   guards=[was_unmeasured], apply=supply),
    on(Rerate,  OPEN,   None,   apply=rerate),
    on(Rerate,  PINNED, None,   apply=rerate_rounds),
    on(Lift,    ANY,    PINNED, apply=lift),
    on(ExtendDispatches, ANY, PINNED, guards=[raises_the_true_limit], apply=raise_limit),
    on(ExtendReviews,    ANY, PINNED, guards=[raises_the_true_limit], apply=raise_rounds),
])
# fmt: on
