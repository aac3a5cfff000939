"""A `HierarchicalMachine` as a chart, and the rows on which that library and SCXML would part ways."""

from collections.abc import Iterator, Sequence
from itertools import permutations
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


def problems(states: Sequence[ForeignState], rows: Sequence[ForeignRow]) -> Iterator[tuple[str, str]]:
    parents = {state.name: state.parent for state in states}

    def line(name: str | None) -> list[str]:
        return [] if name is None else [*line(parents.get(name)), name]

    for state in (state for state in states if state.is_parallel):
        if len(state.initial) < sum(parent == state.name for parent in parents.values()):
            yield f"{state.name} runs only some of its children in parallel", _REWRITE

        def region(name: str | None, fork: str = state.name) -> str | None:
            return next((each for each in line(name) if parents.get(each) == fork), None)

        for row in rows:
            stays_in_region = region(row.source) == region(row.dest) not in (row.source, row.dest)
            if state.name in line(row.source) and region(row.dest) and not stays_in_region:
                yield (
                    f"{row.trigger} from {row.source} to {row.dest} would restart every region of {state.name}",
                    _REWRITE,
                )
        for one, other in permutations(
            (row for row in rows if region(row.source) or row.source in line(state.name)), 2
        ):
            if one.trigger == other.trigger and region(one.source) not in (None, region(other.source)):
                is_local = [row.dest is None or region(row.dest) is not None for row in (one, other)]
                if not all(is_local) if region(other.source) else None in (one.dest, other.dest) or not is_local[0]:
                    yield (
                        f"{one.trigger} is taken at once from {' and '.join(sorted({one.source, other.source}))}",
                        _REWRITE,
                    )
