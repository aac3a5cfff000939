"""The cycle's guards on a disposition, and what a disposition does to the cycle."""

from collections.abc import Iterator

import attrs
from attrs import evolve

from statemachines.cer.cycle.events import Judge
from statemachines.cer.cycle.model import FILE, Cycle, Sent, Stage, failed_attempts, out_of_repairs
from statemachines.cer.documents.disposition import Disposition, Identity, Verdict, Verdicts
from statemachines.cer.documents.packet import Lane, Purpose
from statemachines.cer.documents.preflight import Question
from statemachines.cer.machines.delivery import CONFIRMED_DELIVERED
from statemachines.kernel.errors import Reason


def delivery_confirmed(cycle: Cycle, event: Judge) -> Iterator[Reason]:
    """A result is accepted only after the delivery of its batch is confirmed."""
    if not event.delivered:
        way = "report the result's push, or a receipt:", cycle.command("delivery", "--sign", FILE)
        yield Reason.mended_by("bundle-inconsistent", f"the delivery of {event.batch_id} is not confirmed", *way)


def bundle_agrees(cycle: Cycle, event: Judge) -> Iterator[Reason]:
    """Unless a batch is simple, its judgement has a `bundle` whose three parts give that batch's id and digest."""
    sent, bundle = cycle.open[-1], event.disposition.bundle
    if bundle is None:
        if not sent.simple:
            way = "add one; for a sample:", cycle.command("judge", "--help")
            yield Reason.mended_by("bundle-inconsistent", f"{sent.batch_id} has no bundle", *way)
        return
    fix = "read that message back again; if it really differs, supersede the batch"
    for part in ("dispatch", "result", "ack"):
        if getattr(bundle, part) != Identity(sent.batch_id, sent.payload_digest):
            yield Reason("bundle-inconsistent", f"bundle.{part} is not {sent.batch_id}, {sent.payload_digest}", fix)
    if bundle.delivery_state is not CONFIRMED_DELIVERED:
        yield Reason("bundle-inconsistent", f"bundle.delivery_state is {bundle.delivery_state.value}", fix)


def progress_is_mainline(cycle: Cycle, event: Judge) -> Iterator[Reason]:
    """Only accepted work on the anchor's own conditions counts as progress."""
    sent, made = cycle.open[-1], event.disposition
    if made.is_progress and (sent.lane is not Lane.MAINLINE_OUTCOME or sent.blocker or made.defects):
        why = f"is {sent.lane} work" if sent.lane is not Lane.MAINLINE_OUTCOME else "has a blocker or a regression"
        yield Reason("no-outcome-gain", f"{sent.batch_id} {why}", "set progress_effect to none")
    for condition in made.completed_conditions:
        if condition not in cycle.anchor.goals:
            fix = f"name one of {list(cycle.anchor.goals)}"
            yield Reason("no-outcome-gain", f"{condition!r} is not a condition of the anchor", fix)


def made_for_this_anchor(cycle: Cycle, event: Judge) -> Iterator[Reason]:
    """A result that was made before the anchor was replaced does not count as progress on the new one."""
    sent = cycle.open[-1]
    if event.disposition.claims and sent.anchor_revision != cycle.anchor_revision:
        fix = "accept it as a working_candidate with no effects, and send a batch for the new anchor"
        yield Reason("no-outcome-gain", f"{sent.batch_id} was sent before the anchor was replaced", fix)


def claims_are_proven(cycle: Cycle, event: Judge) -> Iterator[Reason]:
    """A result is treated as authoritative only with evidence, the owner's backing, a readback and a verdict for it."""
    sent, made = cycle.open[-1], event.disposition
    lacks = []
    if made.promotes:
        needed = ("promotion_evidence", "project_owner_anchor", "persistence_readback")
        lacks += [f"there is no {key}" for key in needed if getattr(made, key) is None]
    elif made.claims and made.persistence_required and not made.persistence_readback:
        lacks.append("there is no persistence_readback")
    if made.is_terminal or made.promotes:
        faults = (*made.defects, *made.unmet_conditions, *filter(None, [sent.blocker]))
        lacks += [f"this is open: {fault}" for fault in faults]
        if cycle.high_risk and not cycle.reviews_of(sent):
            lacks.append("the risk is high, and it has had no review")
    if sent.purpose is Purpose.REVIEW and made.verdicts is None:
        yield Reason("promotion-unproven", "a review's disposition has no verdicts", "give the four verdicts")
    if made.claims:
        lacks += [f"this is open: {fault}" for fault in _contradictions_left(cycle, made)]
        lacks += _objections(cycle, sent, promotes=made.promotes)
    for lack in lacks:
        yield Reason(
            "promotion-unproven", f"{sent.batch_id}: {lack}", "accept it as a working_candidate with no effects"
        )


def _objections(cycle: Cycle, sent: Sent, *, promotes: bool) -> Iterator[str]:
    """A batch's reviews must pass what is claimed for it, and fail nothing that the claim rests on."""
    must_pass = {"outcome_verdict": True, "authority_promotion_verdict": promotes}
    for id, review in cycle.reviews_of(sent).items():
        yield from (f"{id} found: {defect}" for defect in review.defects)
        for key, verdict in attrs.asdict(review.verdicts or Verdicts()).items():
            if verdict is not Verdict.PASS and must_pass.get(key, verdict is Verdict.FAIL):
                yield f"the {key} of {id} is {verdict}"


def _contradictions_left(cycle: Cycle, made: Disposition) -> tuple[str, ...]:
    earlier = tuple(each for each in cycle.contradictions if each not in made.resolved_contradictions)
    return _merged(earlier, made.contradictions)


def dispose(cycle: Cycle, event: Judge) -> Cycle:
    made = evolve(event.disposition, bundle=None)  # the history keeps it, and no rule reads it again
    sent = evolve(cycle.open[-1], stage=Stage.JUDGED, disposition=made)
    reviewing = sent.purpose is Purpose.REVIEW
    blockers = (sent.blocker,) if sent.blocker else ()
    cycle = evolve(
        cycle.with_batch(sent),
        completed=_merged(cycle.completed, made.completed_conditions),
        defects=_merged(_defects_left(cycle, sent), made.defects),
        unmet=_merged(cycle.unmet if reviewing else (), made.unmet_conditions + blockers),
        contradictions=_contradictions_left(cycle, made),
        backlog=_merged(cycle.backlog, made.adjacent_backlog),
        checked_since_last_batch=False,
    )
    if made.persistence_readback or made.persistence_required:
        cycle = evolve(cycle, persistence_owed_by=None if made.persistence_readback else sent.batch_id)
    if not reviewing:
        cycle = evolve(cycle, batches_without_progress=0 if made.is_progress else cycle.batches_without_progress + 1)
    questions = [Question(f"Should the scope change? {request}") for request in made.scope_change_requests]
    if made.pause:
        questions.append(Question(f"{sent.batch_id} is ready for you to look at: {made.pause} How should it go on?"))
    if cycle.defects and not cycle.open and cycle.repairs_spent >= cycle.repair_budget:
        questions.append(out_of_repairs(cycle.defects))
    asked = tuple(dict.fromkeys((*cycle.asked, *questions)))
    return evolve(cycle, asked=asked, drift_due=cycle.drift_due or _drift(cycle, sent))


def _defects_left(cycle: Cycle, sent: Sent) -> tuple[str, ...]:
    """A repair that ran answers for the defects before it, but not for those that its own review found."""
    if sent.purpose is not Purpose.REPAIR or sent.blocker:
        return cycle.defects
    return tuple(defect for made in cycle.reviews_of(sent).values() for defect in made.defects)


def _drift(cycle: Cycle, sent: Sent) -> str | None:
    if sent.disposition and sent.disposition.scope_change_requests:
        return "a change of direction was proposed"
    if cycle.defects and sent in failed_attempts(cycle.batches, cycle.defects, sent.failure_class):
        return "the same failure has come a second time"
    return "two batches brought no accepted difference" if cycle.batches_without_progress >= 2 else None


def _merged(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))
