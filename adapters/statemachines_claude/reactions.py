"""What each hook event means for the session's task."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from statemachines import Project, Refused
from statemachines.adapter import Blank, Caller, Command, objections, require
from statemachines.adapter.sessions import may_be_bound
from statemachines_claude import briefing, layout
from statemachines_claude.calls import calls_in
from statemachines_claude.events import LAUNCH_TOOLS, PASS, Answer, Event, text_at
from statemachines_claude.guard import any_session
from statemachines_claude.guard.uses import Actor, Use

if TYPE_CHECKING:
    from statemachines_claude.workers import Workers

_TAKES_UP = {"task advance", "task init", "task reserve", "task resume", "task start"}


def concerns_us(event: Event) -> bool:
    """Most events are passed here, without a look at the disk."""
    match event.hook_event_name:
        case "PreToolUse":
            return event.tool_name not in layout.HARMLESS_TOOLS
        case "PostToolUse":
            return event.is_launch or bool(calls_in(event))
        case "PostToolUseFailure":
            return event.is_launch
        case "PostToolBatch":
            return any(text_at(call, "tool_name") in LAUNCH_TOOLS for call in event.tool_calls)
    return not event.agent_id


def before_tool(project: Project, use: Use) -> Answer:
    if workers := _workers(project, use.event):
        workers.admit(use)
    else:
        require(objections(any_session.RULES, Actor(project), use))
    return PASS


def after_tool(project: Project, event: Event) -> Answer:
    if workers := _workers(project, event):
        return briefing.on_settled([workers.returned()])
    for call in calls_in(event):
        if call.name not in _TAKES_UP or call.caller is not Caller.AGENT:
            continue
        if ids := call.values("--id") or _tasks_shown(project, event.output):
            with suppress(Refused):  # the task has ended already, or is another project's
                project.tasks.bind(ids[-1], event.session_id)
        elif call.creates:
            resume = Command.of("task", "resume", "--id", Blank("TASK"))
            return Answer(to_agent=f"If that made a task, take it up now: {resume}")
    return PASS


def after_failure(project: Project, event: Event) -> Answer:
    """An interrupt proves nothing about the worker, so it settles nothing."""
    if (workers := _workers(project, event)) is None:
        return PASS
    if event.is_interrupt:
        return Answer(to_user=briefing.on_interrupted(workers.interrupted()))
    return briefing.on_settled([workers.failed()])


def after_batch(project: Project, event: Event) -> Answer:
    workers = _workers(project, event)
    return briefing.on_settled(workers.never_started()) if workers else PASS


def between_turns(project: Project, event: Event) -> Answer:
    """A prompt only gives the occasion to look at the client's records. Its text is never read."""
    if (workers := _workers(project, event)) and workers.catch_up():
        workers = _workers(project, event)
    if workers is None:
        return briefing.on_stranded_worktree(project.workspace) if event.hook_event_name == "SessionStart" else PASS
    stranded = briefing.on_interrupted(workers.interrupted())
    match event.hook_event_name:
        case "SessionStart":
            told = f"\nThe user has been told: {stranded}" if stranded else ""
            return Answer(to_agent=briefing.at_start(workers.scene) + told, to_user=stranded)
        case "Stop" if not event.stop_hook_active:
            return Answer(objection=briefing.at_stop(workers.scene), to_user=stranded)
    return Answer(to_user=stranded)


TO_OTHER_EVENTS: dict[str, Callable[[Project, Event], Answer]] = {
    "PostToolUse": after_tool,
    "PostToolUseFailure": after_failure,
    "PostToolBatch": after_batch,
    **dict.fromkeys(["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"], between_turns),
}


def _workers(project: Project, event: Event) -> "Workers | None":
    """None for a session with no task, which then loads none of the tasks' tables."""
    if not (event.tag or may_be_bound(project, event.session_id)):
        return None
    from statemachines_claude.workers import Workers

    return Workers.of(project, event)


def _tasks_shown(project: Project, output: str) -> list[str]:
    """The task that a command printed: by its JSON, or else the first whose id and objective both appear in it."""
    with suppress(ValueError, RecursionError):
        if id := text_at(json.loads(output), "id"):
            return [id]
    words = output.split()
    named = {task.id: " ".join(task.objective.split()) for task in project.tasks.list() if task.id in words}
    return [word for word in words if word in named and named[word] in " ".join(words)][:1]
