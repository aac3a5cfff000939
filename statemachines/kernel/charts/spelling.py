"""What a chart is written with, besides `on`: states that hold others, and rows that need no event from outside."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Generic, Literal

from attrs import field, frozen

from statemachines.kernel.table import DONE, Automatic, D, Guard, Reducer, S, Transition, on, state_name


@frozen
class State(Generic[S]):
    """A state of a `Statechart` that holds other states, or changes the data when it is entered or left.

    While it is active, exactly one of its children is active too. For example: `State("on", ["idle", "playing"])`.
    """

    name: S
    children: "Sequence[S | State[S] | History[S]]" = ()
    initial: S | Sequence[S] | None = field(default=None, kw_only=True)
    """The state inside it to enter first, or a list with one for each region. By default, its first child."""
    entry: Reducer[Any, Any] | None = field(default=None, kw_only=True)
    """A function of `(data, event)` that returns the new data when the state is entered."""
    exit: Reducer[Any, Any] | None = field(default=None, kw_only=True)
    """A function of `(data, event)` that returns the new data when the state is left."""


@frozen
class Parallel(State[S]):
    """A `State` whose children are all active at once. Each child is called a region, and moves on its own."""


@frozen
class History(Generic[S]):
    """A destination that resumes its parent state where it was last left. List it among that parent's children."""

    name: S
    deep: bool = field(default=False, kw_only=True)
    """Whether to restore the active states at every depth. Otherwise only the parent's direct child is restored."""
    initial: S | Sequence[S] | None = field(default=None, kw_only=True)
    """Where it leads if its parent has never been left. By default, wherever entering the parent leads."""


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
    """Return a statechart row that needs no event: it is taken as soon as `source` is active and its guards pass.

    The arguments are the same as for `on`. Its guards and reducer get the latest event, or None at the start.
    """
    return on(Always, source, dest, guards=guards, apply=apply)


def done(
    state: S,
    dest: S | Sequence[S] | Literal["="] | None,
    *,
    source: S | Sequence[S] | None = None,
    guards: Sequence[Guard[D, Any]] = (),
    apply: Reducer[D, Any] | None = None,
) -> Transition[S, D]:
    """Return a statechart row that is taken when `state` is complete.

    A state is complete when it reaches a final child, and a `Parallel` state when all its regions have. The row starts
    from `state`, unless you give another `source`. The other arguments are the same as for `on`.
    """
    return on(completion_of(state_name(state)), state if source is None else source, dest, guards=guards, apply=apply)
