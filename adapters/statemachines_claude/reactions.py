"""What each hook event means for the session's task."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from statemachines import Project, Refused
from statemachines.adapter import Blank, Command, deferred, objections, require
from statemachines.adapter.sessions import may_be_bound
from statemachines_claude import briefing, layout
from statemachines_claude.calls import calls_in
from statemachines_claude.events import LAUNCH_TOOLS, PASS, Answer, Event, text_at
from statemachines_claude.guard import any_session, decisions, settings
from statemachines_claude.guard.lines import doubt_about
from statemachines_claude.guard.uses import Actor, Use

if TYPE_CHECKING:
    from statemachines.adapter.tasks import DispatchView
    from statemachines_claude import workers
else:
    globals().update(deferred(__package__, "workers"))


def concerns_us(event: Event) -> bool:
    """Most events are passed here, without a look at the disk."""
    match event.hook_event_name:
        case "PreToolUse":
            return event.tool_name not in layout.HARMLESS_TOOLS and not _is_a_search(event)
        case "PostToolUse":
            return event.is_launch or bool(calls_in(event))
        case "PostToolUseFailure":
            return event.is_launch
        case "PostToolBatch":
            return any(text_at(call, "tool_name") in LAUNCH_TOOLS for call in event.tool_calls)
    return not event.agent_id


def _is_a_search(event: Event) -> bool:
    """Which every agent may run. A here-document, often long and never part of one, is not even parsed."""
    is_short_line = event.tool_name == "Bash" and "<<" not in event.argument("command")
    return is_short_line and not calls_in(event) and not doubt_about(event)


def before_tool(project: Project, use: Use) -> Answer:
    event = use.event
    if found := _workers(project, event):
        if (answer := found.admit(use)) is not PASS:
            return answer
    else:
        require(objections(any_session.RULES, Actor(project), use))
    if call := decisions.decision_in(use):
        return decisions.question_about(project, call)
    question = decisions.question_about_checkout(project, use)
    runs_checks = event.tool_name == "Bash" and any(call.may_run_checks for call in use.calls)
    if runs_checks and settings.has_sandbox(project.workspace.root):  # where a check ends with the call that started it
        return Answer(question=question, instead=event.tool_input | {"timeout": 1000 * layout.LONGEST_WAIT_SECONDS})
    return Answer(question=question) if question else PASS


def after_tool(project: Project, event: Event) -> Answer:
    if found := _workers(project, event):
        return _after_worker(project, event, view) if (view := found.returned()) else PASS
    for call in calls_in(event):
        if not call.takes_up:
            continue
        if ids := call.values("--id") or _tasks_shown(project, event.output):
            with suppress(Refused):  # the task has ended already, or is another project's
                project.tasks.bind(ids[-1], event.session_id)
        elif call.creates:
            resume = Command.of("task", "resume", "--id", Blank("TASK"))
            return Answer(to_agent=f"If that made a task, take it up now: {resume}")
    return PASS


def _after_worker(project: Project, event: Event, ended: "DispatchView") -> Answer:
    """Take the next steps, which saves the coordinator a request. No check may run here if there is a sandbox."""
    scene = project.tasks.scene(event.session_id)
    if scene is None or scene.in_flight:
        return briefing.on_settled([ended])
    go_on = project.tasks.wind_up if settings.has_sandbox(project.workspace.root) else project.tasks.advance
    try:
        return briefing.on_advanced(ended, briefing.brief(go_on(ended.task)))
    except Refused as refusal:
        return briefing.on_advanced(ended, {"id": ended.task, **briefing.stopped_by(refusal.reasons)})


def after_failure(project: Project, event: Event) -> Answer:
    """An interrupt proves nothing about the worker, so it settles nothing."""
    if (found := _workers(project, event)) is None:
        return PASS
    if event.is_interrupt:
        return Answer(to_user=briefing.on_interrupted(found.interrupted()))
    return briefing.on_settled([found.failed()])


def after_batch(project: Project, event: Event) -> Answer:
    """Only where it is hooked. Elsewhere a refused launch is found in the transcript, a little later."""
    found = _workers(project, event)
    return briefing.on_settled(found.never_started()) if found else PASS


def between_turns(project: Project, event: Event) -> Answer:
    """A prompt only gives the occasion to look at the client's records. Its text is never read."""
    if (found := _workers(project, event)) and found.catch_up():
        found = _workers(project, event)
    if event.hook_event_name == "SessionStart":
        return _at_start(project, found)
    if found is None:
        return PASS
    reminds = event.hook_event_name == "Stop" and not event.stop_hook_active
    stranded = briefing.on_interrupted(found.interrupted())
    return Answer(objection=briefing.at_stop(found.scene) if reminds else "", to_user=stranded)


def _at_start(project: Project, found: "workers.Workers | None") -> Answer:
    told = [briefing.in_the_sandbox()] if settings.has_sandbox(project.workspace.root) else []
    if found is None:
        stranded = briefing.on_stranded_worktree(project.workspace)
        told += [stranded] if stranded else []
    else:
        stranded = briefing.on_interrupted(found.interrupted())
        told += [briefing.at_start(found.scene), *([f"The user has been told: {stranded}"] if stranded else [])]
    return Answer(to_agent="\n".join(told), to_user=stranded)


TO_OTHER_EVENTS: dict[str, Callable[[Project, Event], Answer]] = {
    "PostToolUse": after_tool,
    "PostToolUseFailure": after_failure,
    "PostToolBatch": after_batch,
    **dict.fromkeys(["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"], between_turns),
}


def _workers(project: Project, event: Event) -> "workers.Workers | None":
    """None for a session with no task, which then loads none of the tasks' tables."""
    if not (event.tag or may_be_bound(project, event.session_id)):
        return None
    return workers.Workers.of(project, event)


def _tasks_shown(project: Project, output: str) -> list[str]:
    """The task that a command printed: by its JSON, or else the first whose id and objective both appear in it."""
    with suppress(ValueError, RecursionError):
        if id := text_at(json.loads(output), "id"):
            return [id]
    words = output.split()
    named = {task.id: " ".join(task.objective.split()) for task in project.tasks.list() if task.id in words}
    return [word for word in words if word in named and named[word] in " ".join(words)][:1]
