"""The stored shape of each type. Later releases must read what this one writes.

Every field is written, also at its default, so that changing a default cannot change what is stored.
Everyday types get closures and the rest go to cattrs, which compiles code for each class: at a millisecond apiece,
that would be a tenth of the life of a command.
"""

import dataclasses
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Generic, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import attrs
from cattrs import Converter

from statemachines.kernel import codec

_SCALARS = (str, int, float, bool)


class Shape(NamedTuple):
    """From a value to plain JSON values, and back. Reading coerces nothing, so a changed type is noticed."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


class Field(NamedTuple):
    name: str
    kind: Any
    parameter: str | None
    """Its name in the constructor, if it is there."""
    compared: bool


@cache
def shape_of(kind: Any) -> Shape:
    if own := _own_shape(kind):
        return own
    converter = _converter()
    read = converter.get_structure_hook(kind)
    return Shape(converter.get_unstructure_hook(kind), lambda plain: read(plain, kind))


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (attrs.has(kind) or dataclasses.is_dataclass(kind))


def is_marker(kind: Any) -> bool:
    """An ordinary class with no content, as an event often is."""
    return isinstance(kind, type) and not any(
        "__init__" in vars(base) or "__new__" in vars(base) or vars(base).get("__slots__") for base in kind.__mro__[:-1]
    )


@cache
def fields_of(record: Any) -> list[Field]:
    if attrs.has(record):
        fields = [Field(f.name, f.type or Any, f.alias if f.init else None, f.eq) for f in attrs.fields(record)]
    else:
        fields = [Field(f.name, f.type, f.name if f.init else None, f.compare) for f in dataclasses.fields(record)]
    if any(_is_quoted(field.kind) for field in fields):
        hints = get_type_hints(record, localns={record.__name__: record})
        return [field._replace(kind=hints.get(field.name, field.kind)) for field in fields]
    return fields


def _is_quoted(kind: Any) -> bool:
    return isinstance(kind, str | ForwardRef) or any(map(_is_quoted, getattr(kind, "__args__", ())))


@cache
def _own_shape(kind: Any) -> Shape | None:
    origin, members = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return shape_of(members[0])
    if origin in (Union, UnionType):
        present = [member for member in members if member is not NoneType]
        return _optional(present[0]) if len(present) == 1 else _choice(kind)
    if (origin in (list, set, frozenset) and members) or (origin is tuple and members[1:] == (...,)):
        return _series(origin, members[0])
    if origin is Literal and all(type(member) in _SCALARS for member in members):
        return _one_of(members)
    if origin is dict and members:
        return _mapping(*members)
    if origin or not isinstance(kind, type):
        return None
    if kind in (*_SCALARS, dict, list):
        return _plain(kind)
    if kind in _SIMPLE:
        return _SIMPLE[kind]
    if issubclass(kind, Enum):
        return Shape(lambda member: member._name_, kind.__members__.__getitem__)
    if is_record(kind):
        return None if issubclass(kind, Generic) else _record(kind)
    if f"{kind.__module__}.{kind.__name__}" in ("decimal.Decimal", "uuid.UUID"):  # by name, to spare the imports
        return Shape(str, kind)
    return Shape(lambda _: {}, lambda _: kind()) if is_marker(kind) else None


def _record(kind: type) -> Shape:
    writers: dict[str, Callable[[Any], Any]] = {}
    readers: dict[str, tuple[Any, Callable[[Any], Any], str | None]] = {}
    pending = True

    def look_up_fields() -> None:
        """Not before a record of this kind is met: it may hold itself, or never be needed."""
        nonlocal writers, readers, pending
        shapes = [(field, shape_of(field.kind)) for field in fields_of(kind)]
        writers = {field.name: shape.write for field, shape in shapes}
        readers = {field.name: (field.kind, shape.read, field.parameter) for field, shape in shapes}
        pending = False

    def write(record: object) -> object:
        if pending:
            look_up_fields()
        plain = {}
        for name, write_field in writers.items():
            value = getattr(record, name)
            plain[name] = value if write_field is _as_it_is or value is None else write_field(value)
        return plain

    def read(plain: Any) -> object:
        if pending:
            look_up_fields()
        given, later = {}, []
        for name, item in _expect(plain, dict).items():
            declared, read_field, parameter = readers[name]
            value = item if type(item) is declared else read_field(item)
            if parameter:
                given[parameter] = value
            else:
                later.append((name, value))
        record = kind(**given)
        for name, value in later:
            object.__setattr__(record, name, value)
        return record

    return Shape(write, read)


def _plain(kind: type) -> Shape:
    also = {float: int, int: bool}.get(kind)
    return Shape(_as_it_is, lambda plain: plain if type(plain) in (kind, also) else _expect(plain, kind))


def _one_of(choices: tuple[object, ...]) -> Shape:
    def read(plain: object) -> object:
        if plain not in choices:
            raise ValueError(f"{plain!r:.60} is not one of {choices}")
        return plain

    return Shape(_as_it_is, read)


def _optional(kind: Any) -> Shape:
    write, read = shape_of(kind)
    return Shape(
        write if write is _as_it_is else lambda value: None if value is None else write(value),
        lambda plain: plain if plain is None or type(plain) is kind else read(plain),
    )


def _series(collect: Any, member: Any) -> Shape:
    write, read = shape_of(member)

    def write_all(items: Any) -> list[Any]:
        written = [*map(write, items)]
        return written if collect in (list, tuple) else sorted(written, key=codec.dumps)

    return Shape(write_all, lambda plain: collect(map(read, _expect(plain, list))))


def _mapping(key_kind: Any, item_kind: Any) -> Shape:
    keys, items = Shape(str, int) if key_kind is int else shape_of(key_kind), shape_of(item_kind)
    return Shape(
        lambda mapping: {keys.write(key): items.write(item) for key, item in mapping.items()},
        lambda plain: {keys.read(key): items.read(item) for key, item in _expect(plain, dict).items()},
    )


def _choice(union: Any) -> Shape:
    """JSON's own scalars stand for themselves; anything else stands under its class's name."""
    bare = [get_args(member)[0] if get_origin(member) is Annotated else member for member in get_args(union)]
    members = {(get_origin(member) or member).__name__: member for member in bare}

    def write(value: object) -> object:
        if value is None or type(value) in _SCALARS:
            return value
        if (name := type(value).__name__) not in members:
            raise TypeError(f"{value!r:.60} is not {union}")
        return {name: shape_of(members[name]).write(value)}

    def read(plain: Any) -> object:
        if plain is None or type(plain) in _SCALARS:
            return plain
        ((name, content),) = _expect(plain, dict).items()
        return shape_of(members[name]).read(content)

    return Shape(write, read)


def _as_it_is(value: object) -> object:
    return value


def _expect(plain: Any, kind: type) -> Any:
    if type(plain) is not kind:
        raise TypeError(f"{plain!r:.60} is not {kind.__name__}")
    return plain


def _write_moment(value: datetime | time) -> str:
    if value.fold or not isinstance(value.tzinfo, timezone | None):
        raise ValueError(f"{value} would lose its time zone; convert it to UTC or a fixed offset")
    return value.isoformat()


_SIMPLE: dict[Any, Shape] = {
    Any: Shape(_as_it_is, _as_it_is),
    object: Shape(_as_it_is, _as_it_is),
    bytes: Shape(lambda value: b64encode(value).decode(), b64decode),
    date: Shape(date.isoformat, date.fromisoformat),
    datetime: Shape(_write_moment, datetime.fromisoformat),
    time: Shape(_write_moment, time.fromisoformat),
    timedelta: Shape(lambda span: [span.days, span.seconds, span.microseconds], lambda parts: timedelta(*parts)),
}


class _Converter(Converter):
    """Hands each part of a value back to `_own_shape`, so that a type has one shape wherever it stands."""

    def get_unstructure_hook(self, type: Any, cache_result: bool = True) -> Callable[[Any], Any]:
        return own.write if (own := _own_shape(type)) else super().get_unstructure_hook(type, cache_result)


@cache
def _converter() -> Converter:
    def read(plain: object, kind: Any) -> object:
        return own.read(plain) if (own := _own_shape(kind)) else kind(plain)  # a subclass of str, say

    converter = _Converter(detailed_validation=False, forbid_extra_keys=True)
    converter.register_structure_hook_func(lambda kind: _own_shape(kind) is not None, read)
    for kind in (*_SCALARS, bytes):
        converter.register_structure_hook(kind, read)
    return converter
