"""The snapshots that running programs were just given, and may be about to write into the journal."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from statemachines.workspace.paths import host_name

LEASE_SECONDS = 600


class Leases:
    """Each is an empty file, named for the snapshot and for who holds it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def grant(self, snapshot: str) -> str:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / f"{snapshot} {os.getpid()} {threading.get_ident()} {host_name()}").touch()
            self._drop_expired()
        return snapshot

    def held_by_others(self, is_running: Callable[[int], bool]) -> Iterator[str]:
        self._drop_expired()
        for lease in self._folder.glob("* * * *"):
            snapshot, process, thread, host = lease.name.split(" ", 3)
            is_mine = (int(process), int(thread)) == (os.getpid(), threading.get_ident())
            if host != host_name() or (not is_mine and is_running(int(process))):
                yield snapshot

    def _drop_expired(self) -> None:
        with suppress(FileNotFoundError), os.scandir(self._folder) as leases:
            for lease in leases:
                if lease.stat().st_mtime < time.time() - LEASE_SECONDS:
                    os.unlink(lease)
