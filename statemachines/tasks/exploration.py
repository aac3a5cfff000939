"""The scenarios of `explore tasks`: the real commands, called in every order by careless coordinators and workers.

No move asks whether a rule allows it; the tables do that. One scenario with every freedom at once is too large, so
each has a few, and all of them check every promise.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from attrs import evolve, frozen

from statemachines.kernel.explorer import Move, Scenario
from statemachines.kernel.pointer import Op
from statemachines.kernel.world import World
from statemachines.tasks import budget, commands, dispatch, events, promises
from statemachines.tasks.budget import BUDGET
from statemachines.tasks.contract import Contract
from statemachines.tasks.dispatch import DISPATCH, Dispatch, DispatchState, Handoff, Kind, Purpose, Review
from statemachines.tasks.evidence import Evidence, Facts
from statemachines.tasks.intake import Assertion, Criterion, Intake, Mode
from statemachines.tasks.job import JOB, RUNNING, End, Job, Measured, Status
from statemachines.tasks.model import Outcome, Place, Report, Task, TaskState
from statemachines.tasks.policy import STANDALONE, ModelProfile, Risk
from statemachines.tasks.review import Assessment, Finding, Verdict
from statemachines.tasks.task import REVIEW, TASK, WORK


@frozen
class Outside:
    source: str = "v1"
    silent: frozenset[str] = frozenset()
    """Dispatches in flight whose worker has crashed, or whose report is lost."""


class Request(NamedTuple):
    kind: Kind
    paths: tuple[str, ...] = ()
    purpose: Purpose = Purpose.DELIVERY


class Answer(NamedTuple):
    reviewer: str
    assessment: Assessment


WORKER, REVIEWER = "the worker", "a reviewer"
DELIVER, SCOUT, JUDGE = Request(Kind.IMPLEMENTATION, ("src",)), Request(Kind.ANALYSIS), Request(Kind.REVIEW)
REPAIR, QA = Request(Kind.IMPLEMENTATION, ("src/a",), Purpose.REPAIR), Request(Kind.ANALYSIS, (), Purpose.QA)

_BLOCKER = Finding("BLOCKER", "OPEN", "it crashes")
PASS = Answer(REVIEWER, Assessment(Verdict.PASS, True, (), ()))
CHANGES = Answer(REVIEWER, Assessment(Verdict.CHANGES_REQUIRED, False, (_BLOCKER,), ()))
UNEARNED_PASS = Answer(REVIEWER, Assessment(Verdict.PASS, True, (_BLOCKER,), ()))
OWN_PASS = Answer(WORKER, PASS.assessment)

_FILE = Evidence("file", "0" * 64)
_HANDOFF = Handoff(_FILE, "COMPLETE")
_CRITERION = Criterion("fast", "It is fast", "tests", (Assertion("result.json", "/ms", Op.LTE, 5),))
_MET, _UNMET = ({_CRITERION.id: Measured(status, "")} for status in (Status.PASS, Status.FAIL))


def _contract(*criteria: Criterion) -> Contract:
    intake = Intake(1, "Fix it", Mode.IMPLEMENT, acceptance=criteria, required_checks=("tests",))
    return Contract(intake, _FILE, (), STANDALONE, Risk.FAST, "", ModelProfile().fast, (), {}, ()).sealed()


@frozen(kw_only=True)
class Freedoms:
    """What may happen in one scenario."""

    parents: dict[str, str | None]
    """Its tasks, which share a checkout."""
    requests: dict[Request, int]
    """How often each task may make each."""
    dispatches: int
    contract: Contract = _contract()
    jobs: int = 0
    answers: tuple[Answer, ...] = (PASS,)
    edits: bool = False
    failing_checks: bool = False
    failing_workers: bool = False
    extensions: int = 0
    revisions: int = 0
    opening: tuple[str, ...] = ()
    """The labels of moves that are made before the search starts."""

    def scenario(self, name: str) -> Scenario[Outside]:
        start = World(Outside())
        for id, parent in self.parents.items():
            commands.create(start, Task(id, self.contract, Place("", "", "", ""), start.outside.source), parent)
        for label in self.opening:
            dict(self.moves(start))[label](start)
        return Scenario(
            name=name,
            bounds=str(self),
            start=start,
            moves=self.moves,
            invariants=[promises.budgets_hold, promises.no_path_is_shared],
            step_invariants=[promises.done_is_checked, promises.done_is_reviewed, promises.nothing_is_refunded],
            goals=[promises.can_end],
        )

    def __str__(self) -> str:
        freedoms = {
            "source edited and restored at any moment": self.edits,
            "checks that fail or are lost": self.failing_checks,
            "a criterion that may be missed": self.contract.measured_criteria,
            "negative, unearned and forged verdicts": len(self.answers) > 1,
            "crashed workers and lost reports": self.failing_workers,
            "extensions": self.extensions,
            "a change of contract": self.revisions,
            "repeated and reordered reports": True,
            f"starting after '{''.join(self.opening[-1:])}'": self.opening,
        }
        size = f"tasks {len(self.parents)}, dispatches {self.dispatches}, check jobs {self.jobs}"
        return f"{size}; {'; '.join(freedom for freedom, given in freedoms.items() if given)}"

    def moves(self, world: World[Outside]) -> Iterator[Move[Outside]]:
        facts, dispatches = Facts(world.outside.source), world.all(DISPATCH)
        open_tasks = [instance for instance in world.all(TASK).values() if instance.state not in TASK.final]
        for state, task in open_tasks:
            own = [d for _, d in dispatches.values() if d.task == task.id]
            if len(dispatches) < self.dispatches:
                yield from self.reservations(task, own, facts)
            yield from self.coordination(state, task, own, facts)
            yield from self.extension(task.id, world.get(BUDGET, task.id).data.limit)
        for dispatch_state, current in dispatches.values():
            yield from self.reports(dispatch_state, current, world.outside)
        yield from self.checks(world, [task for _, task in open_tasks], facts)
        if self.edits and open_tasks:
            other = "v2" if facts.snapshot == "v1" else "v1"
            yield f"the source becomes {other}", partial(_outside, source=other)

    def reservations(self, task: Task, own: list[Dispatch], facts: Facts) -> Iterator[Move[Outside]]:
        id, made = f"{task.id}-{len(own) + 1:02}", [(d.kind, d.write_paths, d.purpose) for d in own]
        for request, most in self.requests.items():
            if made.count(request) < most:
                kind, paths, purpose = request
                new = Dispatch(
                    id, task.id, kind, purpose, "", "", paths, (), (), "", "here", task.contract.hash, facts.snapshot
                )
                label = " ".join([f"reserve {id}: {kind} {purpose}", *paths])
                yield label, partial(commands.reserve, new=new, facts=facts)

    def coordination(self, state: TaskState, task: Task, own: list[Dispatch], facts: Facts) -> Iterator[Move[Outside]]:
        id = task.id
        for d in own if self.jobs else ():  # with no check, no stage can be recorded
            if d.kind is Kind.IMPLEMENTATION and state is WORK:
                work = events.Record(facts, d.kind, d, facts.snapshot)
                yield f"record {d.id}", partial(commands.record, id=id, event=work)
            if d.kind is Kind.REVIEW and state is REVIEW:
                for said in dict.fromkeys([PASS.assessment, (d.review and d.review.assessment) or PASS.assessment]):
                    review = events.Record(facts, d.kind, d, facts.snapshot, (), said)
                    yield f"record {d.id} as {_named(said)}", partial(commands.record, id=id, event=review)
        if state is REVIEW:
            report = events.ReportSuccess(facts, Report(Outcome.SUCCESS, "Done", task.subject(facts), _FILE))
            yield f"report success of {id}", partial(commands.send, id=id, event=report)
            yield f"close {id}", partial(commands.end, id=id, event=events.Close(facts))
        if task.contract.revision <= self.revisions:
            revised = evolve(task.contract, revision=task.contract.revision + 1).sealed()
            yield f"revise {id}", partial(commands.revise, id=id, event=events.Revise(facts, revised, "new inputs"))
        yield f"cancel {id}", partial(commands.end, id=id, event=events.Cancel("given up"))

    def extension(self, id: str, limit: int) -> Iterator[Move[Outside]]:
        if 0 <= limit - budget.DISPATCH_CEILINGS[self.contract.risk] < self.extensions:
            for asked in (limit + 1, limit - 1):
                event = budget.ExtendDispatches(limit, asked, "approved", _FILE)
                yield f"extend {id} to {asked}", partial(commands.extend, id=id, event=event)

    def reports(self, state: DispatchState, d: Dispatch, outside: Outside) -> Iterator[Move[Outside]]:
        """A claim and a final report may arrive in any state: early, late, or again."""
        if d.id not in outside.silent:
            claim, facts = dispatch.Claim("session", d.id), Facts(outside.source) if d.kind is Kind.REVIEW else None
            yield f"claim {d.id}", partial(commands.claim, task_id=d.task, id=d.id, event=claim, facts=facts)
            finish = partial(dispatch.Finish, handoff=_HANDOFF, snapshot=outside.source)
            if d.kind is Kind.REVIEW:
                for who, said in self.answers:
                    yield (
                        f"{who} ends {d.id} with {_named(said)}",
                        partial(_settle, d, finish(who, review=Review(said))),
                    )
            else:
                yield f"{WORKER} ends {d.id}", partial(_settle, d, finish(WORKER))
        if self.failing_workers and state in dispatch.IN_FLIGHT:
            if state is dispatch.CLAIMED and d.id not in outside.silent:
                yield f"{d.id} crashes, or its report is lost", partial(_outside, silent=outside.silent | {d.id})
            yield f"an operator gives up on {d.id}", partial(_settle, d, dispatch.ReconcileFailed("silent", _FILE))

    def checks(self, world: World[Outside], tasks: list[Task], facts: Facts) -> Iterator[Move[Outside]]:
        jobs, source = world.all(JOB), facts.snapshot
        for task in tasks if len(jobs) < self.jobs else ():
            job = Job(f"job-{len(jobs) + 1:02}", task.id, "tests", ("test",), 1000, source, task.contract.hash, "")
            yield f"start {job.id}", partial(commands.start_job, job=job, facts=facts)
        for id, (state, job) in jobs.items():
            ends = {"passes": End("exited", 0, source, measured=_MET)}
            if self.failing_checks and state is RUNNING:
                ends |= {"exits 1": End("exited", 1, source, measured=_MET), "is lost": End("lost", None, None)}
            if self.contract.measured_criteria and state is RUNNING:
                ends["exits 0 but misses its criterion"] = End("exited", 0, source, measured=_UNMET)
            for how, end in ends.items():
                yield f"{id} {how}", partial(commands.end_job, task_id=job.task, id=id, end=end)


def scenarios(bound: int = 1) -> list[Scenario[Outside]]:
    """Each step up in `bound` allows more dispatches or jobs. In "checks", one more job multiplies the states by 30."""
    more = bound - 1
    alone: dict[str, str | None] = {"t": None}
    worked = ("reserve t-01: implementation delivery src", "claim t-01", "the worker ends t-01")
    checked = ("start job-01", "job-01 passes")
    recorded = (*worked, *checked, "record t-01")
    writers = [Request(Kind.IMPLEMENTATION, (path,)) for path in ("src", "src/a", "src2", "docs")]
    # fmt: off
    every = {
        "checks": Freedoms(
            parents=alone, opening=worked, requests={DELIVER: 1, JUDGE: 1 + more}, dispatches=2 + more,
            jobs=2 + more, edits=True, failing_checks=True,
        ),
        "criteria": Freedoms(
            parents=alone, opening=worked, requests={DELIVER: 1, JUDGE: 1}, dispatches=2, jobs=2 + more,
            contract=_contract(_CRITERION),
        ),
        "edits": Freedoms(
            parents=alone, opening=recorded if more else (*recorded, "reserve t-02: review delivery"),
            requests={DELIVER: 2, JUDGE: 1 + more}, dispatches=3 + more, jobs=2, edits=True,
        ),
        "reviews": Freedoms(
            parents=alone, opening=checked, requests={DELIVER: 1, JUDGE: 3, REPAIR: 1, QA: 1},
            dispatches=5 + more, jobs=1 + more,
            answers=(PASS, CHANGES, UNEARNED_PASS, OWN_PASS), failing_workers=True,
        ),
        "contracts": Freedoms(
            parents=alone, opening=(*worked, *checked), requests={DELIVER: 2, JUDGE: 1 + more}, dispatches=3 + more,
            jobs=2 + more, revisions=1,
        ),
        "budgets": Freedoms(
            parents={"parent": None, "child": "parent"}, requests={DELIVER: 4 + more}, dispatches=4 + more,
            failing_workers=True, extensions=1 + more,
        ),
        "paths": Freedoms(
            parents={"a": None, "b": None}, requests=dict.fromkeys([*writers, SCOUT], 1), dispatches=3 + more,
            opening=("reserve a-01: implementation delivery src",),
        ),
    }
    # fmt: on
    return [freedoms.scenario(name) for name, freedoms in every.items()]


def _outside(world: World[Outside], **changes: Any) -> None:
    world.outside = evolve(world.outside, **changes)


def _settle(current: Dispatch, ending: dispatch.Ending, world: World[Outside]) -> None:
    commands.settle(world, current.task, current.id, ending)
    if current.id in world.outside.silent:
        _outside(world, silent=world.outside.silent - {current.id})


def _named(assessment: Assessment) -> str:
    return "a PASS that has a blocker" if assessment is UNEARNED_PASS.assessment else assessment.verdict
