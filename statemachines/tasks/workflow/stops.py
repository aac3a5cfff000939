"""Why `advance` stops, where no guard says so, and how several reasons become one stop."""

from collections.abc import Sequence

from attrs import evolve

from statemachines.kernel.errors import Command, Reason
from statemachines.tasks import advice
from statemachines.tasks.commands import limits
from statemachines.tasks.machines.dispatch import Dispatch
from statemachines.tasks.task import gates
from statemachines.tasks.workflow.situation import CheckStanding, Situation

Stop = tuple[Reason, ...]


def as_one(obstacles: Stop, causes: Sequence[Reason]) -> Stop:
    """A refused step's obstacles, with what called for the step. The first command gets past them all.

    At a limit the causes lead, since they tell a person whether more is worth spending. Their own commands would be
    refused, so they take the extension. What waiting alone clears needs no cause.
    """
    if extension := next(filter(None, map(limits.extension_in, obstacles)), None):
        explained = (Reason.mended_by(cause.code, cause.message, extension) for cause in causes)
        return (*explained, *sorted(obstacles, key=lambda reason: limits.extension_in(reason) is None))
    return obstacles if all(reason.retryable for reason in obstacles) else (*obstacles, *causes)


def no_paths(task: str) -> Stop:
    """Someone has said which paths an implementation may write."""
    return (Reason.mended_by("bad-write-path", "nobody has said which paths may be written", advice.name_paths(task)),)


def killed_run(task: str) -> Stop:
    """The process that launched a worker lives to see that worker end."""
    return (Reason.mended_by("dispatch-unsettled", f"the process that ran {task} was killed", advice.run(task)),)


def in_prose(task: str, review: str) -> Stop:
    """A verdict that the reviewer gave only in prose has been written out in the required format, and recorded."""
    record = advice.task_command(task, "record", "--stage", "review", "--evidence", advice.FILE)
    return (Reason.mended_by("review-missing", f"{review} gave its verdict in prose", record),)


def blocked_review(now: Situation, review: str, conditions: list[str]) -> Stop:
    """A BLOCKED review is answered with a repair or with evidence."""
    fix = "repair it:", _another_worker(now), "or bring evidence:", advice.review_with_evidence(now.task.id)
    return (Reason.mended_by("review-missing", "; ".join([f"{review} says BLOCKED", *conditions]), *fix),)


def unfinished(now: Situation, shortfall: str) -> Stop:
    """The last worker finished its work."""
    message = f"the last worker {shortfall}"
    return (Reason.mended_by("work-not-ready", message, advice.advance(now.task.id)),)


def blocked_worker(now: Situation, last: Dispatch) -> Stop:
    """The last worker did not report that it is blocked; if it did, someone reads why before another starts."""
    message = f"{last.id} could not go on, and says why in {last.handoff_path}"
    return (Reason.mended_by("worker-blocked", message, *_again_or_not(now)),)


def idle(now: Situation, message: str) -> Stop:
    """The last worker changed the source."""
    return (Reason.mended_by("nothing-changed", message, *_again_or_not(now)),)


def idle_repair(now: Situation, repair: str) -> Stop:
    """A repair of a failed check has changed the source, or has fixed the environment in which the check runs."""
    failed = next(check for check, standing in now.standings.items() if standing is CheckStanding.FAILED)
    rerun = "or mend the environment, then:", gates.verify_command(now.task, failed)
    return (Reason.mended_by("nothing-changed", f"the repair {repair} changed nothing", *_again_or_not(now), *rerun),)


def for_a_worker(now: Situation, reason: Reason) -> Reason:
    """What the gate leaves to be done by hand, a worker can do too."""
    return evolve(reason, fix=f"or {reason.fix}").led_by(_another_worker(now))


def _again_or_not(now: Situation) -> tuple[str | Command, ...]:
    return "try another worker:", _another_worker(now), "or", advice.cancel(now.task.id)


def _another_worker(now: Situation) -> Command:
    return advice.repair(now.task.id) if now.can_repair else advice.reserve(now.task.id)
