import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statemachines.tasks.documents.handoff import read_handoff, read_review
from statemachines.tasks.facts import Evidence
from tests.tasks.team import GOOD


@pytest.fixture
def dispatch(team):
    team.init()
    return team.reserve()


def status_of(text):
    return read_handoff(Evidence("h.md", "0" * 64), text if isinstance(text, bytes) else text.encode()).status


def test_one_invocation_claims_and_repeats_change_nothing(team, dispatch):
    team.claim(dispatch)
    head = team.project.journal.head()
    assert team.claim(dispatch).state == "CLAIMED"
    assert team.project.journal.head() == head
    with team.refused("already-claimed"):
        team.dispatches.claim(dispatch, "session", "another call")
    team.dispatches.complete(dispatch, "worker")
    head = team.project.journal.head()
    assert team.dispatches.complete(dispatch, "worker").state == team.claim(dispatch).state == "COMPLETED"
    assert team.project.journal.head() == head
    with team.refused("already-claimed"):
        team.dispatches.complete(dispatch, "another worker")


def test_only_the_identified_worker_completes(team, dispatch):
    with team.refused("dispatch-required"):
        team.dispatches.claim(dispatch, "session", "call", role="general-purpose")
    team.claim(dispatch)
    team.dispatches.identify(dispatch, "worker", effort="high")
    assert [command.split()[2] for command in team.tasks.inspect("t").next] == ["recover"]
    with team.refused("already-claimed"):
        team.dispatches.complete(dispatch, "another worker")
    assert team.dispatches.complete(dispatch, "worker").usage.effort == "high"


def test_each_ending_belongs_to_its_state(team, dispatch):
    with team.refused("wrong-state", saying="claim it first"):
        team.dispatches.complete(dispatch, "worker")
    team.claim(dispatch)
    for ending in (team.dispatches.cancel, team.dispatches.reject):
        with team.refused("wrong-state", saying="recover"):
            ending(dispatch, "changed my mind")
    assert (
        team.dispatches.fail(dispatch, "crashed").state == team.dispatches.fail(dispatch, "crashed").state == "FAILED"
    )
    with team.refused("wrong-state"):
        team.dispatches.complete(dispatch, "worker")


@pytest.mark.parametrize(
    ("ending", "state"),
    [
        ({}, "COMPLETED"),
        ({"handoff": None}, "COMPLETED"),
        ({"handoff": "Status: PARTIAL"}, "FAILED"),
        ({"handoff": "All done!"}, "FAILED"),
        ({"handoff": "Status: COMPLETE\n" + "x" * 2**21}, "FAILED"),
        ({"cut_off": "the turn limit was reached"}, "FAILED"),
    ],
    ids=["complete", "none", "partial", "no status", "too large", "cut off"],
)
def test_a_delivery_ends_as_its_handoff_and_runtime_say(team, dispatch, ending, state):
    ended = team.run(dispatch, **ending)
    assert ended.state == state
    assert ended.diagnosis_code == ("incomplete" if state == "FAILED" else None)


@pytest.mark.parametrize("trap", ["nothing", "pipe", "link"])
def test_a_review_needs_a_handoff_that_is_a_file_of_the_project(team, trap):
    team.init()
    team.to_review()
    review = team.claim(team.reserve(kind="review"))
    if trap == "pipe":
        os.mkfifo(review.handoff)
    elif trap == "link":
        os.symlink(team.write("../outside.md", f"Status: COMPLETE\n{team.block()}"), review.handoff)
    assert team.dispatches.complete(review.id, "reviewer").state == "FAILED"


@pytest.mark.parametrize(
    "text",
    [
        "**Status:** COMPLETE",
        "**Status**: **COMPLETE**",
        "## Status: COMPLETE ##",
        "- Status: `COMPLETE`",
        "1. status: Complete.",
        "> Status: COMPLETE — all tests pass",
        "| Status | COMPLETE |",
        "- Status: partial fix only\n- Status: OPEN\nStatus: COMPLETE",
        "✅ Status: ✅ COMPLETE",
        "## Status\n\nCOMPLETE",
        "```\nStatus: COMPLETE\n```",
        "Status: COMPLETE\n```\nthe template said\nStatus: PARTIAL\n```",
        "Done\r\nStatus: COMPLETE\r\n".encode("utf-16"),
        "Status: COMPLETE".encode("utf-8-sig"),
        "Status: COMPLETE\ncafé".encode("cp1252"),
    ],
)
def test_a_status_is_read_however_it_is_dressed_or_saved(text):
    assert status_of(text) == "COMPLETE"


@pytest.mark.parametrize(
    "text",
    [
        "Status: INCOMPLETE",
        "Status: NOT COMPLETE",
        "Status: COMPLETE or PARTIAL",
        "Status: COMPLETE | PARTIAL",
        "Status: COMPLETE when the tests pass",
        "Status: COMPLETE?",
        "Status: Completed (partially)",
        "Status: COMPLETE - not yet, tests remain",
        "Status: BLOCKED\n- Status: complete",
        "I will write Status: COMPLETE later",
        "~~Status: COMPLETE~~",
        "<!-- Status: COMPLETE -->",
        "- [ ] Status: COMPLETE",
        "Status: PARTIAL\nStatus: COMPLETE",
        "```\nthe template said\nStatus: COMPLETE\n```",
    ],
)
def test_a_doubtful_status_is_not_complete(text):
    assert status_of(text) != "COMPLETE"


PIECES = ["```", "~~~~", "nccgs-review", "\n", "\r", "Status", ":", "PARTIAL", "*", "{", "}", " ", "\x00", "é", "|"]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join).map(str.encode) | st.binary())
def test_no_handoff_crashes_the_reader_or_passes_by_accident(content):
    assert status_of(content) != "COMPLETE"
    assert read_review(content, "t", "contract", "snapshot").problems


@pytest.mark.parametrize("unit", [" ", "`", "*", "-", "status ", "<", "1.", "status: complete |"])
def test_a_handoff_of_the_largest_size_is_read(unit):
    assert status_of("Status: PARTIAL\n" + unit * (2**21 // len(unit)) + "x") == "PARTIAL"


def test_an_operator_reconciles_with_evidence_and_never_completes(team, dispatch):
    team.claim(dispatch)
    request = {"status": "failed", "reason": "The process is gone", "reference": team.cite("ps shows nothing")}
    with team.invalid("status must be one of failed, cancelled"):
        team.tasks.dispatch_reconcile("t", dispatch, request | {"status": "completed"})
    with team.refused("evidence-altered"):
        team.tasks.dispatch_reconcile(
            "t", dispatch, request | {"reference": {"path": "src/app.py", "sha256": "0" * 64}}
        )
    assert team.tasks.dispatch_reconcile("t", dispatch, request).state == "FAILED"
    assert team.tasks.inspect("t").budget.spent == 1


def test_cancelling_a_task_gives_up_a_worker_that_was_never_launched(team, dispatch):
    view = team.tasks.cancel("t", "Giving up")
    assert (view.state, [each.state for each in view.dispatches]) == ("CANCELLED", ["CANCELLED"])
    team.init("next")
    assert team.reserve("next")  # its paths are free again


def test_recover_settles_everything_so_that_the_task_can_be_cancelled(team, dispatch):
    team.claim(dispatch)
    team.reserve(paths=["docs"])
    with team.refused("dispatch-unsettled"):
        team.tasks.cancel("t", "Giving up")
    assert [d.state for d in team.tasks.recover("t", "The laptop died").dispatches] == ["FAILED", "CANCELLED"]
    assert team.tasks.cancel("t", "Giving up").state == "CANCELLED"
    with team.refused("wrong-state"):
        team.reserve()


def test_resume_shows_the_checkpoint_and_what_is_in_flight(team, dispatch):
    team.tasks.checkpoint("t", "Halfway through the parser")
    resumed = team.tasks.resume("t")
    assert (resumed.checkpoint, resumed.dispatches[0].state, resumed.budget.spent) == (
        "Halfway through the parser",
        "RESERVED",
        1,
    )


def test_a_policy_can_require_observed_effort(team):
    team.policy(requireObservedEffort=True)
    team.init()
    unobserved = team.implement()
    team.tasks.verify("t", "tests")
    with team.refused("effort-unobserved"):
        team.tasks.record("t", "implementation", dispatch=unobserved)
    team.tasks.record("t", "implementation", dispatch=team.implement(usage={"effort": "high"}))


def test_a_stage_needs_a_completed_dispatch_of_its_own_task_and_kind(team, dispatch):
    team.init("other")
    team.run(dispatch, {"src/app.py": GOOD}, handoff="Status: PARTIAL")
    scout, foreign = team.run(team.reserve(kind="analysis")).id, team.implement("other")
    team.tasks.verify("t", "tests")
    for unfit in (dispatch, scout, foreign):
        with team.refused("dispatch-unfit"):
            team.tasks.record("t", "implementation", dispatch=unfit)


def test_a_writer_that_started_and_failed_undermines_earlier_work(team, dispatch):
    team.run(dispatch, {"src/app.py": GOOD})
    team.tasks.verify("t", "tests")
    team.run(team.reserve(), handoff="Status: PARTIAL")
    with team.refused("dispatch-unfit", saying="did not complete"):
        team.tasks.record("t", "implementation", dispatch=dispatch)
    later = team.implement()
    unstarted = team.reserve()
    with team.refused("dispatch-unsettled"):
        team.tasks.record("t", "implementation", dispatch=later)
    team.dispatches.fail(unstarted, "the launch was refused")
    team.tasks.record("t", "implementation", dispatch=later)


def test_a_dispatch_certifies_one_stage_once(team):
    team.init()
    worker = team.to_review()
    team.judge(verdict="CHANGES_REQUIRED")
    with team.refused("dispatch-consumed"):
        team.tasks.record("t", "implementation", dispatch=worker)


def test_a_session_leaves_its_tree_only_when_it_has_ended_or_is_unbound(team):
    team.init("root")
    team.init("child", parent="root")
    team.init("other")
    team.tasks.bind("root", "s")
    team.tasks.bind("child", "s")
    team.tasks.cancel("child", "Not needed")
    assert team.tasks.bound_to("s") == "root"
    with team.refused("session-bound"):
        team.tasks.bind("other", "s")
    assert team.tasks.unbind("root") == ("s",)
    team.tasks.bind("other", "s")
    team.tasks.cancel("other", "Not needed")
    assert team.tasks.bound_to("s") is None
    team.tasks.bind("root", "s")
