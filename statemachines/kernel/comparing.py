"""What differs between two definitions of a machine, and which instances the new one would strand."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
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

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._dead_ends = cache(lambda closed: {*Graph(machine, closed).dead_ends(machine.final)})

    def stuck_in(self, instance: Instance[Any, Any]) -> list[str]:
        """Its active states that lead to no final one or, in a machine with none, to nothing."""
        dead_ends = self._dead_ends(closed_rows(self._machine, instance.data))
        return [state_name(state) for state in instance.active if state in dead_ends]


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
