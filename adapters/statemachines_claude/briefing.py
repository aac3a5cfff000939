"""What the agent and the user are told about where a task stands."""

import json
import shlex
import shutil
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from statemachines import Reason
from statemachines.adapter.sessions import advice
from statemachines.adapter.workspace import Workspace
from statemachines_claude.calls import PROGRAM, TOOL_PREFIX, own_program
from statemachines_claude.events import PASS, Answer
from statemachines_claude.setup.installation import Installation, worktree_is_guarded

if TYPE_CHECKING:
    from statemachines.adapter.tasks import DispatchView, InFlight, Scene, TaskView

_ON_LAUNCH = "Call Agent with `agent` as subagent_type and `prompt` as it stands. Its result brings the next step."
_ON_DONE = f"Tell the user. If they want it committed, use {TOOL_PREFIX}task_commit or `task commit`, not git."
_ON_STOP = "Do as the fix says, then advance."
_ON_DECISION = (
    "Run an operator's command with Bash, alone: that asks the user, who decides. If it is denied, or you get the "
    "question back, it has not run: report the task blocked, and give the user that command."
)
_ON_BLANK = "For TEXT, get their own words."


def brief(view: "TaskView") -> dict[str, object]:
    """A task's state, its next step, and the handle of the worker to launch."""
    said: dict[str, object] = {"id": view.id, "state": view.state, "launch": None}
    said |= {"did": view.steps} if view.steps and view.state != "DONE" else {}
    if view.launch:
        return said | launching(view.launch.dispatch, view.launch.agent)
    if view.waiting:
        return said | stopped_by(view.waiting)
    if view.state == "DONE":
        return said | {"report": view.report, "next": _ON_DONE}
    return said | {"next": "\n".join(view.next)} | ({"checkpoint": view.checkpoint} if view.checkpoint else {})


def launching(dispatch: str, agent: str) -> dict[str, object]:
    return {"launch": {"dispatch": dispatch, "agent": agent, "prompt": advice.tag(dispatch)}, "next": _ON_LAUNCH}


def stopped_by(reasons: Sequence[Reason]) -> dict[str, object]:
    waiting = [{"code": reason.code, "message": reason.message, "fix": reason.fix} for reason in reasons]
    return {"launch": None, "waiting": waiting, "next": on_stop(reasons)}


def on_stop(reasons: Iterable[Reason]) -> str:
    decisions = [command for reason in reasons for command in reason.commands if command.by == "person"]
    said = [_ON_STOP, *([_ON_DECISION] if decisions else [])]
    said += [_ON_BLANK] if any("TEXT" in command.fill for command in decisions) else []
    said += [] if shutil.which(PROGRAM) else [f"In your shell, `{PROGRAM}` is {shlex.join(own_program())}."]
    return " ".join(said)


def in_the_sandbox() -> str:
    program = shlex.join(own_program())
    return (
        "The sandbox is on, and the statemachines tools run outside it. So move tasks with Bash instead: "
        f"`{program} task start 'OBJECTIVE' --write PATH`, and `{program} task advance --id TASK` when you are told to."
    )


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
    return f"Task {task.id} is in {scene.state}, not DONE. {_next(scene)}\nIf it cannot go on, say why: {report}"


def on_interrupted(flights: "Iterable[InFlight]") -> str:
    return "\n".join(
        f"The worker of task {task} was interrupted, so its dispatch is still CLAIMED. "
        f"To go on, have Claude run this, or run it yourself: {advice.recover(task)}"
        for task in dict.fromkeys(flight.dispatch.task for flight in flights)
    )


def on_stranded_worktree(workspace: Workspace) -> str:
    """Claude Code itself would say only that a server is not connected."""
    if workspace.root == workspace.main_root:
        return ""
    main = Installation(workspace.main_root)
    reason = main.guard and main.transport == "mcp" and worktree_is_guarded(workspace.root, main.transport)
    return f"statemachines: {reason.message}. Run this, then start a new session: {reason.fix}" if reason else ""


def on_settled(views: "Iterable[DispatchView | None]") -> Answer:
    lines = [f"{_outcome(view)} Next: {advice.advance(view.task)}" for view in views if view]
    return Answer(to_agent="\n".join(lines)) if lines else PASS


def on_advanced(ended: "DispatchView", then: dict[str, object]) -> Answer:
    return Answer(to_agent=f"{_outcome(ended)} The task was advanced: {json.dumps(then, ensure_ascii=False)}")


def _outcome(view: "DispatchView") -> str:
    why = f", but {view.diagnosis}" if view.state == "COMPLETED" else f" ({view.diagnosis})"
    return f"Dispatch {view.id} is {view.state}{why if view.diagnosis else ''}."


def _next(scene: "Scene") -> str:
    waiting = next((flight.dispatch.task for flight in scene.in_flight if flight.state == "RESERVED"), None)
    return f"Next: {advice.advance(waiting or scene.task.id)}, then launch the worker that it gives, if any."
