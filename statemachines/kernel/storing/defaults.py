"""Whether a default factory always gives the same, so that a field which was added with it can be read."""

import inspect
from collections import deque
from collections.abc import Mapping
from datetime import timedelta
from enum import Enum
from functools import partial
from types import FunctionType, NoneType

from statemachines.kernel.storing.kinds import SCALARS, class_of, fields_of, is_record

_VALUES = (*SCALARS, NoneType, bytes, Enum, timedelta, list, tuple, set, frozenset, deque, Mapping)
_PURE = (len, sum, min, max, sorted, range)


def is_steady(source: object, seen: frozenset[int] = frozenset()) -> bool:
    """By all that it can reach: two calls that agree prove nothing, because `date.today` passes that test."""
    if id(source) in seen:
        return True
    steady = partial(is_steady, seen=seen | {id(source)})
    if isinstance(source, partial):
        return all(map(steady, [source.func, *source.args, *source.keywords.values()]))
    if isinstance(source, FunctionType):
        names = inspect.getclosurevars(source)
        reached = [*names.nonlocals.values(), *names.globals.values(), *names.builtins.values()]
        return all(map(steady, [*reached, *(source.__defaults__ or ())]))
    made = class_of(source)
    kind = made if isinstance(made, type) else type(source)
    if is_record(kind):
        return kind is not made or all(steady(field.factory) for field in fields_of(kind))
    return issubclass(kind, _VALUES) or kind.__name__ == "Decimal" or any(source is pure for pure in _PURE)
