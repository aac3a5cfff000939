"""What `explore cer` walks: the real commands, among threads that crash and messages that go astray.

A message that was sent may arrive at any later moment, any number of times, or never. The controller keeps nothing
outside the journal, so its crash is a gap between two moves. Readbacks are truthful, but may find a writer running.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from attrs import evolve

from statemachines.cer import batch as batches
from statemachines.cer import ending, receiving, sending, staffing, starting
from statemachines.cer import simulation as sim
from statemachines.cer.batch import BATCH
from statemachines.cer.cycle import ADJUDICATING, BLOCKED, CLOSED, CLOSING, CYCLE, PARKED, READY
from statemachines.cer.delivery import CONFIRMED_DELIVERED, DELIVERY, Resend, Sign, SignKind
from statemachines.cer.operation import OPERATION, Choice
from statemachines.cer.packet import Draft, Packet, is_reviewer, seal
from statemachines.cer.receiving import Reply
from statemachines.cer.record import Closure, Cycle, Decision, Stage
from statemachines.cer.sending import Order, Push
from statemachines.cer.simulation import ID, PATH, Move, Reality, Stand, change
from statemachines.cer.steering import delivered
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


class Limits(NamedTuple):
    batches: int
    roles: tuple[str, ...]
    may_stop: bool


def scenarios(bound: int = 1) -> list[Scenario[Any]]:
    return [
        recipients(bound + 1),
        creates(bound + 1),
        cycle(Limits(bound + 1, ("E1", "E2"), may_stop=True)),
        cycle(Limits(bound + 1, ("E1", "R1"), may_stop=False)),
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
    """The platform may create nothing, one thread or several, whatever it answers; a duplicate may be writing."""

    def moves(world: Stand) -> Iterator[Move]:
        state, data = world.get(CYCLE, ID)
        yield "a second controller starts", lambda w: len(w.all(CYCLE)) < 2 and starting.start(w, sim.CHARTER, PATH)
        if state in CYCLE.final:
            return
        outside, listing = world.outside, sim.listing(world)
        yield "C records a create", lambda w: (staffing.create_role(w, ID, "E1", listing), change(w, creating=True))
        yield "C stops, having read back", lambda w: ending.stop(w, ID, sim.readback(w, *outside.busy))
        yield from sim.crashes(world)
        if data.newcomer is None:
            return
        if outside.creating and len(outside.threads) < threads + 1:
            yield (
                "the platform creates a thread",
                partial(change, threads=(*outside.threads, f"t{len(outside.threads)}")),
            )
        yield "the create fails", lambda w: (staffing.create_failed(w, ID, "timeout"), change(w, creating=False))
        yield "C reconciles", lambda w: (staffing.reconcile(w, ID, listing), change(w, creating=False))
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
        return not (after.outside.creating and not before.outside.creating and before.outside.threads)

    return Scenario(
        name="creates",
        bounds=f"one role, up to {threads + 1} threads, a second controller",
        start=sim.started(),
        moves=moves,
        invariants=[one_executor, no_stray_writer],
        step_invariants=[create_not_repeated],
        goals=[can_end],
    )


def cycle(limits: Limits) -> Scenario[Reality]:
    """A whole cycle. Without `may_stop`, stopping does not count as a way out."""

    def moves(world: Stand) -> Iterator[Move]:
        state, data = world.get(CYCLE, ID)
        for sent in data.batches:
            yield from sim.thread_moves(world, sending.packet_of(world, sent))
        yield from sim.crashes(world)
        if state not in CYCLE.final:
            yield from _reports(world, data)
            yield from _steps(world, data, limits)

    return Scenario(
        name=f"cycle with {' and '.join(limits.roles)}",
        bounds=f"{limits.batches} batches, a repair or closeout among them" + ("" if limits.may_stop else "; no stop"),
        start=sim.started("E1"),
        moves=moves,
        invariants=[no_batch_runs_twice, one_writer, one_executor, accepted_only_if_delivered],
        goals=[can_end if limits.may_stop else can_go_on],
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
    if data.open and data.open[-1].stage is Stage.OUT and not delivered(world, data.open[-1].message_id):
        for seen in (SignKind.CALL_SUCCEEDED, SignKind.ABSENT):
            yield f"C reports {seen}", partial(sending.note_delivery, id=ID, sign=Sign(seen, data.open[-1].message_id))
        if len(data.batches) == 1:  # one message's resend stands for all
            yield "C resends", lambda w: sending.resend(w, ID, Resend(unique_recipient=True, deduplicates=True))


def _steps(world: Stand, data: Cycle, limits: Limits) -> Iterator[Move]:
    state, executor = world.get(CYCLE, ID).state, data.executor
    writer = sim.readback(world, executor.name if executor else "")
    if state in (READY, ADJUDICATING) and len(data.batches) < limits.batches:
        for name in limits.roles:
            if data.role(name) is None:
                yield f"C creates {name}", partial(sim.staff, name=name)
            else:
                order = Order(sim.REPAIR if data.defects else sim.PAYLOAD, role=name, simple=True)
                yield f"C sends {name} a batch", partial(sending.send, id=ID, order=order)
        yield "C sends the closeout", lambda w: ending.close(w, ID)
    if state is ADJUDICATING:
        yield "C judges it good", lambda w: sending.judge(w, ID, sim.GOOD)
        yield "C finds a defect", lambda w: sending.judge(w, ID, sim.BAD)
    if state is CLOSING:
        yield "C reads back the closeout", lambda w: ending.finish(w, ID, Closure(writer, writer_closed=True))
    if state in (PARKED, CLOSING):
        yield "C loses track", lambda w: sending.lose(w, ID, "silence")
    if data.open:
        last = data.open[-1]
        yield f"C supersedes {last.batch_id}", lambda w: sending.supersede(w, ID, "changed")
        if state is BLOCKED:
            yield "C recovers", lambda w: sending.recover(w, ID, sim.readback(w, last.thread_id, last.batch_id))
    if data.questions:
        yield "the user waives the defects", lambda w: starting.decide(w, ID, Decision(waive=True))
    if "E2" in limits.roles and executor and executor.name == "E1":
        yield "C retires E1", lambda w: staffing.retire(w, ID, "E1", writer)
    if limits.may_stop:
        yield "C stops", lambda w: ending.stop(w, ID, writer)
