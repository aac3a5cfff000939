"""Faults that show in a table alone, whatever its guards do."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import ANY, SAME, state_name

N = TypeVar("N", bound=Hashable)


def check(machine: Lifecycle[Any, Any, Any], resting: Iterable[str] = ()) -> tuple[Reason, ...]:
    """Every unreachable state, dead end and shadowed transition. `resting` names ends that still take events."""
    ways, shadowed = _live_ways(machine)
    ends = [*machine.final, *(machine.state_by_name[name] for name in resting)]
    return (*_unreachable_states(machine, ways), *_dead_ends(machine, ways, ends), *shadowed)


def reachable(starts: Iterable[N], ways: Iterable[tuple[N, N]]) -> set[N]:
    onward = defaultdict(list)
    for source, dest in ways:
        onward[source].append(dest)
    found, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += onward[node]
    return found


def _unreachable_states(machine: Lifecycle[Any, Any, Any], ways: set[tuple[Any, Any]]) -> Iterator[Reason]:
    """Every state can be reached from the initial one."""
    found = reachable([machine.initial], ways)
    for state in machine.states:
        if state not in found:
            fact = f"nothing leads from {state_name(machine.initial)} to {state_name(state)}"
            yield Reason("unreachable-state", fact, "add a transition to it, or remove it")


def _dead_ends(machine: Lifecycle[Any, Any, Any], ways: set[tuple[Any, Any]], ends: list[Any]) -> Iterator[Reason]:
    """Every state leads to a final one or, in a machine that never ends, takes some event."""
    if ends:
        sound, lack = reachable(ends, ((dest, source) for source, dest in ways)), "no final state"
    else:
        sound, lack = {source for source, _ in ways}, "nothing"
    for state in machine.states:
        if state not in sound:
            fact = f"{state_name(state)} is not final, and leads to {lack}"
            yield Reason("dead-end", fact, "add a transition out of it, or make it final")


def _live_ways(machine: Lifecycle[Any, Any, Any]) -> tuple[set[tuple[Any, Any]], list[Reason]]:
    """The source and destination of each way that can be taken, and a reason for each that cannot."""
    final = set(machine.final)
    earlier: dict[tuple[type, Any], list[tuple[int, tuple[Any, ...]]]] = defaultdict(list)
    ways, shadowed = set(), []
    for position, row in enumerate(machine.transitions):
        wildcard = ANY in row.sources
        sources = [state for state in machine.states if state not in final] if wildcard else dict.fromkeys(row.sources)
        hidden = {}
        for source in sources:
            rivals = earlier[row.event, source]
            rival = next((at for at, guards in rivals if _implied(guards, by=row.guards)), None)
            if rival is None:
                ways.add((source, source if row.dest in (None, SAME) else row.dest))
                rivals.append((position, row.guards))
            else:
                hidden[source] = rival
        if not wildcard or len(hidden) == len(sources):  # a wildcard may serve as the fallback for some states only
            shadowed += [_shadowed(position, row.event, source, rival) for source, rival in hidden.items()]
    return ways, shadowed


def _shadowed(position: int, event: type, source: object, rival: int) -> Reason:
    """Every transition can be taken: no earlier one for its event and state passes whenever it would."""
    fact = f"transitions[{position}] is never taken from {state_name(source)}: "
    fact += f"transitions[{rival}] takes {event.__name__} first"
    return Reason("shadowed-transition", fact, "put it first, or guard the earlier one")


def _implied(guards: Sequence[Any], by: Sequence[Any]) -> bool:
    """A guard implies itself, and one from a file also knows that `>= 90` implies `>= 80`."""
    implications = [other.implies for other in by if hasattr(other, "implies")]
    return all(guard in by or any(implies(guard) for implies in implications) for guard in guards)
