"""A Temporal worker for machines and their handlers."""

import asyncio
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import timedelta
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from statemachines import GaveUp, Handler, InvalidInput
from statemachines.adapter.documents import loads
from statemachines.adapter.workflows import Effect, Handlers, by_name, decode, described, family, schedule_of
from statemachines_temporal.wire import Machine, Reply, Request, Sent
from statemachines_temporal.workflow import workflow_for


def temporal_worker(
    client: Client,
    machines: Iterable[Machine],
    handlers: Handlers | None = None,
    *,
    task_queue: str,
    lease: timedelta = timedelta(seconds=30),
    **options: Any,
) -> Worker:
    """Return a Temporal `Worker` that runs `machines` as workflows, and their `handlers` as activities.

    `lease` is the activities' heartbeat timeout. Any other `options` are passed to Temporal's `Worker`.
    """
    served = family(machines)
    named = by_name(handlers or {}, served.values())
    activities = [_activity(served, kind, handler, lease) for kind, handler in named.values()]
    workflows = [workflow_for(machine, lease) for machine in served.values()]
    options = {"graceful_shutdown_timeout": timedelta(seconds=30), **options}
    return Worker(client, task_queue=task_queue, workflows=workflows, activities=activities, **options)


def _activity(machines: Mapping[str, Machine], kind: type, handler: Handler, lease: timedelta) -> Any:
    room = asyncio.Semaphore(handler.concurrency or sys.maxsize)
    threads = ThreadPoolExecutor(sys.maxsize)  # in the loop's own small pool, a call would spend its timeout waiting
    calls: set[asyncio.Task[Any]] = set()

    async def attempt(sent: Sent) -> tuple[object, BaseException | None]:
        await room.acquire()
        thread: asyncio.Future[object] | None = None
        try:
            if activity.is_cancelled():  # its state was left while it waited for its turn
                return None, asyncio.CancelledError()
            call = partial(handler.function, decode(kind, loads(sent.body)), str(sent.key))
            if not iscoroutinefunction(handler.function):
                thread = asyncio.wrap_future(threads.submit(copy_context().run, call))
            async with asyncio.timeout(handler.timeout.total_seconds() if handler.timeout else None):
                result = await asyncio.shield(thread) if thread else call()
                return await result if isawaitable(result) else result, None
        except BaseException as error:
            return None, error
        finally:
            if thread:  # nothing can stop it, so it keeps its place until it returns
                thread.add_done_callback(lambda _: room.release())
            else:
                room.release()

    @activity.defn(name=kind.__name__)
    async def perform(request: Request) -> Reply:
        # A task of its own, which goes on if the activity is cancelled: nobody stops a charge halfway.
        calls.add(call := asyncio.create_task(attempt(request.effect)))
        call.add_done_callback(calls.discard)
        while not (await asyncio.wait([call], timeout=lease.total_seconds() / 3))[0]:
            activity.heartbeat()
        result, error = call.result()
        if error is not None:
            raise _failure(schedule_of(machines[request.machine]).of(request.state)[request.slot], error) from error
        try:
            return Reply(None if result is None else Sent.of(result))
        except InvalidInput as refusal:
            return Reply(problem=str(refusal))

    return perform


def _failure(job: object, error: BaseException) -> ApplicationError:
    assert isinstance(job, Effect)
    attempts = activity.info().attempt
    if (pause := job.retry.pause(attempts, error)) is None:
        return ApplicationError(described(error), attempts, type=GaveUp.__name__, non_retryable=True)
    return ApplicationError(described(error), next_retry_delay=max(pause, timedelta(milliseconds=1)))
