"""A job is one run of one check."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Literal

from attrs import Factory, evolve, frozen

from statemachines.evidence.checks import MAX_TIMEOUT_MS
from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import objections, on
from statemachines.tasks.advice import advance, task_command
from statemachines.tasks.evidence import Evidence, listing


class JobState(StrEnum):
    RUNNING = "RUNNING"
    PASS = "PASS"
    FAIL = "FAIL"


class Status(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    UNVERIFIED = "UNVERIFIED"


@frozen
class Measured:
    status: Status
    detail: str


@frozen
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


@frozen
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


def succeeded(job: Job, event: End) -> Iterator[Reason]:
    """The check's command ran to its end, in time, and exited 0."""
    log = f"read {event.log.path}" if event.log else "look at the command"
    if event.ending == "timed-out":
        if job.capped:
            refresh = task_command(job.task, "refresh-inputs", "--reason", "the check needs longer")
            longer = f"raise its timeoutMs in .statemachines/project.json and run: {refresh}"
        else:
            doubled = min(2 * job.timeout_ms, MAX_TIMEOUT_MS)
            longer = f"run: {task_command(job.task, 'verify', '--name', job.check, '--timeout-ms', doubled)}"
        yield Reason("check-timed-out", f"{job.check} was ended after {job.timeout_ms:,} ms", f"{log}, or {longer}")
    elif event.ending != "exited":
        again = task_command(job.task, "verify", "--name", job.check)
        yield Reason("check-failed", f"{job.check} did not run to its end: {event.detail}", f"mend that, then: {again}")
    elif event.exit_code != 0:
        yield Reason("check-failed", f"{job.check} exited {event.exit_code}", f"{log}, then: {advance(job.task)}")


def left_source_alone(job: Job, event: End) -> Reason | None:
    """The source is the same after a check as before it."""
    if event.snapshot != job.snapshot and (event.snapshot or event.ending == "exited"):
        message = f"{listing(event.changed) or 'the source'} changed while {job.check} ran"
        fix = "undo that; if the check writes these files, list them in .gitignore"
        return Reason("check-changed-source", message, fix)
    return None


def failures(job: Job) -> tuple[Reason, ...]:
    return objections([succeeded, left_source_alone], job, job.end) if job.end else ()


def note_end(job: Job, event: End) -> Job:
    return evolve(job, end=event)


RUNNING, PASS, FAIL = JobState

# fmt: off
JOB = Lifecycle[JobState, Job, End]("task-job", Job, initial=RUNNING, final=[PASS, FAIL], transitions=[
    on(End, RUNNING, PASS, guards=[succeeded, left_source_alone], apply=note_end),
    on(End, RUNNING, FAIL, apply=note_end),
])
# fmt: on
