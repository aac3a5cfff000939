"""The terms that a task is pinned to. Every stage, receipt and decision names their hash."""

from typing import Any

from attrs import evolve, frozen

from statemachines.evidence.checks import CheckSettings
from statemachines.kernel import codec, documents
from statemachines.tasks.evidence import Evidence
from statemachines.tasks.intake import Criterion, Intake
from statemachines.tasks.policy import Policy, Risk, Route


@frozen
class Contract:
    intake: Intake
    intake_file: Evidence
    sources: tuple[Evidence, ...]
    policy: Policy
    risk: Risk
    risk_reason: str
    route: Route
    project_checks: tuple[str, ...]
    check_settings: dict[str, CheckSettings]
    outputs: tuple[str, ...]
    """The required artifacts that git did not track."""
    classification: Any = None
    """The last reclassification as it was given, which a refresh keeps."""
    revision: int = 1
    hash: str = ""

    def sealed(self) -> "Contract":
        # How the intake's file was saved is not a term, so the same intake has one hash in any encoding.
        terms = documents.dump(evolve(self, hash="")) | {"intakeFile": None}
        return evolve(self, hash=codec.digest(terms))

    @property
    def measured_criteria(self) -> tuple[Criterion, ...]:
        return tuple(criterion for criterion in self.intake.acceptance if criterion.check)

    @property
    def required_checks(self) -> tuple[str, ...]:
        of_criteria = (criterion.check for criterion in self.intake.acceptance if criterion.check)
        return tuple(dict.fromkeys([*self.intake.required_checks, *of_criteria, *self.project_checks]))

    def settings_of(self, check: str) -> CheckSettings:
        return self.check_settings.get(check) or CheckSettings()

    @property
    def needs_owner(self) -> bool:
        return self.policy.acceptance_required or bool(self.intake.gates_for_owner)

    @property
    def needs_comparison(self) -> bool:
        return self.policy.design_review_required and self.intake.revises is not None
