"""A file as a tree or an index holds it, and the merging of two edits to one."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeVar

from statemachines.workspace.shipping.history import AS_STORED, objects
from statemachines.workspace.source import git
from statemachines.workspace.source.commits import OWN_INDEX

T = TypeVar("T")

PLAIN, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"


class Entry(NamedTuple):
    mode: str
    object: str


Entries = Mapping[bytes, Entry | None]
"""By name, from the repository's top. None where there is no such file."""


class Conflict(Exception):
    pass


def entry(mode: bytes, object: bytes) -> Entry | None:
    return Entry(mode.decode(), object.decode()) if int(mode) else None


def entries_in(top: Path, tree: str) -> dict[bytes, Entry]:
    listed = (record.split(b"\t", 1) for record in git.records(top, AS_STORED, "ls-tree", "-rz", tree))
    return {name: Entry(*details.decode().split()[::2]) for details, name in listed}


def store(top: Path, content: bytes, name: bytes | None = None) -> str:
    """With a name, through the filters that git has for it."""
    form = b"--path=" + name if name else b"--no-filters"
    return git.run(top, "hash-object", "-w", "--stdin", form, feed=content).decode().strip()


def merged(top: Path, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry | None:
    """Both edits of `base`. Raises `Conflict` where git would."""
    if base is None or ours is None or theirs is None or {base.mode, ours.mode, theirs.mode} - {PLAIN, EXECUTABLE}:
        return _whichever_changed(base, ours, theirs)
    mode = _whichever_changed(base.mode, ours.mode, theirs.mode)
    if len({base.object, ours.object, theirs.object}) < 3:
        return Entry(mode, _whichever_changed(base.object, ours.object, theirs.object))
    with TemporaryDirectory() as scratch:
        files = [Path(scratch, side) for side in ("ours", "base", "theirs")]
        for file, content in zip(files, objects(top, [ours.object, base.object, theirs.object]), strict=True):
            file.write_bytes(content)
        if git.ask(top, "merge-file", *map(str, files)) is None:
            raise Conflict
        return Entry(mode, store(top, files[0].read_bytes()))


def _whichever_changed(base: T, ours: T, theirs: T) -> T:
    if len({base, ours, theirs}) == 3:
        raise Conflict
    return theirs if ours == base else ours


def index_info(entries: Entries, any_object: str) -> bytes:
    """What `update-index -z --index-info` reads. Removals come first, since a folder may give way to a file."""
    removal = Entry("0", "0" * len(any_object))
    rows = sorted((found or removal, name) for name, found in entries.items())
    return b"".join(" ".join(found).encode() + b"\t" + name + b"\0" for found, name in rows)


class OwnIndex(NamedTuple):
    """An index of our own, so that the user's is left alone."""

    top: Path
    file: Path

    def run(self, *arguments: str, feed: bytes = b"") -> bytes:
        return git.run(self.top, AS_STORED, *OWN_INDEX, *arguments, feed=feed, GIT_INDEX_FILE=os.fspath(self.file))

    def tree(self) -> str:
        return self.run("write-tree").decode().strip()


@contextmanager
def own_index(top: Path) -> Iterator[OwnIndex]:
    with TemporaryDirectory(prefix="statemachines-") as scratch:
        yield OwnIndex(top, Path(scratch, "index"))
