"""A cycle: one controller, one executor at a time, and their batches from start to close."""

from enum import Enum
from typing import TypeAlias

from attrs import evolve

from statemachines.cer.cycle import gates, judgement
from statemachines.cer.cycle.events import (
    Ask,
    Block,
    Close,
    CycleEvent,
    Decision,
    Discharge,
    Dispatch,
    Enlist,
    Finish,
    Hello,
    Judge,
    Place,
    Read,
    Report,
    Resume,
    Stop,
    Unblock,
    Weigh,
    Withdraw,
    Withdrawn,
)
from statemachines.cer.cycle.model import Cycle, Stage, out_of_repairs
from statemachines.cer.documents.disposition import Checkpoint
from statemachines.cer.documents.packet import Purpose
from statemachines.cer.documents.preflight import Question
from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.table import ANY, on, only_if


class CycleState(Enum):
    STARTING = "STARTING"
    READY = "READY"
    POST_DISPATCH_PARKED = "POST_DISPATCH_PARKED"
    ADJUDICATING = "ADJUDICATING"
    BLOCKED = "BLOCKED"
    CLOSING = "CLOSING"
    CLOSED = "CLOSED"
    STOPPED = "STOPPED"


STARTING, READY, PARKED, ADJUDICATING, BLOCKED, CLOSING, CLOSED, STOPPED = CycleState
HeldCycle: TypeAlias = Instance[CycleState, Cycle]


def closeout_is_open(cycle: Cycle, event: Unblock) -> Reason | None:
    """The closeout is with the executor."""
    return only_if(any(sent.purpose is Purpose.CLOSEOUT for sent in cycle.open))


def batch_is_out(cycle: Cycle, event: Unblock) -> Reason | None:
    """A batch is still with its recipient."""
    return only_if(any(sent.stage is Stage.OUT for sent in cycle.open))


def result_waits(cycle: Cycle, event: Unblock) -> Reason | None:
    """A result is waiting to be judged."""
    return only_if(cycle.open)


def has_begun(cycle: Cycle, event: Unblock) -> Reason | None:
    """An executor has been ready."""
    return only_if(any(role.ready for role in cycle.roles))


def enlist(cycle: Cycle, event: Enlist) -> Cycle:
    return evolve(cycle, roles=(*cycle.roles, event.role))


def place(cycle: Cycle, event: Place | Hello) -> Cycle:
    assert cycle.newcomer
    return cycle.with_role(evolve(cycle.newcomer, thread_id=event.thread_id, ready=isinstance(event, Hello)))


def discharge(cycle: Cycle, event: Discharge) -> Cycle:
    return evolve(cycle, roles=tuple(evolve(r, retired=True) if r.name == event.role else r for r in cycle.roles))


def dispatch(cycle: Cycle, event: Dispatch) -> Cycle:
    return evolve(cycle, batches=(*cycle.batches, event.sent), may_read=False)


def report(cycle: Cycle, event: Report) -> Cycle:
    sent = evolve(cycle.open[-1], stage=Stage.REPORTED, answered=True, blocker=event.blocker)
    return evolve(cycle.with_batch(sent), may_read=True)


def withdraw(cycle: Cycle, event: Withdraw | Withdrawn) -> Cycle:
    sent = cycle.batch(event.batch_id)
    assert sent
    return cycle.with_batch(evolve(sent, stage=Stage.WITHDRAWING if isinstance(event, Withdraw) else Stage.WITHDRAWN))


def read(cycle: Cycle, event: Read) -> Cycle:
    return cycle if event.asked_by_user else evolve(cycle, may_read=False)


def resume(cycle: Cycle, event: Resume) -> Cycle:
    return evolve(cycle, drift_due=cycle.drift_due or "the controller has resumed")


def check_drift(cycle: Cycle, event: Checkpoint) -> Cycle:
    if event.on_course:
        return evolve(cycle, drift_due=None, batches_without_progress=0, checked_since_last_batch=True)
    return evolve(cycle, drift_due="the last checkpoint found the work off course")


def ask(cycle: Cycle, event: Ask) -> Cycle:
    return evolve(cycle, asked=tuple(dict.fromkeys((*cycle.asked, *map(Question, event.questions)))))


def decide(cycle: Cycle, event: Decision) -> Cycle:
    preflight, asked = cycle.preflight, list(cycle.asked)
    for question, answer in zip(cycle.questions, event.answers, strict=False):
        if question.topic:
            preflight = preflight.answered(question.topic, answer)
        else:
            asked.remove(question)
    if event.waive or event.extra_repairs:
        asked = [question for question in asked if question != out_of_repairs(cycle.defects)]
    if event.waive:
        cycle = evolve(cycle, defects=(), unmet=(), backlog=cycle.backlog + cycle.defects + cycle.unmet)
    if event.anchor:
        cycle = evolve(cycle, anchor=event.anchor, drift_due="the user changed direction")
    budget = cycle.repair_budget + event.extra_repairs
    return evolve(cycle, preflight=preflight, asked=tuple(asked), repair_budget=budget)


def finish(cycle: Cycle, event: Finish) -> Cycle:
    return cycle.with_batch(evolve(cycle.batches[-1], stage=Stage.JUDGED))


ENLISTABLE = [gates.role_is_fresh, gates.executor_comes_first, gates.no_live_executor]
IN_TURN = [gates.earlier_batches_settled, gates.takeover_is_stated, gates.drift_is_checked]
SENDABLE = [
    *IN_TURN,
    gates.simple_only_if_one_step,
    gates.input_is_named,
    gates.gains_something,
    gates.reviewer_is_fresh,
    gates.repair_is_earned,
    gates.method_is_not_worn_out,
]
SOUND = [
    judgement.delivery_confirmed,
    judgement.bundle_agrees,
    judgement.progress_is_mainline,
    judgement.claims_are_proven,
]
AWAKE = [STARTING, READY, ADJUDICATING]
UNDER_WAY = [READY, PARKED, ADJUDICATING, BLOCKED, CLOSING]

# fmt: off
CYCLE = Lifecycle[CycleState, Cycle, CycleEvent](
    "cycle", Cycle, initial=STARTING, final=[CLOSED, STOPPED], transitions=[
    on(Enlist,     AWAKE,                 None,         guards=ENLISTABLE, apply=enlist),
    on(Place,      ANY,                   None,         apply=place),
    on(Hello,      STARTING,              READY,        guards=[gates.ready_matches], apply=place),
    on(Hello,      UNDER_WAY,             None,         guards=[gates.ready_matches], apply=place),
    on(Dispatch,   [READY, ADJUDICATING], PARKED,       guards=SENDABLE, apply=dispatch),
    on(Report,     PARKED,                ADJUDICATING, apply=report),
    on(Report,     [CLOSING, BLOCKED],    None,         apply=report),
    on(Weigh,      ADJUDICATING,          None,         guards=SOUND, apply=judgement.dispose),
    on(Judge,      ADJUDICATING,          READY,        guards=SOUND, apply=judgement.dispose),
    on(Close,      READY,                 CLOSING,      guards=[*IN_TURN, gates.nothing_outstanding], apply=dispatch),
    on(Finish,     CLOSING,               CLOSED,       guards=[gates.closeout_read_back, gates.writer_is_stopped],
                                                        apply=finish),
    on(Stop,       ANY,                   STOPPED,      guards=[gates.writer_is_stopped]),

    on(Block,      [*AWAKE, PARKED, CLOSING], BLOCKED),
    on(Withdraw,   ANY,                   BLOCKED,      apply=withdraw),
    on(Withdrawn,  BLOCKED,               None,         guards=[gates.notice_acknowledged], apply=withdraw),
    on(Unblock,    BLOCKED,               CLOSING,      guards=[closeout_is_open]),
    on(Unblock,    BLOCKED,               PARKED,       guards=[batch_is_out]),
    on(Unblock,    BLOCKED,               ADJUDICATING, guards=[result_waits]),
    on(Unblock,    BLOCKED,               READY,        guards=[has_begun]),
    on(Unblock,    BLOCKED,               STARTING),

    on(Discharge,  ANY,                   None,         guards=[gates.proven_stopped], apply=discharge),
    on(Read,       ANY,                   None,         guards=[gates.read_is_earned], apply=read),
    on(Resume,     ANY,                   None,         apply=resume),
    on(Checkpoint, ANY,                   None,         apply=check_drift),
    on(Ask,        ANY,                   None,         apply=ask),
    on(Decision,   ANY,                   None,         guards=[gates.anchor_has_authority], apply=decide),
])
# fmt: on
