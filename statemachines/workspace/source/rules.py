"""The ignore rules of a checkout as a value, so that the rules of an earlier moment can still be asked."""

import marshal
import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from pathspec import GitIgnoreSpec

from statemachines.workspace.repository import Repository, repository_at
from statemachines.workspace.source import git
from statemachines.workspace.source.listing import ignore_patterns, read_ignore_file
from statemachines.workspace.source.names import folders_of

# In pathspec a pattern also matches all that lies beneath its match, and in git it does not. So both patterns and
# paths get a last part that no file has, beneath which nothing lies.
_FOLDER_END, _FILE_END, _ANY_END = "\0d", "\0f", "\0?"


class Rules(NamedTuple):
    """Folders are named from the top of the repository, and all but the top end in a slash."""

    prefix: bytes
    """The checkout's own folder."""
    repositories: dict[bytes, str]
    """For the top of each repository, its core.excludesFile and then its info/exclude."""
    folders: dict[bytes, str]
    """Each folder's .gitignore."""

    @classmethod
    def at(cls, checkout: Path) -> Self:
        """Those that reach the checkout's root. The rules of a folder inside it count once it has been `enter`ed."""
        repository = git.repository_of(checkout)
        top = repository.top if repository else checkout
        rules = cls(_folder_name(top, checkout), {b"": _excludes(repository) if repository else ""}, {})
        for folder in (checkout, *checkout.parents):
            if folder.is_relative_to(top):
                rules.folders[_folder_name(top, folder)] = read_ignore_file(folder / ".gitignore")
        return rules

    @classmethod
    def load(cls, record: bytes) -> Self:
        return cls(*marshal.loads(record))

    def dump(self) -> bytes:
        tables = (dict(sorted(table.items())) for table in (self.repositories, self.folders))
        return marshal.dumps((self.prefix, *tables), 2)  # the last version whose bytes depend on the value alone

    def enter(self, checkout: Path, name: bytes) -> None:
        folder, key = checkout / os.fsdecode(name), self.prefix + name + b"/"
        if text := read_ignore_file(folder / ".gitignore"):
            self.folders[key] = text
        if (repository := repository_at(folder)) and (repository.is_submodule or not self.ignore(name + b"/")):
            self.repositories[key] = _excludes(repository)

    def ignore(self, name: bytes) -> bool:
        """The name of a folder ends in a slash. Nothing can be taken back out of a folder that is ignored."""
        name = self.prefix + name
        parents = [*(folder + b"/" for folder in folders_of(name.rstrip(b"/"))), b""]
        parents = parents[: next(place for place, folder in enumerate(parents, 1) if folder in self.repositories)]
        return any(self._match(step, parents[place:]) for place, step in enumerate([name, *parents[:-1]]))

    def _match(self, name: bytes, parents: list[bytes]) -> bool:
        sources = [(folder, self.folders.get(folder)) for folder in parents]
        for folder, text in (*sources, (parents[-1], self.repositories[parents[-1]])):
            path = os.fsdecode(name[len(folder) :])
            path += _FOLDER_END if path.endswith("/") else f"/{_FILE_END}"
            verdict = _compiled(text).check_file(path).include if text else None
            if verdict is not None:
                return verdict
        return False


def ignored_among(checkout: Path, names: set[bytes]) -> set[bytes]:
    rules, ignored = Rules.at(checkout), set()
    for name in names - {b"."}:
        for folder in reversed([*folders_of(name)]):
            rules.enter(checkout, folder)
        if any(map(rules.ignore, _forms(checkout / os.fsdecode(name), name))):
            ignored.add(name)
    return ignored


def _forms(path: Path, name: bytes) -> list[bytes]:
    """What does not exist yet may become a folder, and with a suffix it may well become a file."""
    if os.path.lexists(path):
        return [name + b"/" if path.is_dir() and not path.is_symlink() else name]
    return [name + b"/", name] if path.suffix else [name + b"/"]


@lru_cache(maxsize=256)
def _compiled(text: str) -> GitIgnoreSpec:
    lines = (line if line.endswith("\\ ") else line.rstrip(" ") for line in text.splitlines())
    return ignore_patterns(_exact(line) for line in lines if line.strip("!/") and not line.startswith("#"))


def _exact(line: str) -> str:
    negation = "!" * line.startswith("!")
    pattern = line.removeprefix("!").removesuffix("/")
    anywhere, something = "**/" * ("/" not in pattern), "/*" * pattern.endswith("**")
    return f"{negation}{anywhere}{pattern}{something}/{_FOLDER_END if line.endswith('/') else _ANY_END}"


def _folder_name(top: Path, folder: Path) -> bytes:
    return b"".join(os.fsencode(part) + b"/" for part in folder.relative_to(top).parts)


def _excludes(repository: Repository) -> str:
    configured = git.ask(repository.top, "config", "--path", "core.excludesFile") if git.is_installed() else None
    default = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", "ignore")
    personal = default if configured is None else repository.top / configured
    return f"{read_ignore_file(personal)}\n{read_ignore_file(repository.common_dir / 'info' / 'exclude')}"
