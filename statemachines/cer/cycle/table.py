"""A cycle: one controller, one executor at a time, and their batches from start to close."""

from enum import Enum
from typing import Any, TypeAlias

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
from statemachines.cer.documents.preflight import Anchor, Question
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
    cycle = evolve(cycle, checkpoint=event)
    if event.on_course:
        return evolve(cycle, drift_due=None, batches_without_progress=0, checked_since_last_batch=True)
    return evolve(cycle, drift_due="the last checkpoint found the work off course")


def ask(cycle: Cycle, event: Ask) -> Cycle:
    asked = (Question(text, reason=event.reason) for text in event.questions)
    return evolve(cycle, asked=tuple(dict.fromkeys((*cycle.asked, *asked))))


def decide(cycle: Cycle, event: Decision) -> Cycle:
    questions = [question for question in cycle.questions if event.question in (None, question.id)]
    for question, answer in zip(questions, event.answers, strict=False):
        cycle = _answer(cycle, question, answer)
    budget_question = out_of_repairs(cycle.defects)
    if event.waive:
        cycle = _waive(cycle, event.only or cycle.faults)
    if budget_question in cycle.asked:  # it stands for as long as a defect is open with no repair left
        still = (out_of_repairs(cycle.defects),) if cycle.defects and not event.extra_repairs else ()
        cycle = evolve(cycle, asked=(*(asked for asked in cycle.asked if asked != budget_question), *still))
    if event.anchor:
        cycle = _replace_anchor(cycle, event.anchor)
    return evolve(cycle, repair_budget=cycle.repair_budget + event.extra_repairs)


def _answer(cycle: Cycle, question: Question, answer: str) -> Cycle:
    return evolve(
        cycle,
        preflight=cycle.preflight.answered(question.topic, answer) if question.topic else cycle.preflight,
        asked=tuple(asked for asked in cycle.asked if asked != question),
        feedback=(*cycle.feedback, f"{question.text} The user: {answer}"),
    )


def _waive(cycle: Cycle, faults: tuple[str, ...]) -> Cycle:
    defects, unmet, contradictions = (
        tuple(fault for fault in kind if fault not in faults)
        for kind in (cycle.defects, cycle.unmet, cycle.contradictions)
    )
    return evolve(cycle, defects=defects, unmet=unmet, contradictions=contradictions, backlog=cycle.backlog + faults)


def _replace_anchor(cycle: Cycle, anchor: Anchor) -> Cycle:
    return evolve(
        cycle,
        anchor=anchor,
        anchor_revision=cycle.anchor_revision + 1,
        completed=cycle.completed if anchor.aim == cycle.anchor.aim else (),
        drift_due="the user changed direction",
    )


def finish(cycle: Cycle, event: Finish) -> Cycle:
    return cycle.with_batch(evolve(cycle.batches[-1], stage=Stage.JUDGED))


def _from_version_1(state: str, data: Any) -> tuple[str, Any]:
    """It kept its contradictions among what is unmet."""
    recorded = {text for sent in data["batches"] for text in (sent["disposition"] or {}).get("contradictions", ())}
    unmet = [text for text in data["unmet"] if text not in recorded]
    return state, data | {"unmet": unmet, "contradictions": [text for text in data["unmet"] if text in recorded]}


ENLISTABLE = [gates.role_is_fresh, gates.executor_comes_first, gates.no_live_executor]
IN_TURN = [gates.earlier_batches_settled, gates.takeover_is_stated, gates.drift_is_checked]
SENDABLE = [
    *IN_TURN,
    gates.nothing_contradicts,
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
    judgement.made_for_this_anchor,
    judgement.claims_are_proven,
]
CLOSABLE = [*IN_TURN, gates.nothing_outstanding, gates.last_result_reviewed]
DECIDABLE = [gates.aims_at_what_is_open, gates.anchor_has_authority]
AWAKE = [STARTING, READY, ADJUDICATING]
UNDER_WAY = [READY, PARKED, ADJUDICATING, BLOCKED, CLOSING]

# fmt: off
CYCLE = Lifecycle[CycleState, Cycle, CycleEvent](
    "cycle", Cycle, initial=STARTING, final=[CLOSED, STOPPED], failures=[BLOCKED, STOPPED],
    version=2, upgrades={1: _from_version_1}, transitions=[
    on(Enlist,     AWAKE,                 None,         guards=ENLISTABLE, apply=enlist),
    on(Place,      ANY,                   None,         apply=place),
    on(Hello,      STARTING,              READY,        guards=[gates.ready_matches], apply=place),
    on(Hello,      UNDER_WAY,             None,         guards=[gates.ready_matches], apply=place),
    on(Dispatch,   [READY, ADJUDICATING], PARKED,       guards=SENDABLE, apply=dispatch),
    on(Report,     PARKED,                ADJUDICATING, apply=report),
    on(Report,     [CLOSING, BLOCKED],    None,         apply=report),
    on(Weigh,      ADJUDICATING,          None,         guards=SOUND, apply=judgement.dispose),
    on(Judge,      ADJUDICATING,          READY,        guards=SOUND, apply=judgement.dispose),
    on(Close,      READY,                 CLOSING,      guards=CLOSABLE, apply=dispatch),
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
    on(Decision,   ANY,                   None,         guards=DECIDABLE, apply=decide),
])
# fmt: on
