"""A consistent view of a journal, and a transaction on it."""

import builtins
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from statemachines.journal import faults, results
from statemachines.journal.rows import Entry, EventRow, InstanceRow, digest_of, link
from statemachines.journal.store import Connection, Rows
from statemachines.journal.versions import next_data, revive, with_outline
from statemachines.kernel.ledger import (
    CREATED,
    already_exists,
    checked_name,
    is_listed,
    key_conflict,
    known_state,
    not_found,
)
from statemachines.kernel.lifecycle import Instance, Lifecycle, Repeat
from statemachines.kernel.storing import stamps, values
from statemachines.kernel.table import state_name

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")


class View:
    """The journal at one moment."""

    def __init__(self, connection: Connection) -> None:
        self._open_connection: Connection | None = connection

    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        row = self._row(machine.name, id)
        return row and revive(machine, id, row.version, row.state, row.data)

    def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]:
        if (found := self.find(machine, id)) is None:
            raise not_found(machine.name, id)
        return found

    def list(self, machine: Lifecycle[S, D, E], state: S | None = None) -> dict[str, Instance[S, D]]:
        """Every instance, or those in `state`, in the order of their ids. Not those that a newer version wrote."""
        name = known_state(machine, state)
        rows = self._maybe_in("id, version, state, data", machine, name)
        found = {
            id: revive(machine, id, version, stored_state, data)
            for id, version, stored_state, data in rows
            if not _is_newer(version, machine)
        }
        if unsaved := self._unsaved(machine.name):
            found = dict(sorted({**found, **{id: self.get(machine, id) for id in unsaved}}.items()))
        return {id: value for id, value in found.items() if is_listed(machine, value.state, name)}

    def ids(self, machine: Lifecycle[S, D, E], state: S | None = None) -> builtins.list[str]:
        """The ids alone, without the cost of reading the data. A newer version's go by their stored state's name."""
        name = known_state(machine, state)
        rows = self._maybe_in("id, version, state", machine, name)
        # The stored state's name settles it, unless the instance is yet to be upgraded or has just moved.
        settled = {id: version == machine.version or _is_newer(version, machine) for id, version, _ in rows}
        settled |= dict.fromkeys(self._unsaved(machine.name), False)
        return [
            id
            for id in sorted(settled)
            if name is None or settled[id] or is_listed(machine, self.get(machine, id).state, name)
        ]

    def history(self, machine: Lifecycle[S, D, E] | str, id: str, last: int | None = None) -> builtins.list[Entry]:
        """An instance's committed events, oldest first: all, or the `last` few. A machine's name will do."""
        name = machine if isinstance(machine, str) else machine.name
        if self._row(name, id) is None:
            raise not_found(name, id)
        return [Entry.of(row) for row in self._connection.history(name, id, last)]

    def end(self) -> Connection:
        """Give the connection up, for its next user."""
        connection, self._open_connection = self._connection, None
        return connection

    @property
    def _connection(self) -> Connection:
        if self._open_connection is None:
            raise RuntimeError("this transaction has ended")
        return self._open_connection

    def _maybe_in(self, columns: str, machine: Lifecycle[S, D, E], name: str | None) -> Rows:
        """Those that are in the state, or may be once upgraded. `columns` start with the id, version and state."""
        if name is None or not machine.nested:
            return self._connection.instances(columns, machine.name, machine.version, name)
        is_in = cache(partial(is_listed, machine, name=name))
        rows = self._connection.instances(columns, machine.name)
        return [row for row in rows if is_in(row[2]) or not (row[1] == machine.version or _is_newer(row[1], machine))]

    def _row(self, machine: str, id: str) -> InstanceRow | None:
        return self._connection.instance(machine, checked_name("id", id))

    def _unsaved(self, machine: str) -> builtins.list[str]:
        return []


class _Change(NamedTuple):
    before: InstanceRow | None
    after: InstanceRow
    event: str
    body: str
    key: str | None


class Transaction(View):
    """A `Ledger` whose changes all commit, or none. They stay in memory until then, so a refusal undoes nothing."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._rows: dict[tuple[str, str], InstanceRow | None] = {}
        self._changes: list[_Change] = []
        self._keys: dict[str, _Change] = {}

    def create(self, machine: Lifecycle[S, D, E], id: str, data: D, key: str | None = None) -> Instance[S, D]:
        state, started = machine.start(data)
        if key is not None and (first := self._repeat(machine, key, id, None, data)):
            return first
        body, read_back = values.encode(machine.data_type, data)
        text, data = (body, read_back) if started is data else values.encode(machine.data_type, started)
        if self._row(machine.name, id) is not None:
            raise already_exists(machine.name, id)
        name = checked_name("machine", machine.name)
        row = InstanceRow(name, id, machine.version, state_name(state), 0, b"", with_outline(machine.data_type, text))
        self._note(_Change(None, row, CREATED, body, key))
        return Instance(state, data)

    def send(self, machine: Lifecycle[S, D, E], id: str, event: E, key: str | None = None) -> Instance[S, D]:
        kind = type(event)
        if key is not None and (first := self._repeat(machine, key, id, kind, event)):
            return first
        row = self._row(machine.name, id)
        event = stamps.stamped(event, _now)  # once the instance is ours, so that its stamps rise
        body, _ = values.encode(kind, event)
        if row is None:
            raise not_found(machine.name, id)
        state, data = machine.step(revive(machine, id, row.version, row.state, row.data), event)
        stored, data = next_data(machine.data_type, data, row.data)
        moved = InstanceRow(machine.name, id, machine.version, state_name(state), row.seq, row.hash, stored)
        self._note(_Change(row, moved, kind.__name__, body, key))
        return Instance(state, data)

    @contextmanager
    def savepoint(self) -> Iterator["Transaction"]:
        """An exception undoes the changes made inside, and only those."""
        kept = len(self._changes)
        try:
            yield self
        except BaseException:
            while len(self._changes) > kept:
                change = self._changes.pop()
                self._rows[change.after.instance] = change.before
                self._keys.pop(change.key or "", None)
            raise

    def write_out(self) -> None:
        """For the journal to call, once: number the changes, chain each to its instance's last, and commit."""
        if not self._changes:
            return
        connection, at = self._connection, time.time_ns() // 1000
        events, new = [], []
        kept: dict[int, str | None] = {}
        tips: dict[tuple[str, str], InstanceRow] = {}  # each instance's row, as far as the changes have taken it
        for seq, change in zip(connection.next_seqs(len(self._changes)), self._changes, strict=True):
            before, after, event, body, key = change
            machine, id, version, state, data = after.machine, after.id, after.version, after.state, after.data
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
            events.append(EventRow(*fields, digest, hash))
            tips[machine, id] = InstanceRow(machine, id, version, state, seq, hash, data)
            if before is None:
                new.append((machine, id))
        created = [*map(tips.pop, new)]
        connection.append(events, [*tips.values()], created)

    def _row(self, machine: str, id: str) -> InstanceRow | None:
        if (machine, id) not in self._rows:
            self._rows[machine, id] = self._connection.instance(machine, checked_name("id", id))
        return self._rows[machine, id]

    def end(self) -> Connection:
        self._rows.clear()  # so that any later use needs the connection, and fails
        self._keys.clear()
        return super().end()

    def _unsaved(self, machine: str) -> builtins.list[str]:
        return [change.after.id for change in self._changes if change.after.machine == machine]

    def _note(self, change: _Change) -> None:
        self._changes.append(change)
        self._rows[change.after.instance] = change.after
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


def _now(_: str) -> datetime:
    return datetime.now(UTC)


def _is_newer(version: object, machine: Lifecycle[Any, Any, Any]) -> bool:
    return isinstance(version, int) and version > machine.version
