"""What a chart is written with, besides `on`: states that hold others, and rows that need no event from outside."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Generic, Literal

from attrs import field, frozen

from statemachines.kernel.table import DONE, Automatic, D, Guard, Reducer, S, Transition, on, state_name


@frozen
class State(Generic[S]):
    """A state with more than a name. While it is active, so is one of its `children`, if it has any."""

    name: S
    children: "Sequence[S | State[S] | History[S]]" = ()
    initial: S | Sequence[S] | None = field(default=None, kw_only=True)
    """Where entering it leads: a descendant, or one for each region. By default, its first child."""
    entry: Reducer[Any, Any] | None = field(default=None, kw_only=True)
    exit: Reducer[Any, Any] | None = field(default=None, kw_only=True)


@frozen
class Parallel(State[S]):
    """A state whose children, its regions, are all active at once."""


@frozen
class History(Generic[S]):
    """A destination that leads to the child in which its parent was last left or, if `deep`, to the very leaves."""

    name: S
    deep: bool = field(default=False, kw_only=True)
    initial: S | Sequence[S] | None = field(default=None, kw_only=True)
    """Where it leads until its parent has been left. By default, where entering the parent does."""


class Always(Automatic):
    """Stands in the table where an eventless row has no event."""


class Done(Automatic):
    """The event that a chart sends itself when a state is complete. Each state has a subclass."""

    state: ClassVar[str]


@cache
def completion_of(name: str) -> type[Done]:
    return type(f"{DONE}{name}", (Done,), {"state": name})


def always(
    source: S | Sequence[S] | Literal["*"],
    dest: S | Sequence[S] | Literal["="] | None,
    *,
    guards: Sequence[Guard[D, Any]] = (),
    apply: Reducer[D, Any] | None = None,
) -> Transition[S, D]:
    """An eventless row, taken as soon as no guard objects. Its functions get the latest event, or None at the start."""
    return on(Always, source, dest, guards=guards, apply=apply)


def done(
    state: S,
    dest: S | Sequence[S] | Literal["="] | None,
    *,
    source: S | Sequence[S] | None = None,
    guards: Sequence[Guard[D, Any]] = (),
    apply: Reducer[D, Any] | None = None,
) -> Transition[S, D]:
    """A row taken when `state` reaches a final child, or all its regions have. It leaves `state`, or else `source`."""
    return on(completion_of(state_name(state)), state if source is None else source, dest, guards=guards, apply=apply)
