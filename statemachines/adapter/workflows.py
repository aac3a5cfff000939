"""Running a `Lifecycle`, with its timers, effects and children, on another engine."""

from statemachines.kernel.children import Children
from statemachines.kernel.crashes import crashed
from statemachines.kernel.effects import Effect, described
from statemachines.kernel.handlers import Handlers, by_name
from statemachines.kernel.ledger import already_exists, checked_name, key_conflict, not_found
from statemachines.kernel.lifecycle import Repeat
from statemachines.kernel.schedule import Passage, Timer, beginning, family, passage, schedule_of, strays
from statemachines.kernel.storing.stamps import stamped
from statemachines.kernel.storing.values import decode, encode, is_repeat
from statemachines.kernel.table import state_name

# fmt: off
__all__ = [
    "Children", "Effect", "Handlers", "Passage", "Repeat", "Timer", "already_exists", "beginning", "by_name",
    "checked_name", "crashed", "decode", "described", "encode", "family", "is_repeat", "key_conflict",
    "not_found", "passage", "schedule_of", "stamped", "state_name", "strays",
]
