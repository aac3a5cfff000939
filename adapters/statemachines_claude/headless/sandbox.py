"""The sandbox that Claude Code gives its commands. It has no way in from outside, so we call the same system tool."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache

from statemachines import Reason
from statemachines.adapter.agents import Enter, Rights

_PROTECTED = (".git", ".claude", ".mcp.json")
"""What lies there is run later, outside any sandbox."""


def find() -> Enter | Reason:
    """This machine has a sandbox for the checks of a confined worker's code."""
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
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {"allowWrite": [f"/{folder}" for folder in rights.writable]},
        **({"network": {"allowedDomains": ["*"], "allowLocalBinding": True}} if rights.network else {}),
    }


@cache
def _works(program: str) -> bool:
    return subprocess.run([*_bubblewrap(program, Rights()), "true"], capture_output=True).returncode == 0


def _bubblewrap(program: str, rights: Rights) -> Sequence[str]:
    words = [os.path.abspath(program), "--die-with-parent", "--new-session", "--unshare-pid", "--cap-drop", "ALL"]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *(["--unshare-net"] * (not rights.network))]
    for folder in rights.writable:
        words += ["--bind-try", str(folder), str(folder)]
        words += (word for name in _PROTECTED for word in ("--ro-bind-try", str(folder / name), str(folder / name)))
    return [*words, "--"]


def _seatbelt(rights: Rights) -> Sequence[str]:
    def under(*paths: object) -> str:
        return " ".join(f"(subpath {json.dumps(str(path), ensure_ascii=False)})" for path in paths)

    protected = [folder / name for folder in rights.writable for name in _PROTECTED]
    profile = ["(version 1)", "(allow default)", "(deny file-write*)"]
    profile += [f"(allow file-write* {under('/dev', *rights.writable)})", f"(deny file-write* {under(*protected)})"]
    return ["/usr/bin/sandbox-exec", "-p", " ".join([*profile, *(["(deny network*)"] * (not rights.network))])]
