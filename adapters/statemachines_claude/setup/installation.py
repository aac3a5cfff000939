"""What is installed in a project and in its worktrees."""

import os
import shlex
from pathlib import Path

from statemachines import Reason
from statemachines.adapter import Command
from statemachines.adapter.workspace import repository_around
from statemachines_claude import layout
from statemachines_claude.calls import SERVER
from statemachines_claude.events import PRE_TOOL_USE, at
from statemachines_claude.setup import entries
from statemachines_claude.setup.entries import Transport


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
        self.reinstall = install_command(self.transport if self.transport is Transport.COMMAND else None)


def install_command(transport: Transport | None) -> Command:
    return Command.of("claude", "install", *(("--transport", transport) if transport else ()), by="person")


def worktrees(root: Path) -> list[Path]:
    """The project's folder in each linked worktree."""
    if (repository := repository_around(root)) is None:
        return []
    pointers = repository.common_dir.glob("worktrees/*/gitdir")
    tops = (Path(os.path.realpath(file.parent / os.fsdecode(file.read_bytes().strip()))).parent for file in pointers)
    return sorted(folder for top in tops if (folder := top / root.relative_to(repository.top)).is_dir())


def worktree_is_guarded(folder: Path, transport: Transport) -> Reason | None:
    """The guard is installed in every worktree, since git does not copy untracked files to a new one."""
    if any(Installation(place).guard for place in (folder, *folder.parents) if (place / layout.SKILL).exists()):
        return None  # one that lies inside another finds that one's files, as any subfolder does
    fact = f"the worktree {folder} has no guard of its own"
    if transport is Transport.MCP:
        fact += "; Claude Code lends it the main worktree's hooks without their server, which blocks every edit"
    install = Command.of("claude", "install", "--transport", transport)
    return Reason.mended_by("worktree-unguarded", fact, f"cd {shlex.quote(str(folder))} &&", install)
