"""A project on disk: where its files lie, how paths compare, and how an installer replaces a file."""

import os
import stat
from pathlib import Path

from statemachines.evidence.scope import covers
from statemachines.journal.files import JOURNAL_SUFFIXES
from statemachines.workspace import evidence
from statemachines.workspace.evidence import sha256_of
from statemachines.workspace.paths import FOLDER, checkout_id, ignores_case, inside
from statemachines.workspace.repository import repository_around
from statemachines.workspace.root import Workspace
from statemachines.workspace.settings import PROJECT

# fmt: off
__all__ = [
    "FOLDER", "JOURNAL_SUFFIXES", "PROJECT", "Workspace", "checkout_id", "covers", "ignores_case", "inside",
    "replace_file", "repository_around", "sha256_of",
]
# fmt: on


def replace_file(path: Path, content: bytes, *, new_mode: int | None = None) -> None:
    """Write a file of the user's in one step. It keeps its permissions, and a link to it stays a link."""
    target = Path(os.path.realpath(path))
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else new_mode
    for leftover in target.parent.glob(f".{'[0-9a-f]' * 16}.draft"):  # of an installer that was killed
        leftover.unlink(missing_ok=True)
    with evidence.writing(target) as file:
        if mode is not None:
            os.chmod(file.name, mode)  # first, because settings may hold secrets
        file.write(content)
