"""Charts and sequences as Graphviz source. Classes on every element let a page restyle the SVG."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from html import escape
from math import isqrt

from statemachines.drawing.chart import Arrow, Box, Chart, Label, Tone, printable
from statemachines.drawing.palette import CURRENT, GROUP, TONES, VISITED, Colours
from statemachines.drawing.sequence import Message, Sequence
from statemachines.drawing.stacking import Stacking
from statemachines.drawing.topology import HISTORIES, Kind

_FONT = "Helvetica,Arial,sans-serif"
_MAIN, _PLAIN, _MUTED = TONES[Tone.MAIN], TONES[Tone.PLAIN], TONES[Tone.FAILURE]
_MAX_STATES, _MAX_NESTED, _MAX_SPAN = 200, 300, 1800
"""Larger charts go on a grid. A layered layout's time grows with the cube of how many states its arrows pass."""
_PINNED = {"layout": "nop2", "splines": "line", "outputorder": "edgesfirst"}
_COLUMN_LINES = 7
_GAP = '<td width="6"></td>'
_CLEARANCE = '<tr><td height="5"></td></tr>'  # keeps a label off the frames above and below it
_CHARACTER, _LINE = 7.5, 30  # points


class _Html(str):
    """An attribute's value that is markup."""


def state_diagram(chart: Chart) -> str:
    position = {name: position for position, name in enumerate(chart.boxes)}
    span = sum(abs(position[arrow.source] - position[arrow.dest]) for arrow in chart.arrows)
    direction = "LR" if chart.left_to_right else "TB"
    layout: Mapping[str, object]
    is_nested = any(box.children for box in chart.top)
    if len(position) > (_MAX_NESTED if is_nested else _MAX_STATES) or span > _MAX_SPAN:
        layout, lines = _PINNED, _Flat(chart, position, on_grid=True).lines()
    elif is_nested:
        spacing = {"nodesep": 0.35, "ranksep": 0.4, "fontname": _FONT}
        layout = {"rankdir": direction, "compound": "true", "newrank": "true", **spacing}
        lines = _Nested(chart, position).lines()
    else:
        layout, lines = {"rankdir": direction, "nodesep": 0.4, "ranksep": 0.4}, _Flat(chart, position).lines()
    return _source(chart.name, _attributes("statemachine", **layout), lines)


class _Flat:
    """Every state is a node."""

    def __init__(self, chart: Chart, position: Mapping[str, int], *, on_grid: bool = False) -> None:
        self.chart, self.position, self.on_grid = chart, position, on_grid
        self.id = partial(_id, position)
        self.cell = 90 + _CHARACTER * max((len(box.state.title) for box in chart.boxes.values()), default=0)

    def lines(self) -> Iterator[str]:
        for name, box in self.chart.boxes.items():
            group = "main" if box.tone is Tone.MAIN else None
            yield f"{self.id(name)} {_node(box, group=group, **self.place(name))}"
            if name in self.chart.initial:
                start = f'"start {self.position[name]}"'
                yield f"{start} {_dot(_MAIN, group=group, **self.place(name, 1.5 * _LINE))}"
                yield f"{start} -> {self.id(name)} {_attributes('start', color=_MAIN.line, penwidth=2, weight=100)}"
            regions = [child.state.name for child in box.children if box.state.kind is Kind.PARALLEL]
            for first in box.state.initial or regions:
                entry = _attributes("start", dir="both", arrowtail="dot", color=_PLAIN.line)
                yield f"{self.id(name)} -> {self.id(first)} {entry}"
        for arrow in self.chart.arrows:
            # Other arrows leave the main path to its right, so its loops go on the left.
            side = "w" if arrow.source == arrow.dest and self.chart.boxes[arrow.source].tone is Tone.MAIN else None
            weight = 100 if arrow.tone is Tone.MAIN else None
            line = _line(arrow, label=_label(arrow), weight=weight, tailport=side, headport=side)
            yield f"{self.id(arrow.source)} -> {self.id(arrow.dest)} {line}"

    def place(self, name: str, above: float = 0) -> dict[str, str]:
        """On the grid, rows run to and fro, so that neighbours in the table stay neighbours."""
        if not self.on_grid:
            return {}
        width = isqrt(len(self.position) // 2) + 1
        row, column = divmod(self.position[name], width)
        return {"pos": _at(self.cell * (width - 1 - column if row % 2 else column), 3 * _LINE * row - above)}


class _Nested:
    """A state with children is a cluster. That is no node, so an arrow runs to a node inside and is clipped."""

    def __init__(self, chart: Chart, position: Mapping[str, int]) -> None:
        self.chart, self.position, self.stacking = chart, position, Stacking(chart)
        self.joined: set[tuple[str, str]] = set()
        self.id = partial(_id, position)

    def lines(self) -> Iterator[str]:
        yield f'"start -" {_dot(_MAIN)}'
        yield from self.states(self.chart.top)
        yield from self.entrance('"start -"', None, self.chart.initial, color=_MAIN.line, penwidth=2)
        for name, box in self.chart.boxes.items():
            if not box.children:
                for first in box.state.initial:
                    yield self.downwards(name, first, partial(_attributes, "start", color=_PLAIN.line, style="dotted"))
            elif box.state.kind is not Kind.PARALLEL:
                yield from self.entrance(self.top(name), name, box.state.initial, color=_PLAIN.line)
        for number, arrow in enumerate(self.chart.arrows):
            yield from self.arrow(number, arrow)
        for upper, lower in self.stacking.pairs:
            if self.cluster(upper) or self.cluster(lower):
                yield from self.above(self.bottom(upper), lower)
                for foot in self.stacking.feet(self.chart.boxes[upper]):
                    yield from self.above(self.node(foot), lower, weight=0)

    def states(self, boxes: Iterable[Box], *, are_regions: bool = False) -> Iterator[str]:
        for box in boxes:
            name, is_region = box.state.name, are_regions and box.state.kind in (Kind.PLAIN, Kind.PARALLEL)
            if not box.children:
                yield f"{self.id(name)} {_node(box, style='rounded,filled,dashed' if is_region else None)}"
                continue
            inside = [f"graph {_frame(box, is_region)}"]
            if box.state.kind is not Kind.PARALLEL:
                inside.append(f"{self.top(name)} {_dot(_PLAIN, style=None if box.state.initial else 'invis')}")
            inside += self.states(box.children, are_regions=box.state.kind is Kind.PARALLEL)
            yield from (f"subgraph {self.cluster(name)} {{", *(f"    {line}" for line in inside), "}")

    def entrance(self, dot: str, parent: str | None, initial: Iterable[str], **look: object) -> Iterator[str]:
        for first in initial:
            yield self.join(dot, self.top(first), _attributes("start", **look, lhead=self.cluster(first), weight=4))
        for box in self.chart.boxes[parent].children if parent else self.chart.top:
            if self.stacking.is_first(box.state.name) and (box.children or not box.initial):
                yield from self.above(dot, box.state.name, weight=0 if box.state.kind in HISTORIES else 1)

    def arrow(self, number: int, arrow: Arrow) -> Iterator[str]:
        source, dest = arrow.source, arrow.dest
        if outer := self.stacking.turns.get(number):
            # Graphviz cannot join a cluster to its own inside, and such a row does leave the state and come back.
            turn, frames = f'"turn {number}"', [self.cluster(name) for name in reversed(self.chart.around(outer))]
            node = _attributes(
                _tones(arrow), label=_label(arrow), shape="plain", style="", height=0, tooltip=_ends(arrow)
            )
            yield "".join(f"subgraph {frame} {{ " for frame in frames) + f"{turn} {node}" + " }" * len(frames)
            for end, way in (source, "none"), (dest, "back"):
                yield self.join(self.bottom(end), turn, _line(arrow, dir=way, ltail=self.cluster(end)))
            return
        yield self.downwards(source, dest, partial(_line, arrow, label=_label(arrow, _CLEARANCE)))

    def downwards(self, source: str, dest: str, attributes: Callable[..., str]) -> str:
        is_upward = self.stacking.is_upward(source, dest)
        upper, lower = (dest, source) if is_upward else (source, dest)
        way = {"dir": "back"} if is_upward else {"weight": 2}
        line = attributes(ltail=self.cluster(upper), lhead=self.cluster(lower), **way)
        return self.join(self.bottom(upper), self.top(lower), line)

    def join(self, tail: str, head: str, attributes: str) -> str:
        self.joined.add((tail, head))
        return f"{tail} -> {head} {attributes}"

    def above(self, node: str, name: str, weight: int = 1) -> Iterator[str]:
        """Unseen lines that keep the whole of a state below `node`."""
        for top in self.tops(name):
            if (node, top) not in self.joined:
                yield self.join(node, top, _attributes(None, style="invis", weight=weight))

    def cluster(self, name: str) -> str | None:
        return f"cluster_{self.position[name]}" if self.chart.boxes[name].children else None

    def tops(self, name: str) -> list[str]:
        box = self.chart.boxes[name]
        if box.state.kind is Kind.PARALLEL:
            return [top for region in box.children for top in self.tops(region.state.name)]
        return [f'"start {self.position[name]}"' if box.children else self.id(name)]

    def top(self, name: str) -> str:
        return (tops := self.tops(name))[(len(tops) - 1) // 2]

    def bottom(self, name: str) -> str:
        return self.node(self.stacking.lowest(self.chart.boxes[name]))

    def node(self, foot: str | int) -> str:
        return f'"turn {foot}"' if isinstance(foot, int) else self.id(foot)


def _id(position: Mapping[str, int], name: str) -> str:
    """The name itself where that needs no escaping, so that the source reads like the table."""
    return f'"{name}"' if name.isidentifier() else f'"state {position[name]}"'


def _line(arrow: Arrow, **more: object) -> str:
    return _attributes(
        _tones(arrow),
        color=(VISITED if arrow.taken else TONES[arrow.tone]).line,
        penwidth=2 if arrow.tone is Tone.MAIN or arrow.taken else None,
        style="dashed" if arrow.tone is Tone.FAILURE else None,
        tooltip=_ends(arrow),
        **more,
    )


def _tones(arrow: Arrow) -> str:
    return _classes("transition", arrow.tone, taken=arrow.taken)


def _ends(arrow: Arrow) -> str:
    return f"{arrow.source} → {arrow.dest}"


def _label(arrow: Arrow, clearance: str = "") -> _Html:
    cells = (_cell(label, TONES[arrow.tone], bold=arrow.tone is Tone.MAIN) for label in arrow.labels)
    rows = "".join(f"<tr>{_GAP}{cell}{_GAP * 3}</tr>" for cell in cells)
    return _Html(f'<table border="0" cellspacing="0" cellpadding="1">{clearance}{rows}{clearance}</table>')


def _node(box: Box, **more: object) -> str:
    colours = VISITED if box.visited else _PLAIN
    if letter := HISTORIES.get(box.state.kind):
        size = {"shape": "ellipse", "height": 0.36, "margin": 0.02, "fontsize": 10.5}
        classes = _classes("state", "history", visited=box.visited)
        label = _Html(f"<b>{letter}</b>&#160;{_escaped(box.state.title)}")
        return _attributes(classes, label=label, **size, **_painted(colours), tooltip=box.state.name, **more)
    return _box(box, **more)


def _dot(colours: Colours, **more: object) -> str:
    return _attributes("start", shape="point", width=0.14 if colours is _MAIN else 0.1, color=colours.line, **more)


def _frame(box: Box, is_region: bool) -> str:
    colours = _MUTED if box.tone is Tone.FAILURE else GROUP
    title = f'<font point-size="13.5" color="{colours.text}"><b>{_escaped(box.state.title)}</b></font>'
    rows = "".join(f"<tr>{cell}</tr>" for cell in (f'<td align="left">{title}</td>', *_compartment(box)))
    return _attributes(
        _classes("group", region=is_region, active=box.current),
        label=_Html(f'<table border="0" cellspacing="0" cellpadding="1">{rows}</table>'),
        labeljust="l",
        style="rounded,filled,dashed" if is_region else "rounded,filled",
        fillcolor=_PLAIN.fill if is_region else colours.fill,
        color=CURRENT.line if box.current else colours.line,
        penwidth=1 if is_region else 1.5,
        margin=12,
        tooltip=box.state.name,
    )


def _compartment(box: Box) -> list[str]:
    notes = (Label(note, (), taken=False, automatic=True) for note in box.state.notes)
    return [_cell(label, _PLAIN) for label in (*notes, *box.internal)]


def _box(box: Box, **more: object) -> str:
    colours = CURRENT if box.current else VISITED if box.visited else TONES[box.tone]
    cells = _compartment(box)
    columns = 2 if len(cells) > _COLUMN_LINES else 1
    height = -(-len(cells) // columns)
    rows = [f'<tr><td colspan="{2 * columns - 1}" cellpadding="4"><b>{_escaped(box.state.title)}</b></td></tr>']
    if cells:
        rows += ["<hr/>", *(f"<tr>{_GAP.join(cells[row::height])}</tr>" for row in range(height))]
    flags = {"initial": box.initial, "final": box.final, "current": box.current, "visited": box.visited}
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
    event = f"<i>{event}</i>" if label.automatic else event
    text = f'<font point-size="10.5" color="{(VISITED if label.taken else colours).text}">{event}</font>'
    details = [*[f"into {', '.join(label.into)}"] * bool(label.into), *(f"[{guard}]" for guard in label.guards)]
    small = (f'<br/><font point-size="9" color="{_MUTED.text}">{_escaped(detail)}</font>' for detail in details)
    return f'<td align="left" balign="left" valign="top">{text}{"".join(small)}</td>'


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
