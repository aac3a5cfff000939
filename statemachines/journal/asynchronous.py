"""A journal for asyncio. The work happens on threads, so the loop never waits for a lock, a disk or a guard."""

import asyncio
import builtins
import os
from collections.abc import AsyncIterator, Callable, Generator, Hashable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

from statemachines.journal import faults
from statemachines.journal.clocks import Clock
from statemachines.journal.grouping import GroupCommit
from statemachines.journal.journal import POLL_SECONDS, TIMEOUT, Journal
from statemachines.journal.rows import Entry
from statemachines.journal.transaction import Transaction, View
from statemachines.kernel.lifecycle import Instance, Lifecycle

if TYPE_CHECKING:
    from statemachines.journal.audit import Audit
    from statemachines.journal.pending import Pending
    from statemachines.journal.transfer import Transfer

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")
T = TypeVar("T")

THREADS = 16


class _Closable(Protocol):
    async def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class AsyncView:
    """`View`, awaited."""

    def __init__(self, view: View | Journal, thread: Executor) -> None:
        self._view, self._thread = view, thread

    async def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        """The same as `Journal.find`, as a coroutine."""
        return await self._run(lambda: self._view.find(machine, id))

    async def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]:
        """The same as `Journal.get`, as a coroutine."""
        return await self._run(lambda: self._view.get(machine, id))

    async def list(
        self,
        machine: Lifecycle[S, D, E],
        state: S | None = None,
        *,
        entered_before: datetime | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> dict[str, Instance[S, D]]:
        """The same as `Journal.list`, as a coroutine."""
        return await self._run(
            lambda: self._view.list(machine, state, entered_before=entered_before, after=after, limit=limit)
        )

    async def ids(
        self,
        machine: Lifecycle[S, D, E],
        state: S | None = None,
        *,
        entered_before: datetime | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> builtins.list[str]:
        """The same as `Journal.ids`, as a coroutine."""
        return await self._run(
            lambda: self._view.ids(machine, state, entered_before=entered_before, after=after, limit=limit)
        )

    async def history(
        self, machine: Lifecycle[S, D, E] | str, id: str, last: int | None = None
    ) -> builtins.list[Entry]:
        """The same as `Journal.history`, as a coroutine."""
        return await self._run(lambda: self._view.history(machine, id, last))

    def _run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(call))


class AsyncTransaction(AsyncView):
    """`Transaction`, awaited."""

    _view: Transaction

    async def create(self, machine: Lifecycle[S, D, E], id: str, data: D, key: str | None = None) -> Instance[S, D]:
        return await self._run(lambda: self._view.create(machine, id, data, key))

    async def send(self, machine: Lifecycle[S, D, E], id: str, event: E, key: str | None = None) -> Instance[S, D]:
        return await self._run(lambda: self._view.send(machine, id, event, key))


class AsyncJournal(AsyncView):
    """A `Journal` for asyncio. It has the same methods as coroutines, and serves the tasks of one event loop.

    Use `async with` for `transaction` and `reading`, and `async for` for `watch`. Called inside a task's own open
    transaction, its methods join that transaction. Another task's calls never do.

    A cancelled write has happened completely or not at all. Repeat it with its key to be sure that it has happened
    once.
    """

    _view: Journal

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal, ThreadPoolExecutor(THREADS, "journal-read"))
        self.blocking = journal
        """The same journal, for code that is not async."""
        self._writers = ThreadPoolExecutor(THREADS, "journal-write")  # apart, so that waiting writers hold up no read
        self._group = GroupCommit(journal, self._writers) if journal.store.one_writer else None
        self._room = asyncio.Semaphore(THREADS)
        self._open: dict[asyncio.Task[Any] | None, Executor] = {}

    @classmethod
    def open(
        cls,
        location: str | os.PathLike[str],
        *,
        create: bool = True,
        timeout: float = TIMEOUT,
        clock: Clock | None = None,
    ) -> "Opening[Self]":
        """Like `Journal.open`. Await the result, or use it in `async with`."""
        return Opening(lambda: cls(Journal.open(location, create=create, timeout=timeout, clock=clock)))

    @staticmethod
    async def restore(location: str | os.PathLike[str], file: IO[bytes]) -> "Transfer":
        return await asyncio.to_thread(Journal.restore, location, file)

    async def close(self) -> None:
        """Wait for the writes that are under way, and then close the journal."""
        if self._group:
            await self._group.drained()
        await asyncio.to_thread(self._shut_down)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def create(self, machine: Lifecycle[S, D, E], id: str, data: D, key: str | None = None) -> Instance[S, D]:
        """The same as `Journal.create`, as a coroutine."""
        return await self.atomically(lambda tx: tx.create(machine, id, data, key))

    async def send(self, machine: Lifecycle[S, D, E], id: str, event: E, key: str | None = None) -> Instance[S, D]:
        """The same as `Journal.send`, as a coroutine."""
        return await self.atomically(lambda tx: tx.send(machine, id, event, key))

    async def atomically(self, command: Callable[[Transaction], T]) -> T:
        """Call an ordinary function with a `Transaction`, commit, and return its result once that is on disk."""
        own = self._own_thread()
        if self._group and not own:
            return await self._group.run(command)
        return await asyncio.wrap_future((own or self._writers).submit(self._view.atomically, command))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncTransaction]:
        """Group writes into one commit with `async with`. If the block raises or is cancelled, nothing is stored."""
        if own := self._own_thread():
            async with _entered(self._view.transaction(), own) as transaction:
                yield AsyncTransaction(transaction, own)
            return
        task = asyncio.current_task()
        async with self._admitted(), _one_thread() as thread, _entered(self._view.transaction(), thread) as transaction:
            self._open[task] = thread
            try:
                yield AsyncTransaction(transaction, thread)
            finally:
                del self._open[task]

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[AsyncView]:
        if self._own_thread():
            yield self
            return
        async with _one_thread() as thread, _entered(self._view.reading(), thread) as view:
            yield AsyncView(view, thread)

    async def pending(
        self,
        machine: Lifecycle[S, D, E] | str | None = None,
        id: str | None = None,
        *,
        stuck: bool = False,
        limit: int | None = None,
    ) -> "builtins.list[Pending]":
        return await self._run(lambda: self._view.pending(machine, id, stuck=stuck, limit=limit))

    async def retry(self, machine: Lifecycle[S, D, E] | str, id: str) -> "builtins.list[Pending]":
        return await asyncio.wrap_future((self._own_thread() or self._writers).submit(self._view.retry, machine, id))

    async def now(self) -> datetime:
        return self._view.now()

    async def in_transaction(self) -> bool:
        return self._own_thread() is not None

    async def machines(self) -> builtins.list[str]:
        return await self._run(self._view.machines)

    async def tips(self, machine: str) -> builtins.list[tuple[str, str, int]]:
        return await self._run(lambda: self._view.tips(machine))

    async def head(self) -> int:
        return await self._run(self._view.head)

    async def entries(self, after: int = 0, limit: int | None = None) -> builtins.list[Entry]:
        return await self._run(lambda: self._view.entries(after, limit))

    async def latest(self, count: int, machine: str | None = None, id: str | None = None) -> builtins.list[Entry]:
        return await self._run(lambda: self._view.latest(count, machine, id))

    async def watch(self, after: int = 0) -> AsyncIterator[Entry]:
        """The same as `Journal.watch`, for `async for`."""
        while not self._view.store.closed:
            for entry in (entries := await asyncio.to_thread(self._view.entries_while_open, after)):
                yield entry
                after = entry.seq
            if not entries:
                await asyncio.sleep(POLL_SECONDS)

    async def verify(self, machines: Iterable[Lifecycle[Any, Any, Any]] = ()) -> "Audit":
        return await self._run(lambda: self._view.verify(machines))

    async def export(self, file: IO[bytes] | str | os.PathLike[str]) -> "Transfer":
        return await self._run(lambda: self._view.export(file))

    @asynccontextmanager
    async def _admitted(self) -> AsyncIterator[None]:
        """Each open transaction has a thread, so only so many are open at once."""
        try:
            async with asyncio.timeout(self._view.store.timeout):
                await self._room.acquire()
        except TimeoutError:
            raise faults.busy(self._view.store.where) from None
        try:
            yield
        finally:
            self._room.release()

    def _own_thread(self) -> Executor | None:
        return self._open.get(asyncio.current_task()) if self._open else None

    def _run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future((self._own_thread() or self._thread).submit(call))

    def _shut_down(self) -> None:
        self._writers.shutdown()
        self._thread.shutdown()
        self._view.close()


class Opening(Generic[C]):
    """Something that is opened on a thread: await it, or use it in `async with`."""

    def __init__(self, open: Callable[[], C]) -> None:
        self._open = open

    def __await__(self) -> Generator[Any, None, C]:
        return asyncio.to_thread(self._open).__await__()

    async def __aenter__(self) -> C:
        self._opened = await self
        return self._opened

    async def __aexit__(self, *_: object) -> None:
        await self._opened.close()


@asynccontextmanager
async def _one_thread() -> AsyncIterator[Executor]:
    """Runs calls in order, so a block's end always follows what was begun in it, even after a cancellation."""
    thread = ThreadPoolExecutor(1, "journal-block")
    try:
        yield thread
    finally:
        thread.shutdown(wait=False)


@asynccontextmanager
async def _entered(block: AbstractContextManager[T], thread: Executor) -> AsyncIterator[T]:
    """`with block`, on `thread`. An exception goes on its way at once, while the thread undoes the block."""
    stack = ExitStack()
    try:
        yield await asyncio.wrap_future(thread.submit(stack.enter_context, block))
    except BaseException:
        thread.submit(stack.__exit__, _Abandoned, _Abandoned(), None)
        raise
    await asyncio.shield(asyncio.wrap_future(thread.submit(stack.close)))


class _Abandoned(Exception):
    """Stands in for the caller's exception, which two threads must not share."""
