"""The other checkouts of a project, and the path here that stands for a path there."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from statemachines.workspace.paths import FOLDER, real
from statemachines.workspace.project_files import MANIFESTS, declared_names, entries, read_text, upwards
from statemachines.workspace.repository import repository_around

_COMMON_NAMES = {"test", "tests", "conftest", "setup", "docs", "scripts", "examples", "__init__", "noxfile"}


class Checkouts:
    def __init__(self, here: Path, original: Path | None = None) -> None:
        self.here = real(here)
        sources = [real(original)] if original else []
        mains = [repo.in_main_worktree(each) for each in (self.here, *sources) if (repo := repository_around(each))]
        self.lenders = [root for root in dict.fromkeys([*sources, *mains]) if root != self.here]
        """The checkouts that this one was made from, whose virtualenvs it may use."""
        linked = [root for each in (self.here, *sources) for root in _linked_worktrees(each)]
        self.others = [root for root in dict.fromkeys([*self.lenders, *linked]) if root != self.here]
        self._project_names = cache(_project_names)

    def notice(self, paths: Iterable[Path]) -> None:
        """Count a copy of this project among the others if one of `paths` lies in it. Git knows nothing of copies."""
        for path in dict.fromkeys(map(real, paths)):
            if self._owner(path) is None:
                roots = [
                    each for each in upwards(path) if os.path.lexists(each / FOLDER) or os.path.lexists(each / ".git")
                ]
                self.others += [root for root in roots if self._is_copy(root, path)][:1]

    def twin(self, path: str | Path) -> Path | None:
        """None for a path that lies in no other checkout."""
        target = real(path)
        owner = self._owner(target)
        return None if owner in (None, self.here) else self.here / target.relative_to(owner or "")

    def holds(self, path: str | Path) -> bool:
        return self._owner(real(path)) == self.here

    def _owner(self, path: Path) -> Path | None:
        """The innermost, since one worktree may lie in another."""
        return next((each for each in upwards(path) if each == self.here or each in self.others), None)

    def _is_copy(self, root: Path, path: Path) -> bool:
        for folder in upwards(path, root):
            if names := self._project_names(folder):
                return bool(names & self._project_names(self.here / folder.relative_to(root)))
        return os.path.isdir(root / FOLDER) and bool(_modules(path) & _modules(self.here / path.relative_to(root)))


def _linked_worktrees(checkout: Path) -> list[Path]:
    if (repository := repository_around(checkout)) is None:
        return []
    pointers = ((each, read_text(each / "gitdir").strip()) for each in entries(repository.common_dir / "worktrees"))
    return [real(each / text).parent / checkout.relative_to(repository.top) for each, text in pointers if text]


def _project_names(folder: Path) -> set[str]:
    return {name for file in MANIFESTS for name in declared_names(folder / file)}


def _modules(folder: Path) -> set[str]:
    found = (each for each in entries(folder) if each.suffix == ".py" or os.path.isfile(each / "__init__.py"))
    return {each.stem for each in found} - _COMMON_NAMES
