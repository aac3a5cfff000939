"""The limits of a task and its ancestors taken together: what they leave, and the one command that raises them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from statemachines.evidence import holds
from statemachines.kernel.errors import Command, Reason, Refused
from statemachines.kernel.ledger import Ledger, Reader
from statemachines.tasks import advice, events
from statemachines.tasks.commands.stepping import ended
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.budget import BUDGET, Budget, ExtendDispatches, ExtendReviews, Lift, Metric
from statemachines.tasks.model import Task
from statemachines.tasks.task.table import TASK

_VERB = "extend"
_LIMITS = ("budget-exhausted", "slot-protected", "review-rounds-exhausted", "spend-unknown")


class Room(NamedTuple):
    workers: int
    reviews: int
    lifted: tuple[Metric, ...] = ()


class Left(NamedTuple):
    """What `advance` can still reserve. It makes no QA run, and no review past the last round."""

    dispatches: int
    workers: int
    reviews: int


def left(reader: Reader, task: Task) -> Left:
    own, *above = (reader.get(BUDGET, id).data for id in task.lineage)
    most, free = max(0, min([own.limit - own.spent, *(budget.free for budget in above)])), max(0, own.free)
    for_reviews, for_repairs = own.protected.get("review", 0), own.protected.get("repair", 0)
    workers = min(most, free + for_repairs)
    reviews = min(most, free + for_reviews, own.review_limit - own.reviews_spent + task.is_in_a_round)
    return Left(min(most, workers + min(reviews, for_reviews)), workers, reviews)


def way_past(reader: Reader, task: Task, now_ms: int, held: Iterable[Reason] = (), *, workers: int) -> Command:
    """Nobody is asked twice: it also pays for the review, adds the paths asked for, and frees those that are `held`."""
    budgets = [reader.get(BUDGET, id).data for id in task.lineage]
    reached = (metric for metric in Metric if any(_has_reached(budget, metric, now_ms) for budget in budgets))
    return advice.operator_command(
        task.id,
        _VERB,
        *(("--workers", workers, *advice.writing(task.lacking)) if workers else ()),
        *("--reviews", 1),
        *(word for metric in reached for word in ("--lift", metric)),
        *(word for dispatch in holds.unlaunched_in(held) for word in ("--cancel", dispatch)),
        *("--reason", "approved"),
    )


def passed_by(extension: Command, reasons: Iterable[Reason]) -> Iterator[Reason]:
    """A budget's reasons, with the extension ahead of any way that a limit has of its own."""
    return (reason.led_by(extension) if reason.code in _LIMITS else reason for reason in reasons)


def extension_in(reason: Reason) -> Command | None:
    return next((command for command in reason.commands if command.argv[2] == _VERB), None)


def make_room(ledger: Ledger, id: str, room: Room, reason: str, reference: Evidence, now_ms: int) -> None:
    """Raise each limit, of the task or an ancestor, that is short of `room`, and no further. A repeat raises none."""
    state, task = ledger.get(TASK, id)
    if state in TASK.final:
        raise Refused(ended(id, state))
    for owner in task.lineage:
        budget = ledger.get(BUDGET, owner).data
        if (limit := _limit_for(room, budget, is_own=owner == id)) > budget.limit:
            ledger.send(BUDGET, owner, ExtendDispatches(budget.limit, limit, reason, reference))
        if owner == id and (rounds := budget.reviews_spent + room.reviews) > budget.review_limit:
            ledger.send(BUDGET, id, ExtendReviews(budget.review_limit, rounds, reason, reference))
        for metric in room.lifted:
            if _has_reached(budget, metric, now_ms):
                ledger.send(BUDGET, owner, Lift(metric, reason))
    if room.workers:
        ledger.send(TASK, id, events.ExpectWorker(reason))


def _limit_for(room: Room, budget: Budget, *, is_own: bool) -> int:
    kept = min(room.reviews, budget.protected.get("review", 0)) if is_own else 0
    unprotected = room.workers + room.reviews - kept
    return budget.spent + (sum(budget.protected.values()) + unprotected if unprotected else kept)


def _has_reached(budget: Budget, metric: Metric, now_ms: int) -> bool:
    if (ceiling := budget.ceilings.get(metric)) is None:
        return False
    is_late = metric is Metric.DURATION and budget.deadline_ms is not None and budget.deadline_ms <= now_ms
    return is_late or budget.used.get(metric, 0) >= ceiling or bool(budget.unmeasured.get(metric))
