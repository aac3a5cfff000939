"""Charts and sequences as Graphviz source. Classes on every element let a page restyle the SVG."""

from collections.abc import Iterable, Iterator
from html import escape
from math import isqrt

from statemachines.drawing.chart import Arrow, Box, Chart, Label, Tone, printable
from statemachines.drawing.palette import CURRENT, TONES, VISITED, Colours
from statemachines.drawing.sequence import Message, Sequence

_FONT = "Helvetica,Arial,sans-serif"
_MAIN, _PLAIN, _MUTED = TONES[Tone.MAIN], TONES[Tone.PLAIN], TONES[Tone.FAILURE]
_MAX_STATES, _MAX_SPAN = 200, 1800
"""Larger charts go on a grid. A layered layout's time grows with the cube of how many states its arrows pass."""
_PINNED = {"layout": "nop2", "splines": "line", "outputorder": "edgesfirst"}
_COLUMN_LINES = 7
_GAP = '<td width="6"></td>'
_CHARACTER, _LINE = 7.5, 30  # points


class _Html(str):
    """An attribute's value that is markup."""


def state_diagram(chart: Chart) -> str:
    return _StateDiagram(chart).source()


class _StateDiagram:
    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self.position = {name: position for position, name in enumerate(chart.boxes)}
        span = sum(abs(self.position[arrow.source] - self.position[arrow.dest]) for arrow in chart.arrows)
        self.layered = len(chart.boxes) <= _MAX_STATES and span <= _MAX_SPAN
        self.cell = 90 + _CHARACTER * max((len(box.state.title) for box in chart.boxes.values()), default=0)

    def source(self) -> str:
        direction = "LR" if self.chart.left_to_right else "TB"
        layout = {"rankdir": direction, "nodesep": 0.4, "ranksep": 0.4} if self.layered else _PINNED
        lines = [*self.boxes(self.chart.top), *map(self.arrow, self.chart.arrows)]
        return _source(self.chart.name, _attributes("statemachine", **layout), lines)

    def id(self, name: str) -> str:
        """The name itself where that needs no escaping, so that the source reads like the table."""
        return f'"{name}"' if name.isidentifier() else f'"state {self.position[name]}"'

    def place(self, name: str, above: float = 0) -> dict[str, str]:
        """On the grid, rows run to and fro, so that neighbours in the table stay neighbours."""
        if self.layered:
            return {}
        width = isqrt(len(self.position) // 2) + 1
        row, column = divmod(self.position[name], width)
        return {"pos": _at(self.cell * (width - 1 - column if row % 2 else column), 3 * _LINE * row - above)}

    def boxes(self, boxes: Iterable[Box]) -> Iterator[str]:
        for box in boxes:
            name, id = box.state.name, self.id(box.state.name)
            group = "main" if box.tone is Tone.MAIN else None
            node = f"{id} {_box(box, group=group, **self.place(name))}"
            if box.children and self.layered:
                frame = _attributes("group", style="rounded", color=_MUTED.line, margin=14, tooltip=" ")
                yield f"subgraph cluster_{self.position[name]} {{"
                yield from (f"    {line}" for line in (f"graph {frame}", node, *self.boxes(box.children)))
                yield "}"
            else:
                yield from (node, *self.boxes(box.children))
            if box.state.initial and box.state.parent is None:
                dot = _attributes(
                    "start", shape="point", width=0.14, color=_MAIN.line, group=group, **self.place(name, 1.5 * _LINE)
                )
                start = f'"start {self.position[name]}"'
                yield f"{start} {dot}"
                yield f"{start} -> {id} {_attributes('start', color=_MAIN.line, penwidth=2, weight=100)}"
            for child in box.children:
                if child.state.initial:
                    entry = _attributes("start", dir="both", arrowtail="dot", color=_PLAIN.line)
                    yield f"{id} -> {self.id(child.state.name)} {entry}"

    def arrow(self, arrow: Arrow) -> str:
        colours, main = VISITED if arrow.taken else TONES[arrow.tone], arrow.tone is Tone.MAIN
        rows = "".join(
            f"<tr>{_GAP}{_cell(label, TONES[arrow.tone], bold=main)}{_GAP * 3}</tr>" for label in arrow.labels
        )
        # Other arrows leave the main path to its right, so its loops go on the left.
        side = "w" if arrow.source == arrow.dest and self.chart.boxes[arrow.source].tone is Tone.MAIN else None
        attributes = _attributes(
            _classes("transition", arrow.tone, taken=arrow.taken),
            label=_Html(f'<table border="0" cellspacing="0" cellpadding="1">{rows}</table>'),
            color=colours.line,
            penwidth=2 if main or arrow.taken else None,
            style="dashed" if arrow.tone is Tone.FAILURE else None,
            weight=100 if main else None,
            tailport=side,
            headport=side,
            tooltip=f"{arrow.source} → {arrow.dest}",
        )
        return f"{self.id(arrow.source)} -> {self.id(arrow.dest)} {attributes}"


def _box(box: Box, **more: object) -> str:
    colours = CURRENT if box.current else VISITED if box.visited else TONES[box.tone]
    columns = 2 if len(box.internal) > _COLUMN_LINES else 1
    height = -(-len(box.internal) // columns)
    rows = [f'<tr><td colspan="{2 * columns - 1}" cellpadding="4"><b>{_escaped(box.state.title)}</b></td></tr>']
    if box.internal:
        cells = [_cell(label, _PLAIN) for label in box.internal]
        rows += ["<hr/>", *(f"<tr>{_GAP.join(cells[row::height])}</tr>" for row in range(height))]
    flags = {"initial": box.state.initial, "final": box.final, "current": box.current, "visited": box.visited}
    return _attributes(
        _classes("state", box.tone, **flags),
        label=_Html(
            f'<table border="0" cellspacing="0" cellpadding="2" color="{colours.line}">{"".join(rows)}</table>'
        ),
        **_painted(colours),
        penwidth=2.5 if box.current else 1.5 if box.tone is Tone.MAIN else None,
        peripheries=2 if box.final else None,
        tooltip=box.state.name,
        **more,
    )


def _cell(label: Label, colours: Colours, *, bold: bool = False) -> str:
    event = f"<b>{_escaped(label.event)}</b>" if bold or label.taken else _escaped(label.event)
    text = f'<font point-size="10.5" color="{(VISITED if label.taken else colours).text}">{event}</font>'
    guards = (f'<br/><font point-size="9" color="{_MUTED.text}">[{_escaped(g)}]</font>' for g in label.guards)
    return f'<td align="left" balign="left" valign="top">{text}{"".join(guards)}</td>'


def sequence_diagram(sequence: Sequence) -> str:
    messages = [line for line in sequence.lines if isinstance(line, Message)]
    texts = [*sequence.lifelines, *(message.state or "" for message in messages)]
    gap = _CHARACTER * max(map(len, texts)) + 24
    first = _CHARACTER * max((len(message.event) for message in messages), default=0) + gap / 2 + 16
    across = [0, *(first + gap * n for n in range(len(sequence.lifelines) - 1))]
    lines = []
    for n, title in enumerate(sequence.lifelines):
        head = _attributes(
            "state main", label=_Html(f"<b>{_escaped(title)}</b>"), pos=_at(across[n], 0), **_painted(_MAIN)
        )
        lines += [f"head{n} {head}", f"foot{n} {_point(across[n], _LINE * (len(sequence.lines) + 1.2))}"]
        lines.append(f"head{n} -> foot{n} {_attributes('lifeline', dir='none', style='dashed', color=_MUTED.line)}")
    for n, line in enumerate(sequence.lines):
        y = _LINE * (n + 1.5)
        text, colours = (line, VISITED) if isinstance(line, str) else (line.event, _PLAIN)
        lines.append(f"text{n} {_caption(text, colours, y - 9)}")
        if isinstance(line, Message):
            x = across[line.lifeline]
            state = _attributes(
                "state",
                label=_Html(_escaped(line.state or " ")),
                pos=_at(x, y),
                fontsize=10.5,
                height=0.28,
                **_painted(_PLAIN),
            )
            lines += [f"from{n} {_point(0, y)}", f"to{n} {_point(x, y) if line.state is None else state}"]
            lines.append(f"from{n} -> to{n} {_attributes('transition', color=_MAIN.line)}")
    return _source(sequence.name, _attributes("statemachine sequence", **_PINNED), lines)


def _caption(text: str, colours: Colours, y: float) -> str:
    """Text that starts at the caller's lifeline."""
    width = _CHARACTER * len(printable(text)) + 8
    cell = _cell(Label(text, (), taken=colours is VISITED), colours).replace("<td ", f'<td width="{width:.0f}" ', 1)
    label = _Html(f'<table border="0" cellspacing="0" cellpadding="0"><tr>{cell}</tr></table>')
    return _attributes("caption", label=label, shape="plain", style="", pos=_at(width / 2 + 6, y))


def _point(x: float, y: float) -> str:
    return _attributes(None, shape="point", width=0, height=0, style="invis", pos=_at(x, y))


def _at(x: float, y: float) -> str:
    return f"{x:.0f},{-y:.0f}"


def _painted(colours: Colours) -> dict[str, str]:
    return {"fillcolor": colours.fill, "color": colours.line, "fontcolor": colours.text}


def _classes(*always: str, **flags: bool) -> str:
    return " ".join([*always, *(flag for flag, is_set in flags.items() if is_set)])


def _attributes(classes: str | None, /, **values: object) -> str:
    given = {"class": classes, **values}
    return f"[{', '.join(f'{key}={_value(value)}' for key, value in given.items() if value is not None)}]"


def _value(value: object) -> str:
    if isinstance(value, _Html):
        return f"<{value}>"
    return f'"{_escaped(value)}"' if isinstance(value, str) else str(value)


def _escaped(text: str) -> str:
    """Graphviz expands entities and backslashes in markup and in quoted strings alike."""
    return escape(printable(text)).replace("&#x27;", "'").replace("\\", "\\\\").replace("]", "&#93;")


def _source(name: str, attributes: str, lines: Iterable[str]) -> str:
    defaults = [
        f"graph {attributes}",
        f"graph {_attributes(None, pad=0.2, tooltip=name)}",
        f'node [fontname="{_FONT}", fontsize=13.5, shape=box, style="rounded,filled", margin="0.12,0.04", height=0.4]',
        f'edge [fontname="{_FONT}", arrowsize=0.7]',
    ]
    return "".join(["digraph machine {\n", *(f"    {line}\n" for line in (*defaults, *lines)), "}\n"])
