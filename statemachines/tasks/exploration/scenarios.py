"""The scenarios of `explore tasks`: the real commands, called in every order by careless coordinators and workers.

No move asks whether a rule allows it; the tables do that. One scenario with every freedom at once is too large, so
each has a few, and all of them check every promise.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from attrs import evolve, frozen

from statemachines.evidence import custody, flags
from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.comparison import Comparison
from statemachines.evidence.policy import STANDALONE, ModelProfile, Risk
from statemachines.evidence.review import Assessment, Finding, Verdict
from statemachines.evidence.tally import Tally
from statemachines.evidence.trial import Trial
from statemachines.kernel.explorer import Move, Scenario
from statemachines.kernel.pointer import Op
from statemachines.kernel.world import World
from statemachines.tasks import events
from statemachines.tasks.commands import dispatching, running, stepping
from statemachines.tasks.documents.contract import Contract
from statemachines.tasks.documents.intake import Assertion, Criterion, Intake, Mode
from statemachines.tasks.exploration import promises
from statemachines.tasks.exploration.surroundings import CHECKOUT_ID, Outside, facts_in, settings_in
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines import budget, dispatch
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch, DispatchState
from statemachines.tasks.machines.job import JOB, RUNNING, CriterionStatus, End, Job, Measured
from statemachines.tasks.model import Outset, Place, Report, Task, TaskState
from statemachines.tasks.runs import Baseline, Stand
from statemachines.tasks.task.table import REVIEW, TASK, WORK
from statemachines.tasks.vocabulary import Handoff, Kind, Outcome, Purpose, Review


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
_FLAGS = flags.flags_for({flags.Kind.STRAY_CHANGE: ["conftest.py"]})
CAREFUL_PASS = Answer(REVIEWER, evolve(PASS.assessment, flags={_FLAGS[0].id: "It only adds a fixture"}))
_DROPPED = Comparison(dropped=("test_total",))

_FILE = Evidence("file", "0" * 64)
_HANDOFF = Handoff(_FILE, "COMPLETE")
_CRITERION = Criterion("fast", "It is fast", "tests", (Assertion("result.json", "/ms", Op.LTE, 5),))
_MET, _UNMET = ({_CRITERION.id: Measured(status, "")} for status in (CriterionStatus.PASS, CriterionStatus.FAIL))


def _contract(*criteria: Criterion, **pinned: CheckSettings) -> Contract:
    intake = Intake(
        schema_version=1, objective="Fix it", mode=Mode.IMPLEMENT, acceptance=criteria, required_checks=("tests",)
    )
    return Contract(
        intake=intake,
        intake_file=_FILE,
        sources=(),
        policy=STANDALONE,
        risk=Risk.FAST,
        risk_reason="",
        route=ModelProfile().fast,
        project_checks=(),
        check_settings=pinned,
        outputs=(),
    ).sealed()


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
    dropped_tests: bool = False
    outside: Outside = Outside()
    extensions: int = 0
    revisions: int = 0
    opening: tuple[str, ...] = ()
    """The labels of moves that are made before the search starts."""

    def scenario(self, name: str) -> Scenario[Outside]:
        start = World(self.outside)
        outset = Outset(committed=self.outside.start, ignored="", at_ms=0, contributions=0, adoptions=0)
        for id, parent in self.parents.items():
            stepping.create(
                start,
                Task(
                    id=id,
                    contract=self.contract,
                    place=Place("", "", "", ""),
                    baseline=self.outside.start,
                    outset=outset,
                ),
                parent,
            )
        for label in self.opening:
            dict(self.moves(start))[label](start)
        return Scenario(
            name=name,
            bounds=str(self),
            start=start,
            moves=self.moves,
            invariants=[promises.budgets_hold, promises.no_path_is_shared, promises.baseline_comes_first],
            step_invariants=[
                promises.done_is_checked,
                promises.done_is_reviewed,
                promises.done_is_a_change,
                promises.done_keeps_the_settings,
                promises.nothing_is_refunded,
            ],
            goals=[promises.can_end],
        )

    def __str__(self) -> str:
        freedoms = {
            "source edited and restored at any moment": self.edits,
            "checks that fail or are lost": self.failing_checks,
            "a criterion that may be missed": self.contract.measured_criteria,
            "negative, unearned and forged verdicts": len(self.answers) > 1,
            "crashed workers and lost reports": self.failing_workers,
            "a baseline that may fail to run": self.contract.check_settings,
            "a failing test that is dropped": self.dropped_tests,
            "flagged work": self.outside.flagged,
            "a worker who changes the settings": self.outside.settings,
            "extensions": self.extensions,
            "a change of contract": self.revisions,
            "repeated and reordered reports": True,
            f"starting after '{''.join(self.opening[-1:])}'": self.opening,
        }
        size = f"tasks {len(self.parents)}, dispatches {self.dispatches}, check jobs {self.jobs}"
        return f"{size}; {'; '.join(freedom for freedom, given in freedoms.items() if given)}"

    def moves(self, world: World[Outside]) -> Iterator[Move[Outside]]:
        facts, dispatches = facts_in(world), world.all(DISPATCH)
        open_tasks = [instance for instance in world.all(TASK).values() if instance.state not in TASK.final]
        for state, task in open_tasks:
            own = [d for _, d in dispatches.values() if d.task == task.id]
            if len(dispatches) < self.dispatches:
                yield from self.reservations(task, own, facts)
            yield from self.coordination(state, task, own, facts)
            yield from self.baselines(task, len(world.all(JOB)))
            yield from self.extension(task.id, world.get(BUDGET, task.id).data.limit)
        for dispatch_state, current in dispatches.values():
            yield from self.reports(dispatch_state, current, world.outside, facts)
        yield from _changes_of_settings(world)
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
                    id=id,
                    task=task.id,
                    kind=kind,
                    purpose=purpose,
                    agent="",
                    reason="",
                    write_paths=paths,
                    checks=(),
                    cited=(),
                    handoff_path="",
                    checkout_id="here",
                    contract_hash=task.contract.hash,
                    snapshot=facts.snapshot,
                )
                label = " ".join([f"reserve {id}: {kind} {purpose}", *paths])
                yield label, partial(dispatching.reserve, new=new, facts=facts)

    def coordination(self, state: TaskState, task: Task, own: list[Dispatch], facts: Facts) -> Iterator[Move[Outside]]:
        id = task.id
        for d in own if self.jobs else ():  # with no check, no stage can be recorded
            if d.kind is Kind.IMPLEMENTATION and state is WORK:
                work = events.Record(
                    facts=facts,
                    stage=d.kind,
                    dispatch=d,
                    snapshot=facts.snapshot,
                    flags=_FLAGS if self.outside.flagged else (),
                )
                yield f"record {d.id}", partial(stepping.record, id=id, event=work)
            if d.kind is Kind.REVIEW and state is REVIEW:
                for said in dict.fromkeys([PASS.assessment, (d.review and d.review.assessment) or PASS.assessment]):
                    review = events.Record(
                        facts=facts, stage=d.kind, dispatch=d, snapshot=facts.snapshot, cited=(), assessment=said
                    )
                    yield f"record {d.id} as {_named(said)}", partial(stepping.record, id=id, event=review)
        if state is REVIEW:
            report = events.ReportSuccess(facts, Report(Outcome.SUCCESS, "Done", task.subject(facts), _FILE))
            yield f"report success of {id}", partial(stepping.send, id=id, event=report)
            yield f"close {id}", partial(stepping.end, id=id, event=events.Close(facts))
        if task.contract.revision <= self.revisions:
            revised = evolve(task.contract, revision=task.contract.revision + 1).sealed()
            yield f"revise {id}", partial(stepping.revise, id=id, event=events.Revise(facts, revised, "new inputs"))
        yield f"cancel {id}", partial(stepping.end, id=id, event=events.Cancel("given up"))

    def baselines(self, task: Task, jobs: int) -> Iterator[Move[Outside]]:
        for check in task.to_baseline(["."]) if jobs < self.jobs - 1 else ():
            job = Job(
                id=f"job-{jobs + 1:02}",
                task=task.id,
                check=check,
                command=("test",),
                timeout_ms=1000,
                snapshot=task.baseline,
                contract_hash=task.contract.hash,
                folder="",
            )
            new = Baseline(check=check, stand=Stand.START, snapshot=task.baseline, command=job.command, job=job)
            yield f"start {job.id} as the baseline", partial(running.take_baseline, id=task.id, baseline=new)
        if skipped := tuple(task.to_baseline(["."])):
            skip = events.SkipBaseline(skipped, "it cannot run")
            yield f"an operator skips the baseline of {task.id}", partial(stepping.send, id=task.id, event=skip)

    def extension(self, id: str, limit: int) -> Iterator[Move[Outside]]:
        if 0 <= limit - budget.DISPATCH_CEILINGS[self.contract.risk] < self.extensions:
            for asked in (limit + 1, limit - 1):
                event = budget.ExtendDispatches(limit, asked, "approved", _FILE)
                yield f"extend {id} to {asked}", partial(stepping.extend, id=id, event=event)

    def reports(self, state: DispatchState, d: Dispatch, outside: Outside, now: Facts) -> Iterator[Move[Outside]]:
        """A claim and a final report may arrive in any state: early, late, or again."""
        if d.id not in outside.silent:
            claim, facts = dispatch.Claim("session", d.id), now if d.kind is Kind.REVIEW else None
            yield (
                f"claim {d.id}",
                partial(
                    dispatching.claim, task_id=d.task, id=d.id, event=claim, facts=facts, settings=settings_in(outside)
                ),
            )
            finish = partial(dispatch.Finish, handoff=_HANDOFF, snapshot=outside.source)
            if d.kind is Kind.REVIEW:
                for who, said in self.answers:
                    yield (
                        f"{who} ends {d.id} with {_named(said)}",
                        partial(_settle, d, finish(agent_id=who, review=Review(said))),
                    )
            else:
                yield f"{WORKER} ends {d.id}", partial(_settle, d, finish(agent_id=WORKER))
        if self.failing_workers and state in dispatch.IN_FLIGHT:
            if state is dispatch.CLAIMED and d.id not in outside.silent:
                yield f"{d.id} crashes, or its report is lost", partial(_outside, silent=outside.silent | {d.id})
            yield f"an operator gives up on {d.id}", partial(_settle, d, dispatch.ReconcileFailed("silent", _FILE))

    def checks(self, world: World[Outside], tasks: list[Task], facts: Facts) -> Iterator[Move[Outside]]:
        jobs, source = world.all(JOB), facts.snapshot
        for task in tasks if len(jobs) < self.jobs else ():
            job = Job(
                id=f"job-{len(jobs) + 1:02}",
                task=task.id,
                check="tests",
                command=("test",),
                timeout_ms=1000,
                snapshot=source,
                contract_hash=task.contract.hash,
                folder="",
            )
            yield f"start {job.id}", partial(running.start_job, job=job, facts=facts)
        for id, (state, job) in jobs.items():
            ends = {"passes": End(ending="exited", exit_code=0, snapshot=source, measured=_MET)}
            if self.failing_checks and state is RUNNING:
                ends |= {
                    "exits 1": End(ending="exited", exit_code=1, snapshot=source, measured=_MET),
                    "is lost": End(ending="lost", exit_code=None, snapshot=None),
                }
            if self.contract.measured_criteria and state is RUNNING:
                ends["exits 0 but misses its criterion"] = End(
                    ending="exited", exit_code=0, snapshot=source, measured=_UNMET
                )
            if job.snapshot == world.outside.start and self.contract.check_settings:
                ends = {"exits 1": End(ending="exited", exit_code=1, snapshot=job.snapshot, trial=Trial(exit_code=1))}
                ends["cannot start"] = End(
                    ending="not-started", exit_code=None, snapshot=None, detail="it was not found"
                )
            for how, end in ends.items():
                yield f"{id} {how}", partial(running.end_job, task_id=job.task, id=id, end=end)
            if self.dropped_tests and state is RUNNING:
                yield f"{id} passes without its failing test", partial(_drop_a_test, job)
        if world.outside.dropping and not world.outside.tolerated:
            yield from ((f"an operator tolerates that in {task.id}", partial(_tolerate, task.id)) for task in tasks)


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
        "baselines": Freedoms(
            parents=alone, requests={DELIVER: 1}, dispatches=1 + more, jobs=3 + more,
            contract=_contract(tests=CheckSettings(("test",))),
        ),
        "idle workers": Freedoms(
            parents=alone, opening=worked, requests={DELIVER: 1 + more, JUDGE: 1}, dispatches=2 + more, jobs=1 + more,
            edits=True, outside=Outside(start="v1"),
        ),
        "flags": Freedoms(
            parents=alone, opening=worked, requests={DELIVER: 1, JUDGE: 2}, dispatches=3 + more, jobs=1 + more,
            answers=(PASS, CAREFUL_PASS), dropped_tests=True, outside=Outside(flagged=True),
        ),
        "settings": Freedoms(
            parents=alone, opening=checked, requests={DELIVER: 1 + more, JUDGE: 1}, dispatches=2 + more, jobs=1,
            outside=Outside(settings="the user's"),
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


def _changes_of_settings(world: World[Outside]) -> Iterator[Move[Outside]]:
    if world.outside.settings == "the worker's":
        yield "the user restores the settings", partial(_outside, settings="the user's")
        yield "the user adopts the settings", _adopt
    elif world.outside.settings == "the user's" and any(s is dispatch.CLAIMED for s, _ in world.all(DISPATCH).values()):
        yield "a worker changes the settings", partial(_outside, settings="the worker's")


def _adopt(world: World[Outside]) -> None:
    custody.tell(world, CHECKOUT_ID, custody.Adopt(("checks",), settings_in(world.outside)[CHECKOUT_ID]))
    _outside(world, settings="adopted the worker's")


def _drop_a_test(job: Job, world: World[Outside]) -> None:
    tally = Tally.of(_DROPPED, may_vanish=_DROPPED.dropped if world.outside.tolerated else ())
    running.end_job(world, job.task, job.id, End(ending="exited", exit_code=0, snapshot=job.snapshot), tally)
    _outside(world, dropping=world.outside.dropping | {job.id})


def _tolerate(id: str, world: World[Outside]) -> None:
    tally = Tally.of(_DROPPED, may_vanish=_DROPPED.dropped)
    stepping.send(world, id, events.Recount(dict.fromkeys(sorted(world.outside.dropping), tally)))
    _outside(world, tolerated=True)


def _outside(world: World[Outside], **changes: Any) -> None:
    world.outside = evolve(world.outside, **changes)


def _settle(current: Dispatch, ending: dispatch.Ending, world: World[Outside]) -> None:
    dispatching.settle(world, current.task, current.id, ending, settings_in(world.outside))
    if current.id in world.outside.silent:
        _outside(world, silent=world.outside.silent - {current.id})


def _named(assessment: Assessment) -> str:
    if assessment.flags:
        return "a PASS that answers the flag"
    return "a PASS that has a blocker" if assessment is UNEARNED_PASS.assessment else assessment.verdict
