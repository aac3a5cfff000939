"""Notices when Python's tests imported the project from somewhere other than the checkout."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import Distribution
from pathlib import Path

from statemachines.workspace.paths import real
from statemachines.workspace.project_files import declared_names
from statemachines.workspace.source import git

_SITE = re.compile(r"(.*/(?:site|dist)-packages)/(.*)")
_NOT_THE_PROJECT = re.compile(r"(^|/)_?(vendor(ed)?|third.?party|extern(al)?|tests?|testdata|fixtures|examples?)/")
_SOURCE_ROOTS = ("src", ".", "lib", "python")


def foreign_import(imported: dict[str, str], checkout: Path) -> str:
    """Names the first such module, if any. `imported` gives each file's module."""
    installed: dict[Path, dict[str, str]] = defaultdict(dict)
    is_twin = cache(lambda root: _same_repository(root, checkout))
    for file, module in sorted(imported.items()):
        if site := _SITE.fullmatch(file):
            installed[Path(site[1])][site[2]] = module
            continue
        path = real(file)
        root = next((folder for folder in path.parents if os.path.exists(folder / ".git")), checkout)
        if root != checkout and is_twin(root) and _git(root, "ls-files", "--", str(path)):
            return f"the tests imported {module} from {path}, which is in another checkout of this repository"
    for name, folder in _projects(checkout) if installed else ():
        for packages, modules in installed.items():
            for file in sorted(_installed_files(name, packages) & modules.keys()):
                if _differs(packages / file, [folder / source / file for source in _SOURCE_ROOTS]):
                    return (
                        f"the tests imported {modules[file]} from {packages / file}, "
                        "an installed copy that differs from this checkout's"
                    )
    return ""


def _same_repository(other: Path, checkout: Path) -> bool:
    first_commits = _git(other, "rev-list", "--max-parents=0", "HEAD")
    return any(
        _git(checkout, "cat-file", "-t", commit)
        for commit in ["".join(_git(other, "rev-parse", "HEAD")), *first_commits]
    )


def _projects(checkout: Path) -> Iterator[tuple[str, Path]]:
    """The name and folder of each distribution that the checkout builds."""
    patterns = [f":(glob)**/{name}" for name in ("pyproject.toml", "setup.cfg", "setup.py")]
    for manifest in _git(checkout, "ls-files", "--", *patterns):
        if not _NOT_THE_PROJECT.search(manifest) and (names := declared_names(checkout / manifest)):
            yield names[0], (checkout / manifest).parent


def _installed_files(name: str, packages: Path) -> set[str]:
    found = Distribution.discover(name=name, path=[str(packages)])
    # Build tools write the version into the copy that they install.
    return {str(file) for each in found for file in each.files or () if file.name not in ("_version.py", "version.py")}


def _differs(installed: Path, sources: list[Path]) -> bool:
    for source in sources:
        with suppress(OSError):
            return installed.suffix == ".py" and source.read_bytes() != installed.read_bytes()
    return False


def _git(folder: Path, *arguments: str) -> list[str]:
    """The lines of output, of which a command that fails has none."""
    return (git.ask(folder, "-c", "core.quotePath=false", *arguments) or "").splitlines()
