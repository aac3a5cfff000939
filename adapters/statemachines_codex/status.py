"""Where a plan stands. Codex is not asked."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from attrs import evolve, frozen

from statemachines import Instance, InvalidInput, Project, Reason, Refused, __version__
from statemachines.adapter import Command, Kept
from statemachines.adapter.cer import MAX_QUESTIONS, CycleView, Question, card, out_of_repairs, was_killed
from statemachines.adapter.checks import Change, Diff
from statemachines_codex import advice, cards
from statemachines_codex.cards import BatchReport, CheckReport
from statemachines_codex.moves import briefing
from statemachines_codex.moves.context import changes_of, run_id
from statemachines_codex.rules.model import PlanRun
from statemachines_codex.rules.question import Asked, Option
from statemachines_codex.run import ENDED, RUN, RunState


@frozen(kw_only=True)
class PlanStatus:
    state: str
    """The cycle's. Before there is one: BLOCKED on the plan's questions, STARTING or STOPPED."""
    name: str
    cycle: str | None
    done: int
    batches: int
    results: tuple[BatchReport, ...]
    checks: tuple[CheckReport, ...]
    """On the closing source."""
    other_changes: tuple[str, ...]
    """At the close: the uncommitted files that are not as an accepted batch left them."""
    unmet: tuple[str, ...]
    """Once the cycle has ended."""
    tokens: int | None
    questions: tuple[str, ...]
    reasons: tuple[Reason, ...]
    """Why it is BLOCKED or stands still, each with a way forward."""
    threads: dict[str, str]
    """Each role's thread."""
    backlog: tuple[str, ...]
    card: str


def held_run(project: Project) -> Instance[RunState, PlanRun]:
    """A plan has been run in this folder.

    Gives that run.
    """
    if held := project.journal.find(RUN, run_id(project)):
        return held
    raise Refused(Reason.mended_by("not-found", f"no plan has been run in {run_id(project)}", advice.RUN_PLAN))


def gaps(project: Project, run: PlanRun) -> tuple[Question, ...]:
    """The first of the questions that the plan leaves open."""
    return tuple(islice(briefing.preflight(run, project.workspace.root).gaps(), MAX_QUESTIONS))


def asked(run: PlanRun, view: CycleView) -> list[Asked]:
    """No question is waiting for the user's answer.

    Gives the open ones. One that is not this controller's came from `cycle ask`, or an earlier release.
    """
    known = {out_of_repairs(view.defects).text: (Option.REPAIR, "for one more repair")}
    return [
        run.question
        if run.question and run.question.text == text
        else Asked("decision-needed", text, (known.get(text, (Option.GO_ON, "to go on, with any --answer")),))
        for text in view.questions
    ]


def status(project: Project) -> PlanStatus:
    _, run = held = held_run(project)
    again = advice.run_again(run_id(project), run.plan_file)
    now = status_of(held, project.cycles.status(run.cycle) if run.cycle else None, gaps(project, run), again)
    is_left = run.cycle and held.state is not ENDED and not now.reasons and was_killed(project.workspace, run.cycle)
    return evolve(now, reasons=(unattended(again),)) if is_left else now


def unattended(again: Command) -> Reason:
    """While a plan's cycle is open, a `codex run` is working on it."""
    ways = "go on:", again, "or end it:", advice.STOP
    return Reason.mended_by("controller-gone", "no controller is running this plan", *ways)


def status_of(
    held: Instance[RunState, PlanRun], view: CycleView | None, lacking: Sequence[Question], again: Command
) -> PlanStatus:
    """`again` is the command that runs the plan."""
    state, run = held
    unanswered = () if state is ENDED else tuple(map(gap, lacking))
    phase = "BLOCKED" if unanswered else view.state.value if view else "STOPPED" if state is ENDED else "STARTING"
    results = cards.reports_of(run)
    checks = tuple(map(cards.check_report, run.closing.checks)) if run.is_closing else ()
    others = run.others if run.is_closing else ()
    unmet = tuple(cards.unmet(run)) if phase in ("CLOSED", "STOPPED") else ()
    backlog = (*run.backlog, *(view.backlog if view else ()), *run.waived)
    backlog += tuple(f"{path} was changed by a batch that was never accepted" for path in run.abandoned)
    headline = view.headline if view and not unanswered else f"CER {phase}"
    title = f"cycle {run.cycle}: {run.plan.name}" if run.cycle else run.plan.name
    return PlanStatus(
        state=phase,
        name=run.plan.name,
        cycle=run.cycle,
        done=run.done,
        batches=len(run.plan.batches),
        results=results,
        checks=checks,
        other_changes=others,
        unmet=unmet,
        tokens=sum(run.tokens.values()) or None,
        questions=tuple(reason.message for reason in unanswered) or (view.questions if view else ()),
        reasons=unanswered or (tuple(_for_codex(reason, run, view, again) for reason in view.blockers) if view else ()),
        threads={role.name: role.thread_id for role in (view.roles if view else ()) if role.thread_id},
        backlog=backlog,
        card=card(headline, [title, *_lines(run, results, checks, others, unmet)], __version__),
    )


def diff(project: Project, batch: int | None, files: Sequence[str], page: int, size: int | None) -> Diff:
    """That of one batch, or of all that have begun."""
    run = held_run(project).data
    works = [*run.accepted, *filter(None, [run.work])]
    if batch is not None and not 1 <= batch <= len(works):
        raise InvalidInput.of(f"batch: {len(works)} have begun, and {batch} is not among them")
    chosen = [(work, work.change) for work in (works if batch is None else [works[batch - 1]]) if work.change]
    if not chosen:
        return Diff((), "")
    snapshots, changes = project.workspace.snapshots, changes_of(project, chosen[0][0])
    before = start = after = chosen[-1][1].after
    for work, change in reversed(chosen):  # each file as the first batch that changed it found it
        before, start = (
            snapshots.graft(before, change.before, work.files),
            snapshots.graft(start, change.start, work.files),
        )
    for work, change in chosen:
        after = snapshots.graft(after, change.after, work.files)
    withheld = {path for work, change in chosen if work.ignored for path in changes.unignored(change, work.ignored, ())}
    return changes.diff(Change(before, start, after), withheld, files, page, size)


def kept(project: Project) -> Kept:
    """What `prune` leaves: the diffs of each root's last plan, and all that an open one may still need."""
    snapshots, changes, results = [], [], []
    for state, run in project.journal.list(RUN).values():
        works = [*run.accepted, *filter(None, [run.work])]
        spans = [work.change for work in works if work.change]
        changes += [pair for each in spans for pair in ((each.before, each.start), (each.start, each.after))]
        if state is not ENDED or run.done < len(run.plan.batches):
            snapshots += [side for each in (*spans[:1], *spans[-1:]) for side in (each.before, each.start, each.after)]
            snapshots += filter(None, [run.snapshot])
        baselines = [*run.outset.values(), *run.exam.baselines.values()]
        runs = [c.run for work in works for c in work.exam.checks] + [r for b in baselines for r in b.start + b.commit]
        results += [each.trial.results for each in runs if each.trial and each.trial.results]
    return Kept(snapshots, changes, results)


def gap(question: Question) -> Reason:
    """The plan has an outcome and sources, and each batch has paths and some way to fail, such as a check."""
    key = {"endpoint": "anchor.outcome", "permissions": "allowedScope", "acceptance": "checks or review"}
    first = f"give {key.get(question.topic, question.topic)} in the plan, or"
    answer = advice.decide(question.id, "--answer", advice.TEXT)
    return Reason.mended_by("preflight-incomplete", question.text, first, answer)


def _lines(
    run: PlanRun,
    results: Sequence[BatchReport],
    checks: Sequence[CheckReport],
    others: Sequence[str],
    unmet: tuple[str, ...],
) -> Iterator[str]:
    for report in results:
        yield f"batch {report.number}, {report.state}: {' '.join(report.objective.split())}"
        yield from cards.lines_of(report)
    closing = list(cards.rows(**cards.closing_rows(run, checks, others, unmet)))
    yield from ["the source as it was last seen:", *closing] if closing else ()


def _for_codex(blocker: Reason, run: PlanRun, view: CycleView, again: Command) -> Reason:
    """The cycle names ways forward for a controller. Its user has others."""
    if question := next((each for each in asked(run, view) if each.text == blocker.message), None):
        return question.reason
    if run.cause and blocker.code == "recovery-required":
        return run.cause
    mended_by = partial(Reason.mended_by, blocker.code, blocker.message, retryable=blocker.retryable)
    may_create = any("--allow-create" in command.argv for command in blocker.commands)
    return mended_by(advice.ALLOW_CREATE if may_create else again)
