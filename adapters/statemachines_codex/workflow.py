"""What the controller does next. It follows from the journal alone, so a resumed controller decides as the last did."""

from collections.abc import Callable
from enum import Enum, auto

from statemachines.adapter.cer import OTHERWISE, CycleState, Decisions, OperationState, Purpose, Stage, is_reviewer
from statemachines.adapter.checks import unanswered
from statemachines_codex.rules import doubts, drift
from statemachines_codex.rules.situation import Situation


class Move(Enum):
    """The table's seven questions, and the moves that they lead to."""

    CYCLE = auto()
    NEW_ROLE = auto()
    NEXT_BATCH = auto()
    OPEN_BATCH = auto()
    RESULT = auto()
    DEFECTS = auto()
    CLOSE = auto()
    END = auto()
    WAIT_FOR_USER = auto()
    PAUSE = auto()
    ASK = auto()
    REPLACE_ANCHOR = auto()
    CREATE_EXECUTOR = auto()
    CREATE_REVIEWER = auto()
    CREATE_AGAIN = auto()
    RECONCILE = auto()
    CHOOSE = auto()
    QUALIFY = auto()
    BEGIN = auto()
    TAKE_BASELINES = auto()
    SEND_WORK = auto()
    WITHDRAW = auto()
    EXAMINE = auto()
    SEND_REVIEW = auto()
    SET_ASIDE = auto()
    REJECT = auto()
    ACCEPT = auto()
    COMMIT = auto()
    SEND_CLOSEOUT = auto()
    JUDGE_CLOSEOUT = auto()


def has_ended(now: Situation) -> bool:
    return now.cycle.state in (CycleState.CLOSED, CycleState.STOPPED)


def waits_for_the_user(now: Situation) -> bool:
    return bool(now.cycle.questions)


def has_a_new_role(now: Situation) -> bool:
    return any(role.prompt for role in now.cycle.roles)


def has_one_thread(now: Situation) -> bool:
    role = now.newcomer
    return bool(role.thread_id or (role.operation is OperationState.PENDING and role.candidates))


def has_several_threads(now: Situation) -> bool:
    return now.newcomer.operation is OperationState.DUPLICATE


def may_be_created_again(now: Situation) -> bool:
    return now.newcomer.operation is OperationState.BLOCKED and not now.cycle.blockers


def anchor_is_outdated(now: Situation) -> bool:
    """Batches that were only added or dropped wait until the result in hand is judged, which they do not void."""
    wanted, held = drift.anchor(now.run, now.cycle), now.cycle.anchor
    return wanted.aim != held.aim or (wanted.conditions != held.conditions and not now.cycle.open)


def has_an_open_batch(now: Situation) -> bool:
    return bool(now.cycle.open)


def owes_a_commit(now: Situation) -> bool:
    run = now.run
    return bool(run.done) and run.plan.batches[run.done - 1].commit and run.accepted[-1].commit is None


def has_work_left(now: Situation) -> bool:
    return bool(now.run.work) or (now.may_begin and now.run.done < len(now.run.plan.batches))


def may_close(now: Situation) -> bool:
    return now.may_close


def is_not_begun(now: Situation) -> bool:
    return now.run.work is None


def lacks_a_baseline(now: Situation) -> bool:
    own = any(str(check) not in now.run.exam.baselines for check in now.checks)
    outset = not now.run.done and any(str(check) not in now.run.outset for check in now.project_checks)
    return not now.work.sent and (own or outset)


def has_no_executor(now: Situation) -> bool:
    return all(role.retired or is_reviewer(role.name) for role in now.cycle.roles)


def has_no_result(now: Situation) -> bool:
    return now.cycle.open[-1].stage is not Stage.REPORTED


def is_outdated(now: Situation) -> bool:
    """It was made for another anchor, or it vouches for other source or other flags than there are now."""
    last, run = now.cycle.open[-1], now.run
    if next(s for s in now.cycle.batches if s.batch_id == last.batch_id).anchor_revision != now.cycle.anchor_revision:
        return True
    if is_the_closeout(now):
        return is_not_examined(now) or has_work_left(now)
    if (review := now.review) is None:
        return False
    is_dismissed = (doubt := doubts.review_gave_no_pass(now)) is not None and doubt.id in run.heard
    has_missed = review.verdicts.passed and any(unanswered(run.exam.flags, review.flags))
    return last.packet.payload["candidateIdentity"]["snapshot"] != run.snapshot or is_dismissed or has_missed


def is_the_closeout(now: Situation) -> bool:
    return now.cycle.batches[-1].purpose is Purpose.CLOSEOUT


def is_to_be_sent_again(now: Situation) -> bool:
    return now.work.resend


def is_not_examined(now: Situation) -> bool:
    exam = now.run.exam
    return exam.snapshot != now.run.snapshot or now.checks != tuple(checked.check for checked in exam.checks)


def has_defects(now: Situation) -> bool:
    return bool(now.defects)


def awaits_review(now: Situation) -> bool:
    """A flag, or an edit to reviewed work, calls for a review even where the plan asks for none."""
    run = now.run
    return now.review is None and bool(run.step.reviewed or run.exam.flags or now.work.to_retest or run.revisited)


def lacks_a_reviewer(now: Situation) -> bool:
    return awaits_review(now) and now.run.step.reviews_in_a_thread and fresh_reviewer(now) is None


def fresh_reviewer(now: Situation) -> str | None:
    used = {sent.role for sent in now.cycle.batches}
    ready = (role.name for role in now.cycle.roles if is_reviewer(role.name) and role.ready and not role.retired)
    return next((name for name in ready if name not in used), None)


# fmt: off
QUESTIONS: dict[Move, list[tuple[Callable[[Situation], object] | None, Move]]] = {
    Move.CYCLE: [
        (has_ended,                      Move.END),
        (waits_for_the_user,             Move.WAIT_FOR_USER),
        (has_a_new_role,                 Move.NEW_ROLE),
        (anchor_is_outdated,             Move.REPLACE_ANCHOR),
        (has_an_open_batch,              Move.OPEN_BATCH),
        (owes_a_commit,                  Move.COMMIT),
        (has_work_left,                  Move.NEXT_BATCH),
        (may_close,                      Move.CLOSE),
        (OTHERWISE,                      Move.PAUSE),
    ],
    Move.NEW_ROLE: [
        (has_one_thread,                 Move.QUALIFY),
        (has_several_threads,            Move.CHOOSE),
        (may_be_created_again,           Move.CREATE_AGAIN),
        (OTHERWISE,                      Move.RECONCILE),
    ],
    Move.NEXT_BATCH: [
        (is_not_begun,                   Move.BEGIN),
        (lacks_a_baseline,               Move.TAKE_BASELINES),
        (doubts.baseline_is_unusable,    Move.ASK),
        (doubts.repair_is_barred,        Move.ASK),
        (doubts.is_off_course,           Move.ASK),
        (has_no_executor,                Move.CREATE_EXECUTOR),
        (OTHERWISE,                      Move.SEND_WORK),
    ],
    Move.OPEN_BATCH: [
        (has_no_result,                  Move.WITHDRAW),
        (is_outdated,                    Move.WITHDRAW),
        (is_the_closeout,                Move.JUDGE_CLOSEOUT),
        (OTHERWISE,                      Move.RESULT),
    ],
    Move.RESULT: [
        (is_to_be_sent_again,            Move.SET_ASIDE),
        (doubts.is_blocked,              Move.ASK),
        (doubts.changed_nothing,         Move.ASK),
        (doubts.stray_cannot_be_undone,  Move.ASK),
        (is_not_examined,                Move.EXAMINE),
        (doubts.check_cannot_judge,      Move.ASK),
        (doubts.scope_should_change,     Move.ASK),
        (has_defects,                    Move.DEFECTS),
        (doubts.failed_before,           Move.ASK),
        (doubts.claims_it_already_held,  Move.ASK),
        (lacks_a_reviewer,               Move.CREATE_REVIEWER),
        (awaits_review,                  Move.SEND_REVIEW),
        (doubts.review_gave_no_pass,     Move.ASK),
        (OTHERWISE,                      Move.ACCEPT),
    ],
    Move.DEFECTS: [
        (doubts.repair_is_barred,        Move.ASK),
        (OTHERWISE,                      Move.REJECT),
    ],
    Move.CLOSE: [
        (is_not_examined,                Move.EXAMINE),
        (doubts.check_cannot_judge,      Move.ASK),
        (doubts.accepted_work_is_broken, Move.ASK),
        (doubts.accepted_work_is_gone,   Move.ASK),
        (doubts.review_is_out_of_date,   Move.ASK),
        (doubts.failed_before,           Move.ASK),
        (doubts.is_off_course,           Move.ASK),
        (has_no_executor,                Move.CREATE_EXECUTOR),
        (OTHERWISE,                      Move.SEND_CLOSEOUT),
    ],
}
# fmt: on

NEXT = Decisions("codex-next", Situation, steps=[move for move in Move if move not in QUESTIONS], questions=QUESTIONS)
