"""All that an adapter may import, besides `statemachines` itself. Each module holds one topic, and loads only that.

This one has what describes a client, and what a rule is written with.
"""

from statemachines.kernel.errors import Blank, Command, as_failure, missing_extra, require
from statemachines.kernel.table import objections
from statemachines.operations.clients import Client

__all__ = ["Blank", "Client", "Command", "as_failure", "missing_extra", "objections", "require"]
