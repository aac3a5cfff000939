"""Tasks, with one method for each `statemachines task` verb."""

from statemachines.operations.tasks.advancing import Everyday
from statemachines.operations.tasks.overrides import Overrides
from statemachines.operations.tasks.sessions import Sessions


class Tasks(Everyday, Overrides, Sessions):
    """Each verb gathers its facts from the disk, then decides and commits in one transaction.

    Documents are given as dicts in the protocol's spelling, or as the records of `statemachines.tasks`.
    """
