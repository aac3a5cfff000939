"""A `Lifecycle` whose states nest.

What a step leaves, enters and runs depends only on the configuration, the event's class and the guards' answers. So it
is worked out when first met and kept in a cache of bounded size, and the product of the regions is never built.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Generic

from attrs import frozen

from statemachines.kernel.charts import algorithm, configuration
from statemachines.kernel.charts.algorithm import Arrow, Microstep
from statemachines.kernel.charts.configuration import Configuration
from statemachines.kernel.charts.spelling import Always, Done, State, completion_of
from statemachines.kernel.charts.tree import Node, Tree, clashes
from statemachines.kernel.errors import DefinitionError, Reason, Refused
from statemachines.kernel.lifecycle import D, E, Instance, Lifecycle, S, Trace, Upgrade
from statemachines.kernel.table import (
    Addressed,
    Automatic,
    Duty,
    Elapsed,
    Guard,
    Reducer,
    Transition,
    listed,
    reasons_in,
    state_name,
)

MAX_MICROSTEPS = 10_000
_CACHED = 2048
_new = tuple.__new__


@frozen
class Question:
    """What happens depends on whether these guards, those of one row, pass."""

    row: int
    guards: tuple[Guard[Any, Any], ...]


@frozen
class Move:
    """A microstep, ready to run."""

    to: Configuration[Any]
    reducers: tuple[Reducer[Any, Any], ...]
    left: tuple[Any, ...]
    entered: tuple[Any, ...]
    rows: tuple[int, ...]
    raised: tuple[Done, ...]
    settled: bool
    """No eventless row and no completion can follow it."""


class Statechart(Lifecycle[Any, D, E], Generic[S, D, E]):
    """A machine whose states can nest, run in parallel and remember where they were left.

    It has the methods of `Lifecycle`, and takes the same arguments apart from those below. An instance's `state` is a
    `Configuration`, because several states are active at once.

    Args:
        states: The outermost states. Each is a plain name, a `State` or a `Parallel`. Names are unique in the chart.
        initial: The state to start in, at any depth, or a list with one for each region. By default, the first state.
        final: States at any depth. An outermost one ends the machine, and any other completes its parent: see `done`.

    Raises:
        DefinitionError: The states or the table are wrong.
    """

    nested = True
    _PREPARED = ("arrows", "_first", "_plan", "_read", "_configuration")

    def __init__(
        self,
        name: str,
        data_type: type[D],
        *,
        states: Iterable[S | State[S]],
        transitions: Iterable[Transition[S, D] | Duty],
        initial: S | Sequence[S] | None = None,
        final: Iterable[S] = (),
        failures: Iterable[S] = (),
        version: int = 1,
        upgrades: Mapping[int, Upgrade] | None = None,
        indexed: bool = False,
    ) -> None:
        self._named_final = tuple(final)
        self.tree = tree = Tree(states, initial, self._named_final)
        super().__init__(
            name,
            data_type,
            initial=next((node.state for node in tree.root.initial), None),
            final=[node.state for node in tree.root.children if node.final],
            failures=failures,
            states=[node.state for node in tree.nodes],
            transitions=transitions,
            version=version,
            upgrades=upgrades,
            indexed=indexed,
        )

    def start(self, data: D) -> Instance[Configuration[S], D]:
        """A new value, once the entry reducers have run and no eventless row is left to take."""
        return self.trace_start(data).after

    def step(self, current: Instance[Any, D], event: E) -> Instance[Configuration[S], D]:
        """The value after `event`, and after all that follows by itself. Raises `Refused` with every reason."""
        state, data = current
        move = self._plan(state.text if type(state) is Configuration else self._text(state), type(event))
        if type(move) is not Move or (self.indexed and isinstance(event, Addressed)):
            move = self._answer(state, data, event)
        for reducer in move.reducers:
            data = reducer(data, event)
        if move.settled:
            return _new(Instance, (move.to, data))
        return self._settle(move, data, event).after

    def trace_start(self, data: D) -> Trace[Any, D]:
        self._check_data(data)
        return self._settle(self._first, _reduced(self._first, data, None), None)

    def trace(self, current: Instance[Any, D], event: E) -> Trace[Any, D]:
        move = self._answer(*current, event)
        return self._settle(move, _reduced(move, current.data, event), event)

    def accepts(self, state: object) -> tuple[type, ...]:
        active = self._read(self._text(state))[0]
        taken = (kind for kind, arrows in self.arrows.items() if not active.isdisjoint(arrows))
        return tuple(kind for kind in taken if not issubclass(kind, Automatic))

    def read_state(self, stored: str, *, upgraded: bool = False) -> Configuration[S]:
        return self._configuration(stored, upgraded)

    def active_names(self, stored: str) -> Collection[str]:
        leaves = self.tree.find(configuration.names_in(stored)[0]) or self.tree.find([stored])
        return {node.name for leaf in leaves for node in (leaf, *leaf.ancestors[:-1])}

    def plan(self, stored: str, kind: type, *answers: bool, to: str = "") -> Move | Question | None:
        """What an event of this `kind` does, given the `answers` to the questions that it has raised so far."""
        active, memory = self._read(stored)
        arrows, unused = self.arrows.get(kind, {}), iter(answers)
        if addressee := self.tree.by_name.get(to):
            hearers = (addressee,) if issubclass(kind, Elapsed) else (addressee, *addressee.ancestors)
            arrows = {node: arrows[node] for node in hearers if node in arrows}
        passes: dict[int, bool | None] = {}
        enabled = []
        for leaf in sorted(node for node in active if not node.children):
            for arrow in (arrow for node in (leaf, *leaf.ancestors) for arrow in arrows.get(node, ())):
                if arrow.row not in passes:
                    guards = self.transitions[arrow.row].guards
                    passes[arrow.row] = next(unused, None) if guards else True
                    if passes[arrow.row] is None:
                        return Question(arrow.row, guards)
                if passes[arrow.row]:
                    enabled.append(arrow)
                    break
        return self.move(algorithm.microstep(active, memory, enabled)) if enabled else None

    def _prepare(self) -> None:
        self.arrows: dict[type, dict[Node, list[Arrow]]] = {}
        for edge in self.edges:
            (source,), targets = (
                self.tree.find([edge.source]),
                self.tree.find(() if edge.internal else listed(edge.dest)),
            )
            self.arrows.setdefault(edge.event, {}).setdefault(source, []).append(Arrow(edge.row, source, targets))
        self._first = self.move(algorithm.begin(self.tree.root, self.tree.root.initial))
        self._plan: Callable[..., Move | Question | None] = lru_cache(_CACHED)(self.plan)
        self._read = lru_cache(_CACHED)(lambda stored: configuration.read(self.tree, stored))
        self._configuration = lru_cache(_CACHED)(
            lambda stored, upgraded: Configuration[S](*configuration.read(self.tree, stored, upgraded=upgraded), stored)
        )

    def move(self, step: Microstep) -> Move:
        rows = tuple(arrow.row for arrow in step.taken)
        reducers = [node.exit for node in step.left]
        reducers += [self.transitions[row].apply for row in rows]
        reducers += [node.entry for node in step.entered]
        completions = (completion_of(node.name) for node in step.completed if node.ancestors)
        raised = tuple(kind() for kind in completions)
        awaited = any(type(event) in self.arrows for event in raised)
        return Move(
            Configuration(step.active, step.memory),
            tuple(reducer for reducer in reducers if reducer is not None),
            tuple(node.state for node in step.left),
            tuple(node.state for node in step.entered),
            rows,
            raised,
            not awaited and step.active.isdisjoint(self.arrows.get(Always, ())),
        )

    def _text(self, state: object) -> str:
        """A bare state stands for the configuration that entering it gives."""
        if isinstance(state, Configuration):
            return state.text
        return self.read_state(configuration.spell([state_name(state)], {}), upgraded=True).text

    def _answer(self, state: object, data: D, event: object) -> Move:
        """The move for an event from outside."""
        found = self._choose(self._text(state), type(event), data, event)
        if isinstance(found, Move):
            return found
        raise Refused(*found or [self._wrong_state(state, event)])

    def _choose(self, stored: str, kind: type, data: D, event: object) -> Move | tuple[Reason, ...]:
        answers: tuple[bool, ...] = ()
        reasons: tuple[Reason, ...] = ()
        plan = (
            partial(self._plan, to=event.state) if isinstance(event, Addressed) and type(event) is kind else self._plan
        )
        while type(found := plan(stored, kind, *answers)) is Question:
            earlier = len(reasons)
            for guard in found.guards:
                if (verdict := guard(data, event)) is not None:
                    reasons += reasons_in(verdict, guard)
            answers += (len(reasons) == earlier,)
        return found if type(found) is Move else reasons

    def _settle(self, first: Move, data: D, event: object) -> Trace[Any, D]:
        """Eventless rows go before completions, which wait their turn in a queue."""
        moves, queue = [first], deque(first.raised)
        while len(moves) <= MAX_MICROSTEPS:
            at = moves[-1].to
            move = self._choose(at.text, Always, data, event)
            while queue and not isinstance(move, Move):
                event = queue.popleft()
                move = self._choose(at.text, type(event), data, event)
                if not isinstance(move, Move):
                    move = self._choose(at.text, Always, data, event)
            if not isinstance(move, Move):
                return Trace(
                    Instance(at, data),
                    tuple(state for each in moves for state in each.left),
                    tuple(state for each in moves for state in each.entered),
                    tuple(row for each in moves for row in each.rows),
                )
            data = _reduced(move, data, event)
            moves.append(move)
            queue += move.raised
        raise DefinitionError(endless(self, {row for each in moves[MAX_MICROSTEPS // 2 :] for row in each.rows}))

    def _wildcard(self) -> Iterable[Any]:
        return (node.state for node in self.tree.root.children if not node.final)

    def _named_states(self) -> Iterator[Any]:
        for node in (self.tree.root, *self.tree.nodes):
            yield from listed(node.written.initial)
        yield from self._named_final
        yield from (state for state in super()._named_states() if state is not None)

    def _problems(self) -> Iterator[str]:
        yield from super()._problems()
        yield from self.tree.problems()

    def _chart_problems(self, row: Transition[Any, D]) -> Iterator[str]:
        for source in self.tree.find(row.sources):
            if source.history or (source.final and source.state not in self.final):
                yield f"leaves {source}, which is {'a history state' if source.history else 'final'}"
        yield from (f"leads to {clash}" for clash in clashes(self.tree.find(listed(row.dest))))
        if isinstance(row.event, type) and issubclass(row.event, Done):
            awaited = self.tree.by_name.get(row.event.state)
            if not (awaited and algorithm.is_complete(awaited, self.tree.nodes)):
                yield f"waits for {row.event.state} to be done, which needs a final child, or one in each region"


def endless(machine: Lifecycle[Any, Any, Any], rows: Iterable[int]) -> Reason:
    """A statechart settles after each event: its eventless rows do not keep firing for ever."""
    named = ", ".join(
        f"transitions[{n}] from {' or '.join(map(state_name, machine.transitions[n].sources))}" for n in sorted(rows)
    )
    message = f"{machine.name} never comes to rest: with no event from outside, it keeps taking {named}"
    return Reason("endless-loop", message, "give one of those rows a guard that comes to fail, or an event")


def _reduced(move: Move, data: D, event: object) -> D:
    for reducer in move.reducers:
        data = reducer(data, event)
    return data
