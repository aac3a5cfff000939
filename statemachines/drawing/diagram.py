"""Draws machines, histories and counterexamples."""

import re
import threading
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from statemachines.drawing import chart, dot, fonts, foreign, mermaid, topology
from statemachines.drawing.sequence import sequence
from statemachines.kernel.errors import InvalidInput, missing_extra
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import state_name
from statemachines.kernel.world import Sent

if TYPE_CHECKING:
    from transitions import Machine

    from statemachines.kernel.explorer import Violation

_PNG_DPI, _PNG_MAX_INCHES = 144, 28
_SIDES = re.compile(rb"(<title>[^<:]*):w([^<:]*):w")  # Graphviz writes a loop's side into its title
_ENDS = re.compile(rb'<title>[^<]*(</title>\s*<g id="a_edge\d+"><a xlink:title="([^"]*) \xe2\x86\x92 ([^"]*)")')
"""In a chart it titles an arrow by the nodes that it was laid between, and only the tooltip has the row's own ends."""
_graphviz = threading.Lock()  # it keeps its state in globals


class Format(StrEnum):
    MERMAID = "mermaid"
    DOT = "dot"
    SVG = "svg"
    PNG = "png"

    @classmethod
    def of(cls, file: PurePath | None) -> "Format":
        """What the file's suffix says, or else Mermaid."""
        suffix = file.suffix.lower() if file else ""
        if suffix in (".pdf", ".jpg", ".jpeg", ".gif", ".webp"):
            raise InvalidInput.of(f"{file}: {suffix} is not a format that can be drawn", fix="use .svg or .png")
        return {".dot": cls.DOT, ".gv": cls.DOT, ".svg": cls.SVG, ".png": cls.PNG}.get(suffix, cls.MERMAID)


def draw(
    machine: "Lifecycle[Any, Any, Any] | Machine",
    format: str = Format.MERMAID,
    *,
    guards: bool = False,
    overview: bool = False,
    failures: Sequence[object] = (),
    history: topology.History = (),
    current: str | None = None,
) -> bytes:
    """Draw a machine's state diagram, and return the bytes of the file.

    Args:
        machine: One of our machines, or one of the `transitions` library.
        format: "mermaid", "dot", "svg" or "png". The last two need the `svg` extra.
        guards: Whether to show each transition's guards.
        overview: Whether to show only the transitions that change the state, from left to right.
        failures: States to grey out, besides the machine's own `failures`.
        history: A path to highlight, as pairs of an event's name and the name of the state that it led to.
        current: The name of the state to mark as the current one.
    """
    names = topology.topology_of(machine) if isinstance(machine, Lifecycle) else foreign.topology_of(machine)
    failed = [*names.failures, *map(state_name, failures)]
    if unknown := set(failed).difference(state.name for state in names.states):
        raise InvalidInput.of(*(f"failures: {names.name} has no state {name}" for name in sorted(unknown)))
    path = topology.path_of(machine, history, current)
    drawn = chart.chart(names._replace(failures=failed), path, guards=guards, overview=overview)
    if Format(format) is Format.MERMAID:
        return mermaid.state_diagram(drawn).encode()
    return _render(dot.state_diagram(drawn), format)


def draw_sequence(name: str, happenings: Iterable[Sent | str], format: str = Format.MERMAID) -> bytes:
    """A sequence diagram, with a lifeline for each instance. Text among the events stands as a heading."""
    drawn = sequence(name, happenings)
    if Format(format) is Format.MERMAID:
        return mermaid.sequence_diagram(drawn).encode()
    return _render(dot.sequence_diagram(drawn), format)


def draw_violation(violation: "Violation", format: str = Format.MERMAID) -> bytes:
    """Draw the steps that lead to a promise which `explore` found broken, and return the bytes of the file."""
    happenings: list[Sent | str] = []
    for number, step in enumerate(violation.trace, 1):
        happenings += [f"{number}. {step.move}", *step.sent]
    return draw_sequence(violation.rule, [*happenings, f"Broken: {violation.rule}"], format)


def _render(source: str, format: str) -> bytes:
    if format == Format.DOT:
        return source.encode()
    try:
        from pygraphviz import AGraph
    except ImportError:
        raise missing_extra("svg") from None
    with _graphviz, AGraph(string=source) as graph:
        fonts.load(AGraph)
        if format == Format.PNG:
            graph.graph_attr.update(dpi=_PNG_DPI, size=_PNG_MAX_INCHES)
        is_nested = bool(graph.graph_attr.get("compound"))
        graph.has_layout = bool(graph.graph_attr.get("layout"))  # we placed the nodes ourselves
        picture: bytes = graph.draw(format=str(format), prog=None if graph.has_layout else "dot")
    if format != Format.SVG:
        return picture
    return _ENDS.sub(rb"<title>\2&#45;&gt;\3\1", picture) if is_nested else _SIDES.sub(rb"\1\2", picture)
