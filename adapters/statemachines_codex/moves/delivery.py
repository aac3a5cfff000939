"""A batch's way to its thread and back, in one turn.

Codex deduplicates nothing, so the controller holds each thread's batches on its behalf. It proves by a snapshot that
nothing has been written, receives the batch and starts it, and only then sends the packet.
"""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NoReturn

from statemachines import Reason, Refused
from statemachines.adapter import documents
from statemachines.adapter.cer import CycleView, OpenBatch, Packet, Purpose, Push, Reply, Sign, SignKind, is_reviewer
from statemachines_codex import reports
from statemachines_codex import run as runs
from statemachines_codex.advice import resume
from statemachines_codex.moves import watching
from statemachines_codex.moves.context import Blocked, CycleContext
from statemachines_codex.reports import Result, ResultStatus, Review
from statemachines_codex.rpc import Rejected, ServerLost
from statemachines_codex.rules.situation import findings_by_id
from statemachines_codex.turns import Turn, TurnEnding


def start(context: CycleContext, send: Callable[[], CycleView]) -> Packet:
    """Record the batch that `send` seals as begun. While another holds its scope, none of this is recorded."""
    watching.confirm_zero_write(context, "before a batch was sent")
    with context.together():
        packet = send().open[-1].packet
        context.batches.receive(packet.thread_id, packet)
        context.batches.start(packet.thread_id, packet.batch_id, watched=True)
        if _writes(packet):
            context.note(runs.Write(context.examiner.authors().count))
    if _writes(packet):
        context.spares = context.snapshots.hold_ignored(context.root)
    context.say(f"{packet.batch_id} to {packet.role}: {packet.payload['objective']}")
    return packet


async def deliver(context: CycleContext, send: Callable[[], CycleView]) -> None:
    packet = start(context, send)
    profile = context.confinement.profile(context.run.step.network) if _writes(packet) else None

    def on_push(tool: str, arguments: object) -> str:
        said = (
            reports.read(tool, arguments, Review) if is_reviewer(packet.role) else reports.read(tool, arguments, Result)
        )
        take(context, packet, said)
        return f"{Reply.RESULT_READY.value}. End your turn."

    turn = Turn(packet.thread_id, packet.message_id, reports.batch(packet), on_push, profile)
    async with watching.heartbeat(context.project) if profile else nullcontext():
        try:
            ending = await context.take(packet.role, turn)
        except asyncio.CancelledError:  # it is watched until it has stopped
            with suppress(Refused, ServerLost, Rejected):
                await context.server.halt(packet.thread_id)
            raise
    finish(context, packet, ending)


def take(context: CycleContext, packet: Packet, said: Result | Review) -> None:
    """The sender is the thread that Codex names, never one that the model does."""
    if said.batch_id == packet.batch_id:
        said = reports.within(said, context.root)
        if isinstance(said, Review) and context.run.work:
            reports.require_answers(said, context.run.exam.flags, findings_by_id(context.run.work))
    blocker = said.summary if isinstance(said, Result) and said.status is ResultStatus.BLOCKED else None
    result = documents.dump(said)
    context.cycles.push(
        context.id, Push(packet.thread_id, Reply.RESULT_READY, said.batch_id, said.payload_digest, result, blocker)
    )
    if said.batch_id != packet.batch_id:
        raise Refused(_over(said.batch_id, packet))
    context.say(f"{packet.role}: {said.summary}")


def finish(context: CycleContext, packet: Packet, ending: TurnEnding) -> None:
    """See what a turn has left, once it is proven stopped."""
    if _writes(packet):
        watching.note_writes(context)
    elif watching.changes(context):
        withdraw(context, context.view().open[-1], "the source changed under it")
        watching.confirm_zero_write(context, f"while {packet.role} worked on {packet.batch_id}")
    if not ending.pushed:
        _lose(context, packet, ending)


def withdraw(context: CycleContext, batch: OpenBatch, reason: str) -> None:
    """Supersede a batch whose thread is proven stopped. What is left of its work goes out under a new id."""
    packet, cycles = batch.packet, context.cycles
    with context.together():
        cycles.supersede(context.id, reason)
        cycles.push(context.id, Push(packet.thread_id, Reply.BATCH_SUPERSEDED, packet.batch_id, packet.payload_digest))
        cycles.recover(context.id, context.stopped())
        if is_reviewer(batch.role):
            cycles.retire(context.id, batch.role, context.stopped())
        context.note(runs.Explain(None))
    context.say(f"{batch.batch_id} is superseded: {reason}")


def _writes(packet: Packet) -> bool:
    return not is_reviewer(packet.role) and packet.payload.get("purpose") != Purpose.CLOSEOUT


def _over(batch_id: str, current: Packet) -> Reason:
    """A thread reports only on the batch that it is working on now."""
    return Reason("wrong-recipient", f"{batch_id} is over: DUPLICATE_IGNORED", f"report on {current.batch_id}")


def _lose(context: CycleContext, packet: Packet, ending: TurnEnding) -> NoReturn:
    """The agent reports on its batch before its turn ends.

    If it did not, this blocks the cycle.
    """
    last_words = f". Its last words: {ending.said[:1000]}" if ending.said else ""
    message = f"the turn of {packet.role} on {packet.batch_id} brought no report: {ending.how}{last_words}"
    with context.together():
        if ending.delivered:
            context.cycles.delivery(context.id, Sign(SignKind.RECEIPT, packet.message_id))
        context.cycles.lose(context.id, message)
        way = resume(context.root, context.run.plan_file)
        context.note(runs.Explain(ending.fault or Reason.mended_by("recovery-required", message, *way)))
    ending.require_model()
    raise Blocked
