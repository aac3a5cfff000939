"""A batch's way to its thread and back: a read-only turn to receive it, then one turn to do it.

Codex deduplicates nothing, so each turn starts only when the batch's own machine allows it.
"""

from typing import NoReturn

from statemachines.cer.commands.receiving import Reply
from statemachines.cer.commands.sending import Push
from statemachines.cer.documents.packet import Packet, Purpose, is_reviewer
from statemachines.cer.documents.signs import DeliveryState, Sign, SignKind
from statemachines.cer.machines.batch import BatchState
from statemachines.cer.machines.delivery import Resend
from statemachines.cer.status import OpenBatch
from statemachines.kernel import documents
from statemachines.kernel.errors import Reason, Refused
from statemachines_codex import reports
from statemachines_codex import run as runs
from statemachines_codex.reports import Received, Result, Review, Status
from statemachines_codex.session import Blocked, Session
from statemachines_codex.status import RESUME
from statemachines_codex.turns import Ending, OnPush, Turn


async def deliver(session: Session, packet: Packet) -> None:
    session.say(f"{packet.batch_id} to {packet.role}: {packet.payload['objective']}")
    on_push = _taking(session, packet, Received)
    turn = Turn(packet.thread_id, packet.message_id, reports.delivery(packet), on_push)
    ending = await session.take(packet.role, turn)
    session.confirm_zero_write(f"while {packet.role} received {packet.batch_id}")
    if ending.delivered and not ending.pushed:
        session.cycles.delivery(session.id, Sign(SignKind.RECEIPT, packet.message_id))
        _lose(session, packet, ending)


async def follow_up(session: Session, batch: OpenBatch) -> None:
    """Take an open batch that has no result one step further. Its thread is idle, and ours."""
    if batch.state is BatchState.RECEIVED_ZERO_WRITE:
        await _start(session, batch.packet)
    elif batch.state is None and batch.delivery is DeliveryState.DELIVERY_UNKNOWN and not batch.resent:
        await _read_back(session, batch)
    else:
        withdraw(session, batch, "it has no result, and its turn is over")


def withdraw(session: Session, batch: OpenBatch, reason: str) -> None:
    """Supersede a batch whose thread is proven stopped. What is left of its work goes out under a new id."""
    packet, cycles = batch.packet, session.cycles
    with session.together():
        cycles.supersede(session.id, reason)
        # We hold the thread's batches on its behalf, and so give its answer too.
        cycles.push(session.id, Push(packet.thread_id, Reply.BATCH_SUPERSEDED, packet.batch_id, packet.payload_digest))
        cycles.recover(session.id, session.stopped())
        if is_reviewer(batch.role):
            cycles.retire(session.id, batch.role, session.stopped())
        session.note(runs.Explain(None))
    session.say(f"{batch.batch_id} is superseded: {reason}")


async def _read_back(session: Session, batch: OpenBatch) -> None:
    if batch.message_id in await session.server.message_ids(batch.packet.thread_id):
        session.cycles.delivery(session.id, Sign(SignKind.RECEIPT, batch.message_id))
        return
    with session.together():
        session.cycles.delivery(session.id, Sign(SignKind.ABSENT, batch.message_id))
        session.cycles.resend(session.id, Resend(unique_recipient=True, deduplicates=True))
    await deliver(session, batch.packet)
    if session.view().open[-1].delivery is DeliveryState.DELIVERY_UNKNOWN:
        session.cycles.delivery(session.id, Sign(SignKind.ABSENT, batch.message_id))
        raise Blocked


async def _start(session: Session, packet: Packet) -> None:
    reviewing = is_reviewer(packet.role)
    writable = not reviewing and packet.payload.get("purpose") != Purpose.CLOSEOUT
    with session.together():
        session.batches.start(packet.thread_id, packet.batch_id)
        if writable:
            session.note(runs.Write())
    on_push = _taking(session, packet, Review if reviewing else Result)
    turn = Turn(packet.thread_id, f"start-{packet.message_id}", reports.go_ahead(packet), on_push, writable)
    ending = await session.take(packet.role, turn)
    if writable:
        session.note_writes()
    else:
        session.confirm_zero_write(f"while {packet.role} worked on {packet.batch_id}")
    if not ending.pushed:
        _lose(session, packet, ending)


def _taking(session: Session, packet: Packet, kind: type[Received]) -> OnPush:
    """The sender is the thread that Codex names, never one that the model does."""

    def on_push(tool: str, arguments: object) -> str:
        said = reports.read(tool, arguments, [kind])
        reply, result = (Reply.BATCH_RECEIVED, None) if kind is Received else (Reply.RESULT_READY, documents.dump(said))
        blocker = said.summary if isinstance(said, Result) and said.status is Status.BLOCKED else None
        session.cycles.push(
            session.id, Push(packet.thread_id, reply, said.batch_id, said.payload_digest, result, blocker)
        )
        if said.batch_id != packet.batch_id:
            raise Refused(_over(said.batch_id, packet))
        return f"{reply.value}. End your turn."

    return on_push


def _over(batch_id: str, current: Packet) -> Reason:
    """A thread reports on the batch that it holds now."""
    return Reason("wrong-recipient", f"{batch_id} is over: DUPLICATE_IGNORED", f"report on {current.batch_id}")


def _lose(session: Session, packet: Packet, ending: Ending) -> NoReturn:
    """A role reports on its batch before its turn ends."""
    message = f"the turn of {packet.role} on {packet.batch_id} brought no report: {ending.how}"
    with session.together():
        session.cycles.lose(session.id, message)
        session.note(runs.Explain(ending.fault or Reason("recovery-required", message, RESUME)))
    ending.require_model()
    raise Blocked
