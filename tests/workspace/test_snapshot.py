import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from statemachines import Unavailable
from statemachines.workspace.snapshot import ANYTHING, Snapshots
from statemachines.workspace.source import listing
from tests.workspace.helpers import commit, contents, edit_in_disguise, git, next_second, put

SOURCE = {"app.py": "one\n", "lib/util.py": "two\n", ".gitignore": "*.log\nbuild/\n"}


class Watch:
    """Tells what changed since it last looked, and checks each hash against one taken with no cache."""

    def __init__(self, root, state):
        self.root, self.state = root, state
        self.last = self.take()

    def take(self, exclude=()):
        return Snapshots(self.state).take(self.root, exclude)

    def changed(self):
        before, self.last = self.last, self.take()
        assert self.last == Snapshots(self.state / os.urandom(4).hex()).take(self.root)
        paths = Snapshots(self.state).changed(before, self.last)
        assert bool(paths) == (before != self.last)
        return paths


@pytest.fixture
def watch(tmp_path):
    return lambda root: Watch(root, tmp_path / "state")


@pytest.fixture(params=["committed", "unborn", "no git"])
def root(request, tmp_path):
    root = put(tmp_path / "a project", SOURCE)
    if request.param != "no git":
        git(root, "init", "-q")
    return commit(root) if request.param == "committed" else root


@pytest.fixture
def project(tmp_path):
    return commit(tmp_path / "project", SOURCE)


def test_the_hash_of_given_files_never_changes(root, watch):
    assert watch(root).last == "afa24aed1e6c9785c5133211900bd2d21927033da80bfb6ea9bac0dc6610bf47"


def test_edits_additions_removals_and_executable_bits_count(root, watch):
    source = watch(root)
    first = source.last
    edit_in_disguise(root / "app.py", "ONE\n")
    assert source.changed() == ("app.py",)
    (root / "app.py").rename(root / "lib/app.py")
    assert source.changed() == ("app.py", "lib/app.py")
    (root / "lib/util.py").chmod(0o755)
    assert source.changed() == ("lib/util.py",)
    (root / "lib/app.py").unlink()
    (root / "lib/util.py").chmod(0o600)
    put(root, SOURCE)
    assert source.take() == first


def test_what_is_not_source_does_not_count(root, watch):
    source = watch(root)
    caches = ["lib/__pycache__/a.pyc", ".pytest_cache/v", ".mypy_cache/v", ".ruff_cache/v", ".hypothesis/v"]
    others = [".coverage", "a.log", "lib/build/x", ".statemachines/project.json", "lib/.statemachines/project.json"]
    put(root, dict.fromkeys(caches + others, "x"))
    (root / "empty").mkdir()
    os.mkfifo(root / "pipe")
    os.utime(root / "app.py", (1, 1))
    assert source.changed() == ()
    put(root, {".coveragerc": "", "my.statemachines/x": ""})
    assert source.changed() == (".coveragerc", "my.statemachines/x")


def test_nested_ignore_files_follow_git(root, watch):
    source = watch(root)
    rules = b"\xef\xbb\xbf!keep.log\r\n/top\r\nbad\\\n!\n!__pycache__/\ndocs/*\n!docs/a\n"
    names = ["keep.log", "no.log", "top", "deep/top", "__pycache__/a", "docs/a", "docs/b", "build/keep.log"]
    put(root / "lib", {".gitignore": rules, **dict.fromkeys(names, "")})
    assert source.changed() == ("lib/.gitignore", "lib/deep/top", "lib/docs/a", "lib/keep.log")


def test_a_link_is_its_target_text(root, watch, tmp_path):
    source, outside = watch(root), put(tmp_path / "outside", {"file": "a"})
    for name, target in {"link": outside / "file", "folder": outside, "loop": "loop"}.items():
        (root / name).symlink_to(target)
    assert source.changed() == ("folder", "link", "loop")
    put(outside, {"file": "b"})
    assert source.changed() == ()
    (root / "link").unlink()
    put(root, {"link": str(outside / "file")})
    assert source.changed() == ("link",)


def test_odd_names(root, watch):
    source = watch(root)
    names = ["-x", "H a", "? b", "new\nline", 'q"uote', "back\\slash", "café *"]
    put(root, dict.fromkeys([*names, os.fsdecode(b"\xff.txt")], ""))
    assert set(source.changed()) == {*names, "\\xff.txt"}
    commit(root)
    assert source.changed() == ()


def test_excluded_files_and_folders_are_whole_components(root, watch):
    source, exclude = watch(root), ["./out/", "m.json"]
    put(root, {"out/a": "", "m.json": ""})
    assert source.take() != source.last == source.take(exclude)
    put(root, {"outer": ""})
    assert Snapshots(source.state).changed(source.last, source.take(exclude)) == ("outer",)


def test_tracked_files_count_even_if_ignored_or_caches(project, watch):
    put(project, {"a.log": "1", "__pycache__/a": "1", ".statemachines/project.json": "1"})
    git(project, "add", "-f", ".")
    source = watch(project)
    put(project, {"a.log": "2", "__pycache__/a": "2", ".statemachines/project.json": "2"})
    assert source.changed() == ("__pycache__/a", "a.log")
    asked = ["a.log", "lib", "li", "lib/util.py", "new", "*"]
    assert Snapshots(source.state).tracked(project, asked) == ("a.log", "lib", "lib/util.py")


def test_filters_neither_hide_an_edit_nor_make_one(project, watch):
    git(project, "config", "core.autocrlf", "true")
    git(project, "config", "filter.upper.clean", "tr a-z A-Z")
    put(project, {".gitattributes": "*.py filter=upper\n", "app.py": "one\r\n"})
    source = watch(project)
    for content in ("one\n", "ONE\n"):
        commit(project)
        assert source.changed() == ()
        put(project, {"app.py": content})
        assert source.changed() == ("app.py",)


@pytest.mark.parametrize("large", [False, True])
def test_no_setting_of_git_hides_an_edit_from_a_warm_cache(tmp_path, watch, monkeypatch, large):
    monkeypatch.setattr(listing, "LARGE_INDEX_BYTES", 0 if large else 10**9)
    names = ["assumed", "plain", "skipped", "sub/inner", "untracked"]
    root = put(tmp_path / "project", dict.fromkeys([*names, "mode", "gone"], "a"))
    for name in names:
        os.utime(root / name, (1, 1))
    commit(root / "sub")
    commit(root)
    git(root, "rm", "-q", "--cached", "untracked")
    git(root, "update-index", "--assume-unchanged", "assumed")
    git(root, "update-index", "--skip-worktree", "skipped")
    for setting in ("trustctime false", "checkStat minimal", "fileMode false", "ignoreStat true"):
        git(root, "config", *f"core.{setting}".split())
    next_second()
    source = watch(root)
    assert source.changed() == ()
    for name in names:
        edit_in_disguise(root / name, "b")
    (root / "mode").chmod(0o755)
    (root / "gone").unlink()
    assert source.changed() == tuple(sorted([*names, "mode", "gone"]))


def test_an_edit_in_the_second_that_git_recorded_is_seen(project, watch, monkeypatch):
    monkeypatch.setattr(listing, "LARGE_INDEX_BYTES", 0)
    next_second()
    os.utime(project / "app.py", (1, 1))
    git(project, "add", "app.py")
    time.sleep(0.1)  # so that the index is trusted
    source = watch(project)
    edit_in_disguise(project / "app.py", "ONE\n")
    assert source.changed() == ("app.py",)


def test_an_edit_that_was_staged_between_two_snapshots_is_seen(project, watch, monkeypatch):
    monkeypatch.setattr(listing, "LARGE_INDEX_BYTES", 0)
    next_second()
    source = watch(project)
    commit(project, {"app.py": "ONE\n"})
    time.sleep(0.1)
    assert source.changed() == ("app.py",)


def test_submodules_and_nested_repositories_count_and_nested_worktrees_do_not(project, watch, tmp_path):
    source = watch(project)
    git(project, "submodule", "add", "-q", commit(tmp_path / "library", {"a": "1", ".gitignore": "tmp"}), "vendor")
    commit(project / "nested", {"b": "1"})
    git(project, "worktree", "add", "-q", "trees/one")
    assert source.changed() == (".gitmodules", "nested/b", "vendor/.gitignore", "vendor/a")
    put(project, {"vendor/a": "2", "vendor/tmp": "", "nested/b": "2", "trees/one/app.py": "2"})
    assert source.changed() == ("nested/b", "vendor/a")
    for folder in ("vendor", "nested", "."):
        commit(project / folder)
    assert source.changed() == ()
    assert Snapshots(source.state).tracked(project, ["vendor/a"]) == ("vendor/a",)
    git(project, "submodule", "deinit", "-q", "-f", "vendor")
    put(project, {"vendor/new": ""})
    assert source.changed() == ("vendor/.gitignore", "vendor/a", "vendor/new")


def test_a_file_folder_or_link_may_take_the_place_of_another(project, watch):
    source = watch(project)
    (project / "app.py").unlink()
    put(project, {"app.py/inner": "", "app.py/a.log": ""})
    (project / "lib").rename(project / "moved")
    (project / "lib").symlink_to("moved")
    assert source.changed() == ("app.py", "app.py/inner", "lib", "lib/util.py", "moved/util.py")
    commit(project)
    assert source.changed() == ()


@pytest.mark.parametrize("folder", ["lib", "build", "build/deep"])
def test_a_subfolder_sees_only_itself_even_if_its_repository_ignores_it(project, watch, folder):
    source = watch(put(project / folder, {"util.py": "1"}))
    put(project, {"app.py": "2", f"{folder}/util.py": "2"})
    assert source.changed() == ("util.py",)


def test_worktrees_compare_even_after_one_is_removed(project, tmp_path):
    snapshots, tree = Snapshots(tmp_path / "state"), tmp_path / "tree"
    git(project, "worktree", "add", "-q", tree)
    assert snapshots.take(tree) == (here := snapshots.take(project))
    there = snapshots.take(put(tree, {"app.py": "2"}))
    shutil.rmtree(tree)
    assert snapshots.changed(here, there) == ("app.py",)
    with pytest.raises(Unavailable, match="checkout-missing"):
        snapshots.take(tree)


def test_git_is_left_alone_and_a_hook_does_not_redirect_it(project, watch, tmp_path, monkeypatch):
    other = commit(tmp_path / "other", {"a.log": ""})
    put(project, {"app.py": "2", "new": "", "a.log": ""})
    before, source = contents(project), watch(project)
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    assert source.changed() == ()
    assert contents(project) == before


def test_a_repository_has_the_same_hash_where_git_is_not_installed(project, watch, monkeypatch):
    source = watch(project)
    monkeypatch.setenv("PATH", "")
    assert source.changed() == ()


def test_a_damaged_index_is_an_error_not_an_empty_checkout(project, watch):
    put(project, {".git/index": "nonsense"})
    with pytest.raises(Unavailable, match="git-failed"):
        watch(project)


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[:60] + b"!" + old[61:]])
def test_damaged_state_only_costs_time(project, watch, damage):
    source = watch(project)
    for path, content in contents(source.state).items():
        path.write_bytes(damage(content))
    assert source.take() == source.last


def test_a_lost_record_never_reads_as_no_change(project, watch):
    source = watch(project)
    shutil.rmtree(source.state)
    put(project, {"app.py": "2"})
    assert source.changed() == ANYTHING


def test_state_that_cannot_be_written_is_kept_in_memory(project):
    snapshots = Snapshots(project / "app.py" / "state")
    before = snapshots.take(project)
    assert snapshots.changed(before, snapshots.take(put(project, {"new": ""}))) == ("new",)


def test_processes_and_threads_agree(project, watch, tmp_path):
    script = (
        "import sys; from statemachines.workspace.snapshot import *; print(Snapshots(Path(sys.argv[1])).take(Path()))"
    )
    command, snapshots = [sys.executable, "-c", script, tmp_path / "shared"], Snapshots(tmp_path / "shared")
    takers = [lambda: subprocess.check_output(command, cwd=project, text=True).strip(), lambda: snapshots.take(project)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda take: take(), takers * 4)) == {watch(project).last}


def test_random_edits_are_listed_exactly_and_stored_in_little_space(tmp_path, watch):
    chance, files = random.Random(1), {f"p{n % 7}/file{n}": "0" for n in range(1500)}
    root = commit(tmp_path / "project", files)
    source, store = watch(root), tmp_path / "state" / "snapshots"
    whole = sum(map(len, contents(store).values()))
    put(root, {"p0/file0": "1"})
    assert source.changed() == ("p0/file0",)
    assert sum(map(len, contents(store).values())) < 1.4 * whole
    for turn in range(4):
        names = sorted(f"p{n % 7}/file{n}" for n in chance.sample(range(3000), 200))
        for name in names:
            if (root / name).exists() and chance.random() < 0.5:
                (root / name).unlink()
            else:
                put(root, {name: f"turn {turn}"})
        assert source.changed() == tuple(names)


def test_the_head_is_what_git_says_however_it_is_stored(repo, tmp_path):
    def said(revision):
        return subprocess.check_output(["git", "rev-parse", revision], cwd=repo, text=True).strip()

    snapshots, more = Snapshots(tmp_path / "state", None), "commit --allow-empty -m More"
    assert snapshots.head(repo) is None
    for step in (more, "pack-refs --all", more, "worktree add ../linked", "checkout --detach", more):
        git(repo, *step.split())
        assert snapshots.head(repo) == said("HEAD")
    assert snapshots.head(repo.parent / "linked") == said("HEAD~")
