"""The anchor that a plan gives, and the three drift questions, answered from facts or else by the user."""

from statemachines.adapter.cer import Anchor, Checkpoint, CycleView
from statemachines.adapter.checks import listing
from statemachines_codex.rules.model import PlanRun
from statemachines_codex.rules.question import Asked, Option
from statemachines_codex.rules.situation import Situation, outcome_of


def goals(run: PlanRun) -> tuple[str, ...]:
    """Each step's objective is a condition of the anchor."""
    return tuple(f"batch {number}: {step.objective}" for number, step in enumerate(run.plan.batches, 1))


def anchor(run: PlanRun, view: CycleView | None = None) -> Anchor:
    """What was accepted before the anchor was made is no condition of it."""
    plan, every = run.answered_plan, goals(run)
    bare = Anchor(plan.anchor.outcome, sources=plan.sources, exclusions=plan.anchor.exclusions)
    earlier = view.anchor.conditions if view and view.anchor.aim == bare.aim else ()
    conditions = (*(goal for goal in every[: run.done] if goal in earlier), *every[run.done :])
    return Anchor(bare.outcome, conditions, bare.sources, exclusions=bare.exclusions)


def checkpoint(now: Situation) -> Checkpoint:
    found = _before_a_batch(now) if now.run.work else _before_the_close(now)
    if not found.on_course and (asked := doubt(now)) and asked.id in now.run.heard:
        return Checkpoint(True, found.expected_difference, False, f"the user judged so, knowing that {found.basis}")
    return found


def doubt(now: Situation) -> Asked | None:
    """The next batch still serves the plan's outcome, and side work has not taken its place."""
    found = _before_a_batch(now) if now.run.work else _before_the_close(now)
    text = f"The work may be off course: {found.basis}. Does it still serve {now.cycle.anchor.outcome!r}?"
    return None if found.on_course else Asked("off-course", text, ((Option.GO_ON, "if it does"),))


def _before_a_batch(now: Situation) -> Checkpoint:
    run, goal = now.run, goals(now.run)[now.run.done]
    is_open = any(step.condition == goal and step.standing != "done" for step in now.cycle.roadmap)
    strays, changed = run.strays, now.work.later
    facts = [
        f"{goal!r} is {'an' if is_open else 'no'} unfinished condition",
        f"it has changed {len(changed) - len(strays)} files in its scope and {len(strays)} outside",
    ]
    expected = f"these are gone: {'; '.join(now.cycle.defects)}" if now.cycle.defects else run.step.objective
    return Checkpoint(is_open, expected, bool(strays) and len(strays) == len(changed), ", and ".join(facts))


def _before_the_close(now: Situation) -> Checkpoint:
    run = now.run
    is_served = not run.accepted or run.accepted[-1].outcome == now.cycle.anchor.outcome
    facts = [
        f"{run.done} of {len(run.plan.batches)} batches are accepted" + ", none for this outcome" * (not is_served)
    ]
    facts += [f"{listing(run.abandoned)} was changed by a batch that was never accepted"] * bool(run.abandoned)
    facts += map(outcome_of, run.closing.checks)
    return Checkpoint(is_served, "the writer is closed", bool(run.abandoned), "; ".join(facts))
