"""Running a task's checks on the source without its work."""

from collections.abc import Collection
from contextlib import suppress

from attrs import evolve

from statemachines.evidence.holds import holds_in
from statemachines.journal.journal import Journal
from statemachines.kernel.errors import Refused, Unavailable
from statemachines.services.task_verbs import changes, jobs, tallies
from statemachines.services.task_verbs.site import Site
from statemachines.services.task_verbs.views import Progress
from statemachines.tasks import checking, commands
from statemachines.tasks.dispatch import DISPATCH
from statemachines.tasks.evidence import Facts
from statemachines.tasks.intake import Mode
from statemachines.tasks.runs import Baseline, Stand


def before_a_writer(journal: Journal, site: Site, paths: Collection[str], on_progress: Progress | None) -> Site:
    """Take the baselines that a writer of these paths needs, and give the task as it is then."""
    site = _wait(journal, site, on_progress)
    for check in checking.awaiting_baseline(site.task, paths):
        if now := site.snapshot(paths):
            site = _take(journal, site, check, Stand.START, now, on_progress, in_place=True)
    if (wanted := [check for check in site.task.contract.required_checks if _tells_tests_apart(site, check)]) and (
        now := site.snapshot(paths)
    ):
        change = changes.change_now(site, now, paths)
        if not site.task.has_had_a_writer and change.before == change.start:
            change = evolve(change, start=now)  # edited since the task was made
        for check in wanted:
            if tallies.needs_commit(site, check, change):
                site = _take(journal, site, check, Stand.COMMIT, change.before, on_progress)
    return site


def catch_up(journal: Journal, site: Site, facts: Facts, on_progress: Progress | None) -> bool:
    """Before a failure or a lost test is put down to the work, see whether it came with what others did.

    Says whether the task has changed.
    """
    task = site.task
    runs = (task.deciding_run(check, facts.snapshot) for check in task.required(facts))
    doubtful = [run.job.check for run in runs if run and run.tally and (run.tally.lost or not run.tally.passes)]
    if not doubtful or not facts.snapshot or task.in_flight or task.running or task.mode is not Mode.IMPLEMENT:
        return False
    change = changes.change_now(site, facts.snapshot) if task.outset and task.has_had_a_writer else None
    for check in doubtful:
        arrived = change is not None and change.start != task.baseline
        if change and task.contract.settings_of(check).command and check not in task.unbaselined:
            if arrived or not task.baselines_of(check):
                site = _take(journal, site, check, Stand.START, change.start, on_progress)
            if _tells_tests_apart(site, check) and tallies.needs_commit(site, check, change):
                site = _take(journal, site, check, Stand.COMMIT, change.before, on_progress)
    return jobs.recount(journal, site).task != task


def _tells_tests_apart(site: Site, check: str) -> bool:
    """Whether the last commit could show anything that the start did not: a lost test, or an edit's failure."""
    trials = (baseline.trial for baseline in site.task.baselines_of(check) if baseline.is_usable)
    return any(trial and (trial.results or not trial.is_clean) for trial in trials)


def _take(
    journal: Journal,
    site: Site,
    name: str,
    stand: Stand,
    snapshot: str,
    on_progress: Progress | None,
    *,
    in_place: bool = False,
) -> Site:
    task, check = site.task, site.task.contract.settings_of(name)
    if not in_place and any(baseline.snapshot == snapshot for baseline in task.baselines_of(name, stand)):
        return site
    new = Baseline(check=name, stand=stand, snapshot=snapshot, command=check.command or (), manner=check.manner)
    candidates = [snapshot, *(_before_other_writers(site) if in_place else ())]
    known = next(filter(None, (site.trials.recall(check, each, scratch=not in_place) for each in candidates)), None)
    try:
        if known:
            journal.atomically(lambda ledger: commands.take_baseline(ledger, task.id, evolve(new, trial=known)))
        else:
            job = jobs.new_job(site, name, new.command, snapshot, label=f"{name}-baseline")
            # With no content to copy, as after a loss, the work is judged without this baseline.
            with suppress(*(() if in_place else (Unavailable,))):
                jobs.launch(
                    journal,
                    site,
                    job,
                    lambda ledger: commands.take_baseline(ledger, task.id, evolve(new, job=job)),
                    unattended=True,
                    scratch=not in_place,
                )
    except Refused as refusal:
        if refusal.codes != ("wrong-state",):  # else another caller is taking it
            raise
    return jobs.recount(journal, _wait(journal, site.again(), on_progress))


def _before_other_writers(site: Site) -> list[str]:
    """Another task's edit may be half made. The source from before it is the better witness, if it has a result."""
    holds = holds_in(site.reader, site.checkout_ids[0])
    writers = (site.reader.get(DISPATCH, hold.dispatch).data for hold in holds if hold.paths and hold.thread is None)
    return [writer.snapshot for writer in writers if writer.snapshot]


def _wait(journal: Journal, site: Site, on_progress: Progress | None) -> Site:
    """A baseline goes on if its caller is interrupted: the next caller needs it as much."""
    running = [baseline.job for baseline in site.task.baselines if baseline.job and baseline.is_running]
    for job in running:
        jobs.wait(site, evolve(job, check=f"{job.check} (baseline)"), None, on_progress)
    if running:
        jobs.collect(journal, site)
    return site.again() if running else site
