"""Where git keeps things, read from its files: starting git would cost every command and every hook."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from statemachines.workspace.paths import real


class Repository(NamedTuple):
    top: Path
    git_dir: Path
    common_dir: Path

    @property
    def is_linked_worktree(self) -> bool:
        return self.git_dir != self.common_dir

    @property
    def is_submodule(self) -> bool:
        return not self.is_linked_worktree and "modules" in self.git_dir.parts and self.git_dir.name != ".git"

    def plain_head(self) -> str | None:
        """HEAD's commit, if it stands in a file of its own. Only git knows a branch that is packed, or in a table."""
        with suppress(OSError):
            text = (self.git_dir / "HEAD").read_bytes()
            if text.startswith(b"ref: refs/heads/"):
                text = (self.common_dir / os.fsdecode(text[5:-1])).read_bytes()
            if re.fullmatch(rb"([0-9a-f]{40}|[0-9a-f]{64})\n", text):
                return text[:-1].decode()
        return None

    def in_main_worktree(self, folder: Path) -> Path:
        """The same folder in the main worktree, or `folder` itself if there is none, as with a bare repository."""
        if self.is_linked_worktree and self.common_dir.name == ".git" and folder.is_relative_to(self.top):
            twin = self.common_dir.parent / folder.relative_to(self.top)
            return twin if twin.is_dir() else folder
        return folder


def repository_at(folder: Path) -> Repository | None:
    """The repository whose worktree starts exactly at `folder`."""
    git_dir = folder / ".git"
    if os.path.isfile(git_dir):
        git_dir = _follow(git_dir, b"gitdir: ")
    if not os.path.lexists(git_dir / "HEAD"):
        return None
    pointer = git_dir / "commondir"
    return Repository(folder, git_dir, _follow(pointer) if pointer.is_file() else git_dir)


def repository_around(folder: Path) -> Repository | None:
    return next(filter(None, map(repository_at, (folder, *folder.parents))), None)


def _follow(pointer: Path, prefix: bytes = b"") -> Path:
    target = pointer.read_bytes().removeprefix(prefix).rstrip(b"\r\n")
    return real(pointer.parent / os.fsdecode(target))
