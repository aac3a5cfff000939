"""A run's record: made for a new objective or for a task that is already there, or amended by whoever resumes it."""

from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Command, InvalidInput, Reason, Refused, require
from statemachines.operations.agents.roster import Roster
from statemachines.operations.context import Context
from statemachines.operations.tasks.opening import open_task
from statemachines.operations.tasks.running import folders, staffing, worktrees
from statemachines.operations.tasks.starting import ids_for, is_taken
from statemachines.tasks import advice
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.machines.budget import BUDGET, Metric
from statemachines.tasks.machines.run import RUN, Amend, Brief, Crew, Run
from statemachines.tasks.task.reserving import outside_source
from statemachines.tasks.task.table import TASK
from statemachines.workspace.paths import host_name, inside


class Asked(NamedTuple):
    id: str | None
    objective: str | None
    write: tuple[str, ...]
    checks: tuple[str, ...]
    fast: bool
    max_cost_usd: float | None
    worker: str | None
    reviewer: str | None
    network: bool
    here: bool


def run_for(context: Context, asked: Asked) -> tuple[str, bool]:
    """The run's id, and whether it is new. One that is refused leaves nothing."""
    if asked.id and context.journal.find(RUN, asked.id):
        return asked.id, False
    if asked.id and context.journal.find(TASK, asked.id):
        return _adopt(context, asked.id, asked), True
    if asked.objective is None:
        if asked.id:
            raise Refused(_unknown(asked.id))
        fix = "say what must become true, in quotes and ahead of --write, or resume a run with --id"
        raise InvalidInput.of("objective: is required", fix=fix)
    return _plan(context, _brief(context, Brief(objective=asked.objective), asked), asked), True


def amend(context: Context, run: Run, asked: Asked) -> None:
    """Agents can be changed at any time, and the rest until the task has begun."""
    task, brief = context.journal.find(TASK, run.id), _brief(context, run.brief, asked)
    if (task and brief != run.brief) or brief.objective != run.brief.objective or (asked.here and run.worktree):
        raise Refused(_taken(run.id))
    crew = run.crew if task and task.state in TASK.final else _crew(context, brief, asked, run.crew)
    if (brief, crew) != (run.brief, run.crew):
        context.journal.send(RUN, run.id, Amend(brief, crew))


def _plan(context: Context, brief: Brief, asked: Asked) -> str:
    workspace = context.workspace
    repository, head = worktrees.starting_point(workspace)
    if asked.id and not asked.here and (".." in asked.id or asked.id.endswith(".lock")):
        raise InvalidInput.of(f"id: {asked.id} cannot be the name of a git branch")
    crew = _crew(context, brief, asked, None)
    journal = context.ensure()
    with folders.in_turn(workspace):
        for id in [asked.id] if asked.id else ids_for(brief.objective):
            worktree = None if asked.here else worktrees.planned(repository, head, id)
            obstacles = [_taken(id)] if is_taken(context, id) else []
            obstacles += worktrees.in_the_way(workspace.root, worktree) if worktree and not obstacles else ()
            if not obstacles:
                break
        require(obstacles)
        checkout = Path(worktree.path, workspace.root.relative_to(repository.top)) if worktree else workspace.root
        run = Run(id=id, brief=brief, crew=crew, host=host_name(), worktree=worktree, checkout=str(checkout))
        return journal.create(RUN, id, run).data.id


def _adopt(context: Context, id: str, asked: Asked) -> str:
    """A task from `start` or `init` is driven where it is."""
    state, opened = open_task(context, id)
    task = opened.task
    if task.mode is not Mode.IMPLEMENT:
        raise InvalidInput.of(f"id: {id} is in {task.mode} mode, and only a change of source can be run")
    own = Brief(objective=task.contract.intake.objective, write=task.write_paths or (".",))
    brief = _brief(context, own, asked)
    if evolve(brief, write=brief.write if task.write_paths else own.write) != own:
        raise Refused(_taken(id))
    worktrees.starting_point(opened.at_home)
    ceilings = (context.journal.get(BUDGET, each).data.ceilings.get(Metric.COST) for each in task.lineage)
    brief = evolve(brief, max_cost_usd=min(filter(None, ceilings), default=None))
    crew = Crew("", "") if state in TASK.final else _crew(context, brief, asked, None)
    run = Run(id=id, brief=brief, crew=crew, host=task.place.host, worktree=None, checkout=str(opened.checkout))
    return context.journal.create(RUN, id, run).data.id


def _brief(context: Context, known: Brief, asked: Asked) -> Brief:
    root = context.workspace.root
    write = tuple(
        dict.fromkeys(
            inside(root, path) or f"../{path}" for path in documents.load(tuple[Text, ...], asked.write, "write")
        )
    )
    require(outside_source(write, str(root)))
    return Brief(
        objective=asked.objective or known.objective,
        write=write or known.write,
        checks=asked.checks or known.checks,
        fast=asked.fast or known.fast,
        max_cost_usd=asked.max_cost_usd or known.max_cost_usd,
    )


def _crew(context: Context, brief: Brief, asked: Asked, was: Crew | None) -> Crew:
    budget = context.journal.find(BUDGET, asked.id) if asked.id and was else None
    counts_cost = Metric.COST in budget.data.ceilings if budget else brief.max_cost_usd is not None
    roster = Roster(context.workspace)
    return staffing.crew_for(roster, asked.worker, asked.reviewer, asked.network, counts_cost=counts_cost, was=was)


def _unknown(id: str) -> Reason:
    """A run that is resumed exists."""
    way = "give an objective to start it, or look up the id:", Command.of("task", "list")
    return Reason.mended_by("not-found", f"there is no run or task {id}", *way)


def _taken(id: str) -> Reason:
    """An id that is used again comes with the same objective, paths and limits as the first time."""
    way = "give another --id, or go on with that one:", advice.run(id)
    return Reason.mended_by("already-exists", f"{id} is taken, by work on other terms", *way)


def require_this_host(context: Context, run: Run) -> None:
    """A run is resumed on the computer where it began, since only there can its worker be seen to have stopped."""
    if run.host != host_name() and not context.workspace.holds_its_journal:
        raise Refused(Reason("run-elsewhere", f"{run.id} runs on {run.host}", "resume it there"))
