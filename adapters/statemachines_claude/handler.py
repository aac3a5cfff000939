"""One hook event in, one answer out, whichever way it arrived."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from statemachines.cli.output import format_reasons
from statemachines.kernel.errors import Failure, InvalidInput, Reason, Refused, Unavailable, as_failure, require
from statemachines.kernel.table import objections
from statemachines.services.project import Project
from statemachines.services.sessions import Scene, Sessions
from statemachines.workspace.paths import FOLDER
from statemachines.workspace.root import Workspace
from statemachines.workspace.settings import PROJECT
from statemachines_claude import briefing, events, guard, layout
from statemachines_claude.calls import Effect, calls_in, only_reads
from statemachines_claude.events import PASS, PRE_TOOL_USE, Answer, Event, text_at
from statemachines_claude.places import Places

if TYPE_CHECKING:
    from statemachines_claude.workers import Workers

LOCK_WAIT_SECONDS = 3

_TAKES_UP = {"task advance", "task init", "task reserve", "task resume", "task start"}
_NEW_ID = re.compile(r'^(?:\{"id": ?"|Task )([\w.-]+)', re.MULTILINE)


class Ground(NamedTuple):
    """What can be kept from one event to the next, while the project's settings stay as they are."""

    project: Project
    places: Places
    stamps: list[tuple[int, ...]]


class Handler:
    """Threads can share one."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._kept: Ground | None = None

    def close(self) -> None:
        if self._kept:
            self._kept.project.close()

    def answer(self, decode: Callable[[], object]) -> tuple[str, Answer]:
        """The event's name and the answer. It never raises: whatever goes wrong denies a tool use."""
        name = PRE_TOOL_USE
        try:
            payload = decode()
            name = text_at(payload, "hook_event_name") or name
            return name, self._react(events.read(payload)) if name == PRE_TOOL_USE or name in _REACTIONS else PASS
        except Exception as error:
            heading, reasons = ("refused", error.reasons) if isinstance(error, Refused) else _undecided(error)
            text = f"statemachines {heading}:\n{format_reasons(reasons)}"
            if name == PRE_TOOL_USE:
                return name, Answer(objection=text)
            return name, Answer(to_agent=text if name.startswith("PostTool") else "", to_user=text)

    def _react(self, event: Event) -> Answer:
        if not _concerns_us(event):
            return PASS
        is_tool_use = event.hook_event_name == PRE_TOOL_USE
        try:
            project, places, _ = self._ground(event)
            if is_tool_use:
                return before_tool(project, _scene(project, event), guard.use_of(event, places))
            return _REACTIONS[event.hook_event_name](project, _scene(project, event), event)
        except (InvalidInput, Unavailable, OSError):
            self._kept = None  # an operator may be putting another journal in its place
            if is_tool_use and only_reads(event):
                return PASS  # so that the agent can still find out what is wrong
            raise

    def _ground(self, event: Event) -> Ground:
        kept = self._kept
        if kept is None or not kept.stamps or kept.stamps != _stamps(kept.project.workspace):
            project = Project.open(self._folder or event.cwd or ".", timeout=LOCK_WAIT_SECONDS)
            stamps = _stamps(project.workspace)
            self._kept = kept = Ground(project, Places(project.workspace), stamps)
        return kept


def before_tool(project: Project, scene: Scene | None, use: guard.Use) -> Answer:
    event = use.event
    if scene is None and event.tag and not event.agent_id and (task := _reserved_for(project, event.tag)):
        # Launching a task's worker takes the task up. Otherwise the worker would run with nobody holding it.
        Sessions(project).bind(task, event.session_id)
        scene = _scene(project, event)
    if scene is None:
        require(objections(guard.IN_ANY_SESSION, guard.Actor(project), use))
        return PASS
    workers = _workers(project, scene, event)
    actor = guard.Actor(project, scene, workers.identify() if event.agent_id else None)
    require(objections(guard.IN_A_BOUND_SESSION, actor, use))
    if event.is_launch:
        workers.claim()
    elif use.calls and not event.agent_id:
        workers.catch_up()
    return PASS


def after_tool(project: Project, scene: Scene | None, event: Event) -> Answer:
    if scene:
        return briefing.on_settled([_workers(project, scene, event).returned()])
    for call in calls_in(event):
        ids = call.values("--id") or _NEW_ID.findall(event.output)[:1]
        if call.name in _TAKES_UP and call.effect is Effect.MOVES and ids:
            with suppress(Refused):  # the task has ended already, or is another project's
                Sessions(project).bind(ids[-1], event.session_id)
    return PASS


def after_failure(project: Project, scene: Scene | None, event: Event) -> Answer:
    if scene is None:
        return PASS
    workers = _workers(project, scene, event)
    if event.is_interrupt:
        return Answer(to_user=briefing.on_interrupted(workers.interrupted()))
    return briefing.on_settled([workers.failed()])


def after_batch(project: Project, scene: Scene | None, event: Event) -> Answer:
    return briefing.on_settled(_workers(project, scene, event).never_started()) if scene else PASS


def between_turns(project: Project, scene: Scene | None, event: Event) -> Answer:
    """A prompt only gives the occasion to look at the client's records. Its text is never read."""
    if scene and _workers(project, scene, event).catch_up():
        scene = _scene(project, event)
    if scene is None:
        return PASS
    stranded = briefing.on_interrupted(_workers(project, scene, event).interrupted())
    match event.hook_event_name:
        case "SessionStart":
            told = f"\nThe user has been told: {stranded}" if stranded else ""
            return Answer(to_agent=briefing.at_start(scene) + told, to_user=stranded)
        case "Stop" if not event.stop_hook_active:
            return Answer(objection=briefing.at_stop(scene), to_user=stranded)
    return Answer(to_user=stranded)


_REACTIONS: dict[str, Callable[[Project, Scene | None, Event], Answer]] = {
    "PostToolUse": after_tool,
    "PostToolUseFailure": after_failure,
    "PostToolBatch": after_batch,
    **dict.fromkeys(["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"], between_turns),
}


def _concerns_us(event: Event) -> bool:
    """Most events are answered here, without a look at the disk."""
    match event.hook_event_name:
        case "PreToolUse":
            return event.tool_name not in layout.HARMLESS_TOOLS
        case "PostToolUse" | "PostToolUseFailure":
            return event.is_launch or bool(calls_in(event))
        case "PostToolBatch":
            return any(text_at(call, "tool_name") in events.LAUNCH_TOOLS for call in event.tool_calls)
    return not event.agent_id


def _stamps(workspace: Workspace) -> list[tuple[int, ...]]:
    """Of the files that can name the journal."""
    files = {f"{root}/{FOLDER}/{PROJECT}" for root in (workspace.root, workspace.main_root)}
    found = (os.stat(file) for file in sorted(files) if os.path.exists(file))
    return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in found]


def _scene(project: Project, event: Event) -> Scene | None:
    return Sessions(project).scene(event.session_id) if project.workspace.has_journal else None


def _reserved_for(project: Project, dispatch: str) -> str | None:
    from statemachines.tasks.dispatch import DISPATCH, RESERVED

    found = project.journal.find(DISPATCH, dispatch)
    return found.data.task if found and found.state is RESERVED else None


def _workers(project: Project, scene: Scene, event: Event) -> "Workers":
    from statemachines_claude.workers import Workers  # late, because a free session needs no task's tables

    return Workers(project, scene, event)


def _undecided(error: Exception) -> tuple[str, tuple[Reason, ...]]:
    """The guard can read the event, the settings and the journal."""
    causes = as_failure(error).reasons if isinstance(error, Failure | OSError) else ()
    fact = "until this is put right, no agent may write" if causes else f"the guard failed with {error!r}"
    fix = "the user runs `statemachines claude doctor`; or `statemachines claude uninstall`, to work unguarded"
    return "cannot decide", (*causes, Reason("guard-undecided", fact, fix))
