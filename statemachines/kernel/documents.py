"""Documents that people and agents write: read strictly, with every problem named by its path.

A record's fields are spelt in camelCase in its document, unless `spelt` says otherwise. A field is narrowed with
`Annotated[type, Rule(...)]`. A record with a `problems()` method yields (key, complaint) for faults that span fields.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

import attrs
from cattrs import BaseValidationError, ClassValidationError, Converter, ForbiddenExtraKeysError
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.errors import AttributeValidationNote, IterableValidationNote
from cattrs.gen import make_dict_structure_fn, override

from statemachines.kernel.errors import InvalidInput

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 200_000
MAX_PROBLEMS = 100


class Rule(NamedTuple):
    holds: Callable[[Any], object]
    complaint: str


def between(low: float, high: float) -> Rule:
    return Rule(lambda number: low <= number <= high, f"must be from {low:,} to {high:,}")


NOT_EMPTY = Rule(len, "must not be empty")
Text = Annotated[str, Rule(str.strip, "must not be blank")]
Name = Annotated[
    str,
    Rule(
        re.compile(r"\w([\w.-]{0,78}[\w-])?").fullmatch,
        "must be 1 to 80 letters, digits, '.', '_' or '-', with no '.' at either end or '-' first",
    ),
    Rule(lambda name: len(name.encode()) <= 80, "must be at most 80 bytes in UTF-8"),
]
"""An id that is safe as a file name and as a word in a command."""


def spelt(key: str) -> dict[str, str]:
    """Field metadata for a key that is not the camelCase of the field's name."""
    return {"key": key}


def parse(content: bytes | str, source: str, fraction: Callable[[str], object] = float) -> Any:
    """JSON in any encoding that editors save it in, as plain values. `fraction` reads a number that is not whole."""
    if len(content) > MAX_BYTES:
        raise InvalidInput.of(f"{source}: is larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        value = json.loads(content, object_pairs_hook=_note_repeats, parse_float=fraction)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        near = error.doc[max(0, error.pos - 15) : error.pos + 15]
        raise InvalidInput.of(f"{source}: is not JSON at {where}: {error.msg}, near {near!r}") from None
    except UnicodeDecodeError:
        raise InvalidInput.of(f"{source}: is not UTF-8 or UTF-16 text", fix="save it as UTF-8") from None
    except RecursionError:
        raise InvalidInput.of(f"{source}: is nested deeper than the limit of {MAX_DEPTH}") from None
    except ValueError:
        raise InvalidInput.of(f"{source}: holds a number with too many digits") from None
    _raise_any(source, _unsound(value))
    return value


def load(cls: "TypeForm[T]", value: object, source: str) -> T:
    """Plain values as a `cls`, or `InvalidInput` with every problem. A record is checked like its document."""
    plain = dump(value) if attrs.has(type(value)) else value
    _raise_any(source, _unsound(plain))
    try:
        return _strict.structure(plain, cast("type[T]", cls))
    except (BaseValidationError, _Misfit) as error:
        _raise_any(source, _explain(error, ""))
        raise


def dump(value: object) -> Any:
    """Records as plain values, in their documents' spelling."""
    if type(value) in (str, int, bool, NoneType):
        return value
    if isinstance(value, Enum):
        return value.value
    if attrs.has(cls := type(value)):
        return {key_of(field): dump(getattr(value, field.name)) for field in attrs.fields(cls)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {camel(name): dump(item) for name, item in zip(value._fields, value, strict=True)}
    if isinstance(value, Mapping):
        return {dump(key): dump(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [dump(item) for item in value]
    return value


class _Misfit(ValueError):
    """A value that is not what its place takes."""


class _Repeated(dict[str, Any]):
    """An object in which `keys_repeated` stood more than once."""

    keys_repeated: list[str]


def _note_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) == len(pairs):
        return unique
    marked = _Repeated(unique)
    marked.keys_repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
    return marked


_SURROGATE = re.compile("[\ud800-\udfff]")


def _unsound(document: object) -> Iterator[tuple[str, str]]:
    """What Python's parser lets through, but that we could not store and give back unchanged."""
    pending, seen = [(document, "", 0)], 0
    while pending:
        value, path, depth = pending.pop()
        if isinstance(value, dict | list | tuple):
            seen += len(value)
            if depth >= MAX_DEPTH or seen > MAX_VALUES:
                yield "", f"is past the limits of {MAX_DEPTH} levels and {MAX_VALUES:,} values"
                return
        if isinstance(value, dict):
            yield from ((_join(path, key), "is given twice") for key in getattr(value, "keys_repeated", ()))
            if any(not isinstance(key, str) or _SURROGATE.search(key) for key in value):
                yield path, "has a key that is not text"
            else:
                pending += [(item, _join(path, key), depth + 1) for key, item in reversed(value.items())]
        elif isinstance(value, list | tuple):
            pending += reversed([(item, f"{path}[{i}]", depth + 1) for i, item in enumerate(value)])
        elif isinstance(value, float) and not math.isfinite(value):
            yield path, "must be a finite number, not NaN or Infinity"
        elif isinstance(value, int) and not -(2**63) <= value < 2**63:
            yield path, "is too large a number"
        elif isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
            yield path, "is not valid Unicode text"


def _raise_any(source: str, found: Iterator[tuple[str, str]]) -> None:
    problems = [f"{source}: {path} {complaint}" if path else f"{source}: {complaint}" for path, complaint in found]
    if len(problems) > MAX_PROBLEMS:
        problems[MAX_PROBLEMS:] = [f"{source}: has {len(problems) - MAX_PROBLEMS:,} more problems"]
    if problems:
        raise InvalidInput.of(*problems)


def _explain(error: BaseException, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(error, BaseValidationError):
        for inner in error.exceptions:
            yield from _explain(inner, _path_of(inner, error, path))
    elif isinstance(error, ForbiddenExtraKeysError):
        from difflib import get_close_matches

        known = [key_of(field) for field in attrs.fields(error.cl)]
        for key in sorted(error.extra_fields):
            close = get_close_matches(key, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
            yield _join(path, key), f"is not a known key; {hint}"
    elif isinstance(error, _Misfit) and len(error.args) == 2:
        yield _join(path, error.args[0]), error.args[1]
    else:
        yield path, "is required" if isinstance(error, KeyError) else str(error)


def _path_of(error: BaseException, group: BaseValidationError, path: str) -> str:
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, AttributeValidationNote):
            return _join(path, key_of(attrs.fields_dict(group.cl)[note.name]))
        if isinstance(note, IterableValidationNote):
            return f"{path}[{note.index}]" if isinstance(note.index, int) else _join(path, note.index)
    return path


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path and key else path or key


def key_of(field: "attrs.Attribute[Any]") -> str:
    return field.metadata.get("key") or camel(field.name)


@cache
def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


def _expect(value: T, fits: object, wanted: str) -> T:
    if not fits:
        raise _Misfit(f"must be {wanted}, not {json.dumps(value, default=repr, ensure_ascii=False)[:60]}")
    return value


def _record(cls: type) -> Hook:
    fields = attrs.fields(attrs.resolve_types(cls))
    renames: Any = {f.name: override(rename=key_of(f), struct_hook=_hook(f.type)) for f in fields}
    build: Hook = make_dict_structure_fn(cls, _strict, _cattrs_forbid_extra_keys=True, **renames)

    def hook(value: object, _: object) -> object:
        record = build(_expect(value, isinstance(value, dict), "an object"), cls)
        if misfits := [_Misfit(*problem) for problem in getattr(record, "problems", tuple)()]:
            raise ClassValidationError("problems", misfits, cls)
        return record

    return hook


def _hook(kind: Any) -> Hook:
    """Found on first use, so that a document pays only for the records that it holds."""
    return lambda value, _: _strict.structure(value, kind)


def _narrowed(kind: Any) -> Hook:
    base, *rules = get_args(kind)

    def hook(value: object, _: object) -> object:
        loaded = _strict.structure(value, base)
        for rule in rules:
            if not rule.holds(loaded):
                raise _Misfit(rule.complaint)
        return loaded

    return hook


def _choice(kind: Any) -> Hook:
    members = list(kind) if isinstance(kind, type) else get_args(kind)  # type: ignore[call-overload]
    options = {(type(dump(member)), dump(member)): member for member in members}
    wanted = ("one of " if len(options) > 1 else "") + ", ".join(str(word) for _, word in options)

    def hook(value: object, _: object) -> object:
        word = dump(value)
        _expect(word, isinstance(word, str | int) and (type(word), word) in options, wanted)
        return options[type(word), word]

    return hook


def _alternatives(kind: Any) -> Hook:
    """A union's members differ in their JSON type, and the value's own picks one."""
    members = [member for member in get_args(kind) if member is not NoneType]

    def hook(value: object, _: object) -> object:
        if value is None and NoneType in get_args(kind):
            return None
        fitting = (member for member in members if type(value) in _json_types(member))
        return _strict.structure(value, next(fitting, members[0]))

    return hook


def _json_types(kind: Any) -> tuple[type, ...]:
    if get_origin(kind) is Annotated:
        return _json_types(get_args(kind)[0])
    base = get_origin(kind) or kind
    if base in _SCALARS:
        return _SCALARS[base][0]
    return (list, tuple) if base in (list, tuple) else (dict,) if base is dict or attrs.has(base) else (str,)


def _collection(kind: Any) -> Hook:
    build = mapping_structure_factory(kind, _strict) if get_origin(kind) is dict else _sequence(kind)
    wanted = "an object" if get_origin(kind) is dict else "a list"
    return lambda value, _: build(_expect(value, isinstance(value, _json_types(kind)), wanted), kind)


def _sequence(kind: Any) -> Hook:
    build = list_structure_factory(kind, _strict)
    return lambda value, _: get_origin(kind)(build(value, kind))


def _built_on(*origins: object) -> Callable[[Any], bool]:
    return lambda kind: get_origin(kind) in origins


def _scalar(value: object, kind: type) -> object:
    types, wanted = _SCALARS[kind]
    if kind is int and isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)  # JSON has one kind of number, and some tools write 3 as 3.0
    return _expect(value, type(value) in types or (kind is str and isinstance(value, str)), wanted)


# Nothing is coerced: `true` is not 1, and "3" is not 3.
_SCALARS: dict[type, tuple[tuple[type, ...], str]] = {
    str: ((str,), "text"),
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
}
_strict = Converter()
_strict.register_structure_hook_factory(attrs.has, _record)
_strict.register_structure_hook_factory(_built_on(list, tuple, dict), _collection)
_strict.register_structure_hook_factory(_built_on(Union, UnionType), _alternatives)
_strict.register_structure_hook_factory(_built_on(Annotated), _narrowed)
_strict.register_structure_hook_factory(_built_on(Literal), _choice)
_strict.register_structure_hook(Enum, lambda value, kind: _choice(kind)(value, kind))
for _kind in _SCALARS:
    _strict.register_structure_hook(
        _kind, lambda value, kind: _choice(kind)(value, kind) if issubclass(kind, Enum) else _scalar(value, kind)
    )
