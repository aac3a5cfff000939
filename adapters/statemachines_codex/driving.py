"""The controller's loop. It reads where the cycle stands and takes the one step that follows.

It keeps nothing between steps but the journal, so resuming after a crash is the same loop, entered again.
"""

from attrs import evolve

from statemachines.cer.commands.sending import Order
from statemachines.cer.cycle.events import Decision
from statemachines.cer.cycle.model import Stage
from statemachines.cer.cycle.table import CLOSED, CYCLE
from statemachines.cer.documents.disposition import Checkpoint
from statemachines.cer.documents.packet import Purpose, is_reviewer
from statemachines.cer.machines.batch import BatchState
from statemachines.cer.status import CycleView
from statemachines.kernel.errors import Reason, Refused
from statemachines_codex import briefing, courier, judging, roles
from statemachines_codex import run as runs
from statemachines_codex.session import Session
from statemachines_codex.status import DECIDE, RESUME


async def drive(session: Session, *, new_steps: bool, close: bool) -> None:
    """Returns when there is nothing left to do, or the user has a question to answer."""
    if (view := session.view()).state not in CYCLE.final:
        await _take_over(session, view)
    while (view := session.view()).state not in CYCLE.final:
        run = session.run
        if view.questions:
            return
        if roles.newcomer(view):
            await roles.make_ready(session)
        elif view.open:
            await _attend(session, view)
        elif all(role.retired or is_reviewer(role.name) for role in view.roles):
            await roles.create(session, view, "E")
        elif run.baseline or (new_steps and run.done < len(run.plan.batches)):
            await _send_step(session, view)
        elif close:
            await _send_closeout(session)
        else:
            return
    if view.state is CLOSED:
        await roles.tidy(session, view)
    session.note(runs.End())


async def stand_down(session: Session) -> None:
    """Prove every thread stopped, and record what the writer left."""
    await roles.reclaim(session, view := session.view())
    session.note_writes()
    if view.open and (batch := view.open[-1]).state is BatchState.IN_PROGRESS:
        cause = _interrupted(batch.batch_id)
        with session.together():
            session.cycles.lose(session.id, cause.message)
            session.note(runs.Explain(cause))


async def stop(session: Session) -> None:
    session.checks.stop_left_overs()
    await stand_down(session)
    with session.together():
        if session.view().state not in CYCLE.final:
            session.cycles.stop(session.id, session.stopped())
        session.note(runs.End())


def _interrupted(batch_id: str) -> Reason:
    """A batch that was started has run to its end."""
    return Reason("recovery-required", f"{batch_id} was interrupted, and its thread has stopped", RESUME)


async def _take_over(session: Session, view: CycleView) -> None:
    session.checks.stop_left_overs()
    gone = await roles.reclaim(session, view)
    session.note_writes()
    if session.run.snapshot and (view.open or roles.newcomer(view)):
        session.confirm_zero_write("since the controller last looked")
    else:
        session.note(runs.Pin(session.snapshots.take(session.root)))
        if len(view.open) > 1:
            courier.withdraw(session, view.open[-1], "the workspace may have changed under the review")
    for role in gone:
        session.cycles.retire(session.id, role.name, session.stopped("Codex no longer has the thread"))
        session.say(f"{role.name} is retired: Codex no longer has its thread")
    if (anchor := briefing.anchor(session.run.answered_plan)) != evolve(view.anchor, authority="", difference=""):
        replacement = evolve(anchor, authority="the user's plan", difference=f"it was: {view.anchor.outcome}")
        session.cycles.decide(session.id, Decision(anchor=replacement))
    if view.batches:
        session.cycles.resume(session.id)


async def _attend(session: Session, view: CycleView) -> None:
    batch = view.open[-1]
    if batch.stage is not Stage.REPORTED:
        await courier.follow_up(session, batch)
    elif is_reviewer(batch.role):
        judging.judge_review(session, view)
    elif view.batches[-1].purpose is Purpose.CLOSEOUT:
        judging.judge_closeout(session, batch)
    else:
        await judging.judge_result(session, view)


async def _send_step(session: Session, view: CycleView) -> None:
    run = session.run
    try:
        with session.together():
            if view.drift_due:
                session.cycles.checkpoint(session.id, _on_course(run.step.objective))
            sent = session.cycles.send(session.id, Order(briefing.work(run, view)))
            session.note(runs.Begin())
    except Refused as refusal:
        if "same-failure-class" not in refusal.codes:
            raise
        session.ask(_needs_another_method(view))
    await courier.deliver(session, sent.open[-1].packet)


def _needs_another_method(view: CycleView) -> Reason:
    """A failure that two repairs have left is next tried in another way."""
    message = f"Repairs by this method have not mended: {'; '.join(view.defects)}. What should be tried instead?"
    return Reason("same-failure-class", message, DECIDE)


async def _send_closeout(session: Session) -> None:
    await judging.recheck(session)
    with session.together():
        session.note(runs.Settle())
        session.cycles.checkpoint(session.id, _on_course("the writer is closed"))
        sent = session.cycles.close(session.id)
    await courier.deliver(session, sent.open[-1].packet)


def _on_course(expected: str) -> Checkpoint:
    """Every batch comes from the user's plan, and nothing that a role proposes ever does."""
    return Checkpoint(serves_anchor=True, expected_difference=expected, mainline_replaced=False)
