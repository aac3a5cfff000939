import os
import random
import subprocess

import pytest

from statemachines.workspace.snapshot import ANYTHING, Snapshots
from statemachines.workspace.source.ignored import MAX_ENTRIES
from tests.workspace.helpers import commit, contents, edit_in_disguise, git, next_second, put

RULES = "lib/\nbuild/\ndist/\ntarget/\nnode_modules/\ndata/\n.env\n*.log\n*.o\n*_local.py\n.idea\n/logs/*\n!.keep\n"
SOURCE = {".gitignore": RULES, "shop/cart.py": "", "ui/package.json": "", "ui/a.js": "", "logs/.keep": ""}
VIRTUALENV = {"pyvenv.cfg": "", "bin/python": "", ".gitignore": "*\n", "site/a.py": ""}


@pytest.fixture(params=["git", "no git"])
def root(request, tmp_path):
    return (commit if request.param == "git" else put)(tmp_path / "project", SOURCE)


@pytest.fixture
def project(tmp_path):
    return commit(tmp_path / "project", SOURCE)


@pytest.fixture
def flagged(snapshots):
    def after(root, files):
        before = snapshots.take_ignored(root)
        files() if callable(files) else put(root, files)
        return set(snapshots.ignored_changes(before, snapshots.take_ignored(root)))

    return after


def test_write_paths_that_are_ignored_whether_or_not_they_exist(root, snapshots):
    put(root, {"lib/a.py": "", "dist": "a file", "shop/.gitignore": "secret\n!keep.log\n"})
    ignored = ["lib", "lib/a.py", "./build/", "build/new/a.py", "a.log", "shop/secret", "logs/a", "\\xff.log"]
    others = [".", "shop", "shop/new.py", "new", "dist", "shop/keep.log", "secret", "logs", "*"]
    assert snapshots.ignored_paths(root, others + ignored) == tuple(ignored)


def test_a_write_path_with_a_tracked_file_is_not_ignored_and_a_submodule_has_its_own_rules(project, snapshots):
    git(put(project, {"lib/a.py": ""}), "add", "-f", "lib/a.py")
    git(project, "submodule", "add", "-f", commit(project.parent / "library", {".gitignore": "tmp\n"}), "build/sub")
    paths = ["lib", "lib/a.py", "lib/b.py", "build/sub", "build/sub/a.log", "build/sub/tmp"]
    assert snapshots.ignored_paths(project, paths) == ("lib/b.py", "build/sub/tmp")
    assert snapshots.ignored_paths(project / "shop", ["a.log", "a.py"]) == ("a.log",)


@pytest.mark.parametrize("seed", range(15))
def test_ignored_paths_agree_with_git(tmp_path, snapshots, seed):
    chance, root = random.Random(seed), commit(tmp_path / "project", {".gitignore": ""})
    patterns = ["*", "*/", "a", "a/", "/a", "a/*", "a/**", "**/b", "b/", "*.x", "a/b", "f.x", "/*", "a/**/f.x", "[ab]"]
    for file in (".gitignore", "a/.gitignore", ".git/info/exclude"):
        put(root, {file: "".join(f"{chance.choice(['', '', '!'])}{rule}\n" for rule in chance.sample(patterns, 3))})
    folders = ["a", "b", "c", "a/a", "a/b", "b/a", "c/b", "a/b/c"]
    files = [f"{folder}/{name}" for folder in folders for name in ("f.x", "g")]
    put(root, dict.fromkeys(files, ""))
    asked = subprocess.run(["git", "check-ignore", *folders, *files], cwd=root, capture_output=True, text=True)
    assert list(snapshots.ignored_paths(root, folders + files)) == asked.stdout.split()


def test_ignored_source_is_named_and_what_tools_leave_is_not(root, flagged):
    source = {"lib/money.py", ".env", "shop/settings_local.py", "shop/build/steps.py"}
    output = ["dist/shop.py", "target/a", "ui/dist/a.js", "build/lib/a.py", "a.log", "shop/a.o", "logs/today"]
    others = ["node_modules/a/index.js", "lib/__pycache__/a", ".idea/a", ".statemachines/a", "plain.py"]
    assert flagged(root, dict.fromkeys([*source, *output, *others], "1")) == source
    assert flagged(root, {"lib/" + os.fsdecode(b"\xff"): ""}) == {"lib/\\xff"}


def test_only_a_real_change_counts_and_no_content_is_stored(root, flagged, tmp_path):
    put(root, {".env": "hunter2", "lib/a.py": "1", "lib/b.py": "1"})
    next_second()
    assert flagged(root, lambda: edit_in_disguise(root / "lib/a.py", "2")) == {"lib/a.py"}
    assert flagged(root, {".env": "hunter2"}) == flagged(root, (root / "lib/b.py").unlink) == set()
    assert not (tmp_path / "state/content").exists()
    assert not any(b"hunter2" in stored for stored in contents(tmp_path / "state").values())


@pytest.mark.parametrize(
    ("file", "rule"),
    [(".gitignore", "out/"), (".gitignore", "out/*"), (".git/info/exclude", "out"), ("../personal", "o*")],
)
def test_a_new_rule_exempts_nothing_and_an_old_one_still_does(project, flagged, file, rule):
    git(project, "config", "core.excludesFile", project.parent / "personal")
    [path] = flagged(project, {file: RULES + rule, "out/a.py": "", "dist/a.py": "", "a.log": "", "bin/a.o": ""})
    assert path in ("out", "out/a.py")
    assert flagged(project, {"out/a.py": "1", "out/b.py": ""}) == set()


def test_an_empty_folder_hides_nothing_behind_a_new_rule(root, flagged):
    def make():
        put(root, {".gitignore": RULES + "out/\n"})
        (root / "out").mkdir()

    assert flagged(root, make) == set()


def test_a_widened_rule_exempts_nothing(root, flagged):
    put(root, {".gitignore": RULES + "!/dist/\n"})
    assert flagged(root, {".gitignore": RULES, "dist/a.py": ""}) == {"dist"}


def test_only_the_folders_of_tools_may_ignore_themselves(root, flagged):
    made = {f"env/{name}": text for name, text in VIRTUALENV.items()} | {".pytest_cache/.gitignore": "*"}
    assert flagged(root, made) == set()
    assert "out/a.py" in flagged(root, {"out/.gitignore": "*", "out/a.py": ""})
    assert ".venv/a.py" in flagged(root, {".venv/.gitignore": "*", ".venv/pyvenv.cfg": "", ".venv/a.py": ""})
    assert "shop/conftest.py" in flagged(root, {"shop/.gitignore": ".gitignore\nconftest.py", "shop/conftest.py": ""})


def test_submodules_are_searched_and_worktrees_artifacts_and_the_journal_are_not(project, tmp_path):
    snapshots = Snapshots(tmp_path / "state", str(project / "data/journal.db"))
    git(project, "submodule", "add", "-q", commit(tmp_path / "library", {".gitignore": "*.py\ndist\n"}), "sub")
    before = snapshots.take_ignored(project, ["data/report"])
    git(project, "worktree", "add", "-q", "data/tree")
    put(project, dict.fromkeys(["sub/a.py", "sub/dist/a.py", "data/journal.db-wal", "data/report"], ""))
    assert snapshots.ignored_changes(before, snapshots.take_ignored(project, ["data/report"])) == ("sub/a.py",)
    assert snapshots.ignored_changes("0" * 64, before) == ANYTHING


def test_a_crowded_folder_is_named_as_a_whole(project, flagged):
    put(project, {f"data/rows/{n}": "" for n in range(MAX_ENTRIES - 2)})
    assert flagged(project, {"data/load.py": "1"}) == {"data/load.py"}
    assert flagged(project, {"data/rows/one more": ""}) == {"data"}
    assert flagged(project, {}) == set()
    assert flagged(project, {"data/load.py": "22"}) == {"data"}
