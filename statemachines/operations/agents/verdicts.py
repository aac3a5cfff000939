"""The shape in which a reviewer that writes no file gives its verdict."""

from collections.abc import Sequence
from typing import Any, get_args

from attrs import fields

from statemachines.evidence.review import Finding, Verdict

_TEXT = {"type": "string"}


def verdict_schema(flags: Sequence[str] = ()) -> dict[str, Any]:
    """The JSON Schema of an assessment that answers the flags with these ids."""
    choices = {name: _one_of(get_args(getattr(fields(Finding), name).type)) for name in ("severity", "status")}
    finding = _record({**choices, "description": _TEXT}, file=_TEXT)
    return _record(
        {"verdict": _one_of([verdict.value for verdict in Verdict]), "criteriaMet": {"type": "boolean"}},
        findings={"type": "array", "items": finding},
        conditions={"type": "array", "items": _record({"id": _TEXT, "description": _TEXT})},
        **({"flags": _record({}, **dict.fromkeys(flags, _TEXT))} if flags else {}),
    )


def assessment_in(data: object) -> dict[str, Any] | None:
    """An answer to that schema, with what it may leave out filled in, for `documents.load` to check."""
    if not isinstance(data, dict):
        return None
    given = {key: value for key, value in data.items() if value is not None}
    if isinstance(answers := given.get("flags"), dict):
        given["flags"] = {flag: answer or "" for flag, answer in answers.items()}
    return {"findings": [], "conditions": [], **given}


def _one_of(choices: Sequence[str]) -> dict[str, Any]:
    return {**_TEXT, "enum": list(choices)}


def _record(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    properties = required | optional
    return {"type": "object", "properties": properties, "required": [*required], "additionalProperties": False}
