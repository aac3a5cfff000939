"""A task that takes the uncommitted edits as its work."""

import pytest

from statemachines import InvalidInput, Refused
from tests.evidence.shop import BUGGY, EMPTY, FIXED, RED, TWO, Shop, flagged


def from_diff(shop, edits, *paths, id="t"):
    shop.write(edits)
    shop.launched.clear()
    return shop.tasks.start("Count the first price", paths, id=id, from_diff=True)


def test_the_edits_are_checked_and_reviewed_with_no_implementer(shop, cli):
    view = from_diff(shop, {"shop.py": FIXED, "NEWS.md": "Fixed\n", ".env": "TOKEN=hunter2\n"})
    assert (view.write_paths, view.flags, shop.runs) == (("NEWS.md", "shop.py"), (), 2)
    assert "+    return sum(prices)\n" in view.launch.prompt
    assert "at the start 1 passed, 1 failed" in view.launch.prompt
    assert view.steps[0] == "left out what looks like a credential, or what git is told to pass over: .env"
    assert "hunter2" not in view.launch.prompt
    assert (shop.drive(view), shop.launched) == ("DONE", ["review"])
    assert shop.tasks.diff("t").files == ("NEWS.md", "shop.py")
    assert cli("journal", "verify").exit_code == 0
    with pytest.raises(Refused, match="nothing-changed"):
        from_diff(shop, {}, id="again")
    assert [task.id for task in shop.tasks.list()] == ["t"]


def test_write_paths_choose_among_the_edits(shop):
    with pytest.raises(InvalidInput, match="--from-diff"):
        shop.tasks.start("Count the first price")
    with pytest.raises(Refused, match="no uncommitted edit in docs"):
        from_diff(shop, {"shop.py": FIXED, "TODO.txt": "milk\n"}, "docs")
    view = from_diff(shop, {}, "shop.py")
    assert (shop.tasks.diff("t").files, view.flags) == (("shop.py",), ())


def test_a_failure_that_the_edits_caused_is_repaired_and_is_not_one_from_before(shop):
    shop.commit({"shop.py": FIXED})
    view = from_diff(shop, {"shop.py": BUGGY + "# faster\n"})
    assert "newly failing" in view.launch.prompt
    assert shop.tasks.tolerate("t", "it was red").tolerated == ()
    assert (shop.drive(view, {"shop.py": FIXED + "# faster\n"}), shop.launched) == ("DONE", ["work", "review"])


def test_deleting_the_test_that_fails_on_the_last_commit_mends_nothing(shop):
    assert "failing-test-dropped" in shop.drive(from_diff(shop, {"test_shop.py": EMPTY}))


def test_deleting_a_passing_test_is_flagged(shop):
    shop.commit({"shop.py": FIXED})
    assert flagged(from_diff(shop, {"test_shop.py": EMPTY})) == [("test-lost", "test_shop.py::test_two")]


def test_a_failure_on_the_last_commit_can_be_tolerated(shop):
    shop.commit({"test_old.py": RED})
    assert "failed-before" in shop.drive(from_diff(shop, {"shop.py": FIXED, "test_shop.py": EMPTY + TWO}))
    shop.tasks.tolerate("t", "broken on main")
    assert shop.drive(shop.tasks.advance("t")) == "DONE"


@pytest.mark.parametrize(("tolerated", "launched"), [((), "review"), (["test_old"], "work")])
def test_a_repair_is_not_launched_once_all_that_it_was_for_is_tolerated(shop, tolerated, launched):
    shop.commit({"test_old.py": RED, "test_other.py": "def test_other():\n    assert False\n"})
    assert from_diff(shop, {"shop.py": FIXED}).dispatches[-1].purpose == "repair"
    shop.tasks.tolerate("t", "broken on main", tolerated)
    shop.drive(shop.tasks.advance("t"))
    assert shop.launched[0] == launched


def test_undoing_the_edits_leaves_nothing_to_finish(shop):
    shop.commit({"shop.py": FIXED})
    shop.review(from_diff(shop, {"shop.py": FIXED + "# more\n"}))
    shop.write({"shop.py": FIXED})
    assert shop.drive(shop.tasks.advance("t")) == {"nothing-changed"}


def test_another_workers_half_made_edits_are_not_taken(shop):
    shop.claim(shop.start("shop.py", id="other"))
    with pytest.raises(Refused, match="reader-writer-overlap"):
        from_diff(shop, {"shop.py": FIXED})
    assert [task.id for task in shop.tasks.list()] == ["other"]


@pytest.mark.parametrize(
    ("committed", "rules", "hidden"),
    [
        ("", "local.py\n", ["local.py"]),
        (None, ".gitignore\nlocal.py\n", [".gitignore", "local.py"]),
        ("local.py\n", "local.py\n*.tmp\n", []),
    ],
)
def test_a_rule_that_the_edits_add_hides_nothing(shop, committed, rules, hidden):
    shop.commit({} if committed is None else {".gitignore": committed})
    view = from_diff(shop, {"shop.py": FIXED, ".gitignore": rules, "local.py": "", "scratch/.gitignore": "*\n"})
    assert flagged(view) == [("ignored-file", name) for name in hidden]


@pytest.mark.parametrize("is_dropped", [True, False])
def test_a_test_that_needs_git_runs_on_the_last_commit_of_a_project_in_a_subfolder(repo, cli, monkeypatch, is_dropped):
    needs_git = """import subprocess, pytest

def test_tracked():
    if subprocess.call(["git", "cat-file", "-e", "HEAD:./shop.py"]):
        pytest.skip("this is no checkout")
"""
    (root := repo / "services/shop").mkdir(parents=True)
    monkeypatch.chdir(root)
    assert cli("init", "--here").exit_code == 0
    shop = Shop(root, {"shop.py": FIXED, "test_git.py": needs_git})
    with shop.project:
        shop.write({"shop.py": FIXED + "# more\n", "test_git.py": None if is_dropped else needs_git})
        view = shop.tasks.start("Tidy", from_diff=True, id="t")
        assert flagged(view) == [("test-lost", "test_git.py::test_tracked")] * is_dropped
