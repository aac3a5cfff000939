"""Checks that belong to no task. A controller runs them itself, so that no result rests on a worker's word."""

import asyncio
import shlex
from pathlib import Path
from tempfile import mkdtemp

from attrs import frozen

from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, TimeoutMs
from statemachines.workspace import jobs
from statemachines.workspace.root import Workspace
from statemachines.workspace.snapshot import ANYTHING

__all__ = ["ANYTHING", "DEFAULT_TIMEOUT_MS", "CheckRunner", "Checked", "TimeoutMs"]

LOG_LINES = 40


@frozen
class Checked:
    command: tuple[str, ...]
    result: jobs.JobResult

    @property
    def passed(self) -> bool:
        return self.result.ending == "exited" and self.result.exit_code == 0

    @property
    def gave_a_verdict(self) -> bool:
        """Otherwise the fault is in the plan or on this machine, where no repair can reach it."""
        return self.result.ending in ("exited", "timed-out")

    def __str__(self) -> str:
        how = "passed" if self.passed else f"failed: {self.result.detail or f'exit code {self.result.exit_code}'}"
        return f"`{shlex.join(self.command)}` {how}"

    def with_output(self) -> str:
        return f"{self}\n{jobs.log_tail(self.result.log.parent, LOG_LINES)[-4000:]}".rstrip()


@frozen
class CheckRunner:
    workspace: Workspace
    folder: Path
    """Holds one job's folder for each time that a check was run."""

    async def run(self, command: tuple[str, ...], timeout_ms: int) -> Checked:
        self.folder.mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(prefix="check-", dir=self.folder))
        spec = jobs.JobSpec(command, self.workspace.root, timeout_ms)
        with jobs.prepare(folder, spec, self.workspace) as job:
            job.start()
        try:
            result = await asyncio.to_thread(jobs.wait, folder)
        except asyncio.CancelledError:
            jobs.stop(folder)
            raise
        assert result
        return Checked(command, result)

    def stop_left_overs(self) -> None:
        """A check outlives a controller that is killed, and must not be running beside the next writer."""
        for folder in self.folder.glob("check-*"):
            jobs.stop(folder)
