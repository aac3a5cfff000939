"""A consistent view of a journal, and a transaction on it."""

import builtins
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from heapq import merge
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from statemachines.deferring import deferred
from statemachines.journal import faults, results
from statemachines.journal.clocks import Ticks, moment_of
from statemachines.journal.rows import Entry, EventRow, InstanceRow, digest_of, link
from statemachines.journal.statements import Statements
from statemachines.journal.store import SELECT_INSTANCE, Connection
from statemachines.journal.versions import next_data, plain_data, revive, with_outline
from statemachines.kernel.ledger import CREATED, already_exists, checked_name, is_listed, key_conflict, not_found
from statemachines.kernel.lifecycle import Instance, Lifecycle, Repeat
from statemachines.kernel.storing import stamps, values
from statemachines.kernel.table import state_name

if TYPE_CHECKING:
    from statemachines.journal import agenda, listing, planning
    from statemachines.journal.agenda import Agenda
    from statemachines.journal.listing import Query
else:
    globals().update(deferred(__package__, "agenda listing planning"))

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")

_new = tuple.__new__  # a named tuple's own constructor is Python code, and `send` is hot


class View:
    """The journal at one moment, as `Journal.reading` gives it. Its methods work like those of `Journal`."""

    def __init__(self, connection: Connection) -> None:
        self._open_connection: Connection | None = connection

    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        row = self.row(machine.name, id)
        return row and revive(machine, id, row.version, row.state, row.data)

    def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]:
        if (found := self.find(machine, id)) is None:
            raise not_found(machine.name, id)
        return found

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
        query = listing.Query.of(machine, state, entered_before, after, limit)
        if self._is_indexed(query):
            page = listing.stored(self._connection, machine.name, listing.by_index(self._connection, query))
            return {row[0]: revive(machine, *row) for row in page}
        rows = self._scan(query, "id, version, state, data")
        found = ((row[0], revive(machine, *row)) for row in rows if not _is_newer(row[1], machine))
        return dict(islice((each for each in found if _is_in(query, each[1])), query.limit))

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
        query = listing.Query.of(machine, state, entered_before, after, limit)
        if self._is_indexed(query):
            return listing.by_index(self._connection, query)

        def counts(id: str, version: int, _: str, *unsaved: object) -> bool:
            # The stored state's name settles it, unless the instance is yet to be upgraded or has just moved.
            settled = not unsaved and (version == machine.version or _is_newer(version, machine))
            return settled or query.state is None or _is_in(query, self.get(machine, id))

        return [*islice((row[0] for row in self._scan(query, "id, version, state") if counts(*row)), query.limit)]

    def history(self, machine: Lifecycle[S, D, E] | str, id: str, last: int | None = None) -> builtins.list[Entry]:
        """An instance's committed events, oldest first: all, or the `last` few. A machine's name will do."""
        name = machine if isinstance(machine, str) else machine.name
        if self.row(name, id) is None:
            raise not_found(name, id)
        return [Entry.of(row) for row in self._connection.history(name, id, last)]

    def stored(self, machine: str, id: str) -> Any:
        """An instance's data in plain values, as it was last written, for a reader that has no definition."""
        if (row := self.row(machine, id)) is None:
            raise not_found(machine, id)
        return plain_data(machine, id, row.data)

    def end(self) -> Connection:
        """Give the connection up, for its next user."""
        connection, self._open_connection = self._connection, None
        return connection

    @property
    def _connection(self) -> Connection:
        if self._open_connection is None:
            raise RuntimeError("this transaction has ended")
        return self._open_connection

    def row(self, machine: str, id: str) -> InstanceRow | None:
        """The instance as it is stored."""
        return self._connection.instance(machine, checked_name("id", id))

    def _is_indexed(self, query: "Query") -> bool:
        return listing.is_indexed(self._connection, query)

    def _scan(self, query: "Query", columns: str) -> Iterator[tuple[Any, ...]]:
        return listing.by_scan(self._connection, query, columns)


class _Change(NamedTuple):
    before: InstanceRow | None
    after: InstanceRow
    event: str
    body: str
    key: str | None
    at: int


class Transaction(View):
    """Changes that are committed together or not at all, as `Journal.transaction` gives them.

    It also has the reading methods of a `View`, which see its own changes. The changes stay in memory until the commit,
    so you can catch a refusal and go on.
    """

    def __init__(self, connection: Connection, ticks: Ticks) -> None:
        super().__init__(connection)
        self.ticks = ticks
        self.queued_work = False
        """Whether its commit gave a worker something to do."""
        self._rows: dict[tuple[str, str], InstanceRow | None] = {}
        self._changes: list[_Change] = []
        self._keys: dict[str, _Change] = {}
        self._agenda: Agenda | None = None

    def create(self, machine: Lifecycle[S, D, E], id: str, data: D, key: str | None = None) -> Instance[S, D]:
        """Like `Journal.create`, but the instance is stored only when the transaction commits."""
        state, started = machine.start(data)
        if key is not None and (first := self._repeat(machine, key, id, None, data)):
            return first
        body, read_back = values.encode(machine.data_type, data)
        text, started = (body, read_back) if started is data else values.encode(machine.data_type, started)
        if (name := checked_name("machine", machine.name), checked_name("id", id)) not in self._rows:
            self._connection.claim(name, id)  # at once, since it is likely to have no row to lock
        if self.row(name, id) is not None:
            raise already_exists(name, id)
        row = InstanceRow(name, id, machine.version, state_name(state), 0, b"", with_outline(machine.data_type, text))
        change, created = _Change(None, row, CREATED, body, key, self.ticks()), Instance(state, started)
        if not machine.indexed:
            self._note(change)
            return created
        with self.savepoint():
            self._note(change)
            planning.begin(self, machine, row, created, change.at)
        return created

    def send(self, machine: Lifecycle[S, D, E], id: str, event: E, key: str | None = None) -> Instance[S, D]:
        """Like `Journal.send`, but the event is stored only when the transaction commits."""
        kind = type(event)
        if key is not None and (first := self._repeat(machine, key, id, kind, event)):
            return first
        row = self.row(machine.name, id)
        at = self.ticks()  # once the instance is ours, so that its times rise
        event = stamps.stamped(event, lambda _: moment_of(at))
        body, _ = values.encode(kind, event)
        if row is None:
            raise not_found(machine.name, id)
        current = revive(machine, id, row.version, row.state, row.data)
        if not (machine.indexed or row.plan or (self._agenda and self._agenda.of(row).plan)):
            return self._move(machine, row, machine.step(current, event), kind.__name__, body, key, at)
        step = planning.passage(machine, current, event)
        with self.savepoint():
            planning.settle(self, machine, row, current)
            moved = self._move(machine, row, step.after, kind.__name__, body, key, at)
            planning.follow(self, machine, row, step._replace(after=moved), at)
        return moved

    @contextmanager
    def savepoint(self) -> Iterator["Transaction"]:
        """Start a `with` block in which an exception undoes the block's own changes, and only those."""
        kept, logged = len(self._changes), len(self._agenda.log) if self._agenda else 0
        try:
            yield self
        except BaseException:
            while len(self._changes) > kept:
                change = self._changes.pop()
                self._rows[change.after.instance] = change.before
                self._keys.pop(change.key or "", None)
            if self._agenda:
                self._agenda.undo_to(logged)
            raise

    @property
    def agenda(self) -> "Agenda":
        self._agenda = self._agenda or agenda.Agenda(self._connection)
        return self._agenda

    def row(self, machine: str, id: str) -> InstanceRow | None:
        if (name := (machine, id)) not in self._rows:
            self._rows[name] = self._connection.instance(machine, checked_name("id", id))
        return self._rows[name]

    def hold(self, names: Sequence[tuple[str, str]]) -> builtins.list[InstanceRow]:
        """For a worker: lock those of these instances that nobody else holds, and read their dockets."""
        has_agenda, unless_locked = self._connection.has_agenda, self._connection.unless_locked
        lock, dockets = f"{SELECT_INSTANCE[has_agenda]} {unless_locked}", names if has_agenda else []
        found, rows = self._connection.run_all([(lock, names), (agenda.SELECT_DOCKET, dockets)])
        held = [*map(InstanceRow._make, found)]
        for row in held:
            self._rows.setdefault(row.instance, row)
        self.agenda.take(held, rows)
        return held

    def hold_found(self, query: str, *parameters: object) -> builtins.list[InstanceRow]:
        """The same for the instances that a query names, which passes over some where it says `{unless_locked}`."""
        names = self._connection.run(query.format(unless_locked=self._connection.unless_locked), *parameters)
        return self.hold([*dict.fromkeys(names)]) if names else []

    def events_of(self, machine: str, id: str) -> builtins.list[EventRow]:
        return self._connection.history(machine, id, None)

    def write_out(self) -> None:
        """For the journal to call, once: number the changes, chain each to its instance's last, and commit."""
        connection = self._connection
        events, tips, new = self._chained(connection) if self._changes else ([], {}, [])
        if not (self._agenda and self._agenda.log):
            if events:
                created = [*map(tips.pop, new)] if new else ()
                connection.append(events, [*tips.values()], created)
            return
        plans = self._agenda.new_plans()
        created = [tips.pop(name)._replace(plan=plans.pop(name, 0)) for name in new]
        rows = ((tips.pop(name, None) or self._rows[name], plan) for name, plan in plans.items())
        replanned = [row._replace(plan=plan) for row, plan in rows if row]
        writes, queued = self._agenda.writes(self.ticks())
        also: Statements = [*writes, *connection.announce()] if queued else writes
        connection.append(events, [*tips.values()], created, replanned, also)
        self.queued_work = queued

    def end(self) -> Connection:
        self._rows.clear()  # so that any later use needs the connection, and fails
        self._keys.clear()
        self._agenda = None
        return super().end()

    def _move(
        self,
        machine: Lifecycle[S, D, E],
        row: InstanceRow,
        after: Instance[S, D],
        event: str,
        body: str,
        key: str | None,
        at: int,
    ) -> Instance[S, D]:
        state, data = after
        text, data = next_data(machine.data_type, data, row.data)
        moved = _new(InstanceRow, (*row[:2], machine.version, state_name(state), row.seq, row.hash, text, row.plan))
        self._note(_new(_Change, (row, moved, event, body, key, at)))
        return _new(Instance, (state, data))

    def _chained(
        self, connection: Connection
    ) -> tuple[builtins.list[EventRow], dict[tuple[str, str], InstanceRow], builtins.list[tuple[str, str]]]:
        """The changes as events, each instance's row after its last one, and which of those are new."""
        events, new = [], []
        kept: dict[int, str | None] = {}
        tips: dict[tuple[str, str], InstanceRow] = {}
        for seq, change in zip(connection.next_seqs(len(self._changes)), self._changes, strict=True):
            before, after, event, body, key, at = change
            machine, id, version, state, _, _, data, plan = after
            last, digest = tips.get((machine, id), after), digest_of(data)
            try:
                if before and before.version != version:
                    result: str | None = data
                elif before and len(data) > results.SMALL:
                    lookup = partial(self._kept_with, kept)
                    result = results.to_keep(lookup, last.seq, before.data, data, key is not None)
                else:
                    result = None if key is None else data
                fields = (seq, last.seq, machine, id, version, event, body, state, at, key, result)
                hash = link(last.hash, fields, digest)
            except (TypeError, ValueError):  # SQLite lets a column hold a value of any type
                raise faults.damaged("the journal", f"{machine} {id} cannot be read") from None
            kept[seq] = result
            events.append(_new(EventRow, (*fields, digest, hash)))
            tips[machine, id] = _new(InstanceRow, (machine, id, version, state, seq, hash, data, plan))
            if before is None:
                new.append((machine, id))
        return events, tips, new

    def _is_indexed(self, query: "Query") -> bool:
        return not self._unsaved(query) and super()._is_indexed(query)

    def _scan(self, query: "Query", columns: str) -> Iterator[tuple[Any, ...]]:
        """An instance that has just moved has its id, version, state and data, whatever the `columns`."""
        if not (unsaved := self._unsaved(query)):
            return super()._scan(query, columns)
        saved = (row for row in super()._scan(query, columns) if row[0] not in unsaved)
        moved = (changes[-1].after for id, changes in sorted(unsaved.items()) if self._is_old_enough(query, changes))
        return merge(saved, [(row.id, row.version, row.state, row.data) for row in moved], key=lambda row: row[0])

    def _is_old_enough(self, query: "Query", changes: builtins.list[_Change]) -> bool:
        if query.before is None:
            return True
        entries = [c for c in changes if not (c.before and listing.is_same_stay(query, c.before.state, c.after.state))]
        if entries:
            return entries[-1].at < query.before
        return bool(listing.old_enough(self._connection, query, [(changes[0].after.id,)]))

    def _unsaved(self, query: "Query") -> dict[str, builtins.list[_Change]]:
        found: dict[str, builtins.list[_Change]] = {}
        for change in self._changes:
            if change.after.machine == query.machine.name and change.after.id > query.after:
                found.setdefault(change.after.id, []).append(change)
        return found

    def _note(self, change: _Change) -> None:
        self._changes.append(change)
        self._rows[change.after[:2]] = change.after
        if change.key is not None:
            self._keys[change.key] = change

    def _repeat(
        self, machine: Lifecycle[S, D, E], key: str, id: str, event: type | None, content: object
    ) -> Instance[S, D] | None:
        """The first result under `key`, if there was one. With no `event`, `content` is the data of a new instance."""
        if change := self._keys.get(key):
            row = change.after
            first, body = (row.machine, row.id, change.before and change.event), change.body
            result = row.version, row.state, row.data
        elif stored := self._connection.keyed(checked_name("key", key)):
            first, body = (stored.machine, stored.id, stored.event if stored.previous else None), stored.body
            result = stored.version, stored.state, self._data_after(stored)
        else:
            return None
        command = machine.name, id, event and event.__name__
        if first != command or not values.is_repeat(event or machine.data_type, content, body):
            raise key_conflict(key)
        return Repeat(*revive(machine, id, *result))

    def _kept_with(self, unsaved: dict[int, str | None], seq: int) -> str | None:
        return unsaved[seq] if seq in unsaved else self._connection.result(seq)

    def _data_after(self, event: EventRow) -> str:
        with suppress(ValueError):
            data = event.body if event.result is None else results.data_after(self._connection.result, event.seq)
            if digest_of(str(data)) == event.digest:
                return data
        raise faults.damaged("the journal", f"the result of event {event.seq} cannot be read")


def _is_in(query: "Query", instance: Instance[Any, Any]) -> bool:
    return is_listed(query.machine, instance.state, query.state)


def _is_newer(version: object, machine: Lifecycle[Any, Any, Any]) -> bool:
    return isinstance(version, int) and version > machine.version
