"""What each state of a machine sets going when it is entered. Whatever runs or explores it asks here."""

import zlib
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from statemachines.kernel import codec
from statemachines.kernel.children import Children
from statemachines.kernel.effects import Effect
from statemachines.kernel.errors import DefinitionError, Reason
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.table import Addressed, Elapsed, state_name

Machine: TypeAlias = Lifecycle[Any, Any, Any]


class Timer(NamedTuple):
    event: type[Any]

    @property
    def delay(self) -> timedelta:
        return self.event.delay  # type: ignore[no-any-return]

    @property
    def label(self) -> str:
        return self.event.__name__


Job: TypeAlias = Timer | Effect | Children


class Schedule(NamedTuple):
    jobs: dict[str, tuple[Job, ...]]
    """By the name of each state that has any. Timers come first, the shortest first."""
    plan: int
    """Differs between schedules, and is higher for a later version."""

    def of(self, state: str) -> tuple[Job, ...]:
        return self.jobs.get(state, ())


class Passage(NamedTuple):
    """One step, with the names of the states that it left and entered. A state that leads to itself is in both."""

    after: Instance[Any, Any]
    left: tuple[str, ...]
    entered: tuple[str, ...]


_SCHEDULES: WeakKeyDictionary[Machine, Schedule] = WeakKeyDictionary()


def schedule_of(machine: Machine) -> Schedule:
    if (known := _SCHEDULES.get(machine)) is None:
        known = _SCHEDULES[machine] = _schedule(machine)
    return known


def _schedule(machine: Machine) -> Schedule:
    jobs: dict[str, tuple[Job, ...]] = {}
    timed = dict.fromkeys((edge.source, edge.event) for edge in machine.edges if issubclass(edge.event, Elapsed))
    timers = sorted(((state, Timer(event)) for state, event in timed), key=lambda each: each[1].delay)
    others = [(duty.state, duty) for duty in machine.duties if isinstance(duty, Effect | Children)]
    for state, job in (*timers, *others):
        jobs[state_name(state)] = (*jobs.get(state_name(state), ()), job)
    outline = sorted((state, [_outline(job) for job in each]) for state, each in jobs.items())
    return Schedule(jobs, first_plan(machine.version) + zlib.crc32(codec.dumps(outline)))


def _outline(job: Job) -> str:
    return "effect" if isinstance(job, Effect) else job.label  # a function's name or annotation changes nothing


def first_plan(version: int) -> int:
    """The lowest that a schedule of this version can have."""
    return version << 32


def active(machine: Machine, state: object) -> tuple[str, ...]:
    """The names of all the states that an instance is in."""
    return tuple(sorted(machine.active_names(state_name(state))))


def beginning(machine: Machine, first: Instance[Any, Any]) -> Passage:
    return Passage(first, (), active(machine, first.state))


def passage(machine: Machine, current: Instance[Any, Any], event: object) -> Passage:
    after, left, entered, _ = machine.trace(current, event)
    return Passage(
        after, tuple(map(state_name, left)), tuple(map(state_name, dict.fromkeys(filter(after.is_in, entered))))
    )


def strays(machine: Machine, current: Instance[Any, Any], asker: str, result: object) -> Iterator[Reason]:
    """In a statechart, an effect's result does not also move another region that is waiting for its own effect."""
    if not machine.nested or isinstance(result, Addressed):
        return
    taken, around, now = machine.trace(current, result).rows, machine.active_names, active(machine, current.state)
    for edge in machine.edges:
        other = state_name(edge.source)
        beside = other in now and other not in around(asker) and asker not in around(other)
        waits = any(isinstance(job, Effect) for job in schedule_of(machine).of(other))
        if edge.row in taken and edge.event is type(result) and beside and waits:
            message = f"{type(result).__name__}, the result for {asker}, would also move {other}"
            yield Reason("result-ambiguous", message, "give each effect's result its own class, or guard the rows")


def family(machines: Iterable[Machine]) -> dict[str, Machine]:
    """By name, these machines and all that they can start."""
    found: dict[str, Machine] = {}
    for machine in _with_descendants(machines):
        if found.setdefault(machine.name, machine) is not machine:
            raise DefinitionError.of(f"machines: two are named {machine.name}")
    return found


def _with_descendants(machines: Iterable[Machine]) -> Iterator[Machine]:
    if isinstance(machines, Lifecycle):
        raise DefinitionError.of(f"machines: must be a list, even of only {machines.name}")
    for machine in machines:
        if not isinstance(machine, Lifecycle):
            raise DefinitionError.of(f"machines: {machine!r} is not a Lifecycle")
        yield machine
        yield from _with_descendants(duty.machine for duty in machine.duties if isinstance(duty, Children))
