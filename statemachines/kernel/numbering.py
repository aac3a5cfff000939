"""Gives equal values one number, so that a world of nested records, hashable or not, is a short tuple of ints.

A reducer shares all that it leaves alone. We know those parts by identity, so numbering costs only what changed.
"""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, time
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

import attrs

from statemachines.kernel.storing.kinds import is_model


class Numbering:
    def __init__(self) -> None:
        self.values: list[Any] = []
        """The first value seen for each number. It keeps alive everything in `_by_identity`."""
        self._by_shape: dict[tuple[Any, ...], int] = {}
        self._by_identity: dict[int, int] = {}

    def __call__(self, value: Any) -> int:
        known = self._by_identity.get(id(value))
        return self._learn(value) if known is None else known

    def _learn(self, value: Any) -> int:
        shape, parts = self._shape(value)
        number = self._by_shape.setdefault(shape, len(self.values))
        if number == len(self.values):
            self.values.append(value)
            self._by_identity[id(value)] = number
            if type(value) not in (set, frozenset):
                self._by_identity.update(zip(map(id, parts), shape[1:], strict=False))
        return number

    def _shape(self, value: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The type is part of a shape, because `True == 1`."""
        cls: type = type(value)
        if (split := _splitter(cls)) is None:
            return (cls, value, repr(value) if _equals_hides_detail(cls) else None), ()
        parts = tuple(split(value))
        known = self._by_identity.get
        numbers = [self._learn(part) if (n := known(id(part))) is None else n for part in parts]
        return (cls, *(sorted(numbers) if cls in (set, frozenset) else numbers)), parts

    def mutated(self) -> list[Any]:
        """The values that have changed in place since they were numbered."""
        return [
            value
            for number, value in enumerate(tuple(self.values))
            if _may_change(type(value)) and self._by_shape.get(self._shape(value)[0]) != number
        ]


def _may_change(cls: type[object]) -> bool:
    return cls.__hash__ in (None, object.__hash__)


@cache
def _equals_hides_detail(cls: type) -> bool:
    """Such as a time's zone, a `Decimal`'s places, or the sign of a zero."""
    return issubclass(cls, datetime | time | float | complex) or cls.__name__ == "Decimal"


@cache
def _lasting(bound: int | None) -> int | None:
    """A part is known by its identity, and a deque makes a new number whenever it is asked for its bound."""
    return bound


@cache
def _splitter(cls: type) -> Callable[[Any], Iterable[Any]] | None:
    if issubclass(cls, Mapping):
        return lambda mapping: chain.from_iterable(mapping.items())  # in order, which a rule can see
    if issubclass(cls, tuple | list | set | frozenset):
        return tuple
    if issubclass(cls, deque):
        return lambda queue: (_lasting(queue.maxlen), *queue)
    if is_model(cls):
        beside = attrgetter("__pydantic_extra__", "__pydantic_private__", "__pydantic_fields_set__")
        return lambda model: chain(*vars(model).items(), beside(model))
    if attrs.has(cls):
        names = [field.name for field in attrs.fields(cls)]
    elif dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif _may_change(cls) and cls.__dictoffset__ and not issubclass(cls, Callable):  # type: ignore[arg-type]
        return lambda ordinary: chain.from_iterable(vars(ordinary).items())
    else:
        return None
    return attrgetter(*names) if len(names) > 1 else lambda record: [getattr(record, name) for name in names]
