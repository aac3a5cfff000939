"""`task run` with configured commands as its agents."""

import json
import os
import pty
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from statemachines import InvalidInput, Refused, Unavailable
from tests.running.shop import AGENTS, BROKEN, FIX, INTAKE, OBJECTIVE, PASS, POLISHED, RIGHT, THE_LONG_WAY, WRONG


def test_a_failed_check_and_a_requested_change_lead_to_a_verified_commit_beside_the_users_checkout(shop, cli):
    shop.script(**THE_LONG_WAY)
    (shop.root / "notes.txt").write_text("mine")
    before = shop.git("status", "--porcelain", "--branch"), shop.git("rev-parse", "HEAD")
    ran = cli("task", "run", OBJECTIVE, *AGENTS, "--json")
    view = ran.json
    assert (ran.exit_code, view["state"], view["branch"]) == (0, "DONE", "statemachines/count-the-first-price")
    assert shop.git("rev-parse", view["branch"]) == view["commit"]
    assert shop.git("show", f"{view['commit']}:total.py") == POLISHED.strip()
    assert shop.git("diff", "--name-only", "HEAD", view["commit"]) == "total.py"
    assert cli("verify", view["commit"]).exit_code == cli("journal", "verify").exit_code == 0
    assert (shop.git("status", "--porcelain", "--branch"), shop.git("rev-parse", "HEAD")) == before
    assert (shop.root / "total.py").read_text() == BROKEN
    assert {call["cwd"] for role in THE_LONG_WAY for call in shop.calls(role)} == {view["checkout"]}
    assert "without your changes to notes.txt" in ran.err
    assert "Ran tests: FAIL" in ran.err


def test_it_ends_with_the_change_the_verdict_the_cost_and_how_to_merge(shop, cli):
    out = cli("task", "run", OBJECTIVE, "--id", "fix", *AGENTS).out
    wanted = ["total.py | 2 +-", "PASS, by reviewer", "cost unknown", "Flags", "git merge statemachines/fix"]
    assert [words for words in wanted if words not in out] == []


def test_a_finished_run_is_only_shown_again(shop):
    first, again = shop.run(), shop.run(None, worker=None, reviewer=None)
    assert (again.commit, len(shop.calls("worker")), len(shop.calls("reviewer"))) == (first.commit, 1, 1)


def test_here_commits_on_the_users_branch_without_set_up(shop):
    shop.configure(setup=["false"])
    view = shop.run(here=True)
    assert (view.branch, view.commit, view.checkout) == ("main", shop.git("rev-parse", "HEAD"), str(shop.root))
    assert shop.git("branch", "--format=%(refname:short)") == "main"


def test_paths_are_typed_in_the_users_checkout_and_hold_in_the_worktree(shop):
    view = shop.run(write=["../total.py"], cwd=shop.root / "docs")
    assert view.dispatches[0].write_paths == ("total.py",)


def test_a_task_that_was_started_by_hand_is_driven_where_it_is(shop):
    shop.project.tasks.init("fix", INTAKE)
    assert shop.run(None).commit == shop.git("rev-parse", "HEAD")


def test_several_runs_of_one_objective_go_side_by_side(shop):
    barrier = "(folder / f'at-{os.getpid()}').touch()\nwhile len([*folder.glob('at-*')]) < 3: time.sleep(0.01)\n"
    shop.script(worker=[barrier + FIX])
    with ThreadPoolExecutor(3) as pool:
        views = list(pool.map(lambda _: shop.run(id=None), range(3)))
    assert len({view.branch for view in views if view.commit}) == 3


@pytest.mark.parametrize(
    ("options", "failure", "code"),
    [
        ({"objective": None, "id": None}, InvalidInput, "invalid-input"),
        ({"objective": None}, Refused, "not-found"),
        ({"id": "a..b"}, InvalidInput, "invalid-input"),
        ({"id": "taken"}, Refused, "already-exists"),
        ({"write": ["../elsewhere"]}, Refused, "bad-write-path"),
        ({"reviewer": "nobody"}, InvalidInput, "invalid-input"),
        ({"reviewer": "gone"}, Unavailable, "agent-missing"),
        ({"worker": "claude"}, Unavailable, "agent-missing"),
        ({"reviewer": "codex"}, Unavailable, "agent-missing"),
        ({"max_cost_usd": 1}, InvalidInput, "invalid-input"),
    ],
)
def test_what_is_refused_at_the_start_leaves_nothing(shop, no_clients, options, failure, code):
    agents = json.loads((shop.root / ".statemachines/project.json").read_text())["agents"]
    shop.configure(agents=agents | {"gone": {"command": ["no-such-program"]}})
    shop.git("branch", "statemachines/taken")
    with pytest.raises(failure) as raised:
        shop.run(**options)
    assert raised.value.codes == (code,)
    assert (shop.project.tasks.list(), len(shop.git("worktree", "list").splitlines())) == ((), 1)


def test_a_repository_with_no_commit_is_refused(repo, cli):
    assert cli("task", "run", OBJECTIVE, "--json").codes == ["no-commit"]
    assert os.listdir(repo) == [".git"]


def test_an_id_keeps_its_objective(shop):
    shop.run()
    with pytest.raises(Refused, match="already-exists"):
        shop.run("Something else")


def test_with_no_agent_named_the_reviewer_is_another_than_the_worker(shop, no_clients):
    assert shop.run(worker=None, reviewer=None).run[:2] == ("worker", "reviewer")
    shop.configure(agents={})
    with pytest.raises(Unavailable, match="npm install"):
        shop.run(id="other", worker=None, reviewer=None)


def test_a_set_up_that_fails_spends_nothing_and_one_that_worked_is_not_repeated(shop, cli):
    shop.configure(setup=["sh", "-c", "echo no such package; exit 4"])
    ran = cli("task", "run", OBJECTIVE, "--id", "fix", *AGENTS, "--json")
    assert (ran.exit_code, ran.codes, shop.project.tasks.list()) == (3, ["setup-failed"], ())
    assert "no such package" in ran.json["reasons"][0]["message"]
    shop.configure(setup=["sh", "-c", "mkdir -p deps; echo x >> deps/count"])
    shop.script(worker=["sys.exit(1)", "sys.exit(1)", FIX])
    resume = ran.json["reasons"][0]["commands"][-1]["argv"][1:]
    assert cli(*resume).exit_code == 1
    view = cli(*resume, "--json").json
    assert Path(view["checkout"], "deps/count").read_text() == "x\n"
    assert shop.git("diff", "--name-only", "HEAD", view["commit"]) == "total.py"


def test_what_set_up_changes_never_ships(shop):
    shop.configure(setup=["sh", "-c", "echo '#' >> total.py"])
    with pytest.raises(Unavailable, match="set-up changed total"):
        shop.run()


def test_an_agent_that_fails_twice_in_a_row_stops_the_run(shop):
    shop.script(worker=["sys.exit('out of cheese')"])
    view = shop.run()
    assert ([reason.code for reason in view.waiting], view.budget.spent, view.commit) == (["agent-failed"], 2, None)
    assert "out of cheese" in view.waiting[0].message


def test_a_complete_handoff_does_not_outweigh_a_failed_exit(shop):
    shop.script(worker=[f"{FIX}; sys.exit(1)", FIX])
    assert shop.run().commit
    assert shop.states()[:2] == ["FAILED", "COMPLETED"]


def test_a_review_that_changed_source_is_void_and_its_edit_does_not_ship(shop):
    meddle = f"Path('total.py').write_text({POLISHED!r}); Path('new.py').write_text('x'); {PASS}"
    shop.script(reviewer=[meddle, PASS])
    view = shop.run()
    assert shop.states() == ["COMPLETED", "FAILED", "COMPLETED"]
    assert shop.git("show", f"{view.commit}:total.py") == RIGHT.strip()
    assert shop.git("diff", "--name-only", "HEAD", view.commit) == "total.py"
    assert [path.read_text() for path in shop.project.workspace.state_dir.glob("runs/fix/*/edits/new.py")] == ["x"]


@pytest.mark.parametrize("command", ["git commit -am Mine", "git checkout -b mine && git commit -am Mine"])
def test_a_worker_that_commits_its_work_still_ends_in_a_verified_commit(shop, cli, command):
    shop.script(worker=[f"{FIX}; subprocess.run({command!r}, shell=True, check=True)"])
    view = shop.run()
    assert (view.waiting, cli("verify", f"main..{view.branch}").exit_code) == ((), 0)


def test_an_agent_cannot_take_a_persons_decision(shop):
    cancel = [sys.executable, "-m", "statemachines", "task", "tolerate", "--id", "fix", "--reason", "mine"]
    shop.script(worker=[f"assert b'operator-only' in subprocess.run({cancel}, capture_output=True).stderr; {FIX}"])
    assert shop.run().commit


def test_a_stop_exits_1_with_its_command_and_on_a_terminal_is_a_question(shop, cli):
    shop.script(worker=[f"write({WRONG!r} + f'# {{os.getpid()}}')"])
    ran = cli("task", "run", OBJECTIVE, "--id", "fix", *AGENTS, "--json")
    assert (ran.exit_code, ran.json["commit"], ran.json["next"][-1]) == (1, None, "statemachines task run --id fix")
    assert [command["argv"][2] for command in ran.json["reasons"][0]["commands"]] == ["tolerate", "reserve"]

    for typed, exit_code in ((b"yes\n\n", 1), (b"1\n", 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        with shop.launch("--id", "fix", stdin=terminal, stderr=terminal) as process:
            process.communicate(timeout=60)
        assert (process.returncode, b"A person must decide" in os.read(keyboard, 2**16)) == (exit_code, True)
        os.close(keyboard)
        os.close(terminal)


def test_prune_removes_a_worktree_only_once_nothing_would_be_lost(shop, cli):
    checkout = Path(shop.run().checkout)
    assert cli("prune", "--json").json["kept"] == {str(checkout): "its commits are not merged"}
    shop.git("merge", "statemachines/fix")
    for name in ("__pycache__/a.pyc", "new/__pycache__/a.pyc", ".coverage", "idea.txt"):
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text("mine")
    assert f"Kept {checkout}: it has uncommitted changes to idea.txt\n" in cli("prune").out
    (checkout / "idea.txt").rename(checkout / "new/idea.txt")
    assert f"Kept {checkout}: it has uncommitted changes to new/\n" in cli("prune").out
    (checkout / "new/idea.txt").unlink()
    shop.git("worktree", "lock", checkout)
    assert "locked" in cli("prune", "--json").json["kept"][str(checkout)]
    shop.git("worktree", "unlock", checkout)
    assert cli("prune", "--json").json["worktrees"] == [str(checkout)]
    assert (checkout.exists(), shop.git("branch", "--format=%(refname:short)")) == (False, "main")
    assert "return sum(prices)" in shop.project.tasks.diff("fix").patch
    assert shop.run(None).commit == shop.git("rev-parse", "HEAD")
    assert str(checkout) not in cli("task", "run", "--id", "fix").out


def test_prune_keeps_an_edit_to_a_tracked_file_with_a_caches_name(shop, cli):
    (shop.root / ".coverage").write_text("kept on purpose")
    shop.git("add", ".coverage")
    shop.git("commit", "-m", "Track it")
    checkout = Path(shop.run().checkout)
    shop.git("merge", "statemachines/fix")
    (checkout / ".coverage").write_text("mine")
    assert cli("prune", "--json").json["kept"] == {str(checkout): "it has uncommitted changes to .coverage"}
    assert (checkout / ".coverage").read_text() == "mine"


def test_the_stop_for_the_tasks_own_failing_test_offers_another_repair(shop, cli):
    shop.script(worker=[f"write({WRONG!r})", f"write({WRONG!r} + '#')", FIX])
    reason = shop.run().waiting[0]
    assert (reason.code, cli(*reason.commands[1].argv[1:]).exit_code) == ("failed-before", 0)
    view = shop.run(None)
    assert (shop.git("show", f"{view.commit}:total.py"), view.tolerated) == (RIGHT.strip(), ())


def test_a_workers_question_is_shown_and_can_be_answered(shop, cli):
    shop.script(worker=["handoff.write_text('Status: COMPLETE\\n\\nWhich total do you mean?')", FIX])
    assert "said: Which total do you mean?" in cli("task", "run", OBJECTIVE, "--id", "fix", *AGENTS).out
    (shop.root / "answer.md").write_text("The one in total.py.")
    assert cli("task", "reserve", "--id", "fix", "--cite", "answer.md").exit_code == 0
    view = shop.run(None)
    assert (bool(view.commit), view.run.last_words) == (True, "")
    assert "answer.md" in shop.calls("worker")[1]["prompt"]


def test_a_write_path_that_is_not_there_is_pointed_out_before_the_worker_starts(shop):
    steps = []
    shop.run(write=["total.py", "scr"], on_step=steps.append)
    assert steps.index("--write names scr, which the checkout does not have yet") < steps.index("Reserved a worker")


def test_a_tool_that_the_checks_need_is_named_if_it_is_missing(shop, no_clients):
    shop.configure(checks={"tests": {"command": ["hatch", "run", "pytest"]}})
    with pytest.raises(Unavailable, match="the checks need hatch, which is not installed"):
        shop.run()


def test_a_worktree_that_went_before_its_task_began_is_made_again(shop):
    shop.configure(setup=["false"])
    with pytest.raises(Unavailable):
        shop.run()
    shutil.rmtree(shop.folder / "repo.worktrees")
    shop.configure(setup=[])
    assert shop.run(None).commit


def test_a_worker_that_needs_more_paths_stops_the_run_until_it_is_widened(shop, cli):
    shop.script(worker=["handoff.write_text('Status: PARTIAL\\nNeeds: total.py\\n')", FIX])
    (reason,) = shop.run(write=["docs"]).waiting
    assert (reason.code, cli(*reason.commands[0].argv[1:]).exit_code) == ("needs-paths", 0)
    assert shop.run(None).commit


def test_a_worker_that_gets_further_each_time_is_not_stopped(shop):
    shop.script(worker=[f"write({text!r}, status='PARTIAL')" for text in (WRONG, POLISHED)] + [FIX])
    steps = []
    assert shop.run(on_step=steps.append).commit
    assert sum("left its work incomplete: " in step for step in steps) == 2


def test_a_repair_that_needs_another_of_the_tasks_own_files_needs_no_person(shop):
    needs = "handoff.write_text('Status: PARTIAL\\nNeeds: helper.py\\n')"
    shop.script(worker=["write('from helper import total')", needs, f"write({RIGHT!r}, 'helper.py')"])
    view = shop.run()
    assert (view.waiting, view.flags) == ((), ())


def test_a_resume_clears_no_folder_that_holds_a_persons_files(shop):
    hook, mine = shop.root / ".git/hooks/post-checkout", shop.folder / "repo.worktrees/fix/idea.txt"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(Unavailable, match="worktree-failed"):
        shop.run()
    hook.unlink()
    mine.write_text("mine")
    with pytest.raises(Refused, match="already-exists"):
        shop.run(None)
    mine.unlink()
    assert shop.run(None).commit


def test_the_merge_that_is_offered_works_and_names_what_else_it_brings(shop):
    shop.script(worker=["sys.exit(1)", "sys.exit(1)", FIX])
    checkout = shop.run().checkout
    shop.git("commit", "--allow-empty", "-m", "By hand", cwd=checkout)
    by_hand, view = shop.git("rev-parse", "--short", "statemachines/fix"), shop.run(None)
    assert by_hand in view.notes[-1]
    shop.git("commit", "--allow-empty", "-m", "Later", cwd=checkout)
    assert shop.run(None).next == (f"git merge {view.commit}",)
    shop.git("merge", view.commit)
    assert shop.run(None).next == ()


def test_here_says_at_the_start_that_the_users_changes_are_part_of_it(shop, cli):
    (shop.root / "notes.txt").write_text("mine")
    ran = cli("task", "run", OBJECTIVE, "--here", *AGENTS)
    assert "You have changes to notes.txt" in ran.err
    assert "notes.txt" in shop.calls("reviewer")[0]["prompt"]


def test_nothing_is_spent_until_git_knows_the_author(shop, cli, monkeypatch):
    shop.git("config", "user.useConfigOnly", "true")
    monkeypatch.delenv("GIT_AUTHOR_EMAIL")
    ran = cli("task", "run", OBJECTIVE, *AGENTS, "--json")
    assert (ran.exit_code, ran.codes, shop.calls("worker")) == (3, ["author-unknown"], [])
    shop.git("config", "user.email", "me@example.invalid")
    assert shop.run().commit
