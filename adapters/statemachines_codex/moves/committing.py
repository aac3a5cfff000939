"""Commits an accepted step with its proof, where the plan asks for that."""

import asyncio

from statemachines import Refused
from statemachines.adapter import proofs
from statemachines.adapter.checks import MEANINGS, Checked, listing
from statemachines_codex import run as runs
from statemachines_codex.moves.context import CycleContext, changes_of
from statemachines_codex.rules.model import UNCHECKED, PlanRun, Work
from statemachines_codex.rules.question import Asked, Option
from statemachines_codex.rules.rulings import UNCOMMITTED
from statemachines_codex.rules.situation import Situation

_CONFINED = "\nThe hook ran in the executor's sandbox. If it needs more rights, commit the batch yourself."


async def commit(context: CycleContext, now: Situation) -> None:
    """A repeat finds the commit that is already there, so a crash on either side of it loses nothing."""
    run, work = now.run, now.run.accepted[-1]
    if work.is_unproven:
        context.put(
            _not_committed(run, f"no proof can vouch for what was waived: {listing(work.waived)}", can_mend=False)
        )
        return
    try:
        made = await asyncio.to_thread(proofs.commit, context.snapshots, _finished(context, run, work))
    except Refused as refusal:
        if refusal.codes != ("nothing-to-commit",):
            why = str(refusal) + _CONFINED * bool({"hook-failed", "message-rejected"}.intersection(refusal.codes))
            context.put(_not_committed(run, why, can_mend=True))
            return
        context.note(runs.Commit(""))
        context.say(f"Batch {run.done} has nothing to commit")
    else:
        context.note(runs.Commit(made.commit))
        context.say(f"Batch {run.done} is committed as {made.commit[:12]}")


def _finished(context: CycleContext, run: PlanRun, work: Work) -> proofs.Finished:
    assert work.change
    step, verdict, checks = run.plan.batches[run.done - 1], work.verdict, work.exam.checks
    owned, reasons = (
        (*run.answered_plan.batches[run.done - 1].allowed_scope, *work.widened),
        context.examiner.tolerated(),
    )
    named = {checked.check.name or f"check-{number}": checked for number, checked in enumerate(checks, 1)}
    allowed = {name: _allowed(context, checked) for name, checked in named.items()}
    is_online = any(checked.check.network for checked in checks) or step.network
    unignored = changes_of(context.project, work).unignored(work.change, work.ignored or "", owned)
    overlooked = context.snapshots.overlooked(context.root, set(work.earlier).difference(owned))
    answers = verdict.answers if verdict else {}
    return proofs.Finished(
        "batch",
        f"{context.id}-{run.done}",
        step.objective,
        context.root,
        work.change,
        checks=tuple(proofs.Check(name, c.check.settings, _passes(c), allowed[name]) for name, c in named.items()),
        reviews=(proofs.Reviewer(verdict.role, verdict.agent, flags=len(work.exam.flags) or None),) if verdict else (),
        tolerated=tuple(
            proofs.Excused(name, test, reasons.get(test, "waived for this plan"))
            for name, tests in allowed.items()
            for test in tests
        ),
        remarks=tuple(proofs.Remark(f"{f.subject} {MEANINGS[f.kind]}", answers.get(f.id, "")) for f in work.exam.flags),
        base_commit=work.base_commit,
        not_source=run.byproducts,
        write_paths=owned,
        withheld=(*work.exam.hidden, *unignored, *overlooked),
        sandbox=context.confinement.sandbox(is_online),
    )


def _passes(checked: Checked) -> int | None:
    trial = checked.run.trial
    return trial.passes if trial and trial.results else None


def _allowed(context: CycleContext, checked: Checked) -> list[str]:
    """A tally names only the first few. The step was accepted, so whatever else failed was allowed too."""
    failing = context.examiner.failing(checked.run.trial) if checked.run.trial else {UNCHECKED}
    return sorted({*checked.tally.tolerated.first, *failing})


def _not_committed(run: PlanRun, why: str, *, can_mend: bool) -> Asked:
    """A batch is committed only with a proof that holds."""
    options = [(Option.GO_ON, "once you have mended that")] * can_mend + [(Option.WAIVE, "to leave it uncommitted")]
    return Asked(UNCOMMITTED, f"Batch {run.done} is accepted, and cannot be committed: {why}", tuple(options))
