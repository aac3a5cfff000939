"""What must be true of a task's checks: before its first worker, and before another repair."""

from collections.abc import Collection, Iterator

from statemachines.evidence.review import Verdict
from statemachines.kernel.errors import Reason
from statemachines.tasks import advice
from statemachines.tasks.events import Reserve, TakeBaseline
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.job import CriterionStatus, raise_limit
from statemachines.tasks.model import Task
from statemachines.tasks.runs import Baseline, CheckRun
from statemachines.tasks.vocabulary import Kind

BASELINE_CODES = ("baseline-missing", "check-unusable")


def baseline_taken(task: Task, event: Reserve) -> Iterator[Reason]:
    """Before the first worker starts, each check has been run on the untouched source."""
    if event.dispatch.kind is Kind.IMPLEMENTATION and task.outset:  # else its history may be older than baselines
        for check in awaiting_baseline(task, event.dispatch.write_paths):
            taken = task.baselines_of(check)
            if taken and not taken[-1].is_running:
                yield unusable(task, taken[-1])
            else:
                message = f"{check} has not finished on the starting source"
                yield Reason.mended_by("baseline-missing", message, advice.advance(task.id), retryable=bool(taken))


def awaiting_baseline(task: Task, write_paths: Collection[str]) -> list[str]:
    return [c for c in task.to_baseline(write_paths) if not any(b.is_usable for b in task.baselines_of(c))]


def unusable(task: Task, baseline: Baseline) -> Reason:
    """On the untouched source, each check can start and ends within its time limit."""
    job = baseline.job
    end = job.end if job else None
    last = (each.job for check in awaiting_baseline(task, (".",)) for each in task.baselines_of(check)[-1:])
    too_slow = [each for each in last if each and each.end and each.end.ending == "timed-out"]
    mend = raise_limit(job, *too_slow) if job and job in too_slow else "mend that,"
    log = f" (log: {end.log.path})" if end and end.log and end.ending != "not-started" else ""
    fix = mend, "then:", advice.advance(task.id), "or, to go on without a baseline,", advice.skip_baseline(task.id)
    message = f"{baseline.check} cannot judge the starting source: {baseline.obstacle}{log}"
    return Reason.mended_by("check-unusable", message, *fix)


def baseline_is_new(task: Task, event: TakeBaseline) -> Reason | None:
    """A check's baseline is recorded only once for the same source."""
    new = event.baseline
    for taken in task.baselines_of(new.check, new.stand):
        if taken.is_running or (taken.is_usable and taken.snapshot == new.snapshot):
            return Reason.mended_by("wrong-state", f"{new.check} has this baseline already", advice.advance(task.id))
    return None


def mended_so_far(task: Task, facts: Facts) -> int | None:
    """How many failures from the start are mended, if others are left and nothing else calls for a repair."""
    runs = _deciding_runs(task, facts)
    failing = [run.tally for run in runs if not run.passed]
    latest = task.last_verdict(task.subject(facts))
    if not failing or any(tally is None or tally.passes or tally.has_new_faults for tally in failing):
        return None
    if (latest and latest.verdict is not Verdict.PASS) or any(
        result.status is CriterionStatus.FAIL for _, result in task.criteria(facts.snapshot)
    ):
        return None
    return sum(run.tally.mended for run in runs if run.tally)


def is_only_barred(task: Task, facts: Facts) -> bool:
    """Whether each check that fails needs another command, which no worker can give it."""
    return all(run.tally and run.tally.barred for run in _deciding_runs(task, facts) if not run.passed)


def _deciding_runs(task: Task, facts: Facts) -> list[CheckRun]:
    return [run for check in task.required(facts) if (run := task.deciding_run(check, facts.snapshot))]
