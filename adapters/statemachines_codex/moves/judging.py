"""The dispositions of results. A review and its candidate are judged in one commit."""

from attrs import evolve

from statemachines.adapter import documents
from statemachines.adapter.cer import (
    AcceptedAs,
    AuthorityEffect,
    CloseBundle,
    Closure,
    Disposition,
    OpenBatch,
    ProgressEffect,
)
from statemachines.adapter.checks import Baseline, Contribution
from statemachines_codex import cards
from statemachines_codex import run as runs
from statemachines_codex.moves import checking, delivery, roles, watching
from statemachines_codex.moves.context import CycleContext
from statemachines_codex.reports import Findings, Result
from statemachines_codex.rules import drift
from statemachines_codex.rules.model import Verdict
from statemachines_codex.rules.question import Asked, Option
from statemachines_codex.rules.situation import Situation, outcome_of

_DEFECTS_SHOWN = 3


def set_aside(context: CycleContext, now: Situation) -> None:
    """The user has had the step sent again. The defects that were open before it still are."""
    with context.together():
        _judge(context, now, evolve(_of_the_result(now), acceptance_blockers=now.cycle.defects, checks=()))
        context.note(runs.Reject(()))


def reject(context: CycleContext, now: Situation) -> None:
    strays = now.stray_defects
    blockers = tuple(defect for defect in now.defects if defect not in strays)
    with context.together():
        _judge(context, now, evolve(_of_the_result(now), acceptance_blockers=blockers, worker_regressions=strays))
        context.note(runs.Reject(now.defects, now.review_defects))
    shown, rest = now.defects[:_DEFECTS_SHOWN], now.defects[_DEFECTS_SHOWN:]
    more = f"; and more ({len(now.defects)} findings in all)" if rest else ""
    context.say(f"{now.candidate.batch_id} is not accepted: {'; '.join(shown)}{more}")


def accept(context: CycleContext, now: Situation) -> None:
    """A step whose objective the user has waived goes by, and completes no condition."""
    watching.confirm_zero_write(context, f"before {now.candidate.batch_id} was accepted")
    run, work, made = now.run, now.work, _of_the_result(now)
    made = evolve(made, adjacent_backlog=(*made.adjacent_backlog, *work.waived))
    if not work.is_unproven:
        known = [goal for goal in drift.goals(run)[run.done : run.done + 1] if goal in now.cycle.anchor.conditions]
        made = evolve(made, progress_effect=ProgressEffect.ACCEPTED_OUTCOME_DELTA, completed_conditions=tuple(known))
    losing = ((c, run.exam.baselines.get(str(c.check), Baseline())) for c in run.exam.checks if c.tally.lost)
    lost = tuple(name for pair in losing for name in checking.standing(context.examiner, run, *pair).lost)
    with context.together():
        _judge(context, now, made)
        if change := work.change:
            context.examiner.sign(Contribution(watching.work_name(context), change.before, change.after, finished=True))
        context.note(runs.Advance(_verdict(now), lost))
        if run.step.pause:
            context.put(_paused(now))
    said = f"{now.candidate.batch_id} is accepted: {context.run.done} of {len(run.plan.batches)} done"
    context.say("\n".join([said, *cards.lines_of(cards.reports_of(context.run)[run.done])]))


def judge_closeout(context: CycleContext, now: Situation) -> None:
    """The executor's answer to the closing batch says that it has stopped writing.

    If so, this finishes the cycle, and otherwise it asks the user.
    """
    batch = now.cycle.open[-1]
    result = documents.load(Result, batch.result, "result")
    if result.writer_closed and not batch.blocker:
        context.cycles.finish(context.id, Closure(context.stopped(), writer_closed=True))
        return
    delivery.withdraw(context, batch, "it does not say that the writer is closed")
    text = f"{batch.role} did not close in {batch.batch_id}: {result.summary}"
    context.put(Asked("writer-not-closed", text, ((Option.GO_ON, "to ask it again"),)))


def _judge(context: CycleContext, now: Situation, made: Disposition) -> None:
    if review := now.review:
        verdict = _disposition(now.cycle.open[-1], review)
        context.cycles.judge(
            context.id, evolve(verdict, accepted_as=AcceptedAs.EVIDENCE_ONLY, verdicts=review.verdicts)
        )
    context.cycles.judge(context.id, made)
    context.note_tokens()


def _of_the_result(now: Situation) -> Disposition:
    checks = tuple(map(outcome_of, now.run.exam.checks))
    return evolve(_disposition(now.candidate, now.result), files=now.work.files[:200], checks=checks)


def _disposition(batch: OpenBatch, said: Findings) -> Disposition:
    """Working material with no effect. This controller never promotes anything to an authority."""
    return Disposition(
        accepted_as=AcceptedAs.WORKING_CANDIDATE,
        authority_effect=AuthorityEffect.NONE,
        progress_effect=ProgressEffect.NONE,
        permitted_next_use=("working material for later batches",),
        forbidden_next_use=("a source of truth",),
        adjacent_backlog=said.adjacent_backlog,
        summary=said.summary,
        bundle=CloseBundle.of(batch.packet),
    )


def _verdict(now: Situation) -> Verdict | None:
    if (review := now.review) is None:
        return None
    batch = now.cycle.open[-1]
    agent = roles.agent_of(batch.packet.thread_id)
    passed = review.verdicts.passed and not review.has_faults
    return Verdict(role=batch.role, agent=agent, summary=review.summary, passed=passed, answers=review.flags)


def _paused(now: Situation) -> Asked:
    """Where the plan asks for a pause after a batch, the user has looked at that batch."""
    number = now.run.done + 1
    text = (
        f"Batch {number} is accepted, and the plan pauses here. See it with `statemachines codex diff --batch {number}`"
    )
    return Asked("paused", text, ((Option.GO_ON, "to go on, with any feedback as --answer"),))
