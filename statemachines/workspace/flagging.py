"""Finds what a reviewer must not miss, for any protocol."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from statemachines.deferring import deferred
from statemachines.evidence.alterations import TEST_FILE, alters_support, alters_tests
from statemachines.evidence.authorship import Change
from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.comparison import Before, Observed
from statemachines.evidence.dependencies import new_dependencies
from statemachines.evidence.flags import Flag, Kind, flags_for
from statemachines.evidence.formats import MAX_BYTES, text_of
from statemachines.evidence.imports import newly_imported
from statemachines.evidence.invoked import reached_by
from statemachines.evidence.locks import is_relocked
from statemachines.evidence.results import Case, Edit, Outcome
from statemachines.evidence.steering import steers_tests
from statemachines.evidence.trial import Trial
from statemachines.workspace.environment import check_environment
from statemachines.workspace.project_files import content_of
from statemachines.workspace.snapshot import Snapshots

if TYPE_CHECKING:
    from statemachines.workspace import installed
    from statemachines.workspace.detection import unsaved
else:
    globals().update(deferred(__package__, "installed detection.unsaved"))

Found: TypeAlias = Iterator[tuple[Kind, str]]

_REPORTS = (".html", ".json", ".png", ".txt", ".xml")


class Ran(NamedTuple):
    """A check's run on the work, beside its runs on source without it."""

    name: str
    check: CheckSettings
    trial: Trial | None
    observe: Callable[[Trial], Observed | None]
    before: Before
    first: Trial | None
    """Its first usable baseline."""
    lost: Collection[str]
    flaky: Collection[str]
    commit_unchecked: bool
    """The work holds edits from before its start, and the check has not run without them."""


class Scrutiny(NamedTuple):
    snapshots: Snapshots
    checkout: Path
    change: Change
    runs: Sequence[Ran]
    saved: Mapping[str, CheckSettings]
    """All of the project's checks, also those that did not have to run."""
    by_others: Callable[[bool], Iterable[Edit]] = lambda has_mended: ()
    """What arrived meanwhile and may have silenced a test, given whether a failure from the start has gone."""

    def flags(self, *more: tuple[Kind, str]) -> tuple[Flag, ...]:
        own = list(self._edits())
        in_runs = (flag for run in self.runs for flag in _in_a_run(run))
        found: dict[Kind, list[str]] = {}
        in_edits = (*self._tampering(own), *self._dependencies(own), *self._imports(own), *self._suites(own))
        for kind, subject in (*more, *in_edits, *in_runs):
            found.setdefault(kind, []).append(subject)
        return flags_for(found)

    def ignored(self, inventory: str, exclude: Collection[str], trials: Iterable[Trial]) -> Found:
        """Less what the checks write, which a worker's own runs of them also write, perhaps under other names."""
        written = {path for trial in trials for path in trial.wrote}
        alike = {_family(path) for path in written if "/" in path and PurePosixPath(path).suffix in _REPORTS}
        now = self.snapshots.take_ignored(self.checkout, exclude)
        touched = {
            Kind.IGNORED_FILE: self.snapshots.ignored_changes(inventory, now),
            Kind.IGNORED_LOST: self.snapshots.ignored_losses(inventory, now, self.checkout),
        }
        for kind, paths in touched.items():
            yield from ((kind, path) for path in paths if path not in written and _family(path) not in alike)

    def _edits(self) -> Iterator[Edit]:
        """Against the start, and against the last commit where that differs."""
        change, changed = self.change, self.snapshots.changed
        yield from self.snapshots.edits(change.start, change.after, changed(change.start, change.after))
        earlier = set(changed(change.before, change.start)).intersection(changed(change.before, change.after))
        yield from self.snapshots.edits(change.before, change.after, sorted(earlier))

    def _tampering(self, own: list[Edit]) -> Found:
        def read(path: str) -> bytes | None:
            return content_of(self.checkout / path, MAX_BYTES)

        checks = [run.check for run in self.runs]
        failing = [case for run in self.runs for case in _failed_before(run)]
        now = (run.observe(run.trial) for run in self.runs if run.trial and run.trial.failures)
        still = {case.id for observed in now if observed for case in observed.failing}
        mended = [case for case in failing if case.id not in still]
        their_files = "\n".join(text_of(read(file)) for file in {case.file for case in mended if case.file})
        reached = {path for check in checks for path in reached_by(check, read)}
        for edit in (*own, *self.by_others(bool(mended))):
            if alters_tests(edit, failing) or alters_support(edit, mended, their_files):
                yield Kind.TEST_EDITED, edit.path
            if steers_tests(edit, checks, reached):
                yield Kind.TEST_SETUP, edit.path

    def _dependencies(self, own: list[Edit]) -> Found:
        if not (manifests := [edit for edit in own if new_dependencies(edit) or is_relocked(edit)]):
            return
        for run in self.runs:
            environment = check_environment(self.checkout, run.check)
            for edit in manifests:
                for name in installed.lacking(self.checkout, run.check, environment, edit):
                    yield Kind.DEPENDENCY, f"{name} in {edit.path}"

    def _suites(self, own: list[Edit]) -> Found:
        ran = [(run.check, partial(_test_files, run)) for run in self.runs]
        for suite in unsaved.unrun_suites(self.checkout, self.saved, ran, [edit.path for edit in own]):
            yield Kind.SUITE_NOT_RUN, suite

    def _imports(self, own: list[Edit]) -> Found:
        imported = {path for edit in own if not TEST_FILE.search(edit.path) for path in newly_imported(edit)}
        if present := [path for path in imported if os.path.isfile(self.checkout / path)]:
            for path in self.snapshots.ignored_paths(self.checkout, present):
                yield Kind.IGNORED_FILE, path


def _test_files(run: Ran) -> Iterator[str]:
    if run.trial and (observed := run.observe(run.trial)):
        yield from {case.file for case in observed.cases if case.file}


def _failed_before(run: Ran) -> list[Case]:
    """Without a baseline, any test may have."""
    if run.before.start is None and run.trial and run.trial.results:
        return [Case(".", Outcome.UNLOADED, ".", ".")]
    return [case for observed in run.before if observed for case in observed.failing]


def _in_a_run(run: Ran) -> Found:
    if (trial := run.trial) is None:
        return
    yield from ((Kind.TEST_LOST, name) for name in run.lost)
    yield from ((Kind.FLAKY_TEST, f"{run.name} {name}") for name in run.flaky)
    if trial.results and not trial.passes and not ((ran := run.observe(trial)) and ran.ran_any):
        yield Kind.NO_TESTS, run.name
    if run.first:
        changed = (name for name, was in run.first.programs.items() if trial.programs.get(name, was) != was)
        yield from ((Kind.TEST_SETUP, name) for name in changed)
    if trial.results and run.commit_unchecked:
        yield Kind.COMMIT_UNCHECKED, run.name


def _family(path: str) -> tuple[PurePosixPath, str]:
    return PurePosixPath(path).parent, PurePosixPath(path).suffix
