"""Walks every state that real machines can reach, breadth first, so that the first counterexample is a shortest one.

A promise is a function that returns whether it is kept, and has that sentence as its docstring.
"""

from array import array
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, wraps
from itertools import islice
from typing import Any, Generic, TypeAlias, TypeVar

from attrs import frozen

from statemachines.kernel.errors import Failure
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.numbering import Numbering
from statemachines.kernel.table import Guard, state_name
from statemachines.kernel.world import Sent, Weakened, World

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
X = TypeVar("X")

Move: TypeAlias = tuple[str, Callable[[World[X]], object]]
"""A label, and a function that changes the world it is given. If that raises `Refused`, the move is impossible."""

MAX_STATES = 2_000_000
_PROGRESS_STATES = 500


@frozen
class Step:
    move: str
    sent: tuple[Sent, ...]

    def __str__(self) -> str:
        effects = "; ".join(f"{f'{s.machine} {s.id}'.strip()}: {s.event} -> {s.state}" for s in self.sent)
        return f"{self.move}  [{effects}]" if effects else self.move


@frozen
class Violation:
    rule: str
    """The name of the promise's function, or "crash" when a move raised."""
    message: str
    trace: tuple[Step, ...]

    def __str__(self) -> str:
        steps = [f"{number:4}. {step}" for number, step in enumerate(self.trace, 1)]
        return "\n".join([f"{self.rule}: {self.message}", *(steps or ["      at the start"])])


@frozen
class Exploration:
    states: int
    moves: int
    depth: int
    complete: bool
    """False when a limit or a violation ended the search with states left to visit."""
    violations: tuple[Violation, ...]
    reached: dict[str, tuple[str, ...]]
    """By machine, the states that some instance was in."""

    @property
    def proved(self) -> bool:
        """Every state was visited, and kept every promise."""
        return self.complete and not self.violations

    def __str__(self) -> str:
        size = f"{self.states:,} states, {self.moves:,} moves, depth {self.depth}"
        if self.violations:
            return "\n".join([f"{size}: violated", *map(str, self.violations)])
        if not self.complete:
            return f"{size}: no violation so far, but a limit cut the search short and more states remain"
        return f"{size}: no violation in any reachable state"


@frozen(kw_only=True)
class Scenario(Generic[X]):
    """Several machines, everything that can happen to them, and what must stay true."""

    name: str
    bounds: str = ""
    """What keeps it finite, in words."""
    start: World[X]
    moves: Callable[[World[X]], Iterable[Move[X]]]
    invariants: Sequence[Callable[[World[X]], object]] = ()
    """True in every state."""
    step_invariants: Sequence[Callable[[World[X], World[X]], object]] = ()
    """True of the worlds before and after every move."""
    goals: Sequence[Callable[[World[X]], object]] = ()
    """From every state, some moves lead to a state where this is true."""

    def explore(
        self,
        *,
        max_states: int = MAX_STATES,
        max_depth: int | None = None,
        without: Collection[Guard[Any, Any]] = (),
        on_progress: Callable[[int, int], object] | None = None,
    ) -> Exploration:
        """Search until the first violation. `without` takes guards out of every table, to show that they matter.

        Now and then `on_progress` is told how many states have been found, and how many of those are yet to visit.
        """
        return _Search(self, Weakened(without) if without else None).run(max_states, max_depth, on_progress)


def explore(
    machine: Lifecycle[S, D, Any],
    data: D,
    events: Iterable[object],
    *,
    invariants: Sequence[Callable[[Instance[S, D]], object]] = (),
    step_invariants: Sequence[Callable[[Instance[S, D], Instance[S, D]], object]] = (),
    goals: Sequence[Callable[[Instance[S, D]], object]] | None = None,
    max_states: int = MAX_STATES,
    max_depth: int | None = None,
    without: Collection[Guard[D, Any]] = (),
) -> Exploration:
    """Send `events` to one instance in every order, each any number of times. The default goal is a final state."""

    def can_finish(instance: Instance[S, D]) -> bool:
        """A final state can be reached."""
        return instance.state in machine.final

    def on_worlds(promises: Iterable[Callable[..., object]]) -> list[Callable[..., object]]:
        return [wraps(p)(partial(lambda p, *worlds: p(*(w.get(machine, "") for w in worlds)), p)) for p in promises]

    events = list(events)
    if foreign := [event for event in events if type(event) not in machine.event_by_name.values()]:
        raise TypeError(f"{foreign[0]!r} is not an event of {machine.name}")
    start = World(None)
    start.create(machine, "", data)
    moves: list[Move[None]] = [(repr(e), partial(World.send, machine=machine, id="", event=e)) for e in events]
    return Scenario(
        name=machine.name,
        start=start,
        moves=lambda _: moves,
        invariants=on_worlds(invariants),
        step_invariants=on_worlds(step_invariants),
        goals=on_worlds(goals if goals is not None else [can_finish] if machine.final else []),
    ).explore(max_states=max_states, max_depth=max_depth, without=without)


class _Search(Generic[X]):
    """States are numbered as they are found, so the list of them is also the queue."""

    def __init__(self, scenario: Scenario[X], weakened: Weakened | None) -> None:
        self.scenario = scenario
        self.weakened = weakened
        self.number = Numbering()
        self.keys: list[tuple[int, ...]] = []
        self.index: dict[tuple[int, ...], int] = {}
        self.found_by: list[tuple[int, int]] = []  # the state before, and the position of the move among its moves
        self.sources: list[array[int]] = []  # for each state, those that lead to it
        self.goal_states: list[list[int]] = [[] for _ in scenario.goals]
        self.violations: list[Violation] = []

    def run(
        self, max_states: int, max_depth: int | None, on_progress: Callable[[int, int], object] | None
    ) -> Exploration:
        self.arrive(self.scenario.start, (-1, -1))
        visited, depth, level_end = 0, 0, 1
        while visited < len(self.keys) < max_states and not self.violations:
            if visited == level_end:
                depth, level_end = depth + 1, len(self.keys)
            if depth == max_depth:
                break
            if on_progress and visited % _PROGRESS_STATES == 0:
                on_progress(len(self.keys), len(self.keys) - visited)
            self.expand(visited)
            visited += 1
        complete = visited == len(self.keys) and not self.violations
        if mutated := self.number.mutated():
            raise TypeError(f"{mutated[0]!r} was changed in place; a reducer or move must build a new value")
        if not self.violations:
            self.check_goals(unvisited=range(visited, len(self.keys)))
        moves, depth = sum(map(len, self.sources)), len(self.path_to(len(self.keys) - 1))
        return Exploration(len(self.keys), moves, depth, complete, tuple(self.violations), self.reached())

    def expand(self, state: int) -> None:
        before = self.world(state)
        for position, (_, act) in enumerate(self.scenario.moves(before)):
            after = World(before.outside, before.instances, self.weakened)
            try:
                act(after)
            except Failure:
                continue
            except Exception as error:
                self.violations.append(
                    Violation("crash", f"the last move raised {error!r}", self.trace(state, position))
                )
                return
            if not after.sent and after.outside is before.outside and after.instances == before.instances:
                continue  # a repeat that changed nothing
            for promise in self.scenario.step_invariants:
                if not promise(before, after):
                    self.report(promise, "The last move breaks this", self.trace(state, position))
            if (found := self.arrive(after, (state, position))) != state:
                self.sources[found].append(state)
            if self.violations:
                return

    def arrive(self, world: World[X], found_by: tuple[int, int]) -> int:
        number = self.number
        key = (number(world.outside), *[number(part) for pair in sorted(world.instances.items()) for part in pair])
        state = self.index.setdefault(key, len(self.keys))
        if state == len(self.keys):
            self.keys.append(key)
            self.found_by.append(found_by)
            self.sources.append(array("I"))
            for promise in self.scenario.invariants:
                if not promise(world):
                    self.report(promise, "This does not hold", self.trace(state))
            for goal, states in zip(self.scenario.goals, self.goal_states, strict=True):
                if goal(world):
                    states.append(state)
        return state

    def world(self, state: int) -> World[X]:
        outside, *flat = map(self.number.values.__getitem__, self.keys[state])
        return World(outside, dict(zip(flat[::2], flat[1::2], strict=True)), self.weakened)

    def check_goals(self, unvisited: range) -> None:
        """Walk back from each goal. What lies beyond an unvisited state is unknown, so it counts as a way there."""
        for goal, states in zip(self.scenario.goals, self.goal_states, strict=True):
            leads_there = bytearray(len(self.keys))
            pending = [*states, *unvisited]
            while pending:
                if not leads_there[state := pending.pop()]:
                    leads_there[state] = True
                    pending += self.sources[state]
            if (trapped := leads_there.find(0)) >= 0:
                self.report(goal, "From here no moves lead to this", self.trace(trapped))

    def report(self, promise: Callable[..., object], lead: str, trace: tuple[Step, ...]) -> None:
        name = getattr(promise, "__name__", repr(promise))
        self.violations.append(Violation(name, f"{lead}: {sentence(promise)}", trace))

    def path_to(self, state: int) -> list[tuple[int, int]]:
        path = []
        while state:
            path.append(self.found_by[state])
            state = path[-1][0]
        return path[::-1]

    def trace(self, state: int, *then: int) -> tuple[Step, ...]:
        return tuple(self.replay([*self.path_to(state), *((state, position) for position in then)]))

    def replay(self, path: Iterable[tuple[int, int]]) -> Iterator[Step]:
        for state, position in path:
            label, act = next(islice(self.scenario.moves(self.world(state)), position, None))
            with suppress(Exception):  # a crash, which is what the trace is reported for
                act(world := self.world(state))
            yield Step(label, tuple(world.sent))

    def reached(self) -> dict[str, tuple[str, ...]]:
        found: dict[str, dict[str, None]] = {}
        values = self.number.values
        for slot, instance in dict.fromkeys(p for key in self.keys for p in zip(key[1::2], key[2::2], strict=True)):
            found.setdefault(values[slot][0], {})[state_name(values[instance].state)] = None
        return {machine: tuple(states) for machine, states in found.items()}


def sentence(function: Callable[..., object]) -> str:
    """The first line of its docstring, or else its name."""
    return (function.__doc__ or "").strip().partition("\n")[0] or getattr(function, "__name__", repr(function))
