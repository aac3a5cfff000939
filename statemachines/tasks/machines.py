"""Every machine of the task protocol."""

from typing import Any

from statemachines.kernel.lifecycle import Lifecycle
from statemachines.tasks.budget import BUDGET
from statemachines.tasks.checkout import CHECKOUT
from statemachines.tasks.dispatch import DISPATCH
from statemachines.tasks.job import JOB
from statemachines.tasks.session import SESSION
from statemachines.tasks.task import TASK

MACHINES: tuple[Lifecycle[Any, Any, Any], ...] = (TASK, DISPATCH, BUDGET, CHECKOUT, JOB, SESSION)
