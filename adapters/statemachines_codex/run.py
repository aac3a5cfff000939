"""What the controller remembers beside the cycle: the plan, how far it has got, and what it saw of the workspace.

Each root has one instance, which its plans take in turn.
"""

from enum import Enum, auto
from typing import TypeAlias

from attrs import Factory, evolve, frozen

from statemachines import ANY, Lifecycle, Reason, on
from statemachines.adapter.checks import ANYTHING
from statemachines_codex.advice import STOP
from statemachines_codex.plan import CheckCommand, Plan, PlannedBatch


class RunState(Enum):
    OPEN = auto()
    STOPPING = auto()
    ENDED = auto()


OPEN, STOPPING, ENDED = RunState


@frozen(kw_only=True)
class PlanRun:
    plan: Plan
    answers: dict[str, str] = Factory(dict)
    """What the plan lacks, by item of the preflight."""
    cycle: str | None = None
    home: str | None = None
    """The host and folder of the Codex that keeps the cycle's threads."""
    done: int = 0
    """How many of the plan's steps are accepted."""
    snapshot: str | None = None
    """The workspace as it must be found, unless `writing`. None once the user has had a hand in it."""
    writing: bool = False
    baseline: str | None = None
    """The workspace before the step in hand. None between steps."""
    written: tuple[str, ...] = ()
    """What the writable turns of that step changed."""
    checked: tuple[str, ...] = ()
    """What its checks last showed, for the reviewer or the repair."""
    passed: tuple[CheckCommand, ...] = ()
    failed: tuple[CheckCommand, ...] = ()
    waived: tuple[CheckCommand, ...] = ()
    """Checks that were failing when the user accepted their step."""
    stale: tuple[CheckCommand, ...] = ()
    """Checks of accepted steps whose scope has been written since they last ran."""
    backlog: tuple[str, ...] = ()
    """What was let stand outside any batch's disposition."""
    guidance: tuple[str, ...] = ()
    cause: Reason | None = None
    """Why the controller last blocked the cycle."""
    tokens: dict[str, int] = Factory(dict)

    @property
    def answered_plan(self) -> Plan:
        return self.plan.filled(self.answers)

    @property
    def step(self) -> PlannedBatch:
        return self.answered_plan.batches[self.done]


@frozen
class Adopt:
    plan: Plan


@frozen
class Answer:
    answers: dict[str, str]


@frozen
class Guide:
    guidance: tuple[str, ...]


@frozen
class Attach:
    cycle: str
    home: str


@frozen
class Pin:
    snapshot: str


@frozen
class Begin:
    """A batch of the step in hand is sent."""


@frozen
class Write:
    """A writable turn is about to start."""


@frozen
class Wrote:
    """Its thread is proven stopped."""

    snapshot: str
    paths: tuple[str, ...]


@frozen
class Check:
    shown: tuple[str, ...]
    passed: tuple[CheckCommand, ...]
    failed: tuple[CheckCommand, ...]


@frozen
class Settle:
    """The stale checks have passed again, or the user has waived what they found."""

    backlog: tuple[str, ...] = ()


@frozen
class Advance:
    pass


@frozen
class Explain:
    cause: Reason | None


@frozen
class Spend:
    tokens: dict[str, int]


@frozen
class AskToStop:
    pass


@frozen
class End:
    pass


def continues(run: PlanRun, plan: Plan) -> bool:
    return plan.name == run.plan.name and plan.batches[: run.done] == run.plan.batches[: run.done]


def no_cycle_yet(run: PlanRun, event: Adopt) -> Reason | None:
    """No cycle has been started for the last plan."""
    return None if run.cycle is None else _plan_changed(run)


def leaves_the_past_alone(run: PlanRun, event: Adopt) -> Reason | None:
    """The plan is the open cycle's own, changed only where the cycle has not got to."""
    begun = run.done + (run.baseline is not None)
    now, then = ([step.objective for step in plan.batches[:begun]] for plan in (event.plan, run.plan))
    same = continues(run, event.plan) and now == then and event.plan.repair_budget == run.plan.repair_budget
    return None if same else _plan_changed(run)


def _plan_changed(run: PlanRun) -> Reason:
    """The refusal to change an open cycle's name, repair budget, accepted batches or objective in hand."""
    message = (
        f"cycle {run.cycle} is open for {run.plan.name!r}: its name, its repairBudget, "
        f"its {run.done} accepted batches and the objective in hand cannot change"
    )
    return Reason.mended_by("plan-changed", message, "undo that change, or end the cycle first:", STOP)


def amend(run: PlanRun, event: Adopt) -> PlanRun:
    return _touched(evolve(run, plan=event.plan, answers={}))


def start_over(run: PlanRun, event: Adopt) -> PlanRun:
    """What an earlier cycle accepted of the same plan is not done again, and what it left unjudged is still judged."""
    if not continues(run, event.plan):
        return PlanRun(plan=event.plan)
    answers = run.answers if event.plan == run.plan else {}
    fresh = PlanRun(
        plan=event.plan, answers=answers, done=run.done, waived=run.waived, stale=_stale(run), backlog=run.backlog
    )
    if run.done == len(event.plan.batches):  # the plan has dropped any step that was in hand
        left = (f"{path} was changed by a batch that was never accepted" for path in run.written)
        return evolve(fresh, backlog=(*run.backlog, *left))
    kept = evolve(fresh, baseline=run.baseline, written=run.written, writing=run.writing, snapshot=run.snapshot)
    return _touched(kept)


def answer(run: PlanRun, event: Answer) -> PlanRun:
    return evolve(run, answers=run.answers | event.answers)


def guide(run: PlanRun, event: Guide) -> PlanRun:
    return _touched(evolve(run, guidance=run.guidance + event.guidance))


def attach(run: PlanRun, event: Attach) -> PlanRun:
    return evolve(run, cycle=event.cycle, home=event.home)


def pin(run: PlanRun, event: Pin) -> PlanRun:
    return evolve(run, snapshot=event.snapshot)


def begin(run: PlanRun, event: Begin) -> PlanRun:
    return evolve(run, baseline=run.baseline or run.snapshot)


def write(run: PlanRun, event: Write) -> PlanRun:
    return evolve(run, writing=True)


def wrote(run: PlanRun, event: Wrote) -> PlanRun:
    return evolve(run, writing=False, snapshot=event.snapshot, written=tuple(sorted({*run.written, *event.paths})))


def check(run: PlanRun, event: Check) -> PlanRun:
    return evolve(run, checked=event.shown, passed=event.passed, failed=event.failed)


def advance(run: PlanRun, event: Advance) -> PlanRun:
    ran = run.passed + run.failed
    stale = tuple(command for command in _stale(run) if command not in ran)
    waived = tuple(command for command in run.waived if command not in ran) + run.failed
    between_steps = evolve(run, baseline=None, written=(), checked=(), passed=(), failed=())
    return evolve(between_steps, done=run.done + 1, stale=stale, waived=waived)


def settle(run: PlanRun, event: Settle) -> PlanRun:
    return evolve(run, stale=(), backlog=run.backlog + event.backlog)


def explain(run: PlanRun, event: Explain) -> PlanRun:
    return evolve(run, cause=event.cause)


def spend(run: PlanRun, event: Spend) -> PlanRun:
    return evolve(run, tokens=run.tokens | event.tokens)


def _stale(run: PlanRun) -> tuple[CheckCommand, ...]:
    """Counting what the step in hand wrote. A scope that was only ever an answer may be unknown by now."""
    disturbed = (
        command
        for step in run.answered_plan.batches[: run.done]
        if any(path in ANYTHING or step.allows(path) or not step.allowed_scope for path in run.written)
        for command in step.checks
        if command not in run.waived
    )
    return tuple(dict.fromkeys((*run.stale, *disturbed)))


def _touched(run: PlanRun) -> PlanRun:
    return run if run.writing else evolve(run, snapshot=None)


RunEvent: TypeAlias = (
    Adopt
    | Answer
    | Guide
    | Attach
    | Pin
    | Begin
    | Write
    | Wrote
    | Check
    | Advance
    | Settle
    | Explain
    | Spend
    | AskToStop
    | End
)
LIVE = [OPEN, STOPPING]

# fmt: off
RUN = Lifecycle[RunState, PlanRun, RunEvent]("statemachines.codex-run", PlanRun, initial=OPEN, transitions=[
    on(Adopt,     ENDED, OPEN,     apply=start_over),
    on(Adopt,     OPEN,  None,     guards=[no_cycle_yet], apply=start_over),
    on(Adopt,     OPEN,  None,     guards=[leaves_the_past_alone], apply=amend),
    on(Answer,    OPEN,  None,     apply=answer),
    on(Guide,     OPEN,  None,     apply=guide),
    on(Attach,    LIVE,  None,     apply=attach),
    on(Pin,       LIVE,  None,     apply=pin),
    on(Begin,     LIVE,  None,     apply=begin),
    on(Write,     LIVE,  None,     apply=write),
    on(Wrote,     LIVE,  None,     apply=wrote),
    on(Check,     LIVE,  None,     apply=check),
    on(Advance,   LIVE,  None,     apply=advance),
    on(Settle,    LIVE,  None,     apply=settle),
    on(Explain,   LIVE,  None,     apply=explain),
    on(Spend,     ANY,   None,     apply=spend),
    on(AskToStop, LIVE,  STOPPING),
    on(End,       LIVE,  ENDED),
])
# fmt: on
