"""What a picture of a machine shows, whatever its format."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import Any, NamedTuple

from attrs import frozen

from statemachines.kernel.analysis import reachable
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import state_name

_ESCAPE_SOURCES, _FAN_ARROWS = 3, 4


class State(NamedTuple):
    name: str
    """Unique in the machine."""
    title: str
    parent: str | None = None
    initial: bool = False
    """Among its parent's children, or in the machine."""


_ANY_OPEN = State("*", "any open state")


class Row(NamedTuple):
    source: str
    event: str
    dest: str
    guards: tuple[str, ...] = ()
    internal: bool = False


class Topology(NamedTuple):
    """A machine as names alone."""

    name: str
    states: Sequence[State]
    final: Sequence[str]
    rows: Sequence[Row]


class Tone(StrEnum):
    MAIN = "main"
    PLAIN = "plain"
    FAILURE = "failure"


class Label(NamedTuple):
    event: str
    guards: tuple[str, ...]
    taken: bool


@frozen
class Box:
    state: State
    tone: Tone
    final: bool
    current: bool
    visited: bool
    internal: tuple[Label, ...]
    children: tuple["Box", ...]


@frozen
class Arrow:
    """Every row from one state to another. They share an arrow, so that a busy table stays legible."""

    source: str
    dest: str
    tone: Tone
    labels: tuple[Label, ...]

    @property
    def taken(self) -> bool:
        return any(label.taken for label in self.labels)


@frozen
class Chart:
    name: str
    boxes: dict[str, Box]
    """By name, at every level."""
    arrows: tuple[Arrow, ...]
    left_to_right: bool

    @property
    def top(self) -> list[Box]:
        return [box for box in self.boxes.values() if box.state.parent is None]


def topology_of(machine: Lifecycle[Any, Any, Any]) -> Topology:
    states = [State(name, name, initial=state == machine.initial) for name, state in machine.state_by_name.items()]
    rows = [
        Row(state_name(e.source), e.event.__name__, state_name(e.dest), tuple(map(name_of, e.guards)), e.internal)
        for e in machine.edges
    ]
    return Topology(machine.name, states, [state_name(state) for state in machine.final], rows)


def name_of(function: object) -> str:
    if isinstance(function, str):
        return function
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)  # never an address


def chart(
    topology: Topology, *, guards: bool, overview: bool, history: Sequence[tuple[str, str]], current: str | None
) -> Chart:
    """`history` holds each event's name with the state that it led to."""
    escapes = _escapes(topology.rows)
    path = _main_path(topology, avoiding=escapes - {*topology.final[:1]}) or _main_path(topology, avoiding=set())
    ways = [path, *_rounds(topology, path, avoiding=escapes)]
    main_steps = {step for way in ways for step in pairwise(way)}
    on_path = {state for way in ways for state in way}
    failures = _failures(topology, escapes) - on_path
    taken = {(source, event, dest) for (_, source), (event, dest) in pairwise(history)}
    visited, final = {state for _, state in history}, set(topology.final)

    if overview:
        topology = _outline(topology, set() if guards else failures, taken)  # each row of a fan has its own guards

    labels: dict[tuple[str, str | None], dict[Label, None]] = defaultdict(dict)
    for row in topology.rows:
        label = Label(row.event, row.guards if guards else (), (row.source, row.event, row.dest) in taken)
        labels[row.source, None if row.internal else row.dest][label] = None

    children: dict[str | None, list[Box]] = defaultdict(list)
    boxes = {}
    for state in reversed(topology.states):  # children come after their parent
        name = state.name
        tone = _tone(main=name in on_path, failure=name in failures or state is _ANY_OPEN)
        internal, inner = tuple(labels.get((name, None), ())), tuple(reversed(children[name]))
        boxes[name] = Box(state, tone, name in final, name == current, name in visited, internal, inner)
        children[state.parent].append(boxes[name])

    arrows = [
        Arrow(
            source,
            dest,
            _tone(main=(source, dest) in main_steps, failure=bool({source, dest} & failures)),
            tuple(found),
        )
        for (source, dest), found in labels.items()
        if dest is not None
    ]
    arrows.sort(key=lambda arrow: list(Tone).index(arrow.tone))  # layouts favour what they meet first
    return Chart(topology.name, dict(reversed(boxes.items())), tuple(arrows), left_to_right=overview)


def printable(text: str) -> str:
    """Line breaks and other control characters are spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _outline(topology: Topology, failures: set[str], taken: set[tuple[str, str, str]]) -> Topology:
    """The rows that change the state. A fan between a failure and every open state becomes one, but for steps taken."""
    rows = [row for row in topology.rows if row.source != row.dest]
    open_states = {state.name for state in topology.states} - set(topology.final)
    fans: dict[Row, set[Row]] = defaultdict(set)
    for row in rows:
        if row.dest in failures:
            fans[Row(_ANY_OPEN.name, row.event, row.dest)].add(row)
        if row.source in failures:
            fans[Row(row.source, row.event, _ANY_OPEN.name)].add(row)

    def is_whole(one: Row, fan: set[Row]) -> bool:
        others = {end for row in fan for end in (row.source, row.dest)} - {one.source, one.dest}
        return len(others) >= _FAN_ARROWS and others == open_states - {one.source, one.dest}

    whole = {one: fan for one, fan in fans.items() if is_whole(one, fan)}
    folded = {row for fan in whole.values() for row in fan if (row.source, row.event, row.dest) not in taken}
    states = [*topology.states, _ANY_OPEN] if whole else topology.states
    return topology._replace(states=states, rows=[*(row for row in rows if row not in folded), *whole])


def _tone(*, main: bool, failure: bool) -> Tone:
    return Tone.MAIN if main else Tone.FAILURE if failure else Tone.PLAIN


def _escapes(rows: Iterable[Row]) -> set[str]:
    """States that one event leads to from all over, such as BLOCKED."""
    ways_in = {(row.source, row.event, row.dest) for row in rows if row.source != row.dest}
    sources = Counter((event, dest) for _, event, dest in ways_in)
    return {dest for (_, dest), count in sources.items() if count >= _ESCAPE_SOURCES}


def _failures(topology: Topology, escapes: set[str]) -> set[str]:
    """Escapes, and the states that cannot lead to success."""
    if not topology.final or any(state.parent for state in topology.states):
        return escapes
    hopeful = reachable(topology.final[:1], ((row.dest, row.source) for row in topology.rows))
    return escapes | {state.name for state in topology.states if state.name not in hopeful}


def _main_path(topology: Topology, avoiding: set[str]) -> list[str]:
    """From the initial state to the first final one, or as far as it goes, by the earliest rows that lead there."""
    onward = _onward(topology)
    path = [state.name for state in topology.states if state.initial and state.parent is None][:1]
    seen = {*path, *avoiding}
    while path and path[-1] not in topology.final[:1]:
        if (step := next((dest for dest in onward[path[-1]] if dest not in seen), None)) is not None:
            seen.add(step)
            path.append(step)
        elif topology.final:
            path.pop()
        else:
            break
    return path


def _rounds(topology: Topology, path: list[str], avoiding: set[str]) -> Iterator[list[str]]:
    """Work that repeats: the earliest rows leave the path, pass two or more states, and come back where they left."""
    onward, seen = _onward(topology), {*path, *avoiding}
    for start in path:
        way = [start]
        step = next((dest for dest in onward[start] if dest not in avoiding), None)
        while step is not None and step not in seen:
            seen.add(step)
            way.append(step)
            step = next((dest for dest in onward[step] if dest not in seen), None)
        if len(way) > 2 and start in onward[way[-1]]:
            yield [*way, start]


def _onward(topology: Topology) -> dict[str, list[str]]:
    onward: dict[str, list[str]] = defaultdict(list)
    for row in topology.rows:
        if row.dest != row.source:
            onward[row.source].append(row.dest)
    return onward
