"""The controller's commands for its roles. Each create is recorded before the platform is asked for it."""

from collections.abc import Iterator

from attrs import evolve

from statemachines.cer.commands import sending
from statemachines.cer.commands.blocking import awake, open_cycle, settle
from statemachines.cer.commands.receiving import has_served
from statemachines.cer.cycle.events import Discharge, Enlist, Hello, Place
from statemachines.cer.cycle.model import FILE, Cycle, Role, Stage
from statemachines.cer.cycle.table import CYCLE
from statemachines.cer.documents.listing import Listing
from statemachines.cer.documents.packet import is_reviewer
from statemachines.cer.machines import operation as operations
from statemachines.cer.machines.batch import Readback
from statemachines.cer.machines.operation import OPERATION, Choice, Operation
from statemachines.cer.machines.root import ROOT, Appoint, Dismiss
from statemachines.cer.machines.thread import THREAD, Binding, Retire, Thread
from statemachines.kernel.errors import Blank, Reason, Refused, require
from statemachines.kernel.ledger import Ledger, not_found


def create_role(ledger: Ledger, id: str, name: str, listing: Listing) -> None:
    cycle = awake(ledger, id)
    require(listed_first(ledger, cycle, name, listing))
    if role := cycle.newcomer:
        ledger.send(OPERATION, role.tag, operations.Retry(ledger.get(OPERATION, role.tag).data.found_in(listing)))
        return
    role = Role(name, tag=f"cer-{id}-{name}-{len(cycle.roles) + 1}")
    ledger.send(CYCLE, id, Enlist(role))
    operation = Operation(role.tag, cycle.title(name), cycle.target_root)
    ledger.create(OPERATION, role.tag, evolve(operation, earlier=operation.found_in(listing)))


def listed_first(ledger: Ledger, cycle: Cycle, name: str, listing: Listing) -> Iterator[Reason]:
    """A thread is created only with a complete list of the existing ones, and with no earlier attempt unsettled."""
    if listing.gap:
        yield Reason("reconcile-first", listing.gap, "list every participating host, through every page")
    role = cycle.newcomer
    if role and not (role.name == name and ledger.get(OPERATION, role.tag).state is operations.BLOCKED):
        yield Reason.mended_by("reconcile-first", f"{role.name} is still being created", cycle.command("status"))


def created(ledger: Ledger, id: str, thread_id: str) -> None:
    """The platform's receipt names the new thread."""
    cycle = open_cycle(ledger, id).data
    if (role := newcomer(cycle)).thread_id == thread_id:
        return
    if served := ledger.find(THREAD, thread_id):
        raise Refused(has_served(served.data.binding))
    if thread_id == cycle.controller:
        raise Refused(has_served(Binding(cycle.number, "C", thread_id, cycle.target_root)))
    if ledger.get(OPERATION, role.tag).state in (operations.OUTCOME_UNKNOWN, operations.BLOCKED, operations.DUPLICATE):
        awake(ledger, id)  # says what must be settled first
    ledger.send(OPERATION, role.tag, operations.Identify(thread_id))
    ledger.send(CYCLE, id, Place(thread_id))


def create_failed(ledger: Ledger, id: str, reason: str) -> None:
    _operate(ledger, id, operations.Fail(reason))


def reconcile(ledger: Ledger, id: str, listing: Listing) -> None:
    operation = ledger.get(OPERATION, newcomer(open_cycle(ledger, id).data).tag).data
    _operate(ledger, id, operations.Reconcile(operation.found_in(listing), complete=listing.gap is None))


def choose(ledger: Ledger, id: str, choice: Choice) -> None:
    _operate(ledger, id, choice)


def ready(ledger: Ledger, id: str, hello: Hello) -> None:
    """Qualify the new role. For a thread that reconciliation found, this also confirms the create."""
    cycle = open_cycle(ledger, id).data
    if any(r.ready and not r.retired and (r.name, r.thread_id) == (hello.role, hello.thread_id) for r in cycle.roles):
        return
    if cycle.newcomer and ledger.get(OPERATION, cycle.newcomer.tag).data.candidates == (hello.thread_id,):
        created(ledger, id, hello.thread_id)
    ledger.send(CYCLE, id, hello)
    binding = Binding(cycle.number, hello.role, hello.thread_id, cycle.target_root)
    ledger.create(THREAD, hello.thread_id, Thread(binding, id))
    if not is_reviewer(hello.role):
        ledger.send(ROOT, cycle.target_root, Appoint(hello.thread_id))


def retire(ledger: Ledger, id: str, name: str, readback: Readback) -> None:
    """End a role that is proven stopped for good. A batch that it has not finished is withdrawn."""
    cycle = open_cycle(ledger, id).data
    if (role := cycle.role(name)) is None:
        raise not_found("role", f"{name} in cycle {id}")
    if role.retired:
        return
    if role.thread_id is None:
        raise Refused(_unidentified(cycle, role, ledger.get(OPERATION, role.tag).data.candidates))
    ledger.send(CYCLE, id, Discharge(name, readback))
    for sent in cycle.open:
        if sent.role == name and sent.stage is not Stage.REPORTED:
            sending.abandon(ledger, id, sent, readback)
    if role.ready:
        ledger.send(THREAD, role.thread_id, Retire())
    if not is_reviewer(name):
        ledger.send(ROOT, cycle.target_root, Dismiss())
    settle(ledger, id)


def newcomer(cycle: Cycle) -> Role:
    if cycle.newcomer is None:
        raise Refused(_no_newcomer(cycle))
    return cycle.newcomer


def _no_newcomer(cycle: Cycle) -> Reason:
    """`cycle create` is run before anything is reported about the new thread."""
    create = cycle.command("create", "--role", Blank("ROLE"), "--listing", FILE)
    return Reason.mended_by("reconcile-first", "no role is being created", create)


def _unidentified(cycle: Cycle, role: Role, candidates: tuple[str, ...]) -> Reason:
    """It is known which thread has a role before that role is retired."""
    step = ("created", "--thread", *candidates) if len(candidates) == 1 else ("reconcile", "--listing", FILE)
    return Reason.mended_by("reconcile-first", f"it is not known which thread is {role.name}", cycle.command(*step))


def _operate(ledger: Ledger, id: str, event: operations.OperationEvent) -> None:
    ledger.send(OPERATION, newcomer(open_cycle(ledger, id).data).tag, event)
    settle(ledger, id)
