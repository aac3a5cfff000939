"""What a picture of a machine shows, whatever its format."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from attrs import frozen

from statemachines.drawing.topology import Path, Row, State, Topology

_ESCAPE_SOURCES, _FAN_ARROWS, _WIDEST = 3, 4, 12
_ANY_OPEN = State("*", "any open state")


class Tone(StrEnum):
    MAIN = "main"
    PLAIN = "plain"
    FAILURE = "failure"


class Label(NamedTuple):
    event: str
    guards: tuple[str, ...]
    taken: bool
    automatic: bool = False
    into: tuple[str, ...] = ()


@frozen
class Box:
    state: State
    tone: Tone
    initial: bool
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
    initial: Sequence[str]
    arrows: tuple[Arrow, ...]
    left_to_right: bool

    @property
    def top(self) -> list[Box]:
        return [box for box in self.boxes.values() if box.state.parent is None]

    def around(self, name: str) -> list[str]:
        """The states that hold this one, innermost first."""
        parent = self.boxes[name].state.parent
        return [] if parent is None else [parent, *self.around(parent)]


def chart(topology: Topology, path: Path, *, guards: bool, overview: bool) -> Chart:
    failures, final, escapes = set(topology.failures), set(topology.final), _escapes(topology.rows)
    is_nested = any(state.parent for state in topology.states)
    ways = [] if is_nested else _main_ways(topology, escapes)
    main_steps = {step for way in ways for step in pairwise(way)}
    # Regions advance side by side, so a chart has no one path that matters most.
    main = ({state.name for state in topology.states} if is_nested else {s for way in ways for s in way}) - failures
    initial = {*topology.initial, *(first for state in topology.states for first in state.initial)}

    if overview:  # each row of a fan has its own guards
        topology = _outline(topology, set() if guards or is_nested else (failures | escapes) - main, path.taken)

    labels: dict[tuple[str, str | None], dict[Label, None]] = defaultdict(dict)
    for row in topology.rows:
        shown = row.guards if guards or row.automatic else ()  # they are all that sets such a row off
        label = Label(row.event, shown, row[:3] in path.taken, row.automatic, row.into)
        labels[row.source, None if row.internal else row.dest][label] = None

    children: dict[str | None, list[Box]] = defaultdict(list)
    boxes = {}
    for state in reversed(topology.states):  # children come after their parent
        name = state.name
        tone = _tone(main=name in main, failure=name in failures or state is _ANY_OPEN)
        internal, inner = tuple(labels.get((name, None), ())), tuple(reversed(children[name]))
        marks = name in initial, name in final, name in path.current, name in path.visited
        boxes[name] = Box(state, tone, *marks, internal, inner)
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
    sideways = overview or (not is_nested and _is_wide(arrows))
    return Chart(topology.name, dict(reversed(boxes.items())), topology.initial, tuple(arrows), sideways)


def printable(text: str) -> str:
    """Line breaks and other control characters are spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _outline(topology: Topology, hubs: set[str], taken: set[tuple[str, str, str]]) -> Topology:
    """The rows that change the state. A fan between a hub and every open state becomes one, but for steps taken."""
    rows = [row for row in topology.rows if row.source != row.dest]
    open_states = {state.name for state in topology.states} - set(topology.final)
    fans: dict[Row, set[Row]] = defaultdict(set)
    for row in rows:
        if row.dest in hubs:
            fans[Row(_ANY_OPEN.name, row.event, row.dest)].add(row)
        if row.source in hubs:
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


def _is_wide(arrows: Sequence[Arrow]) -> bool:
    """Whether so many arrows run side by side that their labels, which are wide and low, fit better one above another.

    Only a table with no way back is judged, since its levels are certain.
    """
    sources: dict[str, list[str]] = defaultdict(list)
    for arrow in arrows:
        sources[arrow.dest] += [arrow.source] * (arrow.source != arrow.dest)
    level: dict[str, int] = {}
    try:
        for name in TopologicalSorter(sources).static_order():
            level[name] = 1 + max((level[source] for source in sources[name]), default=0)
    except CycleError:
        return False
    passing = Counter(gap for arrow in arrows for gap in range(level[arrow.source], level[arrow.dest]))
    return max(passing.values(), default=0) >= _WIDEST


def _main_ways(topology: Topology, escapes: set[str]) -> list[list[str]]:
    failures = set(topology.failures)
    goal = [state for state in topology.final if state not in failures][:1]
    detours = (escapes | failures) - {*goal}
    path = _main_path(topology, goal, detours) or _main_path(topology, goal, avoiding=set())
    return [path, *_rounds(topology, path, avoiding=detours)]


def _main_path(topology: Topology, goal: list[str], avoiding: set[str]) -> list[str]:
    """From the initial state to the goal, or with none as far as it goes, by the earliest rows that lead there."""
    onward = _onward(topology)
    path = [*topology.initial[:1]]
    seen = {*path, *avoiding}
    while path and path[-1] not in goal:
        if (step := next((dest for dest in onward[path[-1]] if dest not in seen), None)) is not None:
            seen.add(step)
            path.append(step)
        elif goal:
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
