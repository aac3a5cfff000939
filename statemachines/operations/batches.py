"""CER batches on the recipient's side."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from attrs import field, frozen

from statemachines.cer.commands import receiving
from statemachines.cer.commands.blocking import settle
from statemachines.cer.commands.receiving import REPLIES, Reply
from statemachines.cer.documents.packet import MISSING_EVIDENCE_REPLY, Draft, Ordinal, Packet, seal, unsealed
from statemachines.cer.machines import batch as batches
from statemachines.cer.machines.batch import BatchEvent, BatchState, HeldBatch, Readback
from statemachines.cer.machines.thread import THREAD
from statemachines.journal.journal import Journal
from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Command, Reason, Refused
from statemachines.kernel.ledger import Ledger
from statemachines.operations.declaration import (
    Arg,
    Caller,
    Document,
    M,
    Service,
    Why,
    document,
    verb,
)
from statemachines.operations.ground import survey, witness


@frozen
class BatchView:
    """One batch, as its recipient has recorded it."""

    batch_id: str
    thread_id: str
    state: BatchState
    reply: Reply | None
    """What to answer the controller, where the protocol has an answer."""
    batch_seq: int | None
    payload_digest: str | None
    result: dict[str, Any] | None = field(hash=False)
    blocker: bool
    """Whether the result was recorded before the batch started, which means that the work could not begin."""
    superseded_by: str | None
    next: tuple[str, ...]


class Unanswerable(Refused):
    """A packet that is refused with a reply of the protocol's own."""

    def __init__(self, packet: Packet, *reasons: Reason) -> None:
        super().__init__(*reasons)
        self.details = {"batchId": packet.batch_id, "reply": MISSING_EVIDENCE_REPLY}
        self.add_note(f"Reply {MISSING_EVIDENCE_REPLY}")


READER, _, HOST, _ = Caller
Thread = Annotated[Text, Arg("THREAD", "The id of the receiving agent's thread (its conversation).")]
BatchId = Annotated[Text, Arg("ID", "The packet's batchId.")]


class Batches(Service[M]):
    """Receive work from a controlling agent, and never run it twice.

    This is the receiving side of the CER protocol (controller, executor, reviewer). A batch is one piece of work, and a
    packet is the message that carries it. Messages between agents can be lost or repeated, so a packet that arrives
    again is answered from its batch's state.

    The sender runs `seal`. The recipient runs `receive`, then `start` before it edits anything, and then `ready` with
    its result.
    """

    @verb(READER)
    def seal(
        self,
        draft: Annotated[
            Draft | Document, document("The draft packet as JSON, or - for standard input.", flag="--packet")
        ],
    ) -> Packet:
        """Validate a draft packet, and add its checksum and message id.

        Nothing is stored. A draft looks like this:

        \b
        {"cycle": 1, "role": "E1", "threadId": "t-1", "returnTarget": "c-1",
         "targetRoot": "/project", "batchId": "b1", "batchSeq": 1, "simple": true,
         "payload": {"objective": "Rename the flag", "allowedScope": ["src/"],
                     "acceptance": ["pytest passes"],
                     "stopConditions": ["a test outside src/ fails"]}}

        Unless it is simple, the payload also has pre_dispatch_evidence: see `statemachines cycle send --help`.
        """
        return seal(documents.load(Draft, unsealed(draft), "packet"))

    @verb(HOST)
    def receive(
        self,
        thread: Thread,
        packet: Annotated[Packet | Document, document("The sealed packet, or - for standard input.")],
    ) -> BatchView:
        """Record that a packet has arrived, and get the reply to send.

        If the packet came before, `reply` says how far its batch has got, and nothing starts again.
        """
        loaded = documents.load(Packet, packet, "packet")
        try:
            receiving.inspect(thread, loaded)
        except Refused as refusal:
            raise Unanswerable(loaded, *refusal.reasons) if "evidence-missing" in refusal.codes else refusal from None
        batch = self._context.ensure().atomically(lambda ledger: receiving.receive(ledger, loaded))
        return _view(batch, REPLIES[batch.state])

    @verb(HOST)
    def start(self, thread: Thread, batch: BatchId, *, watched: bool = False) -> BatchView:
        """Record that work on a batch is beginning.

        Run this before the first edit. It succeeds only once, which is what stops a batch from running twice.
        """
        # A controller that has `watched` the source itself also records who changed it.
        source = None if watched else witness(self._context, thread, batch, starts=True)
        return _view(self._move(thread, batch, batches.Start(), source))

    @verb(HOST)
    def ready(
        self,
        thread: Thread,
        batch: BatchId,
        result: Annotated[Document, document("The result, which may be any JSON object.")],
    ) -> BatchView:
        """Record a batch's result.

        A result for a batch that was never started means that the work could not begin, and is marked as a blocker.
        """
        event = batches.Ready(documents.load(dict[str, Any], documents.dump(result), "result"))
        source = witness(self._context, thread, batch, starts=False)
        return _view(self._move(thread, batch, event, source), Reply.RESULT_READY)

    @verb(HOST)
    def accept(self, thread: Thread, batch: BatchId) -> BatchView:
        """Record that the controller has judged the result, whatever the verdict."""
        return _view(self._move(thread, batch, batches.Accept()))

    @verb(HOST)
    def supersede(
        self,
        thread: Thread,
        batch: BatchId,
        by: Annotated[Text, Arg("ID", "The batch that replaces it.")],
        seq: Annotated[Ordinal, Arg("N", "The batchSeq of the batch that replaces it.")],
    ) -> BatchView:
        """Withdraw a batch in favour of a later one.

        This works even before the batch has arrived, so that a late copy is refused.
        """
        event = batches.Supersede(by, seq)
        held = _run(self._context.ensure(), thread, lambda ledger: receiving.supersede(ledger, thread, batch, event))
        return _view(held, Reply.BATCH_SUPERSEDED)

    @verb(HOST)
    def lose(self, thread: Thread, batch: BatchId, reason: Why) -> BatchView:
        """Record that nobody knows how far a batch got.

        Use it after a crash, for example. The batch then waits for `recover`.
        """
        return _view(self._move(thread, batch, batches.Lose(reason)))

    @verb(HOST)
    def recover(
        self,
        thread: Thread,
        batch: BatchId,
        request: Annotated[Readback | Document, document("What you found, as JSON like the above.")],
    ) -> BatchView:
        """Settle a lost or withdrawn batch, by reporting what you found.

        Look at the agent that was doing the work (the writer) and at the files (the workspace), and report both:

        \b
        {"writer": "stopped", "workspace": "unchanged",
         "evidence": "no turn or command is running; git status is clean"}

        The writer is stopped, running or unknown, and the workspace is unchanged or changed. If the writer has stopped,
        a lost batch becomes RESULT_READY when you add the "result" that you found, or RECEIVED_ZERO_WRITE when nothing
        changed. Otherwise it is IN_PROGRESS. An unknown writer proves nothing, and is refused.
        """
        return _view(self._move(thread, batch, batches.Recover(documents.load(Readback, request, "request"))))

    @verb(READER)
    def show(self, thread: Thread, batch: BatchId) -> BatchView:
        """Show a batch's state and result."""
        with self._context.journal.reading() as reader:
            return _view(receiving.held(reader, thread, batch))

    def _move(self, thread: str, batch: str, event: BatchEvent, source: str | None = None) -> HeldBatch:
        on_disk = partial(survey, self._context.workspace, snapshot=source)
        return _run(self._context.journal, thread, lambda ledger: receiving.move(ledger, thread, batch, event, on_disk))


def _run(journal: Journal, thread: str, change: Callable[[Ledger], HeldBatch]) -> HeldBatch:
    """A thread that serves a cycle in this journal may have blocked or unblocked it."""

    def run(ledger: Ledger) -> HeldBatch:
        changed = change(ledger)
        if (serving := ledger.find(THREAD, thread)) and serving.data.cycle_id:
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
