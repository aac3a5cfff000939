"""Calls handlers, away from the thread that uses the journal: plain ones on threads, and async ones on a loop."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from queue import Empty, SimpleQueue
from threading import Lock, Semaphore, Thread
from typing import Any, NamedTuple

from statemachines.journal.rows import AgendaRow
from statemachines.kernel.handlers import Handler
from statemachines.runtime.tracing import Tracer

_IDLE_SECONDS = 10


class Call:
    """One attempt at an effect, from its claim until its handler has returned."""

    def __init__(self, row: AgendaRow, effect: object, handler: Handler) -> None:
        self.row, self.effect, self.handler = row, effect, handler
        self.deadline: float | None = None
        self.future: Future[Any] | None = None

    def give_up(self) -> bool:
        """Whether that has stopped it. An async handler is cancelled, but nothing can stop a plain one."""
        if self.future:
            self.future.cancel()
        return self.future is not None


class Ending(NamedTuple):
    call: Call
    result: object = None
    error: BaseException | None = None


class Caller:
    def __init__(self, ended: Callable[[Ending], object], tracer: Tracer) -> None:
        self.application_loop: asyncio.AbstractEventLoop | None = None
        self._ended, self._tracer = ended, tracer
        self._work: SimpleQueue[Call | None] = SimpleQueue()
        self._idle = Semaphore(0)
        self._own_loop: asyncio.AbstractEventLoop | None = None
        self._starting = Lock()

    def start(self, call: Call) -> None:
        if call.handler.timeout:
            call.deadline = time.monotonic() + call.handler.timeout.total_seconds()
        function = call.handler.function
        if iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__):
            self._on_the_loop(call, partial(function, call.effect, call.row.key))
            return
        # Not a `ThreadPoolExecutor`, whose threads would keep the process alive for a handler that hangs.
        if not self._idle.acquire(blocking=False):
            Thread(target=self._serve, name="statemachines-handler", daemon=True).start()
        self._work.put(call)

    def _serve(self) -> None:
        while True:
            try:
                call = self._work.get(timeout=_IDLE_SECONDS)
            except Empty:
                if self._idle.acquire(blocking=False):
                    return
                continue
            if call is None:
                return
            ending = self._call(call)
            self._idle.release()
            if isawaitable(ending.result):
                self._on_the_loop(call, partial(_given, ending.result))
            else:
                self._ended(ending)

    def _call(self, call: Call) -> Ending:
        try:
            with self._tracer.span(call.row):
                return Ending(call, call.handler.function(call.effect, call.row.key))
        except BaseException as error:
            return Ending(call, error=error)

    def _on_the_loop(self, call: Call, begin: Callable[[], Any]) -> None:
        async def attempt() -> None:
            try:
                with self._tracer.span(call.row):
                    ending = Ending(call, await begin())
            except BaseException as error:
                ending = Ending(call, error=error)
            self._ended(ending)

        call.future = asyncio.run_coroutine_threadsafe(attempt(), self.application_loop or self._loop())

    def _loop(self) -> asyncio.AbstractEventLoop:
        """One for the worker's life, since a handler's clients may be tied to it."""
        with self._starting:
            if self._own_loop is None:
                self._own_loop = loop = asyncio.new_event_loop()
                Thread(target=_run_and_close, args=[loop], name="statemachines-loop", daemon=True).start()
            return self._own_loop

    def rest(self) -> None:
        """End the threads that are idle."""
        while self._idle.acquire(blocking=False):
            self._work.put(None)

    def close(self) -> None:
        self.rest()
        if self._own_loop:
            self._own_loop.call_soon_threadsafe(self._own_loop.stop)


def _given(awaitable: Awaitable[object]) -> Awaitable[object]:
    return awaitable


def _run_and_close(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    if cancelled := asyncio.all_tasks(loop):  # so that their `finally` blocks run
        loop.run_until_complete(asyncio.wait(cancelled, timeout=_IDLE_SECONDS))
    loop.close()
