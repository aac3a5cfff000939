"""The machine that holds a `PlanRun`. Each root has one instance, which its plans take in turn."""

import shlex
from enum import Enum, auto
from typing import Any, TypeAlias

from attrs import Factory, evolve, frozen

from statemachines import ANY, Lifecycle, Reason, on
from statemachines.adapter.checks import Baseline, Change
from statemachines_codex.advice import STOP
from statemachines_codex.plan import Plan
from statemachines_codex.rules.model import FOR_ONE_STEP, UNCHECKED, Exam, PlanRun, Verdict, Work
from statemachines_codex.rules.question import Asked
from statemachines_codex.rules.rulings import Rule, obey


class RunState(Enum):
    OPEN = auto()
    STOPPING = auto()
    ENDED = auto()


OPEN, STOPPING, ENDED = RunState


@frozen
class Adopt:
    plan: Plan
    file: str | None = None


@frozen
class Answer:
    answers: dict[str, str]


@frozen
class Attach:
    cycle: str
    home: str


@frozen
class Begin:
    """The next step is taken in hand."""

    work: Work
    checks: tuple[str, ...]
    byproducts: tuple[str, ...]


@frozen
class Unbegin:
    """The source has moved on, and the executor has not been sent the step yet."""


@frozen
class Write:
    """A writable turn is about to start."""

    contributions: int


@frozen(kw_only=True)
class Pin:
    """The source as it is, with no thread at work."""

    snapshot: str
    change: Change | None = None
    later: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    irreparable: tuple[str, ...] = ()
    byproducts: tuple[str, ...] = ()
    summaries: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@frozen
class Measure:
    """Baselines have been taken."""

    own: dict[str, Baseline]
    outset: dict[str, Baseline] = Factory(dict)
    to_mend: tuple[str, ...] = ()


@frozen
class Examine:
    exam: Exam
    others: tuple[str, ...] = ()


@frozen
class Reject:
    defects: tuple[str, ...]
    by_review: tuple[str, ...] = ()


@frozen
class Advance:
    verdict: Verdict | None
    lost: tuple[str, ...] = ()


@frozen
class Commit:
    id: str


@frozen
class Ask:
    question: Asked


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


def has_other_checks(run: PlanRun, plan: Plan) -> bool:
    """For the step in hand, so that what its checks have shown so far no longer decides."""
    then, now = ([(s.checks, s.network) for s in each.batches[run.done : run.done + 1]] for each in (run.plan, plan))
    return bool(run.work) and then != now


def no_cycle_yet(run: PlanRun, event: Adopt) -> Reason | None:
    """No cycle has been started for the last plan."""
    return None if run.cycle is None else _plan_changed(run)


def leaves_the_past_alone(run: PlanRun, event: Adopt) -> Reason | None:
    """The plan is the open cycle's own, changed only where the cycle has not got to."""
    begun = run.done + bool(run.work and run.work.sent)
    now, then = (
        ([step.objective for step in plan.batches[:begun]], plan.repair_budget, plan.high_risk)
        for plan in (event.plan, run.plan)
    )
    return None if continues(run, event.plan) and now == then else _plan_changed(run)


def _plan_changed(run: PlanRun) -> Reason:
    """An open plan keeps its name, repair budget, risk, accepted batches and the current batch's objective."""
    message = (
        f"cycle {run.cycle} is open for {run.plan.name!r}: its name, repairBudget and highRisk, "
        f"its {run.done} accepted batches and the objective in hand cannot change"
    )
    return Reason.mended_by("plan-changed", message, "undo that change, or end the cycle first:", STOP)


def amend(run: PlanRun, event: Adopt) -> PlanRun:
    if event.plan == run.plan:
        return evolve(run, plan_file=event.file or run.plan_file)
    rejected = run.work.rejected if run.work and not has_other_checks(run, event.plan) else None
    run = evolve(run, plan=event.plan, plan_file=event.file or run.plan_file, answers={}, closing=Exam())
    if run.work and run.work.sent:
        return _with_work(run, exam=evolve(run.exam, snapshot=None), rejected=rejected)
    return evolve(unbegin(run, Unbegin()), touched=True)


def start_over(run: PlanRun, event: Adopt) -> PlanRun:
    """What an earlier cycle accepted of the same plan is not done again, and what it left unjudged is still judged."""
    if not continues(run, event.plan):
        return PlanRun(plan=event.plan, plan_file=event.file)
    run = evolve(amend(run, event), cycle=None, home=None, touched=True, question=None, cause=None, heard=(), tokens={})
    if run.work and run.done == len(event.plan.batches):
        return evolve(run, work=None, abandoned=(*run.abandoned, *run.work.later))
    return _with_work(run, resend=False, rejected=None) if run.work else run


def answer(run: PlanRun, event: Answer) -> PlanRun:
    return evolve(run, answers=run.answers | event.answers)


def attach(run: PlanRun, event: Attach) -> PlanRun:
    return evolve(run, cycle=event.cycle, home=event.home)


def begin(run: PlanRun, event: Begin) -> PlanRun:
    assert event.work.change
    excused = {
        check: tuple(name for name in names if name not in FOR_ONE_STEP or check not in event.checks)
        for check, names in run.excused.items()
    }
    snapshot = event.work.change.after
    return evolve(run, work=event.work, snapshot=snapshot, excused=excused, byproducts=event.byproducts, closing=Exam())


def unbegin(run: PlanRun, event: Unbegin) -> PlanRun:
    return evolve(run, work=None, outset=run.outset if run.done else {})


def write(run: PlanRun, event: Write) -> PlanRun:
    return evolve(_with_work(run, sent=True, resend=False), writing=event.contributions)


def pin(run: PlanRun, event: Pin) -> PlanRun:
    byproducts = _merged(run.byproducts, event.byproducts)
    run = evolve(run, snapshot=event.snapshot, writing=None, touched=False, byproducts=byproducts)
    if (work := run.work) is None:
        return evolve(run, notes=_merged(run.notes, event.notes))
    return _with_work(
        run,
        change=event.change,
        later=event.later,
        written=_merged(work.written, event.written),
        kept=tuple(path for path in work.kept if path not in event.written),
        irreparable=_merged(work.irreparable, event.irreparable),
        summaries=_merged(work.summaries, event.summaries),
        notes=_merged(work.notes, event.notes),
        exam=evolve(work.exam, snapshot=None) if event.summaries else work.exam,
    )


def measure(run: PlanRun, event: Measure) -> PlanRun:
    assert run.work
    exam = evolve(run.exam, baselines=run.exam.baselines | event.own)
    run = _with_work(run, exam=exam, to_mend=_merged(run.work.to_mend, event.to_mend))
    return evolve(run, outset=run.outset | event.outset)


def examine(run: PlanRun, event: Examine) -> PlanRun:
    return _with_work(run, exam=event.exam) if run.work else evolve(run, closing=event.exam, others=event.others)


def reject(run: PlanRun, event: Reject) -> PlanRun:
    assert run.work
    findings, to_retest = _merged(run.work.findings, event.defects), _merged(run.work.to_retest, event.by_review)
    rejected = run.snapshot if event.defects else run.work.rejected
    return _with_work(run, findings=findings, to_retest=to_retest, rejected=rejected, resend=False)


def advance(run: PlanRun, event: Advance) -> PlanRun:
    assert run.work
    exam, outcome = evolve(run.exam, baselines={}), run.answered_plan.anchor.outcome
    work = evolve(run.work, exam=exam, verdict=event.verdict, outcome=outcome, written=())
    return evolve(run, accepted=(*run.accepted, work), work=None, gone=_merged(run.gone, event.lost), heard=())


def commit(run: PlanRun, event: Commit) -> PlanRun:
    return evolve(run, accepted=(*run.accepted[:-1], evolve(run.accepted[-1], commit=event.id)))


def ask(run: PlanRun, event: Ask) -> PlanRun:
    return evolve(run, question=event.question)


def explain(run: PlanRun, event: Explain) -> PlanRun:
    return evolve(run, cause=event.cause)


def spend(run: PlanRun, event: Spend) -> PlanRun:
    return evolve(run, tokens=run.tokens | event.tokens)


def _with_work(run: PlanRun, **changes: Any) -> PlanRun:
    assert run.work
    return evolve(run, work=evolve(run.work, **changes))


def _merged(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))


def _from_version_1(state: str, old: Any) -> tuple[str, Any]:
    """It counted its accepted steps, and kept no evidence for them."""
    work, start = None, old["baseline"]
    if start:
        change = {"before": start, "start": start, "after": old["snapshot"] or start}
        work = {"change": change, "sent": True, "written": old["written"], "later": old["written"]}
    return state, {
        **{key: old[key] for key in ("plan", "answers", "cycle", "home", "snapshot", "cause", "tokens")},
        "backlog": old.get("backlog", []),
        "accepted": [{"outcome": old["answers"].get("endpoint", old["plan"]["anchor"]["outcome"])}] * old["done"],
        "work": work,
        "writing": 0 if old["writing"] else None,
        "touched": old["snapshot"] is None,
        "excused": {f"`{shlex.join(command)}`": [UNCHECKED] for command in old.get("waived", ())},
    }


RunEvent: TypeAlias = (
    Adopt | Answer | Attach | Begin | Unbegin | Write | Pin | Measure | Examine | Reject | Advance | Commit | Ask
    | Rule | Explain | Spend | AskToStop | End
)  # fmt: skip
LIVE = [OPEN, STOPPING]

# fmt: off
RUN = Lifecycle[RunState, PlanRun, RunEvent](
    "statemachines.codex-run", PlanRun, initial=OPEN, version=2, upgrades={1: _from_version_1}, transitions=[
    on(Adopt,     ENDED, OPEN,     apply=start_over),
    on(Adopt,     OPEN,  None,     guards=[no_cycle_yet], apply=start_over),
    on(Adopt,     OPEN,  None,     guards=[leaves_the_past_alone], apply=amend),
    on(Answer,    OPEN,  None,     apply=answer),
    on(Rule,      OPEN,  None,     apply=obey),
    on(Attach,    LIVE,  None,     apply=attach),
    on(Begin,     LIVE,  None,     apply=begin),
    on(Unbegin,   LIVE,  None,     apply=unbegin),
    on(Write,     LIVE,  None,     apply=write),
    on(Pin,       LIVE,  None,     apply=pin),
    on(Measure,   LIVE,  None,     apply=measure),
    on(Examine,   LIVE,  None,     apply=examine),
    on(Reject,    LIVE,  None,     apply=reject),
    on(Advance,   LIVE,  None,     apply=advance),
    on(Commit,    LIVE,  None,     apply=commit),
    on(Ask,       LIVE,  None,     apply=ask),
    on(Explain,   LIVE,  None,     apply=explain),
    on(Spend,     ANY,   None,     apply=spend),
    on(AskToStop, LIVE,  STOPPING),
    on(End,       LIVE,  ENDED),
])
# fmt: on
