"""The controller's loop. It reads where the cycle stands and makes the move that `workflow` gives.

It keeps nothing between moves but the journal, so resuming after a crash is the same loop, entered again.
"""

from collections.abc import Awaitable, Callable

from attrs import evolve

from statemachines import Reason
from statemachines.adapter.cer import BatchState, CycleState, CycleView, Decision, Order
from statemachines_codex import run as runs
from statemachines_codex.advice import resume
from statemachines_codex.moves import briefing, checking, committing, delivery, judging, reviewing, roles, watching
from statemachines_codex.moves.context import CycleContext
from statemachines_codex.rules import drift
from statemachines_codex.rules.situation import Situation
from statemachines_codex.workflow import NEXT, Move, has_no_result

_ENDED = (CycleState.CLOSED, CycleState.STOPPED)


async def drive(context: CycleContext, *, may_begin: bool, may_close: bool) -> None:
    """Returns when there is nothing left to do, or the user has a question to answer."""
    if (view := context.view()).state not in _ENDED:
        await _take_over(context, view, may_begin)
    move = None
    while move not in (Move.END, Move.WAIT_FOR_USER, Move.PAUSE):
        run = context.run
        now = Situation(
            cycle=context.view(),
            run=run,
            checks=checking.due(run, context.project_checks),
            project_checks=tuple(checking.checks_of(run, (), context.project_checks, required=True)),
            may_begin=may_begin,
            may_close=may_close,
        )
        move, findings = NEXT.decide(now)
        if move is Move.ASK:
            context.put(findings[-1])
        elif move in _MOVES and (making := _MOVES[move](context, now)):
            await making


async def stand_down(context: CycleContext) -> None:
    """Prove every thread stopped, and record what the writer left."""
    await roles.reclaim(context, view := context.view())
    watching.note_writes(context, was_watched=False)
    if view.open and (batch := view.open[-1]).state is BatchState.IN_PROGRESS:
        cause = _interrupted(context, batch.batch_id)
        with context.together():
            context.cycles.lose(context.id, cause.message)
            context.note(runs.Explain(cause))


async def stop(context: CycleContext) -> None:
    _stop_left_overs(context)
    await stand_down(context)
    with context.together():
        if context.view().state not in _ENDED:
            context.cycles.stop(context.id, context.stopped())
        context.note(runs.End())


def _interrupted(context: CycleContext, batch_id: str) -> Reason:
    """A batch that was started runs to its end."""
    message = f"{batch_id} was interrupted, and its thread has stopped"
    return Reason.mended_by("recovery-required", message, *resume(context.root, context.run.plan_file))


def _stop_left_overs(context: CycleContext) -> None:
    context.examiner.stop_left_overs()
    reviewing.stop_left_overs(context)


async def _take_over(context: CycleContext, view: CycleView, may_begin: bool) -> None:
    _stop_left_overs(context)
    gone = await roles.reclaim(context, view)
    watching.note_writes(context, was_watched=False)
    watching.take_over(context, is_watched=bool(view.open) or any(role.prompt for role in view.roles))
    if (work := context.run.work) and not (work.sent or may_begin):
        context.note(runs.Unbegin())
    for role, why in gone.items():
        context.cycles.retire(context.id, role, context.stopped(why))
        context.say(f"{role} is retired: {why}")
    if view.batches:
        context.cycles.resume(context.id)


def _replace_anchor(context: CycleContext, now: Situation) -> None:
    held, wanted = now.cycle.anchor, drift.anchor(now.run, now.cycle)
    parts = {"outcome": held.outcome, "sources": held.sources, "exclusions": held.exclusions}
    differences = [f"{key} was {was!r}" for key, was in parts.items() if getattr(wanted, key) != was]
    difference = "; ".join(differences) or "the plan has other batches"
    context.cycles.decide(
        context.id, Decision(anchor=evolve(wanted, authority="the user's plan", difference=difference))
    )


def _begin(context: CycleContext, now: Situation) -> None:
    watching.begin(context, checking.checks_of(now.run, [now.run.step], now.project_checks, now.run.step.commit))


async def _send_work(context: CycleContext, now: Situation) -> None:
    due, checkpoint = now.cycle.drift_due, drift.checkpoint(now)
    order = Order(briefing.work(context, now, f"due as {due}: {checkpoint}" if due else "no checkpoint is due"))

    def send() -> CycleView:
        if due:
            context.cycles.checkpoint(context.id, checkpoint)
        return context.cycles.send(context.id, order)

    await delivery.deliver(context, send)


async def _send_closeout(context: CycleContext, now: Situation) -> None:
    def send() -> CycleView:
        context.cycles.checkpoint(context.id, drift.checkpoint(now))
        return context.cycles.close(context.id)

    await delivery.deliver(context, send)


def _withdraw(context: CycleContext, now: Situation) -> None:
    why = "it has no result, and its turn is over" if has_no_result(now) else "what it rests on has changed"
    delivery.withdraw(context, now.cycle.open[-1], why)


async def _end(context: CycleContext, now: Situation) -> None:
    if now.cycle.state is CycleState.CLOSED:
        await roles.tidy(context, now.cycle)
    context.note(runs.End())


_MOVES: dict[Move, Callable[[CycleContext, Situation], Awaitable[None] | None]] = {
    Move.REPLACE_ANCHOR: _replace_anchor,
    Move.CREATE_EXECUTOR: lambda context, now: roles.create(context, now.cycle, "E"),
    Move.CREATE_REVIEWER: lambda context, now: roles.create(context, now.cycle, "R"),
    Move.CREATE_AGAIN: roles.create_again,
    Move.RECONCILE: roles.reconcile,
    Move.CHOOSE: roles.choose,
    Move.QUALIFY: roles.qualify,
    Move.BEGIN: _begin,
    Move.TAKE_BASELINES: checking.take_baselines,
    Move.SEND_WORK: _send_work,
    Move.WITHDRAW: _withdraw,
    Move.EXAMINE: checking.examine,
    Move.SEND_REVIEW: reviewing.send,
    Move.SET_ASIDE: judging.set_aside,
    Move.REJECT: judging.reject,
    Move.ACCEPT: judging.accept,
    Move.COMMIT: committing.commit,
    Move.SEND_CLOSEOUT: _send_closeout,
    Move.JUDGE_CLOSEOUT: judging.judge_closeout,
    Move.END: _end,
}
