"""One microstep of W3C SCXML's algorithm (its appendix D): which transitions go together, what they leave and enter.

It sees only the tree. Guards and reducers are the caller's to run, so its answers can be cached.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from statemachines.kernel.charts.tree import Node

Memory: TypeAlias = Mapping[Node, tuple[Node, ...]]
"""What each history state remembers."""


class Arrow(NamedTuple):
    """A row as it applies to one source. An internal one has no targets."""

    row: int
    source: Node
    targets: tuple[Node, ...]


class Microstep(NamedTuple):
    left: list[Node]
    taken: list[Arrow]
    entered: list[Node]
    completed: list[Node]
    active: set[Node]
    memory: Memory


def begin(root: Node, targets: Sequence[Node]) -> Microstep:
    """The entry into `targets`, from outside the chart."""
    return _arrive([], [], entry_set(targets, root, {}), set(), {})


def microstep(active: Collection[Node], memory: Memory, enabled: Iterable[Arrow]) -> Microstep:
    """`enabled` holds the transition that each active leaf chose, in the leaves' order."""
    taken = _without_conflicts({arrow: domain(arrow, memory) for arrow in enabled})
    scopes = {arrow: scope for arrow, scope in taken.items() if scope}
    left = sorted((node for scope in scopes.values() for node in active if scope.holds(node)), reverse=True)
    memory = {**memory, **{history: _recorded(history, left) for node in left for history in node.histories}}
    entered = {node for arrow, scope in scopes.items() for node in entry_set(arrow.targets, scope, memory)}
    return _arrive(left, [*taken], entered, set(active).difference(left), memory)


def domain(arrow: Arrow, memory: Memory) -> Node | None:
    """All that is active inside it is left."""
    return around(arrow.source, [*_effective(arrow.targets, memory)]) if arrow.targets else None


def around(source: Node, targets: Sequence[Node]) -> Node:
    """The innermost state, not a parallel one, that holds them all."""
    return next(node for node in source.ancestors if not node.parallel and all(map(node.holds, targets)))


def entry_set(targets: Iterable[Node], scope: Node, memory: Memory) -> set[Node]:
    """`targets`, their ancestors inside `scope`, and by default whatever those leave open."""
    targets = [*_effective(targets, memory)]
    between = {node for target in targets for node in target.ancestors if scope.holds(node)}
    entered = {*targets, *between}
    forks = [node for node in (scope, *between) if node.parallel]
    unnamed = [region for fork in forks for region in fork.children if region not in entered]
    defaults = (entry_set(node.initial, node, memory) for node in (*targets, *unnamed) if node.children)
    return entered.union(unnamed, *defaults)


def is_complete(node: Node, active: Collection[Node]) -> bool:
    if node.parallel:
        return all(is_complete(region, active) for region in node.children)
    return any(child.final and child in active for child in node.children)


def _without_conflicts(scopes: Mapping[Arrow, Node | None]) -> dict[Arrow, Node | None]:
    """Of two that would leave the same state, the earlier wins, unless the later one's source is inside its own."""
    kept: dict[Arrow, Node | None] = {}
    for arrow, scope in scopes.items():
        rivals = [rival for rival, other in kept.items() if scope and other and _overlap(scope, other)]
        if all(rival.source.holds(arrow.source) for rival in rivals):
            for rival in rivals:
                del kept[rival]
            kept[arrow] = scope
    return kept


def _overlap(one: Node, other: Node) -> bool:
    return one is other or one.holds(other) or other.holds(one)


def _recorded(history: Node, left: Sequence[Node]) -> tuple[Node, ...]:
    inside = filter(history.parent.holds, reversed(left))
    return tuple(node for node in inside if (not node.children if history.deep else node.parent is history.parent))


def _effective(targets: Iterable[Node], memory: Memory) -> Iterator[Node]:
    for target in targets:
        if target.history:
            yield from _effective(memory.get(target, target.initial), memory)
        else:
            yield target


def _arrive(left: list[Node], taken: list[Arrow], entered: set[Node], active: set[Node], memory: Memory) -> Microstep:
    completed = []
    for node in (in_order := sorted(entered)):
        active.add(node)
        if node.final:
            completed.append(node.parent)
            for above in node.parent.ancestors:
                if not (above.parallel and is_complete(above, active)):
                    break
                completed.append(above)
    return Microstep(left, taken, in_order, completed, active, memory)
