"""Which of a chart's states stands above which.

Graphviz ranks nodes and knows little of the frames around them, so by itself it lets a frame stretch past its
neighbours. Here siblings are put in order as wholes, and each arrow is then laid from the upper end to the lower.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from statemachines.drawing.chart import Box, Chart
from statemachines.drawing.topology import HISTORIES, Kind


class Stacking:
    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self._onward: dict[str, list[str]] = defaultdict(list)
        defaults = [
            (name, first) for name, box in chart.boxes.items() if not box.children for first in box.state.initial
        ]
        for source, dest in (*defaults, *((arrow.source, arrow.dest) for arrow in chart.arrows)):
            if ends := self._siblings(source, dest):
                self._onward[ends[0]].append(ends[1])
        frames = (self._reentered(arrow.source, arrow.dest) for arrow in chart.arrows)
        self.turns = {number: frame for number, frame in enumerate(frames) if frame}
        """The arrows that leave a frame and enter it again, by position, each with that frame. They turn below it."""
        self._place: dict[str, int] = {}
        self._sort(chart.top, chart.initial)
        for box in chart.boxes.values():
            self._sort(box.children, box.state.initial)
        self.pairs = dict.fromkeys(self.in_order(one, other) for one in [*self._onward] for other in self._onward[one])
        """The siblings that an arrow joins, the upper one first."""
        self._above: dict[str, list[str]] = defaultdict(list)
        for upper, lower in self.pairs:
            self._above[lower].append(upper)
        self._foot = cache(self._measure)

    def in_order(self, one: str, other: str) -> tuple[str, str]:
        return (one, other) if self._place[one] < self._place[other] else (other, one)

    def is_upward(self, source: str, dest: str) -> bool:
        ends = self._siblings(source, dest)
        return ends is not None and self.in_order(*ends) != ends

    def is_first(self, name: str) -> bool:
        return not self._above[name]

    def lowest(self, box: Box) -> str | int:
        """What is at the foot of a state: the name of a leaf, or the position of an arrow that turns there."""
        inside = [child for child in box.children if child.state.kind not in HISTORIES]
        if not inside:
            return box.state.name
        middle_first = sorted(inside, key=lambda child: abs(inside.index(child) - len(inside) // 2))
        last = max(middle_first, key=lambda child: self._foot(child.state.name))
        return next((n for n, outer in self.turns.items() if outer == last.state.name), self.lowest(last))

    def feet(self, box: Box) -> Iterator[str | int]:
        """All that may end up at its foot, since arrows to the outside can pull any region or branch further down."""
        yield self.lowest(box)
        uppers = {upper for upper, _ in self.pairs}
        for child in box.children:
            if child.state.kind not in HISTORIES and child.state.name not in uppers:
                yield from self.feet(child)

    def _meeting(self, one: str, other: str) -> tuple[str | None, tuple[str, str] | None]:
        """The innermost state that is or holds both, and the two of its children that do, if they part there."""
        shared = None
        for a, b in zip(*(reversed([name, *self._chart.around(name)]) for name in (one, other)), strict=False):
            if a != b:
                return shared, (a, b)
            shared = a
        return shared, None

    def _siblings(self, one: str, other: str) -> tuple[str, str] | None:
        return None if self._reentered(one, other) else self._meeting(one, other)[1]

    def _reentered(self, source: str, dest: str) -> str | None:
        shared, parted = self._meeting(source, dest)
        box = self._chart.boxes[shared] if shared else None
        return shared if box and box.children and (not parted or box.state.kind is Kind.PARALLEL) else None

    def _measure(self, name: str) -> int:
        """How many ranks below the top of its parent a state ends."""
        children = self._chart.boxes[name].children
        inside = max((self._foot(child.state.name) for child in children), default=0)
        height = inside + (self._chart.boxes[name].state.kind is not Kind.PARALLEL) + (name in self.turns.values())
        return height + max(map(self._foot, self._above[name]), default=0)

    def _sort(self, boxes: Iterable[Box], initial: Iterable[str]) -> None:
        """Depth first from the initial state, so that only the arrows that close a circle point upwards."""
        names = [box.state.name for box in boxes]
        firsts = [name for first in initial for name in (first, *self._chart.around(first)) if name in names]
        seen: set[str] = set()

        def finished(name: str) -> Iterator[str]:
            if name not in seen:
                seen.add(name)
                for dest in self._onward[name]:
                    yield from finished(dest)
                yield name

        for start in (*firsts, *names):
            for name in reversed([*finished(start)]):
                self._place[name] = len(self._place)
