"""What Claude Code tells a hook, and what a hook can answer."""

import json
import re
from collections.abc import Mapping
from typing import Any

from attrs import Factory, fields, frozen

from statemachines import InvalidInput

PRE_TOOL_USE = "PreToolUse"
LAUNCH_TOOLS = ("Agent", "Task")


@frozen(kw_only=True)
class Event:
    """The fields that we use, under the client's names. It adds others with each release, and those are ignored."""

    hook_event_name: str
    session_id: str = ""
    transcript_path: str = ""
    cwd: str = ""
    agent_id: str = ""
    """Set in a subagent's events, and only there."""
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: dict[str, Any] = Factory(dict)
    tool_response: Any = None
    tool_calls: list[Any] = Factory(list)
    effort: dict[str, Any] = Factory(dict)
    error: str = ""
    is_interrupt: bool = False
    stop_hook_active: bool = False
    background_tasks: list[Any] = Factory(list)
    source: str = ""

    @property
    def is_launch(self) -> bool:
        return self.tool_name in LAUNCH_TOOLS

    @property
    def tag(self) -> str:
        """The dispatch that a launch names at the start of its prompt."""
        found = re.match(r"\s*\[NCCGS-DISPATCH:([\w.-]+)\]", self.argument("prompt")) if self.is_launch else None
        return found[1] if found else ""

    @property
    def output(self) -> str:
        """What a shell or an MCP tool printed."""
        response = at(self.tool_response, "content") or self.tool_response
        if isinstance(response, list):
            return "\n".join(text_at(block, "text") for block in response)
        return text_at(response) or text_at(response, "stdout")

    def argument(self, name: str) -> str:
        """A text argument of the tool call; empty if it is absent or not text."""
        return text_at(self.tool_input, name)


_TYPES: dict[str, Any] = {field.name: getattr(field.type, "__origin__", field.type) for field in fields(Event)}
_TYPES["tool_response"] = object
_WANTED = {str: "text", dict: "an object", list: "a list", bool: "true or false"}

TEMPLATE = {name: f"${{{name}}}" for name in _TYPES}
"""The `input` of an MCP hook, which has the client fill in each field."""


def decode(payload: bytes) -> object:
    """A command hook's standard input. Unlike a document, it may be huge and hold half a surrogate pair."""
    try:
        return json.loads(payload)
    except (ValueError, RecursionError) as error:
        raise InvalidInput.of(f"the hook event is not JSON: {error}") from None


def decode_template(arguments: Mapping[str, Any]) -> object:
    """An MCP hook's arguments, in which an absent field is empty and all but text is JSON."""
    return {
        name: _unwrapped(value) if isinstance(value, str) and _TYPES.get(name) is not str else value
        for name, value in arguments.items()
        if value != ""
    }


def _unwrapped(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def read(payload: object) -> Event:
    """The event, or `InvalidInput` with every field that is missing or of the wrong type."""
    if not isinstance(payload, dict):
        raise InvalidInput.of("the hook event is not a JSON object")
    given = {name: payload[name] for name in _TYPES if payload.get(name) is not None}
    needed = ["hook_event_name", "session_id"]
    if given.get("hook_event_name") == PRE_TOOL_USE:
        needed += ["tool_name", "tool_input"]
    problems = [f"{name} is required" for name in needed if given.get(name, "") == ""]
    problems += [
        f"{name} must be {_WANTED[_TYPES[name]]}"
        for name, value in given.items()
        if not isinstance(value, _TYPES[name])
    ]
    if problems:
        raise InvalidInput.of(*(f"the hook event: {problem}" for problem in problems))
    return Event(**given)


def at(value: object, *keys: str) -> Any:
    """What lies under `keys` in the client's JSON, or None where it has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: object, *keys: str) -> str:
    found = at(value, *keys)
    return found if isinstance(found, str) else ""


@frozen
class Answer:
    """Empty passes. There is no way to say "allow", which would skip the user's own permission prompts."""

    objection: str = ""
    """Denies a tool call or a stop."""
    to_agent: str = ""
    to_user: str = ""
    question: str = ""
    """Has the client ask the user whether the tool call may go ahead. Where it cannot ask, that is a denial."""
    instead: Mapping[str, Any] | None = None
    """The input that the tool is to get, in place of the agent's."""

    def as_json(self, event_name: str) -> str:
        output: dict[str, object] = {}
        specific: dict[str, object] = {"additionalContext": self.to_agent} if self.to_agent else {}
        if self.instead is not None:
            specific["updatedInput"] = self.instead
        if self.objection and event_name == "Stop":
            output |= {"decision": "block", "reason": self.objection}
        elif self.objection:
            specific |= {"permissionDecision": "deny", "permissionDecisionReason": self.objection}
        elif self.question:
            specific |= {"permissionDecision": "ask", "permissionDecisionReason": self.question}
        if specific:
            output["hookSpecificOutput"] = {"hookEventName": event_name, **specific}
        if self.to_user:
            output["systemMessage"] = self.to_user
        return json.dumps(output) if output else ""


PASS = Answer()
