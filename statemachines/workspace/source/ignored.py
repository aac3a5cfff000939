"""Finding what a checkout holds besides its source, without looking into dependencies or build output."""

import os
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from statemachines.workspace.paths import FOLDER
from statemachines.workspace.repository import repository_at
from statemachines.workspace.source import byproducts
from statemachines.workspace.source.byproducts import Kind
from statemachines.workspace.source.names import folders_of
from statemachines.workspace.source.rules import Rules
from statemachines.workspace.source.scan import Scan

MAX_ENTRIES = 2000
"""An ignored folder with more is known only by this many, those nearest its top."""

_NEVER = {b".git", FOLDER.encode()}


class Ignored(NamedTuple):
    name: bytes
    """That of a folder ends in a slash."""
    kind: Kind
    ignores_itself: bool = False
    """A tool made the folder, and put the rule that ignores it inside."""
    sample: tuple[bytes, ...] = ()
    """Of a folder that has too many entries: the files that were seen, and the folders that were not read."""


class Survey:
    """One walk over a checkout. Whatever is on disk and is not source is ignored, in any repository or none."""

    def __init__(self, checkout: Path, source: Scan, exclude: set[bytes]) -> None:
        self.rules = Rules.at(checkout)
        self._checkout, self._top = checkout, os.fsencode(checkout) + b"/"
        self._source, self._exclude = source, exclude
        self._source_names = set(source.names)
        parents = {name.rpartition(b"/")[0] for name in source.names}
        self._source_folders = parents.union(*map(folders_of, parents))

    def __iter__(self) -> Iterator[Ignored]:
        folders = [(b"", Kind.OTHER)]
        while folders:
            folder, around = folders.pop()
            for name, is_folder in self._entries(folder, self._list(folder)):
                if not is_folder:
                    yield self._file(name, around)
                elif name in self._source_folders:
                    folders.append((name + b"/", self._kind_of_folder(name, around)))
                else:
                    yield from self._ignored_folder(name, around)

    def rules_before(self, edited: Mapping[bytes, str]) -> Rules:
        """After the walk: the rules with these .gitignore files as they were, and none that hides itself in source."""
        prefix, folders = self.rules.prefix, dict(self.rules.folders)
        for folder in (b"", *(name + b"/" for name in self._source_folders if name)):
            if folder + b".gitignore" not in self._source_names:
                folders.pop(prefix + folder, None)
        folders |= {prefix + name.removesuffix(b".gitignore"): text for name, text in edited.items()}
        return self.rules._replace(folders=folders)

    def _ignored_folder(self, root: bytes, around: Kind) -> list[Ignored]:
        found, folders, room = [], deque([(root, around)]), MAX_ENTRIES
        root_kind = self._kind_of_folder(root, around)
        while folders and room >= 0:
            folder, around = folders.popleft()
            kind, path = self._kind_of_folder(folder, around), self._top + folder
            if (repository := repository_at(Path(os.fsdecode(path)))) and repository.is_linked_worktree:
                continue
            by_tool = byproducts.is_environment(path) or byproducts.is_tagged_cache(path)
            ignores_itself = by_tool and os.path.isfile(path + b"/.gitignore")
            if kind is not Kind.OTHER and (ignores_itself or self.rules.ignore(folder + b"/")):
                found.append(Ignored(folder + b"/", kind, ignores_itself))
                continue
            entries = self._list(folder + b"/", room + 1)
            room -= len(entries)
            for name, is_folder in self._entries(folder + b"/", entries):
                if is_folder:
                    folders.append((name, kind))
                else:
                    found.append(self._file(name, kind))
        if room >= 0:
            return found
        seen = [entry.name for entry in found if entry.kind is Kind.OTHER]
        return [Ignored(root + b"/", root_kind, sample=(*seen, folder, *(name for name, _ in folders)))]

    def _list(self, folder: bytes, limit: int | None = None) -> dict[bytes, "os.DirEntry[bytes]"]:
        with suppress(OSError), os.scandir(self._top + folder) as entries:
            return {entry.name: entry for entry in islice(entries, limit)}
        return {}

    def _entries(self, folder: bytes, entries: dict[bytes, "os.DirEntry[bytes]"]) -> Iterator[tuple[bytes, bool]]:
        """The names that are not source files, and whether each is a folder."""
        if folder and (b".gitignore" in entries or b".git" in entries):
            self.rules.enter(self._checkout, folder[:-1])
        for base_name, entry in entries.items():
            if (name := folder + base_name) in self._source_names or name in self._exclude:
                continue
            if base_name not in _NEVER and not byproducts.is_tool_cache(base_name):
                yield name, entry.is_dir(follow_symlinks=False)

    def _file(self, name: bytes, around: Kind) -> Ignored:
        if around is not Kind.OTHER:
            return Ignored(name, around)
        kind = byproducts.kind_of_file(os.path.basename(name))
        if kind is Kind.OTHER and byproducts.is_binary(self._top + name):
            return Ignored(name, Kind.GENERATED)
        is_linked_folder = kind is Kind.OTHER and os.path.isdir(self._top + name)
        return Ignored(name, self._kind_of_folder(name, around) if is_linked_folder else kind)

    def _kind_of_folder(self, name: bytes, around: Kind) -> Kind:
        parent, _, base_name = name.rpartition(b"/")
        if around is not Kind.OTHER:
            return around
        if (kind := byproducts.kind_of_folder(base_name)) is not Kind.OTHER:
            return kind
        if not all(os.path.basename(file).startswith((b".", b"README")) for file in self._source_in(name)):
            return Kind.OTHER
        if byproducts.is_environment(self._top + name):
            return Kind.DEPENDENCIES
        if byproducts.is_tagged_cache(self._top + name):
            return Kind.OUTPUT
        if (kind := byproducts.likely_kind_of_folder(base_name)) is not Kind.OTHER and parent:
            beside = [file for file in self._source_in(parent) if b"/" not in file]
            return Kind.OTHER if byproducts.is_package(beside) else kind
        return kind

    def _source_in(self, folder: bytes) -> Iterator[bytes]:
        return (self._source.names[place][len(folder) + 1 :] for place in self._source.beneath(folder))
