"""What each hook event means for the session's task."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from statemachines.kernel.errors import Refused, require
from statemachines.kernel.table import objections
from statemachines.operations.project import Project
from statemachines_claude import briefing, guard, layout
from statemachines_claude.calls import Effect, calls_in
from statemachines_claude.events import LAUNCH_TOOLS, PASS, Answer, Event, text_at

if TYPE_CHECKING:
    from statemachines_claude.workers import Workers

_TAKES_UP = {"task advance", "task init", "task reserve", "task resume", "task start"}
_PRINTED_ID = re.compile(r'^(?:\{\s*"id": ?"|Task )([\w.-]+)', re.MULTILINE)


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


def before_tool(project: Project, use: guard.Use) -> Answer:
    event = use.event
    workers = _workers(project, event) or _taken_up_by_launch(project, event)
    if workers is None:
        require(objections(guard.IN_ANY_SESSION, guard.Actor(project), use))
        return PASS
    actor = guard.Actor(project, workers.scene, workers.identify() if event.agent_id else None)
    require(objections(guard.IN_A_BOUND_SESSION, actor, use))
    if event.is_launch:
        workers.claim()
    elif use.calls and not event.agent_id:
        workers.catch_up()
    return PASS


def after_tool(project: Project, event: Event) -> Answer:
    if workers := _workers(project, event):
        return briefing.on_settled([workers.returned()])
    for call in calls_in(event):
        ids = call.values("--id") or _PRINTED_ID.findall(event.output)[:1]
        if call.name in _TAKES_UP and call.effect is Effect.MOVES and ids:
            with suppress(Refused):  # the task has ended already, or is another project's
                project.tasks.bind(ids[-1], event.session_id)
        elif call.creates and call.effect is Effect.MOVES:
            return Answer(to_agent="If that made a task, take it up now: statemachines task resume --id TASK")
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
    if not project.workspace.has_journal or (scene := project.tasks.scene(event.session_id)) is None:
        return None
    from statemachines_claude.workers import Workers

    return Workers(project, scene, event)


def _taken_up_by_launch(project: Project, event: Event) -> "Workers | None":
    """Launching a reserved worker binds the session, or that worker would run with nothing holding it."""
    if not event.tag or event.agent_id:
        return None
    from statemachines.tasks.machines.dispatch import DISPATCH, RESERVED

    if (found := project.journal.find(DISPATCH, event.tag)) and found.state is RESERVED:
        project.tasks.bind(found.data.task, event.session_id)
    return _workers(project, event)
