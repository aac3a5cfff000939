"""A controller's judgement of a result, as typed facts, in CER's closed vocabularies."""

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import Self

from attrs import field, frozen

from statemachines.cer.documents.packet import Packet
from statemachines.cer.documents.signs import DeliveryState
from statemachines.cer.documents.spelling import snake_keys
from statemachines.kernel.documents import Text, spelt
from statemachines.kernel.storing.frozen import FrozenDict


class AcceptedAs(StrEnum):
    EVIDENCE_ONLY = auto()
    WORKING_CANDIDATE = auto()
    TERMINAL_DELIVERABLE = auto()
    AUTHORITATIVE_INPUT = auto()


class AuthorityEffect(StrEnum):
    NONE = auto()
    EXISTING_AUTHORITY_UPDATED = auto()


class ProgressEffect(StrEnum):
    NONE = auto()
    ACCEPTED_OUTCOME_DELTA = auto()


class Verdict(StrEnum):
    PASS = auto()
    FAIL = auto()
    NOT_REVIEWED = auto()
    OUT_OF_SCOPE = auto()


@frozen(field_transformer=snake_keys)
class Verdicts:
    """A pass on one of these says nothing of the others."""

    content_verdict: Verdict = Verdict.NOT_REVIEWED
    implementation_verdict: Verdict = Verdict.NOT_REVIEWED
    outcome_verdict: Verdict = Verdict.NOT_REVIEWED
    authority_promotion_verdict: Verdict = Verdict.NOT_REVIEWED

    @property
    def passed(self) -> bool:
        """The outcome is met, and nothing that it rests on has failed."""
        return self.outcome_verdict is Verdict.PASS and Verdict.FAIL not in (
            self.content_verdict,
            self.implementation_verdict,
        )


@frozen
class Identity:
    batch_id: Text
    payload_digest: Text


@frozen(field_transformer=snake_keys)
class CloseBundle:
    """The three messages of a batch, as the controller read them back."""

    dispatch: Identity
    result: Identity
    ack: Identity
    delivery_state: DeliveryState

    @classmethod
    def of(cls, packet: Packet) -> Self:
        """For a controller whose messages all passed through the journal, which has matched each to the packet."""
        identity = Identity(packet.batch_id, packet.payload_digest)
        return cls(identity, identity, identity, DeliveryState.CONFIRMED_DELIVERED)


@frozen(kw_only=True, field_transformer=snake_keys)
class Disposition:
    accepted_as: AcceptedAs
    authority_effect: AuthorityEffect
    progress_effect: ProgressEffect
    permitted_next_use: tuple[Text, ...] = ()
    forbidden_next_use: tuple[Text, ...] = ()
    unmet_conditions: tuple[Text, ...] = ()
    """For an executor's batch: all that is unmet now, since it replaces the earlier list."""
    completed_conditions: tuple[Text, ...] = ()
    persistence_required: bool = False
    persistence_readback: Text | None = None
    promotion_evidence: Text | None = None
    project_owner_anchor: Text | None = None
    verdicts: Verdicts | None = None
    acceptance_blockers: tuple[Text, ...] = ()
    worker_regressions: tuple[Text, ...] = ()
    contradictions: tuple[Text, ...] = ()
    """Deliverables whose own account of their state disagrees with this judgement."""
    resolved_contradictions: tuple[Text, ...] = ()
    """Those recorded earlier that the persistence readback shows to be gone."""
    pause: Text | None = None
    """What the user is to look at before any more work is sent."""
    adjacent_backlog: tuple[Text, ...] = ()
    scope_change_requests: tuple[Text, ...] = ()
    summary: str = ""
    """With the next two, what a person is shown of the result."""
    files: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    premises: dict[str, str] = field(factory=dict, hash=False, converter=FrozenDict)
    """What its evidence rests on, such as a commit. A batch that builds on it must find them the same."""
    bundle: CloseBundle | None = None
    batch_id: Text | None = field(default=None, metadata=spelt("batchId"))

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.completed_conditions and not self.is_progress:
            yield "completed_conditions", "needs progress_effect accepted_outcome_delta"
        if self.resolved_contradictions and not self.persistence_readback:
            yield "resolved_contradictions", "needs a persistence_readback"

    @property
    def defects(self) -> tuple[str, ...]:
        """What earns a repair."""
        return self.acceptance_blockers + self.worker_regressions

    @property
    def is_progress(self) -> bool:
        return self.progress_effect is ProgressEffect.ACCEPTED_OUTCOME_DELTA

    @property
    def promotes(self) -> bool:
        return self.accepted_as is AcceptedAs.AUTHORITATIVE_INPUT or self.authority_effect is not AuthorityEffect.NONE

    @property
    def is_terminal(self) -> bool:
        return self.accepted_as is AcceptedAs.TERMINAL_DELIVERABLE

    @property
    def claims(self) -> bool:
        """Whether it takes the result for more than working material."""
        return self.is_progress or self.is_terminal or self.promotes


@frozen
class Checkpoint:
    """The three drift questions, answered."""

    serves_anchor: bool
    expected_difference: str
    mainline_replaced: bool
    basis: str = ""
    """The facts that the answers rest on, or who gave them."""

    @property
    def on_course(self) -> bool:
        return self.serves_anchor and bool(self.expected_difference.strip()) and not self.mainline_replaced

    def __str__(self) -> str:
        conclusion = f"{'on' if self.on_course else 'off'} course, expecting: {self.expected_difference}"
        return f"{conclusion} ({self.basis})" if self.basis else conclusion
