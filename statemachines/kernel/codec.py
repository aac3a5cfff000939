"""JSON that we write ourselves. For what people write, see `documents`."""

from hashlib import sha256
from typing import Any

import orjson


def dumps(value: object) -> bytes:
    return orjson.dumps(value)


def array_of(items: list[bytes]) -> object:
    """A value that `dumps` writes as the array of these, each of which it has written already."""
    return orjson.Fragment(b"[%b]" % b",".join(items))


def loads(text: bytes | str) -> Any:
    return orjson.loads(text)


def pretty(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def digest(value: object) -> str:
    """SHA-256 of the canonical form: UTF-8, keys sorted, no spaces."""
    return sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()
