"""A chart's states as a tree, numbered in the order in which they were written, and what can be wrong with one."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

from statemachines.kernel.charts.spelling import History, Parallel, State
from statemachines.kernel.table import listed, state_name


class Node:
    """A state in its place. Nodes sort in document order, in which a parent comes before its children."""

    def __init__(self, written: State[Any] | History[Any], parent: "Node | None", position: int) -> None:
        self.state = written.name
        self.name = state_name(written.name)
        self.position = self.last = position
        """Its descendants have the positions after its own, up to `last`."""
        self.ancestors: tuple[Node, ...] = (parent, *parent.ancestors) if parent else ()
        """Its parent first, and the root last."""
        self.children: list[Node] = []
        self.histories: list[Node] = []
        self.initial: tuple[Node, ...] = ()
        """Where entering it leads, or where a history state does the first time."""
        self.written = written
        self.parallel = isinstance(written, Parallel)
        self.history = isinstance(written, History)
        self.deep = isinstance(written, History) and written.deep
        self.entry, self.exit = (written.entry, written.exit) if isinstance(written, State) else (None, None)
        self.final = False

    @property
    def parent(self) -> "Node":
        return self.ancestors[0]

    def holds(self, other: "Node") -> bool:
        """Whether `other` is a descendant."""
        return self.position < other.position <= self.last

    def __lt__(self, other: "Node") -> bool:
        return self.position < other.position

    def __repr__(self) -> str:
        return self.name


class Tree:
    def __init__(self, states: Iterable[Any], initial: Any, final: Collection[Any]) -> None:
        self.nodes: list[Node] = []
        """All but the root, which stands for the chart itself."""
        self.root = Node(State("the chart", tuple(states), initial=initial), None, -1)
        self._grow(self.root)
        self.by_name = {node.name: node for node in self.nodes}
        for node in self.find(final):
            node.final = True
        for node in (self.root, *self.nodes):
            node.initial = self.find(listed(node.written.initial)) or _default(node)

    def find(self, states: Iterable[Any]) -> tuple[Node, ...]:
        """The nodes of those of `states` that it has."""
        return tuple(self.by_name[name] for name in map(state_name, states) if name in self.by_name)

    def problems(self) -> Iterator[str]:
        if not self.root.children:
            yield "a chart needs a state"
        for node in (self.root, *self.nodes):
            yield from (f"{node} {problem}" for problem in _problems(node))

    def _grow(self, parent: Node) -> None:
        for child in listed(parent.written.children) if isinstance(parent.written, State) else ():
            node = Node(child if isinstance(child, State | History) else State(child), parent, len(self.nodes))
            self.nodes.append(node)
            (parent.histories if node.history else parent.children).append(node)
            self._grow(node)
        parent.last = len(self.nodes) - 1


def clashes(nodes: Sequence[Node]) -> Iterator[str]:
    """What keeps `nodes` from being entered together. A history state speaks for the whole of its parent."""
    for one, other in combinations(nodes, 2):
        a, b = (node.parent if node.history else node for node in (one, other))
        if a is b or a.holds(b) or b.holds(a) or not next(each for each in a.ancestors if each.holds(b)).parallel:
            yield f"{one} and {other}, which are not in different regions of a parallel state"
            return


def _default(node: Node) -> tuple[Node, ...]:
    if node.history and not any(each in node.parent.histories for each in node.parent.initial):
        return node.parent.initial
    holder = node.parent if node.history else node
    return tuple(holder.children if holder.parallel else holder.children[:1])


def _problems(node: Node) -> Iterator[str]:
    holder, outermost = node.parent if node.history else node, len(node.ancestors) == 1
    if node.history and outermost:
        yield "is a history state, which belongs among the children of the state that it remembers"
    if node.ancestors and (node.parallel or node.histories) and not node.children:
        yield "needs children, other than history states"
    if node.final and (node.children or node.history):
        yield "cannot be final, since only a plain state with no children can"
    if node.final and node.parent.parallel:
        yield "cannot be final, since it is a region; give the region a final child"
    if node.final and outermost and node.exit:
        yield "ends the machine, so its exit reducer would never run"
    for first in node.initial:
        if not holder.holds(first):
            yield f"starts in {first}, which is not inside {holder}"
        elif node.history and first in holder.histories:
            yield f"starts in {first}, which is a history state of {holder} too"
    if node.written.initial is not None:
        yield from (f"starts in {clash}" for clash in clashes(node.initial))
    for function in (node.entry, node.exit):
        if function is not None and not callable(function):
            yield f"has {function!r} where a function of (data, event) belongs"
