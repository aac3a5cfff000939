"""What the next step is decided from, and what it can be."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from attrs import evolve, field, frozen

from statemachines.evidence.scope import outside
from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.ledger import Reader, Rehearsal
from statemachines.kernel.table import Guard, reasons_in
from statemachines.tasks.commands import dispatching, stepping
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.events import Observed
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch
from statemachines.tasks.machines.job import CriterionStatus
from statemachines.tasks.model import Attempt, Task, TaskState
from statemachines.tasks.runs import CheckRun
from statemachines.tasks.task import reserving
from statemachines.tasks.vocabulary import Kind, Purpose

MOST_TRIES = 3
"""How often `advance` runs one check: again after a formatter, and again after a new failure."""


class Action(Enum):
    CLOSE = auto()
    REPORT = auto()
    RECORD_REVIEW = auto()
    REVIEW = auto()
    COMPARE = auto()
    RECORD_WORK = auto()
    VERIFY = auto()
    REPAIR = auto()
    DELIVER = auto()
    BASELINE = auto()
    WITHDRAW = auto()
    AWAIT_JOB = auto()
    LAUNCH = auto()
    AWAIT_WORKER = auto()
    ASK = auto()
    REFUSE = auto()
    NOTHING = auto()


STOPS = (Action.LAUNCH, Action.AWAIT_WORKER, Action.ASK, Action.REFUSE, Action.NOTHING)


class NextStep(NamedTuple):
    action: Action
    target: str = ""
    """The check, job or dispatch concerned."""
    reasons: tuple[Reason, ...] = ()
    """Why it stops; or what called for the step, to be shown if the step is refused."""


class CheckStanding(Enum):
    PASSED = auto()
    FAILED = auto()
    """By the work's fault."""
    FLAKY = auto()
    """It may be, and then no repair would mend it."""
    OWED = auto()


@frozen(kw_only=True)
class Situation:
    reader: Reader
    """For budgets, and for who else holds the checkout."""
    state: TaskState
    task: Task
    gather: Callable[[], Facts]
    """What a task with a worker in flight needs next rarely depends on the disk."""
    checkout_id: str
    now_ms: int
    find_repairable: Callable[[], tuple[str, ...]]
    """Gives the source files that a repair would get. It reads logs, so it is asked only when one is due."""
    is_altered: Callable[[Evidence], bool]
    """For a dispatch's files, which `facts` covers only once its stage is recorded."""
    run_was_killed: Callable[[], bool]
    taken: Sequence[NextStep] = ()
    """The steps of this run of `advance`, so that a failed check is tried again on the next run but not in a loop."""
    _answers: dict[object, tuple[Reason, ...]] = field(factory=dict, init=False)

    @cached_property
    def facts(self) -> Facts:
        return self.gather()

    def unmet(self, *guards: Guard[Task, Observed]) -> tuple[Reason, ...]:
        """Several conditions ask the same guard, which answers once."""
        reasons: tuple[Reason, ...] = ()
        for guard in guards:
            if guard not in self._answers:
                self._answers[guard] = reasons_in(guard(self.task, Observed(self.facts)), guard)
            reasons += self._answers[guard]
        return reasons

    def has_taken(self, action: Action) -> bool:
        return any(step.action is action for step in self.taken)

    def tries(self, check: str) -> int:
        return sum((step.action, step.target) == (Action.VERIFY, check) for step in self.taken)

    @cached_property
    def repairable(self) -> tuple[str, ...]:
        results = self.task.contract.intake.analysis_artifacts
        return self.find_repairable() if self.task.mode is Mode.IMPLEMENT else results

    @cached_property
    def can_repair(self) -> bool:
        """Something has failed, and exact files will do to mend it."""
        needed = self.task.needs.paths if self.task.needs else ()
        has_feedback = reserving.has_feedback(self.task, self.facts)
        return has_feedback and bool(self.repairable) and not outside(self.repairable, needed)

    @cached_property
    def last_work(self) -> Attempt | None:
        return self.task.last_work

    def dispatch(self, attempt: Attempt) -> Dispatch:
        return self.reader.get(DISPATCH, attempt.id).data

    def obstacles(self, kind: Kind, purpose: Purpose, paths: tuple[str, ...] = ()) -> tuple[Reason, ...]:
        return dispatching.obstacles(self.reader, self.task, self.checkout_id, kind, purpose, paths, self.now_ms)

    def refusal_to_record(self, attempt: Attempt) -> tuple[Reason, ...]:
        dispatch = self.dispatch(attempt)
        facts = evolve(self.facts, altered=(*self.facts.altered, *filter(self.is_altered, dispatch.evidence)))
        try:
            stepping.record(Rehearsal(self.reader), self.task.id, stepping.as_handed_off(dispatch, attempt.kind, facts))
        except Refused as refusal:
            return refusal.reasons
        return ()

    @cached_property
    def last_verdict(self) -> Attempt | None:
        return self.task.last_verdict(self.task.subject(self.facts))

    @cached_property
    def fresh_runs(self) -> list[CheckRun]:
        """The latest of each check that this run of `advance` has started."""
        checks = dict.fromkeys(step.target for step in self.taken if step.action is Action.VERIFY)
        return [run for check in checks if (run := self.task.last_run(check))]

    @cached_property
    def standings(self) -> dict[str, CheckStanding]:
        return {check: self._standing(check) for check in self.task.required(self.facts)}

    @cached_property
    def due_check(self) -> str:
        """The first that needs a run, if any does."""
        due = (CheckStanding.FLAKY, CheckStanding.OWED)
        return next((check for check, standing in self.standings.items() if standing in due), "")

    def _standing(self, check: str) -> CheckStanding:
        run = self.task.deciding_run(check, self.facts.snapshot)
        if not run or not (end := run.job.end) or not self._is_trusted(run):
            return CheckStanding.OWED
        results = self.task.criteria(self.facts.snapshot)
        statuses = {result.status for criterion, result in results if criterion.assertions and criterion.check == check}
        if run.passed and statuses <= {CriterionStatus.PASS}:
            return CheckStanding.PASSED
        failed = not run.tally.passes if run.tally else end.exit_code not in (0, None)
        the_works_fault = end.ending == "timed-out" or failed or CriterionStatus.FAIL in statuses
        after_the_work = not self.last_work or run.started_at > self.last_work.settled_at
        really_ran = end.ending in ("exited", "timed-out") and after_the_work
        if not (the_works_fault and really_ran and self.task.mode is Mode.IMPLEMENT):
            return CheckStanding.OWED
        is_new = run.tally and run.tally.broken and not run.failed_earlier
        return CheckStanding.FLAKY if is_new and self.tries(check) < MOST_TRIES else CheckStanding.FAILED

    def _is_trusted(self, run: CheckRun) -> bool:
        """Its evidence is intact and, if it was a worker's own, nothing in its environment could have swayed it."""
        intact = not any(file in self.facts.altered for file in run.evidence)
        return intact and (not run.job.by_worker or run.job.environment == self.facts.environment)
