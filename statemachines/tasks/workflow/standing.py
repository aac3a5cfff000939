"""What a task's next step means for whoever supervises it."""

from statemachines.evidence.holds import unlaunched_in
from statemachines.evidence.standing import Standing
from statemachines.kernel.errors import Reason
from statemachines.kernel.ledger import Reader
from statemachines.tasks.model import Task
from statemachines.tasks.task.table import TASK
from statemachines.tasks.workflow.situation import Action, NextStep

TRIED_AGAIN = (Action.BASELINE, Action.VERIFY)
"""`advance` takes these steps even if they failed last time, since the cause may have been mended."""


def waiting_for(step: NextStep) -> tuple[Reason, ...]:
    return step.reasons if step.action in (Action.ASK, Action.REFUSE, *TRIED_AGAIN) else ()


def standing_of(reader: Reader, task: Task, step: NextStep) -> Standing:
    if step.action is Action.NOTHING:
        return Standing.ENDED
    if not (waiting := waiting_for(step)):
        return Standing.RUNNING if is_at_work(reader, task) else Standing.IDLE
    if busy_children(reader, task):  # whose work may change what there is to decide
        return Standing.RUNNING
    # No amount of waiting ends a reservation that nobody launches.
    will_clear = all(reason.retryable for reason in waiting) and not unlaunched_in(waiting)
    return Standing.HELD if will_clear else Standing.WAITING


def is_at_work(reader: Reader, task: Task) -> bool:
    """A worker or a check is on the task, or on one of its descendants."""
    return bool(task.running or any(attempt.started for attempt in task.in_flight) or busy_children(reader, task))


def busy_children(reader: Reader, task: Task) -> list[str]:
    return [child for child in task.open_children if is_at_work(reader, reader.get(TASK, child).data)]
