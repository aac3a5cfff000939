"""A cycle as a controller or a person needs to see it. Nothing here looks beyond the journal."""

from collections.abc import Iterable, Iterator
from typing import Any

from attrs import field, frozen

from statemachines.cer.commands.blocking import obstacles
from statemachines.cer.commands.sending import packet_of
from statemachines.cer.cycle.model import FILE, TEXT, Cycle, Role, Sent, Stage
from statemachines.cer.cycle.outlook import LivingBrief, Milestone, living_brief, roadmap
from statemachines.cer.cycle.table import ADJUDICATING, BLOCKED, CLOSED, CLOSING, CYCLE, READY, STOPPED, CycleState
from statemachines.cer.documents.listing import CONTROLLER
from statemachines.cer.documents.packet import Packet, is_reviewer
from statemachines.cer.documents.preflight import Anchor
from statemachines.cer.documents.signs import DeliveryState
from statemachines.cer.machines.batch import BATCH, BatchState, batch_key
from statemachines.cer.machines.delivery import CONFIRMED_DELIVERED, DELIVERY
from statemachines.cer.machines.operation import CONFIRMED, OPERATION, PENDING, OperationState
from statemachines.evidence.standing import Standing
from statemachines.kernel.errors import Blank, Command, Reason
from statemachines.kernel.ledger import Reader


@frozen(kw_only=True)
class RoleView:
    name: str
    thread_id: str | None
    title: str
    tag: str
    operation: OperationState
    candidates: tuple[str, ...]
    ready: bool
    retired: bool
    prompt: str | None
    """Until it is ready: the thread's opening prompt, which holds no work."""


@frozen(kw_only=True)
class OpenBatch:
    batch_id: str
    role: str
    stage: Stage
    packet: Packet
    state: BatchState | None
    """None until its recipient has taken it."""
    result: dict[str, Any] | None = field(hash=False)
    blocker: str | None
    message_id: str
    """Of the last message about it: its packet, or the BATCH_SUPERSEDE that withdraws it."""
    delivery: DeliveryState
    read_back: bool
    resent: bool


@frozen
class Acceleration:
    mode: str
    reason: str


@frozen(kw_only=True)
class CycleView:
    """Everything about a cycle at one moment. Most methods of `Cycles` return one."""

    id: str
    number: int
    name: str
    state: CycleState
    controller: str
    title: str
    target_root: str
    anchor: Anchor
    anchor_revision: int
    roles: tuple[RoleView, ...]
    batches: tuple[Sent, ...]
    open: tuple[OpenBatch, ...]
    repairs_spent: int
    repair_budget: int
    defects: tuple[str, ...]
    unmet: tuple[str, ...]
    """The unmet conditions and contradictions and, once closing has begun, the anchor's unfinished conditions."""
    brief: LivingBrief
    roadmap: tuple[Milestone, ...]
    backlog: tuple[str, ...]
    drift_due: str | None
    questions: tuple[str, ...]
    blockers: tuple[Reason, ...]
    acceleration: Acceleration
    archive: tuple[str, ...]
    """Once the cycle is closed, the reviewers' threads that may be archived."""
    next: tuple[str, ...]
    commands: tuple[Command, ...]
    """The commands in `next`, as data."""
    standing: Standing
    headline: str
    card: str
    warnings: tuple[str, ...] = ()


def status(reader: Reader, id: str, version: str = "version unverified") -> CycleView:
    state, cycle = reader.get(CYCLE, id)
    ended = state in CYCLE.final
    blockers = tuple(obstacles(reader, cycle)) if state is BLOCKED else ()
    roles = tuple(_role(reader, cycle, role, ticked=state is CLOSED) for role in cycle.roles)
    open_batches = () if ended else tuple(_open_batch(reader, sent) for sent in cycle.open)
    judged = (sent.thread_id for sent in cycle.batches if is_reviewer(sent.role) and sent.stage is Stage.JUDGED)
    commands = () if ended else tuple(dict.fromkeys(_next(state, cycle, roles, blockers)))
    return CycleView(
        id=id,
        number=cycle.number,
        name=cycle.name,
        state=state,
        controller=cycle.controller,
        title=cycle.title(CONTROLLER, ticked=state is CLOSED),
        target_root=cycle.target_root,
        anchor=cycle.anchor,
        anchor_revision=cycle.anchor_revision,
        roles=roles,
        batches=cycle.batches,
        open=open_batches,
        repairs_spent=cycle.repairs_spent,
        repair_budget=cycle.repair_budget,
        defects=cycle.defects,
        unmet=_unmet(state, cycle),
        brief=living_brief(cycle),
        roadmap=roadmap(cycle),
        backlog=cycle.backlog,
        drift_due=None if cycle.one_step or ended else cycle.drift_due,
        questions=() if ended else tuple(question.text for question in cycle.questions),
        blockers=blockers,
        acceleration=_acceleration(state, cycle, open_batches),
        archive=tuple(sorted({*judged})) if state is CLOSED else (),
        next=tuple(map(str, commands)),
        commands=commands,
        standing=_standing(state, cycle, blockers),
        headline=_headline(state, cycle),
        card=_card(state, cycle, version),
    )


def _unmet(state: CycleState, cycle: Cycle) -> tuple[str, ...]:
    unfinished = cycle.unfinished if state is CLOSING or state in CYCLE.final else ()
    return tuple(dict.fromkeys((*cycle.unmet, *cycle.contradictions, *unfinished)))


def _standing(state: CycleState, cycle: Cycle, blockers: tuple[Reason, ...]) -> Standing:
    if state in CYCLE.final:
        return Standing.ENDED
    if blockers:
        return Standing.WAITING
    return Standing.RUNNING if any(sent.stage is Stage.OUT for sent in cycle.open) else Standing.IDLE


def _role(reader: Reader, cycle: Cycle, role: Role, *, ticked: bool) -> RoleView:
    state, prompt = CONFIRMED, None
    candidates: tuple[str, ...] = ()
    if role is cycle.newcomer:
        state, operation = reader.get(OPERATION, role.tag)
        candidates, prompt = operation.candidates, _opening_prompt(cycle, role)
    return RoleView(
        name=role.name,
        thread_id=role.thread_id,
        title=cycle.title(role.name, ticked=ticked),
        tag=role.tag,
        operation=state,
        candidates=candidates,
        ready=role.ready,
        retired=role.retired,
        prompt=prompt,
    )


def _opening_prompt(cycle: Cycle, role: Role) -> str:
    return (
        f"You are {role.name} in CER cycle {cycle.id} ({role.tag}).\n"
        f"Target root: {cycle.target_root}\n"
        f"Return target: {cycle.controller}\n"
        "Write nothing, and start no work. Push one `ready` message to the return target, giving your role, "
        "the target root and the return target. Then wait for a batch."
    )


def _open_batch(reader: Reader, sent: Sent) -> OpenBatch:
    batch = reader.find(BATCH, batch_key(sent.thread_id, sent.batch_id))
    state, delivery = reader.get(DELIVERY, sent.last_message_id)
    return OpenBatch(
        batch_id=sent.batch_id,
        role=sent.role,
        stage=sent.stage,
        packet=delivery.packet or packet_of(reader, sent),
        state=batch.state if batch else None,
        result=batch.data.result if batch else None,
        blocker=sent.blocker,
        message_id=sent.last_message_id,
        delivery=state,
        read_back=delivery.read_back,
        resent=delivery.resent,
    )


def _acceleration(state: CycleState, cycle: Cycle, open_batches: tuple[OpenBatch, ...]) -> Acceleration:
    if state is BLOCKED or state in CYCLE.final:
        return Acceleration("off", f"the cycle is {state.value}")
    if cycle.contradictions:
        return Acceleration("off", "a contradiction is open")
    if cycle.newcomer or not cycle.executor:
        return Acceleration("off", "a role is pending")
    if any(batch.delivery is not CONFIRMED_DELIVERED for batch in open_batches):
        return Acceleration("off", "a delivery is unknown")
    if cycle.faults or (cycle.drift_due and not cycle.one_step):
        return Acceleration("partial", "some conclusions are open again")
    return Acceleration("active", "evidence may be reused while its premises hold")


def _next(
    state: CycleState, cycle: Cycle, roles: tuple[RoleView, ...], blockers: tuple[Reason, ...]
) -> Iterator[Command]:
    waiting = next((role for role in roles if role.prompt), None)
    if blockers:
        yield from (command for blocker in blockers for command in blocker.commands)
    elif waiting and waiting.candidates:
        yield cycle.command("ready", "--message", FILE)
    elif waiting and waiting.operation is PENDING:
        yield cycle.command("created", "--thread", Blank("THREAD"))
        yield cycle.command("created", "--error", TEXT)
    elif waiting:
        yield cycle.command("create", "--role", waiting.name, "--listing", FILE)
    elif state is ADJUDICATING:
        yield cycle.command("judge", "--disposition", FILE)
    elif state is CLOSING and cycle.open[-1].stage is Stage.REPORTED:
        yield cycle.command("close", "--readback", FILE)
    elif cycle.open:
        yield cycle.command("push", "--message", FILE)
    elif not cycle.executor:
        served = sum(role.ready and not is_reviewer(role.name) for role in roles)
        yield cycle.command("create", "--role", f"E{served + 1}", "--listing", FILE)
    elif cycle.drift_due and not cycle.one_step:
        yield cycle.command("checkpoint", "--checkpoint", FILE)
    else:
        yield cycle.command("send", "--packet", FILE)
        if cycle.batches and not (cycle.faults or cycle.persistence_owed_by):
            yield cycle.steps_to_close[0]


def card(headline: str, lines: Iterable[str], version: str) -> str:
    return "\n".join([f"┌ {headline}", *(f"│ {line}" for line in lines), f"└ statemachines {version}"])


def _headline(state: CycleState, cycle: Cycle) -> str:
    """It follows from the state alone, so no success shows without the proof that the state needed."""
    return {
        READY: "CER ready" if cycle.batches else "CER started",
        BLOCKED: "CER needs your decision" if cycle.questions else "CER blocked",
        STOPPED: "CER stopped: no writer is active",
        CLOSED: "CER closed: writer closed",
    }.get(state, f"CER {state.value}")


def _card(state: CycleState, cycle: Cycle, version: str) -> str:
    unmet = _unmet(state, cycle) if state in CYCLE.final else ()
    lines = [f"cycle {cycle.id}: {cycle.name}", *(f"unmet: {condition}" for condition in unmet)]
    return card(_headline(state, cycle), (" ".join(line.split()) for line in lines), version)
