"""Where a command reads and moves several machines at once.

A command is a function of a `Ledger` and of facts gathered beforehand. A service runs it on a journal's
transaction and the explorer runs it on a `MemoryLedger`, so what is explored is the code that ships.
"""

from collections.abc import Hashable, Mapping
from typing import Any, Protocol, TypeVar

from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.lifecycle import Instance, Lifecycle

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")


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


def not_found(kind: str, id: str) -> Refused:
    """The id names something that exists."""
    return Refused(Reason("not-found", f"there is no {kind} {id}", "check the id, or create it first"))


def already_exists(kind: str, id: str) -> Refused:
    """A new id is not taken."""
    return Refused(Reason("already-exists", f"{kind} {id} already exists", "choose another id"))


def key_conflict(key: str) -> Refused:
    """A key is repeated only with the content that it first came with."""
    return Refused(Reason("key-conflict", f"the key {key} was used for something else", "use a new key"))
