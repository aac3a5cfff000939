"""A dispatch is one attempt by one worker. No timeout settles it: only evidence of its end, or an operator."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

from attrs import evolve, field, frozen

from statemachines.evidence.wording import listing
from statemachines.kernel.documents import Text, between
from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import on
from statemachines.tasks import advice
from statemachines.tasks.facts import Evidence
from statemachines.tasks.vocabulary import Handoff, Kind, Purpose, Review

RUN_SESSION = "task run"
"""Who claims the dispatches of a task that we drive ourselves."""


class DispatchState(StrEnum):
    RESERVED = "RESERVED"
    CLAIMED = "CLAIMED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


class Diagnosis(StrEnum):
    """Why a dispatch did not complete."""

    INCOMPLETE = "incomplete"
    NOT_LAUNCHED = "not-launched"
    FAILED = "failed"
    RECONCILED = "reconciled"


@frozen
class Usage:
    """What was observed. None is unknown, which is not zero."""

    duration_ms: Annotated[float, between(0, 10**15)] | None = None
    tool_calls: Annotated[int, between(0, 10**15)] | None = None
    tokens: Annotated[int, between(0, 10**15)] | None = None
    cost_usd: Annotated[float, between(0, 10**15)] | None = None
    model: Text | None = None
    effort: Text | None = None


@frozen(kw_only=True)
class Dispatch:
    id: str
    task: str
    kind: Kind
    purpose: Purpose
    agent: str
    """The role to launch."""
    reason: str
    write_paths: tuple[str, ...]
    checks: tuple[str, ...]
    cited: tuple[Evidence, ...]
    handoff_path: str
    checkout_id: str
    contract_hash: str
    snapshot: str | None
    """Of the source when it was reserved."""
    session: str | None = None
    tool_use: str | None = None
    agent_id: str | None = None
    usage: Usage = Usage()
    handoff: Handoff | None = None
    review: Review | None = None
    runtime: Evidence | None = None
    final_snapshot: str | None = None
    stray_paths: tuple[str, ...] = ()
    diagnosis: str | None = None
    diagnosis_code: Diagnosis | None = field(default=None, eq=False)
    """Left out of comparisons, so that a history which is older than it replays to what was stored."""

    @property
    def was_finished(self) -> bool:
        """Whether it was settled by its worker's own end. Before there were codes, only that left a `runtime`."""
        return self.diagnosis is None or self.diagnosis_code is Diagnosis.INCOMPLETE or self.runtime is not None

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        return tuple(filter(None, (self.handoff.file if self.handoff else None, self.runtime)))


@frozen
class AddPaths:
    paths: tuple[str, ...]


@frozen
class Claim:
    session: str
    tool_use: str
    role: str | None = None


@frozen
class Identify:
    agent_id: str
    effort: str | None = None


@frozen(kw_only=True)
class Finish:
    """The runtime says that the worker has ended."""

    agent_id: str
    usage: Usage = Usage()
    cut_off: str | None = None
    handoff: Handoff | None = None
    review: Review | None = None
    runtime: Evidence | None = None
    snapshot: str | None = None
    stray_paths: tuple[str, ...] = ()


@frozen
class Withdraw:
    """Its worker did nothing at all, as when a client is at its usage limit. It can be claimed again."""

    reason: str


@frozen
class Reject:
    reason: str


@frozen
class Fail:
    reason: str
    usage: Usage = Usage()
    snapshot: str | None = None
    stray_paths: tuple[str, ...] = ()


@frozen
class Cancel:
    reason: str


@frozen
class Reconcile:
    reason: str
    reference: Evidence
    snapshot: str | None = None
    stray_paths: tuple[str, ...] = ()


class ReconcileFailed(Reconcile):
    pass


class ReconcileCancelled(Reconcile):
    pass


def role_matches(dispatch: Dispatch, event: Claim) -> Reason | None:
    """The worker that is launched has the role that its dispatch was reserved for."""
    if event.role is not None and event.role.casefold() != dispatch.agent.casefold():
        message = f"{dispatch.id} is reserved for {dispatch.agent}, not {event.role}"
        return Reason("dispatch-required", message, f"launch {dispatch.agent} with the same prompt")
    return None


def same_worker(dispatch: Dispatch, event: Identify | Finish) -> Reason | None:
    """Only the worker that claimed a dispatch reports on it."""
    if dispatch.agent_id not in (None, event.agent_id):
        message = f"{dispatch.id} belongs to worker {dispatch.agent_id}, not {event.agent_id}"
        return Reason.mended_by("already-claimed", message, advice.advance(dispatch.task))
    return None


def same_invocation(dispatch: Dispatch, event: Claim) -> Reason | None:
    """A dispatch is claimed by only one launch."""
    if (dispatch.session, dispatch.tool_use) != (event.session, event.tool_use):
        message = f"{dispatch.id} was claimed by {dispatch.tool_use} in session {dispatch.session}"
        return Reason.mended_by("already-claimed", message, advice.advance(dispatch.task))
    return None


def ran_to_the_end(dispatch: Dispatch, event: Finish) -> Reason | None:
    """The worker finished by itself, and was not cut off by the program that ran it."""
    if event.cut_off is not None:
        return Reason.mended_by("incomplete", event.cut_off, advice.advance(dispatch.task))
    return None


def handoff_complete(dispatch: Dispatch, event: Finish) -> Iterator[Reason]:
    """The handoff, which reviews and repairs must leave, says `Status: COMPLETE` and asks for no more paths."""
    fix = advice.advance(dispatch.task)
    if event.handoff is None:
        if dispatch.kind is Kind.REVIEW or dispatch.purpose is Purpose.REPAIR:
            yield Reason.mended_by("incomplete", f"there is no handoff at {dispatch.handoff_path}", fix)
    elif needs := event.handoff.needs:
        yield Reason.mended_by("incomplete", f"its worker needs {listing((*needs.paths, *needs.barred))}", fix)
    elif event.handoff.status != "COMPLETE":
        says = "says Status: PARTIAL" if event.handoff.status else "has no line Status: COMPLETE"
        yield Reason.mended_by("incomplete", f"{dispatch.handoff_path} {says}", fix)


def add_paths(dispatch: Dispatch, event: AddPaths) -> Dispatch:
    return evolve(dispatch, write_paths=tuple(dict.fromkeys(dispatch.write_paths + event.paths)))


def note_claim(dispatch: Dispatch, event: Claim) -> Dispatch:
    return evolve(dispatch, session=event.session, tool_use=event.tool_use)


def forget_claim(dispatch: Dispatch, event: Withdraw) -> Dispatch:
    return evolve(dispatch, session=None, tool_use=None, agent_id=None)


def note_worker(dispatch: Dispatch, event: Identify) -> Dispatch:
    return evolve(dispatch, agent_id=event.agent_id, usage=Usage(effort=event.effort))


def pin_handoff(dispatch: Dispatch, event: Finish) -> Dispatch:
    return evolve(
        dispatch,
        agent_id=event.agent_id,
        usage=event.usage,
        handoff=event.handoff,
        review=event.review,
        runtime=event.runtime,
        final_snapshot=event.snapshot,
        stray_paths=event.stray_paths,
    )


def note_incomplete(dispatch: Dispatch, event: Finish) -> Dispatch:
    why = ran_to_the_end(dispatch, event) or next(handoff_complete(dispatch, event))
    failed = evolve(pin_handoff(dispatch, event), review=None)
    return evolve(failed, diagnosis=f"incomplete: {why.message}", diagnosis_code=Diagnosis.INCOMPLETE)


def shortfall(diagnosis: str, code: Diagnosis | None) -> str:
    """A diagnosis as the rest of a sentence about the worker."""
    return f"left its work {diagnosis}" if code is Diagnosis.INCOMPLETE else f"did not finish: {diagnosis}"


def note_reason(dispatch: Dispatch, event: Reject | Cancel) -> Dispatch:
    return evolve(dispatch, diagnosis=event.reason, diagnosis_code=Diagnosis.NOT_LAUNCHED)


def note_remains(dispatch: Dispatch, event: Fail | Reconcile) -> Dispatch:
    left = evolve(dispatch, final_snapshot=event.snapshot, stray_paths=event.stray_paths)
    code = Diagnosis.FAILED if isinstance(event, Fail) else Diagnosis.RECONCILED
    return evolve(left, diagnosis=event.reason, diagnosis_code=code)


def note_failure(dispatch: Dispatch, event: Fail) -> Dispatch:
    return evolve(note_remains(dispatch, event), usage=event.usage)


RESERVED, CLAIMED, COMPLETED, FAILED, CANCELLED = DispatchState
IN_FLIGHT = (RESERVED, CLAIMED)
AfterWork = Finish | Fail | Reconcile
"""The endings after which a worker may have left changes."""
Ending = AfterWork | Reject | Cancel

# fmt: off
DISPATCH = Lifecycle[DispatchState, Dispatch, AddPaths | Claim | Identify | Withdraw | Ending](
    "dispatch", Dispatch, initial=RESERVED, final=[COMPLETED, FAILED, CANCELLED], failures=[FAILED, CANCELLED],
    transitions=[
        on(Claim,    RESERVED, CLAIMED,   guards=[role_matches], apply=note_claim),
        on(AddPaths, RESERVED, None,      apply=add_paths),
        on(Identify, CLAIMED,  None,      guards=[same_worker], apply=note_worker),
        on(Withdraw, CLAIMED,  RESERVED,  apply=forget_claim),
        on(Finish,   CLAIMED,  COMPLETED, guards=[same_worker, ran_to_the_end, handoff_complete], apply=pin_handoff),
        on(Finish,   CLAIMED,  FAILED,    guards=[same_worker], apply=note_incomplete),
        on(Fail,     CLAIMED,  FAILED,    apply=note_failure),
        on(Reject,   RESERVED, FAILED,    apply=note_reason),
        on(Cancel,   RESERVED, CANCELLED, apply=note_reason),
        on(ReconcileFailed,    IN_FLIGHT, FAILED,    apply=note_remains),
        on(ReconcileCancelled, IN_FLIGHT, CANCELLED, apply=note_remains),
    ])
# fmt: on
