"""Running checks on a commit, in a scratch checkout."""

import os
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from attrs import evolve

from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, CheckSettings
from statemachines.evidence.comparison import BARRED, Before, compare
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Reason
from statemachines.operations.cancellation import stop_if_cancelled
from statemachines.operations.declaration import Progress
from statemachines.workspace import jobs
from statemachines.workspace.root import Workspace
from statemachines.workspace.sandbox import Sandbox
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
    started: bool = True


def rerun(
    top: Path,
    root: Path,
    commit: str,
    checks: Iterable[Check],
    on_progress: Progress | None,
    sandbox: Sandbox | None = None,
) -> list[Rerun]:
    """A check that cannot start in a copy runs at `root`, the project's own, if that has just the commit's files."""
    with scratch.checked_out(top, commit) as (copy, records):
        (twin := copy / root.relative_to(top)).mkdir(parents=True, exist_ok=True)

        def run_in(checkout: Path, check: Check) -> Rerun:
            settings, timeout = check.settings, check.settings.timeout_ms or DEFAULT_TIMEOUT_MS
            spec = jobs.JobSpec(
                settings.command or (),
                checkout,
                timeout,
                check=settings,
                original=root,
                sandbox=sandbox,
                tolerating=bool(check.may_fail),
            )
            return _run(records, spec, check, on_progress)

        reruns = [run_in(twin, check) for check in checks]
        return [
            run if run.started or not scratch.is_checkout_of(top, commit) else run_in(root, run.check) for run in reruns
        ]


def failures(reruns: Iterable[Rerun], fix: str) -> list[Reason]:
    """Each check passes when it is rerun on the commit, apart from the failures that were tolerated."""
    return [Reason("check-failed", f"{run.check.name} {run.fault}", fix) for run in reruns if run.fault]


def _each_second(check: str, on_progress: Progress | None, seconds: float, line: str) -> None:
    stop_if_cancelled()
    if on_progress:
        on_progress(check, seconds, line)


def _run(records: Workspace, spec: jobs.JobSpec, check: Check, on_progress: Progress | None) -> Rerun:
    job, changed = Path(mkdtemp(dir=records.root)), scratch.watch_tracked(spec.checkout)
    unrecorded = evolve(spec, exclude=tuple(os.listdir(spec.checkout)))  # a snapshot would copy every file, for nobody
    result = jobs.run(job, unrecorded, records, partial(_each_second, check.name, on_progress))
    observed = Trials(records, spec.checkout).observed(result.trial) if result.trial else None
    if result.ending == "not-started":
        way = "It runs in the checkout itself if that has just the commit's files, so set your other edits aside"
        return Rerun(check, f"cannot start on the commit's tree: {result.detail}\n{way}", started=False)
    if not (result.trial and observed):
        return Rerun(check, f"gave no result on the commit's tree: {result.detail or result.ending}")
    found = compare(observed, Before(), check.may_fail)
    rewritten = changed()
    faults = {
        found.not_run: found.not_run and not (check.passed == 0 and result.trial.found_none),
        f"{listing(found.broken)} failed" if observed.failing else f"it exited {result.exit_code}": found.broken,
        BARRED: found.barred,
        "no test passed, though some did before": check.passed and not result.trial.passes,
        f"it rewrote {listing(rewritten)}": rewritten,
    }
    why = next((words for words, is_so in faults.items() if is_so), "")
    fault = why and f"fails on the commit's tree: {why}\n{jobs.log_tail(job, _LINES_SHOWN)}".strip()
    return Rerun(check._replace(passed=result.trial.passes if observed.results else None), fault)
