"""Gathers what a task's reviewer must not miss."""

from collections.abc import Iterator
from functools import partial

from attrs import evolve

from statemachines.evidence import scope
from statemachines.evidence.authorship import Change
from statemachines.evidence.comparison import Before
from statemachines.evidence.flags import Flag, Kind
from statemachines.evidence.results import Edit
from statemachines.operations.tasks import changes, tallies
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.tasks.runs import CheckRun, Stand
from statemachines.workspace.flagging import Found, Ran, Scrutiny


def flags_on(opened: OpenedTask, change: Change) -> tuple[Flag, ...]:
    task = opened.task
    deciding = (task.deciding_run(check, change.after) for check in task.contract.required_checks)
    runs = [_ran(opened, change, run) for run in deciding if run]
    by_others = partial(_edits_by_others, opened, change)
    saved = task.contract.check_settings
    scrutiny = Scrutiny(opened.workspace.snapshots, opened.checkout, change, runs, saved, by_others)
    return scrutiny.flags(
        *_strays(opened, change),
        *(scrutiny.ignored(task.outset.ignored, task.not_source, task.trials) if task.outset else ()),
        *((Kind.UNIGNORED, path) for path in changes.unignored(opened, change)),
    )


def _strays(opened: OpenedTask, change: Change) -> Found:
    """Judged from the source as it stands, so it does not matter how the dispatch that made one ended."""
    dispatches = [opened.reader.get(DISPATCH, attempt.id).data for attempt in opened.task.attempts]
    changed = opened.changed(change.start, change.after)
    owned = [*opened.task.given, *(path for dispatch in dispatches for path in dispatch.write_paths)]
    unowned = scope.outside(owned, changed, opened.ignores_case)
    others = {path for dispatch in dispatches for path in dispatch.stray_paths}.intersection(changed)
    return ((Kind.STRAY_CHANGE, path) for path in (*unowned, *others))


def _ran(opened: OpenedTask, change: Change, run: CheckRun) -> Ran:
    task, check, tally = opened.task, run.job.check, run.tally
    first = next((baseline.trial for baseline in task.baselines_of(check) if baseline.is_usable), None)
    on_commit = any(baseline.is_usable for baseline in task.baselines_of(check, Stand.COMMIT))
    return Ran(
        check,
        evolve(task.contract.settings_of(check), command=run.job.command),
        run.trial,
        tallies.trials_of(opened).observed,
        tallies.before_of(opened, check) or Before(),
        first,
        lost=tallies.comparison_of(opened, check, run.trial).lost if run.trial and tally and tally.lost else (),
        flaky=[name for name in run.failed_earlier.first if tally and name not in tally.tolerated.first],
        commit_unchecked=not on_commit and tallies.needs_commit(opened, check, change) if first else bool(task.given),
    )


def _edits_by_others(opened: OpenedTask, change: Change, has_mended: bool) -> Iterator[Edit]:
    """A failure may have been silenced, not mended, by what arrived. Unreviewed work may hide a new one."""
    start = opened.task.baseline
    paths = opened.changed(start, change.start) if has_mended else changes.unreviewed_beside(opened, change)
    return opened.workspace.snapshots.edits(start, change.start, paths)
