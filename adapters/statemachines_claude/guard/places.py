"""Where a tool use would write, and which places no agent may write to."""

import os
from pathlib import Path
from typing import NamedTuple

from statemachines.adapter.workspace import FOLDER, JOURNAL_SUFFIXES, Workspace
from statemachines_claude import layout

_SETTINGS = (layout.LOCAL_SETTINGS, layout.SHARED_SETTINGS, layout.SERVERS)
_CONFIGURATION = tuple(f"/{name}".lower() for name in (*_SETTINGS, layout.RECEIPT, layout.SKILL))


class Target(NamedTuple):
    typed: str
    path: Path
    """With links resolved."""
    protected_as: str | None
    evidence: str | None
    """Its path under `evidence/`, if it lies there."""

    def __str__(self) -> str:
        return self.typed if self.typed == str(self.path) else f"{self.typed}, which leads to {self.path},"


class Places:
    """A file is ours by its name, in any worktree and any letter case, or by where our links lead."""

    def __init__(self, workspace: Workspace) -> None:
        self._settings = [str(workspace.root / name) for name in _SETTINGS]
        self._settings.append(str(layout.client_home() / "settings.json"))  # a hook there could answer a prompt
        self._store = _real(workspace.store)
        self._folders = [workspace.folder / "evidence", workspace.folder, workspace.state_dir]

    def target(self, typed: str) -> Target:
        real = _real(typed)
        folders = tuple(f"{_real(folder)}/" for folder in self._folders)
        own_evidence = real.removeprefix(folders[0])
        evidence = own_evidence if own_evidence != real else real.partition(f"/{FOLDER}/evidence/")[2] or None
        return Target(typed, Path(real), self._protected_as(typed, real.lower(), folders), evidence)

    def _protected_as(self, typed: str, real: str, folders: tuple[str, ...]) -> str | None:
        names = (real, os.path.normpath(typed).replace(os.sep, "/").lower())
        is_named = any(name.endswith(_CONFIGURATION) or "/.claude/agents/nccgs-" in name for name in names)
        if is_named or any(real == _real(file).lower() for file in self._settings):
            return "part of the guard's own configuration"
        if real.removeprefix(self._store.lower()) in JOURNAL_SUFFIXES:
            return "part of the journal"
        if f"/{FOLDER}/" in f"{real}/" or f"{real}/".startswith(tuple(map(str.lower, folders))):
            return "kept by statemachines"
        return None


def is_clients_note(path: Path, transcript_path: str) -> bool:
    """Claude Code has the session write its plans and memories with the ordinary edit tools."""
    project = Path(_real(transcript_path)).parent
    is_usual = bool(transcript_path) and project.parent.name == "projects"
    return is_usual and any(map(path.is_relative_to, (project / "memory", project.parents[1] / "plans")))


def _real(path: str | Path) -> str:
    return os.path.realpath(path).replace(os.sep, "/")
