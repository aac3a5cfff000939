"""All that an adapter may import, besides `statemachines` itself. Each module holds one topic, and loads only that.

This one has what describes a client, and what a rule is written with.
"""

from typing import TYPE_CHECKING

from statemachines.deferring import deferred
from statemachines.kernel.errors import Blank, Command, as_failure, missing_extra, require
from statemachines.kernel.table import objections
from statemachines.operations.clients import BRIEF, Client, Kept
from statemachines.operations.declaration import Caller

if TYPE_CHECKING:
    from statemachines.adapter import fronts, tasks
else:
    globals().update(deferred(__name__, "fronts tasks"))  # most of a hook's events need neither

# fmt: off
__all__ = [
    "BRIEF", "Blank", "Caller", "Client", "Command", "Kept", "as_failure", "deferred", "fronts", "missing_extra",
    "objections", "require", "tasks",
]
