"""An instance's lifecycle, as SVG to stand in a page."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import TypeAlias

from markupsafe import Markup

from statemachines.drawing.diagram import draw
from statemachines.drawing.palette import VISITED
from statemachines.kernel.definition import trigger_type
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import Transition, on, state_name
from statemachines.operations.watching.cards import AnyMachine
from statemachines.operations.watching.trails import Arrival

Path: TypeAlias = tuple[Arrival, ...]


def picture(machine: AnyMachine | None, path: Path, current: str) -> Markup:
    """Without a definition, it shows the part of the machine that `path` went through."""
    return _drawn(machine, tuple(_renamed(machine, path, current)) if machine and machine.upgrades else path)


def _renamed(machine: AnyMachine, path: Path, current: str) -> Iterator[Arrival]:
    """The history keeps a state's old name. Its new one is where the same event now leads from the state before."""
    leads_to = defaultdict(set)
    for edge in machine.edges:
        leads_to[state_name(edge.source), edge.event.__name__].add(state_name(edge.dest))
    state = None
    for event, stored in path[:-1]:
        try:
            state = state_name(machine.read_state(stored))
        except ValueError:
            known = leads_to[state, event] if state else {state_name(machine.initial)}
            state = min(known) if len(known) == 1 and not machine.nested else stored
        yield event, state
    yield path[-1][0], current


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
