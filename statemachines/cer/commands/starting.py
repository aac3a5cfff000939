"""The controller's commands that begin a cycle, and those that bring in the user."""

from collections.abc import Iterator

from attrs import evolve

from statemachines.cer.commands.blocking import open_cycle, settle
from statemachines.cer.commands.receiving import has_served
from statemachines.cer.commands.staffing import newcomer
from statemachines.cer.cycle.events import Ask, Decision, Read, Resume
from statemachines.cer.cycle.model import Cycle
from statemachines.cer.cycle.outlook import handover
from statemachines.cer.cycle.table import CYCLE
from statemachines.cer.documents import routing
from statemachines.cer.documents.disposition import Checkpoint
from statemachines.cer.documents.listing import label
from statemachines.cer.documents.preflight import Charter
from statemachines.cer.documents.routing import Facts, Route, Routing
from statemachines.cer.machines.operation import OPERATION, Allow
from statemachines.cer.machines.root import ROOT, Control, root_at
from statemachines.cer.machines.thread import THREAD
from statemachines.kernel.errors import InvalidInput, Reason, require
from statemachines.kernel.ledger import Ledger, Reader


def route(reader: Reader, root: str, facts: Facts) -> Routing:
    """What the root's open cycle has left unsettled outweighs what the caller declares."""
    place = reader.find(ROOT, root)
    if place is None or place.data.cycle_id is None:
        return routing.route(facts)
    cycle = reader.get(CYCLE, place.data.cycle_id).data
    if cycle.open or cycle.contradictions or cycle.persistence_owed_by:
        facts = evolve(
            facts,
            current=Route.CER,
            open_batch=facts.open_batch or bool(cycle.open),
            truth_conflict=facts.truth_conflict or bool(cycle.contradictions),
            results_persisted=facts.results_persisted and not cycle.persistence_owed_by,
        )
    chosen = routing.route(facts)
    steps_down = facts.current is Route.CER and chosen.route in (Route.ORDINARY, Route.GOAL)
    return evolve(chosen, checkpoint=handover(cycle, chosen)) if steps_down and cycle.batches else chosen


def start(ledger: Ledger, charter: Charter, root: str) -> str:
    """Give the new cycle's id. A gap in the preflight leaves it BLOCKED, with questions for the user."""
    number = max(charter.listing.highest_cycle(root), int(root_at(ledger, root).data.last_cycle_id or 0)) + 1
    while ledger.find(CYCLE, label(number)):  # another root that shares the journal has it
        number += 1
    refused = ROOT.why_not(ledger.get(ROOT, root), Control(label(number)))
    if unfit := [*sole_controller(ledger, charter, root), *_fresh_controller(ledger, charter.controller)]:
        require([*refused, *unfit])
    ledger.send(ROOT, root, Control(label(number)))
    cycle = Cycle(
        number=number,
        name=charter.name,
        controller=charter.controller,
        target_root=root,
        anchor=charter.anchor,
        preflight=charter.preflight,
        multi_batch=charter.multi_batch,
        high_risk=charter.high_risk,
        repair_budget=charter.repair_budget,
    )
    ledger.create(CYCLE, cycle.id, cycle)
    settle(ledger, cycle.id)
    return cycle.id


def sole_controller(reader: Reader, charter: Charter, root: str) -> Iterator[Reason]:
    """A complete list of threads shows no other controller for this folder, and a remote controller was accepted."""
    if gap := charter.listing.gap:
        yield Reason("controller-not-unique", gap, "list every participating host, through every page")
    for thread in charter.listing.at(root):
        ours = reader.find(CYCLE, label(thread.cycle)) if thread.controls else None  # then the journal knows better
        known = ours is not None and (ours.data.controller, ours.data.target_root) == (thread.thread_id, root)
        if thread.controls and thread.thread_id != charter.controller and not known:
            fix = "carry on there, or read back that it has closed or handed off, and list it as closed"
            yield Reason("controller-not-unique", f"{thread.thread_id} ({thread.title}) controls this root", fix)
    if charter.remote and not (charter.remote.c_ready.strip() and charter.remote.c_accepted.strip()):
        fix = "push C_READY, wait for C_ACCEPTED, and give both message ids"
        yield Reason("controller-not-unique", "the remote controller has not been accepted", fix)


def _fresh_controller(reader: Reader, thread_id: str) -> Iterator[Reason]:
    if served := reader.find(THREAD, thread_id):
        yield has_served(served.data.binding)


def decide(ledger: Ledger, id: str, decision: Decision) -> None:
    """Words do not settle a question that has options of its own. It is refused with those."""
    aimed = [each for each in open_cycle(ledger, id).data.questions if decision.question in (None, each.id)]
    require(question.reason for question in aimed[: len(decision.answers)] if question.reason)
    resolve(ledger, id, decision)


def resolve(ledger: Ledger, id: str, decision: Decision) -> None:
    cycle = open_cycle(ledger, id).data
    if len(decision.answers) > (asked := 1 if decision.question else len(cycle.questions)):
        raise InvalidInput.of(f"answers: there are {len(decision.answers)}, for {asked} open questions")
    if decision.allow_create:
        ledger.send(OPERATION, newcomer(cycle).tag, Allow())
    tell(ledger, id, decision)


def tell(ledger: Ledger, id: str, event: Ask | Checkpoint | Decision | Read | Resume) -> None:
    """Record something that concerns the cycle alone."""
    open_cycle(ledger, id)
    ledger.send(CYCLE, id, event)
    settle(ledger, id)
