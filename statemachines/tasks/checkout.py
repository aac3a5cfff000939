"""Who is working in a checkout, across all tasks: writers on paths of their own, or readers, never both."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from attrs import evolve, frozen

from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import on
from statemachines.tasks.advice import wait_or_recover


class CheckoutState(StrEnum):
    IDLE = "IDLE"
    WRITING = "WRITING"
    READING = "READING"


@frozen
class Hold:
    dispatch: str
    task: str
    paths: tuple[str, ...] = ()
    max_writers: int = 1
    alongside: tuple[str, ...] = ()
    """The paths of every writer whose time overlapped this one's. Changes there are not strays."""


@frozen
class Checkout:
    ignores_case: bool = False
    holds: tuple[Hold, ...] = ()

    def covers(self, owned: Iterable[str], path: str) -> bool:
        return any(covers(one, path, self.ignores_case) for one in owned)


def covers(owned: str, path: str, ignore_case: bool = False) -> bool:
    """Whether `path` is `owned` or lies under it, by whole components. Both are resolved and relative."""
    if ignore_case:
        owned, path = owned.casefold(), path.casefold()
    return owned == "." or f"{path}/".startswith(f"{owned}/")


@frozen
class Write:
    hold: Hold


@frozen
class Read:
    hold: Hold


@frozen
class Release:
    dispatch: str


@frozen
class Vacate:
    """The last holder leaves."""

    dispatch: str


def same_kind_of_use(checkout: Checkout, event: Write | Read) -> Iterator[Reason]:
    """Review and analysis never overlap in time with a writer in the same checkout."""
    for hold in checkout.holds:
        if bool(hold.paths) != isinstance(event, Write):
            message = f"{hold.dispatch} of {hold.task} is {'writing in' if hold.paths else 'reading'} this checkout"
            yield Reason("reader-writer-overlap", message, wait_or_recover(hold.task), retryable=True)


def room_for_a_writer(checkout: Checkout, event: Write) -> Reason | None:
    """No more writers are in flight in a checkout than any of their policies allows."""
    most = min(hold.max_writers for hold in (*checkout.holds, event.hold))
    if len(checkout.holds) >= most:
        message = f"{', '.join(hold.dispatch for hold in checkout.holds)} in flight, and the limit is {most}"
        return Reason("too-many-workers", message, wait_or_recover(checkout.holds[0].task), retryable=True)
    return None


def paths_are_free(checkout: Checkout, event: Write) -> Iterator[Reason]:
    """No two writers in flight share a path."""
    for hold in checkout.holds:
        for path in event.hold.paths:
            for held in hold.paths:
                if checkout.covers([held], path) or checkout.covers([path], held):
                    message = f"{path} overlaps {held}, held by {hold.dispatch} of {hold.task}"
                    yield Reason("path-overlap", message, wait_or_recover(hold.task), retryable=True)


def join(checkout: Checkout, event: Write | Read) -> Checkout:
    others = [evolve(h, alongside=tuple(dict.fromkeys(h.alongside + event.hold.paths))) for h in checkout.holds]
    joined = evolve(event.hold, alongside=tuple(path for hold in others for path in hold.paths))
    return evolve(checkout, holds=(*others, joined))


def leave(checkout: Checkout, event: Release | Vacate) -> Checkout:
    return evolve(checkout, holds=tuple(hold for hold in checkout.holds if hold.dispatch != event.dispatch))


IDLE, WRITING, READING = CheckoutState

# fmt: off
CHECKOUT = Lifecycle[CheckoutState, Checkout, Write | Read | Release | Vacate](
    "checkout", Checkout, initial=IDLE, transitions=[
        on(Write,   IDLE,               WRITING, apply=join),
        on(Write,   WRITING,            None,    guards=[room_for_a_writer, paths_are_free], apply=join),
        on(Read,    [IDLE, READING],    READING, apply=join),
        on(Release, [WRITING, READING], None,    apply=leave),
        on(Vacate,  [WRITING, READING], IDLE,    apply=leave),
    ])
# fmt: on
