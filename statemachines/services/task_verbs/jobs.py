"""Between a task's jobs in the journal and their supervisors on disk."""

from statemachines.journal.journal import Journal
from statemachines.services.task_verbs.site import Site, named_by_content, reference
from statemachines.tasks import commands, measurement
from statemachines.tasks.evidence import Evidence
from statemachines.tasks.job import End, Job
from statemachines.workspace import jobs


def collect(journal: Journal, site: Site, *, stop: bool = False) -> bool:
    """Record each of the task's running jobs that has ended, and say whether any had."""
    results = [(job, (jobs.stop if stop else jobs.poll)(site.home / job.folder)) for job in site.task.running]
    for job, result in results:
        if result:
            record(journal, site, job, result)
    return any(result for _, result in results)


def record(journal: Journal, site: Site, job: Job, result: jobs.JobResult) -> None:
    log = Evidence(f"{job.folder}/{result.log.name}", result.log_sha256) if result.log_sha256 else None
    captured = {name: reference(site.home, path) for name, path in result.captured.items() if path.is_file()}
    written = {}
    for name, copy in captured.items():
        with (site.home / copy.path).open("rb") as opened:
            written[name] = opened.read(measurement.MAX_BYTES + 1)
    criteria = [c for c in site.task.contract.measured_criteria if c.check == job.check and c.assertions]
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
        "measurements": captured,
        "criteria": measured,
    }
    file, content = named_by_content(f"{job.folder}/receipt", ".json", receipt)
    site.write(file, content)
    end = End(
        result.ending,
        result.exit_code,
        result.snapshot_after,
        result.detail,
        result.duration_ms,
        site.changed(job.snapshot, result.snapshot_after)[:100],
        log,
        file,
        tuple(captured.values()),
        measured,
    )
    journal.atomically(lambda ledger: commands.end_job(ledger, job.task, job.id, end))
