"""The rows of a machine's table."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from datetime import timedelta
from enum import Enum
from types import GeneratorType
from typing import Any, ClassVar, Final, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from statemachines.kernel.errors import DefinitionError, Reason

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")

ANY: Final = "*"
"""As the source of a row: every state that is not final. In a statechart, every such outermost state."""

SAME: Final = "="
"""As the destination of a row: the state that the row starts from, which is left and entered again."""

DONE: Final = "done.state."
"""With a state's name after it, the event by which a chart learns that the state is complete."""

Verdict: TypeAlias = Reason | Iterable[Reason] | None
Guard: TypeAlias = Callable[[D, E], Verdict]
Reducer: TypeAlias = Callable[[D, E], D]


class Automatic:
    """The event of a chart's row that nobody sends."""


class Several:
    """A chart's state, in which several are active."""

    __slots__ = ()
    leaves: tuple[Any, ...]

    def __contains__(self, state: object) -> bool:
        raise NotImplementedError


class Transition(NamedTuple, Generic[S, D]):
    """One row, as `on` wrote it."""

    event: type
    sources: tuple[S | Literal["*"], ...]
    dest: S | tuple[S, ...] | Literal["="] | None
    guards: tuple[Guard[D, Any], ...]
    apply: Reducer[D, Any] | None


class Edge(NamedTuple, Generic[S, D]):
    """One row as it applies to one state, with wildcards resolved."""

    event: type
    source: S
    dest: S
    guards: tuple[Guard[D, Any], ...]
    apply: Reducer[D, Any] | None
    internal: bool
    row: int = 0
    """Its position in the table."""


class Way(NamedTuple):
    """A line in the graph of where a machine can go."""

    source: Hashable
    dest: Hashable
    cost: int
    """In events from outside."""
    assumed: bool = False
    """It is open only if the instance is, or has been, in some other state too."""


class Outcome(NamedTuple):
    """What an event does if the guards of `rows` pass, and those of the rows in `unless` do not."""

    state: Any
    rows: tuple[int, ...]
    unless: tuple[int, ...]
    left: Collection[Any]
    entered: Collection[Any]


class Addressed:
    """An event that tells one state how its timer or duty ended. In a chart, no other region sees it."""

    __slots__ = ()
    state: str
    """The name of that state."""


class Elapsed(Addressed):
    """The event of an `after` row. Each delay has a subclass."""

    __slots__ = ()
    delay: ClassVar[timedelta]


class Duty:
    """A row that moves nothing. It says what a state sets going when it is entered: see `during` and `spawn`."""

    __slots__ = ()
    state: Any

    @property
    def outcomes(self) -> tuple[type[Addressed], ...]:
        """The events for which its state needs a row."""
        raise NotImplementedError

    @property
    def withheld(self) -> Mapping[type[Addressed], str]:
        """The events that it could give but does not, each with what it lacks for that."""
        return {}

    @property
    def label(self) -> str:
        """What it does, in a word or two."""
        raise NotImplementedError


def on(
    event: type[E],
    source: S | Sequence[S] | Literal["*"],
    dest: S | Sequence[S] | Literal["="] | None,
    *,
    guards: Sequence[Guard[D, E]] = (),
    apply: Reducer[D, E] | None = None,
) -> Transition[S, D]:
    """Return a row for a machine's table: in the state `source`, `event` leads to the state `dest`.

    Rows for the same event and state are tried in the order written, and the first whose guards all pass is taken.

    Args:
        event: The event's class.
        source: A state, a list of states, or `ANY`.
        dest: A state, or `SAME`. With None the data can change but the state is never left, so its timers keep running.
            In a statechart, `dest` may list one state for each region.
        guards: Pure functions of `(data, event)`. Each returns None to allow the event, or one or more `Reason` values
            to refuse it.
        apply: The reducer, a pure function of `(data, event)` that returns the new data. Without one, the data stays
            the same.
    """
    if callable(guards):
        raise DefinitionError.of(f"guards: must be a list, as in guards=[{name_of(guards)}]")
    target: Any = tuple(dest) if isinstance(dest, list | tuple) else dest
    return Transition(event, listed(source), target, tuple(guards), apply)


def listed(states: object) -> tuple[Any, ...]:
    """None, one state or several, as a tuple."""
    if isinstance(states, list | tuple | set | frozenset):
        return tuple(states)
    return () if states is None else (states,)


def only_if(holds: object) -> Reason | None:
    """The condition that selects a row is true.

    A later row takes the rest, so nobody is shown this reason.
    """
    return None if holds else Reason("wrong-state", "another row applies")


def state_name(state: object) -> str:
    """The name under which a state is stored and drawn."""
    return state.name if isinstance(state, Enum) else str(state)


def name_of(function: object) -> str:
    """The name under which a guard or reducer is shown."""
    if isinstance(function, str):
        return function
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)  # never an address


def reasons_in(verdict: Verdict, guard: object) -> tuple[Reason, ...]:
    """What a guard answered, as a tuple. Anything else, such as a bool, is a mistake that must not pass."""
    if verdict is None:
        return ()
    if isinstance(verdict, Reason):
        return (verdict,)
    if type(verdict) is GeneratorType:
        yielded: list[Reason] = []
        try:
            while isinstance(verdict_part := next(verdict), Reason):
                yielded.append(verdict_part)
        except StopIteration as end:  # what it returns counts too
            return (*yielded, *reasons_in(end.value, guard))
    elif isinstance(verdict, Iterable) and not isinstance(verdict, str):
        reasons = tuple(verdict)
        if all(isinstance(reason, Reason) for reason in reasons):
            return reasons
    name = getattr(guard, "__name__", guard)
    if code := getattr(guard, "__code__", None):
        name = f"{name} ({code.co_filename}, line {code.co_firstlineno})"
    raise TypeError(f"guard {name} gave {verdict!r}; a guard returns None, a Reason, or several Reasons")


def objections(guards: Iterable[Guard[D, E]], data: D, event: E) -> tuple[Reason, ...]:
    """What `guards` have against `event`, asked outside any step."""
    return tuple(reason for guard in guards for reason in reasons_in(guard(data, event), guard))
