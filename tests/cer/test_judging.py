from contextlib import nullcontext

import pytest

from tests.cer.controller import CANDIDATE, ON_COURSE, OUTCOME, PROGRESS, readback

PROOF = {"promotion_evidence": "the tests", "project_owner_anchor": "PLAN.md", "persistence_readback": "read it"}
AUTHORITY = {"accepted_as": "authoritative_input", **PROOF}
FAILS = ["a test fails"]


@pytest.fixture
def judging(begun):
    begun.result()
    return begun


def test_vocabularies_are_closed(judging):
    with judging.refused("invalid-input", saying="accepted_as must be one of evidence_only"):
        judging.dispose(accepted_as="working_candidate_v2")


@pytest.mark.parametrize("part", ["dispatch", "result", "ack"])
def test_a_bundle_agrees_with_what_was_sent(judging, part):
    sound = judging.bundle()
    for bundle in (
        None,
        {**sound, "delivery_state": "delivery_unknown"},
        {**sound, part: {**sound[part], "payloadDigest": "0"}},
    ):
        with judging.refused("bundle-inconsistent"):
            judging.dispose(bundle=bundle)
    assert judging.dispose().state.value == "READY"


@pytest.mark.parametrize("lacking", list(PROOF))
def test_promotion_needs_evidence_an_owner_and_a_readback(judging, lacking):
    for claim in ({}, {"accepted_as": "working_candidate", "authority_effect": "existing_authority_updated"}):
        with judging.refused("promotion-unproven", saying=lacking):
            judging.dispose(**{**AUTHORITY, **claim, lacking: None})
    judging.dispose(**AUTHORITY)
    judging.order(input={"source": "authority_input"})


@pytest.mark.parametrize(
    "gap", [{"unmet_conditions": ["docs"]}, {"contradictions": ["README says draft"]}, {"persistence_required": True}]
)
def test_a_result_with_a_gap_is_not_terminal(judging, gap):
    with judging.refused("promotion-unproven"):
        judging.dispose(accepted_as="terminal_deliverable", **gap)
    judging.dispose(accepted_as="terminal_deliverable")


@pytest.mark.parametrize("verdict", ["fail", "not_reviewed", "out_of_scope"])
def test_a_content_pass_is_no_outcome_pass(judging, verdict):
    assert judging.review(content_verdict="pass", outcome_verdict=verdict).state.value == "ADJUDICATING"
    with judging.refused("promotion-unproven", saying="outcome_verdict"):
        judging.dispose(**PROGRESS)
    judging.dispose()


@pytest.mark.parametrize("objection", [{"implementation_verdict": "fail"}, {"blockers": FAILS}])
def test_an_outcome_pass_does_not_outweigh_an_objection(judging, objection):
    judging.review(outcome_verdict="pass", **objection)
    with judging.refused("promotion-unproven"):
        judging.dispose(**PROGRESS)


def test_an_outcome_pass_is_progress_but_no_promotion(judging):
    judging.review(outcome_verdict="pass")
    with judging.refused("promotion-unproven", saying="authority_promotion_verdict"):
        judging.dispose(**AUTHORITY)
    judging.dispose(**PROGRESS)


def test_a_review_is_judged_with_its_verdicts(judging):
    judging.staff("R1")
    judging.result(role="R1", **CANDIDATE)
    with judging.refused("promotion-unproven"):
        judging.dispose()
    with judging.refused("invalid-input", saying="b2"):
        judging.dispose(batchId="b1", verdicts={})


def test_only_sound_mainline_work_is_progress(begun):
    begun.result(evidence={"lane": "diagnostic"})
    with begun.refused("no-outcome-gain"):
        begun.dispose(**PROGRESS)
    begun.dispose()
    begun.result()
    with begun.refused("no-outcome-gain"):
        begun.dispose(**PROGRESS, worker_regressions=["wrote outside its scope"])
    begun.dispose(**PROGRESS)
    begun.order()
    begun.hear(result=None, blocker="no such file")
    with begun.refused("no-outcome-gain"):
        begun.dispose(**PROGRESS)


def test_only_a_defect_earns_a_repair_and_new_work_cannot_pass_over_it(begun):
    assert begun.batch(adjacent_backlog=["tidy imports"], **PROGRESS).backlog == ("tidy imports",)
    with begun.refused("repair-not-allowed"):
        begun.order(purpose="repair")
    begun.batch(worker_regressions=FAILS)
    with begun.refused("repair-not-allowed"):
        begun.order()
    assert begun.repair().defects == ()


def test_nothing_but_the_user_adds_to_the_repair_budget(begun):
    begun.batch(acceptance_blockers=FAILS)
    begun.repair()
    begun.checkpoint(ON_COURSE)
    begun.batch(acceptance_blockers=FAILS)
    assert "budget is spent" in begun.repair(FAILS).questions[0]
    begun.decide({"answers": ["think of something"]})
    begun.checkpoint(ON_COURSE)
    with begun.refused("repair-not-allowed", saying="2 of 2"):
        begun.order(purpose="repair")
    begun.decide({"extraRepairs": 1})
    assert begun.repair().repairs_spent == 3


@pytest.mark.parametrize(("heard", "spent"), [("BATCH_IN_PROGRESS", 0), ("RESULT_READY", 1)])
def test_superseding_a_repair_refunds_no_attempt_that_gave_a_result(begun, heard, spent):
    begun.batch(acceptance_blockers=FAILS)
    begun.order(purpose="repair")
    begun.hear(heard)
    begun.supersede("try again")
    begun.hear("BATCH_SUPERSEDED")
    assert begun.recover(readback()).repairs_spent == spent


def test_a_third_attempt_in_a_failure_class_needs_another_method(c):
    c.start(repairBudget=5)
    c.staff("E1")
    c.batch(acceptance_blockers=FAILS)
    same = {"failureClass": "flag parsing", "method": "patch the regex"}
    c.repair(FAILS, **same)
    assert "second time" in c.repair(FAILS, **same).drift_due
    with c.refused("drift-check-due", "same-failure-class"):
        c.order(purpose="repair", **{**same, "method": "Patch  the regex"})
    c.checkpoint(ON_COURSE)
    with c.refused("same-failure-class"):
        c.order(purpose="repair", **{**same, "failureClass": "help text"})
    c.repair(**{**same, "method": "use argparse"})


@pytest.mark.parametrize(("third", "is_refused"), [("The HELP  is stale.", True), ("a typo", False)])
def test_a_failure_class_follows_from_the_defects_and_not_from_its_name(c, third, is_refused):
    c.start(repairBudget=5)
    c.staff("E1")
    c.batch(acceptance_blockers=["the help is stale"])
    c.repair(["the help is stale", "a leak"], failureClass="one")
    c.repair([third], failureClass="two")
    c.checkpoint(ON_COURSE)
    with c.refused("same-failure-class") if is_refused else nullcontext():
        assert c.order(purpose="repair").open[0].packet.payload["living_brief"]["open_findings"] == [f"open: {third}"]


def test_high_risk_work_is_neither_delivered_nor_closed_without_a_review(c):
    c.start(highRisk=True)
    c.staff("E1")
    c.result()
    with c.refused("promotion-unproven", saying="no review"):
        c.dispose(accepted_as="terminal_deliverable")
    c.dispose(**PROGRESS)
    c.checkpoint(ON_COURSE)
    with c.refused("promotion-unproven", saying="no review has passed b1"):
        c.close()
    c.review(outcome_verdict="pass")
    c.result()
    c.review("R2", outcome_verdict="pass")
    c.dispose(accepted_as="terminal_deliverable", **PROGRESS)
    assert c.close_out().unmet == ()


@pytest.mark.parametrize(("outcome", "left"), [(OUTCOME, ("b",)), ("another outcome", ("a", "b"))])
def test_a_result_for_a_replaced_anchor_does_not_complete_the_new_one(c, outcome, left):
    c.start(anchor={"outcome": OUTCOME, "conditions": ["a", "old"]})
    c.staff("E1")
    c.result(evidence={"condition": "a"})
    c.dispose(**PROGRESS, completed_conditions=["a"])
    assert [step.standing for step in c.result(evidence={"condition": "old"}).roadmap] == ["done", "in hand"]
    c.decide({"anchor": {"outcome": outcome, "conditions": ["a", "b"], "authority": "the user", "difference": "b"}})
    with c.refused("no-outcome-gain", saying="before the anchor was replaced"):
        c.dispose(**PROGRESS, completed_conditions=["b"])
    assert c.dispose().unmet == ()
    closed = c.close_out()
    assert (closed.unmet, "│ unmet: b\n" in closed.card) == (left, True)


def test_a_contradiction_stops_new_work_and_every_claim_until_it_is_read_back_as_gone(begun):
    begun.batch(contradictions=["README says draft"])
    with begun.refused("dispatch-blocked", saying="README says draft"):
        begun.order()
    begun.result(purpose="persistence")
    with begun.refused("promotion-unproven", saying="README says draft"):
        begun.dispose(**PROGRESS)
    assert begun.dispose(persistence_readback="read PLAN.md").unmet == ("README says draft",)
    begun.checkpoint(ON_COURSE)
    begun.result(purpose="persistence")
    with begun.refused("invalid-input", saying="persistence_readback"):
        begun.dispose(resolved_contradictions=["README says draft"])
    assert begun.dispose(resolved_contradictions=["README says draft"], persistence_readback="read it").unmet == ()
    assert begun.order().open


def test_a_decision_reaches_only_the_question_and_the_fault_that_it_names(begun):
    view = begun.batch(scope_change_requests=["rename --wet"], pause="the new help.", unmet_conditions=["a", "b"])
    second = view.blockers[1].commands[0].argv
    aimed = {"question": second[second.index("--question") + 1], "answers": ["it reads well"]}
    assert begun.decide(aimed).questions == view.questions[:1]
    with begun.refused("not-found"):
        begun.decide(aimed)
    assert begun.decide({"waive": True, "only": ["b"]}).unmet == ("a",)
    begun.decide({"answers": ["no"]})
    begun.checkpoint(ON_COURSE)
    assert begun.order().open[0].packet.payload["living_brief"]["user_feedback"][0].endswith("The user: it reads well")


def test_the_command_shown_for_a_spent_budget_adds_a_repair(c, cli, monkeypatch):
    c.start(repairBudget=0)
    c.staff("E1")
    [blocker] = c.batch(acceptance_blockers=FAILS).blockers
    monkeypatch.chdir(c.project.workspace.root)
    assert cli(*blocker.commands[0].argv[1:]).exit_code == 0
    assert c.repair().repairs_spent == 1


def test_a_scope_change_stops_for_the_user(judging):
    view = judging.dispose(scope_change_requests=["rename --wet too"])
    assert (view.state.value, view.defects) == ("BLOCKED", ())
    assert judging.decide({"answers": ["no"]}).drift_due
