"""One command's snapshots of a task. Most of its steps only write to the journal, and need no new one after them."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from statemachines.tasks.model import Task


class _Terms(NamedTuple):
    """What a snapshot depends on, besides the files."""

    begun: frozenset[str]
    """The checks and workers that had been started."""
    left_out: tuple[str, ...]
    named: frozenset[str]


class Lookout:
    """It lasts for one command, and only for one that itself writes no source and waits for nothing but checks."""

    def __init__(self) -> None:
        self._last: tuple[_Terms, str] | None = None

    def snapshot(self, task: Task, named: Collection[str], take: Callable[[], str]) -> str:
        """The last one again, unless a check or a worker of the task has been running at any time since."""
        jobs = [*(baseline.job for baseline in task.baselines), *(run.job for run in task.runs)]
        begun = frozenset([*(job.id for job in jobs if job), *(each.id for each in task.attempts if each.started)])
        terms = _Terms(begun, task.not_source, frozenset(named))
        if task.running or any(attempt.started for attempt in task.in_flight):
            self._last = None
            return take()
        if self._last is None or self._last[0] != terms:
            self._last = terms, take()
        return self._last[1]
