"""Changes a JSON file's value and keeps its layout: what stays the same is copied, not written anew."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n]*")
_LINE = re.compile(r"\r?\n[ \t]*\Z")
_COLON = re.compile(r"\s*:\s*")


class Member(NamedTuple):
    """One item of an array or an object, as it is written."""

    lead: str
    key: str | None
    label: str
    """The key and its colon."""
    value: Any
    text: str
    trail: str


def rewritten(content: bytes, value: object) -> bytes:
    """In UTF-8, which is all that the client reads."""
    text = content.decode(json.detect_encoding(content))
    before, body, after = text.partition(text.strip()) if text.strip() else ("", "{}", "\n")
    indent = found[1] if (found := re.search(r"\n([ \t]+)\S", body)) else "  "
    mark = "\ufeff" if content.startswith("\ufeff".encode()) else ""
    newline = "\r\n" if "\r\n" in text else "\n"
    return (mark + before + _changed(body, json.loads(body), value, newline, indent) + after).encode()


def _changed(text: str, old: Any, new: Any, lead: str, indent: str) -> str:
    """`lead` is the space before the value's line, if it has one of its own."""
    if old == new:
        return text
    if not (type(old) is type(new) and isinstance(new, dict | list)):
        return _written(new, lead, indent)
    if not old:  # the space in an empty one stays, before the first member, and is there when that has gone again
        return text[:-1] + _written(new, text[1:-1] if "\n" in text else lead, indent)[1:]
    members = list(_members(text))
    if not new:
        return text[0] + _LINE.sub("", members[0].lead) + text[-1]
    lead = members[-1].lead or " "
    parts: list[str] = []
    unused = list(members)
    for key, value in new.items() if isinstance(new, dict) else ((None, item) for item in new):
        kept = next((m for m in unused if (m.value == value if key is None else m.key == key)), None)
        before = members[0].lead if not parts else kept.lead if kept else lead
        if kept:
            unused.remove(kept)
            parts.append(before + kept.label + _changed(kept.text, kept.value, value, kept.lead, indent))
            parts[-1] += "" if kept is members[-1] else kept.trail
        else:
            parts.append(before + ("" if key is None else f"{json.dumps(key)}: ") + _written(value, lead, indent))
    return text[0] + ",".join(parts) + members[-1].trail + text[-1]


def _written(value: object, lead: str, indent: str) -> str:
    line = _LINE.search(lead)
    text = json.dumps(value, ensure_ascii=False, indent=indent if line else None)
    return text.replace("\n", line[0]) if line else text


def _members(text: str) -> Iterator[Member]:
    at = 0
    while at < len(text) - 1:
        start = value_start = _end_of(_SPACE, text, at + 1)
        key = None
        if text[0] == "{":
            key, key_end = _DECODER.raw_decode(text, start)
            value_start = _end_of(_COLON, text, key_end)
        value, end = _DECODER.raw_decode(text, value_start)
        lead, at = text[at + 1 : start], _end_of(_SPACE, text, end)
        yield Member(lead, key, text[start:value_start], value, text[value_start:end], text[end:at])


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at
