"""The controller's commands that end a cycle. Either way, the writer must be proven stopped."""

from statemachines.cer.commands import sending
from statemachines.cer.commands.blocking import awake, delivered, open_cycle
from statemachines.cer.cycle.events import Closure, Finish, Stop
from statemachines.cer.cycle.gates import unjudged
from statemachines.cer.cycle.model import Cycle
from statemachines.cer.cycle.table import BLOCKED, CLOSING, CYCLE
from statemachines.cer.documents.listing import CONTROLLER
from statemachines.cer.documents.packet import Brief, Evidence, Lane, Purpose, TruthSource, is_reviewer
from statemachines.cer.machines.batch import Readback
from statemachines.cer.machines.operation import OPERATION
from statemachines.cer.machines.root import ROOT, Release
from statemachines.cer.machines.thread import THREAD, Binding, Retire, Thread
from statemachines.kernel import documents
from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.ledger import Ledger

NOTHING = "nothing: this batch writes no file"


def close(ledger: Ledger, id: str, sources: tuple[str, ...] = ()) -> None:
    """Send the closeout batch, which may update the existing `sources` of truth."""
    cycle = awake(ledger, id)
    if cycle.open:
        raise Refused(unjudged(cycle, cycle.open[-1]))
    brief = _closeout(cycle, sources)
    payload = {key: value for key, value in documents.dump(brief).items() if value}
    sending.dispatch(ledger, cycle, sending.Order(payload, simple=cycle.one_step), brief)


def finish(ledger: Ledger, id: str, closure: Closure) -> None:
    """The closeout's result is read back and the writer has stopped, so the cycle is CLOSED."""
    state, cycle = open_cycle(ledger, id)
    if state is BLOCKED:
        awake(ledger, id)  # says what must be settled first
    if state is not CLOSING:
        raise Refused(_no_closeout(cycle))
    closeout = cycle.batches[-1]
    ledger.send(CYCLE, id, Finish(closure, delivered(ledger, closeout.message_id)))
    sending.accept(ledger, closeout)
    if not ledger.find(THREAD, cycle.controller):
        binding = Binding(cycle.number, CONTROLLER, cycle.controller, cycle.target_root)
        ledger.create(THREAD, cycle.controller, Thread(binding, id))
        ledger.send(THREAD, cycle.controller, Retire())
    _disband(ledger, cycle)


def stop(ledger: Ledger, id: str, readback: Readback | None) -> None:
    """Leave CER. Open batches are superseded, so that a late copy of one cannot start."""
    cycle = open_cycle(ledger, id).data
    executor = cycle.executor
    duplicates = bool(executor and len(ledger.get(OPERATION, executor.tag).data.candidates) > 1)
    ledger.send(CYCLE, id, Stop(readback, duplicates))
    for sent in cycle.open:
        sending.shelve(ledger, sent, readback)
    _disband(ledger, cycle)


def _disband(ledger: Ledger, cycle: Cycle) -> None:
    for role in cycle.roles:
        if role.ready and role.thread_id and not role.retired:
            ledger.send(THREAD, role.thread_id, Retire())
    ledger.send(ROOT, cycle.target_root, Release())


def _closeout(cycle: Cycle, sources: tuple[str, ...]) -> Brief:
    evidence = Evidence(
        outcome_anchor=cycle.anchor.outcome,
        condition="the writer is closed",
        expected_difference="the executor reports `writer closed`",
        truth_source=TruthSource(
            owner=f"the controller {cycle.controller}",
            consumer=f"whoever next writes to {cycle.target_root}",
            effect=f"cycle {cycle.id} ends, and its root is free",
            counterexample="the readback finds the writer or one of its commands running",
        ),
        sources_read=(f"the journal of cycle {cycle.id}",),
        lane=Lane.DIAGNOSTIC,
        drift_conclusion=str(cycle.checkpoint or "no checkpoint is on record"),
    )
    writers = {sent.role for sent in cycle.batches if not is_reviewer(sent.role)}
    inherits = cycle.executor is not None and bool(writers) and cycle.executor.name not in writers
    writing = "bring the sources in scope up to date" if sources else "write nothing"
    return Brief(
        objective=f"Close out: {writing}, end every command, and report `writer closed`",
        allowed_scope=sources or (NOTHING,),
        acceptance=("the result names the deliverable and says `writer closed`",),
        stop_conditions=("anything else would have to change",),
        evidence=None if cycle.one_step else evidence,
        purpose=Purpose.CLOSEOUT,
        takeover="every earlier batch is judged, and its executor has stopped" if inherits else "",
    )


def _no_closeout(cycle: Cycle) -> Reason:
    """The closing batch is sent before the executor is reported as closed."""
    return Reason.mended_by("writer-not-closed", "no closeout has been sent", cycle.command("close"))
