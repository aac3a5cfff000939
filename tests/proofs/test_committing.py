"""The commit is the reviewed change, and all else that the user has stays as it was."""

import os
import shutil
import time
from pathlib import Path

import pytest

from statemachines import Project, Unavailable
from statemachines.workspace.shipping import scratch
from statemachines.workspace.source.store import MAX_KEPT_BYTES
from tests.proofs.conftest import LINES
from tests.tasks.team import BAD, GOOD, HIGH, python

FIRST, LAST = LINES.replace("line 1\n", "first\n"), LINES.replace("line 12", "last")
BOTH = FIRST.replace("line 12", "last")


def test_a_done_task_is_committed_once(author, cli):
    author.finish()
    made = cli("task", "commit", "--id", "t", "--json").json
    assert (made["commit"], made["branch"]) == (author.git("rev-parse", "HEAD").strip(), "main")
    assert (made["files"], made["rechecked"], made["repeated"]) == (["src/app.py"], False, False)
    assert made["pullRequest"]["title"] == "Answer correctly"
    assert "critic-2" in made["pullRequest"]["body"]
    assert "critic-2" in author.git("log", "-1", "--format=%(trailers:key=Proof-Review)")
    assert (author.status(), author.verdict()) == ([], [])
    author.commit({"src/app.py": "answer = 6 * 7\n"})
    assert f"Already committed as {made['commit'][:12]}" in cli("task", "commit", "--id", "t").out
    assert author.git("log", "-1", "--format=%s") == "By hand\n"


def test_the_proof_names_all_who_approved(author):
    author.policy(acceptanceRequired=True)
    author.init()
    author.to_closable()
    author.tasks.accept("t", "I tried it")
    author.tasks.commit("t")
    (judged,) = author.project.proofs.verify().commits
    assert [reviewer.role for reviewer in judged.proof.reviews] == ["nccgs-adversarial-reviewer", "product-owner"]


def test_a_pull_request_keeps_words_as_text(author):
    body = author.ship({"src/__init__.py": ""}, objective="Fixes #1 <img src=x>").pull_request.body
    assert (r"src/\_\_init\_\_.py" in body, r"Fixes \#1 &lt;img" in body) == (True, True)


@pytest.mark.parametrize(
    ("objective", "title"), [("#12 Answer", "[#12] Answer"), ("## Answer", "Answer"), ("Answer #12", "Answer #12")]
)
def test_no_title_is_taken_for_a_comment_when_git_edits_the_message(author, objective, title):
    author.ship(objective=objective)
    author.git("commit", "-q", "--amend", "--no-edit", "--cleanup=strip")
    assert (author.git("log", "-1", "--format=%s").strip(), author.verdict()) == (title, [])


def test_only_a_done_task_is_committed(author):
    author.init()
    author.to_closable()
    with author.refused("wrong-state"):
        author.tasks.commit("t")
    author.tasks.close("t")
    with author.invalid("message"):
        author.tasks.commit("t", "\x01")
    author.commit({"src/app.py": GOOD})
    with author.refused("nothing-to-commit"):
        author.tasks.commit("t")
    author.git("reset", "--soft", "HEAD~")
    author.tasks.commit("t")
    author.git("commit", "--amend", "-qm", author.git("log", "-1", "--format=%B").replace("correctly", "well"))
    with author.refused("already-committed"):
        author.tasks.commit("t")


def test_other_work_and_its_staging_stay(author):
    author.write("notes.txt", "staged\n")
    author.git("add", "notes.txt", author.write("new.txt", "new\n"))
    author.git("add", "-N", author.write("intended.txt", "soon\n"))
    author.write("notes.txt", "staged, and more\n")
    author.write("untracked.txt", "mine\n")
    before = author.status(), author.git("diff"), author.git("diff", "--cached")
    assert author.ship().rechecked
    assert (author.status(), author.git("diff"), author.git("diff", "--cached")) == before
    assert (author.committed(), author.verdict()) == (["M", "src/app.py"], [])


@pytest.mark.parametrize(
    ("staged", "then"),
    [(None, FIRST), (FIRST, FIRST), (BOTH, BOTH), (LAST, BOTH), ("quite different\n", "quite different\n")],
    ids=["nothing", "the change", "the change and more", "only their own", "a clash"],
)
def test_later_edits_to_a_reviewed_file_are_neither_committed_nor_lost(author, staged, then):
    author.finish({"src/list.txt": FIRST})
    if staged:
        author.git("add", author.write("src/list.txt", staged))
    author.write("src/list.txt", "unreviewed\n")
    assert not author.tasks.commit("t").rechecked
    assert (author.git("show", "HEAD:src/list.txt"), author.git("show", ":src/list.txt")) == (FIRST, then)
    assert (author.root / "src/list.txt").read_text() == "unreviewed\n"


def test_staged_edits_that_the_work_built_on_are_part_of_it(author):
    author.git("add", author.write("src/app.py", "answer = 40\n"))
    author.ship()
    assert (author.status(), author.verdict()) == ([], [])


def test_a_note_saved_meanwhile_stays_the_users_but_a_workers_stray_ships(author):
    author.write("notes.txt", "begun\n")
    made = author.ship({"helper.txt": "needed\n", "notes.txt": "went on\n"}, afterwards={"TODO.txt": "milk\n"})
    assert (made.files, made.left_out) == (("helper.txt", "src/app.py"), ("TODO.txt", "notes.txt"))
    assert author.status() == [" M notes.txt", "?? TODO.txt"]
    assert "helper.txt changed outside" in made.pull_request.body


def test_edits_taken_as_the_work_are_committed_over_their_staged_draft(author):
    author.git("add", author.write("src/app.py", "answer = 40\n"))
    author.write("src/app.py", GOOD)
    author.write(".env", "A=1")
    author.tasks.start("Answer", from_diff=True, id="t")
    author.conclude("t")
    made = author.tasks.commit("t")
    assert (made.files, author.status(), author.verdict()) == (("src/app.py",), ["?? .env"], [])
    author.git("gc", "-q", "--prune=now")
    assert Path(made.superseded["src/app.py"]).read_text() == "answer = 40\n"


def test_a_widened_task_and_a_review_of_the_difference_name_both_reviewers(author):
    author.write("notes.txt", "earlier\n")
    author.init()
    author.to_closable()
    author.tasks.widen("t", ["notes.txt"])
    author.write("TODO.txt", "milk\n")
    author.conclude("t")
    made = author.tasks.commit("t")
    assert (made.files, made.left_out) == (("notes.txt", "src/app.py"), ("TODO.txt",))
    (judged,) = author.project.proofs.verify().commits
    assert ([reviewer.earlier for reviewer in judged.proof.reviews], judged.reasons) == ([None, True], ())


def test_a_credential_that_a_finding_names_is_still_not_committed(author):
    author.init()
    author.write("src/.env", "A=1")
    author.write(".env", "A=1")
    author.to_review()
    author.judge(verdict="CHANGES_REQUIRED", findings=[HIGH | {"file": file} for file in (".env", "src/.env")])
    author.run(author.tasks.advance("t").launch.dispatch, {"src/list.txt": FIRST})
    author.conclude("t")
    assert author.tasks.commit("t").files == ("src/app.py", "src/list.txt")


def test_checks_that_need_the_users_other_edits_refuse(author):
    author.settings(checks={"tests": {"command": python("assert open('notes.txt').read() == 'on'")}})
    author.write("notes.txt", "on")
    author.finish()
    with author.refused("check-failed", saying="AssertionError"):
        author.tasks.commit("t")
    author.commit({"notes.txt": "on"})
    assert not author.tasks.commit("t").rechecked


def test_an_edit_that_the_checks_saw_counts_though_it_was_undone_since(author):
    author.settings(checks={"tests": {"command": python("open('switch')")}})
    author.write("switch", "")
    author.finish()
    (author.root / "switch").unlink()
    with author.refused("check-failed"):
        author.tasks.commit("t")


def test_an_edit_that_git_is_told_to_overlook_counts(author):
    author.settings(checks={"tests": {"command": python("assert open('notes.txt').read() == 'on'")}})
    author.git("update-index", "--assume-unchanged", "notes.txt")
    author.write("notes.txt", "on")
    author.finish()
    with author.refused("check-failed"):
        author.tasks.commit("t")


def test_an_edit_that_a_filter_hides_from_git_counts(open_author):
    author = open_author({".gitattributes": "notes.txt filter=drop\n"})
    author.git("config", "filter.drop.clean", "sed /local/d")
    author.settings(checks={"tests": {"command": ["grep", "local", "notes.txt"]}})
    author.git("add", author.write("notes.txt", "notes\nlocal\n"))
    author.finish()
    with author.refused("check-failed"):
        author.tasks.commit("t")


def test_what_a_sparse_checkout_lacks_is_checked_and_stays_absent(author):
    author.settings(checks={"tests": {"command": ["test", "!", "-e", "docs/design.md"]}})
    author.git("sparse-checkout", "set", "src", ".statemachines")
    author.finish()
    with author.refused("check-failed"):
        author.tasks.commit("t")
    author.git("rm", "-q", "--sparse", "docs/design.md")
    author.commit({"lib/other.txt": ""}, "--sparse")
    author.git("sparse-checkout", "reapply")
    author.git("commit", "-qm", "Drop the design")
    assert author.tasks.commit("t").files == ("src/app.py",)
    assert (author.status(), (author.root / "lib").exists()) == ([" M .statemachines/project.json"], False)


def test_a_check_that_is_tied_to_the_checkout_runs_there_once_other_edits_are_set_aside(author):
    author.settings(checks={"tests": {"command": ["cat", str(author.root / "src/app.py")]}})
    author.write("untracked.txt", "")
    author.finish()
    with author.refused("check-failed", saying="set your other edits aside"):
        author.tasks.commit("t")
    (author.root / "untracked.txt").unlink()
    assert author.tasks.commit("t").rechecked
    assert author.verdict(rerun=True) == []
    author.write("src/app.py", BAD)
    assert author.verdict(rerun=True) == ["check-failed"]


def test_a_check_that_rewrites_the_commits_tree_has_not_checked_it(author):
    author.settings(checks={"tests": {"command": python("open('notes.txt', 'w').write('tidy')")}})
    author.write("notes.txt", "tidy")
    author.finish()
    with author.refused("check-failed", saying="rewrote notes.txt"):
        author.tasks.commit("t")


def test_a_rewrite_of_an_old_file_shows_though_its_size_and_time_are_put_back(author):
    time.sleep(1.1)  # so that its status is trusted, and it would not be read again
    changed = scratch.watch_tracked(author.root)
    was = (author.root / "notes.txt").stat()
    os.utime(author.write("notes.txt", "NOTES\n"), ns=(was.st_atime_ns, was.st_mtime_ns))
    author.write("src/list.txt", LINES)
    assert changed() == ["notes.txt"]


def test_the_scratch_checkout_has_history_and_ignored_files(open_author):
    author = open_author({".gitignore": "local.cfg\n", "local.cfg": ""})
    author.settings(checks={"tests": {"command": ["sh", "-c", "git describe --tags && cat local.cfg"]}})
    author.git("tag", "v1")
    author.write("untracked.txt", "")
    assert author.ship().rechecked


def test_a_moved_head_takes_the_change_as_a_rebase_would(author):
    author.finish({"src/list.txt": FIRST})
    author.commit({"src/list.txt": "rewritten\n"})
    with author.refused("head-conflicts", saying="src/list.txt"):
        author.tasks.commit("t")
    author.commit({"src/list.txt": LAST})
    assert author.tasks.commit("t").rechecked
    assert (author.git("show", "HEAD:src/list.txt"), author.verdict()) == (BOTH, [])


def test_a_folder_that_head_has_gained_is_not_dropped_for_a_file(author):
    author.finish({"src/new": "a file\n"})
    (author.root / "src/new").unlink()
    author.commit({"src/new/theirs.txt": "theirs\n"})
    with author.refused("head-conflicts", saying="src/new/theirs.txt"):
        author.tasks.commit("t")


def test_two_finished_tasks_get_a_commit_each(author):
    author.finish({"src/list.txt": FIRST})
    author.finish({"src/list.txt": BOTH}, id="second")
    assert not author.tasks.commit("t").rechecked
    assert author.tasks.commit("second").files == ("src/list.txt",)
    assert (author.status(), author.verdict("HEAD~2..")) == ([], [])


def test_nothing_is_committed_into_a_merge_or_a_rebase(author):
    author.commit({"notes.txt": "ours\n"})
    author.upstream({"notes.txt": "theirs\n"})
    author.finish()
    author.git("checkout", "src")
    for verb in ("merge", "rebase", "cherry-pick"):
        author.git(verb, "up", check=False)
        author.git("add", author.write("notes.txt", "both\n"))
        with author.refused("git-busy", saying=verb):
            author.tasks.commit("t")
        author.git(verb, "--abort")
    author.git("checkout", "-q", "--detach")
    assert author.tasks.commit("t").branch is None
    assert author.git("show", "main:src/app.py") == BAD


def test_every_kind_of_change_is_committed_as_reviewed(open_author):
    author = open_author({"src/run.sh": "", "src/gone.txt": "", "src/was-a-file": "", "src/was-a-folder/a": ""})
    src = author.root / "src"

    def edit():
        (src / "run.sh").chmod(0o755)
        (src / "gone.txt").unlink()
        (src / "list.txt").rename(src / "moved.txt")
        (src / "link").symlink_to("nowhere")
        (src / "was-a-file").unlink()
        shutil.rmtree(src / "was-a-folder")
        for name in ("was-a-file/a", "was-a-folder", '-odd *\n"name', os.fsdecode(b"caf\xe9")):
            author.write(f"src/{name}", b"\0\xff\r\n")

    author.finish(edit)
    author.git("add", "-A")
    reviewed = author.git("write-tree")
    for forget in (False, True):  # from the disk, then from kept content
        author.git("reset", "-q", *["--hard"] * forget, "main@{1}" if forget else "HEAD")
        assert not author.tasks.commit("t").rechecked
        assert author.git("rev-parse", "HEAD^{tree}") == author.git("write-tree") == reviewed
        assert author.verdict() == []


def test_a_file_too_large_to_keep_is_committed_only_while_it_is_unchanged(author):
    large = b"x" * (MAX_KEPT_BYTES + 1)
    author.finish({"src/large.bin": large})
    author.write("src/large.bin", "other")
    with author.refused("content-gone"):
        author.tasks.commit("t")
    author.write("src/large.bin", large)
    assert "src/large.bin" in author.tasks.commit("t").files


@pytest.mark.parametrize("edited_later", [False, True])
def test_line_endings_and_filters_apply_as_in_git_add(open_author, edited_later):
    author = open_author({"src/dos.txt": b"a\r\nb\r\n", "src/secret.rot": "nop\n"})
    for way in ("clean", "smudge"):
        author.git("config", f"filter.rot.{way}", "tr a-z n-za-m")
    author.commit({".gitattributes": "*.txt text=auto\nlist.txt text eol=crlf\n*.rot filter=rot\n"})
    (author.root / "src/list.txt").unlink(), (author.root / "src/secret.rot").unlink()
    author.git("checkout", "src")
    edits = {"src/dos.txt": "a\r\nc\r\n", "src/list.txt": FIRST.replace("\n", "\r\n"), "src/secret.rot": "abcd\n"}
    author.finish(edits)
    for path in edits if edited_later else ():
        author.write(path, "later\n")
    author.tasks.commit("t")
    assert [author.git("show", f"HEAD:{path}") for path in edits] == ["a\r\nc\r\n", FIRST, "nopq\n"]
    assert len(author.status()) == 3 * edited_later


def test_what_a_filter_drops_is_checked_without_it(open_author):
    author = open_author({".gitattributes": "app.py filter=drop\n"})
    author.git("config", "filter.drop.clean", "sed s/42/43/")
    author.finish()
    with author.refused("check-failed"):
        author.tasks.commit("t")


def test_credentials_and_formerly_ignored_files_stay_out_unless_named(open_author):
    author = open_author({"src/.gitignore": "local.cfg\n", "src/local.cfg": "password"})
    key = "-----BEGIN PRIVATE KEY-----\n"
    edits = {"src/.env": "A=1", "src/deploy": key, "src/.gitignore": "", "src/.env.example": "A="}
    author.finish(edits, paths=["src", "src/.env.example"])
    shutil.rmtree(author.project.workspace.state_dir / "content")
    made = author.tasks.commit("t")
    assert made.left_out == ("src/.env", "src/deploy", "src/local.cfg")
    assert made.files == ("src/.env.example", "src/.gitignore", "src/app.py")


def test_a_change_in_a_submodule_is_committed_there_first(author, tmp_path):
    author.git("clone", "-q", ".", tmp_path / "library")
    author.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "library", "src/library")
    author.git("commit", "-qm", "Add the library")
    author.finish({"src/library/notes.txt": "reviewed\n"})
    inner = author.root / "src/library"
    with author.refused("in-a-submodule"):
        author.tasks.commit("t")
    author.write("src/library/src/list.txt", "unreviewed\n")
    author.git("commit", "-qam", "Too much", cwd=inner)
    with author.refused("in-a-submodule"):
        author.tasks.commit("t")
    author.git("reset", "-q", "HEAD~", cwd=inner)
    author.git("commit", "-qm", "Just that", "notes.txt", cwd=inner)
    assert author.tasks.commit("t").files == ("src/app.py", "src/library")
    assert author.verdict(rerun=True) == []


def test_a_linked_worktree_commits_to_its_own_branch(author, tmp_path):
    author.git("worktree", "add", "-qb", "side", tmp_path / "side")
    author.hook("pre-commit", "git diff --cached --name-only > ../seen")
    main, author.root = author.root, tmp_path / "side"
    with Project.open(author.root) as project:
        author.tasks, author.dispatches = project.tasks, project.dispatches
        author.write("untracked.txt", "")
        author.finish()
    assert author.project.tasks.commit("t").branch == "side"
    assert (author.status(), author.git("status", "--porcelain", cwd=main)) == (["?? untracked.txt"], "")
    assert (author.verdict("side"), (tmp_path / "seen").read_text()) == ([], "src/app.py\n")


def test_a_project_below_the_top_is_checked_with_the_rest_of_the_commit(open_author, repo):
    author = open_author(root=repo / "app")
    author.settings(checks={"tests": {"command": python("open('../shared.txt')")}})
    shutil.rmtree(repo / "app/.git")
    author.git("add", ".")
    author.git("commit", "-qm", "Begin")
    author.write("../shared.txt", "")
    with Project.open(repo / "app") as project:
        project.setup.init()
        author.project, author.tasks, author.dispatches = project, project.tasks, project.dispatches
        author.finish()
        with author.refused("check-failed"):
            author.tasks.commit("t")
        author.commit({"../shared.txt": ""})
        assert author.tasks.commit("t").files == ("app/src/app.py",)
    with Project.open(repo) as at_the_top:
        assert [each.checks for each in at_the_top.proofs.verify(rerun=True).commits] == ["rerun"]


def test_the_first_commit_of_a_repository(author):
    author.git("checkout", "-q", "--orphan", "fresh")
    author.git("rm", "-qrf", "src", "notes.txt")
    author.git("rm", "-qr", "--cached", ".")
    assert author.ship().files == ("src/app.py",)
    assert (author.verdict(), author.git("diff", "--cached")) == ([], "")


def test_without_git_there_is_nothing_to_commit_to(author, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = cli("verify", "--json")
    assert (ran.exit_code, ran.codes) == (3, ["no-repository"])


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
def test_a_locked_repository_is_left_as_it_was(author, lock):
    author.finish()
    held = author.write(f".git/{lock}", "")
    with author.refused("commit-failed", error=Unavailable):
        author.tasks.commit("t")
    held.unlink()
    author.tasks.commit("t")
    assert author.status() == []


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_commit_is_what_comes_next_until_it_is_made(author, by_hand):
    author.finish({"src/.env": "A=1"}, afterwards={"TODO.txt": "milk\n"})
    assert author.tasks.inspect("t").next == ("statemachines task commit --id t",)
    author.git("commit", "-qam", "Mine") if by_hand else author.tasks.commit("t")
    author.write("src/app.py", GOOD + "# later\n")
    assert author.tasks.inspect("t").next == ()


def test_what_a_commit_left_to_the_user_can_be_the_next_tasks_work(author):
    author.ship(afterwards={"notes.txt": "mine\n"})
    author.tasks.start("Take notes", from_diff=True, id="next")
    author.conclude("next")
    assert author.tasks.commit("next").files == ("notes.txt",)


@pytest.mark.parametrize(
    ("option", "paths", "from_diff", "ships"),
    [
        ("--skip-worktree", [], True, False),
        ("--assume-unchanged", ["."], True, False),
        ("--skip-worktree", ["."], False, False),
        ("--skip-worktree", ["src", "notes.txt"], True, True),
    ],
)
def test_a_local_edit_that_git_passes_over_ships_only_if_it_is_named(author, option, paths, from_diff, ships):
    author.git("update-index", option, author.write("notes.txt", "my own password\n"))
    author.write("src/app.py", GOOD + "# begun\n")
    if from_diff:
        author.tasks.start("Answer", paths, from_diff=True, id="t")
        author.conclude("t")
    else:
        author.finish(paths=paths)
    assert author.tasks.commit("t").files == (*["notes.txt"] * ships, "src/app.py")


def test_a_credential_that_no_reviewer_saw_stays_out_though_it_is_staged_later(open_author):
    author = open_author({"src/old/.env": "A=0"})
    author.finish(lambda: (author.write("src/.env", "A=1"), author.git("rm", "-q", "src/old/.env")))
    author.git("add", "src/.env")
    made = author.tasks.commit("t")
    assert (made.files, made.left_out) == (("src/app.py", "src/old/.env"), ("src/.env",))


def test_after_a_conflict_the_printed_command_has_all_of_the_work_reviewed_again(author, cli):
    author.finish({"helper.txt": "needed\n"})
    author.commit({"src/app.py": "answer = 40\n"})
    author.write("src/app.py", GOOD)
    (reason,) = cli("--json", "task", "commit", "--id", "t").json["reasons"]
    again = cli("--json", *reason["commands"][0]["argv"][1:]).json["id"]
    author.conclude(again)
    assert (author.tasks.commit(again).files, author.verdict()) == (("helper.txt", "src/app.py"), [])
