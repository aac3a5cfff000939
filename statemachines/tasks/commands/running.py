"""Starting and ending the jobs that run a task's checks."""

from collections.abc import Iterator

from statemachines.evidence.tally import Tally
from statemachines.kernel.errors import Reason, require
from statemachines.kernel.ledger import Ledger, Reader
from statemachines.tasks import events
from statemachines.tasks.commands import limits
from statemachines.tasks.commands.stepping import send
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.machines.job import JOB, End, Job
from statemachines.tasks.model import Task
from statemachines.tasks.runs import Baseline
from statemachines.tasks.task import gates
from statemachines.tasks.task.table import TASK


def start_job(ledger: Ledger, job: Job, facts: Facts) -> None:
    state, task = ledger.get(TASK, job.task)
    if state not in TASK.final:
        require(gates.unmet(gates.CONTRACT_HOLDS, task, facts))
    send(ledger, job.task, events.StartCheck(job))
    ledger.create(JOB, job.id, job)


def take_baseline(ledger: Ledger, id: str, baseline: Baseline) -> None:
    send(ledger, id, events.TakeBaseline(baseline))
    if baseline.job:
        ledger.create(JOB, baseline.job.id, baseline.job)


def end_job(ledger: Ledger, task_id: str, id: str, end: End, tally: Tally | None = None) -> None:
    state = ledger.get(TASK, task_id).state
    if ledger.get(JOB, id).state not in JOB.final:
        job = ledger.send(JOB, id, end).data
        if state not in TASK.final:
            ledger.send(TASK, task_id, events.EndCheck(job, tally))


def deadline_ms(reader: Reader, task: Task) -> int | None:
    """The earliest in the task's lineage."""
    return min(filter(None, (reader.get(BUDGET, id).data.deadline_ms for id in task.lineage)), default=None)


def before_the_deadline(reader: Reader, task: Task, now_ms: int) -> Iterator[Reason]:
    """A check starts before the deadline of its task, and of each parent task."""
    for id in task.lineage:
        if (deadline := reader.get(BUDGET, id).data.deadline_ms) is not None and deadline <= now_ms:
            extend = limits.way_past(reader, task, now_ms, workers=0)
            yield Reason.mended_by("check-timed-out", f"the deadline of {id} has passed", extend)
