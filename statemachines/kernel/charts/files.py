"""Builds a chart from the parts of a definition file."""

from collections.abc import Iterable
from typing import Any

from statemachines.kernel.charts.configuration import renamed
from statemachines.kernel.charts.spelling import Always, History, Parallel, State, completion_of
from statemachines.kernel.charts.statechart import Statechart
from statemachines.kernel.clauses import reducer

__all__ = ["Always", "chart", "completion_of", "renamed"]


def chart(name: str, data_type: Any, *, states: Iterable[Any], **rest: Any) -> Statechart[str, Any, Any]:
    return Statechart(name, data_type, states=map(_state, states), **rest)


def _state(table: Any) -> Any:
    if isinstance(table, str):
        return table
    if table.history:
        return History(table.name, deep=table.history == "deep", initial=table.initial)
    kind = Parallel if table.parallel else State
    inside = [*map(_state, table.parallel or table.children)]
    return kind(table.name, inside, initial=table.initial, entry=reducer(table.on_enter), exit=reducer(table.on_exit))
