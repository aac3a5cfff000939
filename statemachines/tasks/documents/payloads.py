"""Stage payloads, for those who write them out. What they cite must be intact; the journal decides the rest."""

from collections.abc import Iterator
from typing import Literal

from attrs import Factory, frozen

from statemachines.evidence.review import Assessment, Condition, Finding, Verdict
from statemachines.kernel.documents import Text
from statemachines.tasks.facts import Evidence
from statemachines.tasks.vocabulary import Outcome


@frozen
class CitedCheck:
    name: Text
    status: Literal["PASS"]
    evidence: Evidence | None = None


@frozen(kw_only=True)
class WorkPayload:
    snapshot: Text
    dispatch_id: Text
    runtime: Evidence | None = None
    evidence: Evidence | None = None
    checks: tuple[CitedCheck, ...] = ()

    @property
    def cited(self) -> tuple[Evidence, ...]:
        return tuple(filter(None, (self.runtime, self.evidence, *(check.evidence for check in self.checks))))


@frozen(kw_only=True)
class ReviewPayload(WorkPayload):
    verdict: Verdict
    criteria_met: bool
    findings: tuple[Finding, ...]
    conditions: tuple[Condition, ...] = ()
    flags: dict[str, str] = Factory(dict)

    @property
    def assessment(self) -> Assessment:
        return Assessment(self.verdict, self.criteria_met, self.findings, self.conditions, self.flags)


@frozen
class ReportPayload:
    snapshot: Text | None = None
    outcome: Outcome = Outcome.SUCCESS
    summary: Text | None = None
    evidence: Evidence | None = None
    artifacts: tuple[Evidence, ...] = ()

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.summary is None and self.outcome is not Outcome.SUCCESS:
            yield "summary", f"is required for a {self.outcome} report"


@frozen
class AcceptancePayload:
    """Points to the file that holds the Product Owner's decision."""

    evidence: Evidence
    snapshot: Text | None = None
