"""Counts a task's runs against its baselines, and against what people have tolerated."""

from statemachines.evidence import tolerance
from statemachines.evidence.authorship import Change
from statemachines.evidence.comparison import EVERYTHING, EXIT, Before, Comparison, Observed, compare, updated
from statemachines.evidence.tally import Tally
from statemachines.evidence.trial import Trial
from statemachines.services.task_verbs.site import Site
from statemachines.tasks import advice
from statemachines.tasks.events import Recount
from statemachines.tasks.runs import Stand

FOR_ONE_TASK = {EXIT, EVERYTHING}
"""Failures that name no test, so that nothing could show when they are mended."""


def before_of(site: Site, check: str) -> Before | None:
    """None if the results of a baseline are gone."""
    if check in site.task.unbaselined:
        return Before()
    sides: list[Observed | None] = []
    for stand in Stand:
        trials = [b.trial for b in site.task.baselines_of(check, stand) if b.trial and b.is_usable]
        runs = [run for trial in trials if (run := site.trials.observed(trial))]
        if len(runs) < len(trials):
            return None
        sides.append(updated(runs[0], runs[-1]) if len(runs) > 1 else next(iter(runs), None))
    return Before(*sides)


def may_fail(site: Site, check: str) -> set[str]:
    granted = tolerance.tolerated(site.reader, site.project_id).tests_of(check)
    return granted | (site.task.waived(check) & FOR_ONE_TASK)


def comparison_of(site: Site, check: str, trial: Trial) -> Comparison:
    if (before := before_of(site, check)) is None:
        fix = advice.skip_baseline(site.task.id)
        return Comparison(not_run=f"its results at the start are gone; an operator may run: {fix}", stuck=True)
    if (now := site.trials.observed(trial)) is None:
        return Comparison(not_run="its results are gone", stuck=True)
    return compare(now, before, may_fail(site, check))


def tally_of(site: Site, check: str, trial: Trial) -> Tally:
    return Tally.of(comparison_of(site, check, trial), may_fail(site, check), site.task.waived(check))


def recount(site: Site) -> Recount | None:
    """The tallies that are no longer what the task has on record."""
    tallies = ((run, tally_of(site, run.job.check, run.trial)) for run in site.task.runs if run.trial)
    changed = {run.job.id: tally for run, tally in tallies if tally != run.tally}
    return Recount(changed) if changed else None


def needs_commit(site: Site, check: str, change: Change) -> bool:
    """Whether the check's baseline was of source that already held some of the change."""
    started_on = {baseline.snapshot for baseline in site.task.baselines_of(check)}
    return change.before != change.start and change.before not in started_on
