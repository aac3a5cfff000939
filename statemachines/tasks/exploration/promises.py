"""What the task protocol promises. Each is judged from the dispatches' and jobs' own records, never by a gate."""

from collections import Counter
from itertools import combinations, pairwise, starmap
from pathlib import PurePosixPath
from typing import Any, TypeAlias

from statemachines.evidence.review import Verdict
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.world import World
from statemachines.tasks.exploration.surroundings import EARLIER, Outside
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.machines.dispatch import COMPLETED, DISPATCH, IN_FLIGHT, Dispatch
from statemachines.tasks.machines.job import JOB, CriterionStatus
from statemachines.tasks.model import Attempt, Task
from statemachines.tasks.task.table import DONE, TASK
from statemachines.tasks.vocabulary import Kind, Purpose

Run: TypeAlias = World[Outside]

_ENDING: tuple[Lifecycle[Any, Any, Any], ...] = (TASK, DISPATCH, JOB)
_KEPT_SLOTS: dict[str, int] = {Kind.REVIEW: 2, Purpose.REPAIR: 1, Purpose.QA: 1}


def done_is_checked(before: Run, after: Run) -> bool:
    """A task becomes DONE only if the last check to start on its source and contract has passed, and none runs.

    A pass that dropped a failing test counts only if a person has tolerated that.
    """
    return all(_checked(after, task) for task in _closed(before, after))


def done_is_reviewed(before: Run, after: Run) -> bool:
    """A task becomes DONE only with completed work, and a clean, independent PASS as the last word on its source.

    A clean PASS has answered any flag, and has seen the earlier edits in the task's paths. If it saw only a
    difference, the PASS before it was clean too.
    """
    return all(_reviewed(after, task) for task in _closed(before, after))


def done_is_a_change(before: Run, after: Run) -> bool:
    """A task becomes DONE only with source that differs from its start."""
    return not _closed(before, after) or after.outside.source != after.outside.start


def done_keeps_the_settings(before: Run, after: Run) -> bool:
    """A task becomes DONE only under settings that are the user's, or that the user has adopted."""
    return not _closed(before, after) or after.outside.settings != "the worker's"


def baseline_comes_first(run: Run) -> bool:
    """No writer is reserved before a pinned check has ended on the starting source, unless a person says so."""
    jobs, dispatches = run.all(JOB).values(), run.all(DISPATCH).values()
    for id, (_, task) in run.all(TASK).items():
        has_writer = any(d.task == id and d.kind is Kind.IMPLEMENTATION for _, d in dispatches)
        ended = (job.end for _, job in jobs if (job.task, job.snapshot) == (id, run.outside.start) and job.end)
        has_baseline = task.unbaselined or any(end.ending == "exited" for end in ended)
        if task.contract.check_settings and has_writer and not has_baseline:
            return False
    return True


def budgets_hold(run: Run) -> bool:
    """A budget counts every dispatch in its tree, and no limit or protected slot is overrun."""
    tasks, dispatches = run.all(TASK), [instance.data for instance in run.all(DISPATCH).values()]
    for id, (_, budget) in run.all(BUDGET).items():
        tree = [d for d in dispatches if id in tasks[d.task].data.lineage]
        own = Counter[str](d.kind if d.kind is Kind.REVIEW else d.purpose for d in tree if d.task == id)
        still_kept = sum(max(0, slots - own[use]) for use, slots in _KEPT_SLOTS.items())
        rounds = own[Kind.REVIEW] - sum(starmap(_share_a_round, pairwise(tasks[id].data.attempts)))
        if not len(tree) == budget.spent <= budget.limit - still_kept or rounds > budget.review_limit:
            return False
    return True


def _share_a_round(first: Attempt, second: Attempt) -> bool:
    has_objected = first.started and (first.verdict is not Verdict.PASS or first.unearned)
    is_of_other_work = (first.subject, first.change) != (second.subject, second.change)
    return first.kind is second.kind is Kind.REVIEW and is_of_other_work and not has_objected


def nothing_is_refunded(before: Run, after: Run) -> bool:
    """No outcome gives back a slot or a review round."""
    for id, (_, old) in before.all(BUDGET).items():
        new = after.get(BUDGET, id).data
        if new.spent < old.spent or new.reviews_spent < old.reviews_spent:
            return False
    return True


def needs_are_heeded(before: Run, after: Run) -> bool:
    """The writer that follows one who needed more paths has them."""
    earlier = [dispatch for _, dispatch in before.all(DISPATCH).values()]
    for id, (_, new) in after.all(DISPATCH).items():
        if new.write_paths and before.find(DISPATCH, id) is None:
            last = max((d for d in earlier if d.task == new.task and d.session), key=lambda d: d.id, default=None)
            if last and last.handoff and last.handoff.needs and not {*last.handoff.needs.paths} <= {*new.write_paths}:
                return False
    return True


def no_path_is_shared(run: Run) -> bool:
    """Writers in flight share no path, are within the policy's number, and never run beside a reader."""
    active = [dispatch for state, dispatch in run.all(DISPATCH).values() if state in IN_FLIGHT]
    writers = [dispatch for dispatch in active if dispatch.kind is Kind.IMPLEMENTATION]
    if not writers:
        return True
    most = run.get(TASK, writers[0].task).data.contract.policy.max_parallel_workers
    return len(active) == len(writers) <= most and not any(_overlap(*pair) for pair in combinations(writers, 2))


def can_end(run: Run) -> bool:
    """Every task, dispatch and job is in a final state."""
    return all(state in machine.final for machine in _ENDING for state, _ in run.all(machine).values())


def _closed(before: Run, after: Run) -> list[Task]:
    done = (task for state, task in after.all(TASK).values() if state is DONE)
    return [task for task in done if before.get(TASK, task.id).state is not DONE]


def _checked(run: Run, task: Task) -> bool:
    source = run.outside.source
    jobs = [job for _, job in run.all(JOB).values() if (job.task, job.contract_hash) == (task.id, task.contract.hash)]
    last = max((job for job in jobs if job.snapshot == source), key=lambda job: job.id, default=None)
    if last is None or last.end is None or any(job.end is None for job in jobs):
        return False
    criteria_met = all(measured.status is CriterionStatus.PASS for measured in last.end.measured.values())
    kept_its_tests = last.id not in run.outside.dropping or run.outside.tolerated
    return (last.end.exit_code, last.end.snapshot) == (0, source) and criteria_met and kept_its_tests


def _reviewed(run: Run, task: Task) -> bool:
    own = [instance for _, instance in sorted(run.all(DISPATCH).items()) if instance.data.task == task.id]
    workers = {d.agent_id for _, d in own if d.kind is not Kind.REVIEW}
    shown = {each.review: each for each in run.outside.shown}
    delivered, passed, clean = bool(task.given), False, set[str | None]([None])
    for d in (d for state, d in own if state is COMPLETED and d.contract_hash == task.contract.hash):
        delivered |= d.kind is Kind.IMPLEMENTATION
        if d.review and (said := d.review.assessment):
            careful = not said.findings and d.agent_id not in workers and bool(said.flags or not run.outside.flagged)
            if said.verdict is Verdict.PASS and careful and shown[d.id].builds_on in clean:
                clean.add(d.id)
            if d.snapshot == run.outside.source:  # where a worthless PASS changes nothing
                saw_all = shown[d.id].has_earlier_edits or EARLIER not in task.write_paths
                passed = said.verdict is Verdict.PASS and ((d.id in clean and saw_all) or passed)
    return delivered and passed


def _overlap(a: Dispatch, b: Dispatch) -> bool:
    pairs = [(PurePosixPath(one), PurePosixPath(other)) for one in a.write_paths for other in b.write_paths]
    return any(one.is_relative_to(other) or other.is_relative_to(one) for one, other in pairs)
