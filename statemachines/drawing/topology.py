"""A machine as names alone, and the path that an instance took through it."""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import islice, pairwise
from typing import Any, NamedTuple

from statemachines.kernel.analysis import Graph
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import DONE, Automatic, Edge, listed, name_of, state_name

_MOST_OUTCOMES = 256


class Kind(Enum):
    PLAIN = auto()
    PARALLEL = auto()
    SHALLOW = auto()
    DEEP = auto()


HISTORIES = {Kind.SHALLOW: "H", Kind.DEEP: "H*"}


class State(NamedTuple):
    name: str
    """Unique in the machine."""
    title: str
    parent: str | None = None
    initial: tuple[str, ...] = ()
    """Where entering it leads, or where a history state does the first time."""
    kind: Kind = Kind.PLAIN
    notes: tuple[str, ...] = ()
    """Lines under its title, such as its entry action."""


class Row(NamedTuple):
    source: str
    event: str
    dest: str
    guards: tuple[str, ...] = ()
    internal: bool = False
    automatic: bool = False
    into: tuple[str, ...] = ()
    """The destinations of a row that has several. `dest` is then the parallel state around them."""


class Topology(NamedTuple):
    name: str
    states: Sequence[State]
    """A parent comes before its children."""
    initial: Sequence[str]
    final: Sequence[str]
    rows: Sequence[Row]
    failures: Sequence[str] = ()


class Path(NamedTuple):
    taken: set[tuple[str, str, str]]
    """Each row's source, event and destination."""
    visited: set[str]
    current: set[str]


History = Sequence[tuple[str, str]]
"""Each event's name, with the stored state that it led to."""


def topology_of(machine: Any) -> Topology:
    rows = [_row(machine, edge) for edge in machine.edges]
    failures = _names(machine.failures)
    if not machine.nested:
        states = [State(name, name, notes=_duties(machine, name)) for name in machine.state_by_name]
        return Topology(machine.name, states, _names([machine.initial]), _names(machine.final), rows, failures)
    tree = machine.tree
    states = [each._replace(notes=each.notes + _duties(machine, each.name)) for each in map(_state, tree.nodes)]
    final = _names([*machine.final, *(node.name for node in tree.nodes if node.final)])
    return Topology(machine.name, states, [node.name for node in tree.root.initial], final, rows, failures)


def path_of(machine: object, history: History, current: str | None) -> Path:
    current = history[-1][1] if history and current is None else current
    if not (isinstance(machine, Lifecycle) and machine.nested):
        taken = {(source, event, dest) for (_, source), (event, dest) in pairwise(history)}
        return Path(taken, {state for _, state in history}, {*listed(current)})
    visited = {name for _, stored in history for name in machine.active_names(stored)}
    graph, edges, taken = Graph(machine), machine.edges, set()
    for before, event, after in {(before, event, after) for (_, before), (event, after) in pairwise(history)}:
        with suppress(KeyError, ValueError):  # it happened under another definition
            state = machine.read_state(before)
            possible = islice(graph.outcomes(state, machine.event_by_name[event]), _MOST_OUTCOMES)
            if fitting := [outcome for outcome in possible if str(outcome.state) == after]:
                certain = set(fitting[0].rows).intersection(*(outcome.rows for outcome in fitting))
                for edge in (edge for edge in edges if edge.row in certain):
                    if edge.source in (state if edge.internal else fitting[0].left):
                        taken.add(_row(machine, edge)[:3])
    visited |= {name for source, _, dest in taken for name in (source, dest)}
    return Path(taken, visited, {name for stored in listed(current) for name in machine.active_names(stored)})


def _row(machine: Any, edge: Edge[Any, Any]) -> Row:
    source, dests = state_name(edge.source), _names(listed(edge.dest))
    event, automatic = edge.event.__name__, issubclass(edge.event, Automatic)
    if automatic and not event.startswith(DONE):
        event = "always"
    elif automatic:
        event = "done" if event == DONE + source else f"{event.removeprefix(DONE)} done"
    guards = tuple(map(name_of, edge.guards))
    if len(dests) == 1:
        return Row(source, event, dests[0], guards, edge.internal, automatic)
    targets = machine.tree.find(dests)
    around = next(node for node in targets[0].ancestors if all(map(node.holds, targets)))
    return Row(source, event, around.name, guards, automatic=automatic, into=dests)


def _state(node: Any) -> State:
    kind = Kind.DEEP if node.deep else Kind.SHALLOW if node.history else Kind.PARALLEL if node.parallel else Kind.PLAIN
    actions = {"entry": node.entry, "exit": node.exit}
    notes = tuple(f"{moment} / {name_of(action)}" for moment, action in actions.items() if action)
    is_implied = (node.parallel and node.written.initial is None) or (
        node.history and node.initial == node.parent.initial
    )
    return State(node.name, node.name, _parent(node), () if is_implied else _names(node.initial), kind, notes)


def _duties(machine: Any, name: str) -> tuple[str, ...]:
    return tuple(f"do / {duty.label}" for duty in machine.duties if state_name(duty.state) == name)


def _parent(node: Any) -> str | None:
    return node.parent.name if node.ancestors[1:] else None


def _names(states: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(state_name, states)))
