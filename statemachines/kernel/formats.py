"""A document that people may write as TOML, for its comments, or as JSON."""

import json
import tomllib

from statemachines.kernel import documents
from statemachines.kernel.errors import InvalidInput


def parse_file(content: bytes, source: str) -> object:
    """As plain values: TOML if `source`, the file's name, says so, and otherwise JSON."""
    is_toml = source.lower().endswith(".toml") and len(content) <= documents.MAX_BYTES
    return _toml(content, source) if is_toml else documents.parse(content, source)  # which refuses a large file


def _toml(content: bytes, source: str) -> object:
    try:
        return tomllib.loads(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError:
        raise InvalidInput.of(f"{source}: is not UTF-8 or UTF-16 text", fix="save it as UTF-8") from None
    except ValueError as error:
        raise InvalidInput.of(f"{source}: is not TOML: {error}") from None
    except RecursionError:
        raise InvalidInput.of(f"{source}: is nested deeper than the limit of {documents.MAX_DEPTH}") from None
