"""A consistent view of a journal, and a transaction on it."""

import builtins
import re
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from statemachines.journal import faults, values
from statemachines.journal.rows import CREATED, Entry, InstanceRow, digest_of, link
from statemachines.journal.store import Session
from statemachines.journal.versions import revive
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.ledger import already_exists, key_conflict, not_found
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.table import state_name

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")

MAX_NAME_BYTES = 2000  # PostgreSQL cannot index much more
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class View:
    """The journal at one moment."""

    def __init__(self, session: Session) -> None:
        self._open_session: Session | None = session

    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        row = self._row(machine.name, id)
        return row and revive(machine, id, row.version, row.state, row.data)

    def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]:
        if (found := self.find(machine, id)) is None:
            raise not_found(machine.name, id)
        return found

    def list(self, machine: Lifecycle[S, D, E], state: S | None = None) -> dict[str, Instance[S, D]]:
        """Every instance, or those in `state`, in the order of their ids."""
        name = _known_state(machine, state)
        rows = self._session.instances("id, version, state, data", machine.name, machine.version, name)
        found = {row[0]: revive(machine, *row) for row in rows}
        if unsaved := self._unsaved(machine.name):
            found = dict(sorted({**found, **{id: self.get(machine, id) for id in unsaved}}.items()))
        return {id: value for id, value in found.items() if name in (None, state_name(value.state))}

    def ids(self, machine: Lifecycle[S, D, E], state: S | None = None) -> builtins.list[str]:
        """The keys of `list`, without the cost of reading the data."""
        name = _known_state(machine, state)
        rows = self._session.instances("id, version", machine.name, machine.version, name)
        versions = {row[0]: row[1] for row in rows} | dict.fromkeys(self._unsaved(machine.name))
        return [
            id
            for id, version in sorted(versions.items())
            if name is None or version == machine.version or state_name(self.get(machine, id).state) == name
        ]

    def history(self, machine: Lifecycle[S, D, E] | str, id: str, last: int | None = None) -> builtins.list[Entry]:
        """An instance's committed events, oldest first: all, or the `last` few. A machine's name will do."""
        name = machine if isinstance(machine, str) else machine.name
        if self._row(name, id) is None:
            raise not_found(name, id)
        return [Entry.of(row) for row in self._session.history(name, id, last)]

    def end(self) -> Session:
        """Give the connection up, for its next user."""
        session, self._open_session = self._session, None
        return session

    @property
    def _session(self) -> Session:
        if self._open_session is None:
            raise RuntimeError("this transaction has ended")
        return self._open_session

    def _row(self, machine: str, id: str) -> InstanceRow | None:
        return self._session.instance(machine, _checked("id", id))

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

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._rows: dict[tuple[str, str], InstanceRow | None] = {}
        self._changes: list[_Change] = []
        self._keys: dict[str, _Change] = {}

    def create(self, machine: Lifecycle[S, D, E], id: str, data: D, key: str | None = None) -> Instance[S, D]:
        state = machine.start(data).state
        text, data = values.encode(machine.data_type, data)
        if key is not None and (first := self._repeat(machine, key, (machine.name, id, True, CREATED), text)):
            return first
        if self._row(machine.name, id) is not None:
            raise already_exists(machine.name, id)
        row = InstanceRow(_checked("machine", machine.name), id, machine.version, state_name(state), 0, b"", text)
        self._note(_Change(None, row, CREATED, text, key))
        return Instance(state, data)

    def send(self, machine: Lifecycle[S, D, E], id: str, event: E, key: str | None = None) -> Instance[S, D]:
        name = type(event).__name__
        body, _ = values.encode(type(event), event)
        if key is not None and (first := self._repeat(machine, key, (machine.name, id, False, name), body)):
            return first
        if (row := self._row(machine.name, id)) is None:
            raise not_found(machine.name, id)
        state, data = machine.step(revive(machine, id, row.version, row.state, row.data), event)
        text, data = values.encode(machine.data_type, data)
        moved = InstanceRow(machine.name, id, machine.version, state_name(state), row.seq, row.hash, text)
        self._note(_Change(row, moved, name, body, key))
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
                self._rows[change.after[:2]] = change.before
                self._keys.pop(change.key or "", None)
            raise

    def write_out(self) -> None:
        """For the journal to call, once: number the changes, chain each to its instance's last, and commit."""
        if not self._changes:
            return
        session, at = self._session, time.time_ns() // 1000
        events, new = [], []
        tips: dict[tuple[str, str], tuple[Any, ...]] = {}  # each instance's row, as far as the changes have taken it
        for seq, change in zip(session.next_seqs(len(self._changes)), self._changes, strict=True):
            before, after, event, body, key = change
            machine, id, version, state, _, _, data = after
            previous, previous_hash = tips.get((machine, id), after)[4:6]
            result = data if before and (key is not None or before.version != version) else None
            fields = (seq, previous, machine, id, version, event, body, state, at, key, result)
            digest = digest_of(data)
            try:
                hash = link(previous_hash, fields, digest)
            except TypeError:  # SQLite lets a column hold a value of any type
                raise faults.damaged("the journal", f"{machine} {id} cannot be read") from None
            events.append((*fields, digest, hash))
            tips[machine, id] = (machine, id, version, state, seq, hash, data)
            if before is None:
                new.append((machine, id))
        created = [*map(tips.pop, new)]
        session.append(events, [*tips.values()], created)

    def _row(self, machine: str, id: str) -> InstanceRow | None:
        if (machine, id) not in self._rows:
            self._rows[machine, id] = self._session.instance(machine, _checked("id", id))
        return self._rows[machine, id]

    def end(self) -> Session:
        self._rows.clear()  # so that any later use needs the connection, and fails
        self._keys.clear()
        return super().end()

    def _unsaved(self, machine: str) -> builtins.list[str]:
        return [change.after.id for change in self._changes if change.after.machine == machine]

    def _note(self, change: _Change) -> None:
        self._changes.append(change)
        self._rows[change.after[:2]] = change.after
        if change.key is not None:
            self._keys[change.key] = change

    def _repeat(
        self, machine: Lifecycle[S, D, E], key: str, command: tuple[str, str, bool, str], body: str
    ) -> Instance[S, D] | None:
        """The first result under `key`, if there was one. `command` is machine, id, whether it creates, and event."""
        if change := self._keys.get(key):
            row = change.after
            first, first_body = (row.machine, row.id, change.before is None, change.event), change.body
            result = row.version, row.state, row.data
        elif event := self._session.keyed(_checked("key", key)):
            first, first_body = (event.machine, event.id, not event.previous, event.event), event.body
            result = event.version, event.state, event.result or event.body
        else:
            return None
        if first != command or not values.same(first_body, body):
            raise key_conflict(key)
        return revive(machine, command[1], *result)


def _checked(what: str, name: object) -> str:
    if not isinstance(name, str) or _UNSTORABLE.search(name) or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise InvalidInput.of(f"{what}: must be text of 1 to {MAX_NAME_BYTES:,} bytes with no NUL, not {name!a:.60}")
    return name


def _known_state(machine: Lifecycle[Any, Any, Any], state: object) -> str | None:
    if state is not None and state_name(state) not in machine.state_by_name:
        raise InvalidInput.of(f"state: {machine.name} has no state {state_name(state)}")
    return None if state is None else state_name(state)
