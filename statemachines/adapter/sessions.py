"""What a hook needs before it knows that its session has a task. Nothing here loads the tasks' tables."""

from statemachines.operations.project import Project
from statemachines.tasks import advice
from statemachines.tasks.machines.session import SESSION

__all__ = ["advice", "may_be_bound"]


def may_be_bound(project: Project, session: str) -> bool:
    """False for a session that has taken up no task. Otherwise `project.tasks.scene` says whether that is open."""
    found = project.journal.find(SESSION, session) if project.workspace.has_journal else None
    return bool(found and found.data.lineage)
