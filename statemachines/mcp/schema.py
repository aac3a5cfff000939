"""A record as a JSON Schema, in the spelling that `documents.load` reads."""

from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import attrs

from statemachines.kernel import documents

_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number"}


def schema_of(kind: Any) -> dict[str, Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return schema_of(arguments[0])
    if origin in (Union, UnionType):
        members = [schema_of(member) for member in arguments if member is not NoneType]
        return members[0] if len(members) == 1 else {"anyOf": members}
    if origin in (list, tuple):
        return {"type": "array", "items": schema_of(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema_of(arguments[1])}
    if origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
        return {"enum": documents.dump(arguments or list(kind))}
    if attrs.has(kind):
        return _record(kind)
    return {"type": _SCALARS[kind]} if kind in _SCALARS else {}


def _record(cls: type) -> dict[str, Any]:
    fields = {documents.key_of(field): field for field in attrs.fields(attrs.resolve_types(cls))}
    return {
        "type": "object",
        "properties": {key: schema_of(field.type) | _description(field) for key, field in fields.items()},
        "required": [key for key, field in fields.items() if field.default is attrs.NOTHING],
        "additionalProperties": False,
    }


def _description(field: "attrs.Attribute[Any]") -> dict[str, str]:
    return {"description": text} if (text := field.metadata.get("description")) else {}
