"""What differs between two definitions of a machine, and which instances the new one would strand."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from heapq import heappop, heappush
from math import inf
from typing import Any, Literal, NamedTuple, TypeAlias

from statemachines.kernel.analysis import Graph
from statemachines.kernel.clauses import closed_rows
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.table import listed, name_of, state_name

Machine: TypeAlias = Lifecycle[Any, Any, Any]


class Difference(NamedTuple):
    change: Literal["added", "removed", "changed"]
    subject: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.change == "changed":
            return f"~ {self.subject}: was {self.old}; is {self.new}"
        return f"+ {self.subject}: {self.new}" if self.change == "added" else f"- {self.subject}: {self.old}"


def differences(old: Machine, new: Machine) -> Iterator[Difference]:
    """Guards and reducers are compared by name."""
    before, after = dict(_facts(old)), dict(_facts(new))
    for subject in {**before, **after}:
        if (was := before.get(subject)) != (now := after.get(subject)):
            yield Difference("added" if was is None else "removed" if now is None else "changed", subject, was, now)


class Prospects:
    """Tells where instances of a machine are stuck."""

    def __init__(self, machine: Machine, max_moves: int) -> None:
        self._machine = machine
        self._ways = cache(lambda closed: _WaysOn(Graph(machine, closed), max_moves))

    def stuck_in(self, instance: Instance[Any, Any]) -> list[str] | None:
        """Its active states that lead to no final one or, in a machine with none, to nothing.

        None if the search used up its moves before it could tell.
        """
        ways = self._ways(closed_rows(self._machine, instance.data))
        stuck = [state for state in instance.active if state in ways.dead_ends]
        if not stuck and self._machine.nested:
            if (is_trapped := ways.is_trapped(instance.state)) is None:
                return None
            stuck = [*instance.active] * is_trapped
        return [*map(state_name, stuck)]


class _WaysOn:
    """A chart's way on also depends on its other regions, on what it remembers, and on some event waking it."""

    def __init__(self, graph: Graph, max_moves: int) -> None:
        self._graph, self._final, self._max_moves = graph, graph.machine.final, max_moves
        self._searched: set[str] = set()
        self._distance = graph.distances_to(self._final)
        self._trapped: dict[str, bool] = {}
        self.dead_ends = {*graph.dead_ends(self._final)}

    def is_trapped(self, start: Any) -> bool | None:
        if start in self._final:
            return False
        if start.text not in self._trapped and start.text not in self._searched:
            self._searched.add(start.text)
            self._trapped |= self._search(start) if self._final else {start.text: not any(self._after(start))}
        return self._trapped.get(start.text)

    def _search(self, start: Any) -> dict[str, bool]:
        """The verdict on each configuration that it settles. It goes on from those that look nearest to the end."""
        pending, before = [(inf, 0, start, self._after(start))], {start.text: ""}
        for order in range(self._max_moves):
            if not pending:
                return dict.fromkeys(before, True)
            _, _, state, onward = pending[0]
            if (after := next(onward, None)) is None:
                heappop(pending)
            elif after in self._final or self._trapped.get(after.text) is False:
                way = [state.text]
                while earlier := before[way[-1]]:
                    way.append(earlier)
                return dict.fromkeys(way, False)
            elif not (after.text in before or after.text in self._trapped or self.dead_ends & {*after.leaves}):
                before[after.text] = state.text
                heappush(pending, (sum(self._distance[s] for s in after.leaves), order, after, self._after(after)))
        return {}

    def _after(self, state: Any) -> Iterator[Any]:
        graph = self._graph
        return (outcome.state for kind in graph.machine.accepts(state) for outcome in graph.outcomes(state, kind))


def forgotten(old: Any, new: Any, instance: Instance[Any, Any]) -> dict[str, list[str]]:
    """The memories that `new` drops as it reads this instance. A removed history state's is not missed."""
    if not (old.nested and new.nested and instance.state.forgotten):
        return {}
    before, after = ({node.name for node in chart.tree.nodes if node.history} for chart in (old, new))
    may_be_renamed = bool(after - before)
    return {name: kept for name, kept in instance.state.forgotten.items() if name in after or may_be_renamed}


def _facts(machine: Any) -> Iterator[tuple[str, str]]:
    yield "name", machine.name
    yield "version", str(machine.version)
    yield "data", name_of(machine.data_type)
    yield "initial", _names(machine.tree.root.initial if machine.nested else machine.initial)
    nodes: Mapping[str, Any] = machine.tree.by_name if machine.nested else {}
    for name, state in machine.state_by_name.items():
        traits = [*_place(nodes[name])] if nodes else ["final"] * (state in machine.final)
        yield f"state {name}", ", ".join(traits + ["a failure"] * (state in machine.failures)) or "plain"
    rows = defaultdict(list)
    for edge in machine.edges:
        words = "stays" if edge.internal else f"to {_names(edge.dest)}"
        words += f" if {' and '.join(map(name_of, edge.guards))}" if edge.guards else ""
        words += f", doing {name_of(edge.apply)}" if edge.apply else ""
        rows[f"{edge.event.__name__} from {state_name(edge.source)}"].append(words)
    yield from ((subject, ", or else ".join(ways)) for subject, ways in rows.items())
    for state in dict.fromkeys(duty.state for duty in machine.duties):
        yield f"during {state_name(state)}", ", ".join(duty.label for duty in machine.duties if duty.state == state)


def _place(node: Any) -> Iterator[str]:
    yield from ["final"] * node.final
    yield from [f"inside {node.parent}"] * (len(node.ancestors) > 1)
    yield from [f"{'deep' if node.deep else 'shallow'} history"] * node.history
    yield from [f"with the regions {_names(node.children)}"] * node.parallel
    if node.initial and node.initial != tuple(node.children if node.parallel else ()):
        yield f"starting in {_names(node.initial)}"
    yield from (f"on {when} {name_of(act)}" for when, act in (("entry", node.entry), ("exit", node.exit)) if act)


def _names(states: object) -> str:
    return " and ".join(map(state_name, listed(states)))
