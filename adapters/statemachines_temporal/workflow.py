"""One instance as one workflow. A step is worked out in full before anything changes, so a failure changes nothing."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar, NamedTuple

from temporalio import workflow
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError, TemporalError

from statemachines import Failure, GaveUp, Instance, Refused
from statemachines.adapter import require
from statemachines.adapter.documents import loads
from statemachines.adapter.workflows import (
    Children,
    Effect,
    Passage,
    Timer,
    beginning,
    crashed,
    decode,
    described,
    encode,
    passage,
    schedule_of,
    strays,
)
from statemachines_temporal.wire import (
    Answer,
    Carried,
    Machine,
    Pending,
    Reply,
    Request,
    Sent,
    Start,
    Value,
    to_temporal,
    workflow_id,
)

_FOR_EVER = timedelta(days=3650)  # a dead worker shows by its heartbeats, and a handler's timeout is the activity's own
_MAX_CARRIED_BYTES = 1_500_000  # Temporal takes a payload of 2 MB


class Entered(NamedTuple):
    """A job of a state that a step enters, with its effect or its children's data."""

    state: str
    slot: int
    job: Timer | Effect | Children
    content: Any


class Plan(NamedTuple):
    value: Value
    left: tuple[str, ...]
    entered: list[Entered]


def plan(machine: Machine, step: Passage) -> Plan:
    value = Value.of(machine, step.after)
    data, schedule = value.read(machine).data, schedule_of(machine)
    jobs = ((state, slot, job) for state in step.entered for slot, job in enumerate(schedule.of(state)))
    return Plan(value, step.left, [Entered(state, slot, job, _content(job, data)) for state, slot, job in jobs])


def first_plan(machine: Machine, sent: Sent) -> Plan:
    return plan(machine, beginning(machine, machine.start(decode(machine.data_type, loads(sent.body)))))


def _content(job: Timer | Effect | Children, data: object) -> object:
    if isinstance(job, Children):
        starts = {name: Sent("", encode(job.machine.data_type, first)[0]) for name, first in job.data_for(data).items()}
        for sent in starts.values():
            first_plan(job.machine, sent)  # so that a child which cannot start refuses its parent's step
        return starts
    return Sent.of(job.make(data)) if isinstance(job, Effect) else None


class MachineWorkflow:
    """`workflow_for` makes a subclass for each machine."""

    machine: ClassVar[Machine]
    lease: ClassVar[timedelta]

    @workflow.init
    def __init__(self, start: Start) -> None:
        self._id = start.id
        if carried := start.carried:
            self._first, self._keys = Plan(carried.value, (), []), carried.keys
        else:
            self._first = first_plan(self.machine, start.sent)
            self._keys = {start.sent.key: Answer(self._first.value, start.sent)} if start.sent.key else {}
        self._value = self._first.value
        self._pending = {(each.state, each.slot): each for each in (carried.pending if carried else ())}
        self._performing: set[asyncio.Task[Any] | None] = set()
        self._jobs: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._families: list[asyncio.Task[None]] = []
        self._spawned = Counter({(machine, name): n for machine, name, n in (carried.spawned if carried else ())})
        self._stuck: dict[tuple[str, int], str] = {}
        self._begun = self._is_too_large = False

    @workflow.run
    async def run(self, start: Start) -> Value:
        self._begin()
        while not self._has_ended:
            if self._is_due_to_continue:
                self._continue_as_new()
            await workflow.wait_condition(lambda: self._has_ended or self._is_due_to_continue)
        await asyncio.gather(*self._families)
        await workflow.wait_condition(workflow.all_handlers_finished)
        return self._value

    @workflow.update
    def send(self, sent: Sent) -> Answer:
        if sent.key and sent.key in self._keys:
            return self._keys[sent.key]
        self._take(sent)
        if sent.key:
            self._keys[sent.key] = Answer(self._value, sent)
        return Answer(self._value)

    @send.validator
    def check(self, sent: Sent) -> None:
        """What is refused here leaves nothing in the history."""
        if sent.key not in self._keys:
            with _as_refusal():
                self._plan(sent)

    @workflow.signal
    def offer(self, sent: Sent) -> None:
        """From a parent, which does not wait to hear whether the event was taken."""
        with suppress(ApplicationError):
            self._take(sent)

    @workflow.signal
    def retry(self) -> None:
        self._stuck.clear()

    @workflow.query
    def look(self, key: str | None) -> Answer:
        return self._keys.get(key or "") or Answer(self._value)

    @workflow.query
    def stuck(self) -> dict[str, str]:
        return {state: error for (state, _), error in self._stuck.items()}

    @property
    def _current(self) -> Instance[Any, Any]:
        return self._value.read(self.machine)

    @property
    def _has_ended(self) -> bool:
        return self.machine.read_state(self._value.state) in self.machine.final

    @property
    def _is_due_to_continue(self) -> bool:
        """Temporal ends a workflow whose history is too long. A running effect or child cannot move to a new run."""
        if self._is_too_large or not workflow.info().is_continue_as_new_suggested():
            return False
        joins = (task for place, task in self._jobs.items() if place not in self._pending)
        is_quiet = not (self._performing or self._stuck) and all(task.done() for task in (*joins, *self._families))
        return is_quiet and workflow.all_handlers_finished()

    def _continue_as_new(self) -> None:
        pending = [self._pending[place] for place, task in self._jobs.items() if not task.done()]
        spawned = [(*child, number) for child, number in self._spawned.items()]
        start = Start(self._id, Sent("", ""), Carried(self._value, self._keys, spawned, pending))
        self._is_too_large = workflow.payload_converter().to_payload(start).ByteSize() > _MAX_CARRIED_BYTES
        if not self._is_too_large:
            self._jobs.clear()  # so that a timer which is due just now moves only the next run
            workflow.continue_as_new(start)

    def _begin(self) -> None:
        """An update that arrives with the start is handled before `run`."""
        if not self._begun:
            self._begun = True
            for pending in sorted(self._pending.values(), key=lambda each: each.due):  # overdue ones fire in order
                self._resume(pending)
            self._commit(self._first)

    def _take(self, sent: Sent) -> None:
        self._begin()
        with _as_refusal():
            self._commit(self._plan(sent))

    def _plan(self, sent: Sent) -> Plan:
        return plan(self.machine, passage(self.machine, self._current, sent.read(self.machine)))

    def _commit(self, step: Plan) -> None:
        self._value = step.value
        for place in [place for place in self._jobs if place[0] in step.left]:
            self._stuck.pop(place, None)
            self._pending.pop(place, None)
            self._jobs.pop(place).cancel()
        for each in step.entered:
            if isinstance(each.job, Timer):
                self._resume(Pending(*each[:2], due=workflow.time() + each.job.delay.total_seconds()))
            elif isinstance(each.job, Effect):
                self._resume(Pending(*each[:2], effect=replace(each.content, key=workflow.uuid4().hex)))
            else:
                ended: dict[str, Value | BaseException] = {}
                joining = self._set_going(each, partial(self._join, each, each.job, ended))
                self._families.append(asyncio.create_task(self._raise(each, each.job, ended, joining)))

    def _resume(self, pending: Pending) -> None:
        job = schedule_of(self.machine).of(pending.state)[pending.slot]
        each = Entered(pending.state, pending.slot, job, pending.effect)
        self._pending[each[:2]] = pending
        work = partial(self._wait, each, job, pending.due) if isinstance(job, Timer) else partial(self._perform, each)
        self._set_going(each, work)

    def _set_going(self, each: Entered, work: Callable[[], Awaitable[Sent | None]]) -> asyncio.Task[None]:
        self._jobs[each[:2]] = task = asyncio.create_task(self._until_taken(each, work))
        return task

    async def _until_taken(self, each: Entered, work: Callable[[], Awaitable[Sent | None]]) -> None:
        """An event that the machine cannot take is stuck, until somebody asks for the job to be done again."""
        place, task = each[:2], asyncio.current_task()
        while True:
            try:
                if (sent := await work()) and self._jobs.get(place) is task:
                    require(strays(self.machine, self._current, each.state, sent.read(self.machine)))
                    self._commit(self._plan(sent))
                return
            except Exception as error:
                if self._jobs.get(place) is not task or (isinstance(error, Refused) and isinstance(each.job, Timer)):
                    return
                self._stuck[place] = described(error)
                workflow.logger.error("%s of %s is stuck: %s", each.job.label, each.state, self._stuck[place])
            await workflow.wait_condition(lambda: place not in self._stuck)

    async def _wait(self, each: Entered, timer: Timer, due: float) -> Sent:
        if (left := due - workflow.time()) > 0:
            await workflow.sleep(left, summary=f"{timer.label} in {each.state}")
        return Sent.of(timer.event(state=each.state))

    async def _perform(self, each: Entered) -> Sent | None:
        if self._is_due_to_continue:  # the next run performs it, or a loop of effects would never come to rest
            await workflow.wait_condition(lambda: not self._is_due_to_continue)
        self._performing.add(task := asyncio.current_task())
        try:
            reply: Reply = await workflow.execute_activity(
                each.content.name,
                Request(self.machine.name, each.state, each.slot, each.content),
                result_type=Reply,
                start_to_close_timeout=_FOR_EVER,
                heartbeat_timeout=self.lease,
                retry_policy=RetryPolicy(backoff_coefficient=1),  # the activity says when, and whether, it is retried
            )
        except ActivityError as error:
            if not (isinstance(last := error.cause, ApplicationError) and last.type == GaveUp.__name__):
                raise
            return Sent.of(GaveUp(each.content.name, last.details[0], last.message, each.state))
        finally:
            self._performing.discard(task)
        if reply.problem:
            raise ValueError(reply.problem)
        return reply.result

    async def _join(self, each: Entered, job: Children, ended: dict[str, Value | BaseException]) -> Sent:
        children: dict[str, Instance[Any, Any]] = {}
        while len(children) < len(each.content):
            await workflow.wait_condition(lambda: len(ended) > len(children))
            for name, value in [*ended.items()][len(children) :]:
                if isinstance(value, BaseException):  # it could not start, or somebody terminated it
                    raise value
                children[name] = value.read(job.machine)
                if failure := job.failure(name, children[name]):
                    return Sent.of(failure)
        return Sent.of(job.success({name: children[name] for name in each.content}))

    async def _raise(
        self, each: Entered, job: Children, ended: dict[str, Value | BaseException], joining: asyncio.Task[None]
    ) -> None:
        """Start the children, even if their state is left meanwhile. Once it is, cancel those that have not ended."""

        def note(name: str, child: asyncio.Task[Value]) -> None:
            if not child.cancelled():
                ended[name] = child.exception() or child.result()

        async def start(name: str, sent: Sent) -> workflow.ChildWorkflowHandle[Any, Value] | None:
            self._spawned[job.machine.name, name] += 1
            number = self._spawned[job.machine.name, name]
            id = f"{self._id}/{name}{f'#{number}' if number > 1 else ''}"
            try:
                child = await workflow.start_child_workflow(
                    job.machine.name,
                    Start(id, sent),
                    id=workflow_id(job.machine, id),
                    result_type=Value,
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
            except TemporalError as error:
                ended[name] = error
                return None
            child.add_done_callback(partial(note, name))
            return child

        children = await asyncio.gather(*(start(name, sent) for name, sent in each.content.items()))
        if job.cancel is not None:
            await workflow.wait_condition(lambda: self._jobs.get(each[:2]) is not joining)
            for child in (child for child in children if child and not child.done()):
                with suppress(FailureError):  # it has just ended
                    await child.signal("offer", Sent.of(job.cancel))


def workflow_for(machine: Machine, lease: timedelta) -> type:
    # Temporal wants the `run` method to be of a class with the same name and module.
    fields = {"machine": machine, "lease": lease, "__module__": __name__}
    subclass = type(MachineWorkflow.__name__, (MachineWorkflow,), fields)
    return workflow.defn(name=machine.name, sandboxed=False)(subclass)  # a table is pure, and the explorer's to check


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise to_temporal(error if isinstance(error, Failure) else crashed(error)) from None
