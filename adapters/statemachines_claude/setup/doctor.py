"""Checks that the guard will act. Claude Code says nothing when a hook is skipped, so we run the installed one."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from statemachines.kernel.errors import InvalidInput, Reason
from statemachines.workspace.paths import FOLDER
from statemachines.workspace.repository import repository_around
from statemachines.workspace.root import Workspace
from statemachines_claude import layout
from statemachines_claude.calls import SERVER
from statemachines_claude.events import PRE_TOOL_USE, at, text_at
from statemachines_claude.setup import client, entries, texts
from statemachines_claude.setup.entries import FOREGROUND, Json, Transport

PATIENCE_SECONDS = 60


class Installation:
    """Our entries, as they stand in one worktree."""

    def __init__(self, root: Path) -> None:
        self.root = root
        files = [entries.load(root / name) for name in (layout.LOCAL_SETTINGS, layout.SHARED_SETTINGS)]
        self.matchers = [
            (event, group.get("matcher"))
            for settings in files
            for event, groups in settings.get("hooks", {}).items()
            for group in groups
            if any(map(entries.is_our_hook, group["hooks"]))
        ]
        self.hooks = [hook for settings in files for hook in entries.our_hooks(settings)]
        self.guard = dict(self.hooks).get(PRE_TOOL_USE)
        self.transport = Transport.COMMAND if at(self.guard, "type") == "command" else Transport.MCP
        self.server = at(entries.load(root / layout.SERVERS), "mcpServers", SERVER)
        self.reinstall = f"statemachines claude install --transport {self.transport}"


def problems(workspace: Workspace, version: str | None) -> list[Reason]:
    try:
        here = Installation(workspace.root)
        found = [client.is_recent(version), *(worktree_is_guarded(w, here.transport) for w in worktrees(here.root))]
        if not here.hooks:
            return list(filter(None, [*is_complete(here), *found]))
        unusable = [*is_complete(here), *programs_exist(here)]
        found += [
            *client.settings_allow_hooks(here.root),
            *client.accepts_settings(here.root),
            *server_is_enabled(here),
            *workers_stay_in_front(here),
        ]
    except InvalidInput as malformed:
        return list(malformed.reasons)
    return list(dict.fromkeys(filter(None, [*(unusable or hook_answers(here)), *found])))


def is_complete(here: Installation) -> Iterator[Reason]:
    """The hooks, the server entry, the roles and the skill are all installed."""
    if not here.hooks:
        yield Reason("not-installed", f"{here.root} has none of our hooks", here.reinstall)
        return
    wanted = entries.hooks(here.transport, shared=False)
    missing = [f"the {event} hook" for event in wanted if event not in dict(here.hooks)]
    missing += [
        f"the matcher of the {event} hook"
        for event, groups in wanted.items()
        if event in dict(here.hooks) and not all((event, group.get("matcher")) in here.matchers for group in groups)
    ]
    missing += [path for path in texts.PATHS if not (here.root / path).is_file()]
    if here.guard and here.guard.get("onFailure") != "block":
        missing.append(f"onFailure on the {PRE_TOOL_USE} hook")
    if here.transport is Transport.MCP and not entries.runs_us(here.server, ["mcp"]):
        missing.append(f"our server in {layout.SERVERS}")
    if missing:
        yield Reason("not-installed", f"missing: {', '.join(missing)}", here.reinstall)


def programs_exist(here: Installation) -> Iterator[Reason]:
    """The interpreter that the entries name is still there."""
    named = {text_at(entry, "command") for entry in (here.server, *(handler for _, handler in here.hooks))}
    for program in sorted(named - {""}):
        if not shutil.which(program):
            yield Reason("interpreter-moved", f"the hooks run {program}, which is not there", here.reinstall)


def server_is_enabled(here: Installation) -> Iterator[Reason]:
    """Claude Code may start the server that answers the hooks."""
    path, declined = client.setting(here.root, "disabledMcpjsonServers")
    if here.transport is Transport.MCP and isinstance(declined, list) and SERVER in declined:
        fact = f"{path} declines the {SERVER} server, so every edit is blocked"
        fix = "take it out of disabledMcpjsonServers, or run: statemachines claude install --transport command"
        yield Reason("hooks-disabled", fact, fix)


def workers_stay_in_front(here: Installation) -> Iterator[Reason]:
    """Workers run in the foreground, where the client reports how they ended."""
    path, value = client.setting(here.root, "env", FOREGROUND)
    if str(value).lower() not in ("1", "true"):
        fix = f"set it to 1 in {path}" if path else here.reinstall
        yield Reason("workers-in-background", f"{FOREGROUND} is not 1, so workers go to the background", fix)
    for name in texts.PATHS:
        if (file := here.root / name).is_file() and re.search(rb"^background:\s*true", file.read_bytes(), re.M):
            yield Reason("workers-in-background", f"{name} sets background: true", "remove that line")


def worktrees(root: Path) -> list[Path]:
    """The project's folder in each linked worktree."""
    if (repository := repository_around(root)) is None:
        return []
    pointers = repository.common_dir.glob("worktrees/*/gitdir")
    tops = (Path(os.path.realpath(file.parent / os.fsdecode(file.read_bytes().strip()))).parent for file in pointers)
    return sorted(folder for top in tops if (folder := top / root.relative_to(repository.top)).is_dir())


def worktree_is_guarded(folder: Path, transport: Transport) -> Reason | None:
    """Every worktree has the guard, which untracked files do not bring along."""
    if any(Installation(place).guard for place in (folder, *folder.parents) if (place / layout.SKILL).exists()):
        return None  # one that lies inside another finds that one's files, as any subfolder does
    fact = f"the worktree {folder} has no guard of its own"
    if transport is Transport.MCP:
        fact += "; Claude Code lends it the main worktree's hooks without their server, which blocks every edit"
    fix = f"cd {shlex.quote(str(folder))} && statemachines claude install --transport {transport}"
    return Reason("worktree-unguarded", fact, fix)


def hook_answers(here: Installation) -> Iterator[Reason]:
    """The installed hook denies an edit of our settings, and passes an ordinary one."""
    edits = [_edit(here.root, path) for path in (f"{FOLDER}/project.json", "any-source-file")]
    try:
        protected, ordinary = (
            _ask_server(here, edits) if here.transport is Transport.MCP else [_ask_command(here, e) for e in edits]
        )
    except (OSError, ImportError, subprocess.TimeoutExpired) as error:
        yield Reason("hook-failed", f"the hook gave no answer: {error}", here.reinstall)
        return
    if ordinary:
        yield Reason("hook-failed", f"the hook denies every edit:\n{ordinary.strip()}", "do as it says")
    elif "protected-path" not in protected:
        yield Reason("hook-failed", f"the hook lets an agent edit {FOLDER}/project.json", here.reinstall)


def _edit(root: Path, path: str) -> Json:
    event = {"hook_event_name": PRE_TOOL_USE, "session_id": "statemachines-doctor", "cwd": str(root)}
    return event | {"tool_name": "Write", "tool_input": {"file_path": str(root / path), "content": ""}}


def _environment(here: Installation) -> dict[str, str]:
    return {**os.environ, "CLAUDE_PROJECT_DIR": str(here.root)}


def _ask_command(here: Installation, event: Json) -> str:
    """The reasons for a denial; empty for a pass."""
    done = subprocess.run(
        [at(here.guard, "command"), *at(here.guard, "args")],
        input=json.dumps(event).encode(),
        cwd=here.root,
        env=_environment(here),
        capture_output=True,
        timeout=PATIENCE_SECONDS,
    )
    complaint = done.stderr.decode(errors="replace").strip()
    if done.returncode not in (0, 2):
        raise ChildProcessError(f"it exited {done.returncode}: {complaint[-300:]}")
    return complaint if done.returncode else ""


def _ask_server(here: Installation, events: list[Json]) -> list[str]:
    import anyio
    from mcp import ClientSession, StdioServerParameters, stdio_client, types

    environment = _environment(here) | here.server.get("env", {})
    server = StdioServerParameters(
        command=here.server["command"], args=here.server["args"], cwd=here.root, env=environment
    )

    async def ask(log: TextIO) -> list[str]:
        with anyio.fail_after(PATIENCE_SECONDS):
            async with stdio_client(server, log) as streams, ClientSession(*streams) as session:
                await session.initialize()
                calls = [types.CallToolRequestParams(name=layout.HOOK_TOOL, arguments=event) for event in events]
                # Not `call_tool`, which complains of a tool that is not listed.
                results = [
                    await session.send_request(types.CallToolRequest(params=call), types.CallToolResult)
                    for call in calls
                ]
        return [getattr(result.content[0], "text", "") for result in results]

    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w+", errors="replace") as log:
        try:
            answers = [json.loads(text or "{}") for text in anyio.run(ask, log)]
        except Exception as error:
            log.seek(0)
            raise ChildProcessError(f"the server failed: {log.read().strip()[-300:] or repr(error)}") from None
    return [text_at(answer, "hookSpecificOutput", "permissionDecisionReason") for answer in answers]
