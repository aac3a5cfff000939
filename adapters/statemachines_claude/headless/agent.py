"""One `claude -p` session. It asks us before each edit, over the same pipes that carry its messages."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from attrs import evolve

from statemachines import Reason
from statemachines.adapter import documents
from statemachines.adapter.agents import Agent, Answer, Assignment, log_tail
from statemachines.adapter.workspace import Workspace, covers, ignores_case, inside
from statemachines_claude.events import PRE_TOOL_USE, at, text_at
from statemachines_claude.guard.places import Places
from statemachines_claude.guard.uses import EDIT_TOOLS
from statemachines_claude.headless import installed, launch, sandbox

_TOKENS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_GUARD = {PRE_TOOL_USE: [{"matcher": "|".join([*EDIT_TOOLS, "Bash"]), "hookCallbackIds": ["guard"]}]}


def _is_installed() -> bool:
    return shutil.which("claude") is not None


def _obstacle() -> Reason | None:
    if not _is_installed():
        return _missing()
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):  # then the session itself says what is wrong
        said = subprocess.run(["claude", "auth", "status"], input=b"", capture_output=True, timeout=30, cwd="/")
        if at(documents.loads(said.stdout), "loggedIn") is False:
            return _signed_out("it has no credentials")
    return None


def _work(assignment: Assignment) -> Answer:
    if (program := shutil.which("claude")) is None:
        return Answer(fault=_missing(), usage={"toolCalls": 0})
    command = [os.path.abspath(program), *launch.arguments(assignment)]
    prepared, result, calls = evolve(assignment, environment=launch.variables(assignment)), None, 0
    is_confined = False
    with suppress(BrokenPipeError), prepared.start(command, subprocess.PIPE, subprocess.PIPE) as client:
        assert client.stdin
        assert client.stdout
        greeting = {"subtype": "initialize", "hooks": _GUARD}
        _send(client.stdin, type="control_request", request_id="greeting", request=greeting)
        _send(client.stdin, type="control_request", request_id="settings", request={"subtype": "get_settings"})
        _send(client.stdin, type="user", message={"role": "user", "content": assignment.prompt})
        for message in _messages(client.stdout):
            match message.get("type"):
                case "control_response" if at(message, "response", "request_id") == "settings":
                    is_confined = sandbox.holds_every_command(at(message, "response", "response", "effective"))
                case "control_request":
                    _send(client.stdin, type="control_response", response=_response(assignment, message, is_confined))
                case "assistant":
                    for use in (block for block in message["message"]["content"] if block["type"] == "tool_use"):
                        calls += 1
                        assignment.show(_doing(use))
                case "result":
                    result = message
                    break
    if result is not None:
        return _answer(result, calls)
    ended = f"Claude Code ended without a result: {log_tail(assignment.folder, 3)[-500:]}"
    return Answer(usage={"toolCalls": calls}, cut_off=ended, fault=None if calls else _unusable(ended))


def _send(pipe: IO[bytes], **message: object) -> None:
    pipe.write(documents.dumps(message) + b"\n")
    pipe.flush()


def _messages(pipe: IO[bytes]) -> Iterator[dict[str, Any]]:
    for line in pipe:
        with suppress(ValueError):
            if isinstance(message := documents.loads(line), dict):
                yield message


def _doing(use: dict[str, Any]) -> str:
    about = (text_at(use["input"], key) for key in ("command", "file_path", "pattern"))
    return f"{use['name']} {next(filter(None, about), '')}".rstrip()


def _response(assignment: Assignment, request: dict[str, Any], is_confined: bool) -> dict[str, object]:
    """A command that may not be confined is left to the user's own permissions."""
    asked, reply = request["request"], {"subtype": "success", "request_id": request["request_id"]}
    if asked["subtype"] == "mcp_message":
        return {**reply, "response": {"mcp_response": installed.reply(asked["message"])}}
    if asked["subtype"] != "hook_callback":
        return {**reply, "subtype": "error", "error": "nobody is here to answer"}
    event = asked["input"]
    if event["tool_name"] == "Bash" and not is_confined:
        return {**reply, "response": {}}
    objection = None if event["tool_name"] == "Bash" else _objection(assignment, event)
    decision = {
        "hookEventName": PRE_TOOL_USE,
        "permissionDecision": "deny" if objection else "allow",
        "permissionDecisionReason": objection or "it is within the worker's bounds",
    }
    return {**reply, "response": {"hookSpecificOutput": decision}}


def _objection(assignment: Assignment, event: dict[str, Any]) -> str | None:
    checkout, typed = assignment.checkout, text_at(event, "tool_input", EDIT_TOOLS.get(event["tool_name"], ""))
    if not typed or "\0" in typed:
        return "invalid-input: it does not name the file that it writes"
    target = Places(Workspace(checkout)).target(os.path.join(event["cwd"], os.path.expanduser(typed)))
    if target.protected_as:
        return f"protected-path: {target} is {target.protected_as}"
    name, fold = inside(checkout, target.path), ignores_case(checkout)
    if name and ".git" not in name.lower().split("/") and any(covers(path, name, fold) for path in assignment.write):
        return None
    own = ", ".join(assignment.write)
    return f"path-not-owned: {target} is outside {own}; if the work needs it, end with the line `Needs: PATH`"


def _answer(result: dict[str, Any], calls: int) -> Answer:
    models, text = result.get("modelUsage") or {}, text_at(result, "result")
    usage = {
        "toolCalls": calls,
        "tokens": sum(used.get(kind, 0) for used in models.values() for kind in _TOKENS),
        "costUsd": result.get("total_cost_usd"),
        "model": max(models, key=lambda model: models[model].get("costUSD", 0), default=None),
    }
    if not result.get("is_error"):
        return Answer(text=text, data=result.get("structured_output"), usage=usage)
    said = text or "; ".join(result.get("errors") or [result["subtype"]])
    is_fault = result.get("terminal_reason") == "api_error"
    return Answer(usage=usage, cut_off=said, fault=_fault(result, said) if is_fault else None)


def _fault(result: dict[str, Any], said: str) -> Reason:
    """Claude Code is within its usage limit, and gets an answer from its model."""
    status = result.get("api_error_status")
    if status in (401, 403) or result.get("api_error") == "no_credential":
        return _signed_out(said)
    if status in (402, 429) or "credit balance" in said.lower():
        message = f"Claude Code is at its usage limit: {said}"
        return Reason("usage-limit", message, "wait until it resets, or add credit", retryable=True)
    message = f"Claude Code got no answer from its model: {said}"
    return Reason("model-unreachable", message, "check the network and the model's name", retryable=True)


def _missing() -> Reason:
    """Claude Code is installed."""
    return Reason("agent-missing", "Claude Code is not installed", "npm install -g @anthropic-ai/claude-code")


def _signed_out(said: str) -> Reason:
    """Claude Code is signed in."""
    return Reason("claude-signed-out", f"Claude Code is not signed in: {said}", "claude auth login")


def _unusable(said: str) -> Reason:
    """Claude Code can start a session."""
    return Reason("agent-unusable", said, "see that `claude -p hello` works in a terminal; `claude update` may help")


AGENT = Agent(_work, _is_installed, _obstacle, sandbox.find, reports_cost=True)
