"""Frees what ended work no longer needs."""

from collections.abc import Iterator
from itertools import chain
from pkgutil import resolve_name
from typing import NamedTuple

from statemachines.operations import clients
from statemachines.operations.project import Project
from statemachines.operations.tasks import changes
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.running.worktrees import remove_merged
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.tasks.task.table import TASK
from statemachines.workspace.results import ResultStore


class Pruned(NamedTuple):
    freed_bytes: int
    worktrees: tuple[str, ...]
    """Those of ended runs that were removed, since their work is merged."""
    kept: dict[str, str]
    """The other worktrees of ended runs, and why each is still there."""


def prune(project: Project) -> Pruned:
    # The journal is read lazily, once the store is held, so that a task which starts meanwhile loses nothing.
    whole = (snapshot for opened in _open_tasks(project) for snapshot in _named_by(opened) if snapshot)
    whole_too = (snapshot for kept in _by_adapters(project) for snapshot in kept.snapshots)
    changes_too = (change for kept in _by_adapters(project) for change in kept.changes)
    freed = project.workspace.snapshots.prune(chain(whole, whole_too), chain(_changes(project), changes_too))
    results = {trial.results for opened in _open_tasks(project) for trial in opened.task.trials if trial.results}
    results.update(name for kept in _by_adapters(project) for name in kept.results)
    freed += ResultStore(project.workspace.state_dir).prune(results)
    outcomes = dict(remove_merged(project.context))
    removed = tuple(path for path, why in outcomes.items() if not why)
    return Pruned(freed, removed, {path: why for path, why in outcomes.items() if why})


def _by_adapters(project: Project) -> Iterator[clients.Kept]:
    return (resolve_name(client.keeps)(project) for client in clients.known() if client.keeps)


def _open_tasks(project: Project) -> Iterator[OpenedTask]:
    for state, task in project.journal.list(TASK).values():
        if state not in TASK.final:
            yield OpenedTask(project.workspace, task, project.journal)


def _changes(project: Project) -> Iterator[tuple[str, str]]:
    for state, task in project.journal.list(TASK).values():
        opened = OpenedTask(project.workspace, task, project.journal)
        if state in TASK.final:
            change = changes.change_of(state, opened)
            yield from ((change.before, change.start), (change.start, change.after))
        elif task.outset:
            yield from ((made.before, made.after) for made in opened.authorship.since(task.outset.contributions))


def _named_by(opened: OpenedTask) -> Iterator[str | None]:
    task = opened.task
    yield from (task.baseline, task.outset.committed if task.outset else None)
    for change in filter(None, (each.change for each in (task.work, *task.attempts) if each)):
        yield from (change.before, change.start, change.after)
    for attempt in task.attempts:
        dispatch = opened.reader.get(DISPATCH, attempt.id).data
        yield from (dispatch.snapshot, dispatch.final_snapshot)
