"""A cycle of ours as the board shows it. Its user has the `codex` commands, and not a controller's."""

from attrs import evolve

from statemachines import Instance, Project, Reason
from statemachines.adapter.cer import Account, CycleView, Made, Standing, Step
from statemachines_codex import advice, cards
from statemachines_codex.moves.context import changes_of, run_id
from statemachines_codex.rules.model import PlanRun, Work
from statemachines_codex.run import RUN, RunState
from statemachines_codex.status import gaps, status_of, unattended


def account(project: Project, view: CycleView) -> Account | None:
    """A root remembers only its last plan, so an earlier cycle has none."""
    found = (
        _account(project, view, *each) for each in project.journal.list(RUN).items() if each[1].data.cycle == view.id
    )
    return next(found, None)


def _account(project: Project, view: CycleView, root: str, held: Instance[RunState, PlanRun]) -> Account:
    run, is_here = held.data, root == run_id(project)
    again = advice.run_again(root, run.plan_file)
    now = status_of(held, view, gaps(project, run) if is_here else (), again)
    works = dict(enumerate([*run.accepted, run.work], 1))
    steps = tuple(
        Step(each.number, each.objective, each.state, cards.rows_of(each), _made(project, works.get(each.number)))
        for each in now.results
    )
    reasons = now.reasons or ((unattended(again),) if view.standing is Standing.IDLE else ())
    waiting = reasons if is_here else tuple(_elsewhere(root, reason) for reason in reasons)
    going_on = (advice.STOP,) if is_here and view.standing is Standing.RUNNING else ()
    commands = tuple(command for reason in waiting for command in reason.commands) or going_on
    if waiting and again not in commands:  # a decision starts nothing
        commands += (again,)
    return Account(waiting, commands, steps, cards.closing_rows(run, now.checks, now.other_changes, now.unmet))


def _made(project: Project, work: Work | None) -> Made | None:
    if work is None or work.change is None or not work.files:
        return None
    changes = changes_of(project, work)
    return Made(changes, work.change, changes.unignored(work.change, work.ignored, ()) if work.ignored else ())


def _elsewhere(root: str, reason: Reason) -> Reason:
    return evolve(reason, fix=f"in {root}, {reason.fix}")
