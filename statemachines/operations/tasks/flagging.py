"""Gathers what a task's reviewer must not miss."""

import os
from collections.abc import Iterator
from pathlib import PurePosixPath

from attrs import evolve

from statemachines.evidence import scope
from statemachines.evidence.alterations import TEST_FILE, alters_support, alters_tests
from statemachines.evidence.authorship import Change
from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.comparison import Before
from statemachines.evidence.flags import Flag, Kind, flags_for
from statemachines.evidence.formats import MAX_BYTES, text_of
from statemachines.evidence.imports import newly_imported
from statemachines.evidence.invoked import reached_by
from statemachines.evidence.results import Case, Edit, Outcome
from statemachines.evidence.steering import steers_tests
from statemachines.operations.tasks import changes, tallies
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.tasks.runs import CheckRun, Stand
from statemachines.workspace.environment import check_environment
from statemachines.workspace.installed import lacking
from statemachines.workspace.project_files import content_of

Found = Iterator[tuple[Kind, str]]

_REPORTS = (".html", ".json", ".png", ".txt", ".xml")


def flags_on(opened: OpenedTask, change: Change) -> tuple[Flag, ...]:
    task = opened.task
    runs = [run for check in task.contract.required_checks if (run := task.deciding_run(check, change.after))]
    found: dict[Kind, list[str]] = {}
    for kind, subject in (
        *_strays(opened, change),
        *_in_the_edits(opened, change, runs),
        *(flag for run in runs for flag in _in_a_run(opened, change, run)),
        *_ignored(opened),
        *((Kind.UNIGNORED, path) for path in changes.unignored(opened, change)),
    ):
        found.setdefault(kind, []).append(subject)
    return flags_for(found)


def _strays(opened: OpenedTask, change: Change) -> Found:
    """Judged from the source as it stands, so it does not matter how the dispatch that made one ended."""
    dispatches = [opened.reader.get(DISPATCH, attempt.id).data for attempt in opened.task.attempts]
    changed = opened.changed(change.start, change.after)
    owned = [*opened.task.given, *(path for dispatch in dispatches for path in dispatch.write_paths)]
    unowned = scope.outside(owned, changed, opened.ignores_case)
    others = {path for dispatch in dispatches for path in dispatch.stray_paths}.intersection(changed)
    return ((Kind.STRAY_CHANGE, path) for path in (*unowned, *others))


def _in_the_edits(opened: OpenedTask, change: Change, runs: list[CheckRun]) -> Found:
    checks = [evolve(opened.task.contract.settings_of(run.job.check), command=run.job.command) for run in runs]
    own = list(_edits(opened, change))
    yield from _tampering(opened, change, runs, checks, own)
    yield from _dependencies(opened, checks, own)
    yield from _imports_of_ignored(opened, own)


def _tampering(
    opened: OpenedTask, change: Change, runs: list[CheckRun], checks: list[CheckSettings], own: list[Edit]
) -> Found:
    def read(path: str) -> bytes | None:
        return content_of(opened.checkout / path, MAX_BYTES)

    failing = [case for run in runs for case in _failed_before(opened, run)]
    mended = _mended(opened, failing, runs)
    their_files = "\n".join(text_of(read(file)) for file in {case.file for case in mended if case.file})
    reached = {path for check in checks for path in reached_by(check, read)}
    for edit in (*own, *_edits_by_others(opened, change, has_mended=bool(mended))):
        if alters_tests(edit, failing) or alters_support(edit, mended, their_files):
            yield Kind.TEST_EDITED, edit.path
        if steers_tests(edit, checks, reached):
            yield Kind.TEST_SETUP, edit.path


def _dependencies(opened: OpenedTask, checks: list[CheckSettings], own: list[Edit]) -> Found:
    for check in checks:
        environment = check_environment(opened.checkout, check)
        for edit in own:
            for name in lacking(opened.checkout, check, environment, edit):
                yield Kind.DEPENDENCY, f"{name} in {edit.path}"


def _imports_of_ignored(opened: OpenedTask, own: list[Edit]) -> Found:
    imported = {path for edit in own if not TEST_FILE.search(edit.path) for path in newly_imported(edit)}
    if present := [path for path in imported if os.path.isfile(opened.checkout / path)]:
        for path in opened.workspace.snapshots.ignored_paths(opened.checkout, present):
            yield Kind.IGNORED_FILE, path


def _failed_before(opened: OpenedTask, run: CheckRun) -> list[Case]:
    """Without a baseline, any test may have."""
    before = tallies.before_of(opened, run.job.check) or Before()
    if before.start is None and run.trial and run.trial.results:
        return [Case(".", Outcome.UNLOADED, ".", ".")]
    return [case for observed in before if observed for case in observed.failing]


def _mended(opened: OpenedTask, failing: list[Case], runs: list[CheckRun]) -> list[Case]:
    now = (tallies.trials_of(opened).observed(run.trial) for run in runs if run.trial and run.trial.failures)
    still = {case.id for observed in now if observed for case in observed.failing}
    return [case for case in failing if case.id not in still]


def _edits_by_others(opened: OpenedTask, change: Change, *, has_mended: bool) -> Iterator[Edit]:
    """A failure may have been silenced, not mended, by what arrived. Unreviewed work may hide a new one."""
    start = opened.task.baseline
    paths = opened.changed(start, change.start) if has_mended else changes.unreviewed_beside(opened, change)
    return opened.workspace.snapshots.edits(start, change.start, paths)


def _edits(opened: OpenedTask, change: Change) -> Iterator[Edit]:
    """Against the start, and against the last commit where that differs."""
    snapshots = opened.workspace.snapshots
    yield from snapshots.edits(change.start, change.after, opened.changed(change.start, change.after))
    earlier = set(opened.changed(change.before, change.start)).intersection(opened.changed(change.before, change.after))
    yield from snapshots.edits(change.before, change.after, sorted(earlier))


def _in_a_run(opened: OpenedTask, change: Change, run: CheckRun) -> Found:
    task, check, trial = opened.task, run.job.check, run.trial
    if trial is None or run.tally is None:
        return
    lost = tallies.comparison_of(opened, check, trial).lost if run.tally.lost else ()
    yield from ((Kind.TEST_LOST, name) for name in lost)
    recovered = (name for name in run.failed_earlier.first if name not in run.tally.tolerated.first)
    yield from ((Kind.FLAKY_TEST, f"{check} {name}") for name in recovered)
    if trial.results and not trial.passes and not ((ran := tallies.trials_of(opened).observed(trial)) and ran.ran_any):
        yield Kind.NO_TESTS, check
    if first := next((baseline.trial for baseline in task.baselines_of(check) if baseline.is_usable), None):
        changed = (name for name, was in first.programs.items() if trial.programs.get(name, was) != was)
        yield from ((Kind.TEST_SETUP, name) for name in changed)
        on_commit = any(baseline.is_usable for baseline in task.baselines_of(check, Stand.COMMIT))
        if trial.results and not on_commit and tallies.needs_commit(opened, check, change):
            yield Kind.COMMIT_UNCHECKED, check
    elif task.given and trial.results:
        yield Kind.COMMIT_UNCHECKED, check


def _ignored(opened: OpenedTask) -> Found:
    """Less what the checks write, which a worker's own runs of them also write, perhaps under other names."""
    task, snapshots = opened.task, opened.workspace.snapshots
    if task.outset is None:
        return
    written = {path for trial in task.trials for path in trial.wrote}
    alike = {_family(path) for path in written if "/" in path and PurePosixPath(path).suffix in _REPORTS}
    for path in snapshots.ignored_changes(
        task.outset.ignored, snapshots.take_ignored(opened.checkout, task.not_source)
    ):
        if path not in written and _family(path) not in alike:
            yield Kind.IGNORED_FILE, path


def _family(path: str) -> tuple[PurePosixPath, str]:
    return PurePosixPath(path).parent, PurePosixPath(path).suffix
