"""From a pushed result to its disposition: the scope, then the checks, then a reviewer where the plan wants one."""

from collections.abc import Iterator

from attrs import evolve

from statemachines.cer.commands.sending import Order
from statemachines.cer.cycle.events import Closure
from statemachines.cer.documents.disposition import (
    AcceptedAs,
    AuthorityEffect,
    CloseBundle,
    Disposition,
    ProgressEffect,
)
from statemachines.cer.documents.packet import is_reviewer
from statemachines.cer.status import CycleView, OpenBatch
from statemachines.kernel import documents
from statemachines.kernel.errors import Reason, Refused
from statemachines.workspace.snapshot import ANYTHING
from statemachines_codex import briefing, courier, roles
from statemachines_codex import run as runs
from statemachines_codex.briefing import listed
from statemachines_codex.checks import Checked
from statemachines_codex.plan import Command
from statemachines_codex.reports import Findings, Result, Review
from statemachines_codex.session import Session
from statemachines_codex.status import DECIDE


async def judge_result(session: Session, view: CycleView) -> None:
    batch = view.open[-1]
    made = _disposition(batch, _result(batch))
    if strays := tuple(_strays(session)):
        made = evolve(made, worker_regressions=(f"outside the scope: undo your changes to {listed(strays)}",))
    if batch.blocker:
        with session.together():
            session.cycles.judge(session.id, made)
            session.cycles.ask(session.id, f"{batch.role} is blocked: {batch.blocker} How should it go on?")
        return
    checks = [] if strays else [await _verdict(session, command) for command in session.run.step.checks]
    made = evolve(made, acceptance_blockers=tuple(str(check) for check in checks if not check.passed))
    shown = runs.Check(
        tuple(check.with_output() for check in checks),
        passed=tuple(check.command for check in checks if check.passed),
        failed=tuple(check.command for check in checks if not check.passed),
    )
    if made.defects or not session.run.step.reviewed:
        with session.together():
            session.note(shown)
            _dispose(session, batch, made)
    else:
        session.note(shown)
        await _send_for_review(session, view)


def judge_review(session: Session, view: CycleView) -> None:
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
    session.say(f"{batch.role}: {review.summary}")
    with session.together():
        session.cycles.judge(session.id, evolve(verdict, scope_change_requests=()))  # or the cycle would block between
        _dispose(session, candidate, made)
        session.note_tokens()


async def recheck(session: Session) -> None:
    """The checks of accepted batches still pass where later batches have written into their scope."""
    checks = [await _run_check(session, command) for command in session.run.stale]
    # No repair is sent: the later batch may have meant it, which only the user can say.
    if broken := [str(check) for check in checks if not check.passed]:
        message = f"Later work has broken an accepted batch: {'; '.join(broken)}"
        fix = (
            "mend it, or add a batch that does, and run the plan again\n"
            "to close with it as it is: statemachines codex decide --waive"
        )
        session.ask(Reason("check-regressed", message, fix))


def judge_closeout(session: Session, batch: OpenBatch) -> None:
    """The executor's closeout says that the writer is closed."""
    result = _result(batch)
    if result.writer_closed and not batch.blocker:
        session.cycles.finish(session.id, Closure(session.stopped(), writer_closed=True))
        return
    courier.withdraw(session, batch, "it does not say that the writer is closed")
    session.ask(Reason("writer-not-closed", f"{batch.role} did not close: {result.summary} Ask it again?", DECIDE))


def _dispose(session: Session, batch: OpenBatch, made: Disposition) -> None:
    if made.defects:
        session.cycles.judge(session.id, made)
        session.say(f"{batch.batch_id} is not accepted: {'; '.join(made.defects)}")
        return
    try:
        session.cycles.judge(session.id, evolve(made, progress_effect=ProgressEffect.ACCEPTED_OUTCOME_DELTA))
    except Refused as refusal:  # a reviewer has withheld its pass, and named no fault
        doubts = tuple(reason.message for reason in refusal.reasons)
        session.cycles.judge(session.id, evolve(made, unmet_conditions=doubts))
        session.cycles.ask(session.id, f"{'; '.join(doubts)}. How should the work go on?")
    else:
        run = session.note(runs.Advance())
        session.say(f"{batch.batch_id} is accepted: {run.done} of {len(run.plan.batches)} done")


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


def _strays(session: Session) -> Iterator[str]:
    """What this step's turns wrote outside its scope, and is not yet as it was."""
    run = session.run
    step = run.step
    if outside := [path for path in run.written if not step.allows(path)]:
        differing = set(session.changes(run.baseline, run.snapshot))
        yield from (path for path in outside if path in differing or differing == set(ANYTHING))


async def _verdict(session: Session, command: Command) -> Checked:
    """Each check can be run."""
    check = await _run_check(session, command)
    if not check.gave_a_verdict:
        fix = "correct the plan or install the program, and run the plan again"
        session.ask(Reason("check-not-run", f"{check}. Run it again?", fix))
    return check


async def _run_check(session: Session, command: Command) -> Checked:
    """A check must leave the source as it found it."""
    run = session.run
    check = await session.checks.run(command, run.plan.check_timeout_ms)
    session.say(str(check))
    after = check.result.snapshot_after or session.snapshots.take(session.root)
    if changed := session.changes(run.snapshot, after):
        # Untracked files that the executor did not write are the check's by-products, such as a built site.
        source = {*run.written, *ANYTHING, *session.snapshots.tracked(session.root, changed)}
        if source.intersection(changed):
            session.confirm_zero_write(f"during the check {command[0]}")
        session.note(runs.Pin(after))
    return check


async def _send_for_review(session: Session, view: CycleView) -> None:
    used = {sent.role for sent in view.batches}
    fresh = [r.name for r in view.roles if is_reviewer(r.name) and r.ready and not r.retired and r.name not in used]
    if not fresh:
        await roles.create(session, view, "R")
        await roles.make_ready(session)
        fresh = [session.view().roles[-1].name]
    order = Order(briefing.review(session.run, view.open[-1]), role=fresh[0])
    await courier.deliver(session, session.cycles.send(session.id, order).open[-1].packet)
