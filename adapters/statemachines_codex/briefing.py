"""The plan in CER's terms: the preflight that it answers, the anchor, and the payload of each batch."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from statemachines.adapter import documents
from statemachines.adapter.cer import (
    Anchor,
    Brief,
    CycleView,
    Evidence,
    Input,
    Item,
    Lane,
    Mark,
    OpenBatch,
    Preflight,
    Purpose,
    Source,
    Stage,
    TruthSource,
    is_reviewer,
)
from statemachines_codex.plan import Plan, PlannedBatch
from statemachines_codex.run import PlanRun

STOP_CONDITIONS = (
    "a file outside allowedScope would have to change",
    "something fails, and you cannot show that this batch caused it",
)
MAX_MANIFEST = 1000


def preflight(run: PlanRun, root: Path) -> Preflight:
    plan = run.answered_plan
    steps = list(enumerate(plan.batches, 1))[run.done :]
    unscoped = listed([f"batch {number}" for number, step in steps if not step.allowed_scope])
    unjudged = listed([f"batch {number}" for number, step in steps if not step.can_fail])
    # A batch may move a source, and an answer may be prose, so only the plan's own are looked for, and only at first.
    named = () if run.cycle or run.done or "sources" in run.answers else plan.sources
    absent = listed([path for path in named if "://" not in path and not _exists(root, path)])
    return Preflight(
        endpoint=_item(plan.anchor.outcome),
        sources=_item(", ".join(plan.sources), absent and f"There is no {absent}. What must be read instead?"),
        boundary=_item("the batches of the plan, in their order"),
        permissions=_item("each batch's allowedScope", unscoped and f"Which files and folders may {unscoped} write?"),
        acceptance=_item("each batch's checks and review", unjudged and f"What would show that {unjudged} is done?"),
    )


def anchor(plan: Plan) -> Anchor:
    return Anchor(plan.anchor.outcome, sources=plan.sources, exclusions=plan.anchor.exclusions)


def work(run: PlanRun, view: CycleView) -> dict[str, Any]:
    """The step in hand as the executor's next batch: new work, a repair, or the rest of a batch that was withdrawn."""
    step = run.step
    earlier = [sent for sent in view.batches if not is_reviewer(sent.role)]
    judged = any(sent.stage is Stage.JUDGED for sent in earlier)
    inherits = bool(earlier) and any(role.retired and role.name == earlier[-1].role for role in view.roles)
    so_far = (
        f"Earlier batches for this objective changed {listed(run.written) or 'no file'}. Redo nothing that is done."
    )
    strays = [path for path in run.written if view.defects and not step.allows(path)][:MAX_MANIFEST]
    accepted = listed([repr(step.objective) for step in run.plan.batches[: run.done]]) or "nothing"
    brief = Brief(
        objective=step.objective,
        allowed_scope=step.allowed_scope + tuple(f"./{path}, only to undo your change" for path in strays),
        acceptance=_acceptance(step),
        stop_conditions=step.stop_conditions + STOP_CONDITIONS,
        evidence=_evidence(run, Lane.MAINLINE_OUTCOME),
        purpose=Purpose.REPAIR if view.defects else Purpose.WORK,
        input=Input(Source.WORKING_MATERIAL if judged else Source.CLEAN_BASELINE),
        failure_class=_failure_class(run, view) if view.defects else "",
        method=f"as the user says: {run.guidance[-1]}" if view.defects and run.guidance else "",
        takeover=f"{earlier[-1].role} has stopped. Accepted so far: {accepted}. {so_far}" if inherits else "",
    )
    return _payload(
        run,
        brief,
        soFar=so_far if run.baseline else "",
        supersedes=earlier[-1].batch_id if earlier and earlier[-1].stage is Stage.WITHDRAWN else "",
        defects=[f"Mend this: {defect}" for defect in view.defects],
        checkOutput=run.checked if view.defects else (),
    )


def review(run: PlanRun, candidate: OpenBatch) -> dict[str, Any]:
    brief = Brief(
        objective=f"Review {candidate.batch_id}, whose objective was: {run.step.objective}",
        allowed_scope=run.step.allowed_scope,
        acceptance=_acceptance(run.step),
        stop_conditions=("you would have to write to go on",),
        evidence=_evidence(run, Lane.DIAGNOSTIC),
        candidate_identity={"batchId": candidate.batch_id, "snapshot": run.snapshot},
        candidate_manifest=[f"./{path}" for path in run.written[:MAX_MANIFEST]] or "no file changed",
        delivery_evidence=[f"{candidate.message_id} is {candidate.delivery.value}", *run.checked],
        purpose=Purpose.REVIEW,
    )
    return _payload(run, brief)


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _failure_class(run: PlanRun, view: CycleView) -> str:
    """Where the first open defect came from: a review, a check, or a write outside the scope."""
    defect = view.defects[0]
    judged = {sent.batch_id: sent.disposition for sent in view.batches if sent.disposition}
    faulted = next(id for id in reversed(judged) if defect in judged[id].defects)
    if any(sent.candidate == faulted and sent.batch_id in judged for sent in view.batches):
        return "review"
    if defect in judged[faulted].worker_regressions:
        return "outside the scope"
    return f"`{shlex.join(run.failed[0])}` failed" if run.failed else "a check"


def _exists(root: Path, path: str) -> bool:
    return os.path.exists(root / path.strip().replace("\\", "/"))


def _item(statement: str, question: str = "") -> Item:
    return Item(Mark.CRITICAL_MISSING if question else Mark.CONFIRMED, statement, "the plan", question=question)


def _acceptance(step: PlannedBatch) -> tuple[str, ...]:
    checks = (f"`{shlex.join(command)}` exits 0" for command in step.checks)
    return (*checks, *step.acceptance, *(["a reviewer finds the objective met"] if step.reviewed else []))


def _evidence(run: PlanRun, lane: Lane) -> Evidence:
    plan = run.answered_plan
    return Evidence(
        outcome_anchor=plan.anchor.outcome,
        condition=plan.anchor.outcome,
        expected_difference=run.step.objective,
        truth_source=TruthSource(
            owner=f"the user, in the plan {plan.name!r}",
            consumer="the later batches, and the user",
            effect="it sets this batch's scope and acceptance",
            counterexample="an acceptance condition fails, or a file outside the scope changes",
        ),
        sources_read=plan.sources,
        lane=lane,
        drift_conclusion=f"on course: this is step {run.done + 1} of the user's plan",
    )


def _payload(run: PlanRun, brief: Brief, **more: object) -> dict[str, Any]:
    context = {
        "exclusions": run.plan.anchor.exclusions,
        "background": run.step.background,
        "decisions": [f"The user decided: {words}" for words in run.guidance],
    }
    return {key: value for key, value in documents.dump(documents.dump(brief) | context | more).items() if value}
