"""Decisions from outside the team of agents: external review and the Product Owner's acceptance."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from statemachines.kernel import codec, documents
from statemachines.kernel.errors import InvalidInput, Reason, Refused, require
from statemachines.kernel.ledger import already_exists
from statemachines.operations.context import Context
from statemachines.operations.declaration import Document
from statemachines.operations.tasks import changes
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.opened import EVIDENCE, OpenedTask, nonce
from statemachines.operations.tasks.opening import commit, open_task
from statemachines.operations.tasks.reading import view_of
from statemachines.operations.tasks.views import Packet, TaskView
from statemachines.tasks import events
from statemachines.tasks.advice import task_command
from statemachines.tasks.commands import stepping
from statemachines.tasks.documents.decisions import Decision, GateDecision, Receipt
from statemachines.tasks.documents.payloads import AcceptancePayload
from statemachines.tasks.facts import Evidence
from statemachines.tasks.task import gates
from statemachines.workspace import evidence
from statemachines.workspace.paths import inside


def export_external(context: Context, id: str, out: str | os.PathLike[str] | None) -> Packet:
    state, opened = open_task(context, id)
    task, contract, facts, root = opened.task, opened.task.contract, facts_of(opened), context.workspace.root
    require(gates.unmet(gates.CONTRACT_HOLDS, task, facts))
    about = {"schemaVersion": 1, "taskId": id, "contractHash": contract.hash, "snapshot": task.subject(facts)}
    blanks = dict.fromkeys(["id", "actor", "verdict", "reviewedAt", "source"], "")
    packet = {
        **about,
        "intake": contract.intake,
        "baseCommit": task.place.base_commit,
        "changedFiles": changes.files_in(opened, changes.change_of(state, opened, facts.snapshot)),
        "flags": task.flags,
        "evidence": tuple(task.relied_on(facts.snapshot)),
        "review": task.review.assessment if task.review else None,
        "receipt": {**about, **blanks, "findings": []},
    }
    path = root / (out or f"{EVIDENCE}/external/requests/{id}-{nonce()}.json")
    try:
        evidence.write(path, codec.pretty(documents.dump(packet)) + "\n", overwrite=False)
    except FileExistsError:
        raise already_exists("the packet", str(path)) from None
    moved = opened.snapshot() != facts.snapshot
    notes = (f"{path.name} lies among the source and changes it. Move it out before going on.",) if moved else ()
    sha256 = evidence.sha256_of(Path(os.path.realpath(path.parent)), path.name) or ""
    return Packet(inside(root, path) or str(path), sha256, id, contract.hash, task.subject(facts), notes)


def import_external(context: Context, id: str, receipt: Receipt | Document) -> TaskView:
    _, opened = open_task(context, id)
    given = _well_formed(id, receipt)
    event = events.ImportReceipt(facts_of(opened, since=[given.snapshot]), given)
    commit(context, lambda ledger: stepping.send(ledger, id, event))
    return view_of(context, id)


def decide(
    context: Context, id: str, verdict: Literal["ACCEPTED", "REJECTED"], statement: str, seen: str | None = None
) -> None:
    """`seen` is the start of the hash of the work that the person judged. By default, that is the work as it stands."""
    _, opened = open_task(context, id)
    contract, facts = opened.task.contract, facts_of(opened)
    subject = opened.task.subject(facts)
    decision = Decision(
        task_id=id,
        contract_hash=contract.hash,
        snapshot=seen if seen and not subject.startswith(seen) else subject,
        actor="Product Owner",
        decision=verdict,
        decided_at=datetime.now(UTC).isoformat(timespec="seconds"),
        statement=statement,
        reference=statement,
        manual_gates=tuple(GateDecision(gate, verdict, statement) for gate in contract.intake.gates_for_owner),
    )
    commit(context, lambda ledger: stepping.send(ledger, id, events.Accept(facts, decision)))


def record_acceptance(context: Context, opened: OpenedTask, given: Document) -> None:
    """`given` is the decision, or a reference to its file."""
    cited: tuple[Evidence, ...] = ()
    source = "evidence"
    if isinstance(given, dict) and "evidence" in given and "decision" not in given:
        cited = opened.adopt([documents.load(AcceptancePayload, given, source).evidence])
        require(gates.intact(cited, facts_of(opened, cited=cited)))
        file, source = opened.locate(cited[0].path), cited[0].path
        given = documents.parse(evidence.read(file.parent, file) or b"", source)
    decision = documents.load(Decision, given, source)
    references = (decision.reference, *(gate.reference for gate in decision.manual_gates))
    hashed = (ref for ref in references if isinstance(ref, dict) and "sha256" in ref)
    cited += opened.adopt(documents.load(Evidence, ref, f"{source}: reference") for ref in hashed)
    event = events.Accept(facts_of(opened, cited=cited, since=[decision.snapshot]), decision, cited)
    commit(context, lambda ledger: stepping.send(ledger, opened.task.id, event))


def _well_formed(id: str, receipt: Receipt | Document) -> Receipt:
    """An outside reviewer's receipt has the right format."""
    try:
        return documents.load(Receipt, receipt, "receipt")
    except InvalidInput as error:
        way = "fill in the receipt of a packet:", task_command(id, "export-external")
        raise Refused(
            *(Reason.mended_by("receipt-invalid", reason.message, *way) for reason in error.reasons)
        ) from None
