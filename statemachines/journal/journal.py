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
from statemachines.journal.faults import Closed, Deadlock, NotBrief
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
    """A database that stores each instance's current state, and every event that led there.

    Make one with `Journal.open`. Each write is a transaction, and returns only once it is on disk. Threads can share a
    journal, but each process opens its own. Called inside a thread's own open `transaction`, its methods join that
    transaction.

    Any method raises `Unavailable` if the database cannot be used, as when the disk is full.
    """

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
        """Open a journal. Use it in a `with` block, or call `close` when you are done.

        Args:
            location: The path of a SQLite file, a `postgresql://` URL, or ":memory:" for a journal that is thrown away
                when it is closed.
            create: Whether to create the journal if it does not exist.
            timeout: How many seconds a write waits for another transaction before it fails (`journal-busy`).
            clock: A function that returns the time as an aware `datetime`, such as a `FakeClock`. By default, the
                system's clock is used.

        Raises:
            Unavailable: The journal is missing, damaged or unreachable, or was written by a newer release.
        """
        journal = cls(store := _store_at(location, timeout), clock)
        if create:
            store.create()
        with store.connection("query"):
            return journal

    @staticmethod
    def restore(location: str | os.PathLike[str], file: IO[bytes]) -> "transfer.Transfer":
        """Make a journal at `location` from a file that `export` wrote, and return how much was imported.

        There must be no journal there, or an empty one. If anything goes wrong, nothing is imported.
        """
        with closing(_store_at(location, TIMEOUT)) as store:
            return transfer.restore(store, file, str(getattr(file, "name", "the file")))

    def close(self) -> None:
        """Close the connections to the database. This also ends any `watch`."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Journal {self.store.where}>"

    def create(self, machine: Lifecycle[S, D, E], id: str, data: D, key: str | None = None) -> Instance[S, D]:
        """Store a new instance of `machine` in its initial state, and return it.

        Args:
            machine: The machine's definition.
            id: A name for the instance, unique within this machine.
            data: Its first data.
            key: A name for this request, which makes it safe to repeat, as for `send`.

        Raises:
            Refused: The id is taken (`already-exists`), or the key was used for something else (`key-conflict`).
        """
        return self._run(lambda tx: tx.create(machine, id, data, key), is_brief=True)

    def send(self, machine: Lifecycle[S, D, E], id: str, event: E, key: str | None = None) -> Instance[S, D]:
        """Send an event to a stored instance, and return the instance as it is afterwards.

        The machine's guards judge the event. If they allow it, the event and the new state are stored together, and
        this returns once they are on disk. A refused event changes nothing.

        Args:
            machine: The machine's definition.
            id: The instance's id, as it was given to `create`.
            event: An instance of one of the machine's event classes.
            key: A name for this request, unique in the whole journal, which makes it safe to retry. Sending the same
                event with the same key again does nothing, and returns the first result with `repeated` set. A refused
                event does not use up its key.

        Returns:
            An `Instance` with the new `state` and `data`.

        Raises:
            Refused: A guard objected, the state does not take this event (`wrong-state`), the id is unknown
                (`not-found`), or the key was used for something else (`key-conflict`).
            Unavailable: The database failed. If you cannot tell whether the event was stored, repeat it with its key.
        """
        return self._run(lambda tx: tx.send(machine, id, event, key), is_brief=True)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Group several writes into one commit, as in `with journal.transaction() as tx: tx.send(...)`.

        It commits when the block ends. If the block raises, nothing is stored. A transaction inside another undoes only
        its own changes. Other writers may have to wait for it, so keep slow work outside.
        """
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
        """Call `command` with a `Transaction`, commit, and return what it returned.

        Unlike a `with` block, it is run again if PostgreSQL rolls it back to end a deadlock.
        """
        return self._run(command)

    def in_transaction(self) -> bool:
        """Return whether this thread has a transaction open, which other calls would join."""
        return self._outer() is not None

    def reading(self) -> AbstractContextManager[View]:
        """Make several reads that agree with each other, as in `with journal.reading() as view: view.get(...)`.

        The view shows the journal as it was at the first read, whatever is committed meanwhile. No writer waits for it.
        """
        return self._view("read")

    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        """Return the instance with this id as it is now, or None if there is none."""
        with self._view("query") as view:
            return view.find(machine, id)

    def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]:
        """Return the instance with this id as it is now.

        Raises:
            Refused: There is no such instance (`not-found`).
        """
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
        """Return a machine's instances as a dict by id, in the order of their ids.

        Instances that a newer version of the machine has written are left out.

        Args:
            machine: The machine's definition.
            state: Only the instances in this state.
            entered_before: Only those that have been in their state since before this time.
            after: Only those after this id. To get the next page, pass the last id of the page before.
            limit: The most instances to return.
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
        """Like `list`, but return only the ids, which saves reading the data.

        It also includes instances that a newer version has written, going by the name of their stored state.
        """
        with self.reading() as view:
            return view.ids(machine, state, entered_before=entered_before, after=after, limit=limit)

    def history(self, machine: Lifecycle[S, D, E] | str, id: str, last: int | None = None) -> builtins.list[Entry]:
        """Return an instance's committed events as `Entry` values, oldest first: all of them, or only the `last` few.

        `machine` may be the definition or just its name. An unknown id is refused (`not-found`).
        """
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
        """Return the timers, effects and children that a `Worker` has not finished yet.

        Give `machine` or `id` to narrow the list. With `stuck`, it has only work that cannot go on until its cause is
        fixed, such as a result that the machine refuses.
        """
        with self.store.connection("query") as connection:
            return pending.select(
                connection, machine.name if isinstance(machine, Lifecycle) else machine, id, stuck, limit
            )

    def retry(self, machine: Lifecycle[S, D, E] | str, id: str) -> "builtins.list[Pending]":
        """Make an instance's stuck work due now, and return it. An effect keeps its key, and gets all its attempts
        again.

        Raises:
            Refused: There is no such instance (`not-found`), or nothing of it is stuck (`not-stuck`).
        """
        name = machine if isinstance(machine, str) else machine.name

        def command(tx: Transaction) -> "builtins.list[Pending]":
            if (stored := tx.row(name, id)) is None:
                raise not_found(name, id)
            return [*pending.retry(tx.agenda, stored, self.ticks())]

        return self.atomically(command)

    def now(self) -> datetime:
        """Return the time by the journal's clock."""
        return moment_of(self.ticks())

    def machines(self) -> builtins.list[str]:
        """Return the names of the machines that have instances here."""
        with self.store.connection("read") as connection:
            return connection.machines()

    def tips(self, machine: str) -> builtins.list[tuple[str, str, int]]:
        """Return each instance's id, state name and last `seq`, given only the machine's name."""
        with self.store.connection("query") as connection:
            return [*connection.tips(machine)]

    def head(self) -> int:
        """Return the `seq` (sequence number) of the journal's last event, or 0 if there is none."""
        with self.store.connection("query") as connection:
            return connection.head()

    def entries(self, after: int = 0, limit: int | None = None) -> builtins.list[Entry]:
        """Return the events of all instances whose `seq` is above `after`, in order, and at most `limit` of them."""
        with self.store.connection("query") as connection:
            return [Entry.of(row) for row in connection.events(after, limit)]

    def latest(self, count: int, machine: str | None = None, id: str | None = None) -> builtins.list[Entry]:
        """Return the last `count` events, oldest first. A machine's name or an id narrows them."""
        with self.store.connection("read") as connection:
            return [Entry.of(row) for row in connection.latest(count, machine, id)]

    def watch(self, after: int = 0) -> Iterator[Entry]:
        """Yield each event whose `seq` is above `after`, and then keep waiting for new ones until the journal is
        closed.

        Every event comes once and in order, whichever process wrote it. To resume later, pass the last `seq` that you
        handled. To get only new events, pass `head()`.
        """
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
        """Check that no event or stored state has been altered, removed or reordered.

        The instances of `machines` are also replayed from their events, to see that the definitions give the same
        result.

        Returns:
            An `Audit`, whose `problems` is empty if all is well.
        """
        with self.store.connection("read") as connection:
            return audit.verify(connection, machines)

    def export(self, file: IO[bytes] | str | os.PathLike[str]) -> "transfer.Transfer":
        """Write a backup of the whole journal, as it is at one moment, and return how much was written.

        `file` is a path or a binary file, and `restore` reads it back. An existing path is replaced only if it is an
        earlier export and the new one has all its events, so a good backup is never lost.
        """
        if isinstance(file, str | os.PathLike):
            return backups.back_up(self.store, file)
        return transfer.export(self.store, file)

    def _outer(self) -> Transaction | None:
        for transaction in _BEGUN_HERE.get():
            if self._threads.get(transaction) == threading.get_ident():
                return transaction
        return None

    def _run(self, command: Callable[[Transaction], T], is_brief: bool = False) -> T:
        if self._threads and (outer := self._outer()):
            with outer.savepoint():
                return command(outer)
        while True:
            transaction = self._begin(is_brief)  # not `with`, which would add a tenth to the CPU time of a send
            try:
                result = command(transaction)
                transaction.write_out()
                return result
            except (Deadlock, NotBrief):
                is_brief = False
            finally:
                self._end(transaction)

    def _begin(self, is_brief: bool = False) -> Transaction:
        connection = self.store.begin("write")
        connection.is_brief = is_brief
        transaction = Transaction(connection, self.ticks)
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
