"""All that workers can do to a world, as moves for the explorer."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from attrs import field, frozen

from statemachines.kernel import waiting
from statemachines.kernel.children import Children
from statemachines.kernel.effects import Effect, GaveUp, Retry, described
from statemachines.kernel.errors import Refused
from statemachines.kernel.schedule import Machine, Timer, strays
from statemachines.kernel.waiting import Backlog, Waiting, job_of
from statemachines.kernel.world import World

Move = tuple[str, Callable[[World[Any]], object]]
Results = Mapping[type[Any], Iterable[object] | Callable[[Any], Iterable[object]]]


def as_written(value: object) -> str:
    """How a trace shows an event or an effect. A bare class's own repr would give only an address."""
    return f"{type(value).__name__}()" if type(value).__repr__ is object.__repr__ else repr(value)


def not_an_event(value: object, machine: str) -> TypeError:
    remedy = f"; write {value.__name__}()" if isinstance(value, type) else ""
    return TypeError(f"{as_written(value)} is not an event of {machine}{remedy}")


def _lasting(results: Results) -> Results:
    for kind, given in results.items():
        if isinstance(given, type) or not (callable(given) or isinstance(given, Iterable)):
            raise TypeError(f"results: {kind.__name__} needs a list of what its handler can give, not {given!r}")
    return {kind: given if callable(given) else tuple(given) for kind, given in results.items()}


@frozen
class Workers:
    """Tells a `Scenario` what the handlers of effects can do, since the explorer never calls them."""

    results: Results = field(factory=dict, converter=_lasting)
    """By an effect's class or a base class, all that its handler can return or raise, or a function that lists it."""
    unkeyed: Collection[type] = ()
    """The classes of effects whose handlers ignore the key, so that a second run does the thing again."""
    counted: bool = False
    """Whether `World.done` lists the effects that have happened. They are then part of the explored state."""
    unattended: bool = False
    """Whether timers, effects and children alone must be able to reach the goals, with no event from outside."""
    declined: Collection[type] = ()
    """The classes of results which say that the effect did not happen, so that `World.done` leaves it out."""

    def __attrs_post_init__(self) -> None:
        for kind in self.unkeyed:
            if not any(issubclass(kind, listed) or issubclass(listed, kind) for listed in self.results):
                raise TypeError(f"unkeyed: {kind.__name__} is not one of the effects in results")

    def moves(self, world: World[Any]) -> Iterator[Move]:
        for each in world.backlog.waiting:
            job = job_of(world, each)
            if isinstance(job, Timer):
                yield from _timer(world, each, job)
            elif isinstance(job, Effect):
                yield from self._effect(world.machines[each.machine], each, job)
            else:
                yield from _children(world, each, job)
        for place, each in enumerate(world.backlog.late):
            label = f"{as_written(each.content)} runs {'again' if each.runs else 'late'}, and its result is dropped"
            yield label, partial(self._run_late, place)

    def tidied(self, backlog: Backlog) -> Backlog:
        """Without what can make no difference, so that worlds which differ only in that are one."""
        if not self.counted:
            return Backlog(backlog.waiting)
        late = (each for each in backlog.late if each.runs < 1 + isinstance(each.content, tuple(self.unkeyed)))
        return backlog._replace(late=tuple(late))

    def _effect(self, machine: Machine, each: Waiting, job: Effect) -> Iterator[Move]:
        effect = each.content
        name, shown = type(effect).__name__, as_written(effect)
        given = next((self.results[kind] for kind in type(effect).__mro__ if kind in self.results), None)
        if given is None:
            raise TypeError(f"results: must say what the handler of {name} can give, even if that is only None")
        errors: list[BaseException] = []
        for result in given(effect) if callable(given) else given:
            if isinstance(result, BaseException):
                errors.append(result)
            elif result is not None and type(result) not in machine.event_by_name.values():
                raise not_an_event(result, machine.name)
            elif not isinstance(result, tuple(self.declined)):
                yield f"{shown} gives {as_written(result)}", partial(self._give, each, result)
            elif not each.runs or isinstance(effect, tuple(self.unkeyed)):  # a key is answered as it was before
                yield f"{shown} gives {as_written(result)}", partial(_deliver, each._replace(runs=1), result)
        if self.counted and each.runs < 2:
            yield f"{shown} runs{' again' * each.runs}, and its result is held up", partial(self._run, each)
        for attempts, error in _last_failures(job.retry, errors):
            label = f"{shown} is given up{f' at {error} in attempt {attempts}' if error else ''}"
            yield label, partial(_deliver, each, GaveUp(name, attempts, error, each.state))

    def _run(self, each: Waiting, world: World[Any]) -> Waiting:
        ran = self._happen(each, world)
        world.backlog = world.backlog._replace(waiting=_with(world.backlog.waiting, each, ran))
        return ran

    def _run_late(self, place: int, world: World[Any]) -> None:
        late = world.backlog.late
        ran = self._happen(late[place], world)
        world.backlog = world.backlog._replace(late=(*late[:place], ran, *late[place + 1 :]))

    def _give(self, each: Waiting, result: object, world: World[Any]) -> None:
        _deliver(each if each.runs else self._run(each, world), result, world)

    def _happen(self, each: Waiting, world: World[Any]) -> Waiting:
        if not each.runs or isinstance(each.content, tuple(self.unkeyed)):
            world.backlog = world.backlog._replace(done=(*world.backlog.done, each.content))
        return each._replace(runs=each.runs + 1)


def _last_failures(retry: Retry, errors: Collection[BaseException]) -> Iterable[tuple[int, str]]:
    """The attempts and the error that `GaveUp` can have. One of `unless` may come first or last."""
    final = [*(kind.__name__ for kind in retry.unless), *(described(e) for e in errors if isinstance(e, retry.unless))]
    last = ((retry.attempts, error) for error in ("", *final, *map(described, errors)))
    return dict.fromkeys((*last, *((1, error) for error in final)))


def _timer(world: World[Any], each: Waiting, timer: Timer) -> Iterator[Move]:
    """It cannot overtake a shorter one of its own state, or of one around that."""
    around = world.machines[each.machine].active_names(each.state)
    rivals = (
        job_of(world, other) for other in world.backlog.waiting if other[:2] == each[:2] and other.state in around
    )
    if not any(isinstance(rival, Timer) and rival.delay < timer.delay for rival in rivals):
        yield repr(event := timer.event(state=each.state)), partial(_deliver, each, event)


def _children(world: World[Any], each: Waiting, job: Children) -> Iterator[Move]:
    if each.runs:  # the parent has been told, and this stays only so that leaving the state can cancel the rest
        return
    children = {name: world.get(job.machine, id) for name, id in each.content.items()}
    failures = [failure for name, child in children.items() if (failure := job.failure(name, child))]
    for failure in failures:
        yield f"child {failure.child} has failed", partial(_tell_parent, each, failure)
    if not failures and all(child.state in job.machine.final for child in children.values()):
        yield "all children have ended", partial(_tell_parent, each, job.success(children))


def _tell_parent(each: Waiting, event: object, world: World[Any]) -> None:
    world.backlog = world.backlog._replace(waiting=_with(world.backlog.waiting, each, each._replace(runs=1)))
    _send(each, event, world)


def _deliver(each: Waiting, event: object, world: World[Any]) -> None:
    waiting.end(world, each)
    if event is not None:
        _send(each, event, world)


def _send(each: Waiting, event: object, world: World[Any]) -> None:
    """What is refused is over all the same: a timer has fired, and a result is stuck."""
    machine = world.machines[each.machine]
    with suppress(Refused):
        for reason in strays(machine, world.get(machine, each.id), each.state, event):
            raise ValueError(reason.message)
        world.send(machine, each.id, event)


def _with(rows: tuple[Waiting, ...], old: Waiting, new: Waiting) -> tuple[Waiting, ...]:
    return tuple(new if each[:4] == old[:4] else each for each in rows)
