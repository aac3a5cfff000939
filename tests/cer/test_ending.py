import pytest

from statemachines.cer.catalogue import MACHINES
from tests.cer.controller import ON_COURSE, PROGRESS, readback

CLOSED = {"readback": readback(), "writerClosed": True}


def test_close_needs_a_checkpoint_after_the_last_batch(begun):
    begun.checkpoint(ON_COURSE)
    begun.result()
    with begun.refused("dispatch-blocked"):
        begun.close()
    begun.dispose(**PROGRESS)
    with begun.refused("drift-check-due"):
        begun.close()
    begun.checkpoint(ON_COURSE)
    assert begun.close(["PLAN.md"]).open[0].packet.payload["allowedScope"] == ["PLAN.md"]


@pytest.mark.parametrize("left", ["acceptance_blockers", "worker_regressions", "unmet_conditions", "contradictions"])
def test_close_leaves_nothing_open_that_the_user_has_not_waived(begun, left):
    begun.batch(**{left: ["something"]})
    begun.checkpoint(ON_COURSE)
    with begun.refused("bundle-inconsistent", saying="something"):
        begun.close()
    begun.decide({"waive": True})
    assert begun.close_out().backlog == ("something",)


def test_a_blocked_batch_holds_up_the_close_though_its_disposition_is_silent(begun):
    begun.order()
    begun.hear(result=None, blocker="no such file")
    begun.dispose()
    begun.checkpoint(ON_COURSE)
    with begun.refused("bundle-inconsistent", saying="no such file"):
        begun.close()
    begun.batch(**PROGRESS)
    assert begun.close_out().state.value == "CLOSED"


def test_close_leaves_no_persistence_gap(begun):
    begun.batch(persistence_required=True)
    begun.checkpoint(ON_COURSE)
    with begun.refused("bundle-inconsistent", saying="persist"):
        begun.close()


def test_a_cycle_is_closed_by_its_closeouts_result_and_a_stopped_writer(begun):
    begun.checkpoint(ON_COURSE)
    for step in (begun.close, begun.hear):
        with begun.refused("writer-not-closed"):
            begun.finish(CLOSED)
        assert step().state.value == "CLOSING"
    for doubt in ({"writerClosed": False}, {"readback": readback("running")}):
        with begun.refused("writer-not-closed"):
            begun.finish({**CLOSED, **doubt})
    assert "writer closed" in begun.finish(CLOSED).card
    with begun.refused("wrong-state"):
        begun.order()


def test_a_blocked_closeout_is_replaced(begun):
    begun.checkpoint(ON_COURSE)
    begun.close()
    begun.hear(blocker="a server still runs")
    with begun.refused("writer-not-closed", saying="a server still runs"):
        begun.finish(CLOSED)
    begun.supersede("stop the server first")
    begun.hear("BATCH_SUPERSEDED")
    begun.recover(readback())
    assert begun.close_out().state.value == "CLOSED"


def test_a_successor_can_close_what_its_predecessor_wrote(begun):
    begun.batch(**PROGRESS)
    begun.retire("E1", readback())
    begun.staff("E2")
    assert begun.close_out().state.value == "CLOSED"


def test_ticks_and_archives_that_fail_are_warnings(begun):
    begun.result()
    begun.review(outcome_verdict="pass")
    begun.dispose(**PROGRESS)
    begun.staff("R2")
    with begun.refused("writer-not-closed"):
        begun.tidy({})
    view = begun.close_out()
    titles = {"c-1": "🚀 C:01✓｜Rename", **{f"{role}-of-01": f"{role}:01✓｜Rename" for role in ("E1", "R1", "R2")}}
    assert view.archive == ("R1-of-01",)
    assert begun.tidy({"titles": titles, "archived": ["R1-of-01"]}).warnings == ()
    careless = begun.tidy({"titles": {**titles, "c-1": "untitled"}, "archived": ["R2-of-01"]})
    assert (careless.state.value, len(careless.warnings)) == ("CLOSED", 3)
    assert not begun.project.journal.verify(MACHINES).problems


def test_stop_needs_proof_once_the_executor_has_had_a_batch(begun):
    packet = begun.order().open[0].packet
    for doubt in (None, readback("running")):
        with begun.refused("writer-not-closed"):
            begun.stop(doubt)
    assert begun.stop(readback()).state.value == "STOPPED"
    with begun.refused("batch-superseded"):
        begun.project.batches.receive(packet.thread_id, packet)


def test_a_cycle_stopped_in_mid_batch_leaves_its_root_to_the_next(begun):
    begun.order()
    begun.hear("BATCH_IN_PROGRESS")
    begun.stop(readback())
    begun.start()
    begun.staff("E1")
    assert begun.result().state.value == "ADJUDICATING"


@pytest.mark.parametrize(("sources", "told"), [([], "write nothing"), (["PLAN.md"], "up to date")])
def test_the_closeout_is_told_one_thing_and_carries_the_checkpoint_that_was_made(begun, sources, told):
    begun.checkpoint(ON_COURSE)
    payload = begun.close(sources).open[0].packet.payload
    assert [words for words in ("write nothing", "up to date") if words in payload["objective"]] == [told]
    assert ON_COURSE["expectedDifference"] in payload["pre_dispatch_evidence"]["drift_conclusion"]
