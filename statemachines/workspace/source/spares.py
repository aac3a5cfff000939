"""Ignored files are never stored, since they may be secrets. This holds them in memory, to undo their deletion."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from statemachines.workspace import evidence
from statemachines.workspace.source.byproducts import Kind
from statemachines.workspace.source.ignored import Ignored
from statemachines.workspace.source.names import path_of
from statemachines.workspace.source.restoring import MAX_COPIED_BYTES, make_room

_MAX_BYTES, _MAX_OPEN = 2**26, 100
_TRANSIENT = (b"-journal", b"-wal", b"-shm", b".lock")
"""Their programs remove these on purpose, and would be misled if one came back."""


class Spares:
    """A small file is read. A large one is held open, which keeps its content for as long as this process lives."""

    def __init__(self, checkout: Path, entries: Iterable[Ignored] = ()) -> None:
        self._checkout = checkout
        self._held: dict[str, tuple[BinaryIO, os.stat_result]] = {}
        room, handles = _MAX_BYTES, _MAX_OPEN
        for name in (entry.name for entry in entries if entry.kind is Kind.OTHER):
            with suppress(OSError):
                status = (file := checkout / os.fsdecode(name)).lstat()
                if not stat.S_ISREG(status.st_mode) or name.endswith(_TRANSIENT):
                    continue
                if status.st_size <= min(room, MAX_COPIED_BYTES):
                    self._held[path_of(name)], room = (BytesIO(file.read_bytes()), status), room - status.st_size
                elif handles:
                    self._held[path_of(name)], handles = (file.open("rb"), status), handles - 1

    def put_back(self, paths: Iterable[str]) -> list[str]:
        """Gives those that it had, and whose place was free."""
        restored = []
        for path in filter(self._held.__contains__, paths):
            (content, status), target = self._held[path], self._checkout / path
            with suppress(OSError):
                if make_room(self._checkout, target):
                    with evidence.writing(target) as file:
                        os.chmod(file.name, stat.S_IMODE(status.st_mode))  # first, because it may be a secret
                        shutil.copyfileobj(content, file)
                    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
                    restored.append(path)
        return restored

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1][0].close()
