"""The sandbox that Claude Code gives its commands. It has no way in from outside, so we call the same system tool."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from statemachines import Reason
from statemachines.adapter.agents import Enter, Rights
from statemachines_claude.events import at

_OWN_FILES = (".claude", ".mcp.json")
"""What lies there is run later, outside any sandbox."""


def find() -> Enter | Reason:
    """This computer has a sandbox in which to run the checks on code that a sandboxed worker wrote."""
    if sys.platform == "darwin":
        return _seatbelt
    if (program := shutil.which("bwrap")) and _works(program):
        return lambda rights: _bubblewrap(program, rights)
    why = "bubblewrap cannot start here" if program else "bubblewrap is not installed"
    fix = "apt install bubblewrap socat, and allow user namespaces; or install Codex, whose sandbox also serves"
    return Reason("sandbox-missing", f"the checks of Claude Code's work need a sandbox, and {why}", fix)


def can_confine_commands() -> bool:
    return not isinstance(find(), Reason) and (sys.platform == "darwin" or shutil.which("socat") is not None)


def settings(rights: Rights) -> dict[str, object]:
    # Here nothing can be allowed within what is denied, so a folder that holds a writable one is denied by its parts.
    parts = (part for path in rights.protected for part in _all_but(path, rights.writable))
    denied = [f"/{part}" for part in parts]
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {"allowWrite": [f"/{folder}" for folder in rights.writable], "denyWrite": denied},
        **({"network": {"allowedDomains": ["*"], "allowLocalBinding": True}} if rights.network else {}),
    }


def holds_every_command(effective: object) -> bool:
    """Whether the sandbox is on, with no way out, once the user's and their organisation's settings join ours."""
    is_on = at(effective, "sandbox", "enabled") and at(effective, "sandbox", "failIfUnavailable")
    is_strict = at(effective, "sandbox", "allowUnsandboxedCommands") is False
    return bool(is_on) and is_strict and not at(effective, "sandbox", "excludedCommands")


def _all_but(path: Path, writable: Sequence[Path]) -> list[Path]:
    holds_one = any(folder.parent == path for folder in writable)
    return [part for part in path.iterdir() if part not in writable] if holds_one else [path]


@cache
def _works(program: str) -> bool:
    return subprocess.run([*_bubblewrap(program, Rights()), "true"], capture_output=True).returncode == 0


def _bubblewrap(program: str, rights: Rights) -> Sequence[str]:
    words = [os.path.abspath(program), "--die-with-parent", "--new-session", "--unshare-pid", "--cap-drop", "ALL"]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    if not rights.network:  # /run has the sockets of local services, such as Docker, and on NixOS the programs
        words += ["--unshare-net", "--tmpfs", "/run", "--ro-bind-try", "/run/current-system", "/run/current-system"]
    for path, is_writable in _layers(rights):
        words += ["--bind-try" if is_writable else "--ro-bind-try", path, path]
    return [*words, "--"]


def _seatbelt(rights: Rights) -> Sequence[str]:
    rules = ["(version 1)", "(allow default)", "(deny file-write*)", '(allow file-write* (subpath "/dev"))']
    for path, is_writable in _layers(rights):
        rules += [
            f"({'allow' if is_writable else 'deny'} file-write* (subpath {json.dumps(path, ensure_ascii=False)}))"
        ]
    return ["/usr/bin/sandbox-exec", "-p", " ".join([*rules, *(["(deny network*)"] * (not rights.network))])]


def _layers(rights: Rights) -> list[tuple[str, bool]]:
    """Each path and whether it can be written, after any that it lies in and so overrules."""
    protected = [*rights.protected, *(folder / name for folder in rights.writable for name in _OWN_FILES)]
    return sorted([*((str(path), True) for path in rights.writable), *((str(path), False) for path in protected)])
