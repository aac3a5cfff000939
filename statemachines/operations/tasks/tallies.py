"""Counts a task's runs against its baselines, and against what people have tolerated."""

from statemachines.evidence import tolerance
from statemachines.evidence.authorship import Change
from statemachines.evidence.comparison import EVERYTHING, EXIT, Before, Comparison, compare, name_of
from statemachines.evidence.tally import Tally
from statemachines.evidence.trial import Trial
from statemachines.operations.tasks.confining import confinement_of
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.events import Recount
from statemachines.tasks.runs import Stand
from statemachines.workspace.trials import Trials

FOR_ONE_TASK = {EXIT, EVERYTHING}
"""Failures that name no test, so that nothing could show when they are mended."""


def trials_of(opened: OpenedTask) -> Trials:
    return Trials(opened.workspace, opened.checkout, opened.task.not_source, confinement_of(opened))


def before_of(opened: OpenedTask, check: str) -> Before | None:
    """None if the results of a baseline are gone."""
    if check in opened.task.unbaselined:
        return Before()
    sides = ([b.trial for b in opened.task.baselines_of(check, stand) if b.trial and b.is_usable] for stand in Stand)
    return trials_of(opened).before(*sides)


def failing_at_start(opened: OpenedTask, check: str) -> list[str]:
    if not any(baseline.trial and baseline.trial.failures for baseline in opened.task.baselines_of(check)):
        return []
    before = before_of(opened, check)
    return list(dict.fromkeys(map(name_of, before.start.failing))) if before and before.start else []


def may_fail(opened: OpenedTask, check: str) -> set[str]:
    granted = tolerance.tolerated(opened.reader, opened.project_id).tests_of(check)
    return granted | (opened.task.waived(check) & FOR_ONE_TASK)


def comparison_of(opened: OpenedTask, check: str, trial: Trial) -> Comparison:
    if (before := before_of(opened, check)) is None:
        return Comparison(
            not_run="its results at the start are gone, and only `skip-baseline` goes on without them", stuck=True
        )
    if (now := trials_of(opened).observed(trial)) is None:
        return Comparison(not_run="its results are gone", stuck=True)
    return compare(now, before, may_fail(opened, check))


def tally_of(opened: OpenedTask, check: str, trial: Trial) -> Tally:
    return Tally.of(comparison_of(opened, check, trial), may_fail(opened, check), opened.task.waived(check))


def recount(opened: OpenedTask) -> Recount | None:
    """The tallies that are no longer what the task has on record."""
    tallies = ((run, tally_of(opened, run.job.check, run.trial)) for run in opened.task.runs if run.trial)
    changed = {run.job.id: tally for run, tally in tallies if tally != run.tally}
    return Recount(changed) if changed else None


def needs_commit(opened: OpenedTask, check: str, change: Change) -> bool:
    """Whether the check's baseline was of source that already held some of the change."""
    started_on = {baseline.snapshot for baseline in opened.task.baselines_of(check)}
    return change.before != change.start and change.before not in started_on
