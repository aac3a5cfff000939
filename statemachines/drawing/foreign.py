"""Reads a `transitions.Machine`, flat or nested, without changing it."""

from collections.abc import Iterator
from typing import Any

from transitions import Machine

from statemachines.drawing.chart import Row, State, Topology, name_of
from statemachines.kernel.table import state_name


def topology_of(machine: Machine) -> Topology:
    separator = getattr(machine.state_cls, "separator", "_")
    scopes = list(_scopes(machine, None, separator))
    states = [state for state, _ in scopes]
    rows = [
        row
        for prefix, scope in [("", machine), *((s.name + separator, n) for s, n in scopes)]
        for row in _rows(scope, prefix)
    ]
    if machine.auto_transitions:
        rows = [row for row in rows if row.event not in (f"to_{row.dest}", f"to_{machine.model_attribute}_{row.dest}")]

    # The library lets a transition name a state that was never added, and complains only when it is taken.
    known = {state.name for state in states}
    named = dict.fromkeys(name for row in rows for name in (row.source, row.dest))
    states += [State(name, name) for name in named if name not in known]
    initial = _initial_names(machine)
    states = [state._replace(initial=True) if state.name in initial else state for state in states]
    final = [state.name for state, node in sorted(scopes, key=lambda pair: bool(pair[0].parent)) if node.final]
    return Topology(machine.name.removesuffix(": ") or "machine", states, final, rows)


def _scopes(scope: Any, parent: str | None, separator: str) -> Iterator[tuple[State, Any]]:
    for title, node in getattr(scope, "states", {}).items():
        name = title if parent is None else f"{parent}{separator}{title}"
        yield State(name, title, parent, initial=title in _initial_names(scope)), node
        yield from _scopes(node, name, separator)


def _initial_names(scope: Any) -> list[str]:
    several = scope.initial if isinstance(scope.initial, list | tuple) else [scope.initial]
    return [getattr(state, "name", None) or state_name(state) for state in several if state is not None]


def _rows(scope: Any, prefix: str) -> Iterator[Row]:
    for trigger, event in getattr(scope, "events", {}).items():
        for source, candidates in event.transitions.items():
            for found in candidates:
                guards = tuple(("" if c.target else "not ") + name_of(c.func) for c in found.conditions)
                yield Row(prefix + source, trigger, prefix + (found.dest or source), guards, found.dest is None)
