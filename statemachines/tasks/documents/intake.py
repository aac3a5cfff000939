"""What a task is asked to do, and how that will be judged."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any, Literal

from attrs import frozen

from statemachines.kernel.documents import Name, Text, between
from statemachines.kernel.pointer import Op, Pointer, is_number


class Mode(StrEnum):
    IMPLEMENT = "implement"
    AUDIT = "audit"
    PLAN = "plan"


@frozen
class Limits:
    max_dispatches: Annotated[int, between(1, 100_000)] | None = None
    max_duration_ms: Annotated[int, between(1, 10**12)] | None = None
    max_cost_usd: Annotated[float, between(0.0001, 10**9)] | None = None


@frozen
class Assertion:
    artifact: Text
    pointer: Pointer
    op: Op
    value: Any

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.op is not Op.EQ and not is_number(self.value):
            yield "value", f"must be a number for {self.op}"


@frozen
class Criterion:
    """Measured if it has a `check`, the Product Owner's if `manual`, and otherwise the reviewer's to judge."""

    id: Text
    description: Text
    check: Name | None = None
    assertions: tuple[Assertion, ...] = ()
    manual: bool = False
    checkpoint: Literal["early", "final"] = "final"

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.check is None and (self.assertions or self.checkpoint == "early"):
            yield "check", "is required, to name the check that writes the measurement"


@frozen(kw_only=True)
class Intake:
    schema_version: Literal[1]
    objective: Text
    mode: Mode
    scope: str = "unknown"
    target: str = "unknown"
    readiness: str = "unknown"
    systems: tuple[Text, ...] = ()
    risk_signals: tuple[Text, ...] = ()
    reason: str = ""
    evidence: Any = None
    sources: tuple[Text, ...] = ()
    revises: Text | None = None
    acceptance: tuple[Criterion, ...] = ()
    required_checks: tuple[Name, ...] = ()
    required_artifacts: tuple[Text, ...] = ()
    analysis_artifacts: tuple[Text, ...] = ()
    manual_gates: tuple[Any, ...] = ()
    assumptions: tuple[Text, ...] = ()
    reassess_when: tuple[Text, ...] = ()
    limits: Limits | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        if not self.acceptance and not self.required_checks:
            yield "acceptance", "needs at least one criterion, unless requiredChecks names a check"
        if self.mode is not Mode.IMPLEMENT and not self.analysis_artifacts:
            yield "analysisArtifacts", f"must name the file in which the {self.mode} is delivered"
        if self.revises and self.mode is not Mode.PLAN:
            yield "revises", "is only for a plan"
        for id, count in Counter(criterion.id for criterion in self.acceptance).items():
            if count > 1:
                yield "acceptance", f"has the id {id} more than once"
        for position, gate in enumerate(self.manual_gates):
            named = gate.get("id") if isinstance(gate, dict) and set(gate) <= {"id", "description"} else gate
            if not isinstance(named, str) or not named.strip():
                yield f"manualGates[{position}]", "must be an id, or an object with only id and description"

    @property
    def measurements(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(a.artifact for criterion in self.acceptance for a in criterion.assertions))

    @property
    def gates_for_owner(self) -> tuple[str, ...]:
        named = (gate if isinstance(gate, str) else gate["id"] for gate in self.manual_gates)
        return tuple(dict.fromkeys([*named, *(criterion.id for criterion in self.acceptance if criterion.manual)]))
