"""Decisions from outside the team of agents: external review and the Product Owner's acceptance."""

import os
from pathlib import Path

from statemachines.kernel import codec, documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import InvalidInput, Reason, Refused, require
from statemachines.kernel.ledger import already_exists
from statemachines.operations.tasks import changes
from statemachines.operations.tasks.opened import EVIDENCE, OpenedTask, nonce
from statemachines.operations.tasks.reading import Document, Reading
from statemachines.operations.tasks.views import Packet, TaskView
from statemachines.tasks import events
from statemachines.tasks.advice import task_command
from statemachines.tasks.commands import stepping
from statemachines.tasks.documents.decisions import Decision, GateDecision, Receipt
from statemachines.tasks.task import gates
from statemachines.workspace import evidence
from statemachines.workspace.paths import inside


class Outside(Reading):
    def export_external(self, id: str, out: str | os.PathLike[str] | None = None) -> Packet:
        """Write what an external reviewer needs, with a receipt to fill in. A packet is never overwritten."""
        state, opened = self._open(id)
        task, contract, facts, root = opened.task, opened.task.contract, opened.facts(), self._project.workspace.root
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

    def import_external(self, id: str, receipt: Receipt | Document) -> TaskView:
        """For an operator: take in an external reviewer's receipt."""
        _, opened = self._open(id)
        given = _well_formed(id, receipt)
        event = events.ImportReceipt(opened.facts(since=[given.snapshot]), given)
        self._commit(lambda ledger: stepping.send(ledger, id, event))
        return self._view(id)

    def accept(self, id: str, statement: str) -> TaskView:
        """For the Product Owner: accept the work as it stands, and each manual gate."""
        from datetime import UTC, datetime

        documents.load(Text, statement, "statement")
        _, opened = self._open(id)
        contract, facts = opened.task.contract, opened.facts()
        decision = Decision(
            task_id=id,
            contract_hash=contract.hash,
            snapshot=opened.task.subject(facts),
            actor="Product Owner",
            decision="ACCEPTED",
            decided_at=datetime.now(UTC).isoformat(timespec="seconds"),
            statement=statement,
            reference=statement,
            manual_gates=tuple(GateDecision(gate, "ACCEPTED", statement) for gate in contract.intake.gates_for_owner),
        )
        self._commit(lambda ledger: stepping.send(ledger, id, events.Accept(facts, decision)))
        return self._view(id)

    def _record_acceptance(self, opened: OpenedTask, given: Document) -> None:
        """`given` is the decision, or a reference to its file."""
        from statemachines.tasks.documents.payloads import AcceptancePayload
        from statemachines.tasks.facts import Evidence

        cited: tuple[Evidence, ...] = ()
        source = "evidence"
        if isinstance(given, dict) and "evidence" in given and "decision" not in given:
            cited = opened.adopt([documents.load(AcceptancePayload, given, source).evidence])
            require(gates.intact(cited, opened.facts(cited=cited)))
            file, source = opened.locate(cited[0].path), cited[0].path
            given = documents.parse(evidence.read(file.parent, file) or b"", source)
        decision = documents.load(Decision, given, source)
        references = (decision.reference, *(gate.reference for gate in decision.manual_gates))
        hashed = (ref for ref in references if isinstance(ref, dict) and "sha256" in ref)
        cited += opened.adopt(documents.load(Evidence, ref, f"{source}: reference") for ref in hashed)
        event = events.Accept(opened.facts(cited=cited, since=[decision.snapshot]), decision, cited)
        self._commit(lambda ledger: stepping.send(ledger, opened.task.id, event))


def _well_formed(id: str, receipt: Receipt | Document) -> Receipt:
    """An external receipt is well formed, new, and for this task, contract and snapshot."""
    try:
        return documents.load(Receipt, receipt, "receipt")
    except InvalidInput as error:
        fix = f"fill in the receipt of a packet: {task_command(id, 'export-external')}"
        raise Refused(*(Reason("receipt-invalid", reason.message, fix) for reason in error.reasons)) from None
