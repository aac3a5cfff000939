"""A job is one run of one check."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Literal

from attrs import Factory, evolve, frozen

from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS, CheckSettings
from statemachines.evidence.trial import Trial
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Command, Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import objections, on
from statemachines.tasks.advice import advance, task_command
from statemachines.tasks.facts import Evidence


class JobState(StrEnum):
    RUNNING = "RUNNING"
    PASS = "PASS"
    FAIL = "FAIL"


class CriterionStatus(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    UNVERIFIED = "UNVERIFIED"


@frozen
class Measured:
    status: CriterionStatus
    detail: str


@frozen(kw_only=True)
class End:
    ending: Literal["exited", "timed-out", "not-started", "stopped", "lost"]
    exit_code: int | None
    snapshot: str | None
    """Of the source afterwards."""
    detail: str = ""
    duration_ms: int | None = None
    changed: tuple[str, ...] = ()
    log: Evidence | None = None
    receipt: Evidence | None = None
    captured: tuple[Evidence, ...] = ()
    measured: dict[str, Measured] = Factory(dict)
    trial: Trial | None = None
    """What it showed, if it exited."""
    tidied: bool = False
    """All that it changed lies within the work's paths, as with a formatter."""


@frozen(kw_only=True)
class Job:
    id: str
    task: str
    check: str
    command: tuple[str, ...]
    timeout_ms: int
    snapshot: str | None
    contract_hash: str
    folder: str
    request: str = ""
    """A digest of what the caller asked for, to tell a repeat from a reused key."""
    capped: bool = False
    """The timeout is the check's configured one, which no request can exceed."""
    end: End | None = None
    manner: str = ""
    """Its check's folder, variables and report, as a digest."""
    environment: str = ""
    """A digest of its caller's environment variables."""
    by_worker: bool = False
    """It started while a worker was at work, who may have chosen its environment."""

    def ran_as(self, check: CheckSettings) -> bool:
        return self.manner == check.manner and check.command in (None, self.command)


def succeeded(job: Job, event: End) -> Iterator[Reason]:
    """The check ran its tests to the end within its time limit, and exited 0 with none failing."""
    log = f"read {event.log.path}" if event.log else "look at the command"
    if event.ending == "timed-out":
        longer: list[str | Command] = [raise_limit(job)] if job.capped else ["run:", _run_for_longer(job)]
        message = f"{job.check} was ended after {job.timeout_ms:,} ms" + (f": {event.detail}" if event.detail else "")
        yield Reason.mended_by("check-timed-out", message, f"{log}, or", *longer)
    elif event.ending != "exited":
        again = task_command(job.task, "verify", "--name", job.check)
        message = f"{job.check} did not run to its end: {event.detail}"
        yield Reason.mended_by("check-failed", message, "mend that, then:", again)
    elif event.trial and event.trial.fault and not event.exit_code:
        yield Reason.mended_by("tests-not-run", f"{job.check}: {event.trial.fault}", f"{log}, then:", advance(job.task))
    elif not (event.trial.is_clean if event.trial else event.exit_code == 0):
        counts = f": {event.trial.fault or event.trial}" if event.trial and event.trial.results else ""
        message = f"{job.check} exited {event.exit_code}{counts}"
        yield Reason.mended_by("check-failed", message, f"{log}, then:", advance(job.task))


def raise_limit(job: Job, *others: Job) -> Command:
    longer = min(max(DEFAULT_TIMEOUT_MS, *(4 * each.timeout_ms for each in (job, *others))), MAX_TIMEOUT_MS)
    also = (word for other in others if other.check != job.check for word in ("--also", other.check))
    return Command.of("checks", "add", job.check, "--timeout-ms", longer, *also, by="person")


def _run_for_longer(job: Job) -> Command:
    doubled = min(2 * job.timeout_ms, MAX_TIMEOUT_MS)
    return task_command(job.task, "verify", "--name", job.check, "--timeout-ms", doubled)


def left_source_alone(job: Job, event: End) -> Reason | None:
    """A check does not change the source."""
    if event.snapshot != job.snapshot and (event.snapshot or event.ending == "exited"):
        message = f"{listing(event.changed) or 'the source'} changed while {job.check} ran"
        fix = "if the check wrote that, undo it and list the files in .gitignore; then:", advance(job.task)
        return Reason.mended_by("check-changed-source", message, *fix)
    return None


def failures(job: Job) -> tuple[Reason, ...]:
    return objections([succeeded, left_source_alone], job, job.end) if job.end else ()


def note_end(job: Job, event: End) -> Job:
    return evolve(job, end=event)


RUNNING, PASS, FAIL = JobState

# fmt: off
JOB = Lifecycle[JobState, Job, End](
    "task-job", Job, initial=RUNNING, final=[PASS, FAIL], failures=[FAIL], transitions=[
    on(End, RUNNING, PASS, guards=[succeeded, left_source_alone], apply=note_end),
    on(End, RUNNING, FAIL, apply=note_end),
])
# fmt: on
