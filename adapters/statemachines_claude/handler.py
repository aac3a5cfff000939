"""One hook event in, one answer out, whichever way it arrived and whatever goes wrong."""

import os
from collections.abc import Callable
from typing import NamedTuple

from statemachines import Failure, InvalidInput, Project, Reason, Refused, Unavailable
from statemachines.adapter import Command, as_failure, fronts
from statemachines.adapter.workspace import FOLDER, PROJECT, Workspace
from statemachines_claude import events, reactions
from statemachines_claude.events import PASS, PRE_TOOL_USE, Answer, Event, text_at
from statemachines_claude.guard.lines import only_reads
from statemachines_claude.guard.places import Places
from statemachines_claude.guard.uses import use_of

LOCK_WAIT_SECONDS = 3


class OpenProject(NamedTuple):
    """What is kept from one event to the next, while the project's settings stay as they are."""

    project: Project
    places: Places
    stamps: list[tuple[int, ...]]


class Handler:
    """Threads can share one."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._kept: OpenProject | None = None

    def close(self) -> None:
        if self._kept:
            self._kept.project.close()

    def answer(self, decode: Callable[[], object]) -> tuple[str, Answer]:
        """The event's name and the answer. It never raises: a failure denies a tool use, and is reported otherwise."""
        name = PRE_TOOL_USE
        try:
            payload = decode()
            name = text_at(payload, "hook_event_name") or name
            is_known = name == PRE_TOOL_USE or name in reactions.TO_OTHER_EVENTS
            return name, self._react(events.read(payload)) if is_known else PASS
        except Exception as error:
            heading, reasons = ("refused", error.reasons) if isinstance(error, Refused) else _undecided(error)
            text = f"statemachines {heading}:\n{fronts.format_reasons(reasons)}"
            if name == PRE_TOOL_USE:
                return name, Answer(objection=text)
            return name, Answer(to_agent=text if name.startswith("PostTool") else "", to_user=text)

    def _react(self, event: Event) -> Answer:
        if not reactions.concerns_us(event):
            return PASS
        if event.hook_event_name != PRE_TOOL_USE:
            return reactions.TO_OTHER_EVENTS[event.hook_event_name](self._open(event).project, event)
        try:
            project, places, _ = self._open(event)
            return reactions.before_tool(project, use_of(event, places))
        except (InvalidInput, Unavailable, OSError):
            if only_reads(event):
                return PASS  # so that the agent can still find out what is wrong
            raise

    def _open(self, event: Event) -> OpenProject:
        kept = self._kept
        if kept is None or not kept.stamps or kept.stamps != _stamps(kept.project.workspace):
            project = Project.open(self._folder or event.cwd or ".", timeout=LOCK_WAIT_SECONDS)
            stamps = _stamps(project.workspace)  # before the settings are read, so that no change is missed
            self._kept = kept = OpenProject(project, Places(project.workspace), stamps)
        return kept


def _stamps(workspace: Workspace) -> list[tuple[int, ...]]:
    """Of the files that can name the journal."""
    files = {f"{root}/{FOLDER}/{PROJECT}" for root in (workspace.root, workspace.main_root)}
    found = (os.stat(file) for file in sorted(files) if os.path.exists(file))
    return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in found]


def _undecided(error: Exception) -> tuple[str, tuple[Reason, ...]]:
    """The guard can read the hook's event, the project's settings and the journal."""
    causes = as_failure(error).reasons if isinstance(error, Failure | OSError) else ()
    fact = "the guard denies what it cannot judge" if causes else f"the guard failed with {error!r}"
    doctor, uninstall = Command.of("claude", "doctor"), Command.of("claude", "uninstall", by="person")
    ways = ("if this goes on, run:", doctor, "or, to work unguarded,", uninstall)
    return "cannot decide", (*causes, Reason.mended_by("guard-undecided", fact, *ways))
