"""How a worker ended, and what it used. The client says "completed" of a worker that it cut off, too."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from hashlib import sha256
from typing import Any

from attrs import frozen

from statemachines_claude.events import at, text_at
from statemachines_claude.records import Records


class Diagnosis(StrEnum):
    """Why a worker did not finish. The value is what goes on the record."""

    TURN_LIMIT = "it reached its turn limit"
    API_ERROR = "an API error ended it"
    WITHHELD = "it delivered no report"
    STOPPED = "it was stopped"
    NOT_LAUNCHED = "Claude Code refused the launch, or it failed"
    UNRECOGNISED = "Claude Code gave a notice that this version does not know; an operator should read the transcript"


_NOTICES = {
    r"NOTE: this agent stopped at its \d+-turn limit": Diagnosis.TURN_LIMIT,
    r"Agent terminated early due to an API error": Diagnosis.API_ERROR,
    r"The subagent ended without delivering a report": Diagnosis.WITHHELD,
    r"\W*This agent switched to ": None,
    r"This agent's report was delivered to you ": None,
    r"\[harness: subagent output matched instruction-shaped ": None,
    r"Note: \S+ \(the safety classifier\) was unavailable": None,
}
_TOKEN_KINDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


@frozen(kw_only=True)
class WorkerEnding:
    """What the client reported of a worker's end. Unless it is a handoff, the reply is kept only as a hash."""

    agent_id: str
    cut_off: str | None
    response_sha256: str
    reply: str = ""
    duration_ms: int | None = None
    tool_calls: int | None = None
    last_tokens: int | None = None
    """Of the last request alone, though the client calls it the total."""


def still_running(response: object) -> bool:
    return at(response, "isAsync") is True or text_at(response, "status").endswith("_launched")


def of_response(response: object) -> WorkerEnding:
    """From the result of an Agent call that ran in the foreground."""
    return WorkerEnding(
        agent_id=text_at(response, "agentId"),
        cut_off=_joined(_faults(response)),
        response_sha256=_hash(response),
        reply=text_at(response, "handbackReport", "text") or _own_words(response),
        duration_ms=_count(at(response, "totalDurationMs")),
        tool_calls=_count(at(response, "totalToolUseCount")),
        last_tokens=_count(at(response, "totalTokens")),
    )


def of_error(error: str) -> Diagnosis:
    """The diagnosis of an Agent call that failed outright."""
    return Diagnosis.API_ERROR if _diagnosis(error) is Diagnosis.API_ERROR else Diagnosis.NOT_LAUNCHED


def on_record(records: Records, tool_use: str) -> WorkerEnding | None:
    """From the session's transcript, where the client marks its own notifications apart from typed text."""
    for row in records.rows_about(tool_use):
        note = at(row, "attachment") or row
        text = text_at(note, "prompt") or text_at(note, "message", "content")
        if at(note, "origin", "kind") == "task-notification" and _tag(text, "tool-use-id") == tool_use:
            return _of_notification(text, note["origin"])
        blocks, response = at(row, "message", "content"), at(row, "toolUseResult")
        answers_it = isinstance(blocks, list) and any(at(block, "tool_use_id") == tool_use for block in blocks)
        if answers_it and at(response, "status") == "completed":
            return of_response(response)
    return None


def failed_on_record(records: Records, tool_use: str) -> bool:
    """The session's transcript has an error as the call's result."""
    contents = (at(row, "message", "content") for row in records.rows_about(tool_use))
    blocks = (block for content in contents if isinstance(content, list) for block in content)
    return any(at(block, "tool_use_id") == tool_use and at(block, "is_error") is True for block in blocks)


def usage(ending: WorkerEnding, records: Records) -> dict[str, object]:
    """A usage document. Model and effort are those on the last reply, never those that were asked for."""
    replies = records.awaited(lambda: _whole(records.replies(ending.agent_id), ending))
    by_request = {text_at(reply, "message", "id") or row: _tokens(reply) for row, reply in enumerate(replies)}
    counts = [count for count in by_request.values() if count is not None]
    last = replies[-1] if replies else None
    measured = {
        "durationMs": ending.duration_ms,
        "toolCalls": ending.tool_calls,
        "tokens": sum(counts) if counts and len(counts) == len(by_request) else None,
        "model": text_at(last, "message", "model") or None,
        "effort": text_at(last, "effort") or None,
    }
    return {key: value for key, value in measured.items() if value is not None}


def _whole(replies: list[Any], ending: WorkerEnding) -> list[Any]:
    """The replies if they reach the worker's end, since the sum of a part would pass for the total."""
    if not replies or _tokens(replies[-1]) != ending.last_tokens:
        return []
    if at(replies[-1], "message", "stop_reason") != "tool_use":
        return replies
    blocks = [block for reply in replies if isinstance(part := at(reply, "message", "content"), list) for block in part]
    calls = [text_at(block, "name") for block in blocks if at(block, "type") == "tool_use"]
    ended_on_a_call = ending.cut_off or calls[-1:] == ["SubagentHandback"]
    return replies if ended_on_a_call and len(calls) >= (ending.tool_calls or 0) else []


def _faults(response: object) -> Iterator[Diagnosis | None]:
    yield from _marked(response)
    if at(response, "status") != "completed" or at(response, "handback") not in (None, "send", "withheld"):
        yield Diagnosis.UNRECOGNISED
    # Only these blocks are the client's. In the others, a worker may quote anything.
    content = at(response, "content") or []
    head, tail = (_count(at(response, key) or 0) for key in ("harnessNoteCount", "harnessTailCount"))
    if not isinstance(content, list) or head is None or tail is None or head + tail > len(content):
        yield Diagnosis.UNRECOGNISED
    else:
        yield from (_diagnosis(text_at(block, "text")) for block in content[:head] + content[len(content) - tail :])


def _own_words(response: object) -> str:
    content = at(response, "content")
    head, tail = (_count(at(response, key)) or 0 for key in ("harnessNoteCount", "harnessTailCount"))
    blocks = content[head : len(content) - tail] if isinstance(content, list) else []
    return "\n".join(text_at(block, "text") for block in blocks)


def _marked(fields: object) -> Iterator[Diagnosis]:
    if at(fields, "turnLimit") is not None:
        yield Diagnosis.TURN_LIMIT
    if at(fields, "noReportNote") is not None or at(fields, "handback") == "withheld":
        yield Diagnosis.WITHHELD


def _of_notification(text: str, origin: object) -> WorkerEnding:
    faults = list(_marked(origin))
    if (status := _tag(text, "status")) != "completed":
        faults.append({"failed": Diagnosis.API_ERROR, "killed": Diagnosis.STOPPED}.get(status, Diagnosis.UNRECOGNISED))
    elif not faults and not _tag(text, "summary").endswith('" finished'):
        faults.append(Diagnosis.UNRECOGNISED)
    return WorkerEnding(
        agent_id=_tag(text, "task-id"),
        cut_off=_joined(faults),
        response_sha256=_hash(text),
        reply=html.unescape(_tag(text, "result")),
        duration_ms=_figure(text, "duration_ms"),
        tool_calls=_figure(text, "tool_uses"),
        last_tokens=_figure(text, "subagent_tokens"),
    )


def _diagnosis(notice: str) -> Diagnosis | None:
    return next((meaning for opening, meaning in _NOTICES.items() if re.match(opening, notice)), Diagnosis.UNRECOGNISED)


def _joined(faults: Iterable[Diagnosis | None]) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, faults))) or None


def _tag(notification: str, name: str) -> str:
    """The client escapes what the worker wrote, so every tag is its own."""
    found = re.search(f"<{name}>([^<]*)</{name}>", notification)
    return found[1] if found else ""


def _figure(notification: str, name: str) -> int | None:
    return int(text) if (text := _tag(notification, name)).isdecimal() else None


def _tokens(reply: object) -> int | None:
    counts = [_count(at(reply, "message", "usage", kind)) for kind in _TOKEN_KINDS]
    return None if counts[0] is None else sum(filter(None, counts))


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**53 else None


def _hash(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
