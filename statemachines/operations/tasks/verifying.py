"""Running checks."""

from functools import partial
from typing import NamedTuple

from attrs import evolve

from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS
from statemachines.kernel import codec
from statemachines.kernel.errors import Blank, InvalidInput, Refused
from statemachines.kernel.ledger import key_conflict, not_found
from statemachines.operations.cancellation import Cancelled
from statemachines.operations.context import Context
from statemachines.operations.declaration import Progress
from statemachines.operations.tasks import jobs
from statemachines.operations.tasks.describing import job_view
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.opening import open_task
from statemachines.operations.tasks.views import JobView
from statemachines.tasks.advice import task_command
from statemachines.tasks.commands import running
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.job import JOB, Job


class Asked(NamedTuple):
    check: str
    command: tuple[str, ...] = ()
    timeout_ms: int | None = None
    key: str | None = None
    background: bool = False


def verify(context: Context, id: str, asked: Asked, on_progress: Progress | None) -> JobView:
    job = start_job(context, open_task(context, id)[1], asked)
    return job_status(context, id, job) if asked.background else see_through(context, id, job, on_progress)


def job_status(context: Context, id: str, job: str) -> JobView:
    _, opened = open_task(context, id)
    return job_view(opened, _job(context, id, job))


def job_wait(context: Context, id: str, job: str, timeout_ms: int | None, on_progress: Progress | None) -> JobView:
    _, opened = open_task(context, id)
    if (found := _job(context, id, job)).end is None:
        jobs.wait(opened, found, timeout_ms, on_progress)
    return job_status(context, id, job)


def see_through(context: Context, id: str, job: str, on_progress: Progress | None) -> JobView:
    """Wait for a job that this caller started, and end it if they interrupt."""
    try:
        return job_wait(context, id, job, None, on_progress)
    except (KeyboardInterrupt, Cancelled):
        jobs.stop(open_task(context, id)[1], _job(context, id, job))
        open_task(context, id)
        raise


def _job(context: Context, id: str, job: str) -> Job:
    if (found := context.journal.get(JOB, job).data).task != id:
        raise not_found(f"job of {id} named", job)
    return found


def start_job(context: Context, opened: OpenedTask, asked: Asked, facts: Facts | None = None) -> str:
    task, (name, given, timeout_ms, key, background) = opened.task, asked
    keyed = f"{task.id}-job-{codec.digest([task.id, key])[:12]}"
    request = codec.digest([name, given, timeout_ms]) if key else ""
    if key and _repeats(context, keyed, key, request):
        return keyed
    last, pinned = task.last_run(name), task.contract.settings_of(name)
    command = given or pinned.command or (last.job.command if last else ())
    if not command or not command[0] or any("\0" in word for word in command):
        fix = task_command(task.id, "verify", "--name", name, "--", Blank("COMMAND"))
        raise InvalidInput.of(f"command: the check {name} has no command that can be run", fix=fix)
    seen = facts or facts_of(opened)
    usual = pinned.timeout_ms or max(DEFAULT_TIMEOUT_MS, last.job.timeout_ms if last and not given else 0)
    job = jobs.new_job(opened, name, command, seen.snapshot, timeout_ms or usual)
    job = evolve(job, id=keyed, request=request) if key else job
    try:
        start = partial(running.start_job, job=job, facts=seen)
        jobs.launch(context.journal, opened, job, start, unattended=background)
    except Refused:
        if not (key and _repeats(context, keyed, key, request)):
            raise
    return job.id


def _repeats(context: Context, id: str, key: str, request: str) -> bool:
    earlier = context.journal.find(JOB, id)
    if earlier and earlier.data.request != request:
        raise key_conflict(key)
    return earlier is not None
