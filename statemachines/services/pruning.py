"""Frees what ended work no longer needs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from statemachines.services.task_verbs import changes
from statemachines.services.task_verbs.site import Site
from statemachines.tasks.dispatch import DISPATCH
from statemachines.tasks.task import TASK
from statemachines.workspace.results import ResultStore

if TYPE_CHECKING:
    from statemachines.services.project import Project


class Pruned(NamedTuple):
    freed_bytes: int


def prune(project: "Project") -> Pruned:
    # The journal is read lazily, once the store is held, so that a task which starts meanwhile loses nothing.
    whole = (snapshot for site in _open_tasks(project) for snapshot in _named_by(site) if snapshot)
    freed = project.workspace.snapshots.prune(whole, _changes(project))
    results = {trial.results for site in _open_tasks(project) for trial in site.task.trials if trial.results}
    return Pruned(freed + ResultStore(project.workspace.state_dir).prune(results))


def _open_tasks(project: "Project") -> Iterator[Site]:
    for state, task in project.journal.list(TASK).values():
        if state not in TASK.final:
            yield Site(project.workspace, task, project.journal)


def _changes(project: "Project") -> Iterator[tuple[str, str]]:
    for state, task in project.journal.list(TASK).values():
        site = Site(project.workspace, task, project.journal)
        if state in TASK.final:
            change = changes.change_of(state, site)
            yield from ((change.before, change.start), (change.start, change.after))
        elif task.outset:
            yield from ((made.before, made.after) for made in site.authorship.since(task.outset.contributions))


def _named_by(site: Site) -> Iterator[str | None]:
    task = site.task
    yield from (task.baseline, task.outset.committed if task.outset else None)
    if task.work and (change := task.work.change):
        yield from (change.before, change.start, change.after)
    for attempt in task.attempts:
        dispatch = site.reader.get(DISPATCH, attempt.id).data
        yield from (dispatch.snapshot, dispatch.final_snapshot)
