"""The creation of one role's thread. An error does not mean that nothing was created."""

from collections.abc import Iterator
from enum import Enum
from typing import TypeAlias

from attrs import evolve, field, frozen

from statemachines.cer.documents.listing import Listing
from statemachines.cer.machines.batch import Readback, Workspace
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import ANY, on, only_if


class OperationState(Enum):
    PENDING = "pending"
    CONFIRMED = "confirmed"
    OUTCOME_UNKNOWN = "outcome_unknown"
    DUPLICATE = "duplicate"
    BLOCKED = "blocked"


PENDING, CONFIRMED, OUTCOME_UNKNOWN, DUPLICATE, BLOCKED = OperationState


@frozen
class Operation:
    tag: str
    title: str
    target_root: str
    earlier: tuple[str, ...] = ()
    """Threads that looked like this one before it was created."""
    candidates: tuple[str, ...] = ()
    empty_listings: int = 0
    create_allowed: bool = False

    def found_in(self, listing: Listing) -> tuple[str, ...]:
        prefix = self.title[: self.title.index("｜") + 1]
        alike = (
            t for t in listing.at(self.target_root) if t.tag == self.tag or (not t.tag and t.title.startswith(prefix))
        )
        return tuple(sorted({thread.thread_id for thread in alike} - set(self.earlier)))


@frozen
class Identify:
    """The platform's receipt, or a candidate's `ready`, gives the thread."""

    thread_id: str


@frozen
class Fail:
    reason: str


@frozen
class Reconcile:
    found: tuple[str, ...]
    complete: bool


@frozen
class Choice:
    thread_id: Text
    readbacks: dict[str, Readback] = field(hash=False)
    """By thread, for every candidate."""


@frozen
class Allow:
    pass


@frozen
class Retry:
    found: tuple[str, ...]


def is_the_candidate(operation: Operation, event: Identify) -> Reason | None:
    """The new thread is one that `cycle reconcile` found."""
    if operation.candidates in ((), (event.thread_id,)):
        return None
    message = f"reconciliation found {', '.join(operation.candidates)}, not {event.thread_id}"
    return Reason("reconcile-first", message, "reconcile with a new listing")


def one_found(operation: Operation, event: Reconcile) -> Reason | None:
    """A complete listing holds one candidate."""
    return only_if(event.complete and len(event.found) == 1)


def several_found(operation: Operation, event: Reconcile) -> Reason | None:
    """A complete listing holds several candidates."""
    return only_if(event.complete and len(event.found) > 1)


def all_accounted_for(operation: Operation, event: Choice) -> Iterator[Reason]:
    """Each duplicate thread was inspected and all but one are stopped, or all of them if any may have written."""
    if event.thread_id not in operation.candidates:
        message = f"{event.thread_id} is not among {', '.join(operation.candidates)}"
        yield Reason("reconcile-first", message, "choose one of those, or reconcile with a new listing")
    wrote = any(readback.workspace is Workspace.CHANGED for readback in event.readbacks.values())
    for thread in operation.candidates:
        readback = event.readbacks.get(thread)
        if readback is None or not (readback.stopped or (thread == event.thread_id and not wrote)):
            fix = "send it STOP_ZERO_WRITE and read it back; a title or an archive flag is no proof"
            yield Reason("stop-unproven", f"{thread} is not read back as stopped", fix)


def absence_proven(operation: Operation, event: Allow) -> Reason | None:
    """The user allows another attempt to create a thread only after two complete lists have shown none."""
    if operation.empty_listings >= 2:
        return None
    message = f"{operation.empty_listings} of 2 complete listings have shown no {operation.title}"
    return Reason("reconcile-first", message, "wait for the platform to settle, and reconcile again")


def allowed_and_still_absent(operation: Operation, event: Retry) -> Reason | None:
    """An attempt with an unknown result is repeated only if the user allows it, and no thread has appeared."""
    if operation.create_allowed and not event.found:
        return None
    fix = "reconcile; after two complete, empty listings the user may allow a new create"
    return Reason("reconcile-first", f"the earlier create of {operation.title} may have made a thread", fix)


def keep_one(operation: Operation, event: Identify | Choice) -> Operation:
    rejected = tuple(thread for thread in operation.candidates if thread != event.thread_id)
    return evolve(operation, candidates=(event.thread_id,), earlier=operation.earlier + rejected)


def note_listing(operation: Operation, event: Reconcile) -> Operation:
    if not event.complete:
        return operation
    empty = 0 if event.found else min(operation.empty_listings + 1, 2)
    return evolve(operation, candidates=event.found, empty_listings=empty, create_allowed=False)


def allow(operation: Operation, event: Allow) -> Operation:
    return evolve(operation, create_allowed=True)


def start_over(operation: Operation, event: Retry) -> Operation:
    return evolve(operation, empty_listings=0, create_allowed=False)


OperationEvent: TypeAlias = Identify | Fail | Reconcile | Choice | Allow | Retry

# fmt: off
OPERATION = Lifecycle[OperationState, Operation, OperationEvent](
    "operation", Operation, initial=PENDING, final=[CONFIRMED], failures=[DUPLICATE, BLOCKED], transitions=[
    on(Identify,  PENDING,   CONFIRMED,       guards=[is_the_candidate], apply=keep_one),
    on(Fail,      PENDING,   OUTCOME_UNKNOWN),
    on(Reconcile, ANY,       PENDING,         guards=[one_found], apply=note_listing),
    on(Reconcile, ANY,       DUPLICATE,       guards=[several_found], apply=note_listing),
    on(Reconcile, ANY,       BLOCKED,         apply=note_listing),
    on(Choice,    DUPLICATE, PENDING,         guards=[all_accounted_for], apply=keep_one),
    on(Allow,     BLOCKED,   None,            guards=[absence_proven], apply=allow),
    on(Retry,     BLOCKED,   PENDING,         guards=[allowed_and_still_absent], apply=start_over),
])
# fmt: on
