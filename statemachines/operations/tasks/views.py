"""What callers get back. Under `--json` and over MCP these are printed as they stand.

They are named tuples, which cost a fraction of an attrs class to define, because every command starts by loading them.
"""

from typing import NamedTuple

from statemachines.evidence import flags
from statemachines.evidence.policy import Risk, Route
from statemachines.evidence.review import Assessment
from statemachines.evidence.standing import Standing
from statemachines.evidence.tally import Tally
from statemachines.evidence.trial import Trial, counts_in_words
from statemachines.kernel.errors import Command, Reason
from statemachines.tasks.commands.limits import Left
from statemachines.tasks.documents.decisions import Receipt
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.dispatch import Diagnosis, DispatchState, Usage
from statemachines.tasks.machines.job import CriterionStatus, JobState
from statemachines.tasks.model import TaskState, Widening
from statemachines.tasks.vocabulary import Kind, Purpose


class DispatchView(NamedTuple):
    id: str
    task: str
    state: DispatchState
    kind: Kind
    purpose: Purpose
    agent: str
    write_paths: tuple[str, ...]
    handoff: str
    stray_paths: tuple[str, ...]
    agent_id: str | None
    usage: Usage
    runtime: Evidence | None
    review: Assessment | None
    diagnosis: str | None
    diagnosis_code: Diagnosis | None


class BudgetView(NamedTuple):
    limit: int
    spent: int
    protected: dict[str, int]
    review_limit: int
    reviews_spent: int
    ceilings: dict[str, float]
    used: dict[str, float]
    left: Left

    @property
    def spendable(self) -> int:
        """The limit, less the slots that `advance` cannot use."""
        return self.spent + self.left.dispatches

    @property
    def summary(self) -> str:
        return f"{self.spent} of {self.spendable} dispatches"


class Gate(NamedTuple):
    name: str
    met: bool
    reasons: tuple[Reason, ...]


class Launch(NamedTuple):
    dispatch: str
    agent: str
    prompt: str
    requested: Route


class JobView(NamedTuple):
    job: str
    name: str
    status: JobState
    command: tuple[str, ...]
    timeout_ms: int
    exit_code: int | None
    duration_ms: int | None
    snapshot: str | None
    snapshot_after: str | None
    log: Evidence | None
    evidence: Evidence | None
    reasons: tuple[Reason, ...]
    tests: "TestCounts | None" = None
    tally: Tally | None = None
    """How it compares with the baseline."""


class TestCounts(NamedTuple):
    passed: int
    failed: int
    skipped: int
    unloaded: int = 0
    """Those of the failed that are suites which did not compile or load."""

    @staticmethod
    def of(trial: Trial | None) -> "TestCounts | None":
        return (
            TestCounts(trial.passes, trial.failures, trial.skips, trial.unloaded) if trial and trial.results else None
        )

    def __str__(self) -> str:
        return counts_in_words(*self)


class FlagView(NamedTuple):
    id: str
    kind: flags.Kind
    subject: str
    meaning: str
    answer: str | None


class Tolerated(NamedTuple):
    check: str
    tests: tuple[str, ...]
    reason: str


class TaskView(NamedTuple):
    id: str
    state: TaskState
    objective: str
    mode: Mode
    risk: Risk
    risk_reason: str
    contract_hash: str
    snapshot: str | None
    checkout: str
    parent: str | None
    children: tuple[str, ...]
    budget: BudgetView
    dispatches: tuple[DispatchView, ...]
    checks: tuple[JobView, ...]
    gates: tuple[Gate, ...]
    external_reviews: tuple[Receipt, ...]
    report: str | None
    checkpoint: str | None
    notes: tuple[str, ...]
    waiting: tuple[Reason, ...]
    """What a person must see to, before the task can go on."""
    next: tuple[str, ...]
    commands: tuple[Command, ...]
    """Our own among `next`, as data."""
    standing: Standing
    flags: tuple[FlagView, ...] = ()
    tolerated: tuple[Tolerated, ...] = ()
    launch: Launch | None = None
    steps: tuple[str, ...] = ()
    """What this call of `advance` did."""
    write_paths: tuple[str, ...] = ()
    widenings: tuple[Widening, ...] = ()
    branch: str | None = None
    commit: str | None = None
    run: "RunView | None" = None
    """These three are given by `run` alone."""


class TaskSummary(NamedTuple):
    id: str
    state: TaskState
    objective: str
    mode: Mode
    risk: Risk
    parent: str | None


class CriterionView(NamedTuple):
    id: str
    status: CriterionStatus
    detail: str


class Total(NamedTuple):
    total: float | None
    """None unless every started attempt was measured."""
    known: float | None
    coverage: float


class Telemetry(NamedTuple):
    duration_ms: Total
    tool_calls: Total
    tokens: Total
    cost_usd: Total
    started: int
    requested: Route
    observed_models: tuple[str, ...]


class RunView(NamedTuple):
    worker: str
    reviewer: str
    changes: str
    """The commit's files, as `git show --stat` lists them."""
    spent: Telemetry


class Packet(NamedTuple):
    """A request for external review."""

    path: str
    sha256: str
    task_id: str
    contract_hash: str
    snapshot: str | None
    notes: tuple[str, ...]


class Closable(NamedTuple):
    id: str
    target: str
    reasons: tuple[Reason, ...] = ()


class Binding(NamedTuple):
    id: str
    session: str
