"""Where a command reads and moves several machines at once.

A command is a function of a `Ledger` and of facts gathered beforehand. A service runs it on a journal's
transaction and the explorer runs it on a `MemoryLedger`, so what is explored is the code that ships.
"""

import re
from collections.abc import Hashable, Mapping
from typing import Any, Protocol, TypeVar

from statemachines.kernel.errors import InvalidInput, Reason, Refused
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.table import state_name

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")

CREATED = "Created"
MAX_NAME_BYTES = 2000  # PostgreSQL cannot index much more
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Reader(Protocol):
    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None: ...

    def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]: ...


class Ledger(Reader, Protocol):
    """What it has read, or found absent, stays so until the command ends."""

    def create(self, machine: Lifecycle[S, D, E], id: str, data: D) -> Instance[S, D]: ...

    def send(self, machine: Lifecycle[S, D, E], id: str, event: E) -> Instance[S, D]: ...


class MemoryLedger:
    """A ledger over a copy of `instances`, which are keyed by machine name and id. To roll back, drop it."""

    def __init__(self, instances: Mapping[tuple[str, str], Instance[Any, Any]] | None = None) -> None:
        self.instances = dict(instances or {})

    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        return self.instances.get((machine.name, id))

    def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]:
        if (found := self.find(machine, id)) is None:
            raise not_found(machine.name, id)
        return found

    def create(self, machine: Lifecycle[S, D, E], id: str, data: D) -> Instance[S, D]:
        if self.find(machine, id) is not None:
            raise already_exists(machine.name, id)
        self.instances[machine.name, id] = created = machine.start(data)
        return created

    def send(self, machine: Lifecycle[S, D, E], id: str, event: E) -> Instance[S, D]:
        self.instances[machine.name, id] = moved = machine.step(self.get(machine, id), event)
        return moved


class Rehearsal(MemoryLedger):
    """Shows what a command would do to the values in `reader`, without doing it."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self._reader = reader

    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        return super().find(machine, id) or self._reader.find(machine, id)


def checked_name(what: str, name: object) -> str:
    """An id, a key or a machine's name that a journal can hold."""
    if not isinstance(name, str) or _UNSTORABLE.search(name) or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise InvalidInput.of(f"{what}: must be text of 1 to {MAX_NAME_BYTES:,} bytes with no NUL, not {name!a:.60}")
    return name


def known_state(machine: Lifecycle[Any, Any, Any], state: object) -> str | None:
    """The name of a state to list instances by."""
    if state is not None and state_name(state) not in machine.state_by_name:
        raise InvalidInput.of(f"state: {machine.name} has no state {state_name(state)}")
    return None if state is None else state_name(state)


def is_listed(machine: Lifecycle[Any, Any, Any], state: object, name: str | None) -> bool:
    """Whether an instance in `state`, or stored as that, belongs in the list of those in `name`."""
    return name is None or name in machine.active_names(state_name(state))


def not_found(kind: str, id: str) -> Refused:
    """The id names something that exists."""
    return Refused(Reason("not-found", f"there is no {kind} {id}", "check the id, or create it first"))


def already_exists(kind: str, id: str) -> Refused:
    """A new id is not taken."""
    return Refused(Reason("already-exists", f"{kind} {id} already exists", "choose another id"))


def key_conflict(key: str) -> Refused:
    """A key that is used again comes with the same machine, id and content as the first time."""
    return Refused(Reason("key-conflict", f"the key {key} was used for something else", "use a new key"))
