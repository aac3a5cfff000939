"""Putting into the store the content that it lacks."""

import os
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path

from statemachines.workspace import evidence
from statemachines.workspace.source import credentials
from statemachines.workspace.source.marks import LINK, UNREADABLE, Files, is_content_of
from statemachines.workspace.source.scan import Scan
from statemachines.workspace.source.store import MAX_KEPT_BYTES, Gap, Store, StoreFailed


def keep_scanned(store: Store, top: bytes, files: Scan, named: set[bytes]) -> bool:
    """False if a file was written after it was scanned, so that the content it had then is lost."""
    with suppress(StoreFailed):
        if (generation := store.generation()) != files.generation:
            files.generation, files.unkept = generation, set(files.names)
        unkept = {name: files.mark_at(place) for name in sorted(files.unkept) for place in files.place_of(name)}
        gaps = keep(store, unkept, lambda name: top + name, private=files.untracked - named)
        files.unkept = {name for name, gap in gaps.items() if gap in (Gap.CREDENTIAL, Gap.GONE)}
        return Gap.GONE not in gaps.values()
    return True


def keep(
    store: Store, files: Files, place_of: Callable[[bytes], bytes], private: Container[bytes] = ()
) -> dict[bytes, Gap]:
    """Store `files`, but for the credentials among the `private`. Gives what was left out."""
    gaps = {}

    def contents(lacking: Files) -> Iterator[tuple[bytes, bytes, bytes | Gap]]:
        for name, mark in lacking.items():
            path = place_of(name)
            content = _read_unless_secret(name, path, mark) if name in private else _read(path, mark)
            if isinstance(content, Gap):
                gaps[name] = content
            if content is not Gap.GONE:
                yield name, mark, content

    if files:
        store.add(contents(store.lacking(files)))
    return gaps


def is_credential(path: Path, name: bytes) -> bool:
    """By its name or by how it begins, as for a file that git does not track."""
    with suppress(OSError):
        if file := evidence.open_regular(path):
            with file:
                if credentials.is_private_key(file.read(4096)):
                    return True
    return credentials.is_named_like_one(name)


def _read_unless_secret(name: bytes, path: bytes, mark: bytes) -> bytes | Gap:
    if credentials.is_named_like_one(name):
        return Gap.CREDENTIAL
    content = _read(path, mark)
    return Gap.CREDENTIAL if isinstance(content, bytes) and credentials.is_private_key(content) else content


def _read(path: bytes, mark: bytes) -> bytes | Gap:
    if mark.startswith(UNREADABLE):
        return Gap.UNREADABLE
    content = None
    with suppress(OSError):
        if mark.startswith(LINK):
            content = os.readlink(path)
        elif file := evidence.open_regular(path):
            with file:
                if os.fstat(file.fileno()).st_size > MAX_KEPT_BYTES:
                    return Gap.TOO_LARGE
                content = file.read()
    return content if content is not None and is_content_of(mark, content) else Gap.GONE
