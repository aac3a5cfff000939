"""A project: its place on disk, its journal, and one service for each kind of machine."""

import os
import threading
from functools import cached_property
from typing import TYPE_CHECKING, Self

from statemachines.journal.journal import TIMEOUT, Journal
from statemachines.workspace.root import Workspace

if TYPE_CHECKING:
    from statemachines.services.batches import Batches
    from statemachines.services.checks import Checks
    from statemachines.services.cycles import Cycles
    from statemachines.services.dispatches import Dispatches
    from statemachines.services.machines import Machines
    from statemachines.services.setup import Setup
    from statemachines.services.tasks import Tasks


class Project:
    def __init__(self, workspace: Workspace, timeout: float = TIMEOUT) -> None:
        self.workspace = workspace
        self._timeout = timeout
        self._journals: dict[bool, Journal] = {}  # by whether it is the real one
        self._opening = threading.Lock()

    @classmethod
    def open(cls, path: str | os.PathLike[str] = ".", *, timeout: float = TIMEOUT) -> Self:
        """The project that `path` lies in. Opening it writes nothing. `timeout` is the journal's, in seconds."""
        return cls(Workspace.find(path), timeout)

    @property
    def journal(self) -> Journal:
        """The project's journal, which is never created here. Before first use it is an empty one that is not kept."""
        return self._open(real=True in self._journals or self.workspace.has_journal, create=False)

    def ensure(self) -> Journal:
        """The journal, for a command that creates something: first use sets the project up."""
        if not self.workspace.is_laid_out:
            self.setup.first_use()
        return self._open(real=True, create=False)

    def open_journal(self, *, create: bool) -> Journal:
        return self._open(real=True, create=create)

    def _open(self, *, real: bool, create: bool) -> Journal:
        with self._opening:
            if real not in self._journals:
                store = self.workspace.store if real else ":memory:"
                self._journals[real] = Journal.open(store, create=create, timeout=self._timeout)
            return self._journals[real]

    def close(self) -> None:
        with self._opening:
            while self._journals:
                self._journals.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def tasks(self) -> "Tasks":
        from statemachines.services.tasks import Tasks

        return Tasks(self)

    @cached_property
    def dispatches(self) -> "Dispatches":
        from statemachines.services.dispatches import Dispatches

        return Dispatches(self)

    @cached_property
    def checks(self) -> "Checks":
        from statemachines.services.checks import Checks

        return Checks(self)

    @cached_property
    def batches(self) -> "Batches":
        from statemachines.services.batches import Batches

        return Batches(self)

    @cached_property
    def cycles(self) -> "Cycles":
        from statemachines.services.cycles import Cycles

        return Cycles(self)

    @cached_property
    def machines(self) -> "Machines":
        from statemachines.services.machines import Machines

        return Machines(self)

    @cached_property
    def setup(self) -> "Setup":
        from statemachines.services.setup import Setup

        return Setup(self)
