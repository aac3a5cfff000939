"""Our entries in Claude Code's JSON files: what they are, how to tell them from the user's, and how to merge them."""

import copy
import os
import re
import shlex
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any

from statemachines import InvalidInput
from statemachines.adapter import BRIEF, documents
from statemachines.adapter.workspace import FOLDER
from statemachines_claude import layout, shell
from statemachines_claude.calls import HOOK_MODULE, PROGRAM, SERVER, TOOL_PREFIX, own_program
from statemachines_claude.events import PRE_TOOL_USE, TEMPLATE, at, text_at

Json = dict[str, Any]

FOREGROUND = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"
ENABLED = "enabledMcpjsonServers"
TIMEOUT_SECONDS = 120
SERVE = ["mcp", "--tools", "claude"]
_ENVIRONMENT = {FOREGROUND: "1", BRIEF: "1", "BASH_MAX_TIMEOUT_MS": str(1000 * layout.LONGEST_WAIT_SECONDS)}
_UNASKED = ("start", "advance", "widen", "init", "reserve", "resume", "report", "inspect", "list", "diff")
"""The task verbs that need no permission. All that they can run is the project's own checks."""
_HANDOFFS = f"Edit(/{FOLDER}/evidence/handoffs/**)"
_OUR_COMMAND = re.compile(rf"Bash\(('?(/|\w:).*(/| -m ))?{PROGRAM}'? task ({'|'.join(_UNASKED)}) \*\)")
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
    advancing = {"timeout": layout.LONGEST_WAIT_SECONDS, "statusMessage": "Checking the work"}
    all_but_harmless = f"^(?!({'|'.join(layout.HARMLESS_TOOLS)})$)"
    return {
        "SessionStart": [{"hooks": [cold]}],
        "UserPromptSubmit": [{"hooks": [usual]}],
        # Only here must a failed hook block. On other events that would end the whole turn.
        PRE_TOOL_USE: [{"matcher": all_but_harmless, "hooks": [usual | {"onFailure": "block"}]}],
        "PostToolUse": [
            {"matcher": "Agent", "hooks": [usual | advancing]},
            {"matcher": f"^{TOOL_PREFIX}.*$", "hooks": [usual]},
            {"matcher": "Bash", "hooks": [usual | {"if": f"Bash(*{PROGRAM}*)"}]},
        ],
        "PostToolUseFailure": [{"matcher": "Agent", "hooks": [usual]}],
        # Not PostToolBatch, which takes no matcher and would double the cost of every tool call.
        "Stop": [{"hooks": [usual]}],
        "SessionEnd": [{"hooks": [cold]}],
    }


def runs_us(entry: object, arguments: list[str]) -> bool:
    """Whether a hook or server entry runs `statemachines ARGUMENTS`, wherever that is or was installed."""
    given = at(entry, "args")
    words = [shell.program(text_at(entry, "command")), *(given if isinstance(given, list) else [])]
    return words[-len(arguments) - 1 :] == [PROGRAM, *arguments]


def is_our_server(entry: object) -> bool:
    given = at(entry, "args")
    return isinstance(given, list) and "mcp" in given and runs_us(entry, given[given.index("mcp") :])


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
    for keys in ([ENABLED], ["permissions", "allow"]):
        if isinstance(holder := at(document, *keys[:-1]), dict) and not isinstance(holder.get(keys[-1], []), list):
            yield f"{'.'.join(keys)} must be a list"
    for event, groups in document["hooks"].items() if isinstance(document.get("hooks"), dict) else ():
        if not isinstance(groups, list) or not all(isinstance(at(group, "hooks"), list) for group in groups):
            yield f"hooks.{event} must be a list of objects that each have a list of hooks"


def additions(transport: Transport, shared: bool) -> Json:
    """All that we put in a settings file."""
    programs = dict.fromkeys([PROGRAM] if shared else [PROGRAM, shlex.join(own_program())])
    commands = [f"Bash({program} task {verb} *)" for program in programs for verb in _UNASKED]
    has_server = transport is Transport.MCP
    return {
        "hooks": hooks(transport, shared),
        "env": _ENVIRONMENT,
        "permissions": {"allow": [*(_tool_rules() if has_server else []), *commands, _HANDOFFS]},
        **({ENABLED: [SERVER]} if has_server else {}),
    }


def _tool_rules() -> list[str]:
    return [f"{TOOL_PREFIX}task_{verb}" for verb in (*_UNASKED, "verify")]  # that tool takes no command


def merged(theirs: Any, ours: Any) -> Any:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: merged(theirs.get(key), value) for key, value in ours.items()}
    if isinstance(theirs, list) and isinstance(ours, list):
        return [*theirs, *(item for item in ours if item not in theirs)]
    return ours


def overlap(theirs: Any, ours: Any) -> Any:
    """What the user has where we write: the containers, and those values that we replace or would add too."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return {key: overlap(theirs[key], value) for key, value in ours.items() if key in theirs}
    if isinstance(theirs, list) and isinstance(ours, list):
        return [item for item in theirs if item in ours]
    return theirs


def without_ours(settings: Json, had: Json) -> Json:
    """`had` is the `overlap` from before we were installed."""
    rest = copy.deepcopy(settings)
    if not our_hooks(rest):
        return rest
    for event in dict(our_hooks(rest)):
        for group in [group for group in rest["hooks"][event] if any(map(is_our_hook, group["hooks"]))]:
            group["hooks"] = [handler for handler in group["hooks"] if not is_our_hook(handler)]
            if not group["hooks"]:
                rest["hooks"][event].remove(group)
        _drop_if_empty(rest["hooks"], had.get("hooks"), event)
    if SERVER in rest.get(ENABLED, []) and SERVER not in had.get(ENABLED, []):
        rest[ENABLED].remove(SERVER)
    if isinstance(rules := at(rest, "permissions", "allow"), list):
        rules[:] = [rule for rule in rules if not _is_our_rule(rule) or rule in (at(had, "permissions", "allow") or [])]
        _drop_if_empty(rest["permissions"], had.get("permissions"), "allow")
    for name in [name for name, value in _ENVIRONMENT.items() if at(rest, "env", name) == value]:
        rest["env"][name] = at(had, "env", name)
        if rest["env"][name] is None:
            del rest["env"][name]
    _drop_if_empty(rest, had, "hooks", "env", "permissions", ENABLED)
    return rest


def _is_our_rule(rule: object) -> bool:
    return rule in (*_tool_rules(), _HANDOFFS) or bool(isinstance(rule, str) and _OUR_COMMAND.fullmatch(rule))


def wrote_server(root: Path) -> bool:
    """The first release wrote an entry that a user may also have written for another client. Its hooks tell."""
    entry = at(load(root / layout.SERVERS), "mcpServers", SERVER)
    found = (hook for name in (layout.LOCAL_SETTINGS, layout.SHARED_SETTINGS) for hook in our_hooks(load(root / name)))
    return is_our_server(entry) and (
        "-P" in entry["args"] or runs_us(entry, SERVE) or any("server" in handler for _, handler in found)
    )


def with_server(servers: Json, entry: Json, theirs: Json) -> Json:
    """The content of `.mcp.json` with our server set, keeping what the user added to it."""
    present = at(servers, "mcpServers", SERVER)
    if at(theirs, "mcpServers", SERVER) is not None:
        fix = "rename or remove that entry, then repeat the command"
        raise InvalidInput.of(f"{layout.SERVERS}: mcpServers.{SERVER} is not one that this command wrote", fix=fix)
    return servers | {"mcpServers": servers.get("mcpServers", {}) | {SERVER: (present or {}) | entry}}


def without_server(servers: Json, had: Json) -> Json:
    rest = copy.deepcopy(servers)
    del rest["mcpServers"][SERVER]
    _drop_if_empty(rest, had, "mcpServers")
    return rest


def _drop_if_empty(holder: Json, had: Json | None, *keys: str) -> None:
    for key in keys:
        if key in holder and not holder[key] and key not in (had or {}):
            del holder[key]
