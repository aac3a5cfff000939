"""The recipient's commands. Each moves a batch together with its thread and its root."""

from collections.abc import Iterator
from enum import Enum

from attrs import evolve

from statemachines.cer.commands import holding
from statemachines.cer.commands.holding import Survey, elsewhere
from statemachines.cer.documents.packet import Draft, Packet, is_reviewer, matches_its_digest, read_brief, unsendable
from statemachines.cer.documents.spelling import root_key
from statemachines.cer.machines import batch as batches
from statemachines.cer.machines.batch import BATCH, Batch, BatchEvent, BatchState, HeldBatch, batch_key
from statemachines.cer.machines.root import ROOT, Doubt, Rest, Write, root_at
from statemachines.cer.machines.thread import RETIRED, THREAD, Binding, Take, Thread
from statemachines.evidence import holds
from statemachines.kernel.errors import Blank, Command, Reason, Refused, require
from statemachines.kernel.ledger import Ledger, Reader, not_found


class Reply(Enum):
    BATCH_RECEIVED = "BATCH_RECEIVED"
    BATCH_IN_PROGRESS = "BATCH_IN_PROGRESS"
    RESULT_READY = "RESULT_READY"
    DUPLICATE_IGNORED = "DUPLICATE_IGNORED"
    BATCH_SUPERSEDED = "BATCH_SUPERSEDED"


REPLIES = {
    BatchState.RECEIVED_ZERO_WRITE: Reply.BATCH_RECEIVED,
    BatchState.IN_PROGRESS: Reply.BATCH_IN_PROGRESS,
    BatchState.RESULT_READY: Reply.RESULT_READY,
    BatchState.RESULT_ACCEPTED: Reply.DUPLICATE_IGNORED,
}
"""The answer to a packet, by its batch's state. A packet that comes again changes nothing."""


def inspect(thread_id: str, packet: Packet) -> None:
    """Refuse a packet for what can be seen in it alone."""
    require(matches_its_digest(packet))
    require([*names_this_thread(thread_id, packet), *unsendable(packet, read_brief(packet.payload))])


def receive(ledger: Ledger, packet: Packet) -> HeldBatch:
    """Take an inspected packet, or find its batch as an earlier copy left it."""
    key = batch_key(packet.thread_id, packet.batch_id)
    thread = ledger.find(THREAD, packet.thread_id)
    if known := ledger.find(BATCH, key):
        require([*same_content(known, packet.payload_digest), *can_be_answered(known)])
        return known
    thread = thread or ledger.create(THREAD, packet.thread_id, Thread(binding_of(packet)))
    if thread.state is RETIRED:
        raise Refused(has_served(thread.data.binding))
    take(ledger, packet)
    ledger.create(BATCH, key, Batch(packet.thread_id, packet.batch_id))
    scope = read_brief(packet.payload).allowed_scope
    return ledger.send(BATCH, key, batches.Receive(packet.batch_seq, packet.payload_digest, scope))


def take(ledger: Ledger, packet: Packet) -> None:
    last = ledger.get(THREAD, packet.thread_id).data.last_batch
    still_open = last is not None and batches.is_open(held(ledger, packet.thread_id, last))
    ledger.send(THREAD, packet.thread_id, Take(binding_of(packet), packet.batch_id, packet.batch_seq, still_open))


def supersede(ledger: Ledger, thread_id: str, batch_id: str, event: batches.Supersede) -> HeldBatch:
    """A batch that has not arrived is superseded too, so that it is refused when it does."""
    if not ledger.find(BATCH, key := batch_key(thread_id, batch_id)):
        ledger.create(BATCH, key, Batch(thread_id, batch_id))
    return move(ledger, thread_id, batch_id, event)


def move(ledger: Ledger, thread_id: str, batch_id: str, event: BatchEvent, survey: Survey = elsewhere) -> HeldBatch:
    """Send a batch an event, and keep its root's and its checkout's accounts of who may be writing."""
    key, before, ground = batch_key(thread_id, batch_id), held(ledger, thread_id, batch_id), None
    if isinstance(event, batches.Start | batches.Lose) and before.state is BatchState.RECEIVED_ZERO_WRITE:
        ground = survey(ledger.get(THREAD, thread_id).data.binding.target_root, before.data.scope)
        event = evolve(event, checkout_id=ground.checkout_id if ground else None)
        if ground and isinstance(event, batches.Start):
            event = evolve(event, snapshot=ground.snapshot)
    after = ledger.send(BATCH, key, event)
    if (writing := batches.may_be_writing(after)) != batches.may_be_writing(before):
        binding, starts = ledger.get(THREAD, thread_id).data.binding, isinstance(event, batches.Start)
        if not is_reviewer(binding.role):
            root_at(ledger, binding.target_root)
            ledger.send(ROOT, binding.target_root, (Write if starts else Doubt if writing else Rest)(thread_id))
        if ground:
            holding.take(ledger, after.data, ground, reads=is_reviewer(binding.role), with_leave=starts)
        elif not writing and after.data.checkout_id:
            holds.give_up(ledger, after.data.checkout_id, key)
            if after.data.snapshot and not is_reviewer(binding.role):
                holding.sign(ledger, after.data, survey(binding.target_root, after.data.scope))
    return after


def held(reader: Reader, thread_id: str, batch_id: str) -> HeldBatch:
    if (found := reader.find(BATCH, batch_key(thread_id, batch_id))) is None:
        raise not_found("batch", f"{batch_id} for thread {thread_id}")
    return found


def binding_of(draft: Draft) -> Binding:
    return Binding(draft.cycle, draft.role, draft.thread_id, root_key(draft.target_root))


def names_this_thread(thread_id: str, packet: Packet) -> Iterator[Reason]:
    """A packet is received by the thread that it names."""
    if packet.thread_id != thread_id:
        message = f"{packet.batch_id} is for thread {packet.thread_id}, not {thread_id}"
        yield Reason("wrong-recipient", message, "deliver it to the thread that it names")


def same_content(known: HeldBatch, payload_digest: str) -> Iterator[Reason]:
    """A batch id always comes with the same digest."""
    if known.data.payload_digest not in (None, payload_digest):
        message = f"{known.data.batch_id} was received with other content"
        yield Reason("digest-mismatch", message, "changed work needs a new batchId and a higher batchSeq")


def can_be_answered(known: HeldBatch) -> Iterator[Reason]:
    """The batch has not been withdrawn, and it is known how far it got."""
    batch = known.data
    if known.state is BatchState.SUPERSEDED:
        message = f"{batch.batch_id} was superseded by {batch.superseded_by}"
        yield Reason("batch-superseded", message, "do nothing for it")
    elif known.state is BatchState.STATE_UNKNOWN:
        which = "--thread", batch.thread_id, "--batch", batch.batch_id
        fix = Command.of("batch", "recover", *which, "--request", Blank("FILE"))
        yield Reason.mended_by("recovery-required", f"nobody knows how far {batch.batch_id} got", fix)


def has_served(binding: Binding) -> Reason:
    """A thread has one role in one cycle, and is not used after it is retired."""
    message = f"thread {binding.thread_id} has already served, as {binding.role} of cycle {binding.cycle}"
    return Reason("role-reused", message, "use a new thread")
