"""Opening a task for a verb, and committing what the verb decides."""

from collections.abc import Callable
from typing import TypeVar

from statemachines.kernel.ledger import Ledger, not_found
from statemachines.kernel.lifecycle import Instance
from statemachines.operations.context import Context
from statemachines.operations.tasks import following
from statemachines.operations.tasks.lookout import Lookout
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch, DispatchState
from statemachines.tasks.model import TaskState
from statemachines.tasks.task.table import TASK

T = TypeVar("T")


def open_task(context: Context, id: str, lookout: Lookout | None = None) -> tuple[TaskState, OpenedTask]:
    """The task as it stands, once any job that has ended is recorded and the user's new settings are taken up."""
    journal = context.journal
    state, task = journal.get(TASK, id)
    opened = OpenedTask(context.workspace, task, journal, lookout)
    if task.running:
        from statemachines.operations.tasks.jobs import collect  # which loads all that running a check needs

        if collect(journal, opened):
            return open_task(context, id, lookout)
    if state not in TASK.final and following.follow(journal.atomically, opened):
        return open_task(context, id, lookout)
    return state, opened


def commit(
    context: Context, command: Callable[[Ledger], T], opened: OpenedTask | None = None, *files: tuple[Evidence, bytes]
) -> T:
    """Run a command in one transaction. Files that it pins are written first, unless it would be refused."""
    if opened and files:
        context.rehearse(command)
        for file in files:
            opened.write(*file)
    return context.journal.atomically(command)


def dispatch_of(context: Context, id: str, dispatch: str) -> Instance[DispatchState, Dispatch]:
    found = context.journal.get(DISPATCH, dispatch)
    if found.data.task != id:
        raise not_found(f"dispatch of {id} named", dispatch)
    return found
