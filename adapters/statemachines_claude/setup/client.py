"""What the installed Claude Code will make of our entries."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from statemachines import InvalidInput, Reason
from statemachines.adapter import documents
from statemachines_claude import layout
from statemachines_claude.events import PRE_TOOL_USE, at, text_at
from statemachines_claude.setup import entries

OLDEST = "2.1.295"
"""The first release that can make a failed hook block."""

_NEEDS = {"command": "command", "http": "url", "mcp_tool": "tool", "prompt": "prompt", "agent": "prompt"}


def version() -> str | None:
    """None if the client is not on PATH, as when it runs only inside an editor."""
    if program := shutil.which("claude"):
        with suppress(OSError, subprocess.TimeoutExpired):
            said = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
            if found := re.search(rb"\d+\.\d+\.\d+", said.stdout):
                return found[0].decode()
    return None


def is_recent(found: str | None) -> Reason | None:
    """Claude Code is recent enough to support every setting that `claude install` writes."""
    if found and [*map(int, found.split("."))] < [*map(int, OLDEST.split("."))]:
        fact = f"Claude Code {found} is older than {OLDEST}, and an entry that it does not know disables all hooks"
        return Reason("client-too-old", fact, "claude update")
    return None


def setting(root: Path, *keys: str) -> tuple[Path | None, object]:
    """The value that applies in this project, and the file that gives it."""
    personal = layout.client_home() / "settings.json"
    for path in (root / layout.LOCAL_SETTINGS, root / layout.SHARED_SETTINGS, personal):
        with suppress(InvalidInput, OSError):  # the client skips such a file too
            if (value := at(entries.load(path), *keys)) is not None:
                return path, value
    return None, None


def settings_allow_hooks(root: Path) -> Iterator[Reason]:
    """No Claude Code setting turns the hooks off, and no settings file is invalid."""
    path, disabled = setting(root, "disableAllHooks")
    if disabled:
        yield Reason("hooks-disabled", f"{path} sets disableAllHooks", "remove that setting")
    for name in (layout.LOCAL_SETTINGS, layout.SHARED_SETTINGS):
        for fault in _faults(entries.load(root / name)):
            fact = f"{name}: {fault}, so Claude Code ignores every hook in that file"
            yield Reason("hooks-disabled", fact, "correct or remove it")


def accepts_settings(root: Path) -> Iterator[Reason]:
    """Claude Code itself accepts each settings file that holds the hooks."""
    said = ""
    if program := shutil.which("claude"):
        quiet = {**os.environ, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run([program, "doctor"], cwd=root, env=quiet, input=b"", capture_output=True, timeout=30)
            said = done.stdout.decode(errors="replace")
    names = (layout.LOCAL_SETTINGS, layout.SHARED_SETTINGS)
    ours = [str(root / name) for name in names if entries.our_hooks(entries.load(root / name))]
    for line in said.partition("Invalid settings")[2].splitlines():
        if any(file in line for file in ours):
            fact = f"Claude Code may ignore every hook in a file that it finds invalid: {line.strip('- ')}"
            yield Reason("hooks-disabled", fact, "correct or remove that setting")


def _faults(settings: entries.Json) -> Iterator[str]:
    for key in ("ask", "deny"):  # `load` refuses such an `allow`, which we merge into
        if not isinstance(settings.get("permissions", {}).get(key, []), list):
            yield f"permissions.{key} is not a list"
    for event, handler in entries.handlers(settings):
        if event == PRE_TOOL_USE and not _is_valid(handler):
            yield f"the {event} hook {documents.dumps(handler).decode()[:80]} is invalid"


def _is_valid(handler: object) -> bool:
    return (
        text_at(handler, _NEEDS.get(text_at(handler, "type"), "")) != ""
        and type(at(handler, "timeout") or 0) in (int, float)
        and at(handler, "onFailure") in (None, "block", "continue")
    )
