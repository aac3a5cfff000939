"""The durable home of machines' instances and of their history."""

import builtins
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

from statemachines.journal.faults import Deadlock
from statemachines.journal.rows import Entry
from statemachines.journal.store import Mode, Store, store_at
from statemachines.journal.transaction import Transaction, View
from statemachines.kernel.lifecycle import Instance, Lifecycle

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")
T = TypeVar("T")

TIMEOUT = 60.0
POLL_SECONDS = 0.05
PAGE = 500


class _Open(threading.local):
    transaction: Transaction | None = None


class Journal:
    """Threads can share one. Called inside a thread's own open transaction, its methods join that transaction."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._open = _Open()

    @classmethod
    def open(cls, location: str | os.PathLike[str], *, create: bool = True, timeout: float = TIMEOUT) -> Self:
        """Open a SQLite file, a postgresql:// URL, or ":memory:" for a journal that is thrown away on closing.

        `timeout` is how many seconds a writer waits for another's transaction.
        """
        store = store_at(location, timeout)
        if create:
            store.create()
        with store.session("query"):
            return cls(store)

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
        """The next value, once it is durable. A repeat with the same `key` only gives the first result again."""
        return self.atomically(lambda tx: tx.send(machine, id, event, key))

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commits when the block ends, unless it raises. Inside another, it undoes only its own changes."""
        if outer := self._open.transaction:
            with outer.savepoint():
                yield outer
            return
        with self.store.session("write") as session:
            self._open.transaction = transaction = Transaction(session)
            try:
                yield transaction
                transaction.commit()
            finally:
                self._open.transaction = None
                transaction.end()

    def atomically(self, command: Callable[[Transaction], T]) -> T:
        """Run `command` in one transaction, and again if PostgreSQL undid that to end a deadlock."""
        while True:
            try:
                with self.transaction() as transaction:
                    return command(transaction)
            except Deadlock:
                if self._open.transaction:
                    raise

    @contextmanager
    def reading(self, mode: Mode = "read") -> Iterator[View]:
        """The journal as it is at the first read, whatever commits meanwhile. It makes no writer wait."""
        if self._open.transaction:
            yield self._open.transaction
            return
        with self.store.session(mode) as session:
            view = View(session)
            try:
                yield view
            finally:
                view.end()

    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        with self.reading("query") as view:
            return view.find(machine, id)

    def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]:
        with self.reading("query") as view:
            return view.get(machine, id)

    def list(self, machine: Lifecycle[S, D, E], state: S | None = None) -> dict[str, Instance[S, D]]:
        """Every instance, or those in `state`, in the order of their ids."""
        with self.reading() as view:
            return view.list(machine, state)

    def ids(self, machine: Lifecycle[S, D, E], state: S | None = None) -> builtins.list[str]:
        """The keys of `list`, without the cost of reading the data."""
        with self.reading() as view:
            return view.ids(machine, state)

    def history(self, machine: Lifecycle[S, D, E] | str, id: str, last: int | None = None) -> builtins.list[Entry]:
        """An instance's committed events, oldest first: all, or the `last` few. A machine's name will do."""
        with self.reading() as view:
            return view.history(machine, id, last)

    def machines(self) -> builtins.list[str]:
        """The names of the machines that have instances here."""
        with self.store.session("read") as session:
            return session.machines()

    def head(self) -> int:
        """The seq of the last event; 0 if there is none."""
        with self.store.session("query") as session:
            return session.head()

    def entries(self, after: int = 0, limit: int | None = None) -> builtins.list[Entry]:
        """The events so far whose seq is above `after`, in order."""
        with self.store.session("query") as session:
            return [Entry.of(row) for row in session.events(after, limit)]

    def watch(self, after: int = 0) -> Iterator[Entry]:
        """Each event above `after`, once and in order, from any process, until this journal is closed."""
        while not self.store.closed:
            if entries := self.entries(after, PAGE):
                yield from entries
                after = entries[-1].seq
            else:
                time.sleep(POLL_SECONDS)
