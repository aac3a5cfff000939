"""What reviewers and the Product Owner decide, in the closed vocabularies that they write it in."""

from enum import StrEnum
from typing import Any, Literal

from attrs import frozen

from statemachines.kernel.documents import Text


class Verdict(StrEnum):
    PASS = "PASS"
    CHANGES_REQUIRED = "CHANGES_REQUIRED"
    BLOCKED = "BLOCKED"


@frozen
class Finding:
    severity: Literal["BLOCKER", "HIGH", "MEDIUM", "LOW", "INFO"]
    status: Literal["OPEN", "RESOLVED", "ACCEPTED"]
    description: Text
    id: str | None = None
    file: str | None = None
    line: int | None = None
    acceptance_impact: Any = None

    @property
    def blocks(self) -> bool:
        return self.severity in ("BLOCKER", "HIGH") and self.status != "RESOLVED"


@frozen
class Condition:
    id: Text
    description: Text


@frozen
class Assessment:
    """The four fields that belong to the reviewer alone."""

    verdict: Verdict
    criteria_met: bool
    findings: tuple[Finding, ...]
    conditions: tuple[Condition, ...]

    @property
    def objections(self) -> list[str]:
        """What stands between this assessment and an earned PASS."""
        return [
            *([] if self.criteria_met else ["criteriaMet is false"]),
            *(f"condition {condition.id} remains: {condition.description}" for condition in self.conditions),
            *(f"a {f.severity} finding is {f.status}: {f.description}" for f in self.findings if f.blocks),
        ]


@frozen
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


@frozen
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
