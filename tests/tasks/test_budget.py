import pytest

from tests.tasks.team import BAD, GOOD


def test_a_fast_task_has_two_deliveries_and_no_outcome_refunds_one(team):
    team.init(fast=True)
    team.dispatches.cancel(team.reserve(), "not needed")
    team.dispatches.fail(team.reserve(), "no such role")
    with team.refused("slot-protected", saying="2 for review, 1 for repair, 1 for qa"):
        team.reserve()
    assert team.tasks.inspect("t").budget.spent == 2


def test_protected_slots_go_to_their_own_kinds_until_all_are_spent(team):
    team.init(fast=True)
    team.spend(1)
    team.to_review()
    team.judge(verdict="CHANGES_REQUIRED")
    repair = team.run(team.reserve_repair(), {"src/app.py": GOOD + "# why\n"}).id
    team.run(team.reserve(kind="analysis", purpose="qa"))
    team.tasks.verify("t", "tests")
    team.tasks.record("t", "implementation", dispatch=repair)
    team.judge()
    with team.refused("budget-exhausted", saying="task extend --id t"):
        team.reserve(kind="analysis")
    assert team.tasks.advance("t").state == "DONE"


def test_an_audit_protects_one_review(team):
    team.init_audit(limits={"maxDispatches": 3})
    team.spend(2, kind="analysis")
    with team.refused("slot-protected"):
        team.reserve(kind="analysis")


def test_the_first_reservation_pins_the_limits(team):
    team.init()
    team.spend(1, limits={"maxDispatches": 7})
    team.spend(1, limits={"maxDispatches": 7})
    for limits in ({"maxDispatches": 8}, {"maxCostUsd": 1}):
        with team.refused("limits-pinned"):
            team.reserve(limits=limits)
    assert team.tasks.inspect("t").budget.limit == 7


def test_a_reservation_may_lower_but_not_raise_what_the_intake_set(team):
    team.init(limits={"maxDispatches": 8})
    with team.refused("limits-pinned"):
        team.reserve(limits={"maxDispatches": 9})
    team.reserve(limits={"maxDispatches": 7})


def test_a_child_pins_its_parents_limits_and_spends_every_ancestors_free_slots(team):
    team.init("root", fast=True)
    team.init("child", parent="root")
    team.init("grandchild", parent="child")
    with team.refused("limits-pinned"):
        team.reserve("root", limits={"maxDispatches": 50})
    team.spend(2, "grandchild")
    with team.refused("slot-protected", saying="root has spent 2"):
        team.reserve("grandchild")
    assert [team.tasks.inspect(id).budget.spent for id in ("root", "child", "grandchild")] == [2, 2, 2]


def test_review_rounds_are_counted_at_reservation_until_an_operator_adds_one(team):
    team.init(fast=True)
    team.to_review()
    team.spend(2, kind="review")
    with team.refused("review-rounds-exhausted"):
        team.reserve(kind="review")
    team.tasks.extend_review(
        "t", {"previousLimit": 2, "maxReviews": 3, "reason": "Once more", "reference": team.cite()}
    )
    team.reserve(kind="review")


@pytest.mark.parametrize(("limit", "metric"), [("maxDurationMs", "durationMs"), ("maxCostUsd", "costUsd")])
def test_a_ceiling_counts_descendants_and_refuses_once_reached(team, limit, metric):
    team.init("root", limits={limit: 100_000})
    team.init(parent="root")
    team.implement(usage={metric: 99_999})
    team.implement(usage={metric: 1})
    with team.refused("budget-exhausted", saying=metric):
        team.reserve()
    team.tasks.lift("root", metric, "approved")
    team.reserve()


def test_unknown_spend_blocks_until_an_operator_supplies_it(team):
    team.init(limits={"maxCostUsd": 5})
    team.spend(1)  # never started, so it cost nothing
    team.implement(usage={"costUsd": 0})
    worker = team.implement()
    with team.refused("spend-unknown", saying=worker):
        team.reserve()
    team.dispatches.measure(worker, {"costUsd": 2})
    with team.refused("already-measured"):
        team.dispatches.measure(worker, {"costUsd": 1})
    assert team.tasks.telemetry("t").cost_usd.total == 2
    team.reserve()


def test_a_cost_ceiling_is_invalid_under_claude_code(team, monkeypatch):
    team.init("before", limits={"maxCostUsd": 5})
    with team.invalid("reports no cost"):
        team.tasks.bind("before", "session")
    monkeypatch.setenv("CLAUDECODE", "1")
    with team.invalid("reports no cost"):
        team.init(limits={"maxCostUsd": 5})


def test_an_extension_names_the_true_limit_a_larger_one_and_a_real_file(team):
    team.init("root")
    team.init(parent="root", fast=True)
    team.spend(1)
    dispatch = team.reserve()
    good = {"previousLimit": 6, "maxDispatches": 7, "reason": "One more", "reference": team.cite()}
    with team.refused("dispatch-unsettled"):
        team.tasks.extend_dispatch("t", good)
    team.run(dispatch)
    forged = {**good["reference"], "sha256": "0" * 64}
    for fault in ({"previousLimit": 5}, {"maxDispatches": 6}, {"reference": forged}):
        with team.refused("bad-extension"):
            team.tasks.extend_dispatch("t", good | fault)
    budget = team.tasks.extend_dispatch("t", good).budget
    assert (budget.limit, budget.spent, sum(budget.protected.values())) == (7, 2, 4)
    assert team.tasks.inspect("root").budget.limit == 12


def test_a_request_key_makes_a_reservation_repeatable(team):
    team.init()
    first = team.reserve(requestKey="k")
    team.run(first, {"src/app.py": GOOD})
    assert team.reserve(requestKey="k") == first
    with team.refused("key-conflict"):
        team.reserve(requestKey="k", paths=["docs"])
    assert team.tasks.inspect("t").budget.spent == 1


def test_telemetry_keeps_unknown_apart_from_zero(team):
    team.init()
    assert team.tasks.telemetry("t").tokens == (None, None, 0)
    team.spend(1)
    team.implement(source=BAD, usage={"tokens": 10, "toolCalls": 0, "durationMs": 5, "model": "observed"})
    team.implement(usage={"toolCalls": 0, "durationMs": 7})
    totals = team.tasks.telemetry("t")
    assert (totals.duration_ms, totals.tool_calls) == ((12, 12, 1), (0, 0, 1))
    assert (totals.tokens, totals.cost_usd) == ((None, 10, 0.5), (None, None, 0))
    assert totals.observed_models == ("observed",)
