"""Frees what ended work no longer needs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from statemachines.evidence.authorship import AUTHORSHIP
from statemachines.services.task_verbs import changes
from statemachines.services.task_verbs.site import Site
from statemachines.tasks.dispatch import DISPATCH
from statemachines.tasks.task import TASK
from statemachines.workspace.results import ResultStore

if TYPE_CHECKING:
    from statemachines.services.project import Project


class Pruned(NamedTuple):
    freed_bytes: int
    open_tasks: int
    """Each keeps all that it has."""


def prune(project: "Project") -> Pruned:
    workspace, journal = project.workspace, project.journal
    whole: set[str] = set()
    results: set[str] = set()
    open_tasks = 0
    pairs = {(made.before, made.after) for _, kept in journal.list(AUTHORSHIP).values() for made in kept.recent}
    for state, task in journal.list(TASK).values():
        site = Site(workspace, task, journal)
        if state in TASK.final:
            change = changes.change_of(state, site)
            pairs |= {(change.before, change.start), (change.start, change.after)}
        else:
            open_tasks += 1
            whole.update(filter(None, _named_by(site)))
            results.update(h.trial.results for h in (*task.baselines, *task.runs) if h.trial and h.trial.results)
    return Pruned(workspace.snapshots.prune(whole, pairs) + ResultStore(workspace.state_dir).prune(results), open_tasks)


def _named_by(site: Site) -> Iterator[str | None]:
    task = site.task
    yield from (task.baseline, task.outset and task.outset.committed)
    if task.work and (change := task.work.change):
        yield from (change.before, change.start, change.after)
    for attempt in task.attempts:
        dispatch = site.reader.get(DISPATCH, attempt.id).data
        yield from (dispatch.snapshot, dispatch.final_snapshot)
