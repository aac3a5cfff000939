"""Walks every state that real machines can reach, breadth first, so that the first counterexample is a shortest one."""

from array import array
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, wraps
from itertools import chain, islice
from typing import Any, Generic, TypeAlias, TypeVar

from attrs import field, frozen

from statemachines.kernel.coverage import Rows, Storability
from statemachines.kernel.errors import Failure, InvalidInput
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.numbering import Numbering
from statemachines.kernel.playing import Results, Workers, as_written, not_an_event
from statemachines.kernel.promises import Promise, breach, name_of, sentence
from statemachines.kernel.schedule import family
from statemachines.kernel.strictness import strict_view
from statemachines.kernel.table import Guard, state_name
from statemachines.kernel.waiting import Backlog
from statemachines.kernel.world import Sent, UsedKey, Weakened, World

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
X = TypeVar("X")

Move: TypeAlias = tuple[str, Callable[[World[X]], object]]
"""A label, and a function that changes the world it is given. If that raises `Refused`, the move is impossible."""

MAX_STATES = 2_000_000
_PROGRESS_STATES = 500


@frozen
class TraceStep:
    move: str
    sent: tuple[Sent, ...]

    def __str__(self) -> str:
        effects = "; ".join(f"{f'{s.machine} {_shown(s.id)}'.strip()}: {s.event} -> {s.state}" for s in self.sent)
        return f"{self.move}  [{effects}]" if effects else self.move


@frozen
class Violation:
    """A broken promise, with the shortest sequence of moves that breaks it."""

    rule: str
    """The name of the promise's function, or "crash" if a move raised, or "unstorable" if a journal would refuse it."""
    message: str
    trace: tuple[TraceStep, ...]

    def __str__(self) -> str:
        steps = [f"{number:4}. {step}" for number, step in enumerate(self.trace, 1)]
        return "\n".join([f"{self.rule}: {self.message}", *(steps or ["      at the start"])])


@frozen
class Exploration:
    """What a search found. Print it for a summary, with the steps that lead to any violation."""

    states: int
    moves: int
    depth: int
    complete: bool
    """False when a limit or a violation ended the search with states left to visit."""
    violations: tuple[Violation, ...]
    reached: dict[str, tuple[str, ...]]
    """For each machine, the states that some instance was in. For a statechart, these are the innermost states."""
    untaken: dict[str, tuple[str, ...]]
    """For each machine, the rows that were never taken. The search proves nothing about them."""

    @property
    def proved(self) -> bool:
        """Whether every reachable state was visited, and every promise was kept in each."""
        return self.complete and not self.violations

    def __bool__(self) -> bool:
        """The same as `proved`, so that `assert explore(...)` can fail."""
        return self.proved

    def __str__(self) -> str:
        size = f"{self.states:,} states, {self.moves:,} moves, depth {self.depth}"
        if self.violations:
            return "\n".join([f"{size}: violated", *map(str, self.violations)])
        if not self.complete:
            return f"{size}: no violation so far, but a limit cut the search short and more states remain"
        rows = [f"  {machine} {row}" for machine, rows in self.untaken.items() for row in rows]
        return "\n".join(
            [f"{size}: no violation in any reachable state{', but never taken were:' * bool(rows)}", *rows]
        )


def _shown(id: str) -> str:
    """The instance that `explore` makes has no id, which leaves a bare slash before those of its children."""
    return id.removeprefix("/")


def _listed(promises: Iterable[Promise]) -> tuple[Promise, ...]:
    """A generator of them would be used up by the first state."""
    return tuple(promises)


@frozen(kw_only=True)
class Scenario(Generic[X]):
    """A search over several machines at once: how they start, what can happen to them, and what must stay true."""

    name: str
    bounds: str = ""
    """A description, for the reader, of what keeps the search finite."""
    start: World[X]
    moves: Callable[[World[X]], Iterable[Move[X]]]
    """A function that lists what can happen in a world, as pairs of a label and a function that changes the world."""
    invariants: Sequence[Callable[[World[X]], object]] = field(default=(), converter=_listed)
    """Promises about a world that must be true in every state."""
    step_invariants: Sequence[Callable[[World[X], World[X]], object]] = field(default=(), converter=_listed)
    """Promises about the worlds before and after a move that must be true of every move."""
    goals: Sequence[Callable[[World[X]], object]] = field(default=(), converter=_listed)
    """Tests of a world. From every state, it must be possible to reach one that passes."""
    durable: bool = True
    """Whether every step must be one that a journal would store."""
    workers: Workers = Workers()
    """Timers, effects and children add moves of their own. This says what handlers give."""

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
        return _Search(self, Weakened(tuple(without)) if without else None).run(max_states, max_depth, on_progress)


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
    durable: bool = True,
    results: Results | None = None,
    effect_invariants: Sequence[Callable[[Instance[S, D], tuple[Any, ...]], object]] = (),
    unkeyed: Collection[type] = (),
    declined: Collection[type] = (),
    unattended: bool = False,
) -> Exploration:
    """Check promises about a machine by sending it `events` in every order, each any number of times.

    A promise is a function that returns True when it is kept, and False or a `Reason` when it is broken. The search
    stops at the first broken promise. No journal is used and no handler is called.

    Args:
        machine: The machine to check.
        data: The data that the instance starts with.
        events: The event values to try.
        invariants: Promises about an `Instance` that must be true in every state.
        step_invariants: Promises about the instances before and after a step that must be true of every step.
        goals: Tests of an `Instance`. From every state, it must be possible to reach one that passes. The default goal
            is a final state.
        max_states: Stop after this many states. Nothing is proved then.
        max_depth: Follow no sequence of moves that is longer than this.
        without: Guards to remove for this search, to show that a promise depends on them.
        durable: Whether every step must be one that a journal could store.
        results: For each effect's class, everything that its handler can return. Every effect must be covered.
        effect_invariants: Promises about the instance and the tuple of effects that have happened.
        unkeyed: The classes of effects whose handlers ignore their key, so that a retry does the thing twice.
        declined: The classes of results which say that the effect did not happen, such as a declined card.
        unattended: Whether timers, effects and children alone must be able to end the machine from every state.

    Returns:
        An `Exploration`. Assert it or its `proved` in a test, and print it to see what went wrong.
    """
    promises: Any = {"invariants": invariants, "step_invariants": step_invariants, "goals": goals}
    effects: Any = {
        "results": results,
        "effect_invariants": effect_invariants,
        "unkeyed": unkeyed,
        "declined": declined,
        "unattended": unattended,
    }
    scenario = scenario_of(machine, data, events, **promises, **effects, durable=durable)
    return scenario.explore(max_states=max_states, max_depth=max_depth, without=without)


def default_goals(machine: Lifecycle[Any, Any, Any]) -> list[Promise]:
    def can_finish(instance: Instance[Any, Any]) -> bool:
        """A final state can be reached."""
        return instance.state in machine.final

    return [can_finish] if machine.final else []


def scenario_of(
    machine: Lifecycle[S, D, Any],
    data: D,
    events: Iterable[object],
    *,
    invariants: Iterable[Promise] = (),
    step_invariants: Iterable[Promise] = (),
    goals: Iterable[Promise] | None = None,
    durable: bool = True,
    results: Results | None = None,
    effect_invariants: Iterable[Promise] = (),
    unkeyed: Collection[type] = (),
    declined: Collection[type] = (),
    unattended: bool = False,
) -> Scenario[None]:
    def instance_in(world: World[None]) -> Instance[S, D]:
        return view(world.get(machine, ""))

    def on_worlds(promises: Iterable[Callable[..., object]]) -> list[Callable[..., object]]:
        return [wraps(p)(partial(lambda p, *worlds: p(*map(instance_in, worlds)), p)) for p in promises]

    def with_effects(promise: Callable[..., object]) -> Callable[..., object]:
        return wraps(promise)(lambda world: promise(instance_in(world), world.done))

    def moves(world: World[None]) -> Iterator[Move[None]]:
        for name, id in sorted(world.instances):
            for label, event in taken[name]:
                send = partial(World.send, machine=kin[name], id=id, event=event)
                yield f"{label} to {_shown(id)}" if id else label, send

    events, kin, view = list(events), family([machine]), strict_view(machine)
    taken = {
        name: [(as_written(e), e) for e in events if type(e) in m.event_by_name.values()] for name, m in kin.items()
    }
    if foreign := [e for e in events if not any(type(e) in m.event_by_name.values() for m in kin.values())]:
        raise not_an_event(foreign[0], machine.name)
    start = World(None)
    start.create(machine, "", data)
    start.writes[0] = start.writes[0]._replace(id=machine.name)  # traces leave the id out, but a journal needs one
    counting = [*map(with_effects, effect_invariants)]
    return Scenario(
        name=machine.name,
        start=start,
        moves=moves,
        workers=Workers(results or {}, unkeyed, counted=bool(counting), unattended=unattended, declined=declined),
        invariants=[*on_worlds(invariants), *counting],
        step_invariants=on_worlds(step_invariants),
        durable=durable,
        goals=on_worlds(goals if goals is not None else default_goals(machine)),
    )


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
        self.rows = Rows()
        self.storability = Storability(self.number) if scenario.durable else None
        self.versions = dict(scenario.start.versions)
        self.machines = dict(scenario.start.machines)

    def run(
        self, max_states: int, max_depth: int | None, on_progress: Callable[[int, int], object] | None
    ) -> Exploration:
        self.account_for(self.scenario.start, ())
        self.arrive(self.start(), (-1, -1))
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
        return Exploration(
            len(self.keys), moves, depth, complete, tuple(self.violations), self.reached(), self.rows.untaken()
        )

    def expand(self, state: int) -> None:
        before = self.world(state)
        attended = sum(1 for _ in self.scenario.moves(before)) if self.scenario.workers.unattended else 0
        for position, (_, act) in enumerate(self.moves(before)):
            after = self.world_of(before.outside, before.instances, before.keys, before.backlog)
            try:
                act(after)
            except Failure:
                continue
            except Exception as error:
                self.violations.append(
                    Violation("crash", f"the last move raised {error!r}", self.trace(state, position))
                )
                return
            unmoved = after.outside is before.outside and after.backlog is before.backlog
            if not after.writes and unmoved and after.instances == before.instances:
                continue  # a repeat that changed nothing
            self.account_for(after, (state, position))
            for promise in self.scenario.step_invariants:
                if (detail := breach(promise, before, after)) is not None:
                    self.report(promise, "The last move breaks this", self.trace(state, position), detail)
            if (found := self.arrive(after, (state, position))) != state and position >= attended:
                self.sources[found].append(state)
            if self.violations:
                return

    def moves(self, world: World[X]) -> Iterable[Move[X]]:
        own = self.scenario.moves(world)
        return chain(own, self.scenario.workers.moves(world)) if world.machines else own

    def account_for(self, world: World[X], move: tuple[int, ...]) -> None:
        self.rows.note(world.writes)
        try:
            if self.storability:
                self.storability.check(world.writes)
        except InvalidInput as refusal:
            message = f"A journal would refuse this: {refusal.reasons[0].message}"
            self.violations.append(Violation("unstorable", message, self.trace(*move) if move else ()))

    def arrive(self, world: World[X], found_by: tuple[int, int]) -> int:
        number = self.number
        parts = [number(part) for pair in sorted(world.instances.items()) for part in pair]
        backlog = self.scenario.workers.tidied(world.backlog) if world.machines else world.backlog
        key = (number(world.outside), number(world.keys), number(backlog), *parts)
        state = self.index.setdefault(key, len(self.keys))
        if state == len(self.keys):
            self.keys.append(key)
            self.found_by.append(found_by)
            self.sources.append(array("I"))
            for promise in self.scenario.invariants:
                if (detail := breach(promise, world)) is not None:
                    self.report(promise, "This does not hold", self.trace(state), detail)
            for goal, states in zip(self.scenario.goals, self.goal_states, strict=True):
                if breach(goal, world) is None:
                    states.append(state)
        return state

    def world(self, state: int) -> World[X]:
        outside, keys, backlog, *flat = map(self.number.values.__getitem__, self.keys[state])
        return self.world_of(outside, dict(zip(flat[::2], flat[1::2], strict=True)), keys, backlog)

    def start(self) -> World[X]:
        given = self.scenario.start
        start = self.world_of(given.outside, given.instances, given.keys, self.scenario.workers.tidied(given.backlog))
        machines = {write.machine.name: write.machine for write in given.writes}
        for (name, id), instance in given.instances.items():
            if name in machines:
                start.keep(machines[name], id, instance)
        return start

    def world_of(
        self,
        outside: X,
        instances: dict[tuple[str, str], Instance[Any, Any]],
        keys: tuple[UsedKey, ...],
        backlog: Backlog,
    ) -> World[X]:
        world = World(outside, instances, self.weakened, keys)
        world.versions, world.as_stored = self.versions, self.storability.as_stored if self.storability else None
        world.backlog, world.machines, world.counts_effects = backlog, self.machines, self.scenario.workers.counted
        return world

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
                means = "timers, effects or children" if self.scenario.workers.unattended else "moves"
                self.report(goal, f"From here no {means} lead to this", self.trace(trapped))

    def report(self, promise: Promise, lead: str, trace: tuple[TraceStep, ...], detail: str = "") -> None:
        self.violations.append(Violation(name_of(promise), f"{lead}: {sentence(promise)}{detail}", trace))

    def path_to(self, state: int) -> list[tuple[int, int]]:
        path = []
        while state:
            path.append(self.found_by[state])
            state = path[-1][0]
        return path[::-1]

    def trace(self, state: int, *then: int) -> tuple[TraceStep, ...]:
        return tuple(self.replay([*self.path_to(state), *((state, position) for position in then)]))

    def replay(self, path: Iterable[tuple[int, int]]) -> Iterator[TraceStep]:
        for state, position in path:
            label, act = next(islice(self.moves(self.world(state)), position, None))
            with suppress(Exception):  # a crash, which is what the trace is reported for
                act(world := self.world(state))
            yield TraceStep(label, tuple(world.sent))

    def reached(self) -> dict[str, tuple[str, ...]]:
        found: dict[str, dict[str, None]] = {}
        values = self.number.values
        for slot, instance in dict.fromkeys(p for key in self.keys for p in zip(key[3::2], key[4::2], strict=True)):
            found.setdefault(values[slot][0], {}).update(dict.fromkeys(map(state_name, values[instance].active)))
        return {machine: tuple(states) for machine, states in found.items()}
