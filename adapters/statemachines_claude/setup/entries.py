"""Our entries in Claude Code's JSON files: what they are, how to tell them from the user's, and how to merge them."""

import copy
import os
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any

from statemachines import InvalidInput
from statemachines.adapter import documents
from statemachines_claude import layout, shell
from statemachines_claude.calls import HOOK_MODULE, PROGRAM, SERVER, TOOL_PREFIX
from statemachines_claude.events import PRE_TOOL_USE, TEMPLATE, at, text_at

Json = dict[str, Any]

FOREGROUND = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"
ENABLED = "enabledMcpjsonServers"
TIMEOUT_SECONDS = 120
_DIRECT_HOOK = ["-P", "-m", HOOK_MODULE]


class Transport(StrEnum):
    MCP = "mcp"
    COMMAND = "command"


def command(arguments: list[str], shared: bool) -> Json:
    """A shared file can name only what is on everyone's PATH. -P keeps the project's files off Python's own path."""
    if shared:
        return {"command": PROGRAM, "args": arguments}
    return {"command": sys.executable, "args": ["-P", "-m", PROGRAM, *arguments]}


def hooks(transport: Transport, shared: bool) -> dict[str, list[Json]]:
    direct = {"command": sys.executable, "args": _DIRECT_HOOK}
    cold = {
        "type": "command",
        **(command(["claude", "hook"], shared) if shared else direct),
        "timeout": TIMEOUT_SECONDS,
    }
    warm = {"type": "mcp_tool", "server": SERVER, "tool": layout.HOOK_TOOL, "input": TEMPLATE}
    usual = cold if transport is Transport.COMMAND else warm | {"timeout": TIMEOUT_SECONDS}
    all_but_harmless = f"^(?!({'|'.join(layout.HARMLESS_TOOLS)})$)"
    return {
        "SessionStart": [{"hooks": [cold]}],
        "UserPromptSubmit": [{"hooks": [usual]}],
        # Only here must a failed hook block. On other events that would end the whole turn.
        PRE_TOOL_USE: [{"matcher": all_but_harmless, "hooks": [usual | {"onFailure": "block"}]}],
        "PostToolUse": [
            {"matcher": f"^(Agent|{TOOL_PREFIX}.*)$", "hooks": [usual]},
            {"matcher": "Bash", "hooks": [usual | {"if": f"Bash(*{PROGRAM}*)"}]},
        ],
        "PostToolUseFailure": [{"matcher": "Agent", "hooks": [usual]}],
        "PostToolBatch": [{"hooks": [usual]}],
        "Stop": [{"hooks": [usual]}],
        "SessionEnd": [{"hooks": [cold]}],
    }


def runs_us(entry: object, arguments: list[str]) -> bool:
    """Whether a hook or server entry runs `statemachines ARGUMENTS`, wherever that is or was installed."""
    given = at(entry, "args")
    words = [shell.program(text_at(entry, "command")), *(given if isinstance(given, list) else [])]
    return words[-len(arguments) - 1 :] == [PROGRAM, *arguments]


def is_our_hook(handler: object) -> bool:
    is_warm = (at(handler, "server"), at(handler, "tool")) == (SERVER, layout.HOOK_TOOL)
    return is_warm or at(handler, "args") == _DIRECT_HOOK or runs_us(handler, ["claude", "hook"])


def handlers(settings: Json) -> Iterator[tuple[str, Any]]:
    for event, groups in settings.get("hooks", {}).items():
        yield from ((event, handler) for group in groups for handler in group["hooks"])


def our_hooks(settings: Json) -> list[tuple[str, Json]]:
    return [(event, handler) for event, handler in handlers(settings) if is_our_hook(handler)]


def load(path: Path) -> Json:
    """A file of the client's, empty if there is none. One that we could not merge into is invalid input."""
    if not os.path.exists(path):
        return {}
    if not path.is_file():
        raise InvalidInput.of(f"{path}: is not a regular file")
    content = path.read_bytes()
    document = documents.parse(content, str(path)) if content.strip() else {}
    if problems := [f"{path}: {problem}" for problem in _misshapen(document)]:
        raise InvalidInput.of(*problems, fix="correct the file, then repeat the command")
    return dict(document)


def _misshapen(document: object) -> Iterator[str]:
    if not isinstance(document, dict):
        yield "must be a JSON object"
        return
    for key in ("hooks", "env", "mcpServers", "permissions"):
        if not isinstance(document.get(key, {}), dict):
            yield f"{key} must be an object"
    if not isinstance(document.get(ENABLED, []), list):
        yield f"{ENABLED} must be a list"
    for event, groups in document["hooks"].items() if isinstance(document.get("hooks"), dict) else ():
        if not isinstance(groups, list) or not all(isinstance(at(group, "hooks"), list) for group in groups):
            yield f"hooks.{event} must be a list of objects that each have a list of hooks"


def with_ours(settings: Json, transport: Transport, shared: bool) -> Json:
    merged = without_ours(settings, foreground=None)
    for event, groups in hooks(transport, shared).items():
        merged.setdefault("hooks", {}).setdefault(event, []).extend(groups)
    merged.setdefault("env", {})[FOREGROUND] = "1"
    if transport is Transport.MCP and SERVER not in merged.setdefault(ENABLED, []):
        merged[ENABLED].append(SERVER)
    return merged


def without_ours(settings: Json, foreground: object) -> Json:
    """`foreground` is the user's own value of that variable, or None if they had none."""
    rest = copy.deepcopy(settings)
    if not our_hooks(rest):
        return rest
    for event in dict(our_hooks(rest)):
        for group in [group for group in rest["hooks"][event] if any(map(is_our_hook, group["hooks"]))]:
            group["hooks"] = [handler for handler in group["hooks"] if not is_our_hook(handler)]
            if not group["hooks"]:
                rest["hooks"][event].remove(group)
        _drop_if_empty(rest["hooks"], event)
    rest[ENABLED] = [name for name in rest.get(ENABLED, []) if name != SERVER]
    rest.setdefault("env", {})[FOREGROUND] = foreground
    if foreground is None:
        del rest["env"][FOREGROUND]
    _drop_if_empty(rest, "hooks", "env", ENABLED)
    return rest


def with_server(servers: Json, entry: Json | None) -> Json:
    """The content of `.mcp.json` with our server set, keeping what the user added to it, or taken out."""
    merged = copy.deepcopy(servers)
    present = at(merged, "mcpServers", SERVER)
    if entry and present is not None and not runs_us(present, ["mcp"]):
        fix = "rename or remove that entry, then repeat the command"
        raise InvalidInput.of(f"{layout.SERVERS}: mcpServers.{SERVER} is not one that this command wrote", fix=fix)
    if entry:
        merged.setdefault("mcpServers", {})[SERVER] = (present or {}) | entry
    elif runs_us(present, ["mcp"]):
        del merged["mcpServers"][SERVER]
        _drop_if_empty(merged, "mcpServers")
    return merged


def _drop_if_empty(holder: Json, *keys: str) -> None:
    for key in keys:
        if not holder[key]:
            del holder[key]
