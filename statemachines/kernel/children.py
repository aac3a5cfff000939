"""A state can start instances of another machine, and wait for them to end."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import chain, count
from typing import Any, TypeVar

from attrs import field, frozen

from statemachines.kernel import codec
from statemachines.kernel.errors import DefinitionError
from statemachines.kernel.ledger import Reader, checked_name
from statemachines.kernel.lifecycle import Instance, Lifecycle, where
from statemachines.kernel.storing import values
from statemachines.kernel.table import Addressed, Duty, state_name

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
C = TypeVar("C")

SPAWN = "spawn "
"""Followed by their machine's name, this is the name under which children are stored."""


@frozen
class AllEnded(Addressed):
    """The event that a parent gets once every child has ended, and none has failed."""

    states: dict[str, str] = field(factory=dict)
    """By each child's name, the name of its final state."""
    data: dict[str, Any] = field(factory=dict)
    """By each child's name, its data as plain JSON values."""
    state: str = ""


@frozen
class ChildFailed(Addressed):
    """The event that a parent gets when the first of its children has ended in a state that counts as failure."""

    child: str = ""
    """Its name."""
    ended_in: str = ""
    state: str = ""


@frozen
class Children(Duty):
    """One `spawn` row."""

    state: Any
    machine: Lifecycle[Any, Any, Any]
    make: Callable[[Any], Mapping[str, Any] | Iterable[Any]]
    failed: tuple[Any, ...]
    cancel: object

    @property
    def outcomes(self) -> tuple[type[Addressed], ...]:
        return (AllEnded, ChildFailed) if self.failed else (AllEnded,)

    @property
    def label(self) -> str:
        return SPAWN + self.machine.name

    def data_for(self, data: object) -> dict[str, Any]:
        """By name, what each child starts with."""
        made = self.make(data)
        named = made.items() if isinstance(made, Mapping) else ((str(n), each) for n, each in enumerate(made, 1))
        return {checked_name("a child's name", name): each for name, each in named}

    def free_id(self, reader: Reader, parent: str, name: str) -> str:
        """A state that is entered again starts new children, whose ids are numbered."""
        ids = (f"{parent}/{name}{suffix}" for suffix in chain([""], (f"#{number}" for number in count(2))))
        return next(id for id in ids if reader.find(self.machine, id) is None)

    def failure(self, name: str, ended: Instance[Any, Any]) -> ChildFailed | None:
        failed = ended.state in self.failed
        return ChildFailed(name, where(ended.state), state_name(self.state)) if failed else None

    def success(self, ended: Mapping[str, Instance[Any, Any]]) -> AllEnded:
        kind = self.machine.data_type
        return AllEnded(
            {name: where(child.state) for name, child in ended.items()},
            {name: codec.loads(values.encode(kind, child.data)[0]) for name, child in ended.items()},
            state_name(self.state),
        )

    def __str__(self) -> str:
        return f"spawn({state_name(self.state)})"


def spawn(
    state: Hashable,
    machine: Lifecycle[S, C, Any],
    make: Callable[[D], Mapping[str, C] | Iterable[C]],
    *,
    failed: Iterable[S] = (),
    cancel: object = None,
) -> Children:
    """Declare that each entry into `state` starts an instance of `machine` for each piece of data that `make` gives.

    `failed` names those of its final states that count as failure. `cancel` is an event for the children that are
    still going when `state` is left.
    """
    if not isinstance(machine, Lifecycle) or not machine.final:
        raise DefinitionError.of(f"spawn: needs a Lifecycle that has a final state, not {machine!r}")
    failed = tuple(failed)
    problems = [
        f"{state_name(end)} is not a final state of {machine.name}" for end in failed if end not in machine.final
    ]
    if not callable(make):
        problems.append(f"has {make!r} where a function of the data belongs")
    if cancel is not None and type(cancel) not in machine.event_by_name.values():
        problems.append(f"{cancel!r} is not an event of {machine.name}")
    if problems:
        raise DefinitionError.of(*(f"spawn: {problem}" for problem in problems))
    return Children(state, machine, make, failed, cancel)
