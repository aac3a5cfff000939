"""A project for asyncio: the same methods as `Project`, each run on a thread so that the loop never waits."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import update_wrapper
from threading import Event
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from statemachines.journal.asynchronous import Opening
from statemachines.services.batches import Batches
from statemachines.services.cancellation import CANCELLED
from statemachines.services.checks import Checks
from statemachines.services.cycles import Cycles
from statemachines.services.dispatches import Dispatches
from statemachines.services.machines import Machines
from statemachines.services.project import Project
from statemachines.services.tasks import Tasks

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")

THREADS = 256
"""A thread mostly waits for a check or the disk, and is made only when all the others are busy."""


class Mirror(Generic[S]):
    def __init__(self, service: S, threads: ThreadPoolExecutor) -> None:
        self._service, self._threads = service, threads


def awaited(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[Mirror[S], P], Coroutine[Any, Any, R]]:
    async def call(self: Mirror[S], /, *args: P.args, **kwargs: P.kwargs) -> R:
        cancelled, context = Event(), copy_context()
        context.run(CANCELLED.set, cancelled)
        try:
            return await asyncio.wrap_future(
                self._threads.submit(context.run, lambda: method(self._service, *args, **kwargs))
            )
        except asyncio.CancelledError:
            cancelled.set()
            raise

    update_wrapper(call, method)
    return call


class AsyncTasks(Mirror[Tasks]):
    accept = awaited(Tasks.accept)
    acceptance_status = awaited(Tasks.acceptance_status)
    adopt_settings = awaited(Tasks.adopt_settings)
    advance = awaited(Tasks.advance)
    bind = awaited(Tasks.bind)
    bound_to = awaited(Tasks.bound_to)
    cancel = awaited(Tasks.cancel)
    check = awaited(Tasks.check)
    checkpoint = awaited(Tasks.checkpoint)
    close = awaited(Tasks.close)
    design_compare = awaited(Tasks.design_compare)
    diff = awaited(Tasks.diff)
    dispatch_prompt = awaited(Tasks.dispatch_prompt)
    dispatch_reconcile = awaited(Tasks.dispatch_reconcile)
    dispatch_status = awaited(Tasks.dispatch_status)
    export_external = awaited(Tasks.export_external)
    extend_dispatch = awaited(Tasks.extend_dispatch)
    extend_review = awaited(Tasks.extend_review)
    extend_to = awaited(Tasks.extend_to)
    import_external = awaited(Tasks.import_external)
    init = awaited(Tasks.init)
    inspect = awaited(Tasks.inspect)
    job_status = awaited(Tasks.job_status)
    job_wait = awaited(Tasks.job_wait)
    lift = awaited(Tasks.lift)
    list = awaited(Tasks.list)
    reclassify = awaited(Tasks.reclassify)
    record = awaited(Tasks.record)
    recover = awaited(Tasks.recover)
    ref = awaited(Tasks.ref)
    refresh_inputs = awaited(Tasks.refresh_inputs)
    report = awaited(Tasks.report)
    reserve = awaited(Tasks.reserve)
    resume = awaited(Tasks.resume)
    scene = awaited(Tasks.scene)
    skip_baseline = awaited(Tasks.skip_baseline)
    start = awaited(Tasks.start)
    telemetry = awaited(Tasks.telemetry)
    tolerate = awaited(Tasks.tolerate)
    unbind = awaited(Tasks.unbind)
    usual_request = awaited(Tasks.usual_request)
    verify = awaited(Tasks.verify)
    waive_merge = awaited(Tasks.waive_merge)


class AsyncDispatches(Mirror[Dispatches]):
    cancel = awaited(Dispatches.cancel)
    claim = awaited(Dispatches.claim)
    complete = awaited(Dispatches.complete)
    fail = awaited(Dispatches.fail)
    identify = awaited(Dispatches.identify)
    measure = awaited(Dispatches.measure)
    reject = awaited(Dispatches.reject)
    show = awaited(Dispatches.show)


class AsyncChecks(Mirror[Checks]):
    add = awaited(Checks.add)
    detect = awaited(Checks.detect)
    list = awaited(Checks.list)
    remove = awaited(Checks.remove)
    run = awaited(Checks.run)


class AsyncBatches(Mirror[Batches]):
    accept = awaited(Batches.accept)
    lose = awaited(Batches.lose)
    ready = awaited(Batches.ready)
    receive = awaited(Batches.receive)
    recover = awaited(Batches.recover)
    seal = awaited(Batches.seal)
    show = awaited(Batches.show)
    start = awaited(Batches.start)
    supersede = awaited(Batches.supersede)


class AsyncCycles(Mirror[Cycles]):
    ask = awaited(Cycles.ask)
    checkpoint = awaited(Cycles.checkpoint)
    choose = awaited(Cycles.choose)
    close = awaited(Cycles.close)
    create_failed = awaited(Cycles.create_failed)
    create_role = awaited(Cycles.create_role)
    created = awaited(Cycles.created)
    current = awaited(Cycles.current)
    decide = awaited(Cycles.decide)
    delivery = awaited(Cycles.delivery)
    finish = awaited(Cycles.finish)
    ids = awaited(Cycles.ids)
    judge = awaited(Cycles.judge)
    lose = awaited(Cycles.lose)
    push = awaited(Cycles.push)
    read = awaited(Cycles.read)
    ready = awaited(Cycles.ready)
    reconcile = awaited(Cycles.reconcile)
    recover = awaited(Cycles.recover)
    resend = awaited(Cycles.resend)
    resume = awaited(Cycles.resume)
    retire = awaited(Cycles.retire)
    route = awaited(Cycles.route)
    send = awaited(Cycles.send)
    start = awaited(Cycles.start)
    status = awaited(Cycles.status)
    stop = awaited(Cycles.stop)
    supersede = awaited(Cycles.supersede)
    tidy = awaited(Cycles.tidy)


class AsyncMachines(Mirror[Machines]):
    new = awaited(Machines.new)
    send = awaited(Machines.send)
    show = awaited(Machines.show)


class AsyncProject:
    """`Project`, awaited. A cancelled call returns at once, and its command happens wholly or not at all."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._threads = ThreadPoolExecutor(THREADS, "project")
        self.tasks = AsyncTasks(project.tasks, self._threads)
        self.dispatches = AsyncDispatches(project.dispatches, self._threads)
        self.checks = AsyncChecks(project.checks, self._threads)
        self.batches = AsyncBatches(project.batches, self._threads)
        self.cycles = AsyncCycles(project.cycles, self._threads)
        self.machines = AsyncMachines(project.machines, self._threads)

    @classmethod
    def open(cls, path: str | os.PathLike[str] = ".") -> Opening[Self]:
        """Like `Project.open`. Await the result, or use it in `async with`."""
        return Opening(lambda: cls(Project.open(path)))

    async def close(self) -> None:
        """Waits for the commands that are under way."""
        await asyncio.to_thread(self._threads.shutdown)
        await asyncio.to_thread(self._project.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
