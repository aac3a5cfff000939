"""The two settings files: `execution.json` holds the policy and `project.json` the project's own gates."""

from enum import StrEnum
from typing import Annotated, Literal

from attrs import Factory, field, frozen

from statemachines.evidence.checks import CheckSettings
from statemachines.kernel.documents import NOT_EMPTY, Name, Text, between, spelt


class Risk(StrEnum):
    FAST = "FAST"
    STANDARD = "STANDARD"
    CONTROLLED = "CONTROLLED"


class ExternalMode(StrEnum):
    OFF = "off"
    ADVISORY = "advisory"
    REQUIRED = "required"


@frozen
class ExternalReview:
    mode: ExternalMode = ExternalMode.OFF


@frozen
class Policy:
    schema_version: Literal[1]
    name: Literal["standalone", "compatibility"] = "standalone"
    external_review: ExternalReview = ExternalReview()
    acceptance_required: bool = False
    require_observed_effort: bool = False
    max_parallel_workers: Annotated[int, between(1, 1000)] = 2
    design_review_required: bool = True
    review_contract_required: bool = True


STANDALONE = Policy(1)
COMPATIBILITY = Policy(1, "compatibility", ExternalReview(ExternalMode.REQUIRED), acceptance_required=True)


@frozen
class Route:
    """The model and effort to request. What was really used is an observation, kept apart from this."""

    model: Text
    effort: Text


@frozen
class ModelProfile:
    name: Text = "claude-standalone"
    fast: Route = field(default=Route("sonnet", "medium"), metadata=spelt("FAST"))
    standard: Route = field(default=Route("sonnet", "high"), metadata=spelt("STANDARD"))
    controlled: Route = field(default=Route("opus", "high"), metadata=spelt("CONTROLLED"))

    def route(self, risk: Risk) -> Route:
        return {Risk.FAST: self.fast, Risk.STANDARD: self.standard, Risk.CONTROLLED: self.controlled}[risk]


@frozen
class AgentSettings:
    command: Annotated[tuple[Text, ...], NOT_EMPTY] | None = None
    """Without one, these are settings for an agent that an adapter provides."""
    model: Text | None = None
    network: bool = False
    """Whether its commands, and the checks of its work, may use the network."""
    writable: tuple[Text, ...] = ()
    """Folders outside the checkout that they may write."""


@frozen
class Settings:
    schema_version: Literal[1] = 1
    model_profile: ModelProfile = ModelProfile()
    required_checks: tuple[Name, ...] = ()
    checks: dict[Name, CheckSettings] = Factory(dict)
    store: Text | None = None
    allowed_tools: tuple[Text, ...] = ()
    """Names of MCP tools that every role may use, in which `*` stands for any text."""
    agents: dict[Name, AgentSettings] = Factory(dict)
    setup: tuple[Text, ...] | None = None
    """The command that prepares a new worktree. By default it is detected, and an empty one does nothing."""
