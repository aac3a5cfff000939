"""Running a task's checks on the source without its work."""

from collections.abc import Collection
from contextlib import suppress

from attrs import evolve

from statemachines.evidence.holds import holds_in
from statemachines.journal.journal import Journal
from statemachines.kernel.errors import Refused, Unavailable
from statemachines.operations.declaration import Progress
from statemachines.operations.tasks import changes, jobs, tallies
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.tallies import trials_of
from statemachines.tasks.commands import running
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.tasks.model import Task
from statemachines.tasks.runs import Baseline, CheckRun, Stand
from statemachines.tasks.task import checking


def before_a_writer(
    journal: Journal, opened: OpenedTask, paths: Collection[str], on_progress: Progress | None
) -> OpenedTask:
    """Take the baselines that a writer of these paths needs, and give the task as it is then."""
    opened = _wait(journal, opened, on_progress)
    for check in checking.awaiting_baseline(opened.task, paths):
        if now := opened.snapshot(paths):
            opened = _take(journal, opened, check, Stand.START, now, on_progress, in_place=True)
    return of_the_last_commit(journal, opened, paths, on_progress)


def of_the_last_commit(
    journal: Journal, opened: OpenedTask, paths: Collection[str], on_progress: Progress | None
) -> OpenedTask:
    """Where these paths hold edits from before the task, take the baselines of the source without them."""
    if (wanted := [check for check in opened.task.contract.required_checks if _tells_tests_apart(opened, check)]) and (
        now := opened.snapshot(paths)
    ):
        change = changes.change_now(opened, now, paths)
        if not opened.task.has_had_a_writer and change.before == change.start:
            change = evolve(change, start=now)  # edited since the task was made
        for check in wanted:
            if tallies.needs_commit(opened, check, change):
                opened = _take(journal, opened, check, Stand.COMMIT, change.before, on_progress)
    return opened


def catch_up(journal: Journal, opened: OpenedTask, facts: Facts, on_progress: Progress | None) -> bool:
    """Before a failure or a lost test is put down to the work, see whether it came with what others did.

    Says whether the task has changed.
    """
    task = opened.task
    runs = (task.deciding_run(check, facts.snapshot) for check in task.required(facts))
    doubtful = [run.job.check for run in runs if run and _is_doubtful(task, run)]
    if not doubtful or not facts.snapshot or task.in_flight or task.running or task.mode is not Mode.IMPLEMENT:
        return False
    change = changes.change_now(opened, facts.snapshot) if task.outset and task.has_had_a_writer else None
    for check in doubtful:
        arrived = change is not None and change.start != task.baseline
        if change and task.contract.settings_of(check).command and check not in task.unbaselined:
            if arrived or not task.baselines_of(check):
                opened = _take(journal, opened, check, Stand.START, change.start, on_progress)
            if _tells_tests_apart(opened, check) and tallies.needs_commit(opened, check, change):
                opened = _take(journal, opened, check, Stand.COMMIT, change.before, on_progress)
    return jobs.recount(journal, opened).task != task


def _is_doubtful(task: Task, run: CheckRun) -> bool:
    """A task that began with its edits had no chance of a baseline before, and a pass may hide a lost test."""
    may_hide = task.given and run.trial and run.trial.results and not task.baselines_of(run.job.check)
    return bool(run.tally and (may_hide or run.tally.lost or not run.tally.passes))


def _tells_tests_apart(opened: OpenedTask, check: str) -> bool:
    """Whether the last commit could show anything that the start did not: a lost test, or an edit's failure."""
    trials = (baseline.trial for baseline in opened.task.baselines_of(check) if baseline.is_usable)
    return any(trial and (trial.results or not trial.is_clean) for trial in trials)


def _take(
    journal: Journal,
    opened: OpenedTask,
    name: str,
    stand: Stand,
    snapshot: str,
    on_progress: Progress | None,
    *,
    in_place: bool = False,
) -> OpenedTask:
    task, check = opened.task, opened.task.contract.settings_of(name)
    if not in_place and any(baseline.snapshot == snapshot for baseline in task.baselines_of(name, stand)):
        return opened
    new = Baseline(check=name, stand=stand, snapshot=snapshot, command=check.command or (), manner=check.manner)
    candidates = [snapshot, *(_before_other_writers(opened) if in_place else ())]
    known = next(
        filter(None, (trials_of(opened).recall(check, each, scratch=not in_place) for each in candidates)), None
    )
    try:
        if known:
            journal.atomically(lambda ledger: running.take_baseline(ledger, task.id, evolve(new, trial=known)))
        else:
            job = jobs.new_job(opened, name, new.command, snapshot, label=f"{name}-baseline")
            # With no content to copy, as after a loss, the work is judged without this baseline.
            with suppress(*(() if in_place else (Unavailable,))):
                jobs.launch(
                    journal,
                    opened,
                    job,
                    lambda ledger: running.take_baseline(ledger, task.id, evolve(new, job=job)),
                    unattended=True,
                    scratch=not in_place,
                )
    except Refused as refusal:
        if refusal.codes != ("wrong-state",):  # else another caller is taking it
            raise
    return jobs.recount(journal, _wait(journal, opened.again(), on_progress))


def _before_other_writers(opened: OpenedTask) -> list[str]:
    """Another task's edit may be half made. The source from before it is the better witness, if it has a result."""
    holds = holds_in(opened.reader, opened.checkout_ids[0])
    writers = (opened.reader.get(DISPATCH, hold.dispatch).data for hold in holds if hold.paths and hold.thread is None)
    return [writer.snapshot for writer in writers if writer.snapshot]


def _wait(journal: Journal, opened: OpenedTask, on_progress: Progress | None) -> OpenedTask:
    """A baseline goes on if its caller is interrupted: the next caller needs it as much."""
    running = [baseline.job for baseline in opened.task.baselines if baseline.job and baseline.is_running]
    for job in running:
        jobs.wait(opened, evolve(job, check=f"{job.check} (baseline)"), None, on_progress)
    if running:
        jobs.collect(journal, opened)
    return opened.again() if running else opened
