"""Where a tool use would write, and which places no agent may write to."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from statemachines.workspace.paths import FOLDER
from statemachines.workspace.root import Workspace
from statemachines_claude import layout
from statemachines_claude.events import Event

EDIT_TOOLS = {"Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path", "Write": "file_path"}

_SETTINGS = (layout.LOCAL_SETTINGS, layout.SHARED_SETTINGS, layout.SERVERS)
_CONFIGURATION = re.compile(
    "|".join(f"/{re.escape(name)}$" for name in (*_SETTINGS, layout.RECEIPT, layout.SKILL))
    + r"|/\.claude/agents/nccgs-[^/]*$",
    re.IGNORECASE,
)


def resolved(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def protected_as(workspace: Workspace, typed: Path) -> str | None:
    """What the file is, if it is one of ours. That goes by its name in any worktree, and by where links lead."""
    target = resolved(typed)
    names = [target.as_posix(), Path(os.path.normpath(typed)).as_posix()]
    if any(map(_CONFIGURATION.search, names)) or target in _linked_settings(workspace):
        return "part of the guard's own configuration"
    store = resolved(workspace.store).as_posix()
    if re.fullmatch(rf"{re.escape(store)}(-\w+)?", names[0], re.IGNORECASE):
        return "part of the journal"
    ours = (resolved(workspace.folder), resolved(workspace.state_dir))
    if f"/{FOLDER}/" in f"{names[0].lower()}/" or any(is_under(target, folder) for folder in ours):
        return "kept by statemachines"
    return None


def is_evidence(target: Path, workspace: Workspace, *folders: str) -> bool:
    """Whether a resolved path lies in `evidence/FOLDER`, in this worktree or another."""
    return any(
        f"/{FOLDER}/evidence/{folder}" in target.as_posix()
        or target.is_relative_to(resolved(workspace.folder) / "evidence" / folder)
        for folder in folders
    )


def is_clients_note(target: Path, event: Event) -> bool:
    """Claude Code has the session write its plans and memories with the ordinary edit tools."""
    project = resolved(event.transcript_path).parent
    is_usual = bool(event.transcript_path) and project.parent.name == "projects"
    return is_usual and any(map(target.is_relative_to, (project / "memory", project.parents[1] / "plans")))


def is_under(path: Path, folder: Path) -> bool:
    """In any letter case, which errs towards protecting."""
    return f"{path.as_posix().lower()}/".startswith(f"{folder.as_posix().lower()}/")


def _linked_settings(workspace: Workspace) -> Iterator[Path]:
    return (resolved(workspace.root / name) for name in _SETTINGS)
