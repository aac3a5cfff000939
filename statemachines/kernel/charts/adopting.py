"""A `HierarchicalMachine` as a chart, and the rows on which that library and SCXML would part ways."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from itertools import product
from typing import Any

from statemachines.kernel.charts.spelling import Parallel, State
from statemachines.kernel.charts.statechart import Statechart
from statemachines.kernel.foreign import ForeignRow, ForeignState

_REWRITE = "write this machine as a Statechart, where SCXML says what happens"


def chart(name: str, states: Sequence[ForeignState], **parts: Any) -> Statechart[str, Any, Any]:
    def inside(parent: str | None) -> list[State[str]]:
        return [written(state) for state in states if state.parent == parent]

    def written(state: ForeignState) -> State[str]:
        children = inside(state.name)
        if state.is_parallel:
            return Parallel(state.name, children)
        if children and not state.initial:  # the library then rests in the parent, with no child active
            children.insert(0, State(f"{state.name}_itself"))
        return State(state.name, children, initial=state.initial or None)

    return Statechart(name, dict[str, Any], states=inside(None), **parts)


def exact_states(states: Sequence[ForeignState]) -> dict[str, object]:
    """What the model's state is in each state that tells it: a leaf in no region."""
    parents = {state.name: state.parent for state in states}
    forks, holders = {state.name for state in states if state.is_parallel}, {*parents.values()}
    leaves = (state for state in states if state.name not in holders and forks.isdisjoint(_line(parents, state.name)))
    return {leaf.name: leaf.own.value if isinstance(leaf.own.value, Enum) else leaf.name for leaf in leaves}


def problems(
    states: Sequence[ForeignState], rows: Sequence[ForeignRow], initial: Sequence[str]
) -> Iterator[tuple[str, str]]:
    parents = {state.name: state.parent for state in states}
    for early, late in product([row for row in rows if row.scope], rows):
        is_around = early.trigger == late.trigger and early.source in _line(parents, late.source)[1:]
        if is_around and len(late.scope) < len(early.scope):
            yield f"{early.trigger} from {early.source} goes before the one from {late.source}, inside it", _REWRITE
    for fork in (state for state in states if state.is_parallel):
        yield from ((fact, _REWRITE) for fact in _Regions(fork, parents).disputes(rows, initial))


class _Regions:
    """Of one parallel state. The library moves each by itself, where SCXML keeps them all active and in step."""

    def __init__(self, fork: ForeignState, parents: Mapping[str, str | None]) -> None:
        self._fork, self._parents = fork, parents

    def disputes(self, rows: Sequence[ForeignRow], initial: Sequence[str]) -> Iterator[str]:
        fork, region = self._fork.name, self._region
        if len(self._fork.initial) < [*self._parents.values()].count(fork) or any(map(region, initial)):
            yield f"{fork} starts only some of its regions"
        for row in rows:
            if region(row.dest) and not (region(row.source) == region(row.dest) not in (row.source, row.dest)):
                yield f"{row.trigger} from {row.source} to {row.dest} moves one region of {fork} without the others"
        inside = [row for row in rows if region(row.source)]
        around = [row for row in rows if row.source in _line(self._parents, fork)]
        for one, other in product(inside, inside + around):
            if one.trigger == other.trigger and region(one.source) != region(other.source) and self._clash(one, other):
                yield f"{one.trigger} is taken at once from {' and '.join(sorted([one.source, other.source]))}"

    def _clash(self, one: ForeignRow, other: ForeignRow) -> bool:
        if self._region(other.source):
            return any(row.dest and not self._region(row.dest) for row in (one, other))
        return one.dest is None or not self._region(one.dest)

    def _region(self, name: str | None) -> str | None:
        return next((each for each in _line(self._parents, name) if self._parents.get(each) == self._fork.name), None)


def _line(parents: Mapping[str, str | None], name: str | None) -> list[str]:
    return [] if name is None else [name, *_line(parents, parents.get(name))]
