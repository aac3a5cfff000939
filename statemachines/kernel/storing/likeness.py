"""Whether a value came back the same in type and behaviour, which `==` does not say: `1 == Decimal(1)`, for one."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, time
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

from statemachines.kernel.storing.kinds import SCALARS, class_of, fields_of, is_model, is_record
from statemachines.kernel.storing.leaves import write_moment
from statemachines.kernel.storing.stamps import NOW

_PLAIN = frozenset([*SCALARS, type(None)])


class Difference(NamedTuple):
    path: str
    complaint: str


_LOST = Difference("", "its attributes would be lost; make them fields of a dataclass or an attrs class")
_UNSTAMPED = Difference("", "NOW is stamped only in an event's own fields")


def difference(given: Any, read: Any) -> Difference | None:
    """The first, if there is any."""
    kind: type = type(given)
    if type(read) is type(given):
        return _comparer(kind)(given, read)
    if isinstance(given, Enum) and type(read) in SCALARS and given == read:  # as plain JSON, it is its value
        return None
    if kind is type(NOW):
        return _UNSTAMPED
    return _values(given, read) or Difference("", f"this {kind.__name__} would come back as {type(read).__name__}")


@cache
def _comparer(kind: Any) -> Callable[[Any, Any], Difference | None]:
    if is_record(kind):
        names = [field.name for field in fields_of(kind)]
        compare = _attributes([*names, "__pydantic_private__", "model_extra"] if is_model(kind) else names)
        return (lambda given, read: compare(given, read) or _strays(given, read)) if kind.__dictoffset__ else compare
    if issubclass(kind, Mapping):
        return _mappings
    if issubclass(kind, list | tuple | deque):
        return _sequences
    if issubclass(kind, set | frozenset):
        return _sets
    if kind in (datetime, time):
        return lambda given, read: _UNSTAMPED if given == NOW else _values(write_moment(given), write_moment(read))
    return _objects if kind.__eq__ is object.__eq__ and not issubclass(kind, Enum) else _values


def _values(given: object, read: object) -> Difference | None:
    return None if given == read else Difference("", f"{given!a:.60} would come back as {read!a:.60}")


def _attributes(names: list[str]) -> Callable[[Any, Any], Difference | None]:
    def compare(given: object, read: object) -> Difference | None:
        for name in names:
            one, other = getattr(given, name), getattr(read, name)
            if one is other or (type(one) is type(other) in _PLAIN and one == other):
                continue
            if found := difference(one, other):
                return Difference(f".{name}{found.path}", found.complaint)
        return None

    return compare


def _strays(given: object, read: object) -> Difference | None:
    """Attributes that a record was given beside its fields. A cached property is none: it is worked out again."""
    return None if all(hasattr(type(given), name) for name in vars(given).keys() - vars(read).keys()) else _LOST


def _objects(given: object, read: object) -> Difference | None:
    """Of a class that does not compare by value."""
    if given is not read and difference(given.__getstate__(), read.__getstate__()):
        return _LOST
    return None


def _sequences(given: Any, read: Any) -> Difference | None:
    if len(given) != len(read):
        return _values(given, read)
    kinds = [*map(type, given)]
    if _PLAIN.issuperset(kinds) and given == read and kinds == [*map(type, read)]:
        return None
    return _items(zip(range(len(given)), given, read, strict=True))


def _mappings(given: Any, read: Any) -> Difference | None:
    if class_of(getattr(given, "default_factory", None)) is not class_of(getattr(read, "default_factory", None)):
        return Difference("", "it would come back with its declared type of value as its default_factory")
    if getattr(given, "__dict__", None) != getattr(read, "__dict__", None):
        return _LOST
    if _sequences([*given], [*read]):
        return Difference("", f"its keys {[*given]!a:.60} would come back as {[*read]!a:.60}")
    if not _sequences([*given.values()], [*read.values()]):
        return None
    return _items(zip(given, given.values(), read.values(), strict=True))


def _sets(given: Any, read: Any) -> Difference | None:
    twins = {item: item for item in read}
    return _values(given, read) or _items((item, item, twins[item]) for item in given)


def _items(items: Iterable[tuple[object, object, object]]) -> Difference | None:
    for label, one, other in items:
        if found := difference(one, other):
            return Difference(f"[{label!r}]{found.path}", found.complaint)
    return None
