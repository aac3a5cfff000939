"""A task gets more paths when a worker needs them, when a review names them, or when someone says so."""

import pytest

from statemachines.tasks.documents.handoff import read_needs
from tests.tasks.team import GOOD, HIGH


def needing(team, words, paths=("docs",), status="PARTIAL", **options):
    launch = team.tasks.start("Answer correctly", paths, id="t", **options).launch
    team.run(launch.dispatch, handoff=f"Status: {status}\n{words}\n")
    return team.tasks.advance("t")


@pytest.mark.parametrize("status", ["PARTIAL", "COMPLETE"])
def test_a_worker_that_needs_a_path_stops_the_task_until_it_is_widened(team, cli, status):
    view = needing(team, "Needs: src/app.py", status=status)
    assert (view.launch, [reason.code for reason in view.waiting]) == (None, ["needs-paths"])
    assert view.next[0] == "statemachines task widen --id t --write src/app.py"
    with team.refused("needs-paths"):
        team.tasks.reserve("t")
    team.tasks.widen("t", ["src/other.py"])
    assert team.tasks.advance("t").launch is None
    assert cli(*view.waiting[0].commands[0].argv[1:]).exit_code == 0
    team.run(team.tasks.advance("t").launch.dispatch, {"src/app.py": GOOD})
    review = team.tasks.advance("t")
    assert not review.flags
    assert '## Paths that were added after the start\n- "src/other.py"' in review.launch.prompt
    team.review(dispatch=review.launch.dispatch)
    done = team.tasks.advance("t")
    assert (done.state, done.budget.spent) == ("DONE", 3)
    assert "## Paths added" in (team.root / done.report).read_text()
    assert cli("journal", "verify").exit_code == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Needs: a.py b/c.py", [["a.py", "b/c.py"]]),
        ("- **Needs:** `my file.py`, src/__init__.py.\r", [["my file.py", "src/__init__.py"]]),
        ("**Needs**: **a.py** (it calls b.py)", [["a.py"]]),
        ("needs: a.py:12 because b.py uses it", [["a.py"]]),
        ("## Needs\n\n- a.py: the bug\n- tests/ - a test\n\nDone:\n- c.py", [["a.py"], ["tests/"]]),
        ("```\nNeeds: a.py\n```\nIt needs: b.py\nNeeds more work", []),
    ],
)
def test_needs_are_read_however_markdown_dresses_them(text, words):
    assert read_needs(text.encode()) == words


@pytest.mark.parametrize("words", ["none", "N/A.", "nothing beyond src/other.py", "a second look", "src/app.py", "-"])
def test_what_names_no_new_path_stops_nothing(team, words):
    launch = team.tasks.start("Answer correctly", ["src/app.py"], id="t").launch
    team.run(launch.dispatch, {"src/app.py": GOOD}, handoff=f"Status: COMPLETE\nNeeds: {words}\n")
    assert team.tasks.advance("t").state == "REVIEW"


def test_a_path_that_no_task_can_have_is_never_offered(team):
    team.write(".gitignore", "dist/\n")
    view = needing(team, "Needs: ../elsewhere.py dist/app.py .git/config Makefile.am")
    assert view.next[0] == "statemachines task widen --id t --write Makefile.am"
    team.tasks.widen("t", ["Makefile.am"])
    team.run(team.tasks.advance("t").launch.dispatch, handoff="Status: PARTIAL\nNeeds: dist/app.py")
    assert [command.argv[2] for command in team.tasks.advance("t").waiting[0].commands] == ["cancel", "reserve"]
    with team.refused("write-path-ignored"):
        team.tasks.widen("t", ["dist"])
    with team.refused("bad-write-path"):
        team.tasks.widen("t", ["src", "../elsewhere.py"])


def test_an_audit_and_an_ended_task_get_no_paths(team):
    team.init_audit()
    with team.refused("mode-forbids"):
        team.tasks.widen("t", ["src"])
    team.tasks.cancel("t", "enough")
    with team.refused("wrong-state"):
        team.tasks.widen("t", ["src"])


@pytest.mark.parametrize(("need", "purpose"), [("src/sub/new.py", "repair"), ("src/sub", "delivery")])
def test_a_repair_gets_what_it_needs_within_the_tasks_paths_unasked(team, need, purpose):
    team.write("src/sub/old.py", "")
    team.run(team.tasks.start("Answer correctly", ["src"], id="t").launch.dispatch, {"src/app.py": "answer = 43\n"})
    team.run(team.tasks.advance("t").launch.dispatch, handoff=f"Status: PARTIAL\nNeeds: {need}")
    worker = team.tasks.advance("t").dispatches[-1]
    assert (worker.state, worker.purpose) == ("RESERVED", purpose)
    assert worker.write_paths[-1] == (need if purpose == "repair" else "src")


def test_a_worker_that_is_not_launched_yet_gets_the_new_paths_unless_another_holds_them(team):
    team.tasks.start("Answer correctly", ["docs"], id="t")
    team.tasks.start("Other", ["lib"], id="u")
    with team.refused("path-overlap"):
        team.tasks.widen("t", ["lib/a.py"])
    view = team.tasks.widen("t", ["src"])
    assert view.dispatches[-1].write_paths == view.write_paths == ("docs", "src")
    assert team.tasks.widen("t", ["src"]).widenings == view.widenings
    with team.refused("path-overlap"):
        team.tasks.widen("u", ["src/app.py"])


def test_widening_does_not_excuse_a_write_that_came_before_it(team):
    team.run(team.tasks.start("Answer correctly", ["docs"], id="t").launch.dispatch, {"src/app.py": GOOD})
    team.tasks.widen("t", ["src"])
    assert [flag.kind for flag in team.tasks.advance("t").flags] == ["stray-change"]


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("by_a_worker", [True, False])
def test_earlier_edits_in_a_new_path_are_reviewed_though_the_source_is_the_same(team, is_recorded, by_a_worker):
    team.write("docs/design.md", "UNREVIEWED\n")
    team.init()
    team.to_review()
    review = team.review()
    if is_recorded:
        team.tasks.record("t", "review", dispatch=review)
    team.run(team.reserve(paths=["docs"])) if by_a_worker else team.tasks.widen("t", ["docs"])
    view = team.tasks.advance("t")
    assert "+UNREVIEWED" in view.launch.prompt
    assert "+answer" not in view.launch.prompt
    team.review(dispatch=view.launch.dispatch)
    assert team.tasks.advance("t").state == "DONE"


def test_a_new_path_with_no_edits_leaves_the_review_standing(team):
    team.init()
    team.to_closable()
    team.tasks.widen("t", ["docs"])
    view = team.tasks.advance("t")
    assert (view.state, view.budget.spent) == ("DONE", 2)


def test_a_repair_may_write_what_open_findings_name_and_that_widens_the_task(team):
    team.write(".gitignore", "dist/\n")
    team.write("notes.md", "mine")
    team.run(team.tasks.start("Answer correctly", ["src"], id="t").launch.dispatch, {"src/app.py": GOOD})
    files = ["tests/test_app.py:12", "notes.md", ".env", "dist/a.py", "../a.py", ".git/config", "docs", "*.py"]
    findings = [*(HIGH | {"file": file} for file in files), HIGH | {"status": "RESOLVED", "file": "old.py"}]
    team.review(verdict="CHANGES_REQUIRED", findings=findings, dispatch=team.tasks.advance("t").launch.dispatch)
    view = team.tasks.advance("t")
    assert view.dispatches[-1].write_paths == ("src/app.py", "tests/test_app.py", "notes.md")
    assert [widening.paths for widening in view.widenings] == [("tests/test_app.py", "notes.md")]
    assert 'never undo or delete them\n- "notes.md"\n\n' in view.launch.prompt
    team.run(view.launch.dispatch, {"tests/test_app.py": "pass\n"})
    review = team.tasks.advance("t")
    assert not review.flags
    assert "+mine" in review.launch.prompt
