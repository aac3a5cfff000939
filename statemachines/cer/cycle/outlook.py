"""Where a cycle's work stands, for those who lack the controller's context: its roles, its user and its successor."""

from typing import Literal

from attrs import frozen

from statemachines.cer.cycle.model import Cycle
from statemachines.cer.documents.packet import is_reviewer
from statemachines.cer.documents.preflight import Mark
from statemachines.cer.documents.routing import Handover, Routing
from statemachines.cer.documents.spelling import snake_keys

FEEDBACK_SHOWN = 10


@frozen(kw_only=True, field_transformer=snake_keys)
class LivingBrief:
    """What is settled so far. Each packet carries it."""

    confirmed: tuple[str, ...]
    exclusions: tuple[str, ...]
    safe_inferences: tuple[str, ...]
    critical_gaps: tuple[str, ...]
    user_feedback: tuple[str, ...]
    open_findings: tuple[str, ...]
    """What a repair is to mend, and its reviewer to test again."""
    unfinished_conditions: tuple[str, ...]
    anchor_change: str


@frozen
class Milestone:
    condition: str
    standing: Literal["done", "in hand", "ahead"]


def living_brief(cycle: Cycle) -> LivingBrief:
    items = [(name, item) for name, item in cycle.preflight.items() if item.settled]
    return LivingBrief(
        confirmed=tuple(f"{name}: {i.statement} (from {i.source})" for name, i in items if i.mark is Mark.CONFIRMED),
        exclusions=tuple(f"not: {each}" for each in (*cycle.anchor.exclusions, *cycle.anchor.substitutes)),
        safe_inferences=tuple(
            f"{name}: {i.statement} (if not: {i.counterfactual})" for name, i in items if i.mark is Mark.SAFE_INFERENCE
        ),
        critical_gaps=tuple(question.text for question in cycle.preflight.gaps()),
        user_feedback=cycle.feedback[-FEEDBACK_SHOWN:],
        open_findings=tuple(f"open: {fault}" for fault in (*cycle.defects, *cycle.contradictions)),
        unfinished_conditions=tuple(f"to do: {goal}" for goal in cycle.unfinished),
        anchor_change=cycle.anchor.difference and f"{cycle.anchor.difference} (by {cycle.anchor.authority})",
    )


def roadmap(cycle: Cycle) -> tuple[Milestone, ...]:
    last = cycle.last_result
    in_hand = last.condition if last and (last.is_open or cycle.defects) else None
    unfinished = set(cycle.unfinished)
    return tuple(
        Milestone(goal, "done" if goal not in unfinished else "in hand" if goal == in_hand else "ahead")
        for goal in cycle.anchor.goals
    )


def handover(cycle: Cycle, routing: Routing) -> Handover:
    """For a step down from CER, which the route's own rules have found safe."""
    judged = [(sent, sent.disposition) for sent in cycle.batches if sent.disposition and not is_reviewer(sent.role)]
    standing = {sent.batch_id: f"{sent.batch_id} is {made.accepted_as}: {sent.objective}" for sent, made in judged}
    accepted = [sent.batch_id for sent, made in judged if made.promotes or made.is_terminal]
    return Handover(
        direction=f"from CER Workflow to {routing.route.value}: {routing.reason}",
        outcome=cycle.anchor.outcome,
        unfinished=cycle.unfinished,
        accepted=tuple(standing[id] for id in accepted),
        working_material=tuple(text for id, text in standing.items() if id not in accepted),
        forbidden=tuple(dict.fromkeys(use for _, made in judged for use in made.forbidden_next_use)),
        readbacks=tuple(made.persistence_readback for _, made in judged if made.persistence_readback),
        risks=(*cycle.defects, *cycle.unmet),
        next=str(cycle.command("stop", "--readback", "FILE")),
    )
