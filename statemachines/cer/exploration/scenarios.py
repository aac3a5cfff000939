"""What `explore cer` walks: the real commands, among threads that crash and messages that go astray.

A message that was sent may arrive at any later moment, any number of times, or never. The controller keeps nothing
outside the journal, so its crash is a gap between two moves. Readbacks are truthful, but may find a writer running.
"""

from collections.abc import Iterator
from enum import Flag, auto
from functools import partial
from typing import Any

from attrs import evolve

from statemachines.cer.commands import ending, receiving, sending, staffing, starting
from statemachines.cer.commands.blocking import delivered
from statemachines.cer.commands.receiving import Reply
from statemachines.cer.commands.sending import Order, Push
from statemachines.cer.cycle.events import Closure, Decision
from statemachines.cer.cycle.model import Cycle, Stage
from statemachines.cer.cycle.table import ADJUDICATING, BLOCKED, CLOSED, CLOSING, CYCLE, READY
from statemachines.cer.documents.packet import Draft, Packet, is_reviewer, seal
from statemachines.cer.documents.signs import Sign, SignKind
from statemachines.cer.exploration import simulation as sim
from statemachines.cer.exploration.simulation import ID, PATH, Move, Reality, Stand, change
from statemachines.cer.machines import batch as batches
from statemachines.cer.machines.batch import BATCH, Readback
from statemachines.cer.machines.delivery import CONFIRMED_DELIVERED, DELIVERY, Resend
from statemachines.cer.machines.operation import OPERATION, Choice, Retry
from statemachines.kernel.explorer import Scenario
from statemachines.kernel.world import World


def no_batch_runs_twice(world: Stand) -> bool:
    """No batch starts again after it has written."""
    return not world.outside.ran_twice


def one_writer(world: Stand) -> bool:
    """At most one thread is writing, and on one batch."""
    outside = world.outside
    return len(outside.working) <= 1 and len(outside.busy) <= 1


def one_executor(world: Stand) -> bool:
    """A root has at most one open cycle, with at most one executor; none writes once its cycle has ended."""
    open_cycles = [cycle for state, cycle in world.all(CYCLE).values() if state not in CYCLE.final]
    executors = [role for c in open_cycles for role in c.roles if not (role.retired or is_reviewer(role.name))]
    return len(open_cycles) <= 1 and len(executors) <= 1 and bool(open_cycles or not world.outside.busy)


def retired_roles_have_stopped(world: Stand) -> bool:
    """No role is writing once it is retired."""
    return not any(role.retired and role.thread_id in world.outside.busy for role in world.get(CYCLE, ID).data.roles)


def accepted_only_if_delivered(world: Stand) -> bool:
    """Every batch that is judged was confirmed delivered, and every packet so confirmed did arrive."""
    judged = (sent for sent in world.get(CYCLE, ID).data.batches if sent.stage is Stage.JUDGED)
    confirmed = (d.packet for state, d in world.all(DELIVERY).values() if state is CONFIRMED_DELIVERED and d.packet)
    return all(delivered(world, sent.message_id) for sent in judged) and all(
        (packet.thread_id, packet.batch_id) in world.outside.arrived for packet in confirmed
    )


def taken_in_order(before: Stand, after: Stand) -> bool:
    """A thread takes no batch that is older than one it has taken."""
    known = before.all(BATCH)
    return all(
        (new.batch_seq or 0) > (old.batch_seq or 0)
        for key, (_, new) in after.all(BATCH).items()
        if key not in known and new.batch_seq
        for _, old in known.values()
        if old.thread_id == new.thread_id
    )


def can_end(world: Stand) -> bool:
    """The cycle is closed or stopped."""
    return world.get(CYCLE, ID).state in CYCLE.final


def can_go_on(world: Stand) -> bool:
    """Without being stopped, the cycle is ready for more work, or closed."""
    return world.get(CYCLE, ID).state in (READY, CLOSED)


def all_settled(world: Stand) -> bool:
    """No batch is open."""
    return not any(map(batches.is_open, world.all(BATCH).values()))


class Trouble(Flag):
    """What may go wrong in a cycle, besides what the network does to messages. Each multiplies the states."""

    SILENCE = auto()
    LOSS = auto()
    SUPERSESSION = auto()
    TAKEOVER = auto()
    REVIEW = auto()
    DEFECT = auto()
    STOP = auto()


def scenarios(bound: int = 1) -> list[Scenario[Any]]:
    """Every trouble at once over `bound` batches, and a few at a time over more."""
    return [
        recipients(bound + 1),
        creates(bound + 2),
        cycle(bound, ~Trouble(0)),
        cycle(bound, ~Trouble.STOP),
        cycle(bound + 1, Trouble.LOSS | Trouble.SUPERSESSION),
        cycle(bound + 1, Trouble.LOSS | Trouble.TAKEOVER | Trouble.STOP),
        cycle(bound + 2, Trouble.REVIEW | Trouble.DEFECT | Trouble.TAKEOVER | Trouble.STOP),
    ]


def recipients(count: int) -> Scenario[Reality]:
    """Two threads share a root, with no cycle over them."""
    addresses = [*(("E1", seq) for seq in range(1, count + 1)), ("E2", 1)]
    common: dict[str, Any] = {"cycle": 1, "return_target": "C", "target_root": PATH, "payload": sim.PAYLOAD}
    packets = [
        seal(Draft(role=role, thread_id=role, batch_id=f"b{seq}", batch_seq=seq, simple=True, **common))
        for role, seq in addresses
    ]

    def moves(world: Stand) -> Iterator[Move]:
        for packet in packets:
            yield from sim.thread_moves(world, packet)
            yield from _recipient_commands(world, packet)
        yield from sim.crashes(world)

    return Scenario(
        name="recipients",
        bounds=f"2 threads on one root, {count + 1} batches",
        start=World(Reality()),
        moves=moves,
        invariants=[no_batch_runs_twice, one_writer],
        step_invariants=[taken_in_order],
        goals=[all_settled],
    )


def _recipient_commands(world: Stand, packet: Packet) -> Iterator[Move]:
    thread, batch = packet.thread_id, packet.batch_id
    successor = batches.Supersede("another", packet.batch_seq + 1)
    yield f"{thread} supersedes {batch}", lambda w: receiving.supersede(w, thread, batch, successor)
    if (thread, batch) in world.outside.arrived:
        for event in (batches.Accept(), batches.Lose("unsure"), batches.Recover(sim.readback(world, thread, batch))):
            label = f"{thread} tries {type(event).__name__} on {batch}"
            yield label, partial(receiving.move, thread_id=thread, batch_id=batch, event=event)


def creates(threads: int) -> Scenario[Reality]:
    """The platform may create nothing, one thread or several, late, whatever it answers; a duplicate may write."""

    def moves(world: Stand) -> Iterator[Move]:
        state, data = world.get(CYCLE, ID)
        yield "a second controller starts", lambda w: len(w.all(CYCLE)) < 2 and starting.start(w, sim.CHARTER, PATH)
        if state in CYCLE.final:
            return
        outside, listing = world.outside, sim.listing(world)
        yield "C records a create", lambda w: staffing.create_role(w, ID, "E1", listing)
        yield "C stops, having read back", lambda w: ending.stop(w, ID, sim.readback(w, *outside.busy))
        yield from sim.crashes(world)
        if data.newcomer is None:
            return
        if len(outside.threads) < threads:
            yield (
                "the platform creates a thread",
                partial(change, threads=(*outside.threads, f"t{len(outside.threads)}")),
            )
        yield "the create fails", lambda w: staffing.create_failed(w, ID, "timeout")
        yield "C reconciles", lambda w: staffing.reconcile(w, ID, listing)
        yield "C reconciles by a cut-off listing", lambda w: staffing.reconcile(w, ID, evolve(listing, complete=False))
        yield "the user allows a new create", lambda w: starting.decide(w, ID, Decision(allow_create=True))
        candidates = world.get(OPERATION, data.newcomer.tag).data.candidates
        for thread in candidates:
            readbacks = {other: sim.readback(world, other) for other in candidates}
            yield f"C chooses {thread}", partial(staffing.choose, id=ID, choice=Choice(thread, readbacks))
            yield f"{thread} is ready", partial(staffing.ready, id=ID, hello=sim.hello(data, "E1", thread))
            if len(candidates) > 1 and not outside.busy:
                yield f"the duplicate {thread} writes", partial(change, busy=frozenset([thread]))

    def no_stray_writer(world: Stand) -> bool:
        """Once an executor is ready, no duplicate of it is writing."""
        executor = world.get(CYCLE, ID).data.executor
        return not (executor and executor.ready and world.outside.busy - {executor.thread_id})

    def create_not_repeated(before: Stand, after: Stand) -> bool:
        """A create is not repeated while a thread that it made exists."""
        return not (before.outside.threads and any(sent.event == Retry.__name__ for sent in after.sent))

    return Scenario(
        name="creates",
        bounds=f"one role, up to {threads} threads, a second controller",
        start=sim.started(),
        moves=moves,
        invariants=[one_executor, no_stray_writer],
        step_invariants=[create_not_repeated],
        goals=[can_end],
    )


def cycle(count: int, troubles: Trouble) -> Scenario[Reality]:
    """A whole cycle. Where it may not be stopped, it must have another way out."""

    def moves(world: Stand) -> Iterator[Move]:
        state, data = world.get(CYCLE, ID)
        for sent in data.batches:
            yield from sim.thread_moves(world, sending.packet_of(world, sent))
        if troubles & (Trouble.SUPERSESSION | Trouble.STOP):
            yield from sim.crashes(world)
        if state not in CYCLE.final:
            yield from _reports(world, data)
            yield from _steps(world, data, count, troubles)
            yield from _mishaps(world, data, troubles)

    return Scenario(
        name=f"cycle with {', '.join(str(trouble.name).lower() for trouble in troubles)}",
        bounds=f"up to {count} of work, review, repair and closeout batches",
        start=sim.started("E1"),
        moves=moves,
        invariants=[
            no_batch_runs_twice,
            one_writer,
            one_executor,
            retired_roles_have_stopped,
            accepted_only_if_delivered,
        ],
        goals=[can_end if Trouble.STOP in troubles else can_go_on],
    )


def _reports(world: Stand, data: Cycle) -> Iterator[Move]:
    """What the controller may hear of its batches, old ones included."""
    for sent in data.batches:
        address = (sent.thread_id, sent.batch_id)
        kinds = {
            Reply.BATCH_RECEIVED: address in world.outside.arrived,
            Reply.RESULT_READY: address in world.outside.finished,
            Reply.BATCH_SUPERSEDED: sent.stage is Stage.WITHDRAWING,
        }
        for kind in filter(kinds.get, kinds):
            message = Push(sent.thread_id, kind, sent.batch_id, sent.payload_digest, sim.RESULT)
            yield f"C hears {kind.value} for {sent.batch_id}", partial(sending.push, id=ID, message=message)


def _steps(world: Stand, data: Cycle, count: int, troubles: Trouble) -> Iterator[Move]:
    state = world.get(CYCLE, ID).state
    if state in (READY, ADJUDICATING) and len(data.batches) < count:
        for name, needs in (("E1", Trouble(0)), ("E2", Trouble.TAKEOVER), ("R1", Trouble.REVIEW)):
            if data.role(name):
                order = Order(sim.REPAIR if data.defects else sim.PAYLOAD, role=name, simple=True)
                yield f"C sends {name} a batch", partial(sending.send, id=ID, order=order)
            elif needs in troubles and data.batches:
                yield f"C creates {name}", partial(sim.staff, name=name)
        yield "C sends the closeout", lambda w: ending.close(w, ID)
    if state is ADJUDICATING:
        yield "C judges it good", lambda w: sending.judge(w, ID, sim.GOOD)
        if Trouble.DEFECT in troubles:
            yield "C finds a defect", lambda w: sending.judge(w, ID, sim.BAD)
    if state is CLOSING:
        yield "C reads back the closeout", lambda w: ending.finish(w, ID, Closure(_writer(w), writer_closed=True))
    if state is BLOCKED and data.open:
        last = data.open[-1]
        yield "C recovers", lambda w: sending.recover(w, ID, sim.readback(w, last.thread_id, last.batch_id))
    if state is BLOCKED and data.asked:
        yield "the user waives the defects", lambda w: starting.decide(w, ID, Decision(waive=True))


def _mishaps(world: Stand, data: Cycle, troubles: Trouble) -> Iterator[Move]:
    last = data.open[-1] if data.open else None
    if last and Trouble.SILENCE in troubles and last.stage is Stage.OUT and not delivered(world, last.message_id):
        for seen in (SignKind.CALL_SUCCEEDED, SignKind.ABSENT, SignKind.PLATFORM_FAILURE):
            yield f"C reports {seen}", partial(sending.note_delivery, id=ID, sign=Sign(seen, last.message_id))
        yield "C resends", lambda w: sending.resend(w, ID, Resend(unique_recipient=True, deduplicates=True))
    if last and Trouble.LOSS in troubles and last.stage is Stage.OUT:
        yield f"C loses track of {last.batch_id}", lambda w: sending.lose(w, ID, "silence")
    if last and Trouble.SUPERSESSION in troubles:
        yield f"C supersedes {last.batch_id}", lambda w: sending.supersede(w, ID, "changed")
    if Trouble.TAKEOVER in troubles and data.executor and data.executor.name == "E1":
        yield "C retires E1", lambda w: staffing.retire(w, ID, "E1", _writer(w))
    if Trouble.STOP in troubles:
        yield "C stops", lambda w: ending.stop(w, ID, _writer(w))


def _writer(world: Stand) -> Readback:
    executor = world.get(CYCLE, ID).data.executor
    return sim.readback(world, executor.name if executor else "")
