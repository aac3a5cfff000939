"""Tasks and their dispatches, for an adapter whose client launches the workers."""

from statemachines.evidence.policy import ModelProfile, Risk, Settings
from statemachines.operations.project import Project
from statemachines.operations.tasks.sessions import InFlight, Scene
from statemachines.operations.tasks.views import DispatchView, TaskView
from statemachines.tasks.documents import roles
from statemachines.tasks.machines.dispatch import CLAIMED, DISPATCH, RESERVED
from statemachines.tasks.model import Task
from statemachines.tasks.task.table import TASK

# fmt: off
__all__ = [
    "CLAIMED", "RESERVED", "DispatchView", "InFlight", "ModelProfile", "Risk", "Scene", "Settings", "Task",
    "TaskView", "claimed_in", "find_task", "reserved_for", "roles",
]
# fmt: on


def find_task(project: Project, id: str) -> Task | None:
    """The task as it is on record. Unlike `project.tasks.inspect`, this takes no snapshot."""
    found = project.journal.find(TASK, id)
    return found.data if found else None


def reserved_for(project: Project, dispatch: str) -> str | None:
    """The task of a dispatch that is waiting to be launched."""
    found = project.journal.find(DISPATCH, dispatch)
    return found.data.task if found and found.state is RESERVED else None


def claimed_in(project: Project, dispatch: str) -> str | None:
    """The session that launched a dispatch whose worker has not ended."""
    found = project.journal.find(DISPATCH, dispatch)
    return found.data.session if found and found.state is CLAIMED else None
