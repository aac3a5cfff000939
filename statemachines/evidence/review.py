"""What a reviewer decides, in the closed vocabularies that it is written in."""

from enum import StrEnum
from typing import Any, Literal

from attrs import field, frozen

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
    """The fields that belong to the reviewer alone."""

    verdict: Verdict
    criteria_met: bool
    findings: tuple[Finding, ...]
    conditions: tuple[Condition, ...]
    flags: dict[str, str] = field(factory=dict, hash=False)
    """Its answer to each flag, by the flag's id."""

    @property
    def objections(self) -> list[str]:
        """What stands between this assessment and an earned PASS."""
        return [
            *([] if self.criteria_met else ["criteriaMet is false"]),
            *(f"condition {condition.id} remains: {condition.description}" for condition in self.conditions),
            *(f"a {f.severity} finding is {f.status}: {f.description}" for f in self.findings if f.blocks),
        ]
