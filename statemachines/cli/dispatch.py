"""`statemachines dispatch`."""

from statemachines.cli.deriving import Verbs
from statemachines.cli.task import TEXTS
from statemachines.operations.tasks.dispatches import Dispatches

dispatch = Verbs("dispatch", Dispatches, TEXTS)
