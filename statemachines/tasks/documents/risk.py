"""Risk, from an intake's words alone, so that the same intake always gets the same answer."""

import re
from collections.abc import Iterator
from typing import Any

from attrs import evolve, frozen

from statemachines.evidence.policy import Risk
from statemachines.kernel.documents import Text
from statemachines.tasks.documents.intake import Intake

_SIGNALS = (
    r"\b(saves?|(de)?seriali[sz](ation|e[ds]?|ing|ers?)|migrat(ions?|e[ds]?|ing)"
    r"|network[\s_-]*authority|e?commerce|cross[\s_-]*systems?)\b"
)


@frozen(kw_only=True)
class Classification:
    """A reasoned change of risk. What it leaves out stays as the intake has it."""

    reason: Text
    evidence: Any
    risk: Risk | None = None
    scope: Text | None = None
    target: Text | None = None
    readiness: Text | None = None
    systems: tuple[Text, ...] | None = None
    risk_signals: tuple[Text, ...] | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        if not isinstance(self.evidence, str | list | dict) or not self.evidence or str(self.evidence).isspace():
            yield "evidence", "must say what was seen: text, a list, or a reference from `task ref`"


def classify(intake: Intake, change: Classification | None = None) -> tuple[Risk, str]:
    """The risk, and the reason for it."""
    if change is not None:
        fields = ("scope", "target", "readiness", "systems", "risk_signals")
        given = {name: value for name in fields if (value := getattr(change, name)) is not None}
        return change.risk or classify(evolve(intake, **given))[0], f"reclassified: {change.reason}"
    worded = {"riskSignals": intake.risk_signals, "the objective": [intake.objective], "systems": intake.systems}
    for place, texts in {**worded, "scope": [intake.scope]}.items():
        if signal := re.search(_SIGNALS, " ; ".join(texts), re.IGNORECASE):
            return Risk.CONTROLLED, f'"{signal[0]}" in {place}'
    if (intake.readiness, intake.scope, intake.target) == ("ready", "local", "fix"):
        return Risk.FAST, "a ready, local fix"
    return Risk.STANDARD, "not declared a ready, local fix"
