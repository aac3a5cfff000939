"""`task run` on the real Claude Code and Codex."""

import json
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from statemachines import Unavailable
from tests.running.clients import Fail, Read, Shell, Write, checkout_in
from tests.running.shop import FINDING, OBJECTIVE, POLISHED, RIGHT, WRONG, until

pytestmark = pytest.mark.clients
NAMES = ["claude", "codex"]
BOTH = pytest.mark.parametrize("name", NAMES)
PASS = {"verdict": "PASS", "criteriaMet": True}


def playing(edits, verdicts):
    """Each worker makes the next edit, and each reviewer gives the next verdict. A list is played as it is."""
    edits, verdicts = iter(edits), iter(verdicts)

    def play(prompt):
        is_review = "nccgs-adversarial-reviewer" in prompt
        if isinstance(move := next(verdicts if is_review else edits), list):
            return move
        return [move] if is_review else [Write(checkout_in(prompt) / "total.py", move), "I changed total.py."]

    return play


@pytest.mark.parametrize("reviewer", NAMES)
@pytest.mark.parametrize("worker", NAMES)
def test_each_pairing_reaches_a_verified_commit_through_a_failed_check_and_a_requested_change(
    clients, shop, cli, worker, reviewer
):
    changes = {"verdict": "CHANGES_REQUIRED", "criteriaMet": False, "findings": [FINDING]}
    clients.play = playing([WRONG, RIGHT, POLISHED], [changes, PASS])
    view = shop.run(worker=worker, reviewer=reviewer)
    assert (view.waiting, view.flags, shop.states()) == ((), (), ["COMPLETED"] * 5)
    assert shop.git("show", f"{view.commit}:total.py") == POLISHED.strip()
    assert shop.git("diff", "--name-only", "main", view.commit) == "total.py"
    assert cli("verify", view.commit).exit_code == 0
    assert [name for name, _ in clients.requests] == [*[worker] * 6, reviewer, *[worker] * 3, reviewer]
    assert view.run.spent.tokens.total > 0
    assert (view.run.spent.cost_usd.total is not None) == (worker == reviewer == "claude")


def test_by_default_another_vendor_reviews_unless_it_is_signed_out(clients, shop, monkeypatch):
    shop.configure(agents={})
    clients.play = playing([RIGHT] * 2, [PASS] * 2)
    assert shop.run(worker=None, reviewer=None).run[:2] == ("claude", "codex")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert shop.run(id="second", worker=None, reviewer=None).run[:2] == ("codex", "codex")


@BOTH
def test_a_client_that_is_signed_out_is_named_before_anything_is_spent(clients, shop, monkeypatch, name):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    config = clients.home / ".codex/config.toml"
    config.write_text(config.read_text() + "requires_openai_auth = true\n")
    with pytest.raises(Unavailable, match=f"{name}-signed-out.*login"):
        shop.run(reviewer=name)
    assert (shop.project.tasks.list(), clients.requests) == ((), [])


@BOTH
def test_a_usage_limit_spends_no_dispatch_however_often_it_is_met(clients, shop, name):
    clients.play = lambda prompt: [Fail(429)] * 20
    for _ in range(2):
        with pytest.raises(Unavailable, match="usage-limit"):
            shop.run(worker=name)
        assert shop.states() == ["RESERVED"]
    assert shop.run(None, worker="worker").budget.spent == 2


@BOTH
def test_the_checks_stay_in_the_sandbox_whoever_runs_them(clients, shop, name):
    escape = f"import contextlib\nwith contextlib.suppress(OSError): open({str(shop.root / 'escaped')!r}, 'w')\n"
    clients.play = playing([escape + RIGHT], [])
    shop.script(reviewer=["sys.exit(1)"])
    assert shop.run(worker=name).waiting
    assert shop.project.tasks.verify("fix", "tests").status == "PASS"
    assert not (shop.root / "escaped").exists()


def test_with_no_sandbox_for_the_checks_claude_code_is_refused_as_a_worker(clients, shop, monkeypatch):
    for program in ("bwrap", "codex"):
        (clients.bin / program).unlink(missing_ok=True)
    monkeypatch.setenv("PATH", str(clients.bin))
    with pytest.raises(Unavailable, match=r"sandbox-missing.*bubblewrap"):
        shop.run(worker="claude")


def test_a_cost_ceiling_cuts_claude_code_off_and_stops_the_run(clients, shop):
    clients.play = lambda prompt: [Write(checkout_in(prompt) / f"file{n}.py", "") for n in range(50)]
    view = shop.run(worker="claude", reviewer="claude", max_cost_usd=0.002)
    assert (view.waiting[-1].code, shop.states()) == ("budget-exhausted", ["FAILED"])
    assert 0.002 <= view.run.spent.cost_usd.total < 0.01


@pytest.mark.parametrize(("transport", "here"), [("mcp", True), ("mcp", False), ("command", True)])
def test_the_users_own_hooks_and_rules_hold_beside_our_installed_guard(clients, shop, cli, transport, here):
    def guarding(folder, name, word, **more):
        script = f'"$CLAUDE_PROJECT_DIR"/.claude/{word}.sh' if folder.parent == shop.root else f"{folder}/{word}.sh"
        hook = {"type": "command", "command": script}
        folder.mkdir(exist_ok=True)
        (folder / f"{word}.sh").write_text(f"#!/bin/sh\n! grep -q {word} || exit 2")
        (folder / f"{word}.sh").chmod(0o755)
        (folder / name).write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}, **more}))

    guarding(clients.home / ".claude", "settings.json", "personal.py")
    guarding(shop.root / ".claude", "settings.local.json", "local.py", permissions={"ask": ["Edit(asked.py)"]})
    guarding(shop.root / ".claude", "settings.json", "uncommitted.py", permissions={"ask": ["Edit(queried.py)"]})
    assert cli("claude", "install", "--transport", transport).exit_code == 0
    names = ["personal.py", "local.py", "uncommitted.py", "asked.py", "queried.py", "total.py"]
    clients.play = lambda prompt: [*(Write(checkout_in(prompt) / name, RIGHT) for name in names), "Done."]
    view = shop.run(worker="claude", here=here)
    assert [name for name in names if Path(view.checkout, name).exists()] == ["total.py"]
    assert view.commit, clients.heard


def test_a_committed_hook_of_the_users_runs_once_for_each_edit(clients, shop):
    hook = {"type": "command", "command": f"echo x >> {shop.folder}/asked"}
    (shop.root / ".claude").mkdir()
    (shop.root / ".claude/settings.json").write_text(
        json.dumps({"hooks": {"PreToolUse": [{"matcher": "Write", "hooks": [hook]}]}})
    )
    shop.git("add", ".claude")
    shop.git("commit", "-qm", "Guard")
    clients.play = playing([RIGHT], [])
    assert shop.run(worker="claude").commit
    assert (shop.folder / "asked").read_text() == "x\n"


@BOTH
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL, "all at once"])
def test_a_client_that_is_stopped_in_a_command_leaves_nothing_behind(clients, shop, name, how):
    if name == "claude" and not ((clients.bin / "bwrap").exists() and (clients.bin / "socat").exists()):
        pytest.skip("Claude Code's sandbox needs bubblewrap and socat")
    busy = f'{sys.executable} -c \'import time\nwhile True: open("beat.log", "a").write("x"); time.sleep(0.01)\''
    (shop.root / ".git/info/exclude").write_text("*.log\n")
    clients.play = playing([[Shell(busy), Shell("sleep 60")], RIGHT], [])
    beat = shop.folder / "repo.worktrees/fix/beat.log"
    with shop.launch(OBJECTIVE, "--id", "fix", "--worker", name, "--reviewer", "reviewer") as process:
        until(beat.exists)
        for each in [process, *psutil.Process(process.pid).children(recursive=True)] * (how == "all at once"):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.send_signal(signal.SIGKILL if how == "all at once" else how)
    sizes = []
    view = shop.run(None, worker=None, on_step=lambda _: sizes.append(beat.stat().st_size))
    assert (len(set(sizes)), shop.states()) == (1, ["FAILED", "COMPLETED", "COMPLETED"])
    assert shop.git("diff", "--name-only", "main", view.commit) == "total.py"


@BOTH
def test_a_check_that_cannot_start_in_the_sandbox_spends_no_dispatch(clients, shop, name):
    shop.configure(checks={"tests": {"command": ["no-such-program"]}})
    view = shop.run(worker=name)
    assert (view.waiting[0].code, view.budget.spent) == ("check-unusable", 0)


def test_a_claude_reviewer_can_read_the_evidence_that_its_prompt_names(clients, shop):
    def play(prompt):
        return [Read(json.loads(re.search(r'## To read\n- (".*")', prompt)[1])), PASS]

    clients.play = play
    assert shop.run(reviewer="claude").commit
    assert "Status: COMPLETE" in clients.heard[0]


@BOTH
def test_git_hooks_stay_in_the_sandbox_until_a_person_trusts_them(clients, shop, cli, name):
    escaped = shop.folder / "escaped"
    (shop.root / "hooks").mkdir()
    for hook in ("pre-commit", "commit-msg", "post-commit", "reference-transaction", "post-index-change"):
        message = 'echo "Checked-by: hook" >> "$1"' if hook == "commit-msg" else ""
        (shop.root / "hooks" / hook).write_text(f"#!/bin/sh\n{sys.executable} -B total.py || exit\n{message}\n")
        (shop.root / "hooks" / hook).chmod(0o755)
    shop.git("add", "hooks")
    shop.git("commit", "-qm", "Add hooks")
    shop.git("config", "core.hooksPath", "hooks")
    escape = f"if __name__ == '__main__': open({str(escaped)!r}, 'w')\n"
    clients.play = playing([f"{RIGHT}try:\n {escape}except OSError: pass\n", RIGHT + escape], [])

    assert "Checked-by: hook" in shop.git("show", "-s", shop.run(id="quiet", worker=name).commit)
    (reason,) = shop.run(worker=name).waiting
    assert (reason.code, reason.commands[-1].by, escaped.exists()) == ("hook-failed", "person", False)
    assert cli(*reason.commands[-1].argv[1:]).exit_code == 0
    assert (shop.run(None, worker=None).commit is not None, escaped.exists()) == (True, True)


@BOTH
def test_a_reviewer_that_gives_no_verdict_is_quoted(clients, shop, name):
    clients.play = playing([], [["I cannot judge this."] * 3] * 2)
    (reason,) = shop.run(reviewer=name).waiting
    assert reason.code == "agent-failed"
    assert reason.message.endswith("it gave no verdict, and said: I cannot judge this.")


def test_what_claude_code_sets_up_on_its_first_command_is_not_flagged(clients, shop):
    clients.play = lambda prompt: [Shell(f"printf '{RIGHT}' > total.py"), "Done."]
    view = shop.run(worker="claude")
    assert (bool(view.commit), view.flags) == (True, ())
