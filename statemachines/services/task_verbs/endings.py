"""Ends a dispatch with what its worker left behind, however it ended."""

from collections.abc import Callable
from contextlib import suppress

from attrs import evolve

from statemachines.kernel.errors import Failure
from statemachines.kernel.ledger import Ledger
from statemachines.services.task_verbs.site import Site
from statemachines.tasks import commands, dispatch
from statemachines.tasks.dispatch import DISPATCH


def settlement(site: Site, id: str, ending: dispatch.Ending) -> Callable[[Ledger], None]:
    """Gathers the facts, and gives the command to run on them. Settling works even if there are none to be had."""
    state, current = site.reader.get(DISPATCH, id)
    settings = {}
    if state is dispatch.CLAIMED and isinstance(ending, dispatch.AfterWork):
        with suppress(Failure, OSError):
            settings = site.settings
            site.keep_untracked()
            snapshot = site.snapshot()
            ending = evolve(ending, snapshot=snapshot, stray_paths=site.changed(current.snapshot, snapshot))
    return lambda ledger: commands.settle(ledger, current.task, id, ending, settings)
