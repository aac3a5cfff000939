"""Data and events as stored JSON. A value is read back before it is stored, and refused unless it is the same.

Every field is written, also at its default, so that changing a default cannot change what is stored.
"""

import dataclasses
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time, timedelta, timezone
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin
from uuid import UUID

import attrs
from cattrs import Converter
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn

from statemachines.kernel import codec
from statemachines.kernel.errors import InvalidInput

T = TypeVar("T")
Hook = Callable[..., Any]


def encode(kind: type[T], value: T) -> tuple[str, T]:
    """The text to store, and the value as that text reads back."""
    writer, reader = _hooks(kind)
    try:
        text = codec.dumps(writer(value)).decode()
        read_back: T = reader(codec.loads(text), kind)
        if read_back == value:
            return text, read_back
        problem = next(_differences(value, read_back, ""), None)
        if problem is None:
            return text, read_back  # a class that does not compare by value
    except Exception as error:
        problem = _blame(kind, value) or f": {describe(error)}"
    fix = "declare the field's exact type, or give it a plain JSON value"
    raise InvalidInput.of(f"cannot store {getattr(kind, '__name__', 'data')}{problem}", fix=fix)


def decode(kind: type[T], plain: object) -> T:
    """Stored values as a `kind`. Raises whatever says that they do not fit; `describe` puts it in words."""
    value: T = _hooks(kind)[1](plain, kind)
    return value


def describe(error: Exception) -> str:
    return f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)


@cache
def _hooks(kind: Any) -> tuple[Hook, Hook]:
    return _converter.get_unstructure_hook(kind), _converter.get_structure_hook(kind)


def _is_record(kind: Any) -> bool:
    base = get_origin(kind) or kind
    return get_origin(kind) is not Annotated and (attrs.has(base) or dataclasses.is_dataclass(base))


def _fields(kind: Any) -> tuple[Any, ...]:
    return tuple(attrs.fields(kind) if attrs.has(kind) else dataclasses.fields(kind))


def _differences(given: Any, read: Any, path: str) -> Iterator[str]:
    parts: list[tuple[Any, Any, str]]
    alike = type(given) is type(read)
    if alike and _is_record(type(given)):
        parts = [(getattr(given, f.name), getattr(read, f.name), f".{f.name}") for f in _fields(type(given))]
    elif alike and isinstance(given, Mapping) and given.keys() == read.keys():
        parts = [(item, read[key], f"[{key!r}]") for key, item in given.items()]
    elif alike and isinstance(given, list | tuple) and len(given) == len(read):
        parts = [(item, read[index], f"[{index}]") for index, item in enumerate(given)]
    else:
        if given != read and not (alike and _is_marker(type(given)) and not getattr(given, "__dict__", None)):
            yield f"{path}: {given!r:.60} would come back as {read!r:.60}"
        return
    for one, other, step in parts:
        yield from _differences(one, other, path + step)


def _blame(kind: Any, value: object) -> str | None:
    """The field of a record that cannot be stored even alone."""
    from typing import get_type_hints

    if type(value) is not kind or not _is_record(kind):
        return None
    for field in _fields(kind):
        try:
            declared = get_type_hints(kind).get(field.name, Any)
            encode(declared, getattr(value, field.name))
        except NameError:
            return None
        except InvalidInput as refusal:
            message = refusal.reasons[0].message.removeprefix(f"cannot store {getattr(declared, '__name__', 'data')}")
            return f".{field.name}{message}"
    return None


def _on_first_use(factory: Callable[[Any], Hook]) -> Callable[[Any], Hook]:
    """Compiling a record's hook takes a millisecond, so a command pays only for the records that it meets."""

    def lazy_factory(kind: Any) -> Hook:
        hook: Hook | None = None

        def call(*arguments: Any) -> Any:
            nonlocal hook
            hook = hook or factory(kind)
            return hook(*arguments)

        return call

    return lazy_factory


def _record_writer(kind: Any) -> Hook:
    return make_dict_unstructure_fn(kind, _converter, _cattrs_include_init_false=True, _cattrs_use_linecache=False)


def _record_reader(kind: Any) -> Hook:
    return make_dict_structure_fn(kind, _converter, _cattrs_include_init_false=True, _cattrs_use_linecache=False)


def _scalar(value: object, kind: type) -> object:
    """Nothing is coerced, so a field whose type has changed is noticed."""
    if type(value) is kind or (kind, type(value)) in ((float, int), (int, bool)):
        return value
    raise TypeError(f"{value!r:.60} is not {kind.__name__}")


def _is_marker(kind: Any) -> bool:
    """An ordinary class with no content, as an event often is."""
    plain = isinstance(kind, type) and kind.__init__ is object.__init__ and kind.__new__ is object.__new__  # type: ignore[misc]
    return plain and kind is not object and not getattr(kind, "__slots__", ()) and not _is_record(kind)


def _is_choice(kind: Any) -> bool:
    return get_origin(kind) in (Union, UnionType) and len(set(get_args(kind)) - {NoneType}) > 1


def _members(union: Any) -> dict[str, tuple[Any, Any]]:
    """A union's members, each with its class, by the class's name."""
    bare = [get_args(member)[0] if get_origin(member) is Annotated else member for member in get_args(union)]
    return {(get_origin(member) or member).__name__: (member, get_origin(member) or member) for member in bare}


def _choice_writer(union: Any) -> Hook:
    """JSON's own scalars stand for themselves; anything else stands under its class's name."""
    members = _members(union)

    def write(value: object) -> object:
        if value is None or type(value) in _SCALARS:
            return value
        if (name := type(value).__name__) not in members:
            raise TypeError(f"{value!r:.60} is not {union}")
        return {name: _hooks(members[name][0])[0](value)}

    return write


def _choice_reader(union: Any) -> Hook:
    members = _members(union)

    def read(plain: object, _: object) -> object:
        if not isinstance(plain, dict):
            return plain
        ((name, content),) = plain.items()
        return decode(members[name][0], content)

    return read


def _write_moment(value: datetime | time) -> str:
    if value.fold or not isinstance(value.tzinfo, timezone | None):
        raise ValueError(f"{value} would lose its time zone; convert it to UTC or a fixed offset")
    return value.isoformat()


def _in_order(items: Any) -> list[Any]:
    return sorted(items, key=codec.dumps)


def _named(module: str, name: str) -> Callable[[Any], bool]:
    """Recognises a class without importing its module."""
    return lambda kind: (getattr(kind, "__module__", None), getattr(kind, "__name__", None)) == (module, name)


def _has_int_keys(kind: Any) -> bool:
    return get_origin(kind) in (dict, Mapping) and get_args(kind)[:1] == (int,)


_SCALARS = (str, int, float, bool)
_converter = Converter(
    detailed_validation=False,
    forbid_extra_keys=True,
    unstruct_collection_overrides={set: _in_order, frozenset: _in_order},
)


def _teach(applies: Callable[[Any], bool], write: Hook, read: Hook) -> None:
    _converter.register_unstructure_hook_func(applies, write)
    _converter.register_structure_hook_func(applies, read)


def _teach_class(cls: type, write: Hook, read: Hook) -> None:
    _converter.register_unstructure_hook(cls, write)
    _converter.register_structure_hook(cls, read)


def _by_name(value: Any, kind: Any) -> Any:
    return kind[value] if issubclass(kind, Enum) else _scalar(value, kind)


for _kind in _SCALARS:
    _converter.register_structure_hook(_kind, lambda v, kind: v if type(v) is kind else _by_name(v, kind))
_teach(lambda kind: isinstance(kind, type) and issubclass(kind, Enum), lambda member: member.name, _by_name)
_converter.register_unstructure_hook(str, lambda text: text.name if isinstance(text, Enum) else text)
_teach_class(bytes, lambda value: b64encode(value).decode(), lambda text, _: b64decode(text))
_teach_class(UUID, str, lambda text, _: UUID(text))
_teach_class(date, date.isoformat, lambda text, _: date.fromisoformat(text))
_teach_class(timedelta, lambda span: [span.days, span.seconds, span.microseconds], lambda parts, _: timedelta(*parts))
for _moment in (datetime, time):
    _teach_class(_moment, _write_moment, lambda text, kind: kind.fromisoformat(text))
_teach(_named("decimal", "Decimal"), str, lambda text, kind: kind(text))
_teach(_is_marker, lambda _: {}, lambda _, kind: kind())
_teach(lambda kind: kind is Any or kind is object, lambda value: value, lambda value, _: value)
_converter.register_unstructure_hook_factory(_is_choice, _choice_writer)
_converter.register_structure_hook_factory(_is_choice, _choice_reader)
_converter.register_unstructure_hook_factory(_is_record, _on_first_use(_record_writer))
_converter.register_structure_hook_factory(_is_record, _on_first_use(_record_reader))
