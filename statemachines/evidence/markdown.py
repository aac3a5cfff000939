"""Markdown in which words that others wrote stay text."""

import re
from collections.abc import Sequence

_MARKUP = re.compile(r"[\\`*\[\]|~#!$]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return "\n".join([f"## {title}", "", *(f"| {' | '.join(line)} |" for line in lines)]) if rows else ""


def bullets(title: str, items: Sequence[str]) -> str:
    return "\n".join([f"## {title}", "", *(f"- {text(item)}" for item in items)]) if items else ""


def text(value: object) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())
    return _MARKUP.sub(r"\\\g<0>", line).translate(_ENTITIES)
