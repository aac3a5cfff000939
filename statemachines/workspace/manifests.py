"""The files of each snapshot, kept so that two snapshots can be compared later.

A snapshot's sorted names are cut into pages, after each name whose checksum says so. An edit, or a file more or
less, then changes one page and leaves the others shared. Pages, and the list of them, are stored under their
hashes, and the list's hash is the snapshot's.
"""

import os
import re
import zlib
from contextlib import suppress
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

from statemachines.workspace import evidence
from statemachines.workspace.scan import MARK_SIZE, Scan

_NAMES_PER_PAGE = 128  # on average; part of the hash's definition, so it never changes
_HASH = re.compile("[0-9a-f]{64}")


class Manifests:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[str, bytes] = {}

    def add(self, files: Scan) -> str:
        ends = [end for end, crc in enumerate(map(zlib.crc32, files.names), 1) if not crc % _NAMES_PER_PAGE]
        pages = [
            b"\0".join(files.names[start:end]) + b"\0\0" + files.marks[start * MARK_SIZE : end * MARK_SIZE]
            for start, end in pairwise([0, *ends, len(files.names)])
            if start < end
        ]
        hashes = [sha256(page).hexdigest() for page in pages]
        contents = "\n".join(hashes).encode()
        snapshot = sha256(contents).hexdigest()
        for name, content in (*zip(hashes, pages, strict=True), (snapshot, contents)):
            self._keep(name, content)
        return snapshot

    def difference(self, one: str, other: str) -> list[bytes] | None:
        """The names that differ, or None if either snapshot's record is gone."""
        try:
            first, second = (set(self._fetch(snapshot).decode().split()) for snapshot in (one, other))
            return sorted({name for name, _ in self._files(first - second) ^ self._files(second - first)})
        except LookupError:
            return None

    def _files(self, pages: set[str]) -> set[tuple[bytes, bytes]]:
        files = set()
        for page in pages:
            names, _, marks = self._fetch(page).partition(b"\0\0")
            files |= {(name, marks[i * MARK_SIZE : (i + 1) * MARK_SIZE]) for i, name in enumerate(names.split(b"\0"))}
        return files

    def _keep(self, name: str, content: bytes) -> None:
        with suppress(OSError):
            if os.stat(f"{self._folder}/{name}").st_size == len(content):
                return
        try:
            evidence.write(self._folder / name, content, durable=False)
        except OSError:
            self._unsaved[name] = content

    def _fetch(self, name: str) -> bytes:
        if _HASH.fullmatch(name):
            with suppress(OSError):
                content = (self._folder / name).read_bytes()
                if sha256(content).hexdigest() == name:
                    return content
                (self._folder / name).unlink()  # damaged: the next snapshot that has this page writes it again
        return self._unsaved[name]
