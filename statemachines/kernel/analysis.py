"""What shows in a table alone, whatever its guards do: where it can lead, and its faults."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from statemachines.deferring import Deferred
from statemachines.kernel.clauses import are_implied
from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import ANY, Edge, Outcome, Way, state_name

if TYPE_CHECKING:
    from statemachines.kernel.charts import analysis as charts
else:
    charts = Deferred("statemachines.kernel.charts.analysis")


def check(machine: Lifecycle[Any, Any, Any], resting: Iterable[str] = ()) -> tuple[Reason, ...]:
    """Every unreachable state, dead end, shadowed row and endless loop. `resting` names ends that still take events."""
    graph = Graph(machine)
    ends = [*machine.final, *(machine.state_by_name[name] for name in resting)]
    loops = dict.fromkeys(charts.endless_loops(machine)) if machine.nested else ()
    return (*_unreachable_states(graph), *_dead_ends(graph, ends), *graph.shadowed, *loops)


class Graph:
    """The ways through a machine, but for the rows in `closed` and those that earlier ones shadow."""

    def __init__(self, machine: Lifecycle[Any, Any, Any], closed: Iterable[int] = ()) -> None:
        self.machine = machine
        self.closed = frozenset(closed)
        self.live, self.shadowed = _live_edges(machine, self.closed)
        flat = (Way(edge.source, edge.dest, 1) for edge in self.live)
        self.ways = {*(charts.ways(machine, self.live) if machine.nested else flat)}

    def reached(self) -> set[Any]:
        machine = self.machine
        first = charts.first_states(machine) if machine.nested else [machine.initial]
        ways = [
            *(way for way in self.ways if not way.assumed),
            *(charts.restorations(machine) if machine.nested else ()),
        ]
        found = _distances(first, ways).keys() & machine.states
        if machine.nested and (closed := charts.never_signalled(machine, found)) - self.closed:
            return Graph(machine, closed | self.closed).reached()
        return found

    def distances_to(self, goals: Iterable[Any]) -> dict[Any, int]:
        """For each state that leads to one of `goals`, the fewest events that it can take."""
        return _distances(goals, (way._replace(source=way.dest, dest=way.source) for way in self.ways))

    def dead_ends(self, ends: Sequence[Any]) -> list[Any]:
        """The states that lead to none of `ends` or, if there are none, in which nothing more can happen."""
        machine = self.machine
        if ends:
            sound = {*self.distances_to(ends)}
        else:
            sound = charts.restless(machine, self.live) if machine.nested else {edge.source for edge in self.live}
        return [state for state in (charts.leaves(machine) if machine.nested else machine.states) if state not in sound]

    def outcomes(self, state: Any, kind: type) -> Iterator[Outcome]:
        """Each way in which `state` may take an event of this `kind`."""
        if self.machine.nested:
            yield from charts.outcomes(self.machine, state, kind, self.closed)
            return
        edges = self._edges.get((kind, state), [])
        for n, edge in enumerate(edges):
            yield Outcome(edge.dest, (edge.row,), tuple(each.row for each in edges[:n]), (state,), (edge.dest,))

    @cached_property
    def _edges(self) -> dict[tuple[type, Any], list[Edge[Any, Any]]]:
        found = defaultdict(list)
        for edge in self.live:
            found[edge.event, edge.source].append(edge)
        return found


def _distances(starts: Iterable[Hashable], ways: Iterable[Way]) -> dict[Any, int]:
    onward = defaultdict(list)
    for way in ways:
        onward[way.source].append(way)
    found: dict[Any, int] = {}
    pending = deque((start, 0) for start in starts)
    while pending:
        node, distance = pending.popleft()
        if node not in found:
            found[node] = distance
            for way in onward[node]:
                (pending.append if way.cost else pending.appendleft)((way.dest, distance + way.cost))
    return found


def _unreachable_states(graph: Graph) -> Iterator[Reason]:
    """Every state can be reached from the initial one."""
    machine, found = graph.machine, graph.reached()
    for state in machine.states:
        if state not in found:
            fact = f"nothing leads from {state_name(machine.initial)} to {state_name(state)}"
            yield Reason("unreachable-state", fact, "add a transition to it, or remove it")


def _dead_ends(graph: Graph, ends: list[Any]) -> Iterator[Reason]:
    """Every state can reach a final state or, in a machine that has none, takes some event."""
    kind = "does not end the machine" if graph.machine.nested else "is not final"
    for state in graph.dead_ends(ends):
        fact = f"{state_name(state)} {kind}, and leads to {'no final state' if ends else 'nothing'}"
        yield Reason("dead-end", fact, "add a transition out of it, or make it final")


def _live_edges(machine: Lifecycle[Any, Any, Any], closed: frozenset[int]) -> tuple[list[Edge[Any, Any]], list[Reason]]:
    """Each edge that can be taken, and a reason for each that cannot."""
    earlier: dict[tuple[type, Any], list[Edge[Any, Any]]] = defaultdict(list)
    live, shadowed = [], []
    for position, edges in groupby((edge for edge in machine.edges if edge.row not in closed), attrgetter("row")):
        hidden, is_taken = [], False
        for edge in edges:
            rivals = earlier[edge.event, edge.source]
            if rival := next((rival for rival in rivals if are_implied(rival.guards, by=edge.guards)), None):
                hidden.append(_shadowed(edge, rival))
            else:
                is_taken = True
                live.append(edge)
                rivals.append(edge)
        if not (is_taken and ANY in machine.transitions[position].sources):  # a wildcard may be a fallback for a few
            shadowed += hidden
    return live, shadowed


def _shadowed(edge: Edge[Any, Any], rival: Edge[Any, Any]) -> Reason:
    """Every transition can be taken, and is not always overridden by an earlier one for the same event and state."""
    fact = f"transitions[{edge.row}] is never taken from {state_name(edge.source)}: "
    fact += f"transitions[{rival.row}] takes {edge.event.__name__} first"
    return Reason("shadowed-transition", fact, "put it first, or guard the earlier one")
