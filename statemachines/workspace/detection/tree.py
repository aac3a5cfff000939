"""A project's files as set-up sees them: listed once, and read only where a name calls for it."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from statemachines.evidence.formats import Document, document_of, text_of
from statemachines.workspace.project_files import content_of
from statemachines.workspace.source.listing import names_in

Command = tuple[str, ...]

_ASIDE = re.compile(
    r"""(^|/)(
        \.[^/]+ | [^/]*\{\{[^/]* | node_modules | bower_components | site-packages | venv
        | _*([^/]+[-_])?(fixtures?|examples?|samples?|demos?|playgrounds?)_* | (example|template|fixture)[-_][^/]+
        | _*(templates?|scaffolds?|skeletons?|starters?|boilerplates?|test[-_]?(data|cases|projects?|resources))_*
        | _*(vendor|vendored|third[-_]?party|3rd[-_]?party|extern|external|deps|Pods)
        | docs?([-_]src|[-_]?site)? | documentation | website | bench | benches | benchmarks? | fuzz
        | src/(it|test|main)
    )/""",
    re.VERBOSE | re.IGNORECASE,
)
_AMONG_TESTS = re.compile(r"(^|/)_*(tests?|testing|specs?|e2e)_*/.")


class Suite(NamedTuple):
    folder: str
    """From the root, which is the empty string."""
    label: str
    """What tells it from other suites in that folder."""
    command: Command
    has_tests: bool = True
    env: tuple[tuple[str, str], ...] = ()


class Tree:
    """Git lists nothing that is ignored, and a submodule as one name, so neither is looked into."""

    def __init__(self, root: Path) -> None:
        self.root = root
        names = (name.decode(errors="replace") for name in set(names_in(root)))
        self._files = sorted(name for name in names if "\ufffd" not in name)  # settings hold only text
        self._folders: dict[str, list[str]] = {}
        for path in self._files:
            folder, _, name = path.rpartition("/")
            self._folders.setdefault(name, []).append(folder)

    def holding(self, *names: str) -> list[str]:
        """Every folder with a file of one of these names, each before those inside it."""
        found = {(folder, name) for name in names for folder in self._folders.get(name, ())}
        return sorted({folder for folder, name in found if (self.root / folder / name).is_file()})

    def projects(self, *names: str) -> list[str]:
        """Those of `holding` that are the project's own work, and not a fixture, an example or a copy."""
        return [folder for folder in self.holding(*names) if not is_aside(folder) and not _AMONG_TESTS.search(folder)]

    def has(self, folder: str, name: str) -> bool:
        path = posixpath.join(folder, name)
        index = bisect_left(self._files, path)
        return self._files[index : index + 1] == [path]

    def under(self, folder: str) -> list[str]:
        if not folder:
            return self._files
        return self._files[bisect_left(self._files, f"{folder}/") : bisect_left(self._files, f"{folder}0")]

    def owned(self, folder: str, pattern: re.Pattern[str], projects: Iterable[str]) -> Iterator[str]:
        """The files under `folder` that `pattern` finds, but for those of `projects` that lie deeper."""
        deeper = tuple(f"{other}/" for other in projects if other != folder and is_within(other, folder))
        start = len(folder) and len(folder) + 1
        return (path for path in self.under(folder) if pattern.search(path[start:]) and not path.startswith(deeper))

    def text(self, *parts: str) -> str:
        return text_of(content_of(self.root.joinpath(*parts)))

    def document(self, folder: str, name: str) -> Document:
        return document_of(name, content_of(self.root / folder / name)) or {}


def is_aside(folder: str) -> bool:
    return bool(_ASIDE.search(f"{folder}/"))


def is_within(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def lineage(folder: str) -> list[str]:
    """The folder and those around it, up to the root."""
    return [folder, *lineage(posixpath.dirname(folder))] if folder else [""]


def relative(path: str, folder: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{folder}")


def is_listed(folder: str, workspace: str, patterns: Iterable[str]) -> bool:
    """Whether one of a workspace's globs names the folder."""
    path = relative(folder, workspace)
    globs = map(posixpath.normpath, patterns)
    return any(fnmatchcase(path, glob) and ("**" in glob or glob.count("/") == path.count("/")) for glob in globs)
