"""What every verb works on: a project's place on disk, and its journal."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from statemachines.deferring import deferred
from statemachines.journal.journal import TIMEOUT, Journal
from statemachines.kernel.ledger import Ledger, Rehearsal
from statemachines.workspace.root import Workspace

if TYPE_CHECKING:
    from statemachines.operations import first_use
else:
    globals().update(deferred(__package__, "first_use"))

T = TypeVar("T")


class Context:
    def __init__(self, workspace: Workspace, timeout: float = TIMEOUT) -> None:
        self.workspace = workspace
        self._timeout = timeout
        self._journals: dict[bool, Journal] = {}  # by whether it is the real one
        self._opening = threading.Lock()

    @property
    def journal(self) -> Journal:
        return self._open(real=True in self._journals or self.workspace.has_journal, create=False)

    def ensure(self) -> Journal:
        if not self.workspace.is_laid_out:
            first_use.lay_out(self.workspace, self.open_journal, may_create_journal=False)
        return self._open(real=True, create=False)

    def open_journal(self, create: bool) -> Journal:
        return self._open(real=True, create=create)

    def rehearse(self, command: Callable[[Ledger], T]) -> T:
        """Raise what `command` would, and change nothing."""
        with self.journal.reading() as reader:
            return command(Rehearsal(reader))

    def close(self) -> None:
        with self._opening:
            while self._journals:
                self._journals.popitem()[1].close()

    def _open(self, *, real: bool, create: bool) -> Journal:
        with self._opening:
            if real not in self._journals:
                store = self.workspace.store if real else ":memory:"
                self._journals[real] = Journal.open(store, create=create, timeout=self._timeout)
            return self._journals[real]
