"""What all the controller's commands share. A cycle is BLOCKED exactly while `obstacles` finds one."""

from collections.abc import Iterator
from functools import partial

from statemachines.cer.cycle.events import Block, Unblock
from statemachines.cer.cycle.model import FILE, TEXT, Cycle, Role, Sent, Stage, out_of_repairs
from statemachines.cer.cycle.table import BLOCKED, CLOSING, CYCLE, PARKED, HeldCycle
from statemachines.cer.documents.packet import Purpose
from statemachines.cer.machines import operation as operations
from statemachines.cer.machines.batch import BATCH, STATE_UNKNOWN, SUPERSEDED, batch_key
from statemachines.cer.machines.delivery import CONFIRMED_DELIVERED, DELIVERY, NOT_DELIVERED
from statemachines.cer.machines.operation import OPERATION
from statemachines.kernel.errors import Reason, require
from statemachines.kernel.ledger import Ledger, Reader


def open_cycle(reader: Reader, id: str) -> HeldCycle:
    require(_has_not_ended(held := reader.get(CYCLE, id)))
    return held


def awake(reader: Reader, id: str) -> Cycle:
    """The cycle, if its controller may act. Otherwise refuses, with what must be waited for or settled."""
    held = open_cycle(reader, id)
    require(obstacles(reader, held.data) if held.state is BLOCKED else _is_not_parked(held))
    return held.data


def settle(ledger: Ledger, id: str) -> None:
    """Block or unblock the cycle, as the machines around it now stand."""
    state, cycle = ledger.get(CYCLE, id)
    if state in CYCLE.final:
        return
    found = tuple(reason.message for reason in obstacles(ledger, cycle))
    if bool(found) != (state is BLOCKED):
        ledger.send(CYCLE, id, Block(found) if found else Unblock())


def delivered(reader: Reader, message_id: str) -> bool:
    return reader.get(DELIVERY, message_id).state is CONFIRMED_DELIVERED


def obstacles(reader: Reader, cycle: Cycle) -> Iterator[Reason]:
    yield from _questions(cycle)
    if cycle.newcomer:
        yield from _unsettled_create(reader, cycle, cycle.newcomer)
    for sent in cycle.open:
        yield from _unsettled_batch(reader, cycle, sent)


def _has_not_ended(held: HeldCycle) -> Iterator[Reason]:
    """The cycle has not ended."""
    if held.state in CYCLE.final:
        yield Reason("wrong-state", f"cycle {held.data.id} is {held.state.value}", "start a new cycle")


def _is_not_parked(held: HeldCycle) -> Iterator[Reason]:
    """The controller waits while a thread is working on a batch."""
    if held.state in (PARKED, CLOSING):
        sent, way = held.data.open[-1], ("wait for its push, then:", held.data.command("push", "--message", FILE))
        yield Reason.mended_by("parked", f"{sent.batch_id} is with {sent.role}", *way, retryable=True)


def _questions(cycle: Cycle) -> Iterator[Reason]:
    """The preflight is complete, and no question waits for the user."""
    for question in cycle.questions:
        decide = partial(cycle.command, "decide", "--question", question.id)
        if question.reason:
            yield question.reason
        elif question.topic:
            yield Reason.mended_by("preflight-incomplete", question.text, decide("--answer", TEXT))
        elif question == out_of_repairs(cycle.defects):
            ways = decide("--extra-repairs", "1"), "or", decide("--waive")
            yield Reason.mended_by("decision-needed", question.text, *ways)
        else:
            yield Reason.mended_by("decision-needed", question.text, decide("--answer", TEXT))


def _unsettled_create(reader: Reader, cycle: Cycle, role: Role) -> Iterator[Reason]:
    """Each attempt to create a thread has a known result, and left exactly one thread."""
    state, operation = reader.get(OPERATION, role.tag)
    reconcile = cycle.command("reconcile", "--listing", FILE)
    if state is operations.DUPLICATE:
        message = f"{role.name} was created more than once: {', '.join(operation.candidates)}"
        yield Reason.mended_by("stop-unproven", message, cycle.command("choose", "--choice", FILE))
    elif state is operations.OUTCOME_UNKNOWN:
        message = f"the create of {role.name} may or may not have made a thread"
        yield Reason.mended_by("reconcile-first", message, reconcile)
    elif state is operations.BLOCKED and not operation.create_allowed:
        fix = cycle.command("decide", "--allow-create") if operation.empty_listings >= 2 else reconcile
        message = f"no {role.name} has turned up, in {operation.empty_listings} of 2 complete listings"
        yield Reason.mended_by("reconcile-first", message, fix)


def _unsettled_batch(reader: Reader, cycle: Cycle, sent: Sent) -> Iterator[Reason]:
    """The open batch is not lost, undeliverable, a blocked closing batch, or withdrawn and not yet recovered."""
    batch = reader.find(BATCH, batch_key(sent.thread_id, sent.batch_id))
    state, delivery = reader.get(DELIVERY, sent.last_message_id)
    recover, supersede = cycle.command("recover", "--readback", FILE), cycle.command("supersede", "--reason", TEXT)
    if sent.stage is Stage.WITHDRAWING and state is not CONFIRMED_DELIVERED:
        retire = cycle.command("retire", "--role", sent.role, "--readback", FILE)
        message = f"{sent.role} has not answered BATCH_SUPERSEDED for {sent.batch_id}"
        yield Reason.mended_by("dispatch-blocked", message, cycle.command("push", "--message", FILE), retire)
    elif sent.stage is Stage.WITHDRAWING:
        yield Reason.mended_by("recovery-required", f"{sent.batch_id} is superseded, and may have written", recover)
    elif batch and batch.state is STATE_UNKNOWN:
        yield Reason.mended_by("recovery-required", f"nobody knows how far {sent.batch_id} got", recover)
    elif batch and batch.state is SUPERSEDED:
        yield Reason.mended_by("batch-superseded", f"{sent.role} holds {sent.batch_id} as superseded", supersede)
    elif state is NOT_DELIVERED or (delivery.given_up and state is not CONFIRMED_DELIVERED):
        yield Reason.mended_by("dispatch-blocked", f"{sent.batch_id} is {state.value}, and cannot be resent", supersede)
    elif sent.purpose is Purpose.CLOSEOUT and sent.blocker:
        yield Reason.mended_by("writer-not-closed", f"the closeout is blocked: {sent.blocker}", supersede)
