"""The stored shape of each type. Later releases must read what this one writes.

Every field is written, also at its default, so that changing a default cannot change what is stored.
"""

import dataclasses
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import attrs
from cattrs import Converter
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn

from statemachines.kernel import codec

Hook = Callable[..., Any]
_SCALARS = (str, int, float, bool)


@cache
def hooks(kind: Any) -> tuple[Hook, Hook]:
    """`write(value)` gives plain values, and `read(plain, kind)` takes them."""
    return _converter.get_unstructure_hook(kind), _converter.get_structure_hook(kind)


def is_record(kind: Any) -> bool:
    base = get_origin(kind) or kind
    return attrs.has(base) or dataclasses.is_dataclass(base)


def is_marker(kind: Any) -> bool:
    """An ordinary class with no content, as an event often is."""
    bare = isinstance(kind, type) and all(
        not {"__init__", "__new__"} & vars(base).keys() and not vars(base).get("__slots__")
        for base in kind.__mro__[:-1]
    )
    return bare and kind is not object


def _record_writer(kind: Any) -> Hook:
    """Compiling a record's hook takes a millisecond, so that waits until such a record is met."""
    hook: Hook | None = None

    def write(record: object) -> object:
        nonlocal hook
        hook = hook or make_dict_unstructure_fn(kind, _converter, **_OPTIONS)
        return hook(record)

    return write


def _record_reader(kind: Any) -> Hook:
    hook: Hook | None = None

    def read(plain: Any, _: object) -> object:
        nonlocal hook
        hook = hook or make_dict_structure_fn(kind, _converter, **_OPTIONS)
        return hook(plain, kind)

    return read


def _read_scalar(plain: Any, kind: Any) -> object:
    """Nothing is coerced, so a field whose type has changed is noticed."""
    if type(plain) is kind:
        return plain
    if issubclass(kind, Enum):
        return kind[plain]
    if (kind, type(plain)) in ((float, int), (int, bool)):
        return plain
    raise _misfit(plain, kind.__name__)


def _is_series(kind: Any) -> bool:
    return len(get_args(kind)) == 1 if get_origin(kind) in (list, set, frozenset) else get_args(kind)[1:] == (...,)


def _series_reader(kind: Any) -> Hook:
    collect, member = get_origin(kind), get_args(kind)[0]
    read_member = hooks(member)[1]

    def read(plain: object, _: object) -> object:
        if not isinstance(plain, list):
            raise _misfit(plain, "a list")
        return collect([read_member(item, member) for item in plain]) if plain else collect()

    return read


def _is_numbered(kind: Any) -> bool:
    return get_origin(kind) in (dict, Mapping) and get_args(kind)[:1] == (int,)


def _numbered_writer(kind: Any) -> Hook:
    write = hooks(get_args(kind)[1])[0]
    return lambda mapping: {str(number): write(item) for number, item in mapping.items()}


def _numbered_reader(kind: Any) -> Hook:
    member = get_args(kind)[1]
    read = hooks(member)[1]
    return lambda plain, _: {int(number): read(item, member) for number, item in plain.items()}


def _is_choice(kind: Any) -> bool:
    return get_origin(kind) in (Union, UnionType) and len(set(get_args(kind)) - {NoneType}) > 1


def _members(union: Any) -> dict[str, Any]:
    bare = [get_args(member)[0] if get_origin(member) is Annotated else member for member in get_args(union)]
    return {(get_origin(member) or member).__name__: member for member in bare}


def _choice_writer(union: Any) -> Hook:
    """JSON's own scalars stand for themselves; anything else stands under its class's name."""
    members = _members(union)

    def write(value: object) -> object:
        if value is None or type(value) in _SCALARS:
            return value
        if (name := type(value).__name__) not in members:
            raise _misfit(value, union)
        return {name: hooks(members[name])[0](value)}

    return write


def _choice_reader(union: Any) -> Hook:
    members = _members(union)

    def read(plain: object, _: object) -> object:
        if isinstance(plain, list):
            raise _misfit(plain, union)
        if not isinstance(plain, dict):
            return plain
        ((name, content),) = plain.items()
        return hooks(members[name])[1](content, members[name])

    return read


def _write_moment(value: datetime | time) -> str:
    if value.fold or not isinstance(value.tzinfo, timezone | None):
        raise ValueError(f"{value} would lose its time zone; convert it to UTC or a fixed offset")
    return value.isoformat()


def _in_order(items: Iterable[object]) -> list[object]:
    return sorted(items, key=codec.dumps)


def _misfit(value: object, wanted: object) -> TypeError:
    return TypeError(f"{value!r:.60} is not {wanted}")


def _is_enum(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Enum)


def _is_spelt_out(kind: Any) -> bool:
    """Known by name, so that no command pays for importing these."""
    return isinstance(kind, type) and f"{kind.__module__}.{kind.__name__}" in ("decimal.Decimal", "uuid.UUID")


class _Converter(Converter):
    def get_unstructure_hook(self, type: Any, cache_result: bool = True) -> Hook:
        # Asked first, because cattrs would take a member of a StrEnum for a string.
        return (lambda member: member.name) if _is_enum(type) else super().get_unstructure_hook(type, cache_result)

    def teach(self, applies: Any, write: Hook, read: Hook) -> None:
        """`applies` is a class, or a test for one."""
        if isinstance(applies, type):
            self.register_unstructure_hook(applies, write)
            self.register_structure_hook(applies, read)
        else:
            self.register_unstructure_hook_func(applies, write)
            self.register_structure_hook_func(applies, read)


_OPTIONS: dict[str, Any] = {"_cattrs_include_init_false": True, "_cattrs_use_linecache": False}
_converter = _Converter(
    detailed_validation=False,
    forbid_extra_keys=True,
    unstruct_collection_overrides={set: _in_order, frozenset: _in_order},
)
for _kind in (*_SCALARS, Enum):
    _converter.register_structure_hook(_kind, _read_scalar)
_converter.teach(bytes, lambda value: b64encode(value).decode(), lambda text, _: b64decode(text))
_converter.teach(date, date.isoformat, lambda text, _: date.fromisoformat(text))
_converter.teach(datetime, _write_moment, lambda text, _: datetime.fromisoformat(text))
_converter.teach(time, _write_moment, lambda text, _: time.fromisoformat(text))
_converter.teach(timedelta, lambda span: [span.days, span.seconds, span.microseconds], lambda p, _: timedelta(*p))
_converter.teach(_is_spelt_out, str, lambda text, kind: kind(text))
_converter.teach(is_marker, lambda _: {}, lambda _, kind: kind())
_converter.teach(lambda kind: kind is Any or kind is object, lambda value: value, lambda plain, _: plain)
_converter.register_structure_hook_factory(_is_series, _series_reader)
for _applies, _writer, _reader in [
    (_is_numbered, _numbered_writer, _numbered_reader),
    (_is_choice, _choice_writer, _choice_reader),
    (is_record, _record_writer, _record_reader),
]:
    _converter.register_unstructure_hook_factory(_applies, _writer)
    _converter.register_structure_hook_factory(_applies, _reader)
