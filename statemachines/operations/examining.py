"""Checks and flags for work that is no task. A controller gathers them itself, so nothing rests on a worker's word."""

import asyncio
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from attrs import field, frozen

from statemachines.evidence import authorship, holds, scope, tolerance
from statemachines.evidence.authorship import Authorship, Change, Contribution
from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, CheckSettings
from statemachines.evidence.comparison import Before, Comparison, compare, passing
from statemachines.evidence.flags import Flag, Kind
from statemachines.evidence.tally import Names, Tally
from statemachines.evidence.trial import Trial
from statemachines.kernel.errors import Unavailable
from statemachines.operations.project import Project
from statemachines.tasks.documents.contract import required_of
from statemachines.tasks.documents.intake import Mode
from statemachines.workspace import jobs
from statemachines.workspace.detection import evident_suites
from statemachines.workspace.flagging import Ran, Scrutiny
from statemachines.workspace.paths import FOLDER, host_name
from statemachines.workspace.sandbox import Sandbox
from statemachines.workspace.trials import Trials

_LOG_LINES = 40
_TICK_SECONDS = 10


@frozen
class Check:
    settings: CheckSettings = field(hash=False)
    name: str | None = None
    """Its name in the project's settings, if it has one."""
    network: bool = False

    def __str__(self) -> str:
        return f"`{shlex.join(self.settings.command or ())}`" + (f" in {cwd}" if (cwd := self.settings.cwd) else "")


@frozen(kw_only=True)
class Run:
    """One run of a check."""

    snapshot: str
    trial: Trial | None = None
    obstacle: str = ""
    """Why it says nothing about its source."""
    timed_out: bool = False
    log: str = ""

    @property
    def usable(self) -> Trial | None:
        return None if self.obstacle else self.trial

    @property
    def output(self) -> str:
        return jobs.log_tail(Path(self.log).parent, _LOG_LINES)[-4000:] if self.log else ""


@frozen
class Baseline:
    """A check's runs on source that lacks the work."""

    start: tuple[Run, ...] = ()
    """The first, and one more each time that others' work had arrived."""
    commit: tuple[Run, ...] = ()
    """On the start, less the uncommitted edits that were already in the work's paths."""

    @property
    def first(self) -> Trial | None:
        return next(_usable(self.start), None)


@frozen
class Checked:
    check: Check
    run: Run
    tally: Tally = Tally()
    flaky: Names = Names()
    """What failed when it last ran on the same source, and then passed."""


class Examiner(NamedTuple):
    project: Project
    work: str
    """Names the folder for its logs, and stands in what is tolerated."""
    exclude: tuple[str, ...] = ()
    confine: Callable[[Check], Sandbox] | None = None

    @property
    def folder(self) -> Path:
        return self.project.workspace.root / FOLDER / "evidence" / "cycles" / self.work

    def required(self) -> list[Check]:
        """The project's own checks, its tests among them. Before first use, those that set-up would pin."""
        workspace, pinned = self.project.workspace, self._saved()
        names = pinned if workspace.is_new else required_of(Mode.IMPLEMENT, workspace.settings())
        return [Check(pinned[name], name) for name in names if name in pinned and pinned[name].command]

    async def run(
        self, check: Check, snapshot: str, *, copy: bool, tolerating: bool, on_wait: Callable[[int], object]
    ) -> tuple[Run, str | None]:
        """Run it in the checkout, whose source is `snapshot`, or in a copy of that. Also gives the source after it."""
        workspace, settings = self.project.workspace, check.settings
        workspace.ignore_evidence()
        self.folder.mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(prefix="check-", dir=self.folder))
        spec = jobs.JobSpec(
            settings.command or (),
            workspace.root,
            settings.timeout_ms or DEFAULT_TIMEOUT_MS,
            exclude=self.exclude,
            check=settings,
            copy_of=snapshot if copy else None,
            tolerating=tolerating,
            sandbox=self.confine(check) if self.confine else None,
        )
        try:
            with jobs.prepare(folder, spec, workspace) as job:
                job.start()
        except Unavailable as fault:
            if not copy:
                raise
            return Run(snapshot=snapshot, obstacle=fault.reasons[0].message), None  # there is no content to copy
        result, waited = None, 0
        try:
            while (result := await asyncio.to_thread(jobs.wait, folder, _TICK_SECONDS * 1000)) is None:
                on_wait(waited := waited + _TICK_SECONDS)
        finally:
            result = result or jobs.stop(folder)
        trial = result.trial
        obstacle = (trial.obstacle or "") if trial else result.detail or result.ending
        if trial and result.snapshot_after == snapshot:
            self._trials(check).remember(settings, snapshot, trial, scratch=copy)
        if trial and not copy:
            self._lapse(trial)
        timed_out = result.ending == "timed-out"
        run = Run(snapshot=snapshot, trial=trial, obstacle=obstacle, timed_out=timed_out, log=str(result.log))
        return run, result.snapshot_after

    def recall(self, check: Check, snapshot: str, *, copy: bool) -> Run | None:
        trial = self._trials(check).recall(check.settings, snapshot, scratch=copy)
        return Run(snapshot=snapshot, trial=trial) if trial else None

    def stop_left_overs(self) -> None:
        """A check outlives a controller that is killed, and must not be running beside the next writer."""
        for folder in self.folder.glob("check-*"):
            jobs.stop(folder)

    def compare(self, trial: Trial, baseline: Baseline, known: Collection[str]) -> Comparison:
        if (before := self._before(baseline)) is None:
            return Comparison(not_run="its results at the start are gone", stuck=True)
        now = self._trials().observed(trial)
        return compare(now, before, known) if now else Comparison(not_run="its results are gone", stuck=True)

    def passing(self, names: Iterable[str], trial: Trial) -> set[str]:
        return passing(names, observed) if (observed := self._trials().observed(trial)) else set()

    def failing(self, trial: Trial) -> set[str]:
        return set(self.compare(trial, Baseline(), ()).broken)

    def tolerated(self) -> dict[str, str]:
        """Each test that a person has tolerated in the project, with their reason."""
        grants = tolerance.tolerated(self.project.journal, self._project_id).grants
        return {test: grant.reason for grant in grants for test in grant.tests}

    def tolerate(self, check: str, tests: Iterable[str], reason: str) -> None:
        if lasting := tuple(tests):
            grant = tolerance.Grant(check, lasting, reason, f"cycle {self.work}")
            self.project.journal.atomically(lambda ledger: tolerance.grant(ledger, self._project_id, grant))

    def flags(
        self, change: Change, ignored: str, unignored: Iterable[str], runs: Iterable[tuple[Checked, Baseline]]
    ) -> tuple[Flag, ...]:
        """`ignored` is the inventory of the ignored files at the work's start."""
        workspace, pairs = self.project.workspace, list(runs)
        ran = [self._ran(change, checked, baseline) for checked, baseline in pairs]
        scrutiny = Scrutiny(workspace.snapshots, workspace.root, change, ran, self._saved())
        trials = _usable(run for checked, baseline in pairs for run in (checked.run, *baseline.start))
        return scrutiny.flags(
            *scrutiny.ignored(ignored, self.exclude, trials), *((Kind.UNIGNORED, path) for path in unignored)
        )

    def authors(self) -> Authorship:
        return authorship.authorship_of(self.project.journal, self._checkout_id)

    def sign(self, made: Contribution) -> None:
        """Put a change down to this work, so that no task in the checkout is blamed or reviewed for it."""
        self.project.journal.atomically(lambda ledger: authorship.contribute(ledger, self._checkout_id, made))

    def by_others(self, paths: Iterable[str], since: int) -> tuple[str, ...]:
        """Those of `paths` that a task's worker holds, or that other work has changed since the count of `authors`."""
        changed = self.project.workspace.snapshots.changed
        held = holds.holds_in(self.project.journal, self._checkout_id)
        theirs = [path for hold in held if hold.launched and hold.thread is None for path in hold.paths]
        for made in self.authors().since(since):
            theirs += scope.inside(made.paths, changed(made.before, made.after))
        return scope.inside(theirs, paths)

    def _saved(self) -> dict[str, CheckSettings]:
        workspace = self.project.workspace
        return evident_suites(workspace.root) if workspace.is_new else workspace.settings().checks

    def _ran(self, change: Change, checked: Checked, baseline: Baseline) -> Ran:
        trial = checked.run.trial
        return Ran(
            str(checked.check),
            checked.check.settings,
            trial,
            self._trials().observed,
            self._before(baseline) or Before(),
            baseline.first,
            lost=self.compare(trial, baseline, ()).lost if trial and checked.tally.lost else (),
            flaky=checked.flaky.first,
            commit_unchecked=change.before != change.start and not any(_usable(baseline.commit)),
        )

    def _before(self, baseline: Baseline) -> Before | None:
        return self._trials().before([*_usable(baseline.start)], [*_usable(baseline.commit)])

    def _lapse(self, trial: Trial) -> None:
        journal = self.project.journal
        for grant in tolerance.tolerated(journal, self._project_id).grants:
            if mended := tuple(self.passing(grant.tests, trial)):
                with journal.transaction() as ledger:
                    tolerance.lapse(ledger, self._project_id, grant.check, mended)

    def _trials(self, check: Check | None = None) -> Trials:
        rights = self.confine(check).granted if check and self.confine else None
        return Trials(self.project.workspace, self.project.workspace.root, self.exclude, rights)

    @property
    def _checkout_id(self) -> str:
        return self.project.workspace.checkout_ids(self.project.workspace.root, host_name())[0]

    @property
    def _project_id(self) -> str:
        return self.project.workspace.checkout_ids(self.project.workspace.main_root, host_name())[0]


def _usable(runs: Iterable[Run]) -> Iterator[Trial]:
    return (run.usable for run in runs if run.usable)
