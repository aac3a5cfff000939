"""What a coordinator or an operator asks of a task."""

from collections.abc import Iterator
from typing import Annotated, Literal

from attrs import frozen

from statemachines.kernel.documents import Text, between
from statemachines.tasks.documents.intake import Limits
from statemachines.tasks.facts import Evidence
from statemachines.tasks.vocabulary import Kind, Purpose

Count = Annotated[int, between(0, 100_000)]


@frozen
class WorkPacket:
    files: tuple[Text, ...] = ()
    checks: tuple[Text, ...] = ()


@frozen(kw_only=True)
class Request:
    kind: Kind
    agent: Text | None = None
    purpose: Purpose = Purpose.DELIVERY
    write_paths: tuple[Text, ...] = ()
    reason: str = ""
    request_key: Text | None = None
    work_packet: WorkPacket | None = None
    evidence: Evidence | tuple[Evidence, ...] | None = None
    limits: Limits | None = None
    schema_version: Literal[1] = 1

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.kind is Kind.REVIEW and self.purpose is Purpose.REPAIR:
            yield "purpose", "cannot be repair for a review"
        if self.work_packet and self.purpose is not Purpose.REPAIR:
            yield "workPacket", 'is only for "purpose": "repair"'


@frozen
class DispatchExtension:
    previous_limit: Count
    max_dispatches: Count
    reason: Text
    reference: Evidence


@frozen
class ReviewExtension:
    previous_limit: Count
    max_reviews: Count
    reason: Text
    reference: Evidence


@frozen
class Reconciliation:
    status: Literal["failed", "cancelled"]
    reason: Text
    reference: Evidence
