"""The cycle's guards on its roles, on what it sends, and on its end."""

from collections.abc import Iterator

from statemachines.cer.cycle.events import (
    Close,
    Decision,
    Discharge,
    Dispatch,
    Enlist,
    Finish,
    Hello,
    Read,
    Stop,
    Withdrawn,
)
from statemachines.cer.cycle.model import FILE, Cycle, Sent, Stage, failed_attempts
from statemachines.cer.documents.disposition import AcceptedAs, Verdicts
from statemachines.cer.documents.packet import Lane, Purpose, Source, is_reviewer
from statemachines.cer.documents.spelling import root_key
from statemachines.cer.machines.batch import Readback
from statemachines.kernel.errors import Command, Reason


def role_is_fresh(cycle: Cycle, event: Enlist) -> Iterator[Reason]:
    """A role's name, such as E1, is used only once in a cycle."""
    if (earlier := cycle.role(event.role.name)) and earlier.ready:
        yield Reason("role-reused", f"{earlier.name} has already served in this cycle", "use the next number")


def executor_comes_first(cycle: Cycle, event: Enlist) -> Iterator[Reason]:
    """The executor is ready before any reviewer is created."""
    if is_reviewer(event.role.name) and not any(role.ready for role in cycle.roles):
        fix = cycle.command("create", "--role", "E1", "--listing", FILE)
        yield Reason.mended_by("role-not-ready", "there is no executor yet", fix)


def no_live_executor(cycle: Cycle, event: Enlist) -> Iterator[Reason]:
    """A new executor is created only after the last one was seen to have stopped, and the files were inspected."""
    if (executor := cycle.executor) and not is_reviewer(event.role.name):
        fix = cycle.command("retire", "--role", executor.name, "--readback", FILE)
        yield Reason.mended_by("second-writer", f"{executor.name} is not proven stopped", fix)


def ready_matches(cycle: Cycle, event: Hello) -> Iterator[Reason]:
    """A `ready` message has the right thread, role, root, return target and title, and reports no writes."""
    role = cycle.newcomer
    if role is None or role.thread_id is None:
        yield Reason.mended_by("role-not-ready", "no new thread is waiting to qualify", cycle.command("status"))
        return
    fields = {
        "threadId": (event.thread_id, role.thread_id),
        "role": (event.role, role.name),
        "targetRoot": (root_key(event.target_root), cycle.target_root),
        "returnTarget": (event.return_target, cycle.controller),
        "title": (event.title, cycle.title(role.name)),
        "zeroWrite": (event.zero_write, True),
    }
    for key, (given, wanted) in fields.items():
        if given != wanted:
            fix = "put it right and report a new ready, or retire the role"
            yield Reason("role-not-ready", f"{key} is {given!r}, not {wanted!r}", fix)


def proven_stopped(cycle: Cycle, event: Discharge) -> Iterator[Reason]:
    """A role is retired only after its thread was seen to have stopped."""
    if not event.readback.stopped:
        message = f"the readback has {event.role} as {event.readback.writer}"
        yield Reason("stop-unproven", message, "stop the thread and its commands, then read back again")


def reviewer_is_fresh(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """A reviewer is used again only to retest the same scope in the same round."""
    new = event.sent
    if is_reviewer(new.role) and any(
        sent.role == new.role and (sent.round, set(sent.scope)) != (new.round, set(new.scope)) for sent in cycle.batches
    ):
        yield Reason("role-reused", f"{new.role} has reviewed other work or another scope", "create a new reviewer")


def takeover_is_stated(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """A new executor's first batch has a `takeover`, which says how the last one left the files."""
    last = _last_written(cycle)
    if last and last.role != event.sent.role and not is_reviewer(event.sent.role) and not event.takeover:
        fix = "say in payload.takeover what state the workspace is in"
        yield Reason("second-writer", f"{event.sent.role} takes over from {last.role} without a takeover batch", fix)


def earlier_batches_settled(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """The last batch is judged, unless this is its review, and anything that it had to save is confirmed as saved."""
    new = event.sent
    for sent in cycle.open:
        if sent.batch_id != new.candidate:
            yield unjudged(cycle, sent)
    if new.purpose is Purpose.REVIEW and new.candidate is None:
        yield Reason("dispatch-blocked", "there is no result to review", "send the executor a batch first")
    if cycle.persistence_owed_by and new.purpose is Purpose.WORK:
        fix = "send a batch whose purpose is persistence, and judge it with a persistence_readback"
        yield Reason("dispatch-blocked", f"what {cycle.persistence_owed_by} had to persist is not read back", fix)
    if cycle.batch(new.batch_id):
        yield Reason("dispatch-blocked", f"{new.batch_id} was sent before", "use a new batchId, or leave it out")


def nothing_contradicts(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """While a recorded contradiction is unresolved, only a batch that can resolve it is sent."""
    if event.sent.purpose is Purpose.WORK and event.sent.lane is not Lane.DIAGNOSTIC:
        for contradiction in cycle.contradictions:
            first = "correct it in a persistence batch, and list it in resolved_contradictions; or the user waives it:"
            yield Reason.mended_by(
                "dispatch-blocked", f"still open: {contradiction}", first, _waive(cycle, contradiction)
            )


def _waive(cycle: Cycle, fault: str) -> Command:
    return cycle.command("decide", "--waive", "--only", fault)


def unjudged(cycle: Cycle, sent: Sent) -> Reason:
    """Every result is judged before more work is sent, and before the cycle closes."""
    judge = cycle.command("judge", "--disposition", FILE)
    return Reason.mended_by("dispatch-blocked", f"{sent.batch_id} has no disposition", judge)


def simple_only_if_one_step(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """A packet is marked `simple` only in a low-risk cycle of one batch."""
    if event.sent.simple and (event.sent.round > 1 or cycle.multi_batch or cycle.high_risk):
        fix = "leave out simple, and give pre_dispatch_evidence"
        yield Reason("dispatch-blocked", "this cycle has several batches or high risk", fix)


def input_is_named(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """A later batch says which result it builds on, and that result was accepted for such use and still applies."""
    judged = [sent for sent in cycle.batches if sent.stage is Stage.JUDGED and not is_reviewer(sent.role)]
    if event.input is None:
        if judged and event.sent.purpose is not Purpose.REVIEW:
            fix = f"set payload.input.source to one of {', '.join(Source)}"
            yield Reason("dispatch-blocked", f"{event.sent.batch_id} does not name its input", fix)
        return
    if event.input.source is Source.CLEAN_BASELINE:
        return
    fallback = event.sent.candidate or (judged[-1].batch_id if judged else None)
    if (prior := cycle.batch(event.input.batch_id or fallback)) is None:
        yield Reason("dispatch-blocked", "payload.input names no batch of this cycle", "name one, or clean_baseline")
        return
    made = prior.disposition
    if event.input.source is Source.AUTHORITY_INPUT and not (
        made and made.accepted_as is AcceptedAs.AUTHORITATIVE_INPUT
    ):
        message = f"{prior.batch_id} was not accepted as authoritative_input"
        yield Reason("promotion-unproven", message, "build on it as working_material")
    for premise, was in made.premises.items() if made else ():
        if (now := event.input.premises.get(premise)) != was:
            message = f"the evidence of {prior.batch_id} rests on {premise} {was!r}, and payload.input has {now!r}"
            yield Reason("dispatch-blocked", message, "gather that evidence again, from a clean_baseline")


def gains_something(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """New work advances an unfinished condition of the anchor, or unblocks one."""
    new = event.sent
    if new.purpose is not Purpose.WORK or new.lane is Lane.DIAGNOSTIC or new.simple or event.unblocks:
        return
    unfinished = [goal for goal in cycle.anchor.goals if goal not in cycle.completed]
    if new.lane is not Lane.MAINLINE_OUTCOME:
        yield Reason("no-outcome-gain", f"{new.lane} work unblocks nothing", "say what it unblocks, or leave it")
    elif event.condition not in unfinished:
        way = (f"name one of {unfinished}",) if unfinished else cycle.steps_to_close
        message = f"{event.condition!r} is not an unfinished condition of the anchor"
        yield Reason.mended_by("no-outcome-gain", message, *way)


def repair_is_earned(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """Open defects are repaired before new work, and a repair needs both a defect and room in the budget."""
    new = event.sent
    if new.purpose is Purpose.WORK and new.lane is not Lane.DIAGNOSTIC and cycle.defects:
        fix = "send a batch whose purpose is repair, or let the user waive them"
        yield Reason("repair-not-allowed", f"new work would pass over: {'; '.join(cycle.defects)}", fix)
    if new.purpose is Purpose.REPAIR and not cycle.defects:
        message = "no acceptance blocker or worker regression is open"
        yield Reason("repair-not-allowed", message, "leave it in the backlog, or send it as new work")
    if new.purpose is Purpose.REPAIR and cycle.repairs_spent >= cycle.repair_budget:
        message = f"{cycle.repairs_spent} of {cycle.repair_budget} repairs are spent"
        way = "the user may allow more:", cycle.command("decide", "--extra-repairs", "1")
        yield Reason.mended_by("repair-not-allowed", message, *way)


def method_is_not_worn_out(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """After two failed attempts at the same kind of failure, the next attempt uses a different method."""
    failed = failed_attempts(cycle.batches, cycle.defects, event.sent.failure_class)
    if (
        event.sent.purpose is Purpose.REPAIR
        and len(failed) >= 2
        and event.sent.method in {sent.method for sent in failed}
    ):
        message = f"{', '.join(sent.batch_id for sent in failed)} left this failure unresolved"
        yield Reason("same-failure-class", message, "find the root cause and name another payload.method, or stop")


def drift_is_checked(cycle: Cycle, event: Dispatch) -> Iterator[Reason]:
    """When a `cycle checkpoint` is due, it comes before more implementation and before the close."""
    due = cycle.drift_due
    if isinstance(event, Close) and not cycle.checked_since_last_batch:
        due = due or "the cycle is about to close"
    if due and not cycle.one_step and (isinstance(event, Close) or event.sent.lane is not Lane.DIAGNOSTIC):
        yield Reason.mended_by("drift-check-due", due, cycle.command("checkpoint", "--checkpoint", FILE))


def nothing_outstanding(cycle: Cycle, event: Close) -> Iterator[Reason]:
    """At the close, no blocker, regression, unmet condition, unsaved result or contradiction is open."""
    for fault in cycle.faults:
        way = "see to it in another batch, or let the user waive it:", _waive(cycle, fault)
        yield Reason.mended_by("bundle-inconsistent", f"still open: {fault}", *way)
    if cycle.persistence_owed_by:
        fix = "send a batch whose purpose is persistence, and judge it with a persistence_readback"
        yield Reason("bundle-inconsistent", f"what {cycle.persistence_owed_by} had to persist is not read back", fix)


def last_result_reviewed(cycle: Cycle, event: Close) -> Iterator[Reason]:
    """A high-risk cycle closes only after a review has passed the last result that counted as progress."""
    counted = [sent for sent in cycle.batches if sent.disposition and sent.disposition.is_progress]
    if cycle.high_risk and counted:
        later = (sent.disposition for sent in cycle.batches[cycle.batches.index(counted[-1]) :] if sent.candidate)
        if not any(made and (made.verdicts or Verdicts()).passed for made in later):
            message = f"the risk is high, and no review has passed {counted[-1].batch_id}"
            yield Reason("promotion-unproven", message, "send it to a new reviewer, and judge that review")


def notice_acknowledged(cycle: Cycle, event: Withdrawn) -> Iterator[Reason]:
    """A withdrawn batch is recovered only after its recipient has answered BATCH_SUPERSEDED."""
    if not event.acknowledged:
        message = f"the recipient of {event.batch_id} may not know that it is superseded"
        way = "retire the role, or report its answer:", cycle.command("push", "--message", FILE)
        yield Reason.mended_by("dispatch-blocked", message, *way)


def read_is_earned(cycle: Cycle, event: Read) -> Iterator[Reason]:
    """The controller reads a thread only once after each of its reports, or when the user asks."""
    if not (cycle.may_read or event.asked_by_user):
        yield Reason("parked", "nothing was pushed since the last read", "wait for a push", retryable=True)


def anchor_has_authority(cycle: Cycle, event: Decision) -> Iterator[Reason]:
    """A new anchor says who authorized it, and how it differs from the last."""
    if event.anchor and not (event.anchor.authority.strip() and event.anchor.difference.strip()):
        yield Reason("no-outcome-gain", "the anchor cannot be edited", "give the new one an authority and a difference")


def aims_at_what_is_open(cycle: Cycle, event: Decision) -> Iterator[Reason]:
    """A decision answers a question that is open, and waives only faults that are open."""
    ids = [question.id for question in cycle.questions]
    absent = [*({event.question} - {None, *ids}), *(fault for fault in event.only if fault not in cycle.faults)]
    for name in absent:
        yield Reason.mended_by("not-found", f"{name!r} is not open in cycle {cycle.id}", cycle.command("status"))


def closeout_read_back(cycle: Cycle, event: Finish) -> Iterator[Reason]:
    """The closing batch was delivered, and its result was read and says `writer closed`."""
    if not (cycle.batches[-1].stage is Stage.REPORTED and event.delivered and event.closure.writer_closed):
        fix = "report the closeout's delivery and result, and read back `writer closed`"
        yield Reason("writer-not-closed", "the closeout has not shown that the writer is closed", fix)


def writer_is_stopped(cycle: Cycle, event: Finish | Stop) -> Iterator[Reason]:
    """A cycle ends only after every thread that may have written was seen to have stopped."""
    readback: Readback | None = event.closure.readback if isinstance(event, Finish) else event.readback
    executor = cycle.executor
    given_work = executor and any(sent.thread_id == executor.thread_id for sent in cycle.batches)
    if (given_work or (isinstance(event, Stop) and event.duplicates)) and not (readback and readback.stopped):
        again = cycle.command("stop" if isinstance(event, Stop) else "close", "--readback", FILE)
        way = "stop it and its commands;", again
        yield Reason.mended_by("writer-not-closed", "the writer is not proven stopped", *way)


def _last_written(cycle: Cycle) -> Sent | None:
    return next((sent for sent in reversed(cycle.batches) if not is_reviewer(sent.role)), None)
