"""The files of each snapshot, kept so that two snapshots can be compared later.

A snapshot's sorted names are cut into pages, after each name whose checksum says so. An edit, or a file more or
less, then changes one page and leaves the others shared. Pages, and the list of them, are stored under their
hashes, and the list's hash is the snapshot's.
"""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from statemachines.workspace import evidence
from statemachines.workspace.source.marks import MARK_SIZE, Files

_NAMES_PER_PAGE = 128  # on average; part of the hash's definition, so it never changes
_HASH = re.compile("[0-9a-f]{64}")


class Change(NamedTuple):
    """One file's marks in two snapshots. A side is None where there is no such file."""

    name: bytes
    old: bytes | None
    new: bytes | None


class RecordGone(LookupError):
    """The list of a snapshot's files was deleted or damaged."""


class Manifests:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[str, bytes] = {}

    def add(self, names: list[bytes], marks: bytes | bytearray) -> str:
        """The snapshot of the sorted `names`, whose marks follow each other in `marks`."""
        ends = [end for end, crc in enumerate(map(zlib.crc32, names), 1) if not crc % _NAMES_PER_PAGE]
        pages = (
            b"\0".join(names[start:end]) + b"\0\0" + marks[start * MARK_SIZE : end * MARK_SIZE]
            for start, end in pairwise([0, *ends, len(names)])
            if start < end
        )
        return self.put("\n".join(map(self.put, pages)).encode())

    def add_files(self, files: Files) -> str:
        names = sorted(files)
        return self.add(names, b"".join(files[name] for name in names))

    def files(self, snapshot: str) -> Iterator[tuple[bytes, bytes]]:
        """Names and marks, in no order."""
        return self._entries(self._pages(snapshot))

    def changes(self, before: str, after: str) -> list[Change]:
        if before == after:
            return []
        first, second = self._pages(before), self._pages(after)
        old, new = dict(self._entries(first - second)), dict(self._entries(second - first))
        differing = {name for name, _ in old.items() ^ new.items()}
        return [Change(name, old.get(name), new.get(name)) for name in sorted(differing)]

    def put(self, record: bytes) -> str:
        name = sha256(record).hexdigest()
        with suppress(OSError):
            if os.stat(f"{self._folder}/{name}").st_size == len(record):
                return name
        try:
            evidence.write(self._folder / name, record, durable=False)
        except OSError:
            self._unsaved[name] = record
        return name

    def get(self, name: str) -> bytes:
        if _HASH.fullmatch(name):
            with suppress(OSError):
                record = (self._folder / name).read_bytes()
                if sha256(record).hexdigest() == name:
                    return record
                (self._folder / name).unlink()  # damaged: the next snapshot that has this page writes it again
        if name not in self._unsaved:
            raise RecordGone(name)
        return self._unsaved[name]

    def _pages(self, snapshot: str) -> set[str]:
        return set(self.get(snapshot).decode(errors="replace").split())

    def _entries(self, pages: set[str]) -> Iterator[tuple[bytes, bytes]]:
        for page in pages:
            names, _, marks = self.get(page).partition(b"\0\0")
            for place, name in enumerate(names.split(b"\0")):
                yield name, marks[place * MARK_SIZE : (place + 1) * MARK_SIZE]
