"""Checks that the guard will act. Claude Code says nothing when a hook is skipped, so we run the installed one."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from statemachines import InvalidInput, Project, Reason
from statemachines.adapter import Blank, Command
from statemachines.adapter.workspace import FOLDER, Workspace
from statemachines_claude import layout
from statemachines_claude.calls import SERVER
from statemachines_claude.events import PRE_TOOL_USE, at, text_at
from statemachines_claude.setup import client, entries, texts
from statemachines_claude.setup.entries import FOREGROUND, Json, Transport
from statemachines_claude.setup.installation import Installation, install_command, worktree_is_guarded, worktrees

PATIENCE_SECONDS = 60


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
        unusable = unusable or list(hook_answers(here))
        return list(dict.fromkeys(filter(None, [*(unusable or checks_can_start(workspace)), *found])))
    except InvalidInput as malformed:
        return list(malformed.reasons)


def is_complete(here: Installation) -> Iterator[Reason]:
    """The hooks, the server entry, the roles and the skill are all installed."""
    if not here.hooks:
        yield Reason.mended_by("not-installed", f"{here.root} has none of our hooks", here.reinstall)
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
    if here.transport is Transport.MCP and not entries.runs_us(here.server, entries.SERVE):
        missing.append(f"our server in {layout.SERVERS}")
    if missing:
        yield Reason.mended_by("not-installed", f"missing: {', '.join(missing)}", here.reinstall)


def programs_exist(here: Installation) -> Iterator[Reason]:
    """The Python interpreter that the installed hooks run is still at the same path."""
    named = {text_at(entry, "command") for entry in (here.server, *(handler for _, handler in here.hooks))}
    for program in sorted(named - {""}):
        if not shutil.which(program):
            yield Reason.mended_by("interpreter-moved", f"the hooks run {program}, which is not there", here.reinstall)


def checks_can_start(workspace: Workspace) -> Iterator[Reason]:
    """The program of each required check is installed."""
    with Project(workspace) as project:
        checks = project.checks.list()
    for check in checks:
        if check.required and check.missing_program:
            fact = f"the check {check.name} runs {check.missing_program}, which is not there, so no task could start"
            change = Command.of("checks", "add", check.name, "--", Blank("COMMAND"), by="person")
            yield Reason.mended_by("check-unusable", fact, "install it, or", change)


def server_is_enabled(here: Installation) -> Iterator[Reason]:
    """Claude Code may start the server that answers the hooks."""
    path, declined = client.setting(here.root, "disabledMcpjsonServers")
    if here.transport is Transport.MCP and isinstance(declined, list) and SERVER in declined:
        fact = f"{path} declines the {SERVER} server, so every edit is blocked"
        ways = ("take it out of disabledMcpjsonServers, or", install_command(Transport.COMMAND))
        yield Reason.mended_by("hooks-disabled", fact, *ways)


def workers_stay_in_front(here: Installation) -> Iterator[Reason]:
    """Workers run in the foreground, where Claude Code reports how they ended."""
    path, value = client.setting(here.root, "env", FOREGROUND)
    if str(value).lower() not in ("1", "true"):
        fix = f"set it to 1 in {path}" if path else here.reinstall
        yield Reason.mended_by("workers-in-background", f"{FOREGROUND} is not 1, so workers go to the background", fix)
    for name in texts.PATHS:
        if (file := here.root / name).is_file() and re.search(rb"^background:\s*true", file.read_bytes(), re.M):
            yield Reason("workers-in-background", f"{name} sets background: true", "remove that line")


def hook_answers(here: Installation) -> Iterator[Reason]:
    """When it is tested, the installed hook denies an edit of the project's settings and allows an ordinary edit."""
    edits = [_edit(here.root, path) for path in (f"{FOLDER}/project.json", "any-source-file")]
    try:
        protected, ordinary = (
            _ask_server(here, edits) if here.transport is Transport.MCP else [_ask_command(here, e) for e in edits]
        )
    except (OSError, ImportError, subprocess.TimeoutExpired) as error:
        yield Reason.mended_by("hook-failed", f"the hook gave no answer: {error}", here.reinstall)
        return
    if ordinary:
        yield Reason("hook-failed", f"the hook denies every edit:\n{ordinary.strip()}", "do as it says")
    elif "protected-path" not in protected:
        yield Reason.mended_by("hook-failed", f"the hook lets an agent edit {FOLDER}/project.json", here.reinstall)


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
    from statemachines_claude.setup.probe import ask  # it needs the mcp extra

    answers = ask(here.server, here.root, _environment(here), events, PATIENCE_SECONDS)
    return [text_at(answer, "hookSpecificOutput", "permissionDecisionReason") for answer in answers]
