"""A machine: one declared table, and a pure `step` through it."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from copy import copy
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeAlias, TypeVar, cast

from statemachines.kernel.errors import DefinitionError, Reason, Refused
from statemachines.kernel.table import (
    ANY,
    SAME,
    Automatic,
    Duty,
    Edge,
    Elapsed,
    Several,
    Transition,
    listed,
    objections,
    reasons_in,
    state_name,
)

if TYPE_CHECKING:
    import typing_extensions

    E = typing_extensions.TypeVar("E", default=Any)
else:
    E = TypeVar("E")
S = TypeVar("S", bound=Hashable)
D = TypeVar("D")

Upgrade: TypeAlias = Callable[[str, Any], tuple[str, Any]]
"""Takes a stored state's name and its data as plain JSON values, and gives those of the next version."""

_Way: TypeAlias = tuple[Any, tuple[Any, ...], Any, int]
"""An edge's destination, guards, reducer and row."""

_new = tuple.__new__  # the named tuple's own constructor is Python code, and `step` is hot


class Instance(NamedTuple, Generic[S, D]):
    """One thing that moves through a machine, such as one order, at one moment.

    It is immutable. Each step returns a new instance.
    """

    state: S
    """The current state. In a `Statechart` this is a `Configuration`."""
    data: D
    """The instance's data, of the machine's `data_type`."""

    @property
    def repeated(self) -> bool:
        """Whether this answers a key that was used before, so that nothing happened this time."""
        return isinstance(self, Repeat)

    @property
    def active(self) -> tuple[Any, ...]:
        """The innermost active states: one for each region of a statechart, or else just `state`."""
        return self.state.leaves if isinstance(self.state, Several) else (self.state,)

    def is_in(self, state: object) -> bool:
        """Return whether `state` is active. In a statechart, every state around an active one is active too."""
        return state in self.state if isinstance(self.state, Several) else state == self.state


class Repeat(Instance[S, D]):
    """Equal to the first result."""

    __slots__ = ()


class Trace(NamedTuple, Generic[S, D]):
    """What a start or a step did, in order. A state that was left and entered again is listed in both."""

    after: Instance[S, D]
    left: tuple[S, ...]
    entered: tuple[S, ...]
    """In a chart, an eventless row may since have left some of these again."""
    rows: tuple[int, ...]
    """The positions in the table of those that were taken."""


class Lifecycle(Generic[S, D, E]):
    """A state machine's definition: its states, its events and the table of transitions between them.

    It holds no running state, so threads can share it. `start` and `step` work on values in memory, and a `Journal`
    stores them. States are members of an enum, or strings. Events are instances of your own classes.

    The type arguments are optional. With them, as in `Lifecycle[Phase, Article, Edit | Publish](...)`, a type checker
    rejects an event that the machine does not know.

    Args:
        name: The name under which a journal stores its instances.
        data_type: The type of the data that each instance carries.
        initial: The state in which an instance starts.
        final: The states that end an instance. No event leaves them.
        failures: The states that diagrams show as failures.
        transitions: The table, as rows made by `on`, `after`, `during` and `spawn`.
        states: All the states. By default they are worked out from the other arguments.
        version: Raise this when a change means that stored instances need an upgrade.
        upgrades: For each older version, a function that takes a stored `(state name, data as JSON values)` and returns
            both for the next version.
        indexed: Whether a journal indexes the instances by state and age, which speeds up listing at a small cost to
            each commit. A machine with timers, effects or children is always indexed.

    Raises:
        DefinitionError: The table is wrong. Every problem is listed.
    """

    nested = False
    """Whether it is a chart, whose stored state may name several."""
    _PREPARED: tuple[str, ...] = ("_own", "_ways")

    def __init__(
        self,
        name: str,
        data_type: type[D],
        *,
        initial: S,
        final: Iterable[S] = (),
        failures: Iterable[S] = (),
        transitions: Iterable[Transition[S, D] | Duty],
        states: Iterable[S] | None = None,
        version: int = 1,
        upgrades: Mapping[int, Upgrade] | None = None,
        indexed: bool = False,
    ) -> None:
        self.name = name
        self.data_type = data_type
        self.initial = initial
        self.final = tuple(final)
        self.failures = tuple(failures)
        rows = tuple(transitions)
        self.transitions = tuple(row for row in rows if not isinstance(row, Duty))
        self.duties = tuple(row for row in rows if isinstance(row, Duty))
        self.version = version
        self.upgrades = dict(upgrades or {})
        if strangers := [row for row in self.transitions if not isinstance(row, Transition)]:
            raise DefinitionError.of(*(f"{name}: {row!r} is not a transition" for row in strangers), fix="use on(...)")
        self.states = tuple(self._implied_states() if states is None else states)
        if problems := [f"{name}: {problem}" for problem in self._problems()]:
            raise DefinitionError.of(*problems)
        self.state_by_name = {state_name(state): state for state in self.states}
        events = (row.event for row in self.transitions if not issubclass(row.event, Automatic))
        self.event_by_name = {event.__name__: event for event in events}
        timed = any(issubclass(event, Elapsed) for event in self.event_by_name.values())
        self.indexed = indexed or timed or bool(self.duties)
        if problems := [f"{name}: {problem}" for duty in self.duties for problem in self._duty_problems(duty)]:
            raise DefinitionError.of(*problems)
        self._prepare()

    def start(self, data: D) -> Instance[S, D]:
        """Return a new instance in the initial state, with this data.

        Raises:
            TypeError: `data` is not of the machine's `data_type`.
        """
        self._check_data(data)
        return Instance(self.initial, data)

    def step(self, current: Instance[S, D], event: E) -> Instance[S, D]:
        """Return the instance that `current` becomes after `event`. Nothing is stored, and `current` is not changed.

        It takes the first row for this event and state whose guards all pass.

        Raises:
            Refused: The state has no row for the event (`wrong-state`), or each row has a guard that objects. The error
                lists the reasons of all of them.
        """
        try:
            ways = self._ways[type(event)][id(current[0])]  # an enum's hash is Python code, and its id is not
        except KeyError:
            ways = self._ways_from(current[0], event)
        data = current[1]
        reasons: tuple[Reason, ...] = ()
        for dest, guards, apply, _ in ways:
            earlier = reasons
            for guard in guards:
                if (verdict := guard(data, event)) is not None and (objected := reasons_in(verdict, guard)):
                    reasons += objected
            if reasons is earlier:
                return _new(Instance, (dest, data if apply is None else apply(data, event)))
        raise Refused(*reasons)

    def trace_start(self, data: D) -> Trace[S, D]:
        """As `start`, with the states that it entered."""
        return Trace(self.start(data), (), (self.initial,), ())

    def trace(self, current: Instance[S, D], event: E) -> Trace[S, D]:
        """Like `step`, but also return the states that were left and entered, and the rows that were taken."""
        state, data = current
        reasons: list[Reason] = []
        for dest, guards, apply, row in self._ways_from(state, event):
            if not (objected := objections(guards, data, event)):
                left, entered = ((), ()) if self.transitions[row].dest is None else ((state,), (dest,))
                return Trace(Instance(dest, data if apply is None else apply(data, event)), left, entered, (row,))
            reasons += objected
        raise Refused(*reasons)

    def why_not(self, current: Instance[S, D], event: E) -> tuple[Reason, ...]:
        """Return the reasons for which `step` would refuse this event, or an empty tuple if it would succeed."""
        try:
            self.step(current, event)
        except Refused as refusal:
            return refusal.reasons
        return ()

    def accepts(self, state: S) -> tuple[type, ...]:
        """Return the event classes that have a row in `state`, whatever their guards would say."""
        key = id(self._own.get(state))
        return tuple(event for event, by_state in self._indexed().items() if key in by_state)

    def read_state(self, stored: str, *, upgraded: bool = False) -> S:
        """The state that was stored under this name. Raises `ValueError` if there is none."""
        if stored not in self.state_by_name:
            raise ValueError(f"it is in {stored}, which is not one of the states")
        return self.state_by_name[stored]

    def active_names(self, stored: str) -> Collection[str]:
        """The names of all the states that an instance is in, from its stored state."""
        return (stored,)

    def with_transitions(self, transitions: Iterable[Transition[S, D]]) -> Self:
        """A twin whose rows differ only in their guards and reducers."""
        twin = copy(self)
        twin.transitions = tuple(transitions)
        twin._prepare()
        return twin

    @property
    def edges(self) -> tuple[Edge[S, D], ...]:
        """Every way from one state to another, in the table's order. In a chart, a `dest` may be a tuple."""
        return tuple(
            Edge(row.event, source, dest, row.guards, row.apply, row.dest is None, position)
            for position, row in enumerate(self.transitions)
            for source in cast("Iterable[S]", self._wildcard() if ANY in row.sources else dict.fromkeys(row.sources))
            for dest in [source if row.dest in (None, SAME) else cast("S", row.dest)]
        )

    def _prepare(self) -> None:
        self._own = {state: state for state in self.states}
        self._ways: dict[type, dict[int, list[_Way]]] = {}

    def _indexed(self) -> dict[type, dict[int, list[_Way]]]:
        """By event, and by the identity of our own object for a state. A command that only reads never builds it."""
        if not self._ways:
            ways: dict[type, dict[int, list[_Way]]] = {}
            for edge in self.edges:
                way = self._own[edge.dest], edge.guards, edge.apply, edge.row
                ways.setdefault(edge.event, {}).setdefault(id(self._own[edge.source]), []).append(way)
            self._ways = ways
        return self._ways

    def _ways_from(self, state: S, event: object) -> list[_Way]:
        if ways := self._indexed().get(type(event), {}).get(id(self._own.get(state))):
            return ways
        raise Refused(self._wrong_state(state, event)) from None

    def _wildcard(self) -> Iterable[S]:
        final = set(self.final)
        return (state for state in self.states if state not in final)

    def _check_data(self, data: object) -> None:
        if isinstance(self.data_type, type) and self.data_type is not Any and not _holds(self.data_type, data):
            raise TypeError(f"{self.name} holds {self.data_type.__name__}, not {type(data).__name__}")

    def _wrong_state(self, state: S, event: object) -> Reason:
        """The machine's current state takes this event."""
        if isinstance(event, type):
            return Reason("wrong-state", f"{event.__name__} is a class, not an event", f"send {event.__name__}()")
        taken = ", ".join(sendable(accepted := self.accepts(state)))
        return Reason(
            "wrong-state",
            f"{self.name} is {where(state)}, which does not take {type(event).__name__}",
            f"it takes {taken}" if taken else f"{'only a timer' if accepted else 'nothing'} leaves this state",
        )

    def _named_states(self) -> Iterator[Any]:
        yield self.initial
        for row in self.transitions:
            yield from (state for state in (*row.sources, *listed(row.dest)) if state not in (ANY, SAME, None))
        yield from (*self.final, *self.failures)

    def _implied_states(self) -> Iterable[Any]:
        return type(self.initial) if isinstance(self.initial, Enum) else dict.fromkeys(self._named_states())

    def _problems(self) -> Iterator[str]:
        known = {state for state in self.states if isinstance(state, Enum | str)}
        if not isinstance(self.name, str) or not self.name:
            yield "a machine needs a name"
        for state in self.states:
            if not isinstance(state, Enum | str) or state in (ANY, SAME, ""):
                yield f"{state!r} cannot be a state; use an enum's members or names, which only a Statechart nests"
        for state in dict.fromkeys(self._named_states()):
            if state not in known:
                yield f"{state!r} is not one of its states"
        yield from (f"two states are named {name}" for name in _repeated(map(state_name, self.states)))
        events = dict.fromkeys(row.event for row in self.transitions if isinstance(row.event, type))
        yield from (f"two events are named {name}" for name in _repeated(event.__name__ for event in events))
        for position, row in enumerate(self.transitions):
            yield from (f"transitions[{position}] {problem}" for problem in self._row_problems(row))
        for old in self.upgrades:
            if not 1 <= old < self.version:
                yield f"upgrades[{old}] is not for a version before {self.version}"

    def _row_problems(self, row: Transition[S, D]) -> Iterator[str]:
        if not isinstance(row.event, type):
            yield f"needs an event class, not {row.event!r}"
        if not row.sources or SAME in row.sources or None in row.sources or not _is_destination(row.dest):
            yield f"needs a state or {ANY!r} as its source, and a state, {SAME!r} or None as its destination"
        for source in row.sources:
            if source in self.final:
                yield f"leaves {state_name(source)}, which is final"
        for function in row.guards if row.apply is None else (*row.guards, row.apply):
            if not callable(function):
                yield f"has {function!r} where a function of (data, event) belongs"
        yield from self._chart_problems(row)

    def _chart_problems(self, row: Transition[S, D]) -> Iterator[str]:
        if isinstance(row.dest, tuple) or (isinstance(row.event, type) and issubclass(row.event, Automatic)):
            yield "has several destinations or no event, which takes a Statechart"

    def _duty_problems(self, duty: Duty) -> Iterator[str]:
        if duty.state not in self.states or duty.state in self.final:
            yield f"{duty} needs one of its states that is not final"
            return
        around = self.active_names(name := state_name(duty.state))
        taken = {edge.event for edge in self.edges if state_name(edge.source) in around}
        yield from (f"{duty} needs a row on({e.__name__}, {name}, ...)" for e in duty.outcomes if e not in taken)
        inside = [each for each in self.duties if name in self.active_names(state_name(each.state))]
        for event, lack in duty.withheld.items():
            awaited = any(row.event is event and row.sources == (duty.state,) for row in self.transitions)
            if awaited and not any(event in each.outcomes for each in inside):
                yield f"{duty} never gives {event.__name__}; it needs {lack}"

    def __getstate__(self) -> dict[str, Any]:
        """Without what `_prepare` makes, which holds good only in this process."""
        return {name: value for name, value in vars(self).items() if name not in self._PREPARED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {len(self.states)} states, {len(self.transitions)} transitions>"


def sendable(kinds: Iterable[type]) -> list[str]:
    """Their names, less the timers, which only a worker fires."""
    return [kind.__name__ for kind in kinds if not issubclass(kind, Elapsed)]


def where(state: object) -> str:
    """A state as people are told it: of a chart, the active leaves, without what its history states remember."""
    return ", ".join(map(state_name, Instance(state, None).active))


def _is_destination(dest: object) -> bool:
    return bool(dest) and not {ANY, SAME, None}.intersection(dest) if isinstance(dest, tuple) else dest != ANY


def _holds(data_type: type, data: object) -> bool:
    return isinstance(data, dict if issubclass(data_type, dict) else data_type)  # a TypedDict refuses isinstance


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
