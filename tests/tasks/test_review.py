import pytest

from statemachines import Refused
from tests.tasks.team import BAD, GOOD, HIGH


@pytest.fixture
def ready(team):
    team.init()
    team.to_review(agent="author")
    return team


def payload(team, dispatch, **changes):
    said = {"verdict": "PASS", "criteriaMet": True, "findings": [], "conditions": []}
    return {"snapshot": team.tasks.inspect("t").snapshot, "dispatchId": dispatch, **said, **changes}


def test_a_review_is_reserved_only_for_recorded_work_that_still_holds(team):
    team.init()
    with team.refused("work-not-ready"):
        team.reserve(kind="review")
    team.to_review()
    team.write("src/app.py", GOOD + "# later\n")
    with team.refused("work-not-ready", saying="src/app.py"):
        team.reserve(kind="review")
    team.write("src/app.py", GOOD)
    team.reserve(kind="review")
    with team.refused("reviewer-in-flight"):
        team.reserve(kind="review")


def test_a_review_whose_work_moved_fails_at_launch_and_stays_spent(ready):
    review = ready.reserve(kind="review")
    ready.write("src/app.py", BAD)
    with pytest.raises(Refused, match="work-not-ready"):
        ready.claim(review)
    view = ready.tasks.inspect("t")
    assert (view.dispatches[-1].state, view.budget.reviews_spent) == ("FAILED", 1)


def test_a_second_launch_never_fails_a_claimed_review(ready):
    review = ready.claim(ready.reserve(kind="review")).id
    ready.write("src/app.py", BAD)
    with ready.refused("already-claimed"):
        ready.dispatches.claim(review, "session", "another call")


def test_the_reviewer_is_none_of_the_workers(ready):
    ready.run(ready.reserve(kind="analysis"), agent="scout")
    for worker in ("author", "scout"):
        review = ready.review(agent=worker)
        with ready.refused("reviewer-not-independent"):
            ready.tasks.record("t", "review", dispatch=review)
    assert ready.judge(agent="stranger").state == "REVIEW"


@pytest.mark.parametrize(
    "handoff",
    [
        lambda block: "Looks good",
        lambda block: block() + block(),
        lambda block: f"````markdown\n{block()}````",
        lambda block: block(taskId="other"),
        lambda block: block(contractHash="0" * 64),
        lambda block: block(snapshot="0" * 64),
        lambda block: block(verdict="APPROVED"),
        lambda block: block(findings=[HIGH | {"status": "NOTED"}]),
        lambda block: block(criteriaMet="true"),
        lambda block: block().replace('"verdict"', '"verdict": "BLOCKED", "verdict"'),
    ],
)
def test_a_review_needs_exactly_one_valid_block(ready, handoff):
    review = ready.run(ready.reserve(kind="review"), handoff=f"Status: COMPLETE\n{handoff(ready.block)}").id
    with ready.refused("review-block-invalid"):
        ready.tasks.record("t", "review", dispatch=review)
    assert "did not count" in ready.tasks.advance("t").launch.prompt


def test_a_quoted_block_does_not_count_beside_the_real_one(ready):
    handoff = f"Status: COMPLETE\r\n~~~\n{ready.block(verdict='BLOCKED')}~~~\n{ready.block()}".encode("utf-16")
    ready.run(ready.reserve(kind="review"), handoff=handoff)
    assert ready.tasks.advance("t").state == "DONE"


def test_a_payload_repeats_the_reviewer_exactly(ready):
    said = {"verdict": "BLOCKED", "criteriaMet": False, "conditions": [{"id": "C", "description": "Show the diff"}]}
    review = ready.review(**said, findings=[HIGH])
    for change in (
        {"verdict": "PASS"},
        {"criteriaMet": True},
        {"conditions": []},
        {"findings": []},
        {"evidence": ready.cite()},
    ):
        with ready.refused("review-mismatch"):
            ready.tasks.record("t", "review", payload(ready, review, **said | {"findings": [HIGH]} | change))
    assert ready.tasks.record("t", "review", payload(ready, review, **said, findings=[HIGH])).state == "REVIEW"


def test_without_the_review_contract_the_payload_alone_carries_the_verdict(team):
    team.policy(reviewContractRequired=False)
    team.init()
    team.to_review()
    review = team.run(team.reserve(kind="review")).id
    assert "--stage review --evidence" in team.tasks.advance("t").next[0]
    team.tasks.record("t", "review", payload(team, review))
    assert team.tasks.advance("t").state == "DONE"


def test_a_handoff_edited_after_completion_is_refused(ready):
    review = ready.review(verdict="CHANGES_REQUIRED")
    ready.write(ready.dispatches.show(review).handoff, f"Status: COMPLETE\n{ready.block()}")
    with ready.refused("evidence-altered"):
        ready.tasks.record("t", "review", dispatch=review)


@pytest.mark.parametrize(
    "objection",
    [
        {"criteriaMet": False},
        {"conditions": [{"id": "C", "description": "Once the tests pass"}]},
        {"findings": [HIGH]},
        {"findings": [HIGH | {"severity": "BLOCKER", "status": "ACCEPTED"}]},
    ],
)
def test_a_pass_must_be_earned(ready, objection):
    review = ready.review(**objection)
    with ready.refused("pass-not-earned"):
        ready.tasks.record("t", "review", dispatch=review)
    ready.judge(findings=[HIGH | {"status": "RESOLVED"}, HIGH | {"severity": "MEDIUM"}])


def test_a_review_of_other_source_is_stale(ready):
    review = ready.review()
    ready.write("src/app.py", GOOD + "# later\n")
    with ready.refused("stale-snapshot", saying="src/app.py"):
        ready.tasks.record("t", "review", dispatch=review)


def test_a_negative_verdict_counts_before_it_is_recorded(ready):
    ready.judge()
    ready.tasks.report("t", "success", "Fixed")
    ready.review(verdict="CHANGES_REQUIRED")
    with ready.refused("review-missing", saying="CHANGES_REQUIRED"):
        ready.tasks.close("t")


def test_an_earlier_pass_cannot_be_recorded_over_a_later_verdict(ready):
    earlier = ready.review()
    ready.review(verdict="BLOCKED")
    with ready.refused("dispatch-unfit", saying="overtaken"):
        ready.tasks.record("t", "review", dispatch=earlier)


def test_unchanged_work_is_reviewed_again_only_with_something_new(ready):
    assert ready.judge(verdict="CHANGES_REQUIRED").state == "WORK"
    with ready.refused("nothing-new"):
        ready.reserve(kind="review")
    cited = ready.cite("the benchmark")
    ready.review(verdict="BLOCKED", dispatch=ready.reserve(kind="review", evidence=cited))
    assert ready.tasks.inspect("t").state == "REVIEW"
    with ready.refused("nothing-new"):
        ready.reserve(kind="review", evidence=cited)
    ready.tasks.verify("t", "tests")
    ready.judge()
    assert ready.tasks.advance("t").state == "DONE"


def test_a_repair_that_changes_nothing_is_nothing_new(ready):
    ready.judge(verdict="CHANGES_REQUIRED")
    ready.tasks.record("t", "implementation", dispatch=ready.run(ready.reserve_repair()).id)
    with ready.refused("nothing-new"):
        ready.reserve(kind="review")


def test_more_work_goes_back_to_work_but_a_scout_leaves_the_review_standing(ready):
    ready.judge()
    ready.run(ready.reserve(kind="analysis"))
    assert ready.tasks.inspect("t").state == "REVIEW"
    ready.reserve()
    assert ready.tasks.inspect("t").state == "WORK"


def test_a_plan_that_revises_a_source_is_compared_before_review(team):
    team.init_audit(mode="plan", revises="docs/design.md")
    team.tasks.record("t", "analysis", dispatch=team.run(team.reserve(kind="analysis"), {"out.md": "# New\n"}).id)
    with team.refused("design-compare-missing"):
        team.reserve(kind="review")
    with team.invalid("baseline: src/app.py is not the pinned source"):
        team.tasks.design_compare("t", "src/app.py", "out.md")
    assert (
        "-# Design\n+# New" in (team.root / team.tasks.design_compare("t", "docs/design.md", "out.md").path).read_text()
    )
    note = HIGH | {"severity": "LOW"}
    review = team.review(findings=[note])
    with team.refused("design-compare-missing", saying="acceptanceImpact"):
        team.tasks.record("t", "review", dispatch=review)
    team.judge(findings=[note | {"acceptanceImpact": "None"}])
    assert team.tasks.advance("t").state == "DONE"


def test_a_later_pass_with_an_open_blocker_puts_an_earlier_one_in_doubt(ready):
    ready.judge()
    ready.tasks.report("t", "success", "Fixed")
    ready.review(findings=[HIGH])
    with ready.refused("review-missing", saying="open objections"):
        ready.tasks.close("t")
    assert HIGH["description"] in ready.tasks.advance("t").launch.prompt


def test_a_negative_review_that_cannot_be_recorded_points_to_new_work(ready):
    ready.write(ready.dispatches.show(ready.review(verdict="CHANGES_REQUIRED")).handoff, "edited")
    with ready.refused("evidence-altered", saying="reserve --id t --kind implementation"):
        ready.tasks.advance("t")


def test_a_review_without_a_block_is_said_to_have_no_verdict(ready):
    review = ready.run(ready.reserve(kind="review"), handoff="Status: COMPLETE\nLooks good")
    assert review.diagnosis == "the review gave no verdict: its handoff has no nccgs-review block"
