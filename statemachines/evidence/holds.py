"""Who is working in a checkout, across tasks and batches: writers on paths of their own, or readers, never both."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from attrs import evolve, frozen

from statemachines.evidence.scope import overlap
from statemachines.kernel.errors import Command, Reason, Refused
from statemachines.kernel.ledger import Ledger, Reader
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import objections, on

_CANCEL = ("dispatch", "cancel", "--dispatch")


class CheckoutState(StrEnum):
    IDLE = "IDLE"
    WRITING = "WRITING"
    READING = "READING"


@frozen
class Hold:
    dispatch: str
    """The dispatch, or the batch's key."""
    task: str
    """The task, or the batch's id."""
    paths: tuple[str, ...] = ()
    max_writers: int = 1
    alongside: tuple[str, ...] = ()
    """The paths of every writer whose time overlapped this one's. Changes there are not strays."""
    launched: bool = True
    thread: str | None = None
    """The batch's recipient."""

    def __str__(self) -> str:
        if self.thread is not None:
            return f"batch {self.task} of thread {self.thread}"
        return f"{self.dispatch} of {self.task}" + ("" if self.launched else ", which was never launched")

    @property
    def way_out(self) -> tuple[str, Command]:
        if self.thread is not None:
            show = Command.of("batch", "show", "--thread", self.thread, "--batch", self.task)
            return "wait for its result, or stop its thread and recover it:", show
        if not self.launched:
            return _launch_or_cancel(self.dispatch)
        recover = "task", "recover", "--id", self.task, "--reason", "the worker is no longer running"
        return "wait for it to end; if its worker is gone,", Command.of(*recover, by="person")


def _launch_or_cancel(dispatch: str, *others: str) -> tuple[str, Command]:
    also = (word for other in others if other != dispatch for word in ("--also", other))
    return "launch it, or", Command.of(*_CANCEL, dispatch, *also, "--reason", "it was never launched", by="person")


def unlaunched_in(reasons: Iterable[Reason]) -> tuple[str, ...]:
    """The reservations that these reasons offer to cancel."""
    commands = (command.argv for reason in reasons for command in reason.commands)
    return tuple(dict.fromkeys(argv[4] for argv in commands if argv[1:4] == _CANCEL))


@frozen
class Checkout:
    ignores_case: bool = False
    holds: tuple[Hold, ...] = ()


@frozen
class Write:
    hold: Hold


@frozen
class Read:
    hold: Hold


class Occupy(Write):
    """A writer that nobody gave leave to may be at work."""


@frozen
class Launch:
    dispatch: str


@frozen
class Release:
    dispatch: str


@frozen
class Vacate:
    """The last holder leaves."""

    dispatch: str


def same_kind_of_use(checkout: Checkout, event: Write | Read) -> Iterator[Reason]:
    """No review or analysis runs while another worker may edit the same checkout."""
    for hold in checkout.holds:
        if bool(hold.paths) != isinstance(event, Write):
            message = f"this checkout is held for {'writing' if hold.paths else 'reading'} by {hold}"
            yield Reason.mended_by("reader-writer-overlap", message, *hold.way_out, retryable=True)


def room_for_a_writer(checkout: Checkout, event: Write) -> Reason | None:
    """No more workers are editing a checkout at once than the policy of any of their tasks allows."""
    most = min(hold.max_writers for hold in (*checkout.holds, event.hold))
    if len(checkout.holds) >= most:
        message = f"{', '.join(hold.dispatch for hold in checkout.holds)} in flight, and the limit is {most}"
        overlapping = unlaunched_in(paths_are_free(checkout, event))
        idlest = min(checkout.holds, key=lambda hold: (hold.launched, hold.dispatch not in overlapping))
        return Reason.mended_by("too-many-workers", message, *idlest.way_out, retryable=True)
    return None


def paths_are_free(checkout: Checkout, event: Write) -> Iterator[Reason]:
    """No two workers may edit the same path at the same time."""
    for hold in checkout.holds:
        for path in event.hold.paths:
            for held in hold.paths:
                if overlap(held, path, checkout.ignores_case):
                    message = f"{path} overlaps {held}, held by {hold}"
                    yield Reason.mended_by("path-overlap", message, *hold.way_out, retryable=True)


def join(checkout: Checkout, event: Write | Read) -> Checkout:
    others = [evolve(h, alongside=tuple(dict.fromkeys(h.alongside + event.hold.paths))) for h in checkout.holds]
    joined = evolve(event.hold, alongside=tuple(path for hold in others for path in hold.paths))
    return evolve(checkout, holds=(*others, joined))


def note_launch(checkout: Checkout, event: Launch) -> Checkout:
    holds = (evolve(hold, launched=True) if hold.dispatch == event.dispatch else hold for hold in checkout.holds)
    return evolve(checkout, holds=tuple(holds))


def leave(checkout: Checkout, event: Release | Vacate) -> Checkout:
    return evolve(checkout, holds=tuple(hold for hold in checkout.holds if hold.dispatch != event.dispatch))


IDLE, WRITING, READING = CheckoutState
MAY_WRITE_TOO = (room_for_a_writer, paths_are_free)

# fmt: off
CHECKOUT = Lifecycle[CheckoutState, Checkout, Write | Read | Launch | Release | Vacate](
    "checkout", Checkout, initial=IDLE, transitions=[
        on(Write,   IDLE,               WRITING, apply=join),
        on(Write,   WRITING,            None,    guards=MAY_WRITE_TOO, apply=join),
        on(Read,    [IDLE, READING],    READING, apply=join),
        on(Occupy,  [IDLE, WRITING],    WRITING, apply=join),
        on(Launch,  [WRITING, READING], None,    apply=note_launch),
        on(Release, [WRITING, READING], None,    apply=leave),
        on(Vacate,  [WRITING, READING], IDLE,    apply=leave),
    ])
# fmt: on


def take(ledger: Ledger, id: str, event: Write | Read, ignores_case: bool = False) -> None:
    if ledger.find(CHECKOUT, id) is None:
        ledger.create(CHECKOUT, id, Checkout(ignores_case))
    try:
        ledger.send(CHECKOUT, id, event)
    except Refused as refusal:  # the table has no row for another kind of use, so its own reason names nobody
        raise Refused(*in_the_way(ledger, id, event) or refusal.reasons) from None


def in_the_way(reader: Reader, id: str, event: Write | Read) -> tuple[Reason, ...]:
    """What `take` would answer. One command cancels all the unlaunched reservations among them."""
    if (place := reader.find(CHECKOUT, id)) is None:
        return ()
    reasons = tuple(same_kind_of_use(place.data, event))
    if not reasons and type(event) is Write:
        reasons = objections(MAY_WRITE_TOO, place.data, event)
    every = unlaunched_in(reasons)
    return tuple(
        Reason.mended_by(reason.code, reason.message, *_launch_or_cancel(*own, *every), retryable=True)
        if (own := unlaunched_in([reason]))
        else reason
        for reason in reasons
    )


def holds_in(reader: Reader, id: str) -> tuple[Hold, ...]:
    place = reader.find(CHECKOUT, id)
    return place.data.holds if place else ()


def give_up(ledger: Ledger, id: str, holder: str) -> None:
    holders = [hold.dispatch for hold in holds_in(ledger, id)]
    if holder in holders:
        ledger.send(CHECKOUT, id, Vacate(holder) if holders == [holder] else Release(holder))
