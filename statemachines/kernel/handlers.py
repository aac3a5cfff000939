"""A handler does an effect. Whatever runs a machine checks at its start that each effect has one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any, TypeAlias

from attrs import field, frozen

from statemachines.kernel.effects import Effect
from statemachines.kernel.errors import DefinitionError
from statemachines.kernel.makers import takes
from statemachines.kernel.schedule import Machine
from statemachines.kernel.timers import is_span


@frozen
class Handler:
    """A handler with limits. Use it in a `Worker`'s `handlers` in place of the bare function.

    For example: `handlers={Charge: Handler(charge, timeout=timedelta(seconds=10))}`.
    """

    function: Callable[[Any, str], object]
    """A plain or async function of `(effect, key)`. It returns an event for the machine, or None."""
    timeout: timedelta | None = field(default=None, kw_only=True)
    """An attempt that takes longer counts as failed. An async function is then cancelled, but a plain one runs on."""
    concurrency: int | None = field(default=None, kw_only=True)
    """The most calls of this function that each worker makes at once."""


Handlers: TypeAlias = Mapping[type[Any], Handler | Callable[[Any, str], object]]


def by_name(handlers: Handlers, machines: Iterable[Machine]) -> dict[str, tuple[type, Handler]]:
    """Each effect's class and handler, by the name under which it is stored. Raises if one is wrong or missing."""
    found: dict[str, tuple[type, Handler]] = {}
    problems = []
    for kind, given in handlers.items():
        if not isinstance(kind, type) or kind.__name__ in found:
            problems.append(f"handlers: {kind!r} is not an effect's class with a name of its own")
            continue
        found[kind.__name__] = kind, (handler := given if isinstance(given, Handler) else Handler(given))
        problems += (f"handlers[{kind.__name__}]: {problem}" for problem in _problems(handler))
    for machine in machines:
        for effect in (duty for duty in machine.duties if isinstance(duty, Effect)):
            problems += (f"handlers: {machine.name} {effect} has none for {name}" for name in _lacking(effect, found))
    if problems:
        raise DefinitionError.of(*problems)
    return found


def _problems(handler: Handler) -> Iterator[str]:
    if not takes(handler.function, 2):
        yield f"{handler.function!r} is not a function of (effect, key)"
    if handler.timeout is not None and not (is_span(handler.timeout) and handler.timeout):
        yield f"timeout must be a timedelta above zero, not {handler.timeout!r}"
    if handler.concurrency is not None and not (isinstance(handler.concurrency, int) and handler.concurrency > 0):
        yield f"concurrency must be a whole number above zero, not {handler.concurrency!r}"


def _lacking(effect: Effect, handled: Mapping[str, object]) -> list[str]:
    if declared := effect.declared():
        return [name for name in declared if name not in handled]
    if apparent := effect.apparent():
        return [] if any(name in handled for name in apparent) else apparent
    return [] if handled else [effect.label]
