"""What a task remembers. Dispatches and jobs are machines of their own; it keeps of them only what its gates need."""

from collections.abc import Collection, Iterator
from enum import StrEnum
from operator import attrgetter

from attrs import Factory, frozen

from statemachines.evidence.authorship import Change
from statemachines.evidence.flags import Flag
from statemachines.evidence.review import Assessment, Verdict
from statemachines.evidence.scope import outside, within
from statemachines.evidence.trial import Trial
from statemachines.kernel import codec
from statemachines.tasks.documents.contract import Contract
from statemachines.tasks.documents.decisions import Decision, Receipt
from statemachines.tasks.documents.intake import Criterion, Mode
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.dispatch import IN_FLIGHT, DispatchState
from statemachines.tasks.machines.job import CriterionStatus, Job, Measured
from statemachines.tasks.runs import Baseline, CheckRun, Stand, Waiver
from statemachines.tasks.vocabulary import Kind, Needs, Outcome, Purpose

NCCGS_EVIDENCE = ".nccgs/evidence"
"""Where documents written for NCCGS itself keep their evidence."""


class TaskState(StrEnum):
    INIT = "INIT"
    WORK = "WORK"
    REVIEW = "REVIEW"
    DONE = "DONE"
    CANCELLED = "CANCELLED"


@frozen
class Place:
    host: str
    checkout: str
    home: str
    """The project root that holds this task's evidence."""
    origin: str
    """The main worktree at the time, so that a project which has moved can find the two above."""
    base_commit: str | None = None


@frozen(kw_only=True)
class Outset:
    """How things stood when the task was made, besides its source."""

    committed: str
    """The snapshot of the starting source, less the uncommitted edits that no finished work accounts for."""
    ignored: str
    """The inventory of ignored files."""
    at_ms: int
    contributions: int
    adoptions: int


@frozen(kw_only=True)
class Attempt:
    """A dispatch, as its task sees it."""

    id: str
    kind: Kind
    purpose: Purpose
    revision: int
    subject: str
    """What there was to review when it was reserved."""
    key: str | None = None
    request: str = ""
    seen: tuple[str, ...] = ()
    """The hashes of all that it, and each review before it, was pointed to."""
    state: DispatchState = DispatchState.RESERVED
    started: bool = False
    agent_id: str | None = None
    settled_at: int = 0
    verdict: Verdict | None = None
    unearned: bool = False
    """It said PASS, but with objections. That approves nothing, and puts an earlier PASS in doubt."""
    consumed: bool = False
    mended: int | None = None
    """For a repair of nothing but failures from the start: how many had been mended before it."""
    change: Change | None = None
    """For a review: the change that it was shown."""
    needs: Needs | None = None
    edited: bool = False
    """For a review: the source changed while it ran, perhaps by its reviewer's hand."""

    def saw(self, change: Change | None) -> bool:
        """The same source can be a larger change: new paths bring their earlier edits, and show hidden files."""
        shown = self.change
        return not shown or not change or (shown.before == change.before and {*shown.hidden} <= {*change.hidden})


@frozen
class Stage:
    dispatch: str
    """Empty for work that no worker has had a hand in."""
    snapshot: str | None
    subject: str
    evidence: tuple[Evidence, ...]
    assessment: Assessment | None = None
    flags: tuple[Flag, ...] = ()
    change: Change | None = None
    outgrown: bool = False
    """The task has since got more paths, whose earlier edits belong to its change."""


@frozen
class Widening:
    paths: tuple[str, ...]
    reason: str


@frozen
class Report:
    outcome: Outcome
    summary: str
    subject: str
    file: Evidence
    artifacts: tuple[Evidence, ...] = ()


@frozen
class Imported:
    receipt: Receipt
    subject: str


@frozen
class Acceptance:
    decision: Decision
    subject: str
    evidence: tuple[Evidence, ...] = ()


@frozen
class Comparison:
    candidate: Evidence
    receipt: Evidence


@frozen(kw_only=True)
class Task:
    id: str
    contract: Contract
    place: Place
    baseline: str
    ancestors: tuple[str, ...] = ()
    """Its parent first."""
    write_paths: tuple[str, ...] = ()
    """All that its workers may be given to write."""
    given: tuple[str, ...] = ()
    """The paths whose uncommitted edits it took as its work, if it began with those and no implementer."""
    widenings: tuple[Widening, ...] = ()
    room_made_after: int | None = None
    """How many dispatches it had when an operator last made room for another worker."""
    clock: int = 0
    """Orders the starts of jobs and the ends of dispatches."""
    attempts: tuple[Attempt, ...] = ()
    runs: tuple[CheckRun, ...] = ()
    """Oldest first: each running job, and per check the last one on each recent snapshot."""
    work: Stage | None = None
    review: Stage | None = None
    report: Report | None = None
    receipts: tuple[Imported, ...] = ()
    acceptance: Acceptance | None = None
    comparison: Comparison | None = None
    children: dict[str, TaskState] = Factory(dict)
    """INIT until the child ends. The open children of a cancelled child are among them."""
    to_merge: dict[str, dict[str, str | None]] = Factory(dict)
    """What each finished child left in another worktree: a fingerprint per file, or None if it deleted it."""
    checkpoint: str | None = None
    cancellation: str | None = None
    outset: Outset | None = None
    baselines: tuple[Baseline, ...] = ()
    """Oldest first: per check the first on the start, and the latest on each stand."""
    unbaselined: tuple[str, ...] = ()
    """The checks whose baseline a person has let it go without."""
    waivers: tuple[Waiver, ...] = ()
    abandoned: Change | None = None
    """What it had changed when it was cancelled."""

    @property
    def lineage(self) -> tuple[str, ...]:
        return (self.id, *self.ancestors)

    @property
    def mode(self) -> Mode:
        return self.contract.intake.mode

    @property
    def work_kind(self) -> Kind:
        return Kind.IMPLEMENTATION if self.mode is Mode.IMPLEMENT else Kind.ANALYSIS

    @property
    def not_source(self) -> tuple[str, ...]:
        """What snapshots leave out. A required artifact that a worker may write is source like the rest of its work."""
        intake = self.contract.intake
        outputs = (path for path in self.contract.outputs if not any(within(own, path) for own in self.write_paths))
        return (NCCGS_EVIDENCE, *intake.measurements, *intake.analysis_artifacts, *outputs)

    @property
    def in_flight(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.state in IN_FLIGHT]

    @property
    def open_children(self) -> list[str]:
        return [child for child, state in self.children.items() if state is TaskState.INIT]

    @property
    def running(self) -> list[Job]:
        jobs = [*(baseline.job for baseline in self.baselines), *(run.job for run in self.runs)]
        return [job for job in jobs if job and job.end is None]

    @property
    def has_had_a_writer(self) -> bool:
        return bool(self.given) or any(attempt.kind is Kind.IMPLEMENTATION for attempt in self.attempts)

    @property
    def last_work(self) -> Attempt | None:
        latest_first = sorted(self.attempts, key=attrgetter("settled_at"), reverse=True)
        return next((a for a in latest_first if a.started and self.is_work(a.kind, a.purpose)), None)

    @property
    def needs(self) -> Needs | None:
        """What its last worker asked for."""
        last = self.last_work
        return last.needs if last and last.revision == self.contract.revision else None

    @property
    def lacking(self) -> tuple[str, ...]:
        """The paths that its last worker asked for, and that it could have but does not."""
        return outside(self.write_paths, self.needs.paths) if self.needs else ()

    @property
    def rejection(self) -> Attempt | None:
        """The review that has asked for changes to the recorded work, whether or not it is recorded itself."""
        latest = self.last_verdict(self.work.subject) if self.work else None
        return latest if latest and latest.verdict is Verdict.CHANGES_REQUIRED else None

    @property
    def is_in_a_round(self) -> bool:
        """The last dispatch is a review that objected to nothing, but the recorded work has changed under it."""
        last, work = self.attempts[-1] if self.attempts else None, self.work
        if not (last and work and last.kind is Kind.REVIEW and last.state not in IN_FLIGHT):
            return False
        is_overtaken = last.subject != work.subject or not last.saw(work.change)
        return is_overtaken and (not last.started or (last.verdict is Verdict.PASS and not last.unearned))

    @property
    def flags(self) -> tuple[Flag, ...]:
        return self.work.flags if self.work else ()

    @property
    def trials(self) -> list[Trial]:
        every = [*(baseline.trial for baseline in self.baselines), *(run.trial for run in self.runs)]
        return [trial for trial in every if trial]

    def required(self, facts: Facts) -> list[str]:
        return [check for check in self.contract.required_checks if check not in facts.idle_checks]

    def to_baseline(self, write_paths: Collection[str]) -> list[str]:
        """The checks that run on the starting source before a first writer gets these paths."""
        if self.mode is not Mode.IMPLEMENT or self.has_had_a_writer:
            return []
        pinned = {name: self.contract.settings_of(name) for name in self.contract.required_checks}
        called_for = (name for name, check in pinned.items() if check.command and check.is_called_for(write_paths))
        return [name for name in called_for if name not in self.unbaselined]

    def baselines_of(self, check: str, stand: Stand = Stand.START) -> list[Baseline]:
        pinned = self.contract.settings_of(check)
        wanted = check, stand, pinned.command, pinned.manner
        return [b for b in self.baselines if (b.check, b.stand, b.command, b.manner) == wanted]

    def waived(self, check: str) -> set[str]:
        return {test for waiver in self.waivers if waiver.check == check for test in waiver.tests}

    def attempt(self, id: str) -> Attempt | None:
        return next((attempt for attempt in reversed(self.attempts) if attempt.id == id), None)

    def is_work(self, kind: Kind, purpose: Purpose) -> bool:
        """Whether such a dispatch delivers the task's result, where others scout, test or review it."""
        return kind is self.work_kind and purpose is not Purpose.QA

    def subject(self, facts: Facts) -> str:
        """What reviews and decisions are about: the source and, for an audit or plan, its results."""
        if self.mode is Mode.IMPLEMENT:
            return facts.snapshot or ""
        return codec.digest([facts.snapshot, *map(facts.artifacts.get, self.contract.intake.analysis_artifacts)])

    def is_about_now(self, named: str, facts: Facts) -> bool:
        """Whether an outside decision that names this hash is about the work as it stands.

        An audit's source never changes, so its snapshot identifies its results only while they have had one version.
        """
        if named == self.subject(facts):
            return True
        versions = sum(attempt.consumed and attempt.kind is not Kind.REVIEW for attempt in self.attempts)
        return (
            named == facts.snapshot and versions == 1 and bool(self.work and self.work.subject == self.subject(facts))
        )

    def last_run(self, check: str | None) -> CheckRun | None:
        return next((run for run in reversed(self.runs) if run.job.check == check), None)

    def deciding_run(self, check: str | None, snapshot: str | None) -> CheckRun | None:
        """A job that is still running, or else the one that started last on this source under this contract."""
        runs = [run for run in self.runs if (run.job.check, run.job.contract_hash) == (check, self.contract.hash)]
        runs = [run for run in runs if run.job.ran_as(self.contract.settings_of(run.job.check))]
        runs = [run for run in runs if not (run.tally and run.tally.is_outdated)]
        candidates = [run for run in runs if not run.job.end] or [run for run in runs if run.job.snapshot == snapshot]
        return candidates[-1] if candidates else None

    def last_verdict(self, subject: str) -> Attempt | None:
        """The last review of `subject` that gave a verdict, recorded or not."""
        judged = (a for a in reversed(self.attempts) if a.verdict and a.revision == self.contract.revision)
        return next((attempt for attempt in judged if attempt.subject == subject), None)

    def measured(self, criterion: Criterion, run: CheckRun | None) -> Measured:
        if not criterion.assertions:
            return Measured(
                CriterionStatus.UNVERIFIED,
                "it has no assertions; a check judged by its exit code belongs in requiredChecks",
            )
        if run is None or run.job.end is None or run.job.contract_hash != self.contract.hash:
            return Measured(CriterionStatus.UNVERIFIED, f"{criterion.check} has not finished on this source")
        result = run.job.end.measured.get(criterion.id) or Measured(CriterionStatus.UNVERIFIED, "nothing was measured")
        if result.status is CriterionStatus.PASS and not run.passed:
            return Measured(CriterionStatus.UNVERIFIED, run.faults[0].message)
        return result

    def criteria(self, snapshot: str | None) -> Iterator[tuple[Criterion, Measured]]:
        for criterion in self.contract.measured_criteria:
            yield criterion, self.measured(criterion, self.deciding_run(criterion.check, snapshot))

    def current_receipts(self, subject: str) -> list[Receipt]:
        current = [
            i.receipt for i in self.receipts if (i.subject, i.receipt.contract_hash) == (subject, self.contract.hash)
        ]
        superseded = {id for receipt in current for id in receipt.supersedes}
        return [receipt for receipt in current if receipt.id not in superseded]

    def relied_on(self, snapshot: str | None) -> Iterator[Evidence]:
        """Every file that a gate may rest on now."""
        for holder in (
            *(self.deciding_run(c, snapshot) for c in self.contract.required_checks),
            self.work,
            self.review,
            self.acceptance,
        ):
            yield from holder.evidence if holder else ()
        if self.report:
            yield from (self.report.file, *self.report.artifacts)
        if self.comparison:
            yield self.comparison.receipt
