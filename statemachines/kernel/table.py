"""The rows of a machine's table."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import timedelta
from enum import Enum
from types import GeneratorType
from typing import Any, ClassVar, Final, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from statemachines.kernel.errors import Reason

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")

ANY: Final = "*"
"""As a source: every state that is not final."""

SAME: Final = "="
"""As a destination: the source itself."""

Verdict: TypeAlias = Reason | Iterable[Reason] | None
Guard: TypeAlias = Callable[[D, E], Verdict]
Reducer: TypeAlias = Callable[[D, E], D]


class Transition(NamedTuple, Generic[S, D]):
    """One row, as `on` wrote it."""

    event: type
    sources: tuple[S | Literal["*"], ...]
    dest: S | Literal["="] | None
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


class Elapsed:
    """The event of an `after` row. Each timer has a subclass."""

    delay: ClassVar[timedelta]
    label: ClassVar[str]

    def __repr__(self) -> str:
        return type(self).__name__


class Outcome:
    """An event that tells a state how its duty ended."""

    __slots__ = ()
    state: str
    """The name of that state."""


class Duty:
    """A row that moves nothing. It says what a state sets going when it is entered: see `during` and `spawn`."""

    __slots__ = ()
    state: Any

    @property
    def outcomes(self) -> tuple[type[Outcome], ...]:
        """The events for which its state needs a row."""
        raise NotImplementedError


def on(
    event: type[E],
    source: S | Sequence[S] | Literal["*"],
    dest: S | Literal["="] | None,
    *,
    guards: Sequence[Guard[D, E]] = (),
    apply: Reducer[D, E] | None = None,
) -> Transition[S, D]:
    """Declare that `event` moves `source` to `dest` when no guard objects, with `apply` giving the new data.

    A `dest` of None is an internal transition. Rows for one event and state are tried in the order written.
    """
    sources: Any = source if isinstance(source, list | tuple | set | frozenset) else [source]
    return Transition(event, tuple(sources), dest, tuple(guards), apply)


def only_if(holds: object) -> Reason | None:
    """The condition that picks a row holds.

    A later row takes the rest, so nobody is shown this reason.
    """
    return None if holds else Reason("wrong-state", "another row applies")


def state_name(state: object) -> str:
    """The name under which a state is stored and drawn."""
    return state.name if isinstance(state, Enum) else str(state)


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
