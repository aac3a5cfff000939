"""A batch's way to its thread and back: a read-only turn to receive it, then one turn to do it.

Codex deduplicates nothing, so each turn starts only when the batch's own machine allows it.
"""

from typing import NoReturn

from statemachines import Reason, Refused
from statemachines.adapter import documents
from statemachines.adapter.cer import (
    DeliveryState,
    OpenBatch,
    Packet,
    Purpose,
    Push,
    Reply,
    Resend,
    Sign,
    SignKind,
    is_reviewer,
)
from statemachines_codex import reports
from statemachines_codex import run as runs
from statemachines_codex.advice import RESUME
from statemachines_codex.context import Blocked, CycleContext
from statemachines_codex.reports import Received, Result, ResultStatus, Review
from statemachines_codex.turns import OnPush, Turn, TurnEnding


async def deliver(context: CycleContext, packet: Packet) -> None:
    context.say(f"{packet.batch_id} to {packet.role}: {packet.payload['objective']}")
    on_push = _taking(context, packet, Received)
    turn = Turn(packet.thread_id, packet.message_id, reports.delivery(packet), on_push)
    ending = await context.take(packet.role, turn)
    context.confirm_zero_write(f"while {packet.role} received {packet.batch_id}")
    if ending.delivered and not ending.pushed:
        context.cycles.delivery(context.id, Sign(SignKind.RECEIPT, packet.message_id))
        _lose(context, packet, ending)


def withdraw(context: CycleContext, batch: OpenBatch, reason: str) -> None:
    """Supersede a batch whose thread is proven stopped. What is left of its work goes out under a new id."""
    packet, cycles = batch.packet, context.cycles
    with context.together():
        cycles.supersede(context.id, reason)
        # We hold the thread's batches on its behalf, and so give its answer too.
        cycles.push(context.id, Push(packet.thread_id, Reply.BATCH_SUPERSEDED, packet.batch_id, packet.payload_digest))
        cycles.recover(context.id, context.stopped())
        if is_reviewer(batch.role):
            cycles.retire(context.id, batch.role, context.stopped())
        context.note(runs.Explain(None))
    context.say(f"{batch.batch_id} is superseded: {reason}")


async def read_back(context: CycleContext, batch: OpenBatch) -> None:
    """Look in the thread for a packet that gave no receipt, and send it once more if it is not there."""
    if batch.message_id in await context.server.message_ids(batch.packet.thread_id):
        context.cycles.delivery(context.id, Sign(SignKind.RECEIPT, batch.message_id))
        return
    with context.together():
        context.cycles.delivery(context.id, Sign(SignKind.ABSENT, batch.message_id))
        context.cycles.resend(context.id, Resend(unique_recipient=True, deduplicates=True))
    await deliver(context, batch.packet)
    if context.view().open[-1].delivery is DeliveryState.DELIVERY_UNKNOWN:
        context.cycles.delivery(context.id, Sign(SignKind.ABSENT, batch.message_id))
        raise Blocked


async def start(context: CycleContext, packet: Packet) -> None:
    """Have the thread do a batch that it has received. While another holds its scope, this is refused."""
    reviewing = is_reviewer(packet.role)
    writable = not reviewing and packet.payload.get("purpose") != Purpose.CLOSEOUT
    with context.together():
        context.batches.start(packet.thread_id, packet.batch_id)
        if writable:
            context.note(runs.Write())
    on_push = _taking(context, packet, Review if reviewing else Result)
    turn = Turn(packet.thread_id, f"start-{packet.message_id}", reports.go_ahead(packet), on_push, writable)
    ending = await context.take(packet.role, turn)
    if writable:
        context.note_writes()
    else:
        context.confirm_zero_write(f"while {packet.role} worked on {packet.batch_id}")
    if not ending.pushed:
        _lose(context, packet, ending)


def _taking(context: CycleContext, packet: Packet, kind: type[Received]) -> OnPush:
    """The sender is the thread that Codex names, never one that the model does."""

    def on_push(tool: str, arguments: object) -> str:
        said = reports.read(tool, arguments, [kind])
        reply, result = (Reply.BATCH_RECEIVED, None) if kind is Received else (Reply.RESULT_READY, documents.dump(said))
        blocker = said.summary if isinstance(said, Result) and said.status is ResultStatus.BLOCKED else None
        context.cycles.push(
            context.id, Push(packet.thread_id, reply, said.batch_id, said.payload_digest, result, blocker)
        )
        if said.batch_id != packet.batch_id:
            raise Refused(_over(said.batch_id, packet))
        return f"{reply.value}. End your turn."

    return on_push


def _over(batch_id: str, current: Packet) -> Reason:
    """The answer to a thread that reports on a batch which it no longer holds."""
    return Reason("wrong-recipient", f"{batch_id} is over: DUPLICATE_IGNORED", f"report on {current.batch_id}")


def _lose(context: CycleContext, packet: Packet, ending: TurnEnding) -> NoReturn:
    """Block the cycle, because a turn has ended with no report on its batch."""
    message = f"the turn of {packet.role} on {packet.batch_id} brought no report: {ending.how}"
    with context.together():
        context.cycles.lose(context.id, message)
        context.note(runs.Explain(ending.fault or Reason.mended_by("recovery-required", message, *RESUME)))
    ending.require_model()
    raise Blocked
