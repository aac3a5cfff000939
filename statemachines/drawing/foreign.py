"""The picture of a `transitions.Machine` as it stands, whether or not it could be adopted."""

from statemachines.drawing.topology import Kind, Row, State, Topology
from statemachines.kernel import foreign
from statemachines.kernel.table import name_of


def topology_of(machine: object) -> Topology:
    found = foreign.states_of(machine)
    states, rows = [*map(_state, found)], [*map(_row, foreign.rows_of(machine))]
    # The library lets a transition name a state that was never added, and complains only when it is taken.
    known, initial = {state.name for state in states}, foreign.initial_of(machine)
    named = [*initial, *(first for state in states for first in state.initial)]
    named += [name for row in rows for name in (row.source, row.dest)]
    states += [State(name, name) for name in dict.fromkeys(named) if name not in known]
    final = [state.name for state in sorted(found, key=lambda state: bool(state.parent)) if state.own.final]
    return Topology(foreign.name_of_machine(machine) or "machine", states, initial, final, rows)


def _state(state: foreign.ForeignState) -> State:
    actions = {"entry": state.own.on_enter, "exit": state.own.on_exit}
    notes = tuple(f"{moment} / {name_of(action)}" for moment, each in actions.items() for action in each)
    kind, initial = (Kind.PARALLEL, ()) if state.is_parallel else (Kind.PLAIN, state.initial)
    return State(state.name, state.title, state.parent, initial, kind, notes)


def _row(row: foreign.ForeignRow) -> Row:
    guards = tuple(("" if each.target else "not ") + name_of(each.func) for each in row.own.conditions)
    return Row(row.source, row.trigger, row.dest or row.source, guards, row.dest is None)
