"""One batch, as its recipient holds it. However often its packet arrives, it starts once."""

from enum import Enum, StrEnum, auto
from typing import Any, TypeAlias

from attrs import evolve, field, frozen

from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.table import ANY, SAME, on


class BatchState(Enum):
    NEW = "NEW"
    RECEIVED_ZERO_WRITE = "RECEIVED_ZERO_WRITE"
    IN_PROGRESS = "IN_PROGRESS"
    RESULT_READY = "RESULT_READY"
    RESULT_ACCEPTED = "RESULT_ACCEPTED"
    STATE_UNKNOWN = "STATE_UNKNOWN"
    SUPERSEDED = "SUPERSEDED"


NEW, RECEIVED_ZERO_WRITE, IN_PROGRESS, RESULT_READY, RESULT_ACCEPTED, STATE_UNKNOWN, SUPERSEDED = BatchState


class Writer(StrEnum):
    STOPPED = auto()
    RUNNING = auto()
    UNKNOWN = auto()


class Workspace(StrEnum):
    UNCHANGED = auto()
    CHANGED = auto()


@frozen
class Readback:
    """What somebody saw of a thread and of its workspace, and how."""

    writer: Writer
    workspace: Workspace
    evidence: Text
    result: dict[str, Any] | None = field(default=None, hash=False)
    """The batch's finished result, if one was found."""

    @property
    def stopped(self) -> bool:
        return self.writer is Writer.STOPPED


@frozen(kw_only=True)
class Batch:
    thread_id: str = field(kw_only=False)
    batch_id: str = field(kw_only=False)
    batch_seq: int | None = None
    payload_digest: str | None = None
    may_have_written: bool = False
    """From its start, or from a loss, until a readback clears it."""
    result: dict[str, Any] | None = field(default=None, hash=False)
    superseded_by: str | None = None
    scope: tuple[str, ...] = ()
    checkout_id: str | None = None
    """Where it holds its scope while it may be writing."""
    snapshot: str | None = None
    """That checkout's source at its start, if it was looked at."""


@frozen
class Receive:
    batch_seq: int
    payload_digest: str
    scope: tuple[str, ...] = ()


@frozen
class Start:
    checkout_id: str | None = None
    snapshot: str | None = None


@frozen
class Ready:
    result: dict[str, Any]


@frozen
class Accept:
    pass


@frozen
class Lose:
    reason: str
    checkout_id: str | None = None


@frozen
class Recover:
    readback: Readback


@frozen
class Supersede:
    by: str
    batch_seq: int


def result_found(batch: Batch, event: Recover) -> Reason | None:
    """To recover a batch as finished, its writer has stopped and left a result."""
    if event.readback.stopped and event.readback.result is not None:
        return None
    return Reason("recovery-required", "no finished result is proven", "stop the writer, and give any result it left")


def zero_write(batch: Batch, event: Recover) -> Reason | None:
    """To start a lost batch again, its writer has stopped and no file has changed."""
    if event.readback.stopped and event.readback.workspace is Workspace.UNCHANGED:
        return None
    return Reason("recovery-required", "zero-write is not proven", "stop the writer, and read the workspace back")


def writer_seen(batch: Batch, event: Recover) -> Reason | None:
    """The readback says whether the writer is running or stopped."""
    if event.readback.writer is not Writer.UNKNOWN:
        return None
    message = f"the readback does not know whether {batch.thread_id} is running"
    return Reason("recovery-required", message, "look at the thread and its commands, then read back again")


def writer_stopped(batch: Batch, event: Recover) -> Reason | None:
    """The writer of a withdrawn batch was seen to have stopped."""
    if event.readback.stopped:
        return None
    message = f"the readback has {batch.thread_id} as {event.readback.writer}"
    return Reason("stop-unproven", message, "stop the thread and its commands, then read back again")


def successor_is_later(batch: Batch, event: Supersede) -> Reason | None:
    """A batch is replaced only by a different one with a higher sequence number."""
    if event.by != batch.batch_id and event.batch_seq > (batch.batch_seq or 0):
        return None
    message = f"{event.by} (batchSeq {event.batch_seq}) does not come after {batch.batch_id}"
    return Reason("stale-sequence", message, f"name a new batchId, with a batchSeq above {batch.batch_seq or 0}")


def bind(batch: Batch, event: Receive) -> Batch:
    return evolve(batch, batch_seq=event.batch_seq, payload_digest=event.payload_digest, scope=event.scope)


def may_write(batch: Batch, event: Start | Lose) -> Batch:
    return evolve(batch, may_have_written=True, checkout_id=event.checkout_id or batch.checkout_id)


def begin(batch: Batch, event: Start) -> Batch:
    return evolve(may_write(batch, event), snapshot=event.snapshot)


def clear_writes(batch: Batch, event: Recover) -> Batch:
    return evolve(batch, may_have_written=False)


def fix_result(batch: Batch, event: Ready) -> Batch:
    return evolve(batch, result=event.result)


def adopt_result(batch: Batch, event: Recover) -> Batch:
    return evolve(batch, result=event.readback.result)


def name_successor(batch: Batch, event: Supersede) -> Batch:
    return evolve(batch, superseded_by=event.by)


BatchEvent: TypeAlias = Receive | Start | Ready | Accept | Lose | Recover | Supersede
HeldBatch: TypeAlias = Instance[BatchState, Batch]

# fmt: off
BATCH = Lifecycle[BatchState, Batch, BatchEvent](
    "batch", Batch, initial=NEW, final=[RESULT_ACCEPTED], failures=[SUPERSEDED], transitions=[
    on(Receive,   NEW,                                RECEIVED_ZERO_WRITE, apply=bind),
    on(Start,     RECEIVED_ZERO_WRITE,                IN_PROGRESS,         apply=begin),
    on(Ready,     [IN_PROGRESS, RECEIVED_ZERO_WRITE], RESULT_READY,        apply=fix_result),
    on(Accept,    RESULT_READY,                       RESULT_ACCEPTED),
    on(Lose,      [RECEIVED_ZERO_WRITE, IN_PROGRESS], STATE_UNKNOWN,       apply=may_write),
    on(Recover,   STATE_UNKNOWN,                      RESULT_READY,        guards=[result_found], apply=adopt_result),
    on(Recover,   STATE_UNKNOWN,                      RECEIVED_ZERO_WRITE, guards=[zero_write], apply=clear_writes),
    on(Recover,   STATE_UNKNOWN,                      IN_PROGRESS,         guards=[writer_seen]),
    on(Supersede, ANY,                                SUPERSEDED,          guards=[successor_is_later],
                                                                           apply=name_successor),
    on(Recover,   SUPERSEDED,                         SAME,                guards=[writer_stopped], apply=clear_writes),
])
# fmt: on


def batch_key(thread_id: str, batch_id: str) -> str:
    """A batch's id in the journal. Its own id is escaped, so that no two pairs give the same key."""
    return f"{thread_id}/{batch_id.replace('%', '%25').replace('/', '%2F')}"


def is_open(batch: HeldBatch) -> bool:
    """Whether its recipient must see to it before taking another."""
    return batch.data.may_have_written if batch.state is SUPERSEDED else batch.state is not RESULT_ACCEPTED


def may_be_writing(batch: HeldBatch) -> bool:
    return batch.data.may_have_written and batch.data.result is None


def is_blocker(batch: HeldBatch) -> bool:
    """A result that was fixed before the batch started can only say why it did not."""
    return batch.state in (RESULT_READY, RESULT_ACCEPTED) and not batch.data.may_have_written
