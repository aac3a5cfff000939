import pytest

from statemachines.kernel.documents import dump
from tests.cer.controller import CANDIDATE, EMPTY, PROGRESS, listing, readback

IDLE, RUNNING = readback("stopped", "unchanged"), readback("running", "unchanged")


@pytest.fixture
def unknown(c):
    """The create of E1 has timed out."""
    c.start()
    c.create_role("E1", listing({"threadId": "old", "title": "E1:01｜Rename"}))
    c.create_failed("timeout")
    return c


def found(c, *threads):
    made = ({"threadId": thread, "tag": c.status().roles[-1].tag} for thread in threads)
    return listing({"threadId": "old", "title": "E1:01｜Rename"}, {"threadId": "unrelated"}, *made)


def test_a_create_starts_from_a_complete_listing_and_its_prompt_holds_no_work(c):
    c.start()
    with c.refused("reconcile-first"):
        c.create_role("E1", {"complete": False})
    [role] = c.create_role("E1", EMPTY).roles
    assert (role.title, role.operation.value) == ("E1:01｜Rename", "pending")
    assert "dry" not in role.prompt
    with c.refused("reconcile-first"):
        c.create_role("E1", EMPTY)


def test_an_unknown_create_is_reconciled_not_retried(unknown):
    for retry in (lambda: unknown.create_role("E1", EMPTY), lambda: unknown.created("t-1")):
        with unknown.refused("reconcile-first"):
            retry()
    assert unknown.reconcile(found(unknown, "t-1")).roles[0].operation.value == "pending"
    with unknown.refused("reconcile-first"):
        unknown.created("t-2")
    view = unknown.hello("E1", "t-1")
    assert (view.state.value, view.roles[0].operation.value) == ("READY", "confirmed")


def test_the_user_may_allow_a_new_create_after_two_complete_empty_listings(unknown):
    unknown.reconcile(found(unknown))
    unknown.reconcile({"complete": False})
    with unknown.refused("reconcile-first", saying="1 of 2"):
        unknown.decide({"allowCreate": True})
    assert "--allow-create" in unknown.reconcile(found(unknown)).next[0]
    unknown.decide({"allowCreate": True})
    with unknown.refused("reconcile-first"):
        unknown.create_role("E1", found(unknown, "late"))
    assert unknown.create_role("E1", found(unknown)).roles[0].operation.value == "pending"


def test_a_candidate_that_never_qualifies_can_be_retired(unknown):
    unknown.reconcile(found(unknown, "t-1"))
    with unknown.refused("reconcile-first", saying="cycle created --id 01 --thread t-1"):
        unknown.retire("E1", IDLE)
    unknown.created("t-1")
    unknown.retire("E1", IDLE)
    assert unknown.staff("E1").state.value == "READY"


def test_a_cut_off_listing_does_not_show_that_a_candidate_is_alone(unknown):
    assert unknown.reconcile({**found(unknown, "t-1"), "complete": False}).state.value == "BLOCKED"


@pytest.mark.parametrize(
    "readbacks",
    [
        {"t-1": IDLE},
        {"t-2": IDLE},
        {"t-1": IDLE, "t-2": RUNNING},
        {"t-1": RUNNING, "t-2": readback("stopped", "changed")},
    ],
)
def test_a_duplicate_is_chosen_only_when_all_are_accounted_for(unknown, readbacks):
    assert unknown.reconcile(found(unknown, "t-1", "t-2")).roles[0].operation.value == "duplicate"
    with unknown.refused("stop-unproven"):
        unknown.choose({"threadId": "t-1", "readbacks": readbacks})
    with unknown.refused("writer-not-closed"):
        unknown.stop()
    unknown.choose({"threadId": "t-1", "readbacks": {"t-1": RUNNING, "t-2": IDLE}})
    assert unknown.reconcile(found(unknown, "t-1", "t-2")).roles[0].candidates == ("t-1",)
    assert unknown.hello("E1", "t-1").state.value == "READY"


@pytest.mark.parametrize(
    "fault",
    [
        {"role": "E2"},
        {"targetRoot": "/x"},
        {"returnTarget": "x"},
        {"title": "E1"},
        {"zeroWrite": False},
        {"threadId": "x"},
    ],
)
def test_a_role_qualifies_by_a_matching_zero_write_ready(c, fault):
    c.start()
    with c.refused("role-not-ready"):
        c.create_role("R1", EMPTY)
    c.create_role("E1", EMPTY)
    c.created("t-1")
    with c.refused("role-not-ready", saying=next(iter(fault))):
        c.hello("E1", "t-1", **fault)
    with c.refused("role-not-ready"):
        c.order()
    assert c.hello("E1", "t-1") == c.hello("E1", "t-1")
    c.order()


def test_a_thread_that_vanishes_before_it_is_ready_is_replaced(c):
    c.start()
    c.create_role("E1", EMPTY)
    c.created("t-1")
    c.retire("E1", IDLE)
    assert c.staff("E1").state.value == "READY"
    c.order()


def test_a_takeover_needs_the_executor_stopped_and_says_what_it_inherits(begun):
    begun.batch(**PROGRESS)
    with begun.refused("second-writer"):
        begun.create_role("E2", EMPTY)
    old = begun.order().open[0].packet
    begun.hear("BATCH_IN_PROGRESS")
    with begun.refused("stop-unproven"):
        begun.retire("E1", readback("unknown"))
    assert "--role E2" in begun.retire("E1", readback()).next[0]
    with begun.refused("role-reused"):
        begun.create_role("E1", EMPTY)
    begun.staff("E2")
    with begun.refused("role-reused"):
        begun.order("E1")
    with begun.refused("second-writer"):
        begun.order()
    begun.order(takeover="src/cli.py is half edited")
    with begun.refused("batch-superseded"):
        begun.hear(packet=old)
    assert begun.hear().state.value == "ADJUDICATING"


def test_nobody_else_starts_a_batch_at_a_root_that_has_an_executor(begun):
    stray = {"threadId": "stray", "role": "E9"}
    batches = begun.project.batches
    batches.receive("stray", batches.seal({**dump(begun.order().open[0].packet), **stray}))
    with begun.refused("second-writer"):
        batches.start("stray", "b1")
    begun.stop(readback())
    batches.start("stray", "b1")


def test_a_reviewer_serves_again_only_to_retest_its_own_scope(begun):
    begun.result()
    begun.review(blockers=["a typo"])
    begun.dispose()
    begun.checkpoint({"servesAnchor": True, "expectedDifference": "no typo", "mainlineReplaced": False})
    begun.result(purpose="repair")
    with begun.refused("role-reused"):
        begun.order("R1", **CANDIDATE, allowedScope=["docs/"])
    begun.review(outcome_verdict="pass")
    begun.dispose(**PROGRESS)
    begun.result()
    with begun.refused("role-reused"):
        begun.order("R1", **CANDIDATE)
    begun.review("R2")
