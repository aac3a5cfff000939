"""The fewest events that take an instance to a goal, and the guards on the way."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple

from statemachines.kernel.analysis import Graph
from statemachines.kernel.clauses import When, closed_rows
from statemachines.kernel.errors import InvalidInput, Reason, Refused
from statemachines.kernel.lifecycle import Instance, Lifecycle, where
from statemachines.kernel.table import Outcome, name_of, objections, state_name

MAX_MOVES = 50_000


class Leg(NamedTuple):
    """One step of the path that `route` returns."""

    event: str
    """The name of the event to send."""
    state: str
    """The state that the instance is in afterwards."""
    guards: tuple[str, ...]
    """The names of the guards that must pass."""
    unless: tuple[str, ...]
    """The guards of each row that would be taken first, which must not all pass."""
    unmet: tuple[Reason, ...]
    """The objections of `guards` to the instance's present data, where they can judge without the event."""


def route(machine: Lifecycle[Any, Any, Any], current: Instance[Any, Any], goal: object) -> tuple[Leg, ...]:
    """Find the fewest events that take the instance `current` to the state `goal`, if the guards allow them.

    Of several equally short paths, it picks one with the fewest guards.

    Returns:
        One `Leg` for each event, or none if the instance is already there.

    Raises:
        Refused: No path leads there (`no-route`), or the search was too large (`route-too-far`).
        InvalidInput: The machine has no such state.
    """
    if (target := machine.state_by_name.get(state_name(goal))) is None:
        raise InvalidInput.of(f"goal: {machine.name} has no state {state_name(goal)}")
    if current.is_in(target):
        return ()
    # A way that the instance's data has closed for good is shown only if there is no other.
    for closed in dict.fromkeys([closed_rows(machine, current.data), frozenset()]):
        if way := _search(Graph(machine, closed), current.state, target):
            return tuple(_leg(machine, current.data, kind, outcome) for kind, outcome in way)
    raise Refused(_no_way(machine, current.state, goal))


def _search(graph: Graph, start: object, goal: object) -> list[tuple[type, Outcome]]:
    """A*, with the graph's distances as its estimate, so that regions which do not matter are left alone."""
    machine, distance, order, moves = graph.machine, graph.distances_to([goal]), count(), count()
    pending: list[tuple[int, int, int, int, Any, list[tuple[type, Outcome]]]] = [(0, 0, 0, next(order), start, [])]
    visited = set()
    while pending:
        _, guards, _, _, state, way = heappop(pending)
        if way and goal in way[-1][1].entered:
            return way
        if state in visited:
            continue
        visited.add(state)
        for kind, outcome in _moves(graph, state):
            if next(moves) == MAX_MOVES:
                raise Refused(_too_far(machine, goal))
            known = [distance[leaf] for leaf in Instance(outcome.state, None).active if leaf in distance]
            if (left := 0 if goal in outcome.entered else min(known, default=None)) is not None:
                more = guards + len([*_guards(machine, outcome.rows)]) + len(outcome.unless)
                heappush(
                    pending, (len(way) + 1 + left, more, left, next(order), outcome.state, [*way, (kind, outcome)])
                )
    return []


def _moves(graph: Graph, state: object) -> Iterator[tuple[type, Outcome]]:
    return ((kind, outcome) for kind in graph.machine.accepts(state) for outcome in graph.outcomes(state, kind))


def _leg(machine: Lifecycle[Any, Any, Any], data: object, kind: type, outcome: Outcome) -> Leg:
    guards = [*_guards(machine, outcome.rows)]
    unless = (" and ".join(map(name_of, _guards(machine, (row,)))) for row in outcome.unless)
    unmet = (reason for guard in guards for reason in _judged(guard, data))
    return Leg(kind.__name__, where(outcome.state), tuple(map(name_of, guards)), (*dict.fromkeys(unless),), (*unmet,))


def _guards(machine: Lifecycle[Any, Any, Any], rows: tuple[int, ...]) -> Iterator[Any]:
    return iter(dict.fromkeys(guard for row in rows for guard in machine.transitions[row].guards))


class _Unknown:
    """Stands for an event that is yet to be sent. A guard that looks at it cannot be judged."""

    def __getattribute__(self, name: str) -> Any:
        raise LookupError(name)


def _judged(guard: Any, data: object) -> tuple[Reason, ...]:
    if isinstance(guard, When) and guard.of == "event":
        return ()
    try:
        return objections([guard], data, _Unknown())
    except Exception:
        return ()


def _no_way(machine: Lifecycle[Any, Any, Any], state: object, goal: object) -> Reason:
    """Some sequence of events leads from the instance's state to the goal."""
    fact = f"{machine.name} is {where(state)}, from which no events lead to {state_name(goal)}"
    return Reason("no-route", fact, "choose another goal, or add a transition")


def _too_far(machine: Lifecycle[Any, Any, Any], goal: object) -> Reason:
    """A path to the goal is found before the search reaches its size limit."""
    fact = f"{MAX_MOVES:,} moves of {machine.name} were tried, and none has reached {state_name(goal)} yet"
    return Reason("route-too-far", fact, "ask for a nearer goal, such as the final state of one region")
