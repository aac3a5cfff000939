"""A project for asyncio: the same methods as `Project`, each run on a thread so that the loop never waits."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Event
from typing import Self, TypeVar

from statemachines.journal.asynchronous import Opening
from statemachines.operations.batches import Batches
from statemachines.operations.cancellation import CANCELLED
from statemachines.operations.checks import Checks
from statemachines.operations.cycles import Cycles
from statemachines.operations.declaration import Awaited
from statemachines.operations.machines import Machines
from statemachines.operations.project import Project
from statemachines.operations.proofs.verifying import Proofs
from statemachines.operations.tasks.dispatches import Dispatches
from statemachines.operations.tasks.verbs import Tasks

R = TypeVar("R")

THREADS = 256
"""A thread mostly waits for a check or the disk, and is made only when all the others are busy."""


class AsyncProject:
    """A `Project` for asyncio. It has the same groups of commands, such as `tasks`, and their methods are coroutines.

    The work runs on threads, so the event loop never waits. A cancelled call returns at once, and its command happens
    completely or not at all.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._threads = ThreadPoolExecutor(THREADS, "project")
        self.tasks = Tasks[Awaited](project.context, self._on_a_thread)
        self.dispatches = Dispatches[Awaited](project.context, self._on_a_thread)
        self.checks = Checks[Awaited](project.context, self._on_a_thread)
        self.proofs = Proofs[Awaited](project.context, self._on_a_thread)
        self.batches = Batches[Awaited](project.context, self._on_a_thread)
        self.cycles = Cycles[Awaited](project.context, self._on_a_thread)
        self.machines = Machines[Awaited](project.context, self._on_a_thread)

    @classmethod
    def open(cls, path: str | os.PathLike[str] = ".") -> Opening[Self]:
        """Open the project that contains the folder `path`. Await the result, or use it in `async with`."""
        return Opening(lambda: cls(Project.open(path)))

    async def close(self) -> None:
        """Wait for the commands that are under way, and then close the journal."""
        await asyncio.to_thread(self._threads.shutdown)
        await asyncio.to_thread(self._project.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _on_a_thread(self, work: Callable[[], R]) -> R:
        cancelled, context = Event(), copy_context()
        context.run(CANCELLED.set, cancelled)
        try:
            return await asyncio.wrap_future(self._threads.submit(context.run, work))
        except asyncio.CancelledError:
            cancelled.set()
            raise
