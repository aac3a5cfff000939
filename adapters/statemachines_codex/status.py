"""Where a plan stands, from the journal alone."""

from itertools import islice

from attrs import evolve, frozen

from statemachines import __version__
from statemachines.cer.cycle.model import out_of_repairs
from statemachines.cer.documents.preflight import MAX_QUESTIONS, Question
from statemachines.cer.status import CycleView
from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.lifecycle import Instance
from statemachines.operations.project import Project
from statemachines_codex import briefing
from statemachines_codex.run import ENDED, RUN, Run, RunState

DECIDE = "statemachines codex decide --answer TEXT"
RESUME = "run the plan again: a new batch will finish the work"


@frozen(kw_only=True)
class Status:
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


def held_run(project: Project) -> Instance[RunState, Run]:
    """A plan has been run here."""
    if held := project.journal.find(RUN, run_id(project)):
        return held
    raise Refused(Reason("not-found", f"no plan has been run in {run_id(project)}", "statemachines codex run PLAN"))


def gaps(project: Project, run: Run) -> tuple[Question, ...]:
    """The first of the questions that the plan leaves open."""
    return tuple(islice(briefing.preflight(run, project.workspace.root).gaps(), MAX_QUESTIONS))


def status(project: Project) -> Status:
    state, run = held_run(project)
    view = project.cycles.status(run.cycle) if run.cycle else None
    unanswered = tuple(_gap(question) for question in (() if state is ENDED else gaps(project, run)))
    phase = "BLOCKED" if unanswered else view.state.value if view else "STOPPED" if state is ENDED else "STARTING"
    return Status(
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
    """The plan has an outcome and sources, and each batch a scope and a way to fail."""
    key = {"endpoint": "anchor.outcome", "permissions": "allowedScope", "acceptance": "checks or review"}
    fix = f"give {key.get(question.topic, question.topic)} in the plan, or: {DECIDE}"
    return Reason("preflight-incomplete", question.text, fix)


def _for_codex(blocker: Reason, run: Run, view: CycleView) -> Reason:
    """The cycle names ways forward for a controller. Its user has others."""
    asked = blocker.code == "decision-needed"
    if run.cause and (run.cause.message == blocker.message if asked else blocker.code == "recovery-required"):
        return run.cause
    if blocker.message == out_of_repairs(view.defects).text:
        fix = f"for one more repair: {DECIDE}\nto accept the batch as it is: statemachines codex decide --waive"
    elif "--allow-create" in blocker.fix:
        fix = "statemachines codex decide --allow-create"
    else:
        fix = DECIDE if asked else "run the plan again"
    return evolve(blocker, fix=fix)
