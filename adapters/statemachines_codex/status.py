"""Where a plan stands, from the journal alone."""

from functools import partial
from itertools import islice

from attrs import frozen

from statemachines import Instance, Project, Reason, Refused, __version__
from statemachines.adapter.cer import MAX_QUESTIONS, CycleView, Question, out_of_repairs
from statemachines_codex import briefing
from statemachines_codex.advice import ALLOW_CREATE, DECIDE, RUN_PLAN, WAIVE
from statemachines_codex.run import ENDED, RUN, PlanRun, RunState


@frozen(kw_only=True)
class PlanStatus:
    state: str
    """The cycle's. Before there is one: BLOCKED on the plan's questions, STARTING or STOPPED."""
    name: str
    cycle: str | None
    done: int
    batches: int
    tokens: int | None
    questions: tuple[str, ...]
    reasons: tuple[Reason, ...]
    """Why it is BLOCKED, each with a way forward."""
    threads: dict[str, str]
    """Each role's thread."""
    backlog: tuple[str, ...]
    card: str


def run_id(project: Project) -> str:
    return project.workspace.root.as_posix()


def held_run(project: Project) -> Instance[RunState, PlanRun]:
    """This root's run. It is refused if no plan has been run here."""
    if held := project.journal.find(RUN, run_id(project)):
        return held
    raise Refused(Reason.mended_by("not-found", f"no plan has been run in {run_id(project)}", RUN_PLAN))


def gaps(project: Project, run: PlanRun) -> tuple[Question, ...]:
    """The first of the questions that the plan leaves open."""
    return tuple(islice(briefing.preflight(run, project.workspace.root).gaps(), MAX_QUESTIONS))


def status(project: Project) -> PlanStatus:
    state, run = held_run(project)
    view = project.cycles.status(run.cycle) if run.cycle else None
    unanswered = tuple(_gap(question) for question in (() if state is ENDED else gaps(project, run)))
    phase = "BLOCKED" if unanswered else view.state.value if view else "STOPPED" if state is ENDED else "STARTING"
    return PlanStatus(
        state=phase,
        name=run.plan.name,
        cycle=run.cycle,
        done=run.done,
        batches=len(run.plan.batches),
        tokens=sum(run.tokens.values()) or None,
        questions=tuple(reason.message for reason in unanswered) or (view.questions if view else ()),
        reasons=unanswered or (tuple(_for_codex(reason, run, view) for reason in view.blockers) if view else ()),
        threads=_threads(view),
        backlog=run.backlog + (view.backlog if view else ()),
        card=view.card if view and not unanswered else f"CER {phase}: {run.plan.name} (statemachines {__version__})",
    )


def _threads(view: CycleView | None) -> dict[str, str]:
    return {role.name: role.thread_id for role in (view.roles if view else ()) if role.thread_id}


def _gap(question: Question) -> Reason:
    """The reason to give for a plan with no outcome or sources, or a batch with no scope or no way to fail."""
    key = {"endpoint": "anchor.outcome", "permissions": "allowedScope", "acceptance": "checks or review"}
    first = f"give {key.get(question.topic, question.topic)} in the plan, or"
    return Reason.mended_by("preflight-incomplete", question.text, first, DECIDE)


def _for_codex(blocker: Reason, run: PlanRun, view: CycleView) -> Reason:
    """The cycle names ways forward for a controller. Its user has others."""
    asked = blocker.code == "decision-needed"
    if run.cause and (run.cause.message == blocker.message if asked else blocker.code == "recovery-required"):
        return run.cause
    mended_by = partial(Reason.mended_by, blocker.code, blocker.message, retryable=blocker.retryable)
    if blocker.message == out_of_repairs(view.defects).text:
        return mended_by("for one more repair,", DECIDE, "to accept the batch as it is,", WAIVE)
    if any("--allow-create" in command.argv for command in blocker.commands):
        return mended_by(ALLOW_CREATE)
    return mended_by(DECIDE if asked else RUN_PLAN)
