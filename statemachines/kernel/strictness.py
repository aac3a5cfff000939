"""A promise that asks about a state in a way that is never true would be proved. Here such a question raises."""

from collections.abc import Callable
from copy import copy
from enum import Enum
from typing import Any

from statemachines.kernel.charts.configuration import Configuration
from statemachines.kernel.lifecycle import Instance, Lifecycle


def strict_view(machine: Lifecycle[Any, Any, Any]) -> Callable[[Instance[Any, Any]], Instance[Any, Any]]:
    """A function that gives an instance of `machine` as promises see it."""
    states = frozenset(machine.states)

    def known(state: object) -> object:
        if isinstance(state, str | Enum) and state in states:
            return state
        listed = ", ".join(str(each) if isinstance(each, Enum) else repr(each) for each in machine.states)
        raise TypeError(f"a promise asks about {state!r}, which is not a state of {machine.name}; it has {listed:.300}")

    class StrictConfiguration(Configuration[Any]):
        __slots__ = ()
        __hash__ = Configuration.__hash__

        def __contains__(self, state: object) -> bool:
            return super().__contains__(known(state))

        def __eq__(self, other: object) -> bool:
            if not (equal := super().__eq__(other)) and isinstance(other, str | Enum) and other in self:
                raise TypeError(f"a promise compares {self!r} with {other!r}, which is only part of it; use is_in")
            return equal

    class StrictInstance(Instance[Any, Any]):
        __slots__ = ()

        def is_in(self, state: object) -> bool:
            return super().is_in(known(state))

    def view(instance: Instance[Any, Any]) -> Instance[Any, Any]:
        if isinstance(state := instance.state, Configuration):
            (state := copy(state)).__class__ = StrictConfiguration
        return StrictInstance(state, instance.data)

    return view
