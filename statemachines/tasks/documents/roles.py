"""The roles that a dispatch can name, by their NCCGS names."""

from statemachines.evidence.policy import Risk
from statemachines.tasks.vocabulary import Kind, Purpose

IMPLEMENTERS = {
    Risk.FAST: "nccgs-fast-implementer",
    Risk.STANDARD: "nccgs-standard-implementer",
    Risk.CONTROLLED: "nccgs-deep-implementer",
}
REVIEWER = "nccgs-adversarial-reviewer"
SCOUT = "nccgs-task-scout"
QA = "nccgs-qa-verifier"


def role_for(kind: Kind, purpose: Purpose, risk: Risk) -> str:
    if kind is Kind.IMPLEMENTATION:
        return IMPLEMENTERS[risk]
    return REVIEWER if kind is Kind.REVIEW else QA if purpose is Purpose.QA else SCOUT
