"""CER batches on the recipient's side."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from statemachines.cer.commands import receiving
from statemachines.cer.commands.receiving import REPLIES, Reply
from statemachines.cer.documents.packet import Draft, Ordinal, Packet, seal, unsealed
from statemachines.cer.machines import batch as batches
from statemachines.cer.machines.batch import BatchEvent, BatchState, HeldBatch, Readback
from statemachines.cer.machines.thread import THREAD
from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Command
from statemachines.kernel.ledger import Ledger
from statemachines.operations.ground import survey

if TYPE_CHECKING:
    from statemachines.journal.journal import Journal
    from statemachines.operations.project import Project


@frozen
class BatchView:
    batch_id: str
    thread_id: str
    state: BatchState
    reply: Reply | None
    """What to answer the controller, where the protocol has an answer."""
    batch_seq: int | None
    payload_digest: str | None
    result: dict[str, Any] | None = field(hash=False)
    blocker: bool
    """Whether the result was fixed before the batch started."""
    superseded_by: str | None
    next: tuple[str, ...]


@frozen
class _Supersession:
    thread: Text
    batch: Text
    by: Text
    seq: Ordinal


class Batches:
    def __init__(self, project: "Project") -> None:
        self._project = project
        self._survey = partial(survey, project.workspace)

    def seal(self, draft: Draft | Mapping[str, Any]) -> Packet:
        """Check a draft, and give it its digest and message id. Stores nothing."""
        return seal(documents.load(Draft, unsealed(draft), "packet"))

    def receive(self, thread: str, packet: Packet | Mapping[str, Any]) -> BatchView:
        """Take a packet, or answer one that came before. `reply` says which."""
        loaded = documents.load(Packet, packet, "packet")
        receiving.inspect(thread, loaded)
        batch = self._project.ensure().atomically(lambda ledger: receiving.receive(ledger, loaded))
        return _view(batch, REPLIES[batch.state])

    def start(self, thread: str, batch: str) -> BatchView:
        """Call this before the first write. It succeeds once."""
        return _view(self._move(thread, batch, batches.Start()))

    def ready(self, thread: str, batch: str, result: Mapping[str, Any]) -> BatchView:
        """Fix the result. Before `start`, it counts as a blocker."""
        event = batches.Ready(documents.load(dict[str, Any], documents.dump(result), "result"))
        return _view(self._move(thread, batch, event), Reply.RESULT_READY)

    def accept(self, thread: str, batch: str) -> BatchView:
        """The controller has judged the result, favourably or not."""
        return _view(self._move(thread, batch, batches.Accept()))

    def supersede(self, thread: str, batch: str, by: str, seq: int) -> BatchView:
        """Withdraw a batch, whether or not it has arrived, for batch `by` with sequence number `seq`."""
        documents.load(_Supersession, _Supersession(thread, batch, by, seq), "supersede")
        event = batches.Supersede(by, seq)
        held = _run(self._project.ensure(), thread, lambda ledger: receiving.supersede(ledger, thread, batch, event))
        return _view(held, Reply.BATCH_SUPERSEDED)

    def lose(self, thread: str, batch: str, reason: str) -> BatchView:
        """Say that the batch's state cannot be proven."""
        return _view(self._move(thread, batch, batches.Lose(documents.load(Text, reason, "reason"))))

    def recover(self, thread: str, batch: str, request: Readback | Mapping[str, Any]) -> BatchView:
        """Settle a lost or superseded batch by a readback of its writer and workspace."""
        return _view(self._move(thread, batch, batches.Recover(documents.load(Readback, request, "request"))))

    def show(self, thread: str, batch: str) -> BatchView:
        with self._project.journal.reading() as reader:
            return _view(receiving.held(reader, thread, batch))

    def _move(self, thread: str, batch: str, event: BatchEvent) -> HeldBatch:
        return _run(
            self._project.journal, thread, lambda ledger: receiving.move(ledger, thread, batch, event, self._survey)
        )


def _run(journal: "Journal", thread: str, change: Callable[[Ledger], HeldBatch]) -> HeldBatch:
    """A thread that serves a cycle in this journal may have blocked or unblocked it."""

    def run(ledger: Ledger) -> HeldBatch:
        changed = change(ledger)
        if (serving := ledger.find(THREAD, thread)) and serving.data.cycle_id:
            from statemachines.cer.commands.blocking import settle

            settle(ledger, serving.data.cycle_id)
        return changed

    return journal.atomically(run)


def _view(held: HeldBatch, reply: Reply | None = None) -> BatchView:
    batch = held.data
    verb = {
        BatchState.RECEIVED_ZERO_WRITE: ["start"],
        BatchState.IN_PROGRESS: ["ready", "--result", "FILE"],
        BatchState.RESULT_READY: ["accept"],
    }.get(held.state, ["recover", "--request", "FILE"])
    step = Command.of("batch", verb[0], "--thread", batch.thread_id, "--batch", batch.batch_id, *verb[1:])
    return BatchView(
        batch_id=batch.batch_id,
        thread_id=batch.thread_id,
        state=held.state,
        reply=reply,
        batch_seq=batch.batch_seq,
        payload_digest=batch.payload_digest,
        result=batch.result,
        blocker=batches.is_blocker(held),
        superseded_by=batch.superseded_by,
        next=(str(step),) if batches.is_open(held) else (),
    )
