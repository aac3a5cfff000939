"""Tasks, with one method for each `statemachines task` verb."""

from statemachines.services.sessions import Sessions
from statemachines.services.task_verbs.everyday import Everyday
from statemachines.services.task_verbs.overrides import Overrides


class Tasks(Everyday, Overrides, Sessions):
    """Each verb gathers its facts from the disk, then decides and commits in one transaction.

    Documents are given as dicts in the protocol's spelling, or as the records of `statemachines.tasks`.
    """
