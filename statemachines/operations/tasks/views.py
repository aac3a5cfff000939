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
    """One launch of one worker, and how it ended."""

    id: str
    task: str
    state: DispatchState
    kind: Kind
    purpose: Purpose
    agent: str
    """The role to launch."""
    write_paths: tuple[str, ...]
    handoff: str
    """The file in which the worker says how its work ended, as a path from the project's root."""
    stray_paths: tuple[str, ...]
    """Files that changed while it ran, although no worker was allowed to change them."""
    agent_id: str | None
    """Who did the work, as the launcher reported it."""
    usage: Usage
    runtime: Evidence | None
    review: Assessment | None
    """A reviewer's verdict and findings."""
    diagnosis: str | None
    diagnosis_code: Diagnosis | None


class BudgetView(NamedTuple):
    """How many dispatches and review rounds a task may use, and how many it has used."""

    limit: int
    spent: int
    protected: dict[str, int]
    """Dispatches that are set aside for one purpose, such as reviews."""
    review_limit: int
    reviews_spent: int
    ceilings: dict[str, float]
    """The limits on time and cost, if there are any."""
    used: dict[str, float]
    left: Left

    @property
    def spendable(self) -> int:
        """The limit, less the dispatches that `advance` cannot use."""
        return self.spent + self.left.dispatches

    @property
    def summary(self) -> str:
        return f"{self.spent} of {self.spendable} dispatches"


class Gate(NamedTuple):
    """One condition for closing a task. If it is not met, `reasons` says why."""

    name: str
    met: bool
    reasons: tuple[Reason, ...]


class Launch(NamedTuple):
    """The worker to run next: launch the role `agent` with `prompt`, and report on it under the id `dispatch`."""

    dispatch: str
    agent: str
    prompt: str
    requested: Route
    """The model and effort that the project's policy asks for."""


class JobView(NamedTuple):
    """One run of a check."""

    job: str
    name: str
    status: JobState
    command: tuple[str, ...]
    timeout_ms: int
    exit_code: int | None
    duration_ms: int | None
    snapshot: str | None
    """The hash of the source that the check ran on."""
    snapshot_after: str | None
    log: Evidence | None
    evidence: Evidence | None
    reasons: tuple[Reason, ...]
    tests: "TestCounts | None" = None
    tally: Tally | None = None
    """How its tests compare with the baseline, which is the run from before the work began."""


class TestCounts(NamedTuple):
    """How many tests passed, failed and were skipped in one run of a check."""

    passed: int
    failed: int
    skipped: int
    unloaded: int = 0
    """How many of the failures are suites that did not compile or load."""

    @staticmethod
    def of(trial: Trial | None) -> "TestCounts | None":
        return (
            TestCounts(trial.passes, trial.failures, trial.skips, trial.unloaded) if trial and trial.results else None
        )

    def __str__(self) -> str:
        return counts_in_words(*self)


class FlagView(NamedTuple):
    """Something about the change that a reviewer must explain, such as a deleted test, with the answer if any."""

    id: str
    kind: flags.Kind
    subject: str
    meaning: str
    answer: str | None


class Tolerated(NamedTuple):
    """Failing tests that an operator has accepted, and why."""

    check: str
    tests: tuple[str, ...]
    reason: str


class TaskView(NamedTuple):
    """Everything about a task at one moment. Most task methods return one."""

    id: str
    state: TaskState
    objective: str
    mode: Mode
    risk: Risk
    risk_reason: str
    contract_hash: str
    """The hash of the intake, policy and checks that the task is held to."""
    snapshot: str | None
    """The hash of the source as it is now."""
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
    """What a person must do before the task can go on."""
    next: tuple[str, ...]
    """What can be done now, as command lines."""
    commands: tuple[Command, ...]
    """The `statemachines` commands in `next`, as data."""
    standing: Standing
    """Whether the task needs a person, is running, is held up, is idle or has ended."""
    flags: tuple[FlagView, ...] = ()
    tolerated: tuple[Tolerated, ...] = ()
    launch: Launch | None = None
    """The worker to run next, if there is one."""
    steps: tuple[str, ...] = ()
    """What this call of `advance` did."""
    write_paths: tuple[str, ...] = ()
    widenings: tuple[Widening, ...] = ()
    branch: str | None = None
    commit: str | None = None
    run: "RunView | None" = None
    """Who did the work and what it cost. Only `Tasks.run` fills in this, `branch` and `commit`."""


class TaskSummary(NamedTuple):
    """One task in the result of `Tasks.list`."""

    id: str
    state: TaskState
    objective: str
    mode: Mode
    risk: Risk
    parent: str | None


class CriterionView(NamedTuple):
    """Whether one of a task's acceptance criteria is met."""

    id: str
    status: CriterionStatus
    detail: str


class Total(NamedTuple):
    """One measure, such as cost, summed over the workers that were started."""

    total: float | None
    """The sum, or None unless every worker was measured."""
    known: float | None
    """The sum over the workers that were measured."""
    coverage: float
    """The share of the workers that were measured."""


class Telemetry(NamedTuple):
    """The time, tool calls, tokens and money that a task's workers used, including those of its child tasks."""

    duration_ms: Total
    tool_calls: Total
    tokens: Total
    cost_usd: Total
    started: int
    requested: Route
    observed_models: tuple[str, ...]


class RunView(NamedTuple):
    """The agents that `Tasks.run` used, what they changed and what they spent."""

    worker: str
    reviewer: str
    changes: str
    """The commit's files, as `git show --stat` lists them."""
    spent: Telemetry
    last_words: str = ""
    """If the run has stopped after a worker, the end of that worker's report. It may hold a question."""


class Packet(NamedTuple):
    """The file that `Tasks.export_external` wrote for a reviewer outside the project."""

    path: str
    sha256: str
    task_id: str
    contract_hash: str
    snapshot: str | None
    notes: tuple[str, ...]


class Closable(NamedTuple):
    """The result of `Tasks.check` when nothing would stop the task from closing."""

    id: str
    target: str
    reasons: tuple[Reason, ...] = ()


class Binding(NamedTuple):
    """The result of `Tasks.bind`: a task, and the agent's session that is now tied to it."""

    id: str
    session: str
