"""The folders in which a command may run. They decide what a wildcard matches, and whose settings git obeys."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from statemachines.adapter.workspace import FOLDER, repository_around

MAX_FOLDERS = 16


class Folders(NamedTuple):
    """Each folder that the shell could be in by now, since any `cd` may have failed or been left out."""

    paths: frozenset[str]
    project: Path

    def after(self, target: str) -> "Folders | None":
        """None if a `cd` could lead out of the project."""
        typed = {os.path.join(path, name) for path in self.paths for name in (target, os.path.expanduser(target))}
        # The shell takes `..` back along the path as it was typed, and git along the real one.
        reached = {way(path) for path in typed for way in (os.path.normpath, os.path.realpath)}
        new = set(filter(os.path.isdir, reached - self.paths))
        is_judged = len(self.paths) < MAX_FOLDERS and all(_is_the_projects(path, self.project) for path in new)
        return self._replace(paths=self.paths | new) if is_judged else None

    def hold_an_option(self) -> bool:
        """Whether a word that begins with a wildcard could expand to one."""
        with suppress(OSError):
            return any(name.startswith("-") for path in self.paths for name in os.listdir(path))
        return True


def _is_the_projects(path: str, project: Path) -> bool:
    """Git runs programs that a repository's settings name, so it must find none but ours, or a submodule of it."""
    folder, project = Path(path).resolve(), project.resolve()
    may_be_bare = any(os.path.lexists(each / "HEAD") for each in (folder, *folder.parents))
    if may_be_bare or f"/{FOLDER}/evidence/" in f"{folder.as_posix().lower()}/":  # where agents without a shell write
        return False
    found, ours = repository_around(folder), repository_around(project)
    if found and ours:
        return found.common_dir.is_relative_to(ours.common_dir)
    return found is None and folder.is_relative_to(project)
