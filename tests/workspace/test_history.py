import os
import shutil
import subprocess
import time

import pytest

from statemachines import Unavailable
from tests.workspace.helpers import commit, contents, git, next_second, put

ODD = os.fsdecode(b"\xff")
LINES = "1\n2\n3\n4\n5\n6\n7\n8\n"


def sh(root, script):
    subprocess.run(["sh", "-ec", script], cwd=root, check=True, capture_output=True)


@pytest.fixture
def upstream(tmp_path):
    git(tmp_path, "init", "-qb", "main", "upstream")
    git(tmp_path / "upstream", "config", "receive.denyCurrentBranch", "updateInstead")
    return commit(tmp_path / "upstream", {"ours": "0", "theirs": "0", "both": LINES, "app/a": "0", ODD: "0"})


@pytest.fixture
def project(upstream, tmp_path):
    git(tmp_path, "clone", "-q", upstream, "project")
    return tmp_path / "project"


def add_submodule(root, name="sub"):
    git(root, "submodule", "add", "-q", commit(root.parent / "library", {"a": "0", "b": "1"}), name)
    return commit(root) / name


def test_a_graft_has_the_hash_of_the_same_files_on_disk(project, snapshots):
    base = snapshots.take(project)
    sh(project, "rm -r theirs app ours; mkdir ours; echo 1 > ours/in; echo 1 > app")
    wanted = snapshots.take(put(project, {ODD: "1"}))
    other = snapshots.take(put(project, {"both": "1", "new": "1"}))
    assert snapshots.graft(base, other, ["theirs", "app", "ours/in", "\\xff", "neither"]) == wanted
    assert snapshots.graft(base, other, snapshots.changed(base, other)) == other
    assert snapshots.graft(base, other, []) == base


@pytest.mark.parametrize("within", [".", "app"])
def test_every_kind_of_uncommitted_change_is_taken_back(project, snapshots, within):
    root = put(project / within, dict.fromkeys(["staged", "edited", "gone", "assumed", "skipped", "mode", ODD], "0"))
    add_submodule(project, f"{within}/sub".removeprefix("./"))
    clean, head = snapshots.take(root), snapshots.head(root)
    assert snapshots.as_committed(clean, root, head) == clean
    sh(root, "git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped")
    sh(root / "sub", "echo 2 > b; git commit -qam More; git update-index --assume-unchanged a")
    edited = ["staged", "added", "edited", "assumed", "skipped", "new/file", "sub/a", "sub/new", ODD]
    commit(put(root, dict.fromkeys(edited, "1")) / "nested", {"a": "1"})
    sh(root, "git add staged added; rm gone; chmod +x mode")
    dirty, before = snapshots.take(root), contents(project)
    snapshots.prune([dirty], [])
    assert snapshots.as_committed(dirty, root, head) == clean
    assert contents(project) == before
    assert [edit.old for edit in snapshots.edits(clean, dirty, ["edited", "sub/b"])] == [b"0", b"1"]
    some = snapshots.as_committed(dirty, root, head, ["gone", "sub/a", "new/file", "\\xff"])
    assert snapshots.changed(dirty, some) == ("gone", "new/file", "sub/a", "\\xff")


@pytest.mark.parametrize("within", [".", "app"])
def test_committed_files_get_the_filters_and_line_endings_of_their_commit(project, snapshots, within):
    root = project / within
    sh(project, "git config filter.up.clean 'tr a-z A-Z'; git config filter.up.smudge 'tr A-Z a-z'")
    put(root, {".gitattributes": "up filter=up\ndos eol=crlf\n", "up": "low", "dos": "a\r\n"})
    clean, head = snapshots.take(root), snapshots.head(commit(project))
    for edit in ({"up": "new", "dos": "b\n"}, {".gitattributes": ""}):
        assert snapshots.as_committed(snapshots.take(put(root, edit)), root, head) == clean


def test_what_git_calls_clean_is_not_rewritten(project, snapshots):
    sh(project, "git config core.autocrlf true; touch both; git sparse-checkout set elsewhere")
    snapshot = snapshots.take(project)
    assert snapshots.as_committed(snapshot, project, "HEAD") == snapshot
    assert snapshots.as_committed(snapshot, project, "HEAD", ["app/a"]) == snapshot


def test_what_is_not_source_does_not_come_back_from_a_commit(project, snapshots):
    commit(project, {".statemachines/project.json": "1", "out/report": "1"})
    snapshot = snapshots.take(put(project, {".statemachines/project.json": "2", "out/report": "2"}), ["out"])
    assert snapshots.as_committed(snapshot, project, "HEAD", exclude=["out"]) == snapshot
    assert snapshots.as_committed(snapshot, project, "HEAD", ["."], exclude=["out"]) == snapshot


def test_a_checkout_without_git_or_without_the_commit(project, snapshots, tmp_path):
    snapshot = snapshots.take(root := put(tmp_path / "plain", {"a": "1"}))
    assert (snapshots.head(root), snapshots.pulled(root, "0" * 40, None)) == (None, [])
    assert snapshots.as_committed(snapshot, root, None) == snapshot
    git(root, "init", "-q")
    assert snapshots.head(root) is None
    assert snapshots.changed(snapshot, snapshots.as_committed(snapshot, root, None)) == ("a",)
    with pytest.raises(Unavailable, match="commit-missing"):
        snapshots.as_committed(snapshot, root, snapshots.head(project))


@pytest.fixture
def work_after(project, snapshots):
    """Runs a script, and gives the paths that differ from the start once what arrived is laid over that."""

    def run(script, root=project):
        base, since, now = snapshots.take(root), snapshots.head(root), time.time_ns() // 10**6
        edit = "edit() { echo $2 >> $1; git add -A; git commit -qm ${3:-Edit}; }\n"
        sh(project, edit + 'upstream() (cd ../upstream; edit "$@")\n' + script)
        for arrived, paths in snapshots.pulled(root, since, now):
            base = snapshots.as_committed(base, root, arrived, paths)
        return snapshots.changed(base, snapshots.take(root))

    return run


@pytest.mark.parametrize(
    "script",
    [
        "edit ours 1",
        "edit ours 1 Fast-forward",
        "echo 1 > ours; git commit -qa --amend --no-edit",
        "edit ours 1; git push -q; git pull -q",
        "git checkout -qb side; edit ours 1; git checkout -q main; git merge side",
        "git checkout -qb side; edit ours 1; git checkout -q main; git merge --no-ff side",
        "upstream ours 1; git fetch -q; git cherry-pick -x origin/main",
        "upstream theirs 1; git pull -q; echo 1 > ours",
        "upstream theirs 1; git fetch -q; git checkout -q origin/main; edit ours 1",
        "upstream theirs 1; edit ours 1; git pull -q --rebase",
        "upstream theirs 1; edit ours 1; git pull -q --rebase file://$PWD/../upstream main",
        "upstream theirs 1; edit ours 1; git fetch -q; git rebase -q --apply origin/main",
        "upstream theirs 1; edit ours 1; git pull -q --no-rebase",
        "upstream theirs 1; git pull -q --no-rebase --no-ff --no-commit; edit ours 1",
        "upstream ours 2; upstream theirs 1; edit ours 1; git pull -q --no-rebase || edit ours resolved",
        "edit ours 1; git push -q; upstream theirs 1; git pull -q",
        "edit ours 1; git push -q; upstream ours 2; git pull -q",
        "git checkout -qb side; edit ours 1; upstream ours 1 Squashed; git checkout -q main; git pull -q",
        "upstream theirs 1; git pull -q; edit ours 1; git -C ../upstream revert HEAD; git pull -q --no-rebase",
    ],
)
def test_what_is_made_here_is_work_and_what_is_pulled_is_not(work_after, script):
    assert work_after(script) == ("ours",)


def test_a_file_that_both_changed_starts_from_the_pulled_version(project, upstream, snapshots):
    since = snapshots.head(project)
    commit(upstream, {"both": "top\n" + LINES, ODD: "1"})
    git(commit(project, {"both": LINES + "end\n"}), "pull", "-q", "--rebase")
    assert snapshots.pulled(project, since, None) == [(snapshots.head(upstream), ("both", "\\xff"))]


def test_commits_from_before_the_start_are_not_work(project, upstream, work_after):
    commit(upstream, {"both": "top\n" + LINES})
    commit(project, {"both": LINES + "end\n"})
    sh(project, "git checkout -qb old origin/main; echo 1 > theirs; git commit -qam Old; git checkout -q main")
    next_second()
    assert work_after("git pull -q --no-rebase") == ()
    next_second()
    assert work_after("git checkout -q old") == ()


def test_a_commit_that_is_reset_away_is_work(project, work_after):
    commit(project, {"ours": "1"})
    assert work_after("git reset -q --hard HEAD~") == ("ours",)


def test_a_pull_reaches_into_submodules_and_a_project_in_a_subfolder(project, upstream, snapshots, work_after):
    add_submodule(upstream, "app/sub")
    pull = "git pull -q --no-recurse-submodules; git -c protocol.file.allow=always submodule update -q --init"
    assert work_after(f"upstream theirs 1; upstream app/a 1; {pull}", project / "app") == ()
    commit(upstream.parent / "library", {"a": "2"})
    git(upstream / "app/sub", "pull", "-q")
    since = snapshots.head(project)
    assert work_after(f"upstream theirs 2; {pull}", project / "app") == ()
    assert snapshots.pulled(project / "app", since, None) == [(snapshots.head(project), ("sub/a",))]


def test_without_a_reflog_nothing_has_arrived(project, work_after):
    shutil.rmtree(project / ".git/logs")
    assert work_after("upstream theirs 1; git pull -q") == ("theirs",)


def test_a_linked_worktree_has_its_own_reflog(project, upstream, snapshots, tmp_path):
    git(project, "worktree", "add", "-q", tree := tmp_path / "tree")
    since = snapshots.head(tree)
    commit(project, {"theirs": "1"})
    git(commit(tree, {"ours": "1"}), "rebase", "-q", "main")
    assert snapshots.pulled(tree, since, None) == [(snapshots.head(project), ("theirs",))]
