"""A machine: one declared table, and a pure `step` through it.

`transitions` owns the topology: wildcards, reflexive and internal transitions, and the order of candidates.
We run the guards ourselves, because its `trigger` mutates a model and stops at the first failed condition,
where we want immutable values and every reason.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

from statemachines.kernel.errors import DefinitionError, Reason, Refused
from statemachines.kernel.table import ANY, SAME, Duty, Edge, Elapsed, Transition, objections, reasons_in, state_name

if TYPE_CHECKING:
    import typing_extensions

    E = typing_extensions.TypeVar("E", default=Any)
else:
    E = TypeVar("E")
S = TypeVar("S", bound=Hashable)
D = TypeVar("D")

Upgrade: TypeAlias = Callable[[str, Any], tuple[str, Any]]
"""Takes a stored state's name and its data as plain JSON values, and gives those of the next version."""

_new = tuple.__new__  # the named tuple's own constructor is Python code, and `step` is hot


class Instance(NamedTuple, Generic[S, D]):
    """A machine's value at one moment."""

    state: S
    data: D

    @property
    def repeated(self) -> bool:
        """Whether it is the answer to a key that had been used before, so that nothing happened this time."""
        return isinstance(self, Repeat)


class Repeat(Instance[S, D]):
    """Equal to the first result."""

    __slots__ = ()


class Lifecycle(Generic[S, D, E]):
    """A machine's definition. It holds no running state, so threads can share it.

    States are members of an enum, or strings. `upgrades` maps each older `version` to the function that
    brings a stored instance to the next one.
    """

    def __init__(
        self,
        name: str,
        data_type: type[D],
        *,
        initial: S,
        final: Iterable[S] = (),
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
        self.event_by_name = {row.event.__name__: row.event for row in self.transitions}
        timed = any(issubclass(event, Elapsed) for event in self.event_by_name.values())
        self.indexed = indexed or timed or bool(self.duties)
        if problems := [f"{name}: {problem}" for duty in self.duties for problem in self._duty_problems(duty)]:
            raise DefinitionError.of(*problems)

    def start(self, data: D) -> Instance[S, D]:
        """A new value in the initial state."""
        if isinstance(self.data_type, type) and self.data_type is not Any and not _holds(self.data_type, data):
            raise TypeError(f"{self.name} holds {self.data_type.__name__}, not {type(data).__name__}")
        return Instance(self.initial, data)

    def step(self, current: Instance[S, D], event: E) -> Instance[S, D]:
        """The value after `event`, by the first row whose guards all pass. Raises `Refused` with every reason."""
        state, data = current
        try:
            candidates = self._candidates[type(event)][state]
        except KeyError:
            raise Refused(self._wrong_state(state, event)) from None
        reasons: tuple[Reason, ...] = ()
        for dest, guards, apply in candidates:
            earlier = len(reasons)
            for guard in guards:
                if (verdict := guard(data, event)) is not None:
                    reasons += reasons_in(verdict, guard)
            if len(reasons) == earlier:
                return _new(Instance, (dest, data if apply is None else apply(data, event)))
        raise Refused(*reasons)

    def why_not(self, current: Instance[S, D], event: E) -> tuple[Reason, ...]:
        """The reasons that `step` would give; none if it would succeed."""
        try:
            self.step(current, event)
        except Refused as refusal:
            return refusal.reasons
        return ()

    def row_for(self, current: Instance[S, D], event: E) -> int:
        """The position in the table of the row by which `step` takes `event`."""
        edges = (edge for edge in self.edges if edge.event is type(event) and edge.source == current.state)
        return next(edge.row for edge in edges if not objections(edge.guards, current.data, event))

    def accepts(self, state: S) -> tuple[type, ...]:
        """The events that have a row in `state`, whatever their guards say."""
        return tuple(event for event, by_state in self._candidates.items() if state in by_state)

    @cached_property
    def edges(self) -> tuple[Edge[S, D], ...]:
        """Every way from one state to another, in the table's order."""
        from transitions import Machine  # late, so that a command which only reads never loads it

        # Positions stand in for names, so that no name of ours can clash with an attribute of the library's.
        label = {state: f"s{position}" for position, state in enumerate(self.states)}
        state_of = {name: state for state, name in label.items()}
        machine = Machine(None, states=list(state_of), initial=label[self.initial], auto_transitions=False)
        for position, row in enumerate(self.transitions):
            sources = ANY if ANY in row.sources else [label[source] for source in row.sources]
            machine.add_transition(f"t{position}", sources, label.get(row.dest, row.dest))  # type: ignore[arg-type]
        return tuple(
            Edge(row.event, state_of[t.source], state_of[str(t.dest or t.source)], row.guards, row.apply, not t.dest, n)
            for n, (row, trigger) in enumerate(zip(self.transitions, machine.events.values(), strict=True))
            for from_one_source in trigger.transitions.values()
            for t in from_one_source
            if state_of[str(t.source)] not in self.final
        )

    @cached_property
    def _candidates(self) -> dict[type, dict[S, list[tuple[S, Any, Any]]]]:
        index: dict[type, dict[S, list[tuple[S, Any, Any]]]] = {}
        for edge in self.edges:
            index.setdefault(edge.event, {}).setdefault(edge.source, []).append((edge.dest, edge.guards, edge.apply))
        return index

    def _wrong_state(self, state: S, event: object) -> Reason:
        """The machine's current state takes this event."""
        taken = ", ".join(accepted.__name__ for accepted in self.accepts(state))
        return Reason(
            "wrong-state",
            f"{self.name} is {state_name(state)}, which does not take {type(event).__name__}",
            f"it takes {taken}" if taken else "nothing leaves this state",
        )

    def _named_states(self) -> Iterator[Any]:
        yield self.initial
        for row in self.transitions:
            yield from (state for state in (*row.sources, row.dest) if state not in (ANY, SAME, None))
        yield from self.final

    def _implied_states(self) -> Iterable[Any]:
        return type(self.initial) if isinstance(self.initial, Enum) else dict.fromkeys(self._named_states())

    def _problems(self) -> Iterator[str]:
        known = set(self.states)
        if not isinstance(self.name, str) or not self.name:
            yield "a machine needs a name"
        for state in self.states:
            if not isinstance(state, Enum | str) or state in (ANY, SAME, ""):
                yield f"{state!r} cannot be a state; use an enum's members or names"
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
        if not row.sources or SAME in row.sources or None in row.sources or row.dest == ANY:
            yield f"needs a state or {ANY!r} as its source, and a state, {SAME!r} or None as its destination"
        for source in row.sources:
            if source in self.final:
                yield f"leaves {state_name(source)}, which is final"
        for function in row.guards if row.apply is None else (*row.guards, row.apply):
            if not callable(function):
                yield f"has {function!r} where a function of (data, event) belongs"

    def _duty_problems(self, duty: Duty) -> Iterator[str]:
        if duty.state not in self.states:
            yield f"{duty} is not for one of its states"
        elif duty.state in self.final:
            yield f"{duty} is for a final state, which takes no result"
        else:
            missing = (event.__name__ for event in duty.outcomes if event not in self.accepts(duty.state))
            yield from (f"{duty} needs a row on({event}, {state_name(duty.state)}, ...)" for event in missing)

    def __repr__(self) -> str:
        return f"<Lifecycle {self.name}: {len(self.states)} states, {len(self.transitions)} transitions>"


def _holds(data_type: type, data: object) -> bool:
    return isinstance(data, dict if issubclass(data_type, dict) else data_type)  # a TypedDict refuses isinstance


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
