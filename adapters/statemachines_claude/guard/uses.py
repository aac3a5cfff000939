"""What the rules are asked about: a tool use, and the agent who makes it."""

import os
from typing import TYPE_CHECKING, NamedTuple

from statemachines import InvalidInput, Project
from statemachines_claude.calls import Call, calls_in
from statemachines_claude.events import Event
from statemachines_claude.guard.places import Places, Target

if TYPE_CHECKING:
    from statemachines.adapter.tasks import InFlight, Scene, Task

EDIT_TOOLS = {"Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path", "Write": "file_path"}


class Use(NamedTuple):
    """A tool use that is about to happen."""

    event: Event
    calls: list[Call]
    writes: list[Target]


def use_of(event: Event, places: Places) -> Use:
    calls = calls_in(event)
    paths = [path for call in calls for path in call.outputs]
    if key := EDIT_TOOLS.get(event.tool_name):
        paths.append(event.argument(key))
    if not all(path and "\0" not in path for path in paths):
        raise InvalidInput.of(f"the hook event: {event.tool_name} does not name the file that it writes")
    return Use(event, calls, [places.target(os.path.join(event.cwd, os.path.expanduser(path))) for path in paths])


class Actor(NamedTuple):
    """Whoever is using the tool. In a bound session that is the coordinator, unless the event names a subagent."""

    project: Project
    scene: "Scene | None" = None
    worker: "InFlight | None" = None

    @property
    def task(self) -> "Task":
        assert self.scene is not None
        return self.scene.task

    @property
    def implements(self) -> bool:
        return self.worker is not None and self.worker.dispatch.kind == "implementation"
