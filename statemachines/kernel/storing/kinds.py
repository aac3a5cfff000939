"""What a declared type is made of: a record's fields, a union's members, a collection's items."""

import dataclasses
from collections.abc import Callable, Mapping
from datetime import date, datetime
from enum import EnumType
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Final,
    ForwardRef,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import attrs

SCALARS = (str, int, float, bool)

# Classes of pydantic's that stand for a rule, and whose values are of another class.
_STAND_INS: dict[str, type] = {
    **dict.fromkeys(["AwareDatetime", "NaiveDatetime", "PastDatetime", "FutureDatetime"], datetime),
    **dict.fromkeys(["PastDate", "FutureDate"], date),
    "EmailStr": str,
}


class Field(NamedTuple):
    name: str
    kind: Any
    parameter: str | None
    """Its name in the constructor, if it is there."""
    has_default: bool
    factory: Callable[..., object] | None
    default: object
    """If it has one, and no factory."""


def bare(kind: Any) -> Any:
    """Without the wrappers that make no difference to a value."""
    while True:
        origin = get_origin(kind)
        if origin in (Annotated, Final, ClassVar):
            kind = get_args(kind)[0]
        elif hasattr(kind, "__supertype__"):
            kind = kind.__supertype__
        elif type(kind).__name__ == "TypeAliasType":
            kind = Any if kind.__name__ == "JsonValue" else kind.__value__
        elif type(origin).__name__ == "TypeAliasType":
            kind = origin.__value__[get_args(kind)]
        elif kind is Final or kind is object or isinstance(kind, TypeVar):
            return Any
        elif isinstance(kind, type) and kind.__module__.startswith("pydantic."):
            return _STAND_INS.get(kind.__name__, kind)
        else:
            return type(None) if kind is None else kind


def class_of(kind: Any) -> Any:
    return get_origin(kind) or kind


def members_of(kind: Any) -> list[Any]:
    """A union's, or else none."""
    members = map(bare, get_args(kind)) if get_origin(kind) in (Union, UnionType) else ()
    return [inner for member in members for inner in members_of(member) or [member]]


def tagged(members: list[Any]) -> dict[str, Any]:
    """A union's members by their classes' names. Those that share one are also spelt out, as in "list[int]"."""
    names = [class_of(member).__name__ for member in members]
    alike = [member for member, name in zip(members, names, strict=True) if names.count(name) > 1]
    return {_spelt(member): member for member in alike} | dict(zip(names, members, strict=True))


def _spelt(declared: Any) -> str:
    if members := members_of(kind := bare(declared)):
        return " | ".join(sorted(map(_spelt, members)))
    name, arguments = getattr(class_of(kind), "__name__", repr(kind)), getattr(kind, "__args__", ())
    # An alias is not opened, because it may hold itself.
    inner = (each.__name__ if type(each).__name__ == "TypeAliasType" else _spelt(each) for each in arguments)
    return f"{name}[{', '.join(inner)}]" if arguments else name


def item_kinds(named_tuple: Any) -> tuple[Any, ...]:
    hints = get_type_hints(named_tuple)
    return tuple(hints.get(name, Any) for name in named_tuple._fields)


def is_model(kind: Any) -> bool:
    """Of pydantic's, which is never imported here."""
    return isinstance(kind, type) and hasattr(kind, "__pydantic_fields__") and hasattr(kind, "model_construct")


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (attrs.has(kind) or dataclasses.is_dataclass(kind) or is_model(kind))


def is_marker(kind: Any) -> bool:
    """An ordinary class with no content, as an event often is."""
    return isinstance(kind, type) and not any(
        "__init__" in vars(base) or "__new__" in vars(base) or vars(base).get("__slots__") for base in kind.__mro__[:-1]
    )


@cache
def fields_of(kind: Any) -> list[Field]:
    """Of a record, with quoted types looked up and type arguments filled in."""
    record = class_of(kind)
    if is_model(record):
        if not record.__pydantic_complete__:
            record.model_rebuild()
        return [_of_model(record, name, field) for name, field in record.model_fields.items()]
    fields = [*map(_of_attrs, attrs.fields(record))] if attrs.has(record) else [*_of_dataclass(record)]
    if any(_is_quoted(field.kind) for field in fields):
        hints = get_type_hints(record, localns={record.__name__: record})
        fields = [field._replace(kind=hints.get(field.name, field.kind)) for field in fields]
    arguments = _type_arguments(kind)
    return [field._replace(kind=_filled(field.kind, arguments)) for field in fields] if arguments else fields


def _of_model(model: Any, name: str, field: Any) -> Field:
    kind = _with_enum_values(field.annotation) if model.model_config.get("use_enum_values") else field.annotation
    return Field(name, kind, name, not field.is_required(), field.default_factory, field.default)


def _with_enum_values(declared: Any, is_key: bool = False) -> Any:
    """A default is not validated, so it may still be a member."""
    if not _mentions_enum(kind := bare(declared)):
        return declared
    if isinstance(kind, EnumType):
        members: list[Any] = [*kind.__members__.values()]
        values = reduce(or_, (type(member.value) for member in members))
        return values if is_key else kind | values
    if members := members_of(kind):
        return reduce(or_, map(_with_enum_values, members))
    keyed = issubclass(cls := class_of(kind), Mapping)
    return cls[tuple(_with_enum_values(each, keyed and not place) for place, each in enumerate(get_args(kind)))]


def _mentions_enum(kind: Any) -> bool:
    return isinstance(kind, EnumType) or any(map(_mentions_enum, get_args(kind)))


def _of_attrs(field: "attrs.Attribute[Any]") -> Field:
    parameter, has_default = field.alias if field.init else None, field.default is not attrs.NOTHING
    factory = field.default.factory if isinstance(field.default, attrs.Factory) else None  # type: ignore[arg-type,union-attr]
    return Field(field.name, field.type or Any, parameter, has_default, factory, field.default)


def _of_dataclass(record: Any) -> list[Field]:
    fields = []
    for field in dataclasses.fields(record):
        factory = None if field.default_factory is dataclasses.MISSING else field.default_factory
        has_default = factory is not None or field.default is not dataclasses.MISSING
        default: object = field.default
        if own := getattr(record, "__pydantic_fields__", {}).get(field.name):
            has_default, factory, default = not own.is_required(), own.default_factory, own.default
        fields.append(Field(field.name, field.type, field.name if field.init else None, has_default, factory, default))
    return fields


def _is_quoted(kind: Any) -> bool:
    inner = () if get_origin(kind) is Literal else getattr(kind, "__args__", ())
    return isinstance(kind, str | ForwardRef) or any(map(_is_quoted, inner))


def _type_arguments(kind: Any) -> dict[Any, Any]:
    record = class_of(kind)
    own = dict(zip(getattr(record, "__parameters__", ()), get_args(kind), strict=False))
    bases = (_filled(base, own) for base in getattr(record, "__orig_bases__", ()) if is_record(class_of(base)))
    return {name: argument for base in bases for name, argument in _type_arguments(base).items()} | own


def _filled(kind: Any, arguments: dict[Any, Any]) -> Any:
    if isinstance(kind, TypeVar):
        return arguments.get(kind, Any)
    parameters = () if isinstance(kind, type) else getattr(kind, "__parameters__", ())
    return kind[tuple(arguments.get(parameter, Any) for parameter in parameters)] if parameters else kind
