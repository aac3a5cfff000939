"""Between a task's jobs in the journal and their supervisors on disk."""

import sys
from collections.abc import Callable

from attrs import evolve

from statemachines.evidence import tolerance
from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS
from statemachines.evidence.comparison import passing
from statemachines.evidence.scope import outside
from statemachines.journal.journal import Journal
from statemachines.kernel.errors import require
from statemachines.kernel.ledger import Ledger, Reader, Rehearsal
from statemachines.operations.cancellation import stop_if_cancelled
from statemachines.operations.declaration import Progress
from statemachines.operations.tasks import confining, tallies
from statemachines.operations.tasks.gathering import environment_digest
from statemachines.operations.tasks.opened import (
    OpenedTask,
    named_by_content,
    nonce,
    now_ms,
    reference,
    task_folder,
)
from statemachines.operations.tasks.tallies import trials_of
from statemachines.tasks import measurement
from statemachines.tasks.commands import running
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.job import End, Job
from statemachines.tasks.model import Task
from statemachines.tasks.task.table import TASK
from statemachines.workspace import jobs


def new_job(
    opened: OpenedTask,
    check: str,
    command: tuple[str, ...],
    snapshot: str | None,
    timeout_ms: int | None = None,
    label: str = "",
) -> Job:
    task, pinned = opened.task, opened.task.contract.settings_of(check)
    run = f"{label or check}-{task.clock + 1}-{nonce()}"
    asked = timeout_ms or pinned.timeout_ms or DEFAULT_TIMEOUT_MS
    timeout = _before_deadline(opened.reader, task, min(asked, pinned.timeout_ms or MAX_TIMEOUT_MS))
    return Job(
        id=f"{task.id}-{run}",
        task=task.id,
        check=check,
        command=command,
        timeout_ms=timeout,
        snapshot=snapshot,
        contract_hash=task.contract.hash,
        folder=f"{task_folder(task.id)}/jobs/{run}",
        capped=timeout == pinned.timeout_ms,
        manner=pinned.manner,
        environment=environment_digest(),
        by_worker=any(attempt.started for attempt in task.in_flight),
    )


def launch(
    journal: Journal,
    opened: OpenedTask,
    job: Job,
    note: Callable[[Ledger], object],
    *,
    unattended: bool,
    scratch: bool = False,
) -> None:
    """Start `job` once `note` has recorded it. With `scratch` it runs in a copy of its snapshot."""
    task = opened.task
    with journal.reading() as reader:
        note(Rehearsal(reader))
    criteria = (criterion for criterion in task.contract.measured_criteria if criterion.check == job.check)
    # Nobody may be waiting for an unattended job, so its supervisor has the result recorded.
    record = (sys.executable, "-P", "-m", "statemachines", "task", "job-status", "--id", task.id, "--job", job.id)
    artifacts = (assertion.artifact for criterion in criteria for assertion in criterion.assertions)
    spec = jobs.JobSpec(
        job.command,
        opened.checkout,
        job.timeout_ms,
        exclude=task.not_source,
        measurements={} if scratch else {name: opened.checkout / name for name in artifacts},
        afterwards=record if unattended else (),
        check=task.contract.settings_of(job.check),
        copy_of=job.snapshot if scratch else None,
        sandbox=confining.sandbox_of(opened),
        tolerating=bool(tallies.may_fail(opened, job.check)),
    )
    opened.keep_untracked()
    with jobs.prepare(opened.home / job.folder, spec, opened.workspace) as prepared:
        journal.atomically(note)
        prepared.start()


def wait(opened: OpenedTask, job: Job, timeout_ms: int | None, on_progress: Progress | None) -> None:
    def each_second(seconds: float, line: str) -> None:
        stop_if_cancelled()
        if on_progress:
            on_progress(job.check, seconds, line)

    jobs.wait(opened.home / job.folder, timeout_ms, each_second)


def collect(journal: Journal, opened: OpenedTask, *, stop: bool = False) -> bool:
    """Record each of the task's running jobs that has ended, and say whether any had."""
    results = [(job, (jobs.stop if stop else jobs.poll)(opened.home / job.folder)) for job in opened.task.running]
    for job, result in results:
        if result:
            record(journal, opened, job, result)
    return any(result for _, result in results)


def recount(journal: Journal, opened: OpenedTask) -> OpenedTask:
    if (event := tallies.recount(opened)) is None:
        return opened
    journal.atomically(lambda ledger: ledger.send(TASK, opened.task.id, event))
    return opened.again()


def offer_as_baseline(opened: OpenedTask, job: Job, *, scratch: bool = False) -> None:
    """The next task that starts on this source need not run the check again."""
    check = opened.task.contract.settings_of(job.check)
    if job.end and job.end.trial and job.snapshot and job.snapshot == job.end.snapshot and job.ran_as(check):
        trials_of(opened).remember(evolve(check, command=job.command), job.snapshot, job.end.trial, scratch=scratch)


def record(journal: Journal, opened: OpenedTask, job: Job, result: jobs.JobResult) -> None:
    end, note = ending_of(opened, job, result)
    journal.atomically(note)
    if not job.by_worker:
        offer_as_baseline(opened, evolve(job, end=end), scratch=result.in_a_copy)


def ending_of(opened: OpenedTask, job: Job, result: jobs.JobResult) -> tuple[End, Callable[[Ledger], None]]:
    """Writes the job's receipt, and gives its end with the command that records it."""
    task, trial = opened.task, result.trial
    log = Evidence(f"{job.folder}/{result.log.name}", result.log_sha256) if result.log_sha256 else None
    captured = {name: reference(opened.home, path) for name, path in result.captured.items() if path.is_file()}
    written = {}
    for name, copy in captured.items():
        with (opened.home / copy.path).open("rb") as source:
            written[name] = source.read(measurement.MAX_BYTES + 1)
    criteria = [c for c in opened.task.contract.measured_criteria if c.check == job.check and c.assertions]
    measured = {criterion.id: measurement.measure(criterion, written) for criterion in criteria}
    receipt: dict[str, object] = {
        "job": job.id,
        "name": job.check,
        "command": job.command,
        "timeoutMs": job.timeout_ms,
        "contractHash": job.contract_hash,
        "ending": result.ending,
        "exitCode": result.exit_code,
        "snapshotBefore": job.snapshot,
        "snapshotAfter": result.snapshot_after,
        "log": log,
        "tests": str(trial) if trial and trial.results else None,
        "measurements": captured,
        "criteria": measured,
    }
    file, content = named_by_content(f"{job.folder}/receipt", ".json", receipt)
    opened.write(file, content)
    changed = opened.changed(job.snapshot, result.snapshot_after)
    end = End(
        ending=result.ending,
        exit_code=result.exit_code,
        snapshot=result.snapshot_after,
        detail=result.detail,
        duration_ms=result.duration_ms,
        changed=changed[:100],
        log=log,
        receipt=file,
        captured=tuple(captured.values()),
        measured=measured,
        trial=trial,
        tidied=bool(changed) and not outside(task.write_paths, changed, opened.ignores_case),
    )
    run = next((run for run in task.runs if run.job.id == job.id), None)
    tally = tallies.tally_of(opened, job.check, trial) if trial and run else None
    granted = tolerance.tolerated(opened.reader, opened.project_id).tests_of(job.check)
    observed = trials_of(opened).observed(trial) if trial and granted and not result.in_a_copy else None
    mended = tuple(passing(granted, observed)) if observed else ()

    def note(ledger: Ledger) -> None:
        running.end_job(ledger, job.task, job.id, end, tally)
        if mended:
            tolerance.lapse(ledger, opened.project_id, job.check, mended)

    return end, note


def _before_deadline(reader: Reader, task: Task, timeout: int) -> int:
    now = now_ms()
    require(running.before_the_deadline(reader, task, now))
    deadline = running.deadline_ms(reader, task)
    return timeout if deadline is None else min(timeout, deadline - now)


def stop(opened: OpenedTask, job: Job) -> None:
    jobs.stop(opened.home / job.folder)
