"""From a pushed result to its disposition: the scope, then the checks, then a reviewer where the plan wants one."""

from collections.abc import Iterator

from attrs import evolve

from statemachines import Reason, Refused
from statemachines.adapter import documents
from statemachines.adapter.cer import (
    AcceptedAs,
    AuthorityEffect,
    CloseBundle,
    Closure,
    CycleView,
    Disposition,
    OpenBatch,
    Order,
    ProgressEffect,
    is_reviewer,
)
from statemachines.adapter.checks import ANYTHING, Checked
from statemachines_codex import briefing, delivery, roles
from statemachines_codex import run as runs
from statemachines_codex.advice import DECIDE, RUN_PLAN, WAIVE
from statemachines_codex.briefing import listed
from statemachines_codex.context import CycleContext
from statemachines_codex.plan import CheckCommand
from statemachines_codex.reports import Findings, Result, Review


async def judge_result(context: CycleContext, view: CycleView) -> None:
    batch = view.open[-1]
    made = _disposition(batch, _result(batch))
    if strays := tuple(_strays(context)):
        made = evolve(made, worker_regressions=(f"outside the scope: undo your changes to {listed(strays)}",))
    if batch.blocker:
        with context.together():
            context.cycles.judge(context.id, made)
            context.cycles.ask(context.id, f"{batch.role} is blocked: {batch.blocker} How should it go on?")
        return
    checks = [] if strays else [await _verdict(context, command) for command in context.run.step.checks]
    made = evolve(made, acceptance_blockers=tuple(str(check) for check in checks if not check.passed))
    shown = runs.Check(
        tuple(check.with_output() for check in checks),
        passed=tuple(check.command for check in checks if check.passed),
        failed=tuple(check.command for check in checks if not check.passed),
    )
    if made.defects or not context.run.step.reviewed:
        with context.together():
            context.note(shown)
            _dispose(context, batch, made)
    else:
        context.note(shown)
        await _send_for_review(context, view)


def judge_review(context: CycleContext, view: CycleView) -> None:
    """The review and its candidate are judged in one commit, so that no verdict outlives its snapshot."""
    candidate, batch = view.open
    review = documents.load(Review, batch.result, "review")
    verdict = evolve(_disposition(batch, review), accepted_as=AcceptedAs.EVIDENCE_ONLY, verdicts=review.verdicts)
    made = _disposition(candidate, _result(candidate))
    made = evolve(
        made,
        acceptance_blockers=tuple(f"review: {fault}" for fault in review.acceptance_blockers),
        worker_regressions=tuple(f"review: {fault}" for fault in review.worker_regressions),
        scope_change_requests=made.scope_change_requests + review.scope_change_requests,
    )
    context.say(f"{batch.role}: {review.summary}")
    with context.together():
        context.cycles.judge(context.id, evolve(verdict, scope_change_requests=()))  # or the cycle would block between
        _dispose(context, candidate, made)
        context.note_tokens()


async def recheck(context: CycleContext) -> None:
    """Run accepted batches' checks again where later batches wrote into their scope, and ask if any fails."""
    checks = [await _run_check(context, command) for command in context.run.stale]
    # No repair is sent: the later batch may have meant it, which only the user can say.
    if broken := [str(check) for check in checks if not check.passed]:
        message = f"Later work has broken an accepted batch: {'; '.join(broken)}"
        ways = ("mend it, or add a batch that does, and then:", RUN_PLAN, "to close with it as it is,", WAIVE)
        context.ask(Reason.mended_by("check-regressed", message, *ways))


def judge_closeout(context: CycleContext, batch: OpenBatch) -> None:
    """Finish the cycle if the closeout says that the writer is closed, and otherwise ask the user."""
    result = _result(batch)
    if result.writer_closed and not batch.blocker:
        context.cycles.finish(context.id, Closure(context.stopped(), writer_closed=True))
        return
    delivery.withdraw(context, batch, "it does not say that the writer is closed")
    message = f"{batch.role} did not close: {result.summary} Ask it again?"
    context.ask(Reason.mended_by("writer-not-closed", message, DECIDE))


def _dispose(context: CycleContext, batch: OpenBatch, made: Disposition) -> None:
    if made.defects:
        context.cycles.judge(context.id, made)
        context.say(f"{batch.batch_id} is not accepted: {'; '.join(made.defects)}")
        return
    try:
        context.cycles.judge(context.id, evolve(made, progress_effect=ProgressEffect.ACCEPTED_OUTCOME_DELTA))
    except Refused as refusal:  # a reviewer has withheld its pass, and named no fault
        doubts = tuple(reason.message for reason in refusal.reasons)
        context.cycles.judge(context.id, evolve(made, unmet_conditions=doubts))
        context.cycles.ask(context.id, f"{'; '.join(doubts)}. How should the work go on?")
    else:
        run = context.note(runs.Advance())
        context.say(f"{batch.batch_id} is accepted: {run.done} of {len(run.plan.batches)} done")


def _result(batch: OpenBatch) -> Result:
    return documents.load(Result, batch.result, "result")


def _disposition(batch: OpenBatch, said: Findings) -> Disposition:
    """Working material with no effect. This controller never promotes anything to an authority."""
    return Disposition(
        accepted_as=AcceptedAs.WORKING_CANDIDATE,
        authority_effect=AuthorityEffect.NONE,
        progress_effect=ProgressEffect.NONE,
        permitted_next_use=("working material for later batches",),
        forbidden_next_use=("a source of truth",),
        adjacent_backlog=said.adjacent_backlog,
        scope_change_requests=said.scope_change_requests,
        bundle=CloseBundle.of(batch.packet),
    )


def _strays(context: CycleContext) -> Iterator[str]:
    """What this step's turns wrote outside its scope, and is not yet as it was."""
    run = context.run
    step = run.step
    if outside := [path for path in run.written if not step.allows(path)]:
        differing = set(context.changes(run.baseline, run.snapshot))
        yield from (path for path in outside if path in differing or differing == set(ANYTHING))


async def _verdict(context: CycleContext, command: CheckCommand) -> Checked:
    """Run a check, and ask the user if it cannot be run at all."""
    check = await _run_check(context, command)
    if not check.gave_a_verdict:
        first = "correct the plan or install the program, and then:"
        context.ask(Reason.mended_by("check-not-run", f"{check}. Run it again?", first, RUN_PLAN))
    return check


async def _run_check(context: CycleContext, command: CheckCommand) -> Checked:
    """Run a check, and block the cycle if it changed the source."""
    run = context.run
    check = await context.checks.run(command, run.plan.check_timeout_ms)
    context.say(str(check))
    after = check.result.snapshot_after or context.snapshots.take(context.root)
    if changed := context.changes(run.snapshot, after):
        # Untracked files that the executor did not write are the check's by-products, such as a built site.
        source = {*run.written, *ANYTHING, *context.snapshots.tracked(context.root, changed)}
        if source.intersection(changed):
            context.confirm_zero_write(f"during the check {command[0]}")
        context.note(runs.Pin(after))
    return check


async def _send_for_review(context: CycleContext, view: CycleView) -> None:
    used = {sent.role for sent in view.batches}
    fresh = [r.name for r in view.roles if is_reviewer(r.name) and r.ready and not r.retired and r.name not in used]
    if not fresh:
        await roles.create(context, view, "R")
        await roles.make_ready(context)
        fresh = [context.view().roles[-1].name]
    order = Order(briefing.review(context.run, view.open[-1]), role=fresh[0])
    await delivery.deliver(context, context.cycles.send(context.id, order).open[-1].packet)
