"""A project: its place on disk, its journal, and one service for each kind of machine."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Self

from statemachines.deferring import deferred
from statemachines.journal.journal import TIMEOUT, Journal
from statemachines.operations.context import Context
from statemachines.operations.declaration import Blocking
from statemachines.workspace.root import Workspace

if TYPE_CHECKING:
    from statemachines.operations import batches, checks, cycles, machines, setup
    from statemachines.operations.proofs import verifying
    from statemachines.operations.tasks import dispatches, verbs
else:
    globals().update(
        deferred(__package__, "batches checks cycles machines proofs.verifying setup tasks.dispatches tasks.verbs")
    )


class Project:
    def __init__(self, workspace: Workspace, timeout: float = TIMEOUT) -> None:
        self.workspace = workspace
        self.context = Context(workspace, timeout)

    @classmethod
    def open(cls, path: str | os.PathLike[str] = ".", *, timeout: float = TIMEOUT) -> Self:
        """The project that `path` lies in. Opening it writes nothing. `timeout` is the journal's, in seconds."""
        return cls(Workspace.find(path), timeout)

    @property
    def journal(self) -> Journal:
        """The project's journal, which is never created here. Before first use it is an empty one that is not kept."""
        return self.context.journal

    def ensure(self) -> Journal:
        """The journal, for a command that creates something: first use sets the project up."""
        return self.context.ensure()

    def close(self) -> None:
        self.context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def tasks(self) -> "verbs.Tasks[Blocking]":
        return verbs.Tasks(self.context)

    @cached_property
    def dispatches(self) -> "dispatches.Dispatches[Blocking]":
        return dispatches.Dispatches(self.context)

    @cached_property
    def checks(self) -> "checks.Checks[Blocking]":
        return checks.Checks(self.context)

    @cached_property
    def proofs(self) -> "verifying.Proofs[Blocking]":
        return verifying.Proofs(self.context)

    @cached_property
    def batches(self) -> "batches.Batches[Blocking]":
        return batches.Batches(self.context)

    @cached_property
    def cycles(self) -> "cycles.Cycles[Blocking]":
        return cycles.Cycles(self.context)

    @cached_property
    def machines(self) -> "machines.Machines[Blocking]":
        return machines.Machines(self.context)

    @cached_property
    def setup(self) -> "setup.Setup":
        return setup.Setup(self.context)
