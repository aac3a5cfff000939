"""What the agent and the user are told about where a task stands."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from statemachines.adapter.sessions import advice
from statemachines.adapter.workspace import Workspace
from statemachines_claude.events import PASS, Answer
from statemachines_claude.setup.installation import Installation, worktree_is_guarded

if TYPE_CHECKING:
    from statemachines.adapter.tasks import DispatchView, InFlight, Scene


def at_start(scene: "Scene") -> str:
    task = scene.task
    flights = [f"Dispatch {f.dispatch.id} ({f.dispatch.agent}) is {f.state}." for f in scene.in_flight]
    checkpoint = [f"Its last checkpoint says: {task.checkpoint!r}"] if task.checkpoint else []
    head = f"This session coordinates statemachines task {task.id}, which is {scene.state}: "
    return "\n".join([head + repr(task.contract.intake.objective), *checkpoint, *flights, _next(scene)])


def at_stop(scene: "Scene") -> str:
    """Empty where stopping is in order: a worker is running, or the task has a report."""
    task = scene.task
    if task.report or any(flight.state == "CLAIMED" for flight in scene.in_flight):
        return ""
    report = advice.task_command(task.id, "report", "--outcome", "blocked", "--summary", "WHAT IS IN THE WAY")
    return f"Task {task.id} is {scene.state}, not DONE. {_next(scene)}\nIf it cannot go on, say why: {report}"


def on_interrupted(flights: "Iterable[InFlight]") -> str:
    return "\n".join(
        f"The worker of task {task} was interrupted, so its dispatch is still CLAIMED. "
        f"To go on, run this in a terminal of your own: {advice.recover(task)}"
        for task in dict.fromkeys(flight.dispatch.task for flight in flights)
    )


def on_stranded_worktree(workspace: Workspace) -> Answer:
    """Claude Code itself would say only that a server is not connected."""
    if workspace.root == workspace.main_root:
        return PASS
    main = Installation(workspace.main_root)
    reason = main.guard and main.transport == "mcp" and worktree_is_guarded(workspace.root, main.transport)
    text = f"statemachines: {reason.message}. Run this, then start a new session: {reason.fix}" if reason else ""
    return Answer(to_agent=text, to_user=text)


def on_settled(views: "Iterable[DispatchView | None]") -> Answer:
    lines = [
        f"Dispatch {view.id} is {view.state}{f' ({view.diagnosis})' if view.diagnosis else ''}. "
        f"Next: {advice.advance(view.task)}"
        for view in views
        if view
    ]
    return Answer(to_agent="\n".join(lines)) if lines else PASS


def _next(scene: "Scene") -> str:
    waiting = next((flight.dispatch.task for flight in scene.in_flight if flight.state == "RESERVED"), None)
    return f"Next: {advice.advance(waiting or scene.task.id)}, then launch the worker that it gives, if any."
