"""One state of an exploration: every instance, and whatever lies outside the machines."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from statemachines.kernel.errors import Failure, Reason
from statemachines.kernel.ledger import MemoryLedger
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.table import Guard, state_name

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")
X = TypeVar("X")


class Sent(NamedTuple):
    """An event that a machine took, and the state that it left the machine in."""

    machine: str
    id: str
    event: str
    state: str


class Weakened(dict[Lifecycle[Any, Any, Any], Lifecycle[Any, Any, Any]]):
    """For any machine, its twin without `guards`."""

    def __init__(self, guards: Collection[Guard[Any, Any]] = ()) -> None:
        self.guards = guards

    def __missing__(self, machine: Lifecycle[S, D, E]) -> Lifecycle[S, D, E]:
        rows = [
            row._replace(guards=tuple(g for g in row.guards if g not in self.guards)) for row in machine.transitions
        ]
        twin: Lifecycle[S, D, E] = Lifecycle(
            machine.name,
            machine.data_type,
            initial=machine.initial,
            final=machine.final,
            states=machine.states,
            transitions=rows,
        )
        return self.setdefault(machine, twin)


class World(MemoryLedger, Generic[X]):
    """A ledger, plus `outside`: an immutable value for the source tree, messages in flight and the like."""

    def __init__(
        self,
        outside: X,
        instances: Mapping[tuple[str, str], Instance[Any, Any]] | None = None,
        weakened: Weakened | None = None,
    ) -> None:
        super().__init__(instances)
        self.outside = outside
        self.sent: list[Sent] = []
        self._weakened = weakened

    def all(self, machine: Lifecycle[S, D, E]) -> dict[str, Instance[S, D]]:
        """Every instance of `machine`, by id."""
        return {id: instance for (name, id), instance in self.instances.items() if name == machine.name}

    def create(self, machine: Lifecycle[S, D, E], id: str, data: D) -> Instance[S, D]:
        created = super().create(machine, id, data)
        self.sent.append(Sent(machine.name, id, "Created", state_name(created.state)))
        return created

    def send(self, machine: Lifecycle[S, D, E], id: str, event: E) -> Instance[S, D]:
        moved = super().send(machine if self._weakened is None else self._weakened[machine], id, event)
        self.sent.append(Sent(machine.name, id, type(event).__name__, state_name(moved.state)))
        return moved

    def attempt(self, command: Callable[["World[X]"], object]) -> tuple[Reason, ...]:
        """Run `command` as a transaction of its own, and give the reasons if it was refused and rolled back."""
        before = dict(self.instances), self.outside, list(self.sent)
        try:
            command(self)
        except Failure as refusal:
            self.instances, self.outside, self.sent = before
            return refusal.reasons
        return ()
