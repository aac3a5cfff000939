"""An edit after a review voids it, and costs no implementer."""

import re
from pathlib import Path

import pytest

from statemachines import Refused
from tests.tasks.team import BAD, GOOD, HIGH


@pytest.fixture
def review(team):
    """The dispatch of the first review, which is not launched yet."""
    team.run(team.tasks.start("Answer correctly", ["src"], id="t").launch.dispatch, {"src/app.py": GOOD})
    return team.tasks.advance("t").launch.dispatch


def kinds(view):
    return [dispatch.kind if dispatch.purpose == "delivery" else dispatch.purpose for dispatch in view.dispatches]


@pytest.mark.parametrize("is_recorded", [False, True])
def test_the_checks_run_again_and_the_review_is_of_the_difference(team, cli, review, is_recorded):
    team.review(dispatch=review)
    if is_recorded:
        team.tasks.record("t", "review", dispatch=review)
    team.write("TODO.txt", "milk\n")
    view = team.tasks.advance("t")
    assert view.steps == ("ran tests: PASS", "recorded the edits", "reserved a review")
    assert [flag.subject for flag in view.flags] == ["TODO.txt"]
    assert "+milk" in view.launch.prompt
    assert "+answer" not in view.launch.prompt
    assert "did not count" not in view.launch.prompt
    assert "+answer" in Path(re.search('whole change is in "(.*)"', view.launch.prompt)[1]).read_text()
    with team.refused("review-missing"):
        team.tasks.close("t")
    team.review(dispatch=view.launch.dispatch)
    done = team.tasks.advance("t")
    assert (done.state, kinds(done)) == ("DONE", ["implementation", "review", "review"])
    assert cli("journal", "verify").exit_code == 0


@pytest.mark.parametrize("said", [{"findings": [HIGH]}, {"verdict": "BLOCKED"}, {"agent": "the implementer"}])
def test_only_a_sound_approval_spares_the_next_reviewer_the_whole_change(team, review, said):
    worker = team.tasks.inspect("t").dispatches[0].agent_id
    team.review(dispatch=review, **({"agent": worker} if "agent" in said else said))
    team.write("TODO.txt", "milk\n")
    prompt = team.tasks.advance("t").launch.prompt
    assert ("+answer = 42" in prompt, "+milk" in prompt) == (True, True)


def test_an_edit_that_breaks_a_check_is_repaired(team, review):
    team.review(dispatch=review)
    team.write("src/app.py", BAD + "# oops\n")
    assert kinds(team.tasks.advance("t"))[-1] == "repair"


@pytest.mark.parametrize("is_recorded", [False, True])
def test_undoing_the_edit_restores_the_approval(team, review, is_recorded):
    team.review(dispatch=review)
    if is_recorded:
        team.tasks.record("t", "review", dispatch=review)
    note = team.write("TODO.txt", "milk\n")
    team.tasks.advance("t")
    note.unlink()
    assert team.tasks.advance("t").state == "DONE"


def test_a_review_that_could_no_longer_be_launched_is_replaced(team, review):
    team.write("TODO.txt", "milk\n")
    view = team.tasks.advance("t")
    assert [dispatch.state for dispatch in view.dispatches] == ["COMPLETED", "CANCELLED", "RESERVED"]
    assert "+answer = 42" in view.launch.prompt


@pytest.mark.parametrize(("edited", "then"), [("TODO.txt", "repair"), ("src/app.py", "review")])
def test_a_request_for_changes_stands_unless_the_edit_is_to_what_it_names(team, review, edited, then):
    team.review(verdict="CHANGES_REQUIRED", findings=[HIGH | {"file": "src/app.py"}], dispatch=review)
    team.write(edited, GOOD + "# explained\n")
    view = team.tasks.advance("t")
    assert kinds(view) == ["implementation", "review", then]
    assert HIGH["description"] in view.launch.prompt


def test_what_a_pull_brings_is_no_part_of_the_difference(team, review, tmp_path):
    team.review(dispatch=review)
    team.git("clone", "-q", ".", tmp_path / "theirs")
    (tmp_path / "theirs/docs/design.md").write_text("Theirs\n")
    team.git("commit", "-qam", "Theirs", cwd=tmp_path / "theirs")
    team.git("pull", "-q", tmp_path / "theirs")
    team.write("src/app.py", GOOD + "# later\n")
    prompt = team.tasks.advance("t").launch.prompt
    assert ("+# later" in prompt, "Theirs" in prompt, "+answer" in prompt) == (True, False, False)


@pytest.mark.parametrize("said", ["PASS", "CHANGES_REQUIRED"])
def test_a_reviewer_does_not_approve_an_edit_that_was_made_while_it_ran(team, cli, review, said):
    team.run(review, {"src/app.py": GOOD + "mine = 1\n"}, f"Status: COMPLETE\n{team.block(verdict=said)}", "critic")
    again = team.review(dispatch=team.tasks.advance("t").launch.dispatch, agent="critic")
    with team.refused("reviewer-not-independent", saying=review):
        team.tasks.record("t", "review", dispatch=again)
    view = team.tasks.advance("t")
    assert "+mine" in view.launch.prompt
    team.review(dispatch=view.launch.dispatch)
    assert team.tasks.advance("t").state == "DONE"
    assert cli("journal", "verify").exit_code == 0


def test_a_reviewer_may_approve_an_edit_that_came_after_it_had_ended(team, review):
    team.review(dispatch=review, agent="critic")
    team.write("src/app.py", GOOD + "# later\n")
    team.review(dispatch=team.tasks.advance("t").launch.dispatch, agent="critic")
    assert team.tasks.advance("t").state == "DONE"


@pytest.mark.parametrize("said", ["PASS", None, "BLOCKED"])
def test_an_edit_begins_a_new_round_only_after_an_objection(team, said):
    team.run(team.tasks.start("Answer", ["src"], id="t", fast=True).launch.dispatch, {"src/app.py": GOOD})
    for note in ("milk", "eggs"):
        review = team.tasks.advance("t").launch.dispatch
        if said:
            team.review(verdict=said, dispatch=review)
        team.write("TODO.txt", note)
    if said == "BLOCKED":
        with pytest.raises(Refused, match="review-rounds-exhausted"):
            team.tasks.advance("t")
    else:
        team.review(dispatch=team.tasks.advance("t").launch.dispatch)
        assert team.tasks.advance("t").state == "DONE"


@pytest.mark.parametrize("file", ["src/.env", "src/made.py"])
def test_a_hidden_file_that_is_named_after_the_approval_is_reviewed(team, file):
    team.write(".gitignore", "made.py\n")
    team.git("add", ".gitignore")
    team.git("commit", "-qm", "Ignore")
    team.write("src/made.py", "unseen = 1\n")
    edits = {"src/app.py": GOOD, "src/.env": "unseen=2\n", ".gitignore": "\n"}
    team.run(team.tasks.start("Answer", ["."], id="t").launch.dispatch, edits)
    launch = team.tasks.advance("t").launch
    assert "unseen" not in launch.prompt
    team.review(dispatch=launch.dispatch)
    team.tasks.widen("t", [file])
    launch = team.tasks.advance("t").launch
    assert (launch.prompt.count("+unseen"), "+answer" in launch.prompt) == (1, False)
    team.review(dispatch=launch.dispatch)
    assert team.tasks.advance("t").state == "DONE"
