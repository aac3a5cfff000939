"""What the controller does next. It follows from the journal alone, so a resumed controller decides as the last did."""

from enum import Enum, auto

from attrs import frozen

from statemachines.adapter.cer import (
    OTHERWISE,
    BatchState,
    CycleState,
    CycleView,
    Decisions,
    DeliveryState,
    Purpose,
    Stage,
    is_reviewer,
)
from statemachines_codex.run import PlanRun


class Move(Enum):
    """The table's three questions, and the moves that they lead to."""

    CYCLE = auto()
    OPEN_BATCH = auto()
    REPORT = auto()
    END = auto()
    WAIT_FOR_USER = auto()
    PAUSE = auto()
    CREATE_EXECUTOR = auto()
    MAKE_ROLE_READY = auto()
    SEND_WORK = auto()
    SEND_CLOSEOUT = auto()
    START_BATCH = auto()
    READ_BACK = auto()
    WITHDRAW = auto()
    JUDGE_WORK = auto()
    JUDGE_REVIEW = auto()
    JUDGE_CLOSEOUT = auto()


@frozen(kw_only=True)
class Situation:
    cycle: CycleView
    run: PlanRun
    may_begin: bool
    """Whether the user wants more of the plan's batches begun."""
    may_close: bool


def has_ended(now: Situation) -> bool:
    return now.cycle.state in (CycleState.CLOSED, CycleState.STOPPED)


def waits_for_the_user(now: Situation) -> bool:
    return bool(now.cycle.questions)


def has_a_new_role(now: Situation) -> bool:
    return any(role.prompt for role in now.cycle.roles)


def has_an_open_batch(now: Situation) -> bool:
    return bool(now.cycle.open)


def has_no_executor(now: Situation) -> bool:
    return all(role.retired or is_reviewer(role.name) for role in now.cycle.roles)


def has_work_left(now: Situation) -> bool:
    return bool(now.run.baseline) or (now.may_begin and now.run.done < len(now.run.plan.batches))


def may_close(now: Situation) -> bool:
    return now.may_close


def is_reported(now: Situation) -> bool:
    return now.cycle.open[-1].stage is Stage.REPORTED


def is_received(now: Situation) -> bool:
    return now.cycle.open[-1].state is BatchState.RECEIVED_ZERO_WRITE


def may_not_have_arrived(now: Situation) -> bool:
    batch = now.cycle.open[-1]
    return batch.state is None and batch.delivery is DeliveryState.DELIVERY_UNKNOWN and not batch.resent


def is_a_review(now: Situation) -> bool:
    return is_reviewer(now.cycle.open[-1].role)


def is_the_closeout(now: Situation) -> bool:
    return now.cycle.batches[-1].purpose is Purpose.CLOSEOUT


# fmt: off
QUESTIONS = {
    Move.CYCLE: [
        (has_ended,            Move.END),
        (waits_for_the_user,   Move.WAIT_FOR_USER),
        (has_a_new_role,       Move.MAKE_ROLE_READY),
        (has_an_open_batch,    Move.OPEN_BATCH),
        (has_no_executor,      Move.CREATE_EXECUTOR),
        (has_work_left,        Move.SEND_WORK),
        (may_close,            Move.SEND_CLOSEOUT),
        (OTHERWISE,            Move.PAUSE),
    ],
    Move.OPEN_BATCH: [
        (is_reported,          Move.REPORT),
        (is_received,          Move.START_BATCH),
        (may_not_have_arrived, Move.READ_BACK),
        (OTHERWISE,            Move.WITHDRAW),
    ],
    Move.REPORT: [
        (is_a_review,          Move.JUDGE_REVIEW),
        (is_the_closeout,      Move.JUDGE_CLOSEOUT),
        (OTHERWISE,            Move.JUDGE_WORK),
    ],
}
# fmt: on

NEXT = Decisions("codex-next", Situation, steps=[move for move in Move if move not in QUESTIONS], questions=QUESTIONS)
