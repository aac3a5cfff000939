"""Every run of a task's checks, and what the work did to the tests."""

from collections.abc import Iterator
from typing import NamedTuple

from attrs import frozen

from statemachines.evidence.comparison import gained
from statemachines.evidence.tally import Names, Tally
from statemachines.evidence.trial import Trial
from statemachines.journal.rows import Entry
from statemachines.operations.tasks import describing, tallies
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.views import JobView, TaskView
from statemachines.operations.watching import recorded
from statemachines.operations.watching.glance import Glance
from statemachines.operations.watching.recorded import Excerpt
from statemachines.operations.watching.trails import Trail
from statemachines.tasks.machines.job import JOB, Job
from statemachines.tasks.runs import CheckRun
from statemachines.workspace.order import LOG

_LOG_BYTES = 8000


class Span(NamedTuple):
    """A dispatch or a job in time. It is queued from `created` until it has `started`."""

    created: str
    started: str | None
    ended: str | None

    @classmethod
    def of(cls, history: list[Entry], started: str | None, *, ended: bool) -> "Span":
        return cls(history[0].at, started, history[-1].at if ended else None)


@frozen(kw_only=True)
class Run:
    view: JobView
    record: Job
    span: Span
    decides: bool
    """False once it has run again, or the source or the contract has moved on."""
    is_baseline: bool
    is_unrecorded: bool
    """It has ended, but whoever was waiting for it is gone."""
    log: Excerpt | None


class Balance(NamedTuple):
    """The tests of one check, beside those at the start."""

    check: str
    at_start: Trial | None
    now: Trial
    gained: Names | None
    """None where the results of either side are not known."""
    tally: Tally


def latest(glance: Glance, opened: OpenedTask, view: TaskView, trail: Trail, most: int) -> Iterator[Run]:
    """The last few, and each that decides, oldest first."""
    deciding = {check.job for check in view.checks}
    shown = {*trail.jobs[len(trail.jobs) - min(most, len(trail.jobs)) :], *deciding}
    for id in filter(shown.__contains__, trail.jobs):
        job, history = glance.get(JOB, id).data, glance.view.history(JOB, id)
        path = f"{job.folder}/{LOG}"
        intact = job.end is None or (job.end.log is not None and opened.sha256(path) == job.end.log.sha256)
        yield Run(
            view=describing.job_view(opened, job, CheckRun(job, 0, trail.tally_of(id))),
            record=job,
            span=Span.of(history, history[0].at, ended=job.end is not None),
            decides=id in deciding,
            is_baseline=id in trail.baselines,
            is_unrecorded=job.end is not None and history[-1].state not in JOB.final,
            log=recorded.tail(opened, path, _LOG_BYTES) if intact else None,
        )


def balances(opened: OpenedTask, view: TaskView, known: dict[object, Names | None]) -> Iterator[Balance]:
    """`known` keeps what each comparison found, since a large suite's results are slow to read."""
    task, deciding = opened.task, {check.job for check in view.checks}
    for run in task.runs:
        if run.job.id in deciding and run.tally and run.trial and run.trial.results:
            check = run.job.check
            key = run.trial.results, *(b.trial.results for b in task.baselines if b.trial and b.check == check)
            if key not in known:
                before, now = tallies.before_of(opened, check), tallies.trials_of(opened).observed(run.trial)
                comparable = before and now and any(side and side.results for side in before)
                known[key] = Names.of(gained(now, before)) if comparable and before and now else None
            at_start = next((b.trial for b in reversed(task.baselines_of(check)) if b.is_usable), None)
            yield Balance(check, at_start, run.trial, known[key], run.tally)
