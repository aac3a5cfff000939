"""The controller's commands for a batch: sending it, learning what became of it, and judging it."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from attrs import evolve, field, frozen

from statemachines.cer.commands import receiving
from statemachines.cer.commands.blocking import awake, delivered, open_cycle, settle
from statemachines.cer.commands.holding import Survey, elsewhere
from statemachines.cer.commands.receiving import Reply
from statemachines.cer.cycle.events import Close, Dispatch, Judge, Report, Weigh, Withdraw, Withdrawn
from statemachines.cer.cycle.model import Cycle, Role, Sent, Stage
from statemachines.cer.cycle.outlook import living_brief
from statemachines.cer.cycle.table import CYCLE
from statemachines.cer.documents.disposition import Disposition
from statemachines.cer.documents.packet import (
    Brief,
    Draft,
    Lane,
    Ordinal,
    Packet,
    Purpose,
    is_reviewer,
    read_brief,
    stamp,
    unsendable,
)
from statemachines.cer.documents.signs import Sign, SignKind
from statemachines.cer.documents.spelling import root_key
from statemachines.cer.machines import batch as batches
from statemachines.cer.machines import delivery as deliveries
from statemachines.cer.machines.batch import BATCH, HeldBatch, Readback, batch_key
from statemachines.cer.machines.delivery import DELIVERY, Delivery, Resend
from statemachines.kernel import codec, documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import InvalidInput, Reason, require
from statemachines.kernel.ledger import Ledger, Reader


@frozen(kw_only=True)
class Order:
    """A packet's draft. The cycle fills in the coordinates that are left out, and checks those that are given."""

    payload: dict[str, Any] = field(hash=False, kw_only=False)
    role: str | None = None
    simple: bool = False
    batch_id: str | None = None
    batch_seq: Ordinal | None = None
    cycle: int | None = None
    thread_id: str | None = None
    return_target: str | None = None
    target_root: str | None = None


@frozen
class Push:
    """A role's message about a batch. The thread is the sender as the platform gives it."""

    thread_id: Text
    type: Reply
    batch_id: Text
    payload_digest: Text
    result: dict[str, Any] | None = field(default=None, hash=False)
    blocker: Text | None = None
    message_id: Text | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.type is Reply.RESULT_READY and self.result is None and self.blocker is None:
            yield "result", "is required, unless there is a blocker"


def send(ledger: Ledger, id: str, order: Order) -> None:
    """Seal and record a batch. Its delivery is unknown from here until evidence settles it."""
    brief = read_brief(order.payload)
    if brief.purpose is Purpose.CLOSEOUT or (brief.purpose is Purpose.REVIEW and not is_reviewer(order.role or "")):
        raise InvalidInput.of(f"payload.purpose: {brief.purpose} is not for this role or command")
    dispatch(ledger, awake(ledger, id), order, brief)


def dispatch(ledger: Ledger, cycle: Cycle, order: Order, brief: Brief) -> None:
    role = cycle.role(order.role) if order.role else cycle.executor
    require(_takes_batches(cycle, order.role, role))
    assert role
    last_seq = max((sent.batch_seq for sent in cycle.batches if sent.thread_id == role.thread_id), default=0)
    unused_ids = (f"b{number}" for number in count(len(cycle.batches) + 1) if not cycle.batch(f"b{number}"))
    draft = Draft(
        cycle=cycle.number,
        role=role.name,
        thread_id=str(role.thread_id),
        return_target=cycle.controller,
        target_root=cycle.target_root,
        batch_id=next(unused_ids) if order.batch_id is None else order.batch_id,
        batch_seq=order.batch_seq or last_seq + 1,
        simple=order.simple,
        payload=_with_living_brief(cycle, order),
    )
    require([*_addressed_right(order, draft, last_seq), *unsendable(draft, brief)])
    packet, evidence = stamp(draft), brief.evidence
    event = (Close if brief.purpose is Purpose.CLOSEOUT else Dispatch)(
        _summary(cycle, packet, brief),
        brief.input,
        condition=evidence.condition if evidence else None,
        unblocks=bool(evidence and evidence.unblocks.strip()),
        takeover=bool(brief.takeover.strip()),
    )
    ledger.send(CYCLE, cycle.id, event)
    ledger.create(DELIVERY, packet.message_id, Delivery(packet.message_id, packet))


def note_delivery(ledger: Ledger, id: str, sign: Sign) -> None:
    """Weigh a sign of a message's fate. Once it is confirmed, more signs change nothing."""
    require(_sent_by(open_cycle(ledger, id).data, sign.message_id))
    if delivered(ledger, sign.message_id):
        return
    if sign.kind is SignKind.ABSENT:
        ledger.send(DELIVERY, sign.message_id, deliveries.Miss())
    else:
        event = deliveries.Refute if sign.kind in deliveries.PROVE_FAILURE else deliveries.Confirm
        ledger.send(DELIVERY, sign.message_id, event(sign))
    settle(ledger, id)


def resend(ledger: Ledger, id: str, event: Resend) -> None:
    """Record the one identical resend of the last message, before making it."""
    ledger.send(DELIVERY, _last_open(open_cycle(ledger, id).data).last_message_id, event)


def push(ledger: Ledger, id: str, message: Push, survey: Survey = elsewhere) -> None:
    """Take a role's message. It confirms the packet's delivery, and brings the batch up to what it reports."""
    sent = open_cycle(ledger, id).data.batch(message.batch_id)
    require(_comes_from_recipient(sent, message))
    assert sent
    if message.message_id:
        _bind_to_content(ledger, message.message_id, message)
    if message.type is Reply.BATCH_SUPERSEDED:
        note_delivery(ledger, id, Sign(SignKind.ACKNOWLEDGEMENT, sent.notice_id))
        return
    batch = receiving.receive(ledger, packet_of(ledger, sent))
    note_delivery(ledger, id, Sign(SignKind.ACKNOWLEDGEMENT, sent.message_id))
    has_result = message.type is Reply.RESULT_READY
    worked = message.type is Reply.BATCH_IN_PROGRESS or (has_result and not message.blocker)
    if worked and batch.state is batches.RECEIVED_ZERO_WRITE:
        batch = _move(ledger, sent, batches.Start(), survey)
    if has_result:
        result = {"blocker": message.blocker} if message.result is None else message.result
        if batch.data.result is None:
            batch = _move(ledger, sent, batches.Ready(result), survey)
        require(_same_result(batch, result))
        _report(ledger, id, sent, batch, message.blocker)


def lose(ledger: Ledger, id: str, reason: str, survey: Survey = elsewhere) -> None:
    sent = _last_open(open_cycle(ledger, id).data)
    if not ledger.find(BATCH, batch_key(sent.thread_id, sent.batch_id)):
        receiving.receive(ledger, packet_of(ledger, sent))
    _move(ledger, sent, batches.Lose(reason), survey)
    settle(ledger, id)


def supersede(ledger: Ledger, id: str, reason: str) -> None:
    """Withdraw the last open batch. The cycle is BLOCKED until its recipient answers and it is recovered."""
    if (sent := _last_open(open_cycle(ledger, id).data)).stage is not Stage.WITHDRAWING:
        _withdraw(ledger, id, sent, reason)


def recover(ledger: Ledger, id: str, readback: Readback) -> None:
    sent = _last_open(open_cycle(ledger, id).data)
    batch = receiving.held(ledger, sent.thread_id, sent.batch_id)
    if batch.state is not batches.RESULT_ACCEPTED:  # its recipient may have closed it before it was withdrawn
        batch = _move(ledger, sent, batches.Recover(readback))
    if sent.stage is Stage.WITHDRAWING:
        ledger.send(CYCLE, id, Withdrawn(sent.batch_id, acknowledged=delivered(ledger, sent.notice_id)))
    elif batch.state is batches.RESULT_READY:
        _report(ledger, id, sent, batch, None)
    settle(ledger, id)


def abandon(ledger: Ledger, id: str, sent: Sent, readback: Readback) -> None:
    """Withdraw a batch whose recipient is stopped for good, and so will not answer."""
    if sent.stage is not Stage.WITHDRAWING:
        _withdraw(ledger, id, sent, f"{sent.role} was stopped")
    shelve(ledger, sent, readback)
    ledger.send(CYCLE, id, Withdrawn(sent.batch_id, acknowledged=True))


def shelve(ledger: Ledger, sent: Sent, readback: Readback | None = None) -> None:
    """See that a batch can never start, and, given proof, that it no longer counts as writing."""
    held = ledger.find(BATCH, batch_key(sent.thread_id, sent.batch_id))
    if held is None or held.state not in (batches.SUPERSEDED, batches.RESULT_ACCEPTED):
        successor = batches.Supersede(f"the batch after {sent.batch_id}", sent.batch_seq + 1)
        held = receiving.supersede(ledger, sent.thread_id, sent.batch_id, successor)
    if readback and readback.stopped and batches.is_open(held):
        _move(ledger, sent, batches.Recover(readback))


def judge(ledger: Ledger, id: str, disposition: Disposition) -> None:
    """Dispose of the last result: a review comes before the batch that it looked at."""
    cycle = awake(ledger, id)
    sent, event = _last_open(cycle), Weigh if len(cycle.open) > 1 else Judge
    if disposition.batch_id not in (None, sent.batch_id):
        raise InvalidInput.of(f"batchId: the result to judge now is that of {sent.batch_id}")
    ledger.send(CYCLE, id, event(sent.batch_id, disposition, delivered(ledger, sent.message_id)))
    accept(ledger, sent)
    settle(ledger, id)


def accept(ledger: Ledger, sent: Sent) -> None:
    if receiving.held(ledger, sent.thread_id, sent.batch_id).state is not batches.RESULT_ACCEPTED:
        _move(ledger, sent, batches.Accept())


def packet_of(reader: Reader, sent: Sent) -> Packet:
    packet = reader.get(DELIVERY, sent.message_id).data.packet
    assert packet
    return packet


def _with_living_brief(cycle: Cycle, order: Order) -> dict[str, Any]:
    """A simple packet stays short, unless something was inferred or decided that its recipient must know."""
    brief = living_brief(cycle)
    if order.simple and not (brief.safe_inferences or brief.user_feedback or brief.open_findings):
        return order.payload
    return order.payload | {"living_brief": {key: value for key, value in documents.dump(brief).items() if value}}


def _summary(cycle: Cycle, packet: Packet, brief: Brief) -> Sent:
    reviewing = is_reviewer(packet.role)
    purpose = Purpose.REVIEW if reviewing else brief.purpose
    live = [sent for sent in cycle.batches if sent.stage is not Stage.WITHDRAWN]
    results = [sent.batch_id for sent in live if not is_reviewer(sent.role)]
    lane = (brief.evidence and brief.evidence.lane) or Lane.MAINLINE_OUTCOME
    return Sent(
        batch_id=packet.batch_id,
        batch_seq=packet.batch_seq,
        role=packet.role,
        thread_id=packet.thread_id,
        message_id=packet.message_id,
        payload_digest=packet.payload_digest,
        objective=brief.objective,
        scope=brief.allowed_scope,
        purpose=purpose,
        lane=Lane.DIAGNOSTIC if reviewing else lane,
        simple=packet.simple,
        round=(live[-1].round if live else 0) + (purpose is Purpose.WORK and not cycle.defects),
        candidate=results[-1] if reviewing and results else None,
        failure_class=" ".join(brief.failure_class.casefold().split()),
        method=" ".join(brief.method.casefold().split()),
        condition=brief.evidence.condition if brief.evidence else "",
        anchor_revision=cycle.anchor_revision,
        targets=cycle.defects if purpose is Purpose.REPAIR else (),
    )


def _withdraw(ledger: Ledger, id: str, sent: Sent, reason: str) -> None:
    shelve(ledger, sent)
    ledger.create(DELIVERY, sent.notice_id, Delivery(sent.notice_id))
    ledger.send(CYCLE, id, Withdraw(sent.batch_id, reason))


def _report(ledger: Ledger, id: str, sent: Sent, batch: HeldBatch, blocker: str | None) -> None:
    if sent.stage is Stage.OUT:
        unstarted = "it did not start" if batches.is_blocker(batch) else None
        ledger.send(CYCLE, id, Report(sent.batch_id, blocker or unstarted))
        settle(ledger, id)


def _move(ledger: Ledger, sent: Sent, event: batches.BatchEvent, survey: Survey = elsewhere) -> HeldBatch:
    return receiving.move(ledger, sent.thread_id, sent.batch_id, event, survey)


def _takes_batches(cycle: Cycle, name: str | None, role: Role | None) -> Iterator[Reason]:
    """A batch goes to a role that is ready, and has not been retired."""
    if role and role.retired:
        yield Reason("role-reused", f"{role.name} is retired", "create a new role")
    elif role is None or not role.ready:
        message = f"{name or 'the executor'} has not pushed a qualifying ready"
        yield Reason.mended_by("role-not-ready", message, cycle.command("status"))


def _addressed_right(order: Order, draft: Draft, last_seq: int) -> Iterator[Reason]:
    """A draft's address matches its role's `ready` message, and its sequence number is higher than the last."""
    given = evolve(order, target_root=order.target_root and root_key(order.target_root))
    for key in ("cycle", "thread_id", "return_target", "target_root"):
        if getattr(given, key) not in (None, getattr(draft, key)):
            message = f"{draft.role} has {key.replace('_', ' ')} {getattr(draft, key)}, not {getattr(given, key)}"
            yield Reason("wrong-recipient", message, "leave it out, and the cycle fills it in")
    if draft.batch_seq <= last_seq:
        yield Reason("stale-sequence", f"{draft.role} has had batchSeq {last_seq}", "leave it out, or raise it")


def _last_open(cycle: Cycle) -> Sent:
    require(_has_an_open_batch(cycle))
    return cycle.open[-1]


def _has_an_open_batch(cycle: Cycle) -> Iterator[Reason]:
    """The cycle has an open batch."""
    if not cycle.open:
        yield Reason.mended_by("wrong-state", f"cycle {cycle.id} has no open batch", cycle.command("status"))


def _sent_by(cycle: Cycle, message_id: str) -> Iterator[Reason]:
    """Evidence of delivery gives the id of the exact message that was sent."""
    notices = (sent.notice_id for sent in cycle.batches if sent.stage in (Stage.WITHDRAWING, Stage.WITHDRAWN))
    if message_id not in (*notices, *(sent.message_id for sent in cycle.batches)):
        message = f"this cycle did not send {message_id}"
        yield Reason.mended_by("not-delivery-evidence", message, cycle.command("status"))


def _comes_from_recipient(sent: Sent | None, message: Push) -> Iterator[Reason]:
    """A report on a batch comes from the thread that was sent it, and has that batch's digest."""
    if sent is None or sent.thread_id != message.thread_id:
        fix = "report on the batch that this thread was sent"
        yield Reason("wrong-recipient", f"{message.thread_id} was not sent {message.batch_id}", fix)
    elif sent.payload_digest != message.payload_digest:
        fix = "give the payloadDigest of the packet that was worked on"
        yield Reason("digest-mismatch", f"{sent.batch_id} was sent with another payloadDigest", fix)


def _bind_to_content(ledger: Ledger, message_id: str, message: Push) -> None:
    key, digest = batch_key(message.thread_id, message_id), codec.digest(documents.dump(message))
    if known := ledger.find(DELIVERY, key):
        require(_same_message(known.data, digest))
    else:
        ledger.create(DELIVERY, key, Delivery(message_id, content_digest=digest))
        ledger.send(DELIVERY, key, deliveries.Confirm(Sign(SignKind.RECEIPT, message_id)))


def _same_message(known: Delivery, digest: str) -> Iterator[Reason]:
    """A message id always comes with the same content."""
    if known.content_digest != digest:
        yield Reason("digest-mismatch", f"{known.message_id} came before with other content", "use a new messageId")


def _same_result(batch: HeldBatch, result: dict[str, Any]) -> Iterator[Reason]:
    """A result that is reported twice is the same both times."""
    if batch.data.result != result:
        message = f"{batch.data.batch_id} already has another result"
        yield Reason("digest-mismatch", message, "a fixed result cannot change; more work needs a new batch")
