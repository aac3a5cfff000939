"""The worker: one thread that uses the journal, a shift at a time, while handlers run beside it."""

import asyncio
import logging
import time
import weakref
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Self

from statemachines.journal import queues
from statemachines.journal.agenda import Name
from statemachines.journal.asynchronous import AsyncJournal
from statemachines.journal.clocks import MICROSECOND
from statemachines.journal.faults import Closed
from statemachines.journal.journal import Journal
from statemachines.journal.queues import Queue
from statemachines.journal.transaction import Transaction
from statemachines.kernel.errors import Failure, InvalidInput, Unavailable
from statemachines.kernel.handlers import Handlers, by_name
from statemachines.kernel.schedule import Machine, family
from statemachines.kernel.timers import is_span, spelt
from statemachines.runtime.calls import Call, Caller, Ending
from statemachines.runtime.shift import BATCH, Room, Setup, Shift
from statemachines.runtime.tracing import Tracer

log = logging.getLogger("statemachines.worker")

_SWEEP_SECONDS = 10
_LOCKED_SECONDS = 0.01
_FAULT_SECONDS = 1


class Worker:
    """Runs the timers, effects and children of your machines. It is unrelated to the agents that work on a task.

    Call `run` or `drain`, or use `with worker:` to work in the background. With `async with worker:`, async handlers
    run on your own event loop. Any number of workers can share a journal.

    Args:
        journal: Where the instances are stored.
        machines: The machines to serve. The machines of their children are included.
        handlers: For each effect's class, a plain or async function of `(effect, key)`, or a `Handler`. It does the
            effect, and returns an event for the machine or None. It may run more than once, always with the same `key`,
            so pass that to the outside service as an idempotency key.
        lease: How long after a worker dies another may take over its effect.
        concurrency: The most handlers that run at once.
        grace: How long a worker that is stopped waits for its running handlers.
        trace_ids: Whether OpenTelemetry spans include the instance's id.

    Raises:
        DefinitionError: An effect has no handler, or a handler is malformed.
    """

    def __init__(
        self,
        journal: Journal | AsyncJournal,
        machines: Iterable[Machine],
        handlers: Handlers | None = None,
        *,
        lease: timedelta = timedelta(seconds=30),
        concurrency: int = 32,
        grace: timedelta = timedelta(seconds=30),
        trace_ids: bool = False,
    ) -> None:
        if problems := [*_problems(journal, lease, concurrency, grace)]:
            raise InvalidInput.of(*problems)
        self.journal = journal.blocking if isinstance(journal, AsyncJournal) else journal
        self.machines = family(machines)
        named, tracer = by_name(handlers or {}, self.machines.values()), Tracer(trace_ids)
        self._setup = Setup(self.machines, named, lease // MICROSECOND, concurrency, tracer)
        self._grace = grace.total_seconds()
        self._inbox: SimpleQueue[Ending | None] = SimpleQueue()  # safe to use in a signal's handler
        self._caller = Caller(self._inbox.put, tracer)
        self._calls: dict[Call, int | None] = {}  # those under way, with the end of each lease that we still hold
        self._overdue: set[Call] = set()  # timed out, and yet to return
        self._endings: list[Ending] = []  # yet to be recorded
        self._unreadable: set[Name] = set()
        self._heads: list[Queue] = []
        self._look_at = 0.0  # when they are next read
        self._stop_at: float | None = None
        self._busy = Lock()
        self._thread: Thread | None = None
        weakref.finalize(self, self._caller.close)

    def drain(self) -> None:
        """Do all the work that is due by the journal's clock, including what falls due meanwhile, and then return."""
        with self._alone():
            self._stop_at = None
            self._work(until_idle=True)

    def run(self) -> None:
        """Keep working until `stop` is called, Ctrl-C is pressed or the journal is closed.

        If the database fails, this waits for it to come back.
        """
        with self._alone(), self._listening(), suppress(Closed):
            while True:
                try:
                    return self._work(until_idle=False)
                except KeyboardInterrupt:
                    if self._stop_at is not None:
                        raise
                    self.stop()
                except Unavailable as fault:
                    log.error("The journal cannot be used, so the worker waits: %s", fault)
                    if self._stop_at is not None and (time.monotonic() > self._stop_at or not self._owes()):
                        return None
                    self._wait(_FAULT_SECONDS)

    def stop(self) -> None:
        """Start no new work, and make `run` return once the running handlers have. A signal handler may call this."""
        self._stop_at = self._stop_at or time.monotonic() + self._grace
        self.wake()

    def wake(self) -> None:
        """Make a running worker look for work now, as after you advance a `FakeClock`."""
        self._inbox.put(None)

    def __enter__(self) -> Self:
        """Run in the background until the block ends."""
        if self._thread or self._busy.locked():
            raise RuntimeError("this worker is at work already")
        self._thread = Thread(target=self.run, name="statemachines-worker", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if self._thread:
            self._thread.join()
        self._thread = self._stop_at = None

    async def __aenter__(self) -> Self:
        """The same, with async handlers on the caller's event loop."""
        self._caller.application_loop = asyncio.get_running_loop()
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)
        self._caller.application_loop = None

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        """Run the worker for as long as an ASGI application runs, as in `FastAPI(lifespan=worker.lifespan)`."""
        async with self:
            yield

    def _work(self, until_idle: bool) -> None:
        sweep, swept_at = self._strays(), time.monotonic()
        self._look()
        while self._stop_at is None or (self._owes() and time.monotonic() < self._stop_at):
            self._collect()
            tried, strays = self._due(), next(sweep, []) if self._stop_at is None else []
            changed = self._shift(tried, strays)
            # After the shift, so that no result waits for it. A chain of effects needs no look until it ends.
            if tried or strays or not self._calls or time.monotonic() > self._look_at:
                self._look()
            due = self._due()
            # A queue that has just yielded nothing is held by others, or is for them.
            if strays or (changed and (due or self._endings)) or any(queue not in tried for queue in due):
                continue
            if until_idle and not self._owes():
                return
            if time.monotonic() > swept_at + _SWEEP_SECONDS:
                sweep, swept_at = self._strays(), time.monotonic()
            elif self._stop_at is None or self._owes():
                self._wait(self._patience())

    def _shift(self, due: list[Queue], strays: list[Name]) -> bool:
        """Whether it changed anything."""
        renew_by = self.journal.ticks() + self._setup.lease * 2 // 3
        expiring = [call for call, end in self._calls.items() if end is not None and end < renew_by]
        if not (due or strays or expiring or self._endings):
            return False

        def command(tx: Transaction) -> Shift:
            shift = Shift(tx, self._setup)
            shift.record(self._endings[:BATCH])
            shift.renew(expiring)
            shift.adopt(strays)
            if self._stop_at is None:
                shift.work(due, self._room())
            return shift

        shift = self.journal.atomically(command)
        recorded = {ending.call for ending in shift.recorded}
        self._endings = [ending for ending in self._endings if ending.call not in recorded]
        self._calls.update({call: row.due if row else None for call, row in shift.leases.items()})
        for call in shift.claimed:
            self._calls[call] = call.row.due
            self._caller.start(call)
        for level, row, text, error in shift.notes:
            _log(level, row[:2], f"{row.name} {text}", error)
        for name, error in shift.unreadable.items():
            self._unreadable.add(name)
            _log(logging.ERROR, name, "cannot be given its timers and effects", error)
        return shift.changed_anything

    def _due(self) -> list[Queue]:
        now, heads = self.journal.ticks(), self._heads
        if self._stop_at is not None or not heads or heads[0].due > now:
            return []
        room = self._room()
        return [queue for queue in heads if queue.due <= now and room.in_queue(queue.name)]

    def _room(self) -> Room:
        return Room(self._setup, self._calls, self._overdue, [ending.call for ending in self._endings])

    def _owes(self) -> bool:
        return bool(self._calls or self._endings)

    def _look(self) -> None:
        self._look_at = time.monotonic() + self.journal.store.poll_seconds
        with self.journal.store.connection("query") as connection:
            self._heads = queues.heads(connection, [*self.machines])

    def _strays(self) -> Iterator[list[Name]]:
        """Pages of the instances that were last moved under another definition."""
        for machine in self.machines.values():
            page = [(-1 if machine.indexed else 1, "")]  # of a plain machine, only children have a plan
            while page:
                with self.journal.store.connection("query") as connection:
                    page = queues.strays(connection, machine, page[-1], BATCH)
                if names := [name for _, id in page if (name := (machine.name, id)) not in self._unreadable]:
                    yield names

    def _patience(self) -> float:
        """Seconds until there may be something to do."""
        now = self.journal.ticks()
        waits = [_LOCKED_SECONDS if self._endings else self._look_at - time.monotonic()]
        waits += ((queue.due - now) / 1e6 for queue in self._heads if queue.due > now)
        if self._calls:
            waits.append(self._setup.lease / 6e6)
            waits += (call.deadline - time.monotonic() for call in self._calls if call.deadline)
        return max(0.001, min(waits))

    def _wait(self, seconds: float) -> None:
        with suppress(Empty):
            self._receive(self._inbox.get(timeout=seconds))

    def _collect(self) -> None:
        while not self._inbox.empty():
            self._receive(self._inbox.get())
        for call in [call for call in self._calls if call.deadline and call.deadline < time.monotonic()]:
            assert call.handler.timeout
            self._receive(Ending(call, error=TimeoutError(f"it took more than {spelt(call.handler.timeout)}")))
            if not call.give_up():
                self._overdue.add(call)

    def _receive(self, ending: Ending | None) -> None:
        if ending is None:
            self._look_at = 0
        elif ending.call in self._calls:
            del self._calls[ending.call]
            self._endings.append(ending)
        else:
            self._overdue.discard(ending.call)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if self.journal.in_transaction():
            raise RuntimeError("a worker cannot work inside a transaction, which may yet be undone")
        if not self._busy.acquire(blocking=False):
            raise RuntimeError("this worker is at work already")
        self.journal.store.listeners.add(self.wake)
        try:
            yield
        finally:
            self.journal.store.listeners.discard(self.wake)
            for call in self._calls:
                call.give_up()
                log.warning("%s %r: %s is left to another worker", call.row.machine, call.row.id, call.row.name)
            self._calls.clear()
            self._stop_at = None
            self._busy.release()

    @contextmanager
    def _listening(self) -> Iterator[None]:
        store, over = self.journal.store, False

        def listen() -> None:
            while not (over or store.closed):
                with suppress(Unavailable):  # polling goes on meanwhile
                    store.listen(self.wake, lambda: over or store.closed)
                    return
                time.sleep(_FAULT_SECONDS)

        Thread(target=listen, name="statemachines-listener", daemon=True).start()
        try:
            yield
        finally:
            over = True
            self._caller.rest()


def _log(level: int, name: Name, text: str, error: BaseException | None) -> None:
    """A reason's message can quote an instance's data, so only its code is logged."""
    if isinstance(error, Failure):
        text, error = f"{text} ({', '.join(error.codes)})", None
    log.log(level, "%s %r: %s", *name, text, exc_info=error)


def _problems(journal: object, lease: timedelta, concurrency: int, grace: timedelta) -> Iterator[str]:
    if not isinstance(journal, Journal | AsyncJournal):
        yield f"journal: must be Journal.open(...) or await AsyncJournal.open(...), not a {type(journal).__name__}"
    if not is_span(lease) or not lease:
        yield f"lease: must be a timedelta above zero, not {lease!r}"
    if not isinstance(concurrency, int) or concurrency < 1:
        yield f"concurrency: must be a whole number above zero, not {concurrency!r}"
    if not is_span(grace):
        yield f"grace: must be a timedelta from zero up, not {grace!r}"
