"""Rights as a Codex permission profile, which confines a thread and a check alike."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from typing import Any

import tomlkit

from statemachines import Reason
from statemachines.adapter.agents import Enter, Rights
from statemachines_codex import SERVER_NAME, TESTED_VERSION

PROFILE = SERVER_NAME


def missing() -> Reason:
    """Codex is installed."""
    return Reason("agent-missing", "Codex is not installed", f"npm install -g @openai/codex@{TESTED_VERSION}")


def profile(rights: Rights) -> dict[str, Any]:
    access = dict.fromkeys(map(str, rights.writable), "write") | dict.fromkeys(map(str, rights.protected), "read")
    return {"extends": ":read-only", "filesystem": access, "network": {"enabled": rights.network}}


def override(rights: Rights, name: str = PROFILE) -> str:
    """The value of the option `-c` that defines the profile."""
    table = tomlkit.inline_table()
    table.update(profile(rights))
    return f"permissions.{name}={table.as_string()}"


def fault() -> Reason | None:
    """Codex's sandbox can start on this computer, since otherwise every check would seem to fail."""
    if isinstance(enter := find(), Reason):
        return enter
    tried = subprocess.run([*enter(Rights()), "true"], input=b"", capture_output=True, cwd="/")
    if tried.returncode == 0:
        return None
    said = tried.stderr.decode(errors="replace").strip()[-300:]
    return Reason("sandbox-missing", f"Codex's sandbox cannot start: {said}", "make `codex sandbox -- true` work")


def find(program: str = "codex") -> Enter | Reason:
    if (found := shutil.which(program)) is None:
        return missing()

    def enter(rights: Rights) -> Sequence[str]:
        variables = (
            "shell_environment_policy={inherit='all',exclude=[],include_only=[]}"  # a check's reporters need theirs
        )
        return [os.path.abspath(found), "sandbox", "-c", override(rights), "-c", variables, "-P", PROFILE, "--"]

    return enter
