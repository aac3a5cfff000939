"""A project's own manifests and configuration, read however they were saved. What cannot be read is None."""

import codecs
import configparser
import json
import tomllib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

Document = dict[str, Any]

MAX_BYTES = 4 * 2**20
"""Nothing larger is parsed."""


def text_of(content: bytes | None) -> str:
    """With `\\n` line endings and no byte order mark."""
    content = content or b""
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return content.decode(encoding, "replace").replace("\r\n", "\n")


def _ini(text: str) -> Document:
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


_PARSERS: dict[str, Callable[[str], Any]] = {".json": json.loads, ".cfg": _ini, ".ini": _ini, ".toml": tomllib.loads}


def document_of(path: str, content: bytes | None) -> Document | None:
    """JSON or INI if the name says so, and otherwise TOML. A file that is not there is an empty document."""
    if content is None:
        return {}
    if len(content) > MAX_BYTES:
        return None
    try:
        document = _PARSERS.get(PurePosixPath(path).suffix, _PARSERS[".toml"])(text_of(content))
    except (ValueError, RecursionError, AttributeError, configparser.Error):  # configparser trips over a stray indent
        return None
    return document if isinstance(document, dict) else None


def dig(document: object, *keys: str) -> Any:
    """The value at `keys`, or None where the document has another shape."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def table(document: object, *keys: str) -> Document:
    return value if isinstance(value := dig(document, *keys), dict) else {}


def strings(document: object, *keys: str) -> list[str]:
    """A list's strings, or a string's words."""
    if isinstance(value := dig(document, *keys), str):
        return value.split()
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
