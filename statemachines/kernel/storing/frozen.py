"""Whether a value can never change, so that two readers may be given the same one."""

from enum import Enum
from functools import cache
from types import NoneType
from typing import Any, NoReturn

import attrs

from statemachines.kernel.storing.kinds import SCALARS

_ATOMS = frozenset([*SCALARS, NoneType, bytes])


class FrozenDict(dict[str, str]):
    """For a field of a frozen record. It is stored, copied and compared as the dict that it is."""

    __slots__ = ()

    def __reduce__(self) -> tuple[type, tuple[dict[str, str]]]:
        return FrozenDict, (dict(self),)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("this dict is part of a frozen record; change a copy of it")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


def is_frozen(value: Any) -> bool:
    """False also for a type that is not known here."""
    kind: type = type(value)
    if kind in (tuple, frozenset, FrozenDict):
        parts = [*value.values()] if kind is FrozenDict else value
    elif (names := _frozen_fields(kind)) is not None:
        parts = [getattr(value, name) for name in names]
    else:
        return kind in _ATOMS or isinstance(value, Enum)
    return all(is_frozen(part) for part in parts if type(part) not in _ATOMS)


@cache
def _frozen_fields(kind: Any) -> list[str] | None:
    if kind.__setattr__ is _Frozen.__setattr__ and not kind.__dictoffset__ and attrs.has(kind):
        return [field.name for field in attrs.fields(kind)]
    return None


_Frozen = attrs.make_class("Frozen", [], frozen=True, init=False, repr=False, eq=False)
