import os
import shutil

import pytest

from statemachines import InvalidInput, Project, Refused
from statemachines.operations.pruning import prune
from tests.evidence.shop import BUGGY, EMPTY, FIXED, RED, TWO, flagged


@pytest.fixture
def green(open_shop):
    return open_shop({"shop.py": FIXED, ".gitignore": "out/\nvendor/\n"})


def test_work_that_changed_nothing_stops_at_once(green):
    assert (green.drive(green.start()), green.launched) == ({"nothing-changed"}, ["work"])
    with pytest.raises(Refused, match="nothing-changed"):
        green.tasks.record("t", "implementation", dispatch=green.tasks.inspect("t").dispatches[0].id)
    green.tasks.reserve("t")
    assert green.drive(green.tasks.advance("t"), {"a.txt": ""}) == "DONE"


def test_the_users_own_edit_is_not_the_workers_work(green):
    green.write({"a.txt": "mine"})
    assert green.drive(green.start()) == {"nothing-changed"}


@pytest.mark.parametrize("path", ["out", "out/report.py"])
def test_a_write_path_that_git_ignores_is_refused(green, path):
    before = green.project.journal.head()
    with pytest.raises(Refused, match="write-path-ignored"):
        green.start(path)
    assert green.project.journal.head() == before


def test_an_ignored_folder_with_a_tracked_file_may_be_written(green):
    green.write({"vendor/a.py": ""})
    green.git("add", "-f", "vendor/a.py")
    assert green.start("vendor").launch


def test_earlier_edits_in_the_paths_are_reviewed_and_marked(green):
    green.write({"shop.py": FIXED + "EARLIER = 1\n", "elsewhere.txt": "mine\n"})
    view = green.step(green.start("shop.py", "a.txt"), {"a.txt": "new\n"})
    diff = green.tasks.diff("t")
    assert (diff.files, diff.earlier, flagged(view)) == (("a.txt", "shop.py"), ("shop.py",), [])
    assert (
        diff.patch.index("# Earlier")
        < diff.patch.index("+EARLIER")
        < diff.patch.index("# Since")
        < diff.patch.index("+new")
    )
    assert "+EARLIER" in view.launch.prompt


def test_a_worker_who_reverts_the_users_uncommitted_test_is_seen(green):
    green.write({"test_shop.py": EMPTY + TWO + TWO.replace("two", "mine")})
    view = green.step(green.start(), lambda: (green.git("checkout", "test_shop.py"), green.write({"a.txt": ""})))
    assert "-def test_mine" in green.tasks.diff("t").patch
    assert flagged(view) == [("test-lost", "test_shop.py::test_mine")]


def test_what_finished_work_left_uncommitted_is_not_reviewed_again(green):
    assert green.drive(green.start(), {"a.txt": "first\n"}) == "DONE"
    green.step(green.start(id="next"), {"a.txt": "first\nsecond\n"})
    diff = green.tasks.diff("next")
    assert (diff.earlier, "+first" in diff.patch, "+second" in diff.patch) == ((), False, True)


def test_what_a_cancelled_task_left_is_reviewed(green):
    green.work(green.start(), {"a.txt": "rejected\n"})
    green.tasks.cancel("t", "no good")
    green.step(green.start(id="next"), {"b.txt": ""})
    assert green.tasks.diff("next").earlier == ("a.txt",)


def test_tasks_side_by_side_each_have_their_own_change(green):
    one, two = green.start("a.txt", id="one"), green.start("b.txt", id="two")
    green.work(one, {"a.txt": "a\n"})
    green.work(two, {"b.txt": "b\n"})
    for id, file in (("one", "a.txt"), ("two", "b.txt")):
        view = green.tasks.advance(id)
        assert (green.tasks.diff(id).files, flagged(view), green.drive(view)) == ((file,), [], "DONE")


def pull(shop, files):
    other = shop.root.parent / "other"
    shop.git("clone", "-q", ".", other)
    shop.commit(files, other)
    shop.git("pull", "-q", "--ff-only", other, "main")


def test_what_a_pull_brings_is_not_the_works(green):
    green.work(green.start("a.txt"), {"a.txt": "a\n"})
    pull(green, {"theirs.txt": "", "test_shop.py": EMPTY})
    view = green.tasks.advance("t")
    assert (green.tasks.diff("t").files, flagged(view), green.drive(view)) == (("a.txt",), [], "DONE")


def test_a_failure_that_a_pull_brings_is_from_before(green):
    green.work(green.start("a.txt"), {"a.txt": "a\n"})
    pull(green, {"test_old.py": RED})
    assert "failed-before" in green.drive(green.tasks.advance("t"))


def test_a_pull_is_no_work(green):
    green.work(green.start())
    pull(green, {"theirs.txt": ""})
    assert green.tasks.advance("t").waiting[0].code == "nothing-changed"


def test_what_a_worker_commits_is_still_the_works(green):
    view = green.step(green.start("a.txt"), lambda: green.commit({"a.txt": "", "b.txt": ""}))
    assert (green.tasks.diff("t").files, flagged(view)) == (("a.txt", "b.txt"), [("stray-change", "b.txt")])


@pytest.mark.parametrize("way", ["worktree", "commit-tree"])
@pytest.mark.parametrize("while_it_works", [True, False])
def test_a_commit_from_next_door_is_the_works_if_it_came_in_while_the_worker_ran(green, way, while_it_works):
    def bring():
        if way == "worktree":
            green.git("worktree", "add", "-qb", "side", side := green.root.parent / "side")
            green.commit({"b.txt": ""}, side)
            green.git("merge", "-q", "side")
        else:
            green.write({"b.txt": ""})
            green.git("add", "b.txt")
            tree = green.git("write-tree").strip()
            green.git("reset", "-q", green.git("commit-tree", tree, "-p", "HEAD", "-m", "Mine").strip())

    green.work(green.start("a.txt"), lambda: (green.write({"a.txt": ""}), while_it_works and bring()))
    if not while_it_works:
        bring()
    assert flagged(green.tasks.advance("t")) == [("stray-change", "b.txt")] * while_it_works
    assert green.tasks.diff("t").files == ("a.txt", *["b.txt"] * while_it_works)


def test_a_pull_is_not_the_works_though_it_came_while_the_worker_ran(green):
    view = green.step(green.start("a.txt"), lambda: (green.write({"a.txt": ""}), pull(green, {"theirs.txt": ""})))
    assert (green.tasks.diff("t").files, flagged(view)) == (("a.txt",), [])


@pytest.mark.parametrize("ending", ["done", "cancelled"])
def test_the_diff_of_ended_work_never_changes(shop, ending):
    view = shop.start()
    shop.work(view, {"shop.py": FIXED})
    shop.drive(shop.tasks.advance("t")) if ending == "done" else shop.tasks.cancel("t", "not wanted")
    diff = shop.tasks.diff("t")
    assert "-    return sum(prices[1:])\n+    return sum(prices)\n" in diff.patch
    shop.write({"shop.py": BUGGY + "LATER = 1\n"})
    shop.git("commit", "-qa", "--amend", "--no-edit")
    shop.git("reflog", "expire", "--expire=now", "--all")
    shop.git("gc", "-q", "--prune=now")
    prune(shop.project)
    assert shop.tasks.diff("t") == diff


def test_prune_frees_what_only_ended_work_had(green, cli):
    view = green.start()
    green.work(view, {"big.txt": os.urandom(200_000).hex()})
    green.write({"big.txt": "small\n"})
    assert cli("prune", "--json").json["freedBytes"] < 100_000
    assert green.drive(green.tasks.advance("t")) == "DONE"
    assert cli("prune", "--json").json["freedBytes"] > 100_000
    assert "+small" in green.tasks.diff("t").patch


def test_a_diff_is_read_by_file_and_in_pages(green, cli):
    lines = "".join(f"line {number}\n" for number in range(20_000))
    green.work(green.start(), {"a.txt": "a\n", "data/long.txt": lines, "data/wide.txt": "x" * 150_000})
    first = green.tasks.diff("t")
    pages = [green.tasks.diff("t", page=page).patch for page in range(1, first.pages + 1)]
    assert (first.pages > 2, max(map(len, pages)) <= 100_000) == (True, True)
    assert lines.replace("line", "+line") in "".join(pages)
    assert cli("task", "diff", "--id", "t", "--file", "a.txt", "--json").json["files"] == ["a.txt"]
    assert green.tasks.diff("t", ["data"]).files == ("data/long.txt", "data/wide.txt")
    with pytest.raises(InvalidInput, match="page: must be from 1 to"):
        green.tasks.diff("t", page=first.pages + 1)


def test_an_untracked_credential_is_shown_only_if_a_write_path_names_it(green):
    view = green.step(green.start(), {".env": "TOKEN=hunter2\n"})
    assert "hunter2" not in view.launch.prompt + green.tasks.diff("t").patch
    assert green.drive(view) == "DONE"
    assert (
        "+KEY=example"
        in green.step(green.start(".env.local", id="named"), {".env.local": "KEY=example\n"}).launch.prompt
    )


def test_evidence_stays_out_of_commits_after_git_clean(shop):
    shop.work(shop.start(), {"shop.py": FIXED})
    shop.git("clean", "-qxdf")
    shop.tasks.refresh_inputs("t", "cleaned")
    assert shop.git("status", "--porcelain") == " M shop.py\n"


def test_a_copy_of_a_project_with_a_relative_store_checks_its_own_source(shop):
    shop.write({".gitignore": "data/\n"})
    shop.edit_settings(store="data/journal.db")
    shop.commit()
    with Project.open(shop.root) as project:
        project.setup.init()
        project.tasks.start("Fix", ["shop.py"], id="t")
    copy = shutil.copytree(shop.root, shop.root.parent / "copy")
    shop.write({"shop.py": FIXED})
    with Project.open(copy) as project:
        assert project.tasks.inspect("t").checkout == str(copy)
        assert project.tasks.verify("t", "tests").status == "FAIL"
