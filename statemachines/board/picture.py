"""An instance's lifecycle, as SVG to stand in a page."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Any, TypeAlias

from markupsafe import Markup

from statemachines.drawing.diagram import draw
from statemachines.drawing.palette import VISITED
from statemachines.journal.rows import Entry
from statemachines.kernel.definition import trigger_type
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import Transition, on

AnyMachine: TypeAlias = Lifecycle[Any, Any, Any]
Path: TypeAlias = tuple[tuple[str, str], ...]
"""Each event's name, with the state that it led to."""


def picture(machine: AnyMachine | None, history: Sequence[Entry]) -> Markup:
    """Without a definition, it shows the part of the machine that `history` went through."""
    arrivals = (next(stay) for _, stay in groupby(history, lambda entry: entry.state))
    return _drawn(machine, tuple((entry.event, entry.state) for entry in arrivals))


@lru_cache(maxsize=64)
def _drawn(machine: AnyMachine | None, path: Path) -> Markup:
    svg = draw(machine or _travelled(path), "svg", overview=True, history=path).decode()
    svg = re.sub("<title>.*?</title>", "", svg[svg.index("<svg") :])  # Graphviz's own names would show as tooltips
    return Markup(svg.replace(f'fill="{VISITED.text}"', 'class="taken"'))


def _travelled(path: Path) -> AnyMachine:
    events = {event: trigger_type(event) for event in dict(path)}
    steps = dict.fromkeys((event, source, dest) for (_, source), (event, dest) in pairwise(path))
    moves: list[Transition[str, object]] = [on(events[event], source, dest) for event, source, dest in steps]
    return Lifecycle("path", object, initial=path[0][1], transitions=moves)
