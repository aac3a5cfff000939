"""Running checks."""

import sys
from collections.abc import Callable, Sequence
from typing import TypeAlias

from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS, TimeoutMs
from statemachines.kernel import codec, documents
from statemachines.kernel.documents import Name
from statemachines.kernel.errors import InvalidInput, Reason, Refused
from statemachines.kernel.ledger import Reader, key_conflict, not_found
from statemachines.services.cancellation import Cancelled, stop_if_cancelled
from statemachines.services.task_verbs.base import Reading
from statemachines.services.task_verbs.describing import job_view
from statemachines.services.task_verbs.site import Site, nonce, now_ms, task_folder
from statemachines.services.task_verbs.views import JobView
from statemachines.tasks import commands
from statemachines.tasks.advice import task_command
from statemachines.tasks.evidence import Facts
from statemachines.tasks.job import JOB, Job
from statemachines.tasks.model import Task

Progress: TypeAlias = Callable[[str, float, str], None]
"""Called now and then with a check's name, the seconds that it has run, and the last line of its log."""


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
        _, site = self._open(id)
        job = self._start_job(site, name, words, timeout_ms, request_key, background=background)
        return self.job_status(id, job) if background else self._see_through(id, job, on_progress)

    def job_status(self, id: str, job: str) -> JobView:
        _, site = self._open(id)
        return job_view(site, self._job(id, job))

    def job_wait(
        self, id: str, job: str, timeout_ms: int | None = None, on_progress: Progress | None = None
    ) -> JobView:
        """Wait until the job ends, or for `timeout_ms`; the job itself goes on."""
        from statemachines.workspace import jobs

        _, site = self._open(id)
        found = self._job(id, job)

        def each_second(seconds: float, line: str) -> None:
            stop_if_cancelled()
            if on_progress:
                on_progress(found.check, seconds, line)

        if found.end is None:
            jobs.wait(site.home / found.folder, timeout_ms, each_second)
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
        site: Site,
        name: str,
        given: tuple[str, ...] = (),
        timeout_ms: int | None = None,
        key: str | None = None,
        *,
        background: bool = False,
        facts: Facts | None = None,
    ) -> str:
        from statemachines.workspace import jobs

        task, journal = site.task, self._project.journal
        run = f"{name}-{task.clock + 1}-{nonce()}"
        id = f"{task.id}-job-{codec.digest([task.id, key])[:12]}" if key else f"{task.id}-{run}"
        request = codec.digest([name, given, timeout_ms]) if key else ""
        if key and self._repeats(id, key, request):
            return id
        last = task.last_run(name)
        command = given or task.contract.settings_of(name).command or (last.job.command if last else ())
        if not command or not command[0] or any("\0" in word for word in command):
            fix = task_command(task.id, "verify", "--name", name, "--", "COMMAND")
            raise InvalidInput.of(f"command: the check {name} has no command that can be run", fix=fix)
        seen = facts or site.facts()
        configured = task.contract.settings_of(name).timeout_ms
        usual = configured or max(DEFAULT_TIMEOUT_MS, last.job.timeout_ms if last and not given else 0)
        timeout = _before_deadline(journal, task, min(timeout_ms or usual, configured or MAX_TIMEOUT_MS))
        folder = f"{task_folder(task.id)}/jobs/{run}"
        job = Job(
            id,
            task.id,
            name,
            command,
            timeout,
            seen.snapshot,
            task.contract.hash,
            folder,
            request,
            timeout == configured,
        )
        self._rehearse(lambda ledger: commands.start_job(ledger, job, seen))
        criteria = (criterion for criterion in task.contract.measured_criteria if criterion.check == name)
        measurements = {a.artifact: site.checkout / a.artifact for c in criteria for a in c.assertions}
        # Nobody waits for a background job, so its supervisor has the result recorded.
        record = (sys.executable, "-P", "-m", "statemachines", "task", "job-status", "--id", task.id, "--job", id)
        spec = jobs.JobSpec(
            command, site.checkout, timeout, task.not_source, measurements, record if background else ()
        )
        try:
            with jobs.prepare(site.home / folder, spec, self._project.workspace) as prepared:
                self._commit(lambda ledger: commands.start_job(ledger, job, seen))
                prepared.start()
        except Refused:
            if not (key and self._repeats(id, key, request)):
                raise
        return id

    def _repeats(self, id: str, key: str, request: str) -> bool:
        earlier = self._project.journal.find(JOB, id)
        if earlier and earlier.data.request != request:
            raise key_conflict(key)
        return earlier is not None


def _before_deadline(reader: Reader, task: Task, timeout: int) -> int:
    """A job starts before its task's deadline."""
    if (deadline := commands.deadline_ms(reader, task)) is None:
        return timeout
    if (left := deadline[0] - now_ms()) <= 0:
        lift = task_command(deadline[1], "lift", "--ceiling", "durationMs", "--reason", "approved")
        raise Refused(
            Reason("check-timed-out", f"the deadline of {deadline[1]} has passed", f"an operator runs: {lift}")
        )
    return min(timeout, left)
