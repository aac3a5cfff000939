"""Data and events as stored JSON. A value is read back before it is stored, and refused unless it is the same."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from typing import Any, TypeVar

from cattrs.errors import AttributeValidationNote, IterableValidationNote

from statemachines.kernel import codec
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.storing import outlines, stamps
from statemachines.kernel.storing.kinds import fields_of, is_record
from statemachines.kernel.storing.leaves import REGISTERED, Leaf
from statemachines.kernel.storing.likeness import difference
from statemachines.kernel.storing.shapes import Shapes

T = TypeVar("T")

_shapes = cache(Shapes)


def register_type(kind: type[T], *, write: Callable[[T], Any], read: Callable[[Any], T]) -> None:
    """Teach the journal to store a type that it does not know, wherever that type appears in data or events.

    Args:
        kind: The class.
        write: A function that turns a value into plain JSON values.
        read: A function that turns those back into the value.
    """
    REGISTERED[kind] = Leaf(kind.__name__, write, read)
    _shapes.cache_clear()
    outlines.forget()


def encode(kind: Any, value: T, *, loose: bool = False) -> tuple[str, T]:
    """The text to store, and the value as that text reads back."""
    try:
        text, read_back = _round_trip(kind, value, loose)
        if not (found := difference(value, read_back)):
            return text, read_back
        problem = f"{type(value).__name__}{found.path}: {found.complaint}"
    except Exception as error:
        problem = _blame(kind, value, type(value).__name__, error)
    fix = "declare its exact type, use a plain JSON value, or give its type a stored form with register_type"
    raise InvalidInput.of(f"cannot store {problem}", fix=fix)


def decode(kind: Any, plain: object, *, loose: bool = False) -> Any:
    """Stored values as a `kind`. Raises whatever says that they do not fit; `describe` puts it in words.

    `loose` is for what format 1 may have written, which let any scalar stand in a union.
    """
    try:
        return _shapes().of(kind).read(plain, kind)
    except Exception:  # once more, with the slower functions that say where
        return _shapes(detailed=True, loose=loose).of(kind).read(plain, kind)


def take(kind: Any, plain: object, source: str) -> Any:
    """Values that a person or an agent gave, spelt as they are stored, as a `kind`. Or else every problem."""
    try:
        return _shapes(stored=False, detailed=True).of(kind).read(plain, kind)
    except Exception as error:
        raise InvalidInput.of(*(f"{source}: {problem}" for problem in _problems(error))) from None


def same(one: str, other: str) -> bool:
    """Whether two stored texts hold the same value, in whatever order their keys stand."""
    return one == other or codec.digest(codec.loads(one)) == codec.digest(codec.loads(other))


def is_repeat(kind: Any, value: object, first_text: str) -> bool:
    """Whether `value` is what came first, apart from its stamps and from fields that were added since."""
    try:
        first = decode(kind, codec.loads(first_text), loose=True)
    except Exception:  # of a shape that is gone, so this is something else
        return False
    first = stamps.stamped(first, lambda _: stamps.EPOCH)
    again = encode(kind, stamps.stamped(value, partial(getattr, first)), loose=True)[1]
    write = _shapes(gist=True).of(kind).write
    return codec.digest(write(first)) == codec.digest(write(again))


def describe(error: BaseException) -> str:
    return "; ".join(_problems(error))


def _problems(error: BaseException, path: str = "") -> Iterator[str]:
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, AttributeValidationNote):
            path = f"{path}.{note.name}".removeprefix(".")
        elif isinstance(note, IterableValidationNote):
            path = f"{path}[{note.index!r}]"
    if isinstance(error, ExceptionGroup):
        for inner in error.exceptions:
            yield from _problems(inner, path)
    else:
        complaint = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        yield f"{path}: {complaint}" if path else complaint


def _round_trip(kind: Any, value: object, loose: bool = False) -> tuple[str, Any]:
    write, read = (_shapes(loose=True) if loose else _shapes()).of(kind)
    plain = write(value)
    try:
        content = codec.dumps(plain)
    except TypeError:  # orjson takes a member of a `StrEnum` anywhere but as a key
        content = codec.dumps(_with_plain_keys(plain))
    return content.decode(), read(codec.loads(content), kind)


def _with_plain_keys(plain: Any) -> Any:
    if type(plain) is dict:
        return {key.value if isinstance(key, Enum) else key: _with_plain_keys(item) for key, item in plain.items()}
    return [*map(_with_plain_keys, plain)] if type(plain) is list else plain


def _blame(kind: Any, value: object, path: str, error: Exception) -> str:
    """The innermost field of a record that cannot be stored even alone."""
    with suppress(NameError):
        for field in fields_of(kind) if is_record(kind) and isinstance(value, kind) else ():
            item = getattr(value, field.name, None)
            try:
                _round_trip(field.kind, item)
            except Exception as inner:
                return _blame(field.kind, item, f"{path}.{field.name}", inner)
    return f"{path}: {describe(error)}"
