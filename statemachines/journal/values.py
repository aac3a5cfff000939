"""Data and events as stored JSON. A value is read back before it is stored, and refused unless it is the same."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, get_origin

from statemachines.journal.shapes import fields_of, is_marker, is_record, shape_of
from statemachines.kernel import codec
from statemachines.kernel.errors import InvalidInput

T = TypeVar("T")


def encode(kind: Any, value: T) -> tuple[str, T]:
    """The text to store, and the value as that text reads back."""
    name = type(value).__name__
    try:
        text, read_back = _round_trip(kind, value)
    except Exception as error:
        problem: str | None = _blame(kind, value, name) or f"{name}: {describe(error)}"
    else:
        equal = _compares_every_field(kind) and read_back == value
        problem = None if equal else next(_differences(value, read_back, name), None)
    if problem:
        raise InvalidInput.of(f"cannot store {problem}", fix="declare its exact type, or use a plain JSON value")
    return text, read_back


def decode(kind: Any, plain: object) -> Any:
    """Stored values as a `kind`. Raises whatever says that they do not fit; `describe` puts it in words."""
    return shape_of(kind).read(plain)


def same(one: str, other: str) -> bool:
    """Whether two stored texts hold the same value, in whatever order their keys stand."""
    return one == other or codec.digest(codec.loads(one)) == codec.digest(codec.loads(other))


def describe(error: Exception) -> str:
    return f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)


def _round_trip(kind: Any, value: object) -> tuple[str, Any]:
    write, read = shape_of(kind)
    content = codec.dumps(write(value))
    return content.decode(), read(codec.loads(content))


@cache
def _compares_every_field(kind: Any) -> bool:
    """Whether `==` would notice a change anywhere in a `kind`."""
    seen, pending = set(), [kind]
    while pending:
        if (current := pending.pop()) in seen:
            continue
        seen.add(current)
        pending += getattr(current, "__args__", ())
        if is_record(record := get_origin(current) or current):
            try:
                fields = fields_of(record)
            except NameError:  # of a type that is never met
                return False
            if not all(field.compared for field in fields):
                return False
            pending += [field.kind for field in fields]
    return True


def _differences(given: Any, read: Any, path: str) -> Iterator[str]:
    """Also sees through classes that do not compare by value."""
    kind: Any = type(given)
    alike = kind is type(read)
    if alike and is_record(kind):
        for field in fields_of(kind):
            yield from _differences(getattr(given, field.name), getattr(read, field.name), f"{path}.{field.name}")
    elif alike and isinstance(given, Mapping) and given.keys() == read.keys():
        for key, item in given.items():
            yield from _differences(item, read[key], f"{path}[{key!r}]")
    elif alike and isinstance(given, list | tuple) and len(given) == len(read):
        for index, item in enumerate(given):
            yield from _differences(item, read[index], f"{path}[{index}]")
    elif alike and is_marker(kind):
        if getattr(given, "__dict__", None):
            yield f"{path}: its attributes would be lost; make it a dataclass or an attrs class"
    elif given != read:
        yield f"{path}: {given!a:.60} would come back as {read!a:.60}"


def _blame(kind: Any, value: object, path: str) -> str | None:
    """The innermost field of a record that cannot be stored even alone."""
    with suppress(NameError):
        for field in fields_of(kind) if is_record(kind) and isinstance(value, kind) else ():
            item, where = getattr(value, field.name, None), f"{path}.{field.name}"
            try:
                _round_trip(field.kind, item)
            except Exception as error:
                return _blame(field.kind, item, where) or f"{where}: {describe(error)}"
    return None
