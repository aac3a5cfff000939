"""The durable home of machines' instances and of their history."""

import builtins
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar

from statemachines.deferring import deferred
from statemachines.journal.clocks import Clock, moment_of, ticks_of
from statemachines.journal.faults import Closed, Deadlock
from statemachines.journal.rows import Entry
from statemachines.journal.sqlite import SqliteStore
from statemachines.journal.store import Mode, Store
from statemachines.journal.transaction import Transaction, View
from statemachines.kernel.ledger import not_found
from statemachines.kernel.lifecycle import Instance, Lifecycle

if TYPE_CHECKING:
    from statemachines.journal import audit, backups, pending, postgres, throwaway, transfer
    from statemachines.journal.pending import Pending
else:
    globals().update(deferred(__package__, "audit backups pending postgres throwaway transfer"))

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")
T = TypeVar("T")

TIMEOUT = 60.0
POLL_SECONDS = 0.05
PAGE = 500


# By context as well as by thread, so that coroutines and pooled threads never join each other's transactions.
_BEGUN_HERE: ContextVar[tuple[Transaction, ...]] = ContextVar("transactions", default=())


class Journal:
    """Threads can share one. Called inside a thread's own open transaction, its methods join that transaction."""

    def __init__(self, store: Store, clock: Clock | None = None) -> None:
        self.store = store
        self.ticks = ticks_of(clock)
        self._threads: dict[Transaction, int] = {}

    @classmethod
    def open(
        cls,
        location: str | os.PathLike[str],
        *,
        create: bool = True,
        timeout: float = TIMEOUT,
        clock: Clock | None = None,
    ) -> Self:
        """Open a SQLite file, a postgresql:// URL, or ":memory:" for a journal that is thrown away on closing.

        `timeout` is how many seconds a writer waits for another's transaction. `clock` stands in for the system's.
        """
        journal = cls(store := _store_at(location, timeout), clock)
        if create:
            store.create()
        with store.connection("query"):
            return journal

    @staticmethod
    def restore(location: str | os.PathLike[str], file: IO[bytes]) -> "transfer.Transfer":
        """Make a journal at `location` from what `export` wrote, all or nothing. An empty one may be there."""
        with closing(_store_at(location, TIMEOUT)) as store:
            return transfer.restore(store, file, str(getattr(file, "name", "the file")))

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Journal {self.store.where}>"

    def create(self, machine: Lifecycle[S, D, E], id: str, data: D, key: str | None = None) -> Instance[S, D]:
        """Store a new instance in the initial state."""
        return self.atomically(lambda tx: tx.create(machine, id, data, key))

    def send(self, machine: Lifecycle[S, D, E], id: str, event: E, key: str | None = None) -> Instance[S, D]:
        """The next value, once it is durable. A used `key` gives its first result again, marked `repeated`."""
        return self.atomically(lambda tx: tx.send(machine, id, event, key))

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commits when the block ends, unless it raises. Inside another, it undoes only its own changes."""
        if outer := self._outer():
            with outer.savepoint():
                yield outer
            return
        transaction = self._begin()
        try:
            yield transaction
            transaction.write_out()
        finally:
            self._end(transaction)

    def atomically(self, command: Callable[[Transaction], T]) -> T:
        """Run `command` in one transaction, and again if PostgreSQL undid that to end a deadlock."""
        if self._threads and (outer := self._outer()):
            with outer.savepoint():
                return command(outer)
        while True:
            transaction = self._begin()  # not `with`, which would add a tenth to the CPU time of a send
            try:
                result = command(transaction)
                transaction.write_out()
                return result
            except Deadlock:
                continue
            finally:
                self._end(transaction)

    def in_transaction(self) -> bool:
        """Whether a call made here would join a transaction that is open."""
        return self._outer() is not None

    def reading(self) -> AbstractContextManager[View]:
        """The journal as it is at the first read, whatever commits meanwhile. It makes no writer wait."""
        return self._view("read")

    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        with self._view("query") as view:
            return view.find(machine, id)

    def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]:
        with self._view("query") as view:
            return view.get(machine, id)

    def list(
        self,
        machine: Lifecycle[S, D, E],
        state: S | None = None,
        *,
        entered_before: datetime | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> dict[str, Instance[S, D]]:
        """Every instance, or those in `state`, in the order of their ids. Not those that a newer version wrote.

        `entered_before` keeps those that have been in their state since before then. For the next page of at most
        `limit`, give the last id as `after`.
        """
        with self.reading() as view:
            return view.list(machine, state, entered_before=entered_before, after=after, limit=limit)

    def ids(
        self,
        machine: Lifecycle[S, D, E],
        state: S | None = None,
        *,
        entered_before: datetime | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> builtins.list[str]:
        """The ids alone, without the cost of reading the data. A newer version's go by their stored state's name."""
        with self.reading() as view:
            return view.ids(machine, state, entered_before=entered_before, after=after, limit=limit)

    def history(self, machine: Lifecycle[S, D, E] | str, id: str, last: int | None = None) -> builtins.list[Entry]:
        """An instance's committed events, oldest first: all, or the `last` few. A machine's name will do."""
        with self.reading() as view:
            return view.history(machine, id, last)

    def pending(
        self,
        machine: Lifecycle[S, D, E] | str | None = None,
        id: str | None = None,
        *,
        stuck: bool = False,
        limit: int | None = None,
    ) -> "builtins.list[Pending]":
        """The committed timers, effects and children that are not finished: all, or those that are `stuck`."""
        with self.store.connection("query") as connection:
            return pending.select(
                connection, machine.name if isinstance(machine, Lifecycle) else machine, id, stuck, limit
            )

    def retry(self, machine: Lifecycle[S, D, E] | str, id: str) -> "builtins.list[Pending]":
        """Make an instance's stuck work due now. An effect keeps its key, and has all its attempts again."""
        name = machine if isinstance(machine, str) else machine.name

        def command(tx: Transaction) -> "builtins.list[Pending]":
            if (stored := tx.row(name, id)) is None:
                raise not_found(name, id)
            return [*pending.retry(tx.agenda, stored, self.ticks())]

        return self.atomically(command)

    def now(self) -> datetime:
        """The time by its clock."""
        return moment_of(self.ticks())

    def machines(self) -> builtins.list[str]:
        """The names of the machines that have instances here."""
        with self.store.connection("read") as connection:
            return connection.machines()

    def tips(self, machine: str) -> builtins.list[tuple[str, str, int]]:
        """Each instance's id, stored state's name and last seq, for a reader that has no definition."""
        with self.store.connection("query") as connection:
            return [*connection.tips(machine)]

    def head(self) -> int:
        """The seq of the last event; 0 if there is none."""
        with self.store.connection("query") as connection:
            return connection.head()

    def entries(self, after: int = 0, limit: int | None = None) -> builtins.list[Entry]:
        """The events so far whose seq is above `after`, in order."""
        with self.store.connection("query") as connection:
            return [Entry.of(row) for row in connection.events(after, limit)]

    def latest(self, count: int, machine: str | None = None, id: str | None = None) -> builtins.list[Entry]:
        """The last `count` events, oldest first: of all, or of those with this machine's name or this id."""
        with self.store.connection("read") as connection:
            return [Entry.of(row) for row in connection.latest(count, machine, id)]

    def watch(self, after: int = 0) -> Iterator[Entry]:
        """Each event above `after`, once and in order, from any process, until this journal is closed."""
        while not self.store.closed:
            if entries := self.entries_while_open(after):
                yield from entries
                after = entries[-1].seq
            else:
                time.sleep(POLL_SECONDS)

    def entries_while_open(self, after: int) -> builtins.list[Entry]:
        """A watcher's next page, which is empty if another thread has just closed the journal."""
        try:
            return self.entries(after, PAGE)
        except Closed:
            return []

    def verify(self, machines: Iterable[Lifecycle[Any, Any, Any]] = ()) -> "audit.Audit":
        """Check every chain and every stored state, and replay the instances of `machines`."""
        with self.store.connection("read") as connection:
            return audit.verify(connection, machines)

    def export(self, file: IO[bytes] | str | os.PathLike[str]) -> "transfer.Transfer":
        """Write the whole journal, as it is at one moment, for `restore`.

        At a path, it replaces only an earlier export that holds nothing which the new one lacks.
        """
        if isinstance(file, str | os.PathLike):
            return backups.back_up(self.store, file)
        return transfer.export(self.store, file)

    def _outer(self) -> Transaction | None:
        for transaction in _BEGUN_HERE.get():
            if self._threads.get(transaction) == threading.get_ident():
                return transaction
        return None

    def _begin(self) -> Transaction:
        transaction = Transaction(self.store.begin("write"), self.ticks)
        self._threads[transaction] = threading.get_ident()
        _BEGUN_HERE.set((*_BEGUN_HERE.get(), transaction))
        return transaction

    def _end(self, transaction: Transaction) -> None:
        del self._threads[transaction]
        begun = _BEGUN_HERE.get()
        _BEGUN_HERE.set(() if begun == (transaction,) else tuple(each for each in begun if each is not transaction))
        self.store.end(transaction.end(), "write")
        if transaction.queued_work:
            for wake in [*self.store.listeners]:
                wake()

    @contextmanager
    def _view(self, mode: Mode) -> Iterator[View]:
        if outer := self._outer():
            yield outer
            return
        with self.store.connection(mode) as connection:
            view = View(connection)
            try:
                yield view
            finally:
                view.end()


def _store_at(location: str | os.PathLike[str], timeout: float) -> Store:
    """The store that a path or a URL names. Nothing is opened yet."""
    text = os.fspath(location)
    if "://" in text or "password=" in text or text.startswith(("postgres:", "postgresql:")):
        return postgres.PostgresStore(text, timeout)
    return throwaway.ThrowAwayStore(timeout) if text == ":memory:" else SqliteStore(text, timeout)
