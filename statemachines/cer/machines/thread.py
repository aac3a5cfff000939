"""A thread that takes batches: what it is bound to, and the last batch that it took."""

from enum import Enum
from typing import TypeAlias

from attrs import evolve, frozen

from statemachines.kernel.errors import Command, Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import on


class ThreadState(Enum):
    SERVING = "SERVING"
    RETIRED = "RETIRED"


SERVING, RETIRED = ThreadState


@frozen
class Binding:
    cycle: int
    role: str
    thread_id: str
    target_root: str

    def __str__(self) -> str:
        return f"{self.role} of cycle {self.cycle}, thread {self.thread_id}, at {self.target_root}"


@frozen
class Thread:
    binding: Binding
    cycle_id: str | None = None
    """The cycle in this journal that it serves. None for a recipient used alone."""
    last_batch: str | None = None
    last_seq: int = 0


@frozen
class Take:
    binding: Binding
    batch_id: str
    batch_seq: int
    last_still_open: bool


@frozen
class Retire:
    pass


def addressed_here(thread: Thread, event: Take) -> Reason | None:
    """A packet names its recipient's own cycle, role, thread and root."""
    if event.binding == thread.binding:
        return None
    message = f"{event.batch_id} is for {event.binding}, and this is {thread.binding}"
    return Reason("wrong-recipient", message, "deliver it to the thread that it names, or seal one for this thread")


def sequence_rises(thread: Thread, event: Take) -> Reason | None:
    """A new batch has a higher sequence number than any that its recipient has taken."""
    if event.batch_seq > thread.last_seq:
        return None
    message = f"{event.batch_id} has batchSeq {event.batch_seq}, and {thread.last_batch} had {thread.last_seq}"
    return Reason("stale-sequence", message, f"if it is still wanted, seal it with a batchSeq above {thread.last_seq}")


def previous_batch_closed(thread: Thread, event: Take) -> Reason | None:
    """The thread's previous batch was accepted, or was withdrawn and (if it may have written) recovered."""
    if not event.last_still_open:
        return None
    show = Command.of("batch", "show", "--thread", thread.binding.thread_id, "--batch", thread.last_batch)
    way = "accept it, or supersede and recover it:", show
    return Reason.mended_by("previous-batch-open", f"{thread.last_batch} is still open", *way, retryable=True)


def note_batch(thread: Thread, event: Take) -> Thread:
    return evolve(thread, last_batch=event.batch_id, last_seq=event.batch_seq)


# fmt: off
ThreadEvent: TypeAlias = Take | Retire
THREAD = Lifecycle[ThreadState, Thread, ThreadEvent](
    "cer-thread", Thread, initial=SERVING, final=[RETIRED], transitions=[
    on(Take,   SERVING, None,    guards=[addressed_here, sequence_rises, previous_batch_closed], apply=note_batch),
    on(Retire, SERVING, RETIRED),
])
# fmt: on
