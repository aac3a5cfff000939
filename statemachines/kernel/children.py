"""A state can start instances of another machine, and wait for them to end."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import chain, count
from typing import Any, TypeVar

from attrs import field, frozen

from statemachines.kernel import codec, makers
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
    """The name of each child's final state, by the child's name."""
    data: dict[str, Any] = field(factory=dict)
    """Each child's data as plain JSON values, by the child's name."""
    state: str = ""
    """The name of the parent's state that started the children."""


@frozen
class ChildFailed(Addressed):
    """The event that a parent gets when the first of its children has ended in a state that counts as failure."""

    child: str = ""
    """The child's name."""
    ended_in: str = ""
    """The name of the child's final state."""
    state: str = ""
    """The name of the parent's state that started the children."""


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
    def withheld(self) -> Mapping[type[Addressed], str]:
        return (
            {} if self.failed else {ChildFailed: f"failed=[...] with the states in which a {self.machine.name} fails"}
        )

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
    """Return a row that starts child instances of another machine each time `state` is entered.

    The parent gets `ChildFailed` as soon as a child fails, or else `AllEnded` after the last child ends. A child's id
    is its parent's id, a slash and its name.

    Args:
        state: The parent's state.
        machine: The children's machine. It must have a final state.
        make: A pure function of the parent's data that returns each child's data. That is a mapping by name, or a list,
            whose children are named "1", "2" and so on.
        failed: The final states of `machine` that count as failure.
        cancel: An event to send to the unfinished children when the parent leaves `state`. Without it, they go on.

    Raises:
        DefinitionError: `machine` has no final state, or `failed` or `cancel` does not fit it.
    """
    if not isinstance(machine, Lifecycle) or not machine.final:
        raise DefinitionError.of(f"spawn: needs a Lifecycle that has a final state, not {machine!r}")
    failed = tuple(failed)
    problems = [
        f"{state_name(end)} is not a final state of {machine.name}" for end in failed if end not in machine.final
    ]
    if not makers.takes(make, 1):
        problems.append(f"has {make!r} where a function of the data belongs")
    if cancel is not None and type(cancel) not in machine.event_by_name.values():
        problems.append(f"{cancel!r} is not an event of {machine.name}")
    if problems:
        raise DefinitionError.of(*(f"spawn: {problem}" for problem in problems))
    return Children(state, machine, make, failed, cancel)
