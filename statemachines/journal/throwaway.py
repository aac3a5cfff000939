"""A journal that is gone once it is closed."""

import os
import weakref
from shutil import rmtree
from tempfile import mkdtemp

from statemachines.journal.sqlite import SqliteStore


class ThrowAwayStore(SqliteStore):
    """Stands for ":memory:". In memory proper, SQLite cannot let one connection read while another writes."""

    synchronous = "OFF"

    def __init__(self, timeout: float) -> None:
        folder = mkdtemp(prefix="statemachines-")
        self._remove = weakref.finalize(self, _remove, folder, os.getpid())
        super().__init__(os.path.join(folder, "journal.db"), timeout)
        self.create()

    def close(self) -> None:
        super().close()
        self._remove()


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        rmtree(folder, ignore_errors=True)
