"""What external reviewers and the Product Owner decide, in the closed vocabularies that they write it in."""

from typing import Any, Literal

from attrs import frozen

from statemachines.evidence.review import Finding, Verdict
from statemachines.kernel.documents import Text


@frozen(kw_only=True)
class Receipt:
    """An external reviewer's decision."""

    schema_version: Literal[1]
    id: Text
    task_id: Text
    contract_hash: Text
    snapshot: Text
    actor: Text
    verdict: Verdict
    findings: tuple[Finding, ...]
    reviewed_at: Text
    source: Text
    supersedes: tuple[Text, ...] = ()
    supersession_reason: Text | None = None

    @property
    def passes(self) -> bool:
        return self.verdict is Verdict.PASS and not any(finding.blocks for finding in self.findings)


@frozen
class GateDecision:
    id: Text
    decision: Literal["ACCEPTED", "REJECTED"]
    reference: Any


@frozen(kw_only=True)
class Decision:
    """The Product Owner's decision."""

    task_id: Text
    contract_hash: Text
    snapshot: Text
    actor: Text
    decision: Literal["ACCEPTED", "REJECTED"]
    decided_at: Text
    statement: Text
    reference: Any
    manual_gates: tuple[GateDecision, ...] = ()
    schema_version: Literal[1] = 1

    @property
    def rejects(self) -> bool:
        return "REJECTED" in (self.decision, *(gate.decision for gate in self.manual_gates))
