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
    """A project folder with its settings and its journal. This is the command line's counterpart in Python.

    Each group of commands is an attribute, so `statemachines task advance` is `project.tasks.advance`. Make one with
    `Project.open`, in a `with` block so that it is closed.
    """

    def __init__(self, workspace: Workspace, timeout: float = TIMEOUT) -> None:
        self.workspace = workspace
        self.context = Context(workspace, timeout)

    @classmethod
    def open(cls, path: str | os.PathLike[str] = ".", *, timeout: float = TIMEOUT) -> Self:
        """Open the project that contains the folder `path`. Opening it writes nothing.

        `timeout` is how many seconds a write waits for another transaction on the journal.
        """
        return cls(Workspace.find(path), timeout)

    @property
    def journal(self) -> Journal:
        """The project's journal. This never creates one: before first use, it is an empty, temporary journal."""
        return self.context.journal

    def ensure(self) -> Journal:
        """Return the project's journal, after setting the project up if this is its first use."""
        return self.context.ensure()

    def close(self) -> None:
        """Close the project's journal."""
        self.context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def tasks(self) -> "verbs.Tasks[Blocking]":
        """The `task` commands, which take a piece of work through its checks and review."""
        return verbs.Tasks(self.context)

    @cached_property
    def dispatches(self) -> "dispatches.Dispatches[Blocking]":
        """The `dispatch` commands, which report on agents that you launch yourself."""
        return dispatches.Dispatches(self.context)

    @cached_property
    def checks(self) -> "checks.Checks[Blocking]":
        """The `checks` commands, which manage the tests and linters that work must pass."""
        return checks.Checks(self.context)

    @cached_property
    def proofs(self) -> "verifying.Proofs[Blocking]":
        """The `verify` command, which checks commits against the proofs in their messages."""
        return verifying.Proofs(self.context)

    @cached_property
    def batches(self) -> "batches.Batches[Blocking]":
        """The `batch` commands, for an agent that receives work under the CER protocol."""
        return batches.Batches(self.context)

    @cached_property
    def cycles(self) -> "cycles.Cycles[Blocking]":
        """The `cycle` commands, for a controller that hands out work under the CER protocol."""
        return cycles.Cycles(self.context)

    @cached_property
    def machines(self) -> "machines.Machines[Blocking]":
        """The `machine` commands, for state machines of your own."""
        return machines.Machines(self.context)

    @cached_property
    def setup(self) -> "setup.Setup":
        return setup.Setup(self.context)
