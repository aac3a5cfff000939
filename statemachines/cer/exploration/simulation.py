"""The world around an explored cycle: what threads really do, which the journal only hears about."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from attrs import evolve

from statemachines.cer.commands import receiving, staffing, starting
from statemachines.cer.cycle.events import Hello
from statemachines.cer.cycle.model import Cycle
from statemachines.cer.cycle.table import CYCLE
from statemachines.cer.documents.disposition import AcceptedAs, AuthorityEffect, Disposition, ProgressEffect, Verdicts
from statemachines.cer.documents.listing import Listed, Listing
from statemachines.cer.documents.packet import Packet, is_reviewer
from statemachines.cer.documents.preflight import Anchor, Charter, Item, Mark, Preflight
from statemachines.cer.machines import batch as batches
from statemachines.cer.machines.batch import BATCH, Readback, Workspace, Writer, batch_key
from statemachines.kernel import explorer
from statemachines.kernel.world import World

Address: TypeAlias = tuple[str, str]
"""A thread and one of its batches."""


class Reality(NamedTuple):
    arrived: frozenset[Address] = frozenset()
    working: frozenset[Address] = frozenset()
    wrote: frozenset[Address] = frozenset()
    finished: frozenset[Address] = frozenset()
    busy: frozenset[str] = frozenset()
    """The threads that can write now."""
    ran_twice: bool = False
    threads: tuple[str, ...] = ()


Stand: TypeAlias = World[Reality]
Move: TypeAlias = explorer.Move[Reality]

ID, PATH = "01", "/project"
RESULT = {"summary": "done"}
PAYLOAD: dict[str, Any] = {
    **dict.fromkeys(["objective", "candidateIdentity", "candidateManifest", "deliveryEvidence", "takeover"], "given"),
    **{key: ["given"] for key in ("allowedScope", "acceptance", "stopConditions")},
    "input": {"source": "clean_baseline"},
}
REPAIR = {**PAYLOAD, "purpose": "repair"}
GOOD = Disposition(
    accepted_as=AcceptedAs.WORKING_CANDIDATE,
    authority_effect=AuthorityEffect.NONE,
    progress_effect=ProgressEffect.NONE,
    verdicts=Verdicts(),
)
BAD = evolve(GOOD, acceptance_blockers=("a test fails",))
_KNOWN = Item(Mark.CONFIRMED, "given", "the user")
_PREFLIGHT = Preflight(_KNOWN, _KNOWN, _KNOWN, _KNOWN, _KNOWN)
CHARTER = Charter(
    name="explored",
    controller="C",
    listing=Listing(complete=True),
    anchor=Anchor("done"),
    preflight=_PREFLIGHT,
    repair_budget=1,
)


def started(*roles: str) -> Stand:
    world = World(Reality())
    starting.start(world, CHARTER, PATH)
    for name in roles:
        staff(world, name)
    return world


def staff(world: Stand, name: str) -> None:
    """Create a role without mishap. Its thread has its name."""
    staffing.create_role(world, ID, name, CHARTER.listing)
    staffing.created(world, ID, name)
    staffing.ready(world, ID, hello(world.get(CYCLE, ID).data, name, name))


def hello(cycle: Cycle, name: str, thread: str) -> Hello:
    return Hello(thread, name, PATH, cycle.controller, cycle.title(name), zero_write=True)


def listing(world: Stand) -> Listing:
    title = world.get(CYCLE, ID).data.title("E1")
    return Listing(True, tuple(Listed(thread, PATH, title) for thread in world.outside.threads))


def readback(world: Stand, thread: str = "", batch: str = "") -> Readback:
    outside = world.outside
    running = thread in outside.busy
    changed = (thread, batch) in outside.wrote if batch else running
    return Readback(
        Writer.RUNNING if running else Writer.STOPPED,
        Workspace.CHANGED if changed else Workspace.UNCHANGED,
        "seen",
        RESULT if (thread, batch) in outside.finished else None,
    )


def change(world: Stand, **facts: Any) -> None:
    if (changed := world.outside._replace(**facts)) != world.outside:
        world.outside = changed


def thread_moves(world: Stand, packet: Packet) -> Iterator[Move]:
    """A thread tries to start whatever has reached it, as often as it likes. Only the rules hold it back."""
    address = thread, batch = packet.thread_id, packet.batch_id
    yield f"{batch} reaches {thread}", partial(_arrive, packet=packet)
    if address in world.outside.arrived:
        yield f"{thread} starts {batch}", partial(_start, address=address)
        if world.get(BATCH, batch_key(*address)).state is batches.IN_PROGRESS:
            yield f"{thread} finishes {batch}", partial(_finish, address=address)
        if address in world.outside.working:
            yield f"{thread} finishes {batch}, but does not record it", partial(_leave_result, address=address)


def crashes(world: Stand) -> Iterator[Move]:
    for thread in sorted(world.outside.busy):
        working = frozenset(address for address in world.outside.working if address[0] != thread)
        yield f"{thread} crashes or is stopped", partial(change, working=working, busy=world.outside.busy - {thread})


def _arrive(world: Stand, packet: Packet) -> None:
    receiving.receive(world, packet)
    change(world, arrived=world.outside.arrived | {(packet.thread_id, packet.batch_id)})


def _start(world: Stand, address: Address) -> None:
    receiving.move(world, *address, batches.Start())
    if not is_reviewer(address[0]):
        was = world.outside
        ran_twice = was.ran_twice or address in was.wrote
        busy = was.busy | {address[0]}
        change(world, working=was.working | {address}, wrote=was.wrote | {address}, busy=busy, ran_twice=ran_twice)


def _finish(world: Stand, address: Address) -> None:
    receiving.move(world, *address, batches.Ready(RESULT))
    _leave_result(world, address)


def _leave_result(world: Stand, address: Address) -> None:
    was = world.outside
    change(world, working=was.working - {address}, finished=was.finished | {address}, busy=was.busy - {address[0]})
