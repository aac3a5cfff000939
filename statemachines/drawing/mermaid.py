"""Charts and sequences as Mermaid source."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from statemachines.drawing.chart import Box, Chart, Label, Tone, printable
from statemachines.drawing.palette import CURRENT, TONES, VISITED
from statemachines.drawing.sequence import Sequence
from statemachines.drawing.topology import HISTORIES, Kind

# A name serves as its own id unless Mermaid could read it as syntax, or as an id that it or we make up.
_OWN_ID = re.compile(
    r"(?!acc(title|descr)|as$|class|click|default|end$|hide|href|note|root|scale|state$|statediagram|style"
    r"|s\d+$|edge\d|constructor$|.*(direction|_start$|_end$)|(to|value|has|is|property)(?-i:[A-Z]))"
    r"[a-z][a-z0-9]*(_[a-z0-9]+)*",
    re.IGNORECASE | re.ASCII,
)
_SYNTAX = re.compile(r"[^\w /,-]|(?<![^\W_])[_-]|[_-](?![^\W_])|(?<=direction) |^ | $|\ufb02", re.IGNORECASE)
_STYLES = {
    "main": (TONES[Tone.MAIN], "stroke-width:2px"),
    "plain": (TONES[Tone.PLAIN], "stroke-width:1px"),
    "failure": (TONES[Tone.FAILURE], "stroke-dasharray:4 3"),
    "visited": (VISITED, "stroke-width:2px"),
    "current": (CURRENT, "stroke-width:3px"),
}
_EMPHASIS = {Tone.MAIN: "<b>{}</b>", Tone.PLAIN: "{}", Tone.FAILURE: "<i>{}</i>"}


def state_diagram(chart: Chart) -> str:
    ids = {name: name if _OWN_ID.fullmatch(name) else f"s{n}" for n, name in enumerate(chart.boxes)}
    lines = ["direction LR"] if chart.left_to_right else []
    lines += _states(chart.top, chart.initial, ids)
    for name, box in chart.boxes.items():
        lines += [f"{ids[name]} --> {ids[first]}" for first in box.state.initial if not box.children]
    for arrow in chart.arrows:
        lines.append(f"{ids[arrow.source]} --> {ids[arrow.dest]}: {_EMPHASIS[arrow.tone].format(_text(arrow.labels))}")
    lines += _ends(chart.top, ids)
    members = defaultdict(list)
    for name, box in chart.boxes.items():
        if not box.children:
            tone = box.tone if box.state.kind is Kind.PLAIN else Tone.PLAIN
            members["current" if box.current else "visited" if box.visited else tone.value].append(ids[name])
    for style, states in members.items():
        colours, stroke = _STYLES[style]
        lines.append(f"classDef {style} fill:{colours.fill},stroke:{colours.line},color:{colours.text},{stroke}")
        lines.append(f"class {','.join(states)} {style}")
    return _source("stateDiagram-v2", lines)


def sequence_diagram(sequence: Sequence) -> str:
    lines = [f"participant p{n} as {_escaped(title)}" for n, title in enumerate(sequence.lifelines)]
    for line in sequence.lines:
        if isinstance(line, str):
            lines.append(f"Note over p0,p{len(sequence.lifelines) - 1}: {_escaped(line)}")
            continue
        lines.append(f"p0->>p{line.lifeline}: {_escaped(line.event)}")
        if line.state is not None:
            lines.append(f"Note over p{line.lifeline}: {_escaped(line.state)}")
    return _source("sequenceDiagram", lines)


def _states(boxes: Iterable[Box], initial: Collection[str], ids: dict[str, str]) -> Iterator[str]:
    deeper = dict.fromkeys(initial)
    for box in boxes:
        yield from _state(box, ids)
        if deeper.pop(box.state.name, False) is None:
            yield f"[*] --> {ids[box.state.name]}"
    yield from (f"[*] --> {ids[name]}" for name in deeper)


def _state(box: Box, ids: dict[str, str]) -> Iterator[str]:
    id, title = ids[box.state.name], _escaped(box.state.title)
    title = f"{_escaped(letter)} {title}" if (letter := HISTORIES.get(box.state.kind)) else title
    lines = [*map(_escaped, box.state.notes), *(_text([label]) for label in box.internal)]
    if box.children:
        # Mermaid gives a group no compartment, and leaves room for only one line of title.
        yield f'state "{" · ".join([title, *lines]).replace("<br>", " ")}" as {id} {{'
        yield from (f"    {line}" for line in _inside(box, ids))
        yield "}"
    else:
        yield id if id == title and not lines else f'state "{title}" as {id}'
        yield from (f"{id}: {line}" for line in lines)


def _inside(box: Box, ids: dict[str, str]) -> Iterator[str]:
    if box.state.kind is not Kind.PARALLEL:
        # Mermaid puts a state in the last frame that mentions it, and ties a frame's arrows to its first node.
        yield from (f"[*] --> {ids[name]}" for name in box.state.initial)
        yield from (*_states(box.children, (), ids), *_ends(box.children, ids))
        return
    for n, region in enumerate(box.children):
        yield from ["--"] * (n > 0 and region.state.kind in (Kind.PLAIN, Kind.PARALLEL))
        if any(child.children for child in region.children):  # Mermaid 11 fails on it unless a plain node comes first
            yield f"[*] --> {ids[region.state.name]}"
        yield from _state(region, ids)


def _ends(boxes: Iterable[Box], ids: dict[str, str]) -> list[str]:
    return [f"{ids[box.state.name]} --> [*]" for box in boxes if box.final]


def _text(labels: Iterable[Label]) -> str:
    lines = []
    for label in labels:
        lines.append(_escaped(label.event) + (" ✓" if label.taken else ""))
        lines += [_escaped(f"into {', '.join(label.into)}")] * bool(label.into)
        lines += [f"[{_escaped(guard)}]" for guard in label.guards]
    return "<br>".join(lines)


def _escaped(text: str) -> str:
    return _SYNTAX.sub(lambda found: f"#{ord(found[0])};", printable(text))


def _source(kind: str, lines: Iterable[str]) -> str:
    return "".join([f"{kind}\n", *(f"    {line}\n" for line in lines)])
