"""Every machine of the task protocol."""

from typing import Any

from statemachines.evidence.authorship import AUTHORSHIP
from statemachines.evidence.custody import CUSTODY
from statemachines.evidence.holds import CHECKOUT
from statemachines.evidence.tolerance import TOLERANCE
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.tasks.budget import BUDGET
from statemachines.tasks.dispatch import DISPATCH
from statemachines.tasks.job import JOB
from statemachines.tasks.session import SESSION
from statemachines.tasks.task import TASK

MACHINES: tuple[Lifecycle[Any, Any, Any], ...] = (
    TASK,
    DISPATCH,
    BUDGET,
    CHECKOUT,
    JOB,
    SESSION,
    AUTHORSHIP,
    CUSTODY,
    TOLERANCE,
)
