"""Running checks."""

from collections.abc import Sequence
from functools import partial

from attrs import evolve

from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, TimeoutMs
from statemachines.kernel import codec, documents
from statemachines.kernel.documents import Name
from statemachines.kernel.errors import InvalidInput, Refused
from statemachines.kernel.ledger import key_conflict, not_found
from statemachines.operations.cancellation import Cancelled
from statemachines.operations.tasks.describing import job_view
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.reading import Reading
from statemachines.operations.tasks.views import JobView, Progress
from statemachines.tasks.advice import task_command
from statemachines.tasks.commands import running
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.job import JOB, Job


class Checks(Reading):
    def verify(
        self,
        id: str,
        name: str,
        command: Sequence[str] = (),
        *,
        timeout_ms: int | None = None,
        background: bool = False,
        request_key: str | None = None,
        on_progress: Progress | None = None,
    ) -> JobView:
        """Run a check, with no shell. Without `command` it is the pinned one, or else the one last used."""
        documents.load(Name, name, "name")
        words = documents.load(tuple[str, ...], command, "command")
        if timeout_ms is not None:
            documents.load(TimeoutMs, timeout_ms, "timeoutMs")
        _, opened = self._open(id)
        job = self._start_job(opened, name, words, timeout_ms, request_key, background=background)
        return self.job_status(id, job) if background else self._see_through(id, job, on_progress)

    def job_status(self, id: str, job: str) -> JobView:
        _, opened = self._open(id)
        return job_view(opened, self._job(id, job))

    def job_wait(
        self, id: str, job: str, timeout_ms: int | None = None, on_progress: Progress | None = None
    ) -> JobView:
        """Wait until the job ends, or for `timeout_ms`; the job itself goes on."""
        from statemachines.operations.tasks import jobs

        _, opened = self._open(id)
        if (found := self._job(id, job)).end is None:
            jobs.wait(opened, found, timeout_ms, on_progress)
        return self.job_status(id, job)

    def _see_through(self, id: str, job: str, on_progress: Progress | None) -> JobView:
        """Wait for a job that this caller started, and end it if they interrupt."""
        from statemachines.workspace import jobs

        try:
            return self.job_wait(id, job, None, on_progress)
        except (KeyboardInterrupt, Cancelled):
            jobs.stop(self._open(id)[1].home / self._job(id, job).folder)
            self._open(id)
            raise

    def _job(self, id: str, job: str) -> Job:
        if (found := self._project.journal.get(JOB, job).data).task != id:
            raise not_found(f"job of {id} named", job)
        return found

    def _start_job(
        self,
        opened: OpenedTask,
        name: str,
        given: tuple[str, ...] = (),
        timeout_ms: int | None = None,
        key: str | None = None,
        *,
        background: bool = False,
        facts: Facts | None = None,
    ) -> str:
        from statemachines.operations.tasks import jobs

        task = opened.task
        keyed = f"{task.id}-job-{codec.digest([task.id, key])[:12]}"
        request = codec.digest([name, given, timeout_ms]) if key else ""
        if key and self._repeats(keyed, key, request):
            return keyed
        last, pinned = task.last_run(name), task.contract.settings_of(name)
        command = given or pinned.command or (last.job.command if last else ())
        if not command or not command[0] or any("\0" in word for word in command):
            fix = task_command(task.id, "verify", "--name", name, "--", "COMMAND")
            raise InvalidInput.of(f"command: the check {name} has no command that can be run", fix=fix)
        seen = facts or opened.facts()
        usual = pinned.timeout_ms or max(DEFAULT_TIMEOUT_MS, last.job.timeout_ms if last and not given else 0)
        job = jobs.new_job(opened, name, command, seen.snapshot, timeout_ms or usual)
        job = evolve(job, id=keyed, request=request) if key else job
        try:
            start = partial(running.start_job, job=job, facts=seen)
            jobs.launch(self._project.journal, opened, job, start, unattended=background)
        except Refused:
            if not (key and self._repeats(keyed, key, request)):
                raise
        return job.id

    def _repeats(self, id: str, key: str, request: str) -> bool:
        earlier = self._project.journal.find(JOB, id)
        if earlier and earlier.data.request != request:
            raise key_conflict(key)
        return earlier is not None
