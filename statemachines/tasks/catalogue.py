"""Every machine of the task protocol."""

from typing import Any

from statemachines.evidence.authorship import AUTHORSHIP
from statemachines.evidence.custody import CUSTODY
from statemachines.evidence.holds import CHECKOUT
from statemachines.evidence.tolerance import TOLERANCE
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.tasks.machines.job import JOB
from statemachines.tasks.machines.run import RUN
from statemachines.tasks.machines.session import SESSION
from statemachines.tasks.task.table import TASK
from statemachines.tasks.workflow.table import NEXT

MACHINES: tuple[Lifecycle[Any, Any, Any], ...] = (
    TASK,
    NEXT,
    DISPATCH,
    BUDGET,
    CHECKOUT,
    JOB,
    SESSION,
    RUN,
    AUTHORSHIP,
    CUSTODY,
    TOLERANCE,
)
