"""The words that documents and machines share."""

from enum import StrEnum
from typing import Literal

from attrs import frozen

from statemachines.evidence.review import Assessment
from statemachines.tasks.facts import Evidence


class Kind(StrEnum):
    IMPLEMENTATION = "implementation"
    ANALYSIS = "analysis"
    REVIEW = "review"


class Purpose(StrEnum):
    DELIVERY = "delivery"
    REPAIR = "repair"
    QA = "qa"


class Outcome(StrEnum):
    SUCCESS = "success"
    PARTIAL = "partial"
    BLOCKED = "blocked"
    FAILED = "failed"


@frozen
class Needs:
    """The paths that a worker has asked for, beyond its own."""

    paths: tuple[str, ...]
    barred: tuple[str, ...] = ()
    """Those that no task can be given, such as one outside the checkout."""


@frozen
class Handoff:
    file: Evidence
    status: Literal["COMPLETE", "PARTIAL"] | None
    needs: Needs | None = None
    gave_up: bool = False
    """Its status is BLOCKED or FAILED."""


@frozen
class Review:
    """A reviewer's block: its assessment, or why it has none."""

    assessment: Assessment | None
    problems: tuple[str, ...] = ()
