"""The runs of checks that a task remembers: on its work, and on the source without it."""

from collections.abc import Iterator
from enum import StrEnum

from attrs import frozen

from statemachines.evidence.tally import Names, Tally
from statemachines.evidence.trial import Trial
from statemachines.kernel.errors import Reason
from statemachines.kernel.table import objections
from statemachines.tasks import advice
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.job import Job, failures, left_source_alone


@frozen
class CheckRun:
    job: Job
    started_at: int
    tally: Tally | None = None
    """How it counts against the baseline, if it exited."""
    failed_earlier: Names = Names()
    """What newly failed when this check last ran on the same source."""

    @property
    def faults(self) -> tuple[Reason, ...]:
        job, tally = self.job, self.tally
        if job.end is None or tally is None:
            return failures(job)
        own = objections([left_source_alone], job, job.end) if tally.passes else failures(job)
        return (*(reason for reason in own if reason.code != "tests-not-run"), *tests_stand(job, tally))

    @property
    def passed(self) -> bool:
        return self.job.end is not None and not self.faults

    @property
    def strayed(self) -> bool:
        """Whether it changed source that lies outside the work's paths."""
        end = self.job.end
        return end is not None and end.snapshot != self.job.snapshot and not end.tidied

    @property
    def trial(self) -> Trial | None:
        return self.job.end.trial if self.job.end else None

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        end = self.job.end
        return tuple(filter(None, (end.log, end.receipt, *end.captured))) if end else ()


def tests_stand(job: Job, tally: Tally) -> Iterator[Reason]:
    """The tests ran, and each one that failed before the work now runs and passes, unless an operator tolerates it."""
    # The person's decision comes first: an agent that follows first commands would spend the budget on repairs.
    choice = advice.tolerate(job.task), "if this task should make it pass, try again:", advice.repair(job.task)
    if tally.not_run:
        message = f"{job.check}: {tally.not_run}"
        yield Reason.mended_by("tests-not-run", message, "mend that, then:", advice.advance(job.task))
    if tally.dropped:
        are = tally.dropped.agreeing("is", "are")
        message = f"{job.check}: {tally.dropped} failed at the start, and {are} now gone or skipped"
        yield Reason.mended_by("failing-test-dropped", message, "only if it was meant to go,", *choice)
    if tally.inherited:
        do = tally.inherited.agreeing("does", "do")
        message = f"{job.check}: {tally.inherited} failed at the start, and still {do}"
        yield Reason.mended_by("failed-before", message, "only if it is unrelated,", *choice)


class Stand(StrEnum):
    """The source that a baseline is of."""

    START = "start"
    COMMIT = "commit"
    """The start, less the uncommitted edits that were already in the work's paths."""


@frozen(kw_only=True)
class Baseline:
    check: str
    stand: Stand
    snapshot: str
    command: tuple[str, ...]
    manner: str = ""
    job: Job | None = None
    """None where this snapshot already had a result."""
    trial: Trial | None = None

    @property
    def is_running(self) -> bool:
        return self.job is not None and self.job.end is None

    @property
    def obstacle(self) -> str | None:
        """Why it says nothing about its source."""
        if self.trial:
            return self.trial.obstacle
        return self.job.end.detail or self.job.end.ending if self.job and self.job.end else None

    @property
    def is_usable(self) -> bool:
        return self.trial is not None and self.obstacle is None


@frozen
class Waiver:
    """What a person has tolerated for one task alone, in one check."""

    check: str
    tests: tuple[str, ...]
    reason: str
