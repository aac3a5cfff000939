"""Assertions on a JSON document: the value at a pointer (RFC 6901) equals, or is bounded by, an expected one."""

import operator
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
MISSING: Any = object()
_MAX_SHOWN = 80


class Op(StrEnum):
    """The comparisons that a task's criteria may use."""

    EQ = "eq"
    GTE = "gte"
    LTE = "lte"


class Comparison(StrEnum):
    EQ = "eq"
    NE = "ne"
    GT = "gt"
    GTE = "gte"
    LT = "lt"
    LTE = "lte"
    IN = "in"
    EXISTS = "exists"

    @property
    def sign(self) -> str:
        return {"eq": "=", "ne": "!=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}.get(self, self.value)

    @property
    def orders(self) -> bool:
        return self in _ORDERS


_ORDERS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def mismatch(document: object, pointer: str, op: Op | Comparison, expected: object) -> str | None:
    """None when the assertion holds, and otherwise the fact. A missing value meets none but `exists`."""
    found = resolve(document, pointer)
    if _holds(found, op, expected):
        return None
    if op == Comparison.EXISTS:
        wanted = "present" if expected else "missing"
    else:
        wanted = _shown(expected) if op == Op.EQ else f"{Comparison(op).sign} {_shown(expected)}"
    return f"{reading(document, pointer)}, not {wanted}"


def reading(document: object, pointer: str) -> str:
    """What the value at `pointer` is, in words."""
    found = resolve(document, pointer)
    return f"{pointer or 'the document'} is {'missing' if found is MISSING else _shown(found)}"


def is_number(value: object) -> bool:
    """Whether `gte` and `lte` can compare it. `true` is not 1."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def resolve(value: object, pointer: str) -> object:
    head, *tokens = pointer.split("/")
    for token in tokens:
        if isinstance(value, dict):
            value = value.get(_key(token), MISSING)
        elif isinstance(value, list | tuple) and _INDEX.fullmatch(token) and int(token) < len(value):
            value = value[int(token)]
        else:
            return MISSING
    return MISSING if head else value


def replaced(document: object, pointer: str, value: object) -> object:
    """A copy with `value` at `pointer`, and with any objects on the way that it lacked. Raises `LookupError`."""
    if not pointer:
        return value
    token, slash, rest = pointer[1:].partition("/")
    if isinstance(document, dict):
        return {**document, _key(token): replaced(document.get(_key(token), {}), slash + rest, value)}
    if isinstance(document, list) and _INDEX.fullmatch(token):
        at = int(token)
        return [*document[:at], replaced(document[at], slash + rest, value), *document[at + 1 :]]
    raise LookupError(pointer)


def _key(token: str) -> str:
    return token.replace("~1", "/").replace("~0", "~")


def _holds(found: Any, op: str, expected: Any) -> bool:
    if op == Comparison.EXISTS:
        return (found is not MISSING) is expected
    if found is MISSING:
        return False
    if op in _ORDERS:
        return is_number(found) and is_number(expected) and _ORDERS[op](found, expected)
    if op == Comparison.IN:
        return any(_same(found, each) for each in expected)
    return _same(found, expected) == (op == Comparison.EQ)


def _same(a: object, b: object) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and a == b


def _shown(value: object) -> str:
    text = repr(value) if is_number(value) else codec.dumps(value).decode()
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."
