"""Running checks on a commit, in a scratch checkout."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, CheckSettings
from statemachines.evidence.comparison import Before, compare
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Reason
from statemachines.operations.cancellation import stop_if_cancelled
from statemachines.operations.declaration import Progress
from statemachines.workspace import jobs
from statemachines.workspace.root import Workspace
from statemachines.workspace.shipping import scratch
from statemachines.workspace.trials import Trials

_LINES_SHOWN = 15


class Check(NamedTuple):
    """A check that has passed, or must."""

    name: str
    settings: CheckSettings
    passed: int | None = None
    """How many tests. None for a check that has only an exit code."""
    may_fail: Collection[str] = ()
    """The tests whose failure a person has tolerated."""


class Rerun(NamedTuple):
    check: Check
    """With what passed this time."""
    fault: str


Confine = Callable[[jobs.JobSpec], jobs.JobSpec]
"""Gives a job no more rights than the worker had whose code it runs."""


def rerun(
    top: Path,
    folder: str,
    commit: str,
    checks: Iterable[Check],
    on_progress: Progress | None,
    confine: Confine | None = None,
) -> list[Rerun]:
    """`folder` is the project's root, from the repository's."""
    with scratch.checked_out(top, commit) as (copy, records):
        (copy / folder).mkdir(parents=True, exist_ok=True)
        reruns = []
        for number, check in enumerate(checks):
            command, timeout = check.settings.command or (), check.settings.timeout_ms or DEFAULT_TIMEOUT_MS
            spec = jobs.JobSpec(
                command,
                copy / folder,
                timeout,
                check=check.settings,
                original=top / folder,
                tolerating=bool(check.may_fail),
            )
            each_second = partial(_each_second, check.name, on_progress)
            job = records.root / "jobs" / str(number)
            reruns.append(_run(records, job, confine(spec) if confine else spec, check, each_second))
        return reruns


def failures(reruns: Iterable[Rerun], fix: str) -> list[Reason]:
    """Each check passes on the commit's own tree, but for the failures that were tolerated."""
    return [Reason("check-failed", f"{run.check.name} {run.fault}", fix) for run in reruns if run.fault]


def _each_second(check: str, on_progress: Progress | None, seconds: float, line: str) -> None:
    stop_if_cancelled()
    if on_progress:
        on_progress(check, seconds, line)


def _run(records: Workspace, job: Path, spec: jobs.JobSpec, check: Check, tell: Callable[[float, str], None]) -> Rerun:
    snapshots, before = records.snapshots, records.snapshots.take(spec.checkout)
    result = jobs.run(job, spec, records, tell)
    observed = Trials(records, spec.checkout).observed(result.trial) if result.trial else None
    if not (result.trial and observed):
        return Rerun(check, f"gave no result on the commit's tree: {result.detail or result.ending}")
    found = compare(observed, Before(), check.may_fail)
    rewritten = snapshots.tracked(spec.checkout, snapshots.changed(before, result.snapshot_after or before))
    faults = {
        found.not_run: found.not_run,
        f"{listing(found.broken)} failed" if observed.failing else f"it exited {result.exit_code}": found.broken,
        "no test passed, though some did before": check.passed and not result.trial.passes,
        f"it rewrote {listing(rewritten)}": rewritten,
    }
    why = next((words for words, is_so in faults.items() if is_so), "")
    fault = why and f"fails on the commit's tree: {why}\n{jobs.log_tail(job, _LINES_SHOWN)}".strip()
    return Rerun(check._replace(passed=result.trial.passes if observed.results else None), fault)
