import json
import shutil

import pytest

from statemachines import Project
from tests.tasks.team import GOOD, Team


def test_an_intake_has_every_problem_named_at_once(team):
    with team.invalid("objective is required"):
        team.tasks.init("t", {"schemaVersion": 1, "mode": "implement", "requiredChecks": ["tests"]})
    with team.invalid("requiredCheck is not a known key; did you mean requiredChecks?"):
        team.init(requiredCheck=["lint"])
    with team.invalid("at least one criterion"):
        team.init(requiredChecks=[])
    with team.invalid("sources names missing.md"):
        team.init(sources=["missing.md"])


@pytest.mark.parametrize("id", ["../up", "a/b", "..", "", "-x", "a b", "x" * 81, "語" * 27])
def test_an_id_cannot_leave_its_folder(team, id):
    with team.invalid("id: must be"):
        team.tasks.init(id, team.intake())


def test_ids_are_unique_and_must_exist(team):
    team.init()
    with team.refused("already-exists"):
        team.init()
    with team.refused("not-found"):
        team.tasks.inspect("other")
    with team.refused("not-found"):
        team.init("child", parent="other")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_intake_saved_on_windows_gives_the_same_contract(team, encoding):
    clean = team.intake("a", objective="Réparer l'écran", sources=["docs/design.md"])
    saved = json.dumps(json.loads(clean.read_text()), indent=2, ensure_ascii=False).replace("docs/", "docs\\\\")
    windows = team.write(".statemachines/evidence/intake/my intake.json", saved.replace("\n", "\r\n").encode(encoding))
    assert team.tasks.init("b", windows).contract_hash == team.tasks.init("a", clean).contract_hash


@pytest.mark.parametrize(
    ("intake", "risk", "limit", "rounds"),
    [
        ({"fast": True}, "FAST", 6, 2),
        ({"fast": True, "scope": "feature"}, "STANDARD", 12, 3),
        ({}, "STANDARD", 12, 3),
        ({"fast": True, "objective": "Fix the Save file"}, "CONTROLLED", 24, 3),
        ({"fast": True, "objective": "Fix the screensaver and unsaved badge"}, "FAST", 6, 2),
        ({"fast": True, "systems": ["Network authority"]}, "CONTROLLED", 24, 3),
        ({"fast": True, "riskSignals": ["cross-system"]}, "CONTROLLED", 24, 3),
    ],
)
def test_risk_follows_from_the_intake(team, intake, risk, limit, rounds):
    view = team.init(**intake)
    assert (view.risk, view.budget.limit, view.budget.review_limit) == (risk, limit, rounds)
    assert view.risk_reason


def test_reclassifying_voids_stages_and_keeps_what_was_spent(team):
    before = team.init(fast=True)
    worker = team.to_review()
    team.judge()
    with team.invalid("evidence"):
        team.tasks.reclassify("t", {"risk": "CONTROLLED", "reason": "It is stored", "evidence": ""})
    after = team.tasks.reclassify("t", {"riskSignals": ["migration"], "reason": "It is stored", "evidence": "app.py"})
    assert (after.state, after.risk) == ("WORK", "CONTROLLED")
    assert after.contract_hash != before.contract_hash
    assert (after.budget.limit, after.budget.spent, after.budget.reviews_spent) == (6, 2, 1)
    with team.refused("dispatch-unfit", "check-missing", saying="earlier contract"):
        team.tasks.record("t", "implementation", dispatch=worker)
    assert team.tasks.refresh_inputs("t", "nothing new").risk == "CONTROLLED"


def test_reclassifying_before_any_reservation_changes_the_ceiling(team):
    team.init(fast=True)
    assert team.tasks.reclassify("t", {"risk": "STANDARD", "reason": "Wider", "evidence": ["a"]}).budget.limit == 12


def test_nothing_advances_while_a_source_differs_from_its_pin(team):
    first = team.init(sources=["docs/design.md"])
    team.write("docs/design.md", "# Another design\n")
    with team.refused("inputs-changed", saying="docs/design.md"):
        team.reserve()
    assert team.tasks.refresh_inputs("t", "The design moved").contract_hash != first.contract_hash
    team.reserve()


def test_restoring_the_intake_lets_the_task_go_on(team):
    team.init()
    team.to_closable()
    team.intake(objective="Something else")
    with team.refused("inputs-changed"):
        team.tasks.close("t")
    team.intake()
    assert team.tasks.close("t").state == "DONE"


def test_saving_the_intake_again_voids_nothing(team):
    team.init()
    team.to_closable()
    file = team.intake()
    file.write_text(file.read_text() + "\n")
    team.tasks.refresh_inputs("t", "Reformatted")
    assert team.tasks.close("t").state == "DONE"


def test_going_back_to_an_earlier_intake_restores_no_approval(team):
    team.init()
    team.to_closable()
    for objective in ("Something else", "Answer correctly"):
        team.intake(objective=objective)
        team.tasks.refresh_inputs("t", "Changed")
    with team.refused("review-missing", "check-missing"):
        team.tasks.close("t")


@pytest.mark.parametrize("policy", ['{"schemaVersion": 1, "maxParallelWorkers": 9}', "{broken"])
@pytest.mark.no_remedy("a policy that cannot be read cannot be adopted")
def test_a_changed_policy_is_never_adopted_and_leaves_a_way_out(team, policy):
    team.init()
    dispatch = team.reserve()
    team.write(".statemachines/execution.json", policy)
    with team.refused("policy-changed"):
        team.reserve(paths=["docs"])
    with team.refused("policy-changed"):
        team.tasks.refresh_inputs("t", "Adopt it")
    assert team.run(dispatch).state == "COMPLETED"
    assert "policy" in [gate.name for gate in team.tasks.inspect("t").gates if not gate.met]
    assert "policy-changed" in (team.root / team.tasks.report("t", "blocked", "The policy moved").path).read_text()
    assert team.tasks.cancel("t", "The policy moved").state == "CANCELLED"


@pytest.mark.no_remedy("nobody has said what may be written")
def test_the_projects_required_checks_are_pinned_and_never_dropped(team):
    team.settings(requiredChecks=["lint"])
    team.init()
    team.settings()
    team.tasks.refresh_inputs("t", "Drop lint")
    with team.refused("check-missing", saying="lint"):
        team.tasks.check("t")


def test_an_audit_reserves_no_implementation_and_keeps_its_mode(team):
    with team.invalid("analysisArtifacts"):
        team.init(mode="audit")
    team.init_audit()
    with team.refused("mode-forbids"):
        team.reserve()
    team.intake()
    with team.refused("mode-forbids"):
        team.tasks.refresh_inputs("t", "Now implement")


def test_an_audit_reaches_done_on_its_declared_result(team):
    team.init_audit()
    analyst = team.run(team.reserve(kind="analysis")).id
    with team.refused("artifact-missing"):
        team.tasks.record("t", "analysis", dispatch=analyst)
    team.write("out.md", "Risks")
    with team.refused("mode-forbids"):
        team.tasks.record("t", "implementation", dispatch=analyst)
    team.tasks.record("t", "analysis", dispatch=analyst)
    team.judge()
    team.write("out.md", "Other risks")
    with team.refused("evidence-altered", saying="out.md"):
        team.tasks.report("t", "success", "Audited")
    team.write("out.md", "Risks")
    assert team.tasks.advance("t").state == "DONE"


def test_an_audit_that_edits_source_is_stuck_even_after_a_refresh(team):
    team.init_audit(sources=["docs/design.md"])
    team.write("docs/design.md", "edited")
    team.tasks.refresh_inputs("t", "Take the edit")
    with team.refused("source-edited", saying="docs/design.md"):
        team.reserve(kind="analysis")
    team.write("docs/design.md", "# Design\n")
    team.tasks.refresh_inputs("t", "Undone")
    team.reserve(kind="analysis")


@pytest.mark.parametrize("path", ["src/app.py", "../out.md", "src", ".statemachines/project.json", ".git/x"])
def test_an_artifact_is_an_untracked_file_of_the_checkout(team, path):
    with team.invalid(path):
        team.init(mode="audit", analysisArtifacts=[path])


def test_a_project_without_a_policy_needs_both_outside_decisions(team):
    (team.root / ".statemachines/execution.json").unlink()
    team.init()
    team.to_closable()
    with team.refused("external-review-unmet", "acceptance-missing"):
        team.tasks.close("t")


def test_a_task_reaches_done_without_git(tmp_path):
    team = Team(tmp_path, git=False)
    team.init()
    team.to_closable()
    assert team.tasks.diff("t").files == ("src/app.py",)
    assert team.tasks.close("t").state == "DONE"


def test_a_copied_project_judges_its_own_files(team, tmp_path):
    team.init()
    team.to_closable()
    team.project.close()
    copy = shutil.copytree(team.root, tmp_path / "copy")
    team.write("src/app.py", GOOD + "# only in the original\n")
    with Project.open(copy) as project:
        assert project.tasks.close("t").state == "DONE"


def test_a_reclassification_does_not_hide_a_later_signal(team):
    team.init()
    team.tasks.reclassify("t", {"risk": "FAST", "reason": "It is small", "evidence": "one line"})
    team.intake(objective="Migrate the answers")
    assert team.tasks.refresh_inputs("t", "It grew").risk == "CONTROLLED"


def test_a_refresh_brings_back_an_intake_that_was_cleaned_away(team):
    before = team.tasks.start("Answer correctly", ["src"], id="t").contract_hash
    shutil.rmtree(team.root / ".statemachines/evidence")
    after = team.tasks.refresh_inputs("t", "It was deleted")
    assert (after.contract_hash, after.gates[0].met) == (before, True)
