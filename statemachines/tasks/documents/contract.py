"""The terms that a task is pinned to. Every stage, receipt and decision names their hash."""

from collections.abc import Collection
from typing import Any

from attrs import evolve, frozen

from statemachines.evidence.checks import CheckSettings, is_test_suite
from statemachines.evidence.policy import Policy, Risk, Route, Settings
from statemachines.kernel import codec, documents
from statemachines.tasks.documents.intake import Criterion, Intake, Mode
from statemachines.tasks.facts import Evidence


@frozen(kw_only=True)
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

    def following(self, settings: Settings, adopted: Collection[str] = (), *, may_drop: bool = False) -> "Contract":
        """With the checks and timeouts that the project has now. A pinned check changes only if it is `adopted`.

        Its hash stays, since no stage rests on less than it did: `close` asks for each check as it then stands.
        """
        checks = {name: check for name, check in self.check_settings.items() if name not in adopted}
        for name, check in settings.checks.items():
            pinned = checks.get(name)
            checks[name] = evolve(pinned, timeout_ms=check.timeout_ms) if pinned and pinned.command else check
        asked = required_of(self.intake.mode, settings)
        kept = (name for name in self.project_checks if name in asked or not (may_drop or name in adopted))
        return evolve(self, project_checks=tuple(dict.fromkeys([*kept, *asked])), check_settings=checks)

    @property
    def needs_owner(self) -> bool:
        return self.policy.acceptance_required or bool(self.intake.gates_for_owner)

    @property
    def needs_comparison(self) -> bool:
        return self.policy.design_review_required and self.intake.revises is not None


def required_of(mode: Mode, settings: Settings) -> tuple[str, ...]:
    """The checks that a project asks of every task in this mode."""
    suites = (name for name in settings.checks if is_test_suite(name) and mode is Mode.IMPLEMENT)
    return tuple(dict.fromkeys([*suites, *settings.required_checks]))
