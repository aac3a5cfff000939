"""Ends a dispatch with what its worker left behind, however it ended."""

from collections.abc import Callable
from contextlib import suppress

from attrs import evolve

from statemachines.kernel.errors import Failure
from statemachines.kernel.ledger import Ledger
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.commands import dispatching
from statemachines.tasks.machines import dispatch
from statemachines.tasks.machines.dispatch import DISPATCH


def settlement(opened: OpenedTask, id: str, ending: dispatch.Ending) -> Callable[[Ledger], None]:
    """Gathers the facts, and gives the command to run on them. Settling works even if there are none to be had."""
    state, current = opened.reader.get(DISPATCH, id)
    settings = {}
    if state is dispatch.CLAIMED and isinstance(ending, dispatch.AfterWork):
        with suppress(Failure, OSError):
            settings = opened.settings
            opened.keep_untracked()
            snapshot = opened.snapshot()
            ending = evolve(ending, snapshot=snapshot, stray_paths=opened.changed(current.snapshot, snapshot))
    return lambda ledger: dispatching.settle(ledger, current.task, id, ending, settings)
