"""What all the controller's commands share. A cycle is BLOCKED exactly while `obstacles` finds one."""

from collections.abc import Iterator

from statemachines.cer.cycle.events import Block, Unblock
from statemachines.cer.cycle.model import Cycle, Role, Sent, Stage
from statemachines.cer.cycle.table import BLOCKED, CLOSING, CYCLE, PARKED, HeldCycle
from statemachines.cer.documents.packet import Purpose
from statemachines.cer.machines import operation as operations
from statemachines.cer.machines.batch import BATCH, STATE_UNKNOWN, SUPERSEDED, batch_key
from statemachines.cer.machines.delivery import CONFIRMED_DELIVERED, DELIVERY, NOT_DELIVERED
from statemachines.cer.machines.operation import OPERATION
from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.ledger import Ledger, Reader


def open_cycle(reader: Reader, id: str) -> HeldCycle:
    """The cycle has not ended."""
    held = reader.get(CYCLE, id)
    if held.state in CYCLE.final:
        raise Refused(Reason("wrong-state", f"cycle {id} is {held.state.value}", "start a new cycle"))
    return held


def awake(reader: Reader, id: str) -> Cycle:
    """The controller acts only while it is neither parked nor blocked."""
    state, cycle = open_cycle(reader, id)
    if state is BLOCKED:
        raise Refused(*obstacles(reader, cycle))
    if state in (PARKED, CLOSING):
        fix = f"wait for its push, then: {cycle.command('push', '--message', 'FILE')}"
        raise Refused(Reason("parked", f"{cycle.open[-1].batch_id} is with {cycle.open[-1].role}", fix, retryable=True))
    return cycle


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


def _questions(cycle: Cycle) -> Iterator[Reason]:
    """The preflight is complete, and no question waits for the user."""
    for question in cycle.questions:
        fix = cycle.command("decide", "--answer", "TEXT")
        if question.topic:
            yield Reason("preflight-incomplete", question.text, fix)
        else:
            yield Reason("decision-needed", question.text, fix)


def _unsettled_create(reader: Reader, cycle: Cycle, role: Role) -> Iterator[Reason]:
    """It is known what a create made, and that it made one thread."""
    state, operation = reader.get(OPERATION, role.tag)
    reconcile = cycle.command("reconcile", "--listing", "FILE")
    if state is operations.DUPLICATE:
        message = f"{role.name} was created more than once: {', '.join(operation.candidates)}"
        yield Reason("stop-unproven", message, cycle.command("choose", "--choice", "FILE"))
    elif state is operations.OUTCOME_UNKNOWN:
        yield Reason("reconcile-first", f"the create of {role.name} may or may not have made a thread", reconcile)
    elif state is operations.BLOCKED and not operation.create_allowed:
        fix = cycle.command("decide", "--allow-create") if operation.empty_listings >= 2 else reconcile
        message = f"no {role.name} has turned up, in {operation.empty_listings} of 2 complete listings"
        yield Reason("reconcile-first", message, fix)


def _unsettled_batch(reader: Reader, cycle: Cycle, sent: Sent) -> Iterator[Reason]:
    """An open batch's state is known, its message may still arrive, and a superseded one is recovered."""
    batch = reader.find(BATCH, batch_key(sent.thread_id, sent.batch_id))
    state, delivery = reader.get(DELIVERY, sent.last_message_id)
    recover, supersede = cycle.command("recover", "--readback", "FILE"), cycle.command("supersede", "--reason", "TEXT")
    if sent.stage is Stage.WITHDRAWING and state is not CONFIRMED_DELIVERED:
        retire = cycle.command("retire", "--role", sent.role, "--readback", "FILE")
        fix = f"{cycle.command('push', '--message', 'FILE')}\n{retire}"
        yield Reason("dispatch-blocked", f"{sent.role} has not answered BATCH_SUPERSEDED for {sent.batch_id}", fix)
    elif sent.stage is Stage.WITHDRAWING:
        yield Reason("recovery-required", f"{sent.batch_id} is superseded, and may have written", recover)
    elif batch and batch.state is STATE_UNKNOWN:
        yield Reason("recovery-required", f"nobody knows how far {sent.batch_id} got", recover)
    elif batch and batch.state is SUPERSEDED:
        yield Reason("batch-superseded", f"{sent.role} holds {sent.batch_id} as superseded", supersede)
    elif state is NOT_DELIVERED or (delivery.given_up and state is not CONFIRMED_DELIVERED):
        yield Reason("dispatch-blocked", f"{sent.batch_id} is {state.value}, and cannot be resent", supersede)
    elif sent.purpose is Purpose.CLOSEOUT and sent.blocker:
        yield Reason("writer-not-closed", f"the closeout is blocked: {sent.blocker}", supersede)
