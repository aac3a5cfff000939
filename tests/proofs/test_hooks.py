"""The user's hooks and signing apply, and cannot make a proof untrue."""

import shutil
import subprocess
import sys

import pytest

from statemachines import Refused, Unavailable
from statemachines.workspace.shipping import hooks


@pytest.mark.parametrize("modern_git", [True, False])
def test_each_hook_runs_and_sees_only_the_change(author, tmp_path, monkeypatch, modern_git):
    monkeypatch.setattr(hooks, "_git_runs_hooks", lambda top: modern_git)
    monkeypatch.delenv("GIT_AUTHOR_EMAIL")
    author.git("config", "user.email", "me@example.invalid")
    author.git("config", "core.hooksPath", "../hooks")
    author.hook("pre-commit", "git diff --cached --name-only >> ../log", "../hooks")
    author.hook("prepare-commit-msg", 'echo "$2 $GIT_AUTHOR_EMAIL" >> ../log', "../hooks")
    author.hook(
        "commit-msg", 'printf "fix: %s\\n\\nChange-Id: I1\\n" "$(head -1 "$1")" > ../m; cp ../m "$1"', "../hooks"
    )
    author.hook("post-commit", "git log -1 --format=%s >> ../log; exit 1", "../hooks")
    author.finish()
    author.git("add", author.write("notes.txt", "staged\n"))
    assert author.tasks.commit("t").pull_request.title == "fix: Answer correctly"
    assert (tmp_path / "log").read_text() == "src/app.py\nmessage me@example.invalid\nfix: Answer correctly\n"
    assert (author.git("log", "-1", "--format=%(trailers:key=Change-Id,valueonly)").strip(), author.verdict()) == (
        "I1",
        [],
    )


def test_a_hook_that_objects_or_changes_content_refuses(author, tmp_path):
    author.finish()
    author.write("notes.txt", "mine\n")
    author.hook("post-commit", "touch ../ran")
    for hook, script, code, saying in [
        ("pre-commit", "echo too ugly; exit 3", "hook-failed", "too ugly"),
        ("commit-msg", "exit 1", "message-rejected", "--message"),
        ("pre-commit", "git add -A", "hook-changed-content", "notes.txt"),
        ("commit-msg", "git add -A", "hook-changed-content", "notes.txt"),
        ("pre-commit", "echo '# x' >> src/app.py; git add src", "hook-changed-content", "src/app.py"),
        ("pre-commit", "echo '# y' >> src/app.py", "hook-changed-content", "src/app.py"),
    ]:
        author.hook(hook, script)
        with author.refused(code, saying=saying):
            author.tasks.commit("t")
        (author.root / ".git/hooks" / hook).unlink()
    assert not (tmp_path / "ran").exists()


def test_after_a_formatting_hook_the_printed_command_has_the_whole_work_reviewed_again(author, cli):
    author.hook("pre-commit", "sed -i 's/ *$//' src/new.txt")
    author.finish({"src/new.txt": "untidy  \n"})
    author.write("mine.txt", "")
    (reason,) = cli("task", "commit", "--id", "t", "--json").json["reasons"]
    again = cli("--json", *reason["commands"][0]["argv"][1:]).json["id"]
    author.conclude(again)
    assert author.tasks.commit(again).files == ("src/app.py", "src/new.txt")
    assert (author.status(), author.verdict()) == (["?? mine.txt"], [])


def test_a_commit_made_meanwhile_is_not_lost(author):
    author.finish()
    author.hook("pre-commit", 'git update-ref HEAD "$(git commit-tree -p HEAD -m Meanwhile HEAD^{tree})"')
    with pytest.raises(Refused, match="head-moved"):
        author.tasks.commit("t")
    assert (author.git("log", "-1", "--format=%s"), author.status()) == ("Meanwhile\n", [" M src/app.py"])


@pytest.mark.parametrize("hook", ["pre-commit", "reference-transaction", "post-commit"])
def test_a_commit_that_is_killed_half_way_can_be_repeated(author, hook):
    author.finish()
    author.git("add", author.write("notes.txt", "staged\n"))
    author.hook(hook, 'rm "$0"; kill -9 "$COMMITTING"; exit 1')
    script = 'export COMMITTING=$$; exec "$0" -m statemachines task commit --id t'
    assert subprocess.run(["sh", "-c", script, sys.executable], capture_output=True).returncode == -9
    assert author.tasks.commit("t").repeated == (hook == "post-commit")
    assert (author.status(), author.verdict("HEAD~..")) == (["M  notes.txt"], [])


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_the_commit_is_signed_if_the_users_are(author, tmp_path):
    key, signers = tmp_path / "key", tmp_path / "signers"
    settings = {
        "commit.gpgSign": "yes",
        "gpg.format": "ssh",
        "user.signingKey": key,
        "gpg.ssh.allowedSignersFile": signers,
    }
    for name, value in settings.items():
        author.git("config", name, value)
    author.finish()
    with author.refused("commit-failed", error=Unavailable):
        author.tasks.commit("t")
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"test@example.invalid {key.with_suffix('.pub').read_text()}")
    author.tasks.commit("t")
    author.git("verify-commit", "HEAD")
    assert author.verdict() == []


@pytest.mark.parametrize("edit", ["", "echo '# more' >> src/app.py"])
def test_a_post_commit_hook_that_amends_the_commit_is_noticed(author, cli, edit):
    author.finish()
    author.hook("post-commit", f'rm "$0"\n{edit}\ngit commit -qas --amend --no-edit')
    answer = cli("--json", "task", "commit", "--id", "t").json
    if edit:
        assert [reason["code"] for reason in answer["reasons"]] == ["hook-changed-content"]
    else:
        assert (answer["commit"], author.verdict()) == (author.git("rev-parse", "HEAD").strip(), [])
