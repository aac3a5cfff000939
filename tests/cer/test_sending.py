import pytest

from tests.cer.controller import CANDIDATE, EVIDENCE, ON_COURSE, OUTCOME, PAYLOAD, PROGRESS, readback

SAFE = {"uniqueRecipient": True, "deduplicates": True}
SIMPLE = {"simple": True, "payload": {**PAYLOAD, "input": {"source": "clean_baseline"}}}


@pytest.fixture
def parked(begun):
    begun.order()
    return begun


def delivery(view):
    return view.open[-1].delivery.value


@pytest.mark.parametrize("kind", ["call_succeeded", "title", "mention"])
def test_only_evidence_about_the_message_itself_confirms_it(parked, kind):
    with parked.refused("not-delivery-evidence"):
        parked.sign(kind)
    with parked.refused("not-delivery-evidence"):
        parked.delivery({"kind": "receipt", "messageId": "another"})
    assert (delivery(parked.status()), parked.status().acceleration.mode) == ("delivery_unknown", "off")
    assert delivery(view := parked.sign("receipt")) == "confirmed_delivered"
    assert (view.acceleration.mode, view.state.value) == ("active", "POST_DISPATCH_PARKED")


@pytest.mark.parametrize("kind", ["platform_failure", "misrouted", "mismatch"])
def test_a_message_proven_undelivered_blocks_until_its_batch_is_replaced(parked, kind):
    assert delivery(view := parked.sign(kind)) == "not_delivered"
    assert "supersede" in view.next[0]
    parked.supersede("undelivered")
    parked.hear("BATCH_SUPERSEDED")
    assert parked.recover(readback("stopped", "unchanged")).state.value == "READY"
    assert parked.order().open[0].packet.batch_seq == 2


def test_an_unknown_message_gets_one_readback_and_one_resend(parked):
    packet = parked.packet
    with parked.refused("resend-not-allowed"):
        parked.resend(SAFE)
    parked.sign("absent")
    with parked.refused("resend-not-allowed"):
        parked.sign("absent")
    for doubt in SAFE:
        with parked.refused("resend-not-allowed"):
            parked.resend({**SAFE, doubt: False})
    assert parked.resend(SAFE).open[0].packet == packet
    with parked.refused("resend-not-allowed"):
        parked.resend(SAFE)
    assert parked.sign("absent").state.value == "BLOCKED"
    assert parked.hear().state.value == "ADJUDICATING"


def test_repeated_and_late_pushes_have_no_second_effect(parked):
    packet = parked.packet
    parked.hear()
    parked.dispose(**PROGRESS)
    parked.order()
    head = parked.project.journal.head()
    for kind in ("RESULT_READY", "BATCH_IN_PROGRESS", "BATCH_RECEIVED"):
        assert parked.hear(kind, packet).state.value == "POST_DISPATCH_PARKED"
    assert parked.project.journal.head() == head
    with parked.refused("digest-mismatch"):
        parked.hear(packet=packet, result={"done": False})


def test_a_message_id_is_bound_to_its_content(parked):
    assert parked.hear("BATCH_RECEIVED", messageId="m-1") == parked.hear("BATCH_RECEIVED", messageId="m-1")
    with parked.refused("digest-mismatch"):
        parked.hear(messageId="m-1")
    parked.hear(messageId="m-2")


def test_a_batch_id_is_used_once_and_its_sequence_number_rises(begun):
    order = {"payload": {**SIMPLE["payload"], "pre_dispatch_evidence": EVIDENCE}}
    begun.send({**order, "batchId": "b2", "batchSeq": 5})
    begun.hear()
    begun.dispose(**PROGRESS)
    with begun.refused("dispatch-blocked"):
        begun.send({**order, "batchId": "b2"})
    with begun.refused("stale-sequence"):
        begun.send({**order, "batchSeq": 5})
    begun.send(order)
    assert (begun.packet.batch_id, begun.packet.batch_seq) == ("b3", 6)


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ({"threadId": "other"}, "wrong-recipient"),
        ({"batchId": "b9"}, "wrong-recipient"),
        ({"payloadDigest": "0" * 64}, "digest-mismatch"),
        ({"result": None}, "invalid-input"),
        ({"type": "BATCH_SUPERSEDED"}, "not-delivery-evidence"),
    ],
)
def test_a_push_must_be_about_the_batch_as_it_was_sent(parked, fault, code):
    with parked.refused(code):
        parked.hear(**fault)


def test_a_parked_controller_waits_for_a_push(parked):
    for impatience in (parked.order, parked.dispose, parked.close, parked.read):
        with parked.refused("parked"):
            impatience()
    parked.read(asked_by_user=True)
    parked.hear()
    parked.read()
    with parked.refused("parked"):
        parked.read()


def test_a_lost_batch_blocks_the_cycle_until_it_is_recovered(parked):
    parked.lose("its turn ended with no push")
    for attempt in (parked.hear, parked.order):
        with parked.refused("recovery-required"):
            attempt()
    assert parked.recover(readback("running")).state.value == "POST_DISPATCH_PARKED"
    parked.lose("again")
    assert parked.recover(readback(result={"done": True})).state.value == "ADJUDICATING"
    with parked.refused("bundle-inconsistent", saying="delivery of b1 is not confirmed"):
        parked.dispose()
    parked.sign("receipt")
    parked.dispose()


def test_a_superseded_batch_is_acknowledged_and_recovered_before_the_next(parked):
    parked.hear("BATCH_IN_PROGRESS")
    parked.supersede("the user changed their mind")
    with parked.refused("dispatch-blocked"):
        parked.recover(readback())
    parked.hear("BATCH_SUPERSEDED")
    with parked.refused("stop-unproven"):
        parked.recover(readback("running"))
    with parked.refused("recovery-required"):
        parked.order()
    parked.recover(readback())
    assert parked.result().state.value == "ADJUDICATING"


def test_a_recipient_may_share_the_journal(parked):
    batches, thread = parked.project.batches, parked.packet.thread_id
    batches.receive(thread, parked.packet)
    batches.start(thread, "b1")
    batches.lose(thread, "b1", "its context was reset")
    assert parked.state == "BLOCKED"
    batches.recover(thread, "b1", readback(result={"done": True}))
    assert parked.state == "POST_DISPATCH_PARKED"
    parked.hear()
    parked.dispose()
    assert batches.show(thread, "b1").state.value == "RESULT_ACCEPTED"


@pytest.mark.parametrize("fault", [{"cycle": 2}, {"threadId": "t-9"}, {"returnTarget": "c-9"}, {"targetRoot": "/x"}])
def test_coordinates_come_from_the_roles_ready(begun, fault):
    order = {"payload": {**PAYLOAD, "pre_dispatch_evidence": EVIDENCE}, "cycle": 1, "targetRoot": "/project/"}
    with begun.refused("wrong-recipient"):
        begun.send({**order, **fault})
    assert begun.send(order).open[0].packet.thread_id == "E1-of-01"


def test_the_next_batch_waits_for_a_disposition_and_names_its_input(begun):
    begun.staff("R1")
    with begun.refused("dispatch-blocked", saying="no result to review"):
        begun.order("R1", **CANDIDATE)
    begun.result()
    with begun.refused("dispatch-blocked", saying="b1 has no disposition"):
        begun.order()
    begun.dispose(**PROGRESS)
    with begun.refused("dispatch-blocked", saying="does not name its input"):
        begun.order(input=None)
    with begun.refused("promotion-unproven"):
        begun.order(input={"source": "authority_input"})
    begun.order(input={"source": "working_material"})


def test_required_persistence_is_read_back_before_more_work(begun):
    begun.batch(persistence_required=True)
    with begun.refused("dispatch-blocked", saying="persist"):
        begun.order()
    begun.result(purpose="persistence")
    begun.dispose(persistence_readback="PLAN.md says so", **PROGRESS)
    begun.order()


def test_evidence_is_reused_only_while_its_premises_hold(begun):
    begun.batch(premises={"commit": "abc"}, **PROGRESS)
    with begun.refused("dispatch-blocked", saying="commit"):
        begun.order(input={"source": "diagnostic_evidence", "premises": {"commit": "def"}})
    begun.order(input={"source": "diagnostic_evidence", "premises": {"commit": "abc"}})


@pytest.mark.parametrize("kind", [{"multiBatch": True}, {"multiBatch": False, "highRisk": True}])
def test_a_long_or_risky_cycle_sends_nothing_simple(c, kind):
    c.start(**kind)
    c.staff("E1")
    with c.refused("dispatch-blocked"):
        c.send(SIMPLE)


def test_one_simple_batch_needs_no_evidence_bundle_or_checkpoint(c):
    c.start(multiBatch=False)
    c.staff("E1")
    c.send(SIMPLE)
    c.resume()
    c.hear()
    c.dispose(bundle=None, **PROGRESS)
    with c.refused("dispatch-blocked"):
        c.send(SIMPLE)
    assert c.close().state.value == "CLOSING"


@pytest.mark.parametrize("idle", [{"lane": "mechanism_improvement"}, {"condition": "nicer logs"}])
def test_work_that_gains_nothing_is_not_sent(begun, idle):
    with begun.refused("no-outcome-gain"):
        begun.order(evidence=idle)
    begun.order(evidence={**idle, "unblocks": "the tests cannot run without it"})


def test_a_finished_condition_takes_no_more_work(begun):
    begun.batch(completed_conditions=[OUTCOME], **PROGRESS)
    with begun.refused("no-outcome-gain"):
        begun.order()
    begun.order(evidence={"lane": "diagnostic"})


def test_a_new_anchor_names_its_authority_and_makes_a_checkpoint_due(begun):
    with begun.refused("no-outcome-gain"):
        begun.decide({"anchor": {"outcome": "keep an alias"}})
    begun.decide({"anchor": {"outcome": "keep an alias", "authority": "the user", "difference": "old scripts run"}})
    with begun.refused("drift-check-due", "no-outcome-gain"):
        begun.order()
    begun.checkpoint(ON_COURSE)
    begun.order(evidence={"condition": "keep an alias"})


def test_a_checkpoint_is_due_after_two_batches_without_progress(begun):
    begun.batch()
    begun.batch(**PROGRESS)
    begun.batch()
    assert begun.batch().acceleration.mode == "partial"
    with begun.refused("drift-check-due"):
        begun.order()
    begun.checkpoint(ON_COURSE)
    begun.order()


@pytest.mark.parametrize("doubt", [{"servesAnchor": False}, {"expectedDifference": ""}, {"mainlineReplaced": True}])
def test_after_a_resume_only_diagnosis_goes_out_until_a_checkpoint_passes(begun, doubt):
    begun.resume()
    begun.checkpoint({**ON_COURSE, **doubt})
    with begun.refused("drift-check-due"):
        begun.order()
    begun.order(evidence={"lane": "diagnostic"})


def test_a_batch_that_its_recipient_has_closed_can_still_be_withdrawn(parked):
    parked.hear()
    parked.project.batches.accept(parked.packet.thread_id, parked.packet.batch_id)
    parked.supersede("no longer wanted")
    parked.hear("BATCH_SUPERSEDED")
    assert parked.recover(readback()).state.value == "READY"
