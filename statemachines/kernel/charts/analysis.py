"""What a chart can do whatever its guards answer, found without building the product of its regions."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from statemachines.kernel.charts import algorithm
from statemachines.kernel.charts.algorithm import Arrow
from statemachines.kernel.charts.configuration import Configuration
from statemachines.kernel.charts.spelling import Always, Done
from statemachines.kernel.charts.statechart import MAX_MICROSTEPS, Move, Question, Statechart, endless
from statemachines.kernel.charts.tree import Node
from statemachines.kernel.clauses import When, are_implied
from statemachines.kernel.errors import Reason
from statemachines.kernel.table import Automatic, Edge, Outcome, Way, listed

Chart: TypeAlias = Statechart[Any, Any, Any]
Answers: TypeAlias = tuple[tuple[int, bool], ...]


class _Point(NamedTuple):
    """A moment within a step: where the chart is, the kind of event that it tries next, and the completions to come."""

    at: Configuration[Any]
    kind: type
    queue: tuple[type, ...] = ()


def outcomes(chart: Any, state: Any, kind: type, closed: frozenset[int]) -> Iterator[Outcome]:
    """Each place at which an event of this `kind` may come to rest. There may be very many, so none is sought early."""
    seen = {first := _Point(state, kind)}
    stack: list[tuple[_Point, Iterator[tuple[Answers, Move | None]], Answers, tuple[Move, ...]]]
    stack = [(first, _choices(chart, first, closed), (), ())]
    while stack:
        point, choices, earlier, moves = stack[-1]
        if (choice := next(choices, None)) is None:
            stack.pop()
            continue
        answers, move = earlier + choice[0], choice[1]
        made = (*moves, move) if move else moves
        if not made or not closed.isdisjoint(made[-1].rows):
            continue
        if (after := _after(chart, point, move)) is None:
            left, entered = ({s for each in made for s in getattr(each, side)} for side in ("left", "entered"))
            rows = tuple(row for each in made for row in each.rows)
            yield Outcome(made[-1].to, rows, tuple(row for row, passed in answers if not passed), left, entered)
        elif after not in seen and not _overflows(chart, after):
            seen.add(after)
            stack.append((after, _choices(chart, after, closed), answers, made))


def endless_loops(chart: Any) -> Iterator[Reason]:
    """Those that go on whatever the guards answer, or for ever once one row's guards pass, as nothing changes them."""
    rows = [(kind, arrow) for kind, arrows in chart.arrows.items() for each in arrows.values() for arrow in each]
    automatic = [(kind, arrow) for kind, arrow in rows if issubclass(kind, Automatic)]
    finals = [node for node in chart.tree.nodes if node.final]
    found = [*_Circles(chart, ()).starting_at([*(arrow.source for _, arrow in automatic), *finals])]
    for kind, arrow in automatic:
        if guards := chart.transitions[arrow.row].guards:
            found += _Circles(chart, guards).starting_at(_enablers(chart, kind, arrow.source))
    named: set[int] = set()
    for circle in found:
        if named.isdisjoint(circle):
            named |= circle
            yield endless(chart, circle)


class _Circles:
    """Follows a chart that is left to itself. The guards in `passing` pass, and any others may answer either way."""

    def __init__(self, chart: Chart, passing: Sequence[Any]) -> None:
        self._chart, self._passing = chart, passing
        self._may_rest: set[_Point] = set()

    def starting_at(self, nodes: Iterable[Node]) -> Iterator[set[int]]:
        """The rows of each loop."""
        chart = self._chart
        for node in dict.fromkeys(nodes):
            step = algorithm.begin(chart.tree.root, [node])
            point = _Point(Configuration(step.active, {}), Always, _awaited(chart, chart.move(step)))
            if onward := self._without_rest(point):
                path: dict[_Point, tuple[int, ...]] = {}
                while point in onward and point not in path:
                    path[point], point = onward[point]
                start = [*path].index(point) if point in path else len(path) // 2
                yield {row for rows in [*path.values()][start:] for row in rows}

    def _without_rest(self, first: _Point) -> dict[_Point, tuple[tuple[int, ...], _Point]]:
        """One way on from each point that follows `first`, or nothing if the chart may come to rest."""
        chart, stack = self._chart, [(first, _choices(self._chart, first))]
        onward: dict[_Point, tuple[tuple[int, ...], _Point]] = {}
        for _ in range(MAX_MICROSTEPS):
            if not stack:
                return onward
            point, choices = stack[-1]
            if (choice := next(choices, None)) is None:
                stack.pop()
                continue
            answers, move = choice
            if any(not passed and are_implied(chart.transitions[row].guards, self._passing) for row, passed in answers):
                continue
            after = _after(chart, point, move)
            if after is None or after in self._may_rest or any(_may_turn(g, move, after) for g in self._passing):
                break
            onward.setdefault(point, (move.rows if move else (), after))
            if after not in onward and not _overflows(chart, after):
                stack.append((after, _choices(chart, after)))
        self._may_rest.update(point for point, _ in stack)
        return {}


def _may_turn(guard: object, move: Move | None, after: _Point) -> bool:
    """Whether it could answer otherwise after this move, with other data or a completion for its event."""
    reducers = move.reducers if move else ()
    if not isinstance(guard, When):
        return bool(reducers) or after.kind is not Always
    return after.kind is not Always if guard.of == "event" else any(map(guard.is_touched_by, reducers))


def ways(chart: Any, live: Iterable[Edge[Any, Any]]) -> Iterator[Way]:
    """A graph in which a state leads wherever an instance that is in it can go next. It errs towards more ways.

    Besides the states, it has a point for each row and source, and one for each region's rows that end the rest.
    """
    tree = chart.tree
    for node in tree.nodes:
        if node.parent is not tree.root:
            yield Way(node.state, node.parent.state, 0)
        if node.parent.parallel:
            yield from (Way(node.state, ("leaving", other), 0) for other in node.parent.children if other is not node)
    for edge in live:
        arrow = Arrow(edge.row, tree.find([edge.source])[0], tree.find(() if edge.internal else listed(edge.dest)))
        cost = 0 if issubclass(edge.event, Automatic) else 1
        yield from (Way(source.state, arrow, cost) for source in _enablers(chart, edge.event, arrow.source))
        if scope := algorithm.domain(arrow, {}):
            widest = algorithm.around(arrow.source, arrow.targets)  # whatever a history state remembers
            line = (arrow.source, *arrow.source.ancestors)
            regions = (node for node, parent in pairwise(line) if parent.parallel and widest.holds(parent))
            yield from (Way(("leaving", region), arrow, cost, assumed=True) for region in regions)
            yield from _arrivals(arrow, scope)


def first_states(chart: Any) -> list[Any]:
    root = chart.tree.root
    return [node.state for node in _with_histories(algorithm.begin(root, root.initial).active, root.initial)]


def restorations(chart: Any) -> Iterator[Way]:
    """A shallow history enters a child by default, even one that was only ever entered at some state inside it."""
    for parent in (node.parent for node in chart.tree.nodes if node.history and not node.deep):
        for child in parent.children:
            entered = algorithm.entry_set(child.initial, child, {})
            yield from (Way(child.state, node.state, 0) for node in _with_histories(entered, child.initial))


def never_signalled(chart: Any, reached: Iterable[Any]) -> frozenset[int]:
    """The rows that wait for a completion which the `reached` states cannot make up."""
    nodes = set(chart.tree.find(reached))
    waiting = ((n, row.event.state) for n, row in enumerate(chart.transitions) if issubclass(row.event, Done))
    return frozenset(n for n, name in waiting if not algorithm.is_complete(chart.tree.by_name[name], nodes))


def leaves(chart: Any) -> list[Any]:
    return [node.state for node in chart.tree.nodes if not (node.children or node.history)]


def restless(chart: Any, live: Iterable[Edge[Any, Any]]) -> set[Any]:
    """The states that are final, or in which something can still happen: to them, around them or beside them."""
    sources = set(chart.tree.find(edge.source for edge in live))
    busy = {node for source in sources for node in (source, *source.ancestors)}
    beside = {r for p in busy if p.parallel for r in p.children if busy.intersection(p.children) - {r}}
    moving = sources | beside
    return {node.state for node in chart.tree.nodes if node.final or not moving.isdisjoint((node, *node.ancestors))}


def _enablers(chart: Chart, kind: type, source: Node) -> list[Node]:
    """A row that waits for the completion of its source, or of a state inside it, is reached by the final states."""
    if not issubclass(kind, Done):
        return [source]
    awaited = chart.tree.by_name[kind.state]
    return [*_finals(awaited)] if awaited is source or source.holds(awaited) else [source]


def _finals(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield from _finals(child) if node.parallel else [child] * child.final


def _arrivals(arrow: Arrow, scope: Node) -> Iterator[Way]:
    entered = algorithm.entry_set(arrow.targets, scope, {})
    for node in _with_histories(entered, arrow.targets):
        yield Way(arrow, node.state, 0)
        yield from (Way(arrow, each.state, 0, assumed=True) for each in (_inside(node.parent) if node.history else ()))


def _with_histories(entered: Collection[Node], targets: Iterable[Node]) -> list[Node]:
    return [*entered, *_histories([*targets, *(first for node in entered for first in node.initial)])]


def _histories(nodes: Iterable[Node]) -> list[Node]:
    return [found for node in nodes if node.history for found in (node, *_histories(node.initial))]


def _inside(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield child
        yield from _inside(child)


def _choices(
    chart: Chart, point: _Point, closed: Collection[int] = (), answers: Answers = ()
) -> Iterator[tuple[Answers, Move | None]]:
    found = chart.plan(point.at.text, point.kind, *(passed for _, passed in answers))
    if isinstance(found, Question):
        for passed in (False,) if found.row in closed else (True, False):
            yield from _choices(chart, point, closed, (*answers, (found.row, passed)))
    else:
        yield answers, found


def _after(chart: Chart, point: _Point, move: Move | None) -> _Point | None:
    if move and (point.queue or not move.settled):
        return _Point(move.to, Always, point.queue + _awaited(chart, move))
    return _Point(point.at, point.queue[0], point.queue[1:]) if point.queue else None


def _awaited(chart: Chart, move: Move) -> tuple[type, ...]:
    return tuple(kind for kind in map(type, move.raised) if kind in chart.arrows)


def _overflows(chart: Chart, point: _Point) -> bool:
    """Completions pile up faster than they are taken."""
    return len(point.queue) > 2 * len(chart.states)
