"""One state of an exploration: every instance, and whatever lies outside the machines."""

import builtins
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from statemachines.kernel import waiting
from statemachines.kernel.errors import Failure, InvalidInput, Reason, Refused
from statemachines.kernel.ledger import CREATED, MemoryLedger, checked_name, is_listed, key_conflict, known_state
from statemachines.kernel.lifecycle import Instance, Lifecycle, Repeat
from statemachines.kernel.schedule import Machine, Passage, beginning, passage
from statemachines.kernel.storing import stamps, values
from statemachines.kernel.table import Guard, state_name

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")
X = TypeVar("X")

_NOTHING_WAITS = waiting.Backlog()


class Sent(NamedTuple):
    """An event that a machine took, and the state that it left the machine in."""

    machine: str
    id: str
    event: str
    state: str


class Write(NamedTuple):
    """A step as a journal would store it. One that creates has no `before`, and the data given as its `event`."""

    machine: Lifecycle[Any, Any, Any]
    id: str
    before: Instance[Any, Any] | None
    event: object
    after: Instance[Any, Any]


class UsedKey(NamedTuple):
    key: str
    command: tuple[str, str, str | None]
    """The machine's name, the id, and the event's name unless it created."""
    content: str
    result: Instance[Any, Any]


class Weakened(dict[Lifecycle[Any, Any, Any], Lifecycle[Any, Any, Any]]):
    """For any machine, its twin without `guards`."""

    def __init__(self, guards: Collection[Guard[Any, Any]] = ()) -> None:
        self.guards = guards

    def __missing__(self, machine: Lifecycle[S, D, E]) -> Lifecycle[S, D, E]:
        rows = [
            row._replace(guards=tuple(g for g in row.guards if g not in self.guards)) for row in machine.transitions
        ]
        return self.setdefault(machine, machine.with_transitions(rows))


class World(MemoryLedger, Generic[X]):
    """One state of a `Scenario`: any number of instances, held in memory.

    It has a transaction's methods, such as `create`, `send` and `get`. Its `outside` is an immutable value for whatever
    is not a machine, such as messages in flight. Time stands still in it: `NOW` is always the start of 1970.
    """

    def __init__(
        self,
        outside: X,
        instances: Mapping[tuple[str, str], Instance[Any, Any]] | None = None,
        weakened: Weakened | None = None,
        keys: tuple[UsedKey, ...] = (),
    ) -> None:
        super().__init__(instances)
        self.outside = outside
        self.keys = keys
        self.writes: builtins.list[Write] = []
        self.versions: dict[str, int] = {}
        self.as_stored: Callable[[Any, Any], Any] | None = None
        """Gives data of a type as a journal would read it back."""
        self.backlog = _NOTHING_WAITS
        self.machines: dict[str, Machine] = {}
        """By name, those that the backlog speaks of."""
        self.counts_effects = True
        self._weakened = weakened

    @property
    def done(self) -> tuple[Any, ...]:
        """The effects that have happened outside, in order."""
        if not self.counts_effects:
            raise TypeError("a world knows what was done only in a scenario with workers=Workers(counted=True)")
        return self.backlog.done

    @property
    def sent(self) -> builtins.list[Sent]:
        return [
            Sent(machine.name, id, CREATED if before is None else type(event).__name__, state_name(after.state))
            for machine, id, before, event, after in self.writes
        ]

    def find(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D] | None:
        if self.versions.get(machine.name) != machine.version:
            self._meet(machine)
        return self.instances.get((machine.name, id))

    def all(self, machine: Lifecycle[S, D, E]) -> dict[str, Instance[S, D]]:
        """Every instance of `machine`, by id."""
        self._meet(machine)
        return {id: instance for (name, id), instance in self.instances.items() if name == machine.name}

    def list(self, machine: Lifecycle[S, D, E], state: S | None = None) -> dict[str, Instance[S, D]]:
        """Every instance, or those in `state`, in the order of their ids."""
        try:
            name = known_state(machine, state)
        except InvalidInput as refusal:
            raise _mistake(refusal) from None
        return {id: each for id, each in sorted(self.all(machine).items()) if is_listed(machine, each.state, name)}

    def ids(self, machine: Lifecycle[S, D, E], state: S | None = None) -> builtins.list[str]:
        return [*self.list(machine, state)]

    def create(self, machine: Lifecycle[S, D, E], id: str, data: D, key: str | None = None) -> Instance[S, D]:
        if key is not None:
            return self._once(
                key, (machine.name, id, None), machine.data_type, data, lambda: self.create(machine, id, data)
            )
        created = self.keep(machine, id, super().create(machine, id, data))
        self.writes.append(Write(machine, id, None, data, created))
        if machine.indexed:
            self._follow(machine, id, beginning(machine, created))
        return created

    def send(self, machine: Lifecycle[S, D, E], id: str, event: E, key: str | None = None) -> Instance[S, D]:
        if key is not None:
            kind = type(event)
            return self._once(
                key, (machine.name, id, kind.__name__), kind, event, lambda: self.send(machine, id, event)
            )
        machine = machine if self._weakened is None else self._weakened[machine]
        before = self.get(machine, id)
        try:
            event = stamps.stamped(event, lambda _: stamps.EPOCH)
            step = passage(machine, before, event) if machine.indexed else None
            moved = self.keep(machine, id, step.after if step else machine.step(before, event))
        except Refused:
            raise
        except Failure as failure:
            raise _mistake(failure) from failure
        self.writes.append(Write(machine, id, before, event, moved))
        if step:
            self._follow(machine, id, step._replace(after=moved))
        return moved

    def keep(self, machine: Lifecycle[S, D, E], id: str, instance: Instance[S, D]) -> Instance[S, D]:
        """Put an instance in its place, as a journal would give it back."""
        if self.as_stored:
            instance = Instance(instance.state, self.as_stored(machine.data_type, instance.data))
        self.instances[machine.name, id] = instance
        return instance

    @contextmanager
    def savepoint(self) -> Iterator["World[X]"]:
        """An exception undoes the changes made inside, and only those."""
        before = dict(self.instances), self.outside, self.keys, [*self.writes], self.backlog
        try:
            yield self
        except BaseException:
            self.instances, self.outside, self.keys, self.writes, self.backlog = before
            raise

    def attempt(self, command: Callable[["World[X]"], object]) -> tuple[Reason, ...]:
        """Run `command` as a transaction of its own, and give the reasons if it was refused and rolled back."""
        try:
            with self.savepoint():
                command(self)
        except Failure as refusal:
            return refusal.reasons
        return ()

    def _follow(self, machine: Machine, id: str, step: Passage) -> None:
        try:
            waiting.follow(self, machine, id, step)
        except InvalidInput as refusal:
            raise _mistake(refusal) from refusal

    def _meet(self, machine: Lifecycle[Any, Any, Any]) -> None:
        if (first := self.versions.setdefault(machine.name, machine.version)) != machine.version:
            raise ValueError(f"a world holds one version of {machine.name}, not both {first} and {machine.version}")

    def _once(
        self,
        key: str,
        command: tuple[str, str, str | None],
        kind: Any,
        content: object,
        act: Callable[[], Instance[S, D]],
    ) -> Instance[S, D]:
        try:
            checked_name("key", key)
            text = values.encode(kind, stamps.stamped(content, lambda _: stamps.EPOCH))[0]
        except InvalidInput as refusal:
            raise _mistake(refusal) from None
        if first := next((used for used in self.keys if used.key == key), None):
            if first.command != command or not values.is_repeat(kind, content, first.content):
                raise key_conflict(key)
            return Repeat(*first.result)
        result = act()
        self.keys = tuple(sorted((*self.keys, UsedKey(key, command, text, result))))
        return result


def _mistake(failure: Failure) -> ValueError:
    """In the program, which must not pass for an impossible move."""
    return ValueError(f"a journal would refuse this: {failure}")
