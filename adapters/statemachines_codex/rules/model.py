"""What the controller remembers beside the cycle: the plan, and the evidence for each of its steps."""

from attrs import Factory, frozen

from statemachines import Reason
from statemachines.adapter.checks import EVERYTHING, EXIT, Baseline, Change, Checked, Flag, scope
from statemachines_codex.plan import Plan, PlannedBatch
from statemachines_codex.rules.question import Asked

UNCHECKED = "(whatever it shows)"
FOR_ONE_STEP = (EXIT, EVERYTHING, UNCHECKED)
"""Failures that name no test, so that nothing could show when they are mended."""


@frozen(kw_only=True)
class Exam:
    """What the checks showed. They are known by their commands, as text."""

    snapshot: str | None = None
    """The source for which it is complete."""
    baselines: dict[str, Baseline] = Factory(dict)
    checks: tuple[Checked, ...] = ()
    flags: tuple[Flag, ...] = ()
    hidden: tuple[str, ...] = ()
    """The credentials in a step's change, which no reviewer is shown. They stay out of its commit."""
    edited: tuple[str, ...] = ()
    """At the close: the accepted steps' files that are not as the last of them left them."""
    undone: tuple[int, ...] = ()
    """At the close: the numbers of the steps of which those edits have left nothing."""


@frozen(kw_only=True)
class Verdict:
    """What is kept of the review that let a step be accepted."""

    role: str
    agent: str
    summary: str
    passed: bool
    answers: dict[str, str] = Factory(dict)

    def __str__(self) -> str:
        return f"{self.role} ({self.agent}) {'passed' if self.passed else 'did not pass'} it: {self.summary}"


@frozen(kw_only=True)
class Work:
    """One step of the plan, through all its batches. Nobody else's change is in it."""

    change: Change | None = None
    """None for a step that an earlier release accepted."""
    base_commit: str | None = None
    ignored: str | None = None
    """The inventory of the ignored files at its start."""
    earlier: tuple[str, ...] = ()
    """The files in its scope that had uncommitted edits at its start."""
    later: tuple[str, ...] = ()
    """The files that differ from its start."""
    sent: bool = False
    written: tuple[str, ...] = ()
    """All that the executor has changed, even if it changed that back."""
    irreparable: tuple[str, ...] = ()
    """Strays over uncommitted content that was never kept, such as a credential's."""
    summaries: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    exam: Exam = Exam()
    findings: tuple[str, ...] = ()
    """Every defect that has earned a repair."""
    to_retest: tuple[str, ...] = ()
    """Those that reviewers found."""
    rejected: str | None = None
    """The source that last earned a repair."""
    widened: tuple[str, ...] = ()
    """From here on, what the user has decided."""
    kept: tuple[str, ...] = ()
    to_mend: tuple[str, ...] = ()
    method: str = ""
    resend: bool = False
    waived: tuple[str, ...] = ()
    falls_short: bool = False
    confirmed: bool = False
    """That the objective already held."""
    verdict: Verdict | None = None
    outcome: str = ""
    """The plan's, when the step was accepted."""
    commit: str | None = None
    """Empty if it was due, and the user went on without it."""

    @property
    def is_unproven(self) -> bool:
        """It goes by on a waiver: of a check, of a review, or of having changed nothing in its scope."""
        has_delivered = self.confirmed or bool(set(self.later).difference(self.kept))
        return self.falls_short or (self.change is not None and not has_delivered)

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(sorted({*self.earlier, *self.later}))


@frozen(kw_only=True)
class PlanRun:
    plan: Plan
    plan_file: str | None = None
    """Where the plan lies, if that is in the project. No batch may write it."""
    answers: dict[str, str] = Factory(dict)
    """What the plan lacks, by item of the preflight."""
    cycle: str | None = None
    home: str | None = None
    """The host and folder of the Codex that keeps the cycle's threads."""
    snapshot: str | None = None
    """The source as it must be found, unless `writing` or `touched`."""
    writing: int | None = None
    """During a writable turn: how many contributions the checkout had had before it."""
    touched: bool = False
    """The user has had their turn, and may have had a hand in the source."""
    accepted: tuple[Work, ...] = ()
    work: Work | None = None
    outset: dict[str, Baseline] = Factory(dict)
    """The project's own checks before the first step."""
    closing: Exam = Exam()
    others: tuple[str, ...] = ()
    """At the close: what is uncommitted, and no accepted step's doing."""
    byproducts: tuple[str, ...] = ()
    """The new files that checks have left. They are not source."""
    rewritten: tuple[str, ...] = ()
    """The files that the user lets the checks change."""
    excused: dict[str, tuple[str, ...]] = Factory(dict)
    """By check, the failures that the user has waived."""
    gone: tuple[str, ...] = ()
    """The tests whose loss a reviewer or the user has accepted."""
    patience: int = 1
    """By how much the user has multiplied the checks' time limits."""
    abandoned: tuple[str, ...] = ()
    """What steps changed that the plan dropped before they were accepted."""
    waived: tuple[str, ...] = ()
    """At the close."""
    notes: tuple[str, ...] = ()
    backlog: tuple[str, ...] = ()
    question: Asked | None = None
    heard: tuple[str, ...] = ()
    """The questions that have been decided since the last step was accepted."""
    cause: Reason | None = None
    """Why the open batch was lost."""
    tokens: dict[str, int] = Factory(dict)

    @property
    def done(self) -> int:
        return len(self.accepted)

    @property
    def answered_plan(self) -> Plan:
        return self.plan.filled(self.answers)

    @property
    def step(self) -> PlannedBatch:
        return self.answered_plan.batches[self.done]

    @property
    def exam(self) -> Exam:
        """That of the step in hand, or else of the closing source."""
        return self.work.exam if self.work else self.closing

    @property
    def is_closing(self) -> bool:
        """Whether `closing` is of the source as it was last seen."""
        return not self.work and self.closing.snapshot == self.snapshot

    @property
    def scope(self) -> tuple[str, ...]:
        return (*self.step.allowed_scope, *self.work.widened) if self.work else ()

    def outside(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        """A manifest that the step changed earlier still brings its lockfile."""
        foreign = set(scope.outside(self.scope, (*paths, *(self.work.later if self.work else ()))))
        return tuple(path for path in paths if path in foreign or path == self.plan_file)

    @property
    def strays(self) -> tuple[str, ...]:
        return tuple(path for path in self.outside(self.work.later) if path not in self.work.kept) if self.work else ()

    @property
    def revisited(self) -> tuple[int, ...]:
        """The numbers of the reviewed steps whose files the step in hand changes again."""
        files = set(self.work.files if self.work else ())
        return tuple(n for n, work in enumerate(self.accepted, 1) if work.verdict and files.intersection(work.files))

    def excused_in(self, check: str) -> set[str]:
        """A test is the same in whichever check runs it."""
        tests = (name for names in self.excused.values() for name in names if name not in FOR_ONE_STEP)
        return {*tests, *self.excused.get(check, ())}
