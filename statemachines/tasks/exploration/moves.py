"""The real commands, called in every order by careless coordinators and workers.

No move asks whether a rule allows it; the tables do that.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from attrs import evolve

from statemachines.evidence import custody
from statemachines.evidence.review import Assessment
from statemachines.evidence.tally import Tally
from statemachines.evidence.trial import Trial
from statemachines.kernel.explorer import Move
from statemachines.kernel.world import World
from statemachines.tasks import events
from statemachines.tasks.commands import dispatching, limits, running, stepping
from statemachines.tasks.exploration.freedoms import (
    DROPPED,
    FILE,
    FLAGS,
    HANDOFF,
    MET,
    PASS,
    UNEARNED_PASS,
    UNMET,
    WORKER,
    Freedoms,
)
from statemachines.tasks.exploration.surroundings import (
    CHECKOUT_ID,
    EARLIER,
    Outside,
    Shown,
    change_in,
    facts_in,
    settings_in,
)
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines import budget, dispatch
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch, DispatchState
from statemachines.tasks.machines.job import JOB, RUNNING, End, Job
from statemachines.tasks.model import Report, Task, TaskState, Widening
from statemachines.tasks.runs import Baseline, Stand
from statemachines.tasks.task.recording import last_approval
from statemachines.tasks.task.table import REVIEW, TASK, WORK
from statemachines.tasks.vocabulary import Kind, Needs, Outcome, Review


def moves(may: Freedoms, world: World[Outside]) -> Iterator[Move[Outside]]:
    facts, dispatches = facts_in(world), world.all(DISPATCH)
    open_tasks = [instance for instance in world.all(TASK).values() if instance.state not in TASK.final]
    for state, task in open_tasks:
        own = [d for _, d in dispatches.values() if d.task == task.id]
        if len(dispatches) < may.dispatches:
            yield from _reservations(may, task, own, facts)
        yield from _coordination(may, state, task, own, facts)
        yield from _baselines(may, task, len(world.all(JOB)))
        yield from _extension(may, task.id, world.get(BUDGET, task.id).data.limit)
    for dispatch_state, current in dispatches.values():
        yield from _reports(may, dispatch_state, current, world.outside, facts)
    yield from _changes_of_settings(world)
    yield from _checks(may, world, [task for _, task in open_tasks], facts)
    if may.edits and open_tasks:
        other = "v2" if facts.snapshot == "v1" else "v1"
        yield f"the source becomes {other}", partial(_outside, source=other)


def _reservations(may: Freedoms, task: Task, own: list[Dispatch], facts: Facts) -> Iterator[Move[Outside]]:
    id, made = f"{task.id}-{len(own) + 1:02}", [(d.kind, d.write_paths, d.purpose) for d in own]
    for request, most in may.requests.items():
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
            yield label, partial(_reserve, new, facts)


def _coordination(
    may: Freedoms, state: TaskState, task: Task, own: list[Dispatch], facts: Facts
) -> Iterator[Move[Outside]]:
    id = task.id
    for d in own if may.jobs else ():  # with no check, no stage can be recorded
        if d.kind is Kind.IMPLEMENTATION and state is WORK:
            work = events.Record(
                facts=facts,
                stage=d.kind,
                dispatch=d,
                snapshot=facts.snapshot,
                flags=FLAGS if may.outside.flagged else (),
                change=change_in(task, facts),
            )
            yield f"record {d.id}", partial(stepping.record, id=id, event=work)
        if d.kind is Kind.REVIEW and state is REVIEW:
            for said in dict.fromkeys([PASS.assessment, (d.review and d.review.assessment) or PASS.assessment]):
                review = events.Record(
                    facts=facts, stage=d.kind, dispatch=d, snapshot=facts.snapshot, cited=(), assessment=said
                )
                yield f"record {d.id} as {_named(said)}", partial(stepping.record, id=id, event=review)
    if may.records_edits:
        edits = events.RecordEdits(facts, change=change_in(task, facts))
        yield f"record the edits of {id}", partial(stepping.send, id=id, event=edits)
    if may.widening and EARLIER not in task.write_paths:
        wider = events.Widen(facts, Widening((EARLIER,), "it is needed"))
        yield f"widen {id} to {EARLIER}", partial(dispatching.widen, id=id, event=wider)
    if state is REVIEW:
        report = events.ReportSuccess(facts, Report(Outcome.SUCCESS, "Done", task.subject(facts), FILE))
        yield f"report success of {id}", partial(stepping.send, id=id, event=report)
        yield f"close {id}", partial(stepping.end, id=id, event=events.Close(facts))
    if task.contract.revision <= may.revisions:
        revised = evolve(task.contract, revision=task.contract.revision + 1).sealed()
        yield f"revise {id}", partial(stepping.revise, id=id, event=events.Revise(facts, revised, "new inputs"))
    yield f"cancel {id}", partial(stepping.end, id=id, event=events.Cancel("given up"))


def _baselines(may: Freedoms, task: Task, jobs: int) -> Iterator[Move[Outside]]:
    for check in task.to_baseline(["."]) if jobs < may.jobs - 1 else ():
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


def _extension(may: Freedoms, id: str, limit: int) -> Iterator[Move[Outside]]:
    if 0 <= limit - budget.DISPATCH_CEILINGS[may.contract.risk] < may.extensions:
        for asked in (limit + 1, limit - 1):
            event = budget.ExtendDispatches(limit, asked, "approved", FILE)
            yield f"extend {id} to {asked}", partial(stepping.extend, id=id, event=event)
    if may.makes_room:
        room = partial(limits.make_room, id=id, room=limits.Room(1, 0), reason="approved", reference=FILE, now_ms=0)
        yield f"make room for a worker of {id}", room


def _reports(may: Freedoms, state: DispatchState, d: Dispatch, outside: Outside, now: Facts) -> Iterator[Move[Outside]]:
    """A claim and a final report may arrive in any state: early, late, or again."""
    if d.id not in outside.silent:
        claim, facts = dispatch.Claim("session", d.id), now if d.kind is Kind.REVIEW else None
        yield (
            f"claim {d.id}",
            partial(
                dispatching.claim, task_id=d.task, id=d.id, event=claim, facts=facts, settings=settings_in(outside)
            ),
        )
        finish = partial(dispatch.Finish, handoff=HANDOFF, snapshot=outside.source)
        if d.kind is Kind.REVIEW:
            for who, said in may.answers:
                yield (
                    f"{who} ends {d.id} with {_named(said)}",
                    partial(_settle, d, finish(agent_id=who, review=Review(said))),
                )
        else:
            yield f"{WORKER} ends {d.id}", partial(_settle, d, finish(agent_id=WORKER))
            if may.needy_workers and EARLIER not in d.write_paths:
                needy = finish(agent_id=WORKER, handoff=evolve(HANDOFF, needs=Needs((EARLIER,))))
                yield f"{WORKER} ends {d.id}, and needs {EARLIER}", partial(_settle, d, needy)
    if may.withdrawals:
        withdraw = partial(dispatching.withdraw, id=d.id, reason="usage limit", settings=settings_in(outside))
        yield f"the claim of {d.id} is withdrawn", withdraw
    if may.failing_workers and state in dispatch.IN_FLIGHT:
        if state is dispatch.CLAIMED and d.id not in outside.silent:
            yield f"{d.id} crashes, or its report is lost", partial(_outside, silent=outside.silent | {d.id})
        yield f"an operator gives up on {d.id}", partial(_settle, d, dispatch.ReconcileFailed("silent", FILE))


def _checks(may: Freedoms, world: World[Outside], tasks: list[Task], facts: Facts) -> Iterator[Move[Outside]]:
    jobs, source = world.all(JOB), facts.snapshot
    for task in tasks if len(jobs) < may.jobs else ():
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
        ends = {"passes": End(ending="exited", exit_code=0, snapshot=source, measured=MET)}
        if may.failing_checks and state is RUNNING:
            ends |= {
                "exits 1": End(ending="exited", exit_code=1, snapshot=source, measured=MET),
                "is lost": End(ending="lost", exit_code=None, snapshot=None),
            }
        if may.contract.measured_criteria and state is RUNNING:
            ends["exits 0 but misses its criterion"] = End(
                ending="exited", exit_code=0, snapshot=source, measured=UNMET
            )
        if job.snapshot == world.outside.start and may.contract.check_settings:
            ends = {"exits 1": End(ending="exited", exit_code=1, snapshot=job.snapshot, trial=Trial(exit_code=1))}
            ends["cannot start"] = End(ending="not-started", exit_code=None, snapshot=None, detail="it was not found")
        for how, end in ends.items():
            yield f"{id} {how}", partial(running.end_job, task_id=job.task, id=id, end=end)
        if may.dropped_tests and state is RUNNING:
            yield f"{id} passes without its failing test", partial(_drop_a_test, job)
    if world.outside.dropping and not world.outside.tolerated:
        yield from ((f"an operator tolerates that in {task.id}", partial(_tolerate, task.id)) for task in tasks)


def _reserve(new: Dispatch, facts: Facts, world: World[Outside]) -> None:
    dispatching.reserve(world, new, facts)
    task = world.get(TASK, new.task).data
    if new.kind is Kind.REVIEW and task.work and (change := task.work.change):
        approval = last_approval(task, (each for _, each in world.all(DISPATCH).values()))
        shown = Shown(new.id, change.before != change.start, approval.id if approval else None)
        _outside(world, shown=world.outside.shown | {shown})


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
    tally = Tally.of(DROPPED, may_vanish=DROPPED.dropped if world.outside.tolerated else ())
    running.end_job(world, job.task, job.id, End(ending="exited", exit_code=0, snapshot=job.snapshot), tally)
    _outside(world, dropping=world.outside.dropping | {job.id})


def _tolerate(id: str, world: World[Outside]) -> None:
    tally = Tally.of(DROPPED, may_vanish=DROPPED.dropped)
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
