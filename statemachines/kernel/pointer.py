"""Assertions on a JSON document: the value at a pointer (RFC 6901) equals, or is bounded by, an expected one."""

import re
from enum import StrEnum
from typing import Annotated, Any

from statemachines.kernel import codec
from statemachines.kernel.documents import Rule

Pointer = Annotated[
    str,
    Rule(
        re.compile(r"(/([^~]|~[01])*)?").fullmatch,
        "must be a JSON pointer such as /totals/failed, with ~1 for a '/' and ~0 for a '~' in a key",
    ),
]

_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")
_MISSING = object()
_MAX_SHOWN = 80


class Op(StrEnum):
    EQ = "eq"
    GTE = "gte"
    LTE = "lte"

    @property
    def sign(self) -> str:
        return {Op.EQ: "=", Op.GTE: ">=", Op.LTE: "<="}[self]


def mismatch(document: object, pointer: str, op: Op, expected: object) -> str | None:
    """None when the assertion holds, and otherwise the fact. A missing value never holds."""
    found = _resolve(document, pointer)
    if found is not _MISSING and _holds(found, op, expected):
        return None
    wanted = _shown(expected) if op == Op.EQ else f"{Op(op).sign} {_shown(expected)}"
    return f"{reading(document, pointer)}, not {wanted}"


def reading(document: object, pointer: str) -> str:
    """What the value at `pointer` is, in words."""
    found = _resolve(document, pointer)
    return f"{pointer or 'the document'} is {'missing' if found is _MISSING else _shown(found)}"


def is_number(value: object) -> bool:
    """Whether `gte` and `lte` can compare it. `true` is not 1."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def _resolve(value: object, pointer: str) -> object:
    head, *tokens = pointer.split("/")
    for token in tokens:
        if isinstance(value, dict):
            value = value.get(token.replace("~1", "/").replace("~0", "~"), _MISSING)
        elif isinstance(value, list | tuple) and _INDEX.fullmatch(token) and int(token) < len(value):
            value = value[int(token)]
        else:
            return _MISSING
    return _MISSING if head else value


def _holds(found: Any, op: Op, expected: Any) -> bool:
    if op == Op.EQ:
        return _same(found, expected)
    return is_number(found) and is_number(expected) and (found >= expected if op == Op.GTE else found <= expected)


def _same(a: object, b: object) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and a == b


def _shown(value: object) -> str:
    text = repr(value) if is_number(value) else codec.dumps(value).decode()
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."
