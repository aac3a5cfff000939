"""The controller's loop. It reads where the cycle stands and makes the move that `workflow` gives.

It keeps nothing between moves but the journal, so resuming after a crash is the same loop, entered again.
"""

from attrs import evolve

from statemachines import Reason, Refused
from statemachines.adapter.cer import (
    BatchState,
    Checkpoint,
    CycleState,
    CycleView,
    Decision,
    Order,
)
from statemachines_codex import briefing, delivery, judging, roles
from statemachines_codex import run as runs
from statemachines_codex.advice import DECIDE, RESUME
from statemachines_codex.context import CycleContext
from statemachines_codex.workflow import NEXT, Move, Situation

_ENDED = (CycleState.CLOSED, CycleState.STOPPED)


async def drive(context: CycleContext, *, may_begin: bool, may_close: bool) -> None:
    """Returns when there is nothing left to do, or the user has a question to answer."""
    if (view := context.view()).state not in _ENDED:
        await _take_over(context, view)
    move = None
    while move not in (Move.END, Move.WAIT_FOR_USER, Move.PAUSE):
        view = context.view()
        move, _ = NEXT.decide(Situation(cycle=view, run=context.run, may_begin=may_begin, may_close=may_close))
        await _make(move, context, view)


async def _make(move: Move, context: CycleContext, view: CycleView) -> None:
    match move:
        case Move.CREATE_EXECUTOR:
            await roles.create(context, view, "E")
        case Move.MAKE_ROLE_READY:
            await roles.make_ready(context)
        case Move.SEND_WORK:
            await _send_work(context, view)
        case Move.SEND_CLOSEOUT:
            await _send_closeout(context)
        case Move.START_BATCH:
            await delivery.start(context, view.open[-1].packet)
        case Move.READ_BACK:
            await delivery.read_back(context, view.open[-1])
        case Move.WITHDRAW:
            delivery.withdraw(context, view.open[-1], "it has no result, and its turn is over")
        case Move.JUDGE_WORK:
            await judging.judge_result(context, view)
        case Move.JUDGE_REVIEW:
            judging.judge_review(context, view)
        case Move.JUDGE_CLOSEOUT:
            judging.judge_closeout(context, view.open[-1])
        case Move.END:
            if view.state is CycleState.CLOSED:
                await roles.tidy(context, view)
            context.note(runs.End())


async def stand_down(context: CycleContext) -> None:
    """Prove every thread stopped, and record what the writer left."""
    await roles.reclaim(context, view := context.view())
    context.note_writes()
    if view.open and (batch := view.open[-1]).state is BatchState.IN_PROGRESS:
        cause = _interrupted(batch.batch_id)
        with context.together():
            context.cycles.lose(context.id, cause.message)
            context.note(runs.Explain(cause))


async def stop(context: CycleContext) -> None:
    context.checks.stop_left_overs()
    await stand_down(context)
    with context.together():
        if context.view().state not in _ENDED:
            context.cycles.stop(context.id, context.stopped())
        context.note(runs.End())


def _interrupted(batch_id: str) -> Reason:
    """The reason to give for a batch that was started and did not run to its end."""
    return Reason.mended_by("recovery-required", f"{batch_id} was interrupted, and its thread has stopped", *RESUME)


async def _take_over(context: CycleContext, view: CycleView) -> None:
    context.checks.stop_left_overs()
    gone = await roles.reclaim(context, view)
    context.note_writes()
    if context.run.snapshot and (view.open or roles.newcomer(view)):
        context.confirm_zero_write("since the controller last looked")
    else:
        context.note(runs.Pin(context.snapshots.take(context.root)))
        if len(view.open) > 1:
            delivery.withdraw(context, view.open[-1], "the workspace may have changed under the review")
    for role in gone:
        context.cycles.retire(context.id, role.name, context.stopped("Codex no longer has the thread"))
        context.say(f"{role.name} is retired: Codex no longer has its thread")
    if (anchor := briefing.anchor(context.run.answered_plan)) != evolve(view.anchor, authority="", difference=""):
        replacement = evolve(anchor, authority="the user's plan", difference=f"it was: {view.anchor.outcome}")
        context.cycles.decide(context.id, Decision(anchor=replacement))
    if view.batches:
        context.cycles.resume(context.id)


async def _send_work(context: CycleContext, view: CycleView) -> None:
    run = context.run
    try:
        with context.together():
            if view.drift_due:
                context.cycles.checkpoint(context.id, _on_course(run.step.objective))
            sent = context.cycles.send(context.id, Order(briefing.work(run, view)))
            context.note(runs.Begin())
    except Refused as refusal:
        if "same-failure-class" not in refusal.codes:
            raise
        context.ask(_needs_another_method(view))
    await delivery.deliver(context, sent.open[-1].packet)


def _needs_another_method(view: CycleView) -> Reason:
    """The question to ask when two repairs have left the same failure."""
    message = f"Repairs by this method have not mended: {'; '.join(view.defects)}. What should be tried instead?"
    return Reason.mended_by("same-failure-class", message, DECIDE)


async def _send_closeout(context: CycleContext) -> None:
    await judging.recheck(context)
    with context.together():
        context.note(runs.Settle())
        context.cycles.checkpoint(context.id, _on_course("the writer is closed"))
        sent = context.cycles.close(context.id)
    await delivery.deliver(context, sent.open[-1].packet)


def _on_course(expected: str) -> Checkpoint:
    """Every batch comes from the user's plan, and nothing that a role proposes ever does."""
    return Checkpoint(serves_anchor=True, expected_difference=expected, mainline_replaced=False)
