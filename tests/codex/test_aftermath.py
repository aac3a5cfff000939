"""What happens to accepted work, and to the user's own, before a cycle closes and after. On the real Codex."""

import pytest

from tests.codex.rig import PARSER, REVIEWED, WORK, codes, does, plan

pytestmark = pytest.mark.clients

RENAME = WORK[PARSER["objective"]]
LENIENT = PARSER | {"checks": [["true"]]}


def test_an_edit_to_reviewed_work_is_reviewed_if_a_batch_made_it_and_else_asked_about(rig):
    rig.model.work["Tidy"] = "echo '# tidy' >> src/cli.py"
    both = plan(REVIEWED, LENIENT | {"objective": "Tidy"})
    status = rig.run(both, close=False)
    assert rig.sent("review")[1]["acceptance"][-1].endswith(PARSER["objective"])
    assert status.results[0].since == ("batch 2 changed src/cli.py",)
    rig.commit({"src/cli.py": "# --dry-run, by hand\n"})
    assert codes(rig.run(both)) == ["edit-unreviewed"]
    rig.choose("waive")
    closed = rig.run(both)
    assert (closed.state, closed.other_changes) == ("CLOSED", ())
    assert "since   src/cli.py changed, and not by a batch" in closed.card
    assert closed.unmet[0] == "no reviewer has seen src/cli.py as changed after batch 1"


def test_a_cycle_closes_once_an_edit_to_reviewed_work_is_undone(rig):
    rig.run(step := plan(REVIEWED), close=False)
    reviewed = rig.read("src/cli.py")
    rig.write("src/cli.py", reviewed + "# by hand\n")
    rig.write("ideas.txt", "no batch's file")
    assert codes(rig.run(step)) == ["edit-unreviewed"]
    rig.write("src/cli.py", reviewed)
    closed = rig.run(step)
    assert (closed.state, closed.unmet) == ("CLOSED", ())


def test_a_closed_plan_does_not_vouch_for_a_source_that_has_lost_its_work(rig):
    step = plan(LENIENT)
    assert (rig.run(step).cycle, rig.run(step).cycle) == ("01", "01")
    rig.git("checkout", "src")
    assert rig.cli("prune")[0] == 0
    assert codes(rig.run(step)) == ["work-undone"]
    rig.choose("waive")
    closed = rig.run(step)
    assert (closed.state, closed.results[0].state, closed.other_changes) == ("CLOSED", "undone", ())
    assert len(rig.sent("work")) == 1


def test_neither_a_tools_output_nor_a_waived_stray_is_the_batchs_work(rig):
    rig.model.on("work", does("date > src/coverage.xml"), does("rm src/coverage.xml; date > scratch.txt"))
    step = plan(LENIENT, repairBudget=0)
    assert codes(rig.run(step)) == ["nothing-changed"]
    assert rig.cli("codex", "decide", "--go-on", "--answer", '"TEXT"')[0] == 2
    rig.choose("go-on")
    assert rig.run(step).questions[0].endswith("outside the scope: scratch.txt")
    rig.choose("waive")
    assert rig.run(step).results[0].state == "waived"


def test_the_users_edits_outlive_an_executor_that_deletes_them_or_puts_a_folder_in_their_place(rig):
    mine = {"src/draft.py": "a day's work\n", "ideas/first.md": "an idea\n", "notes.txt": "edited\n"}
    rig.commit({".gitignore": "*.db\n"})
    for name, text in (mine | {"my.db": "rows"}).items():
        rig.write(name, text)
    swap = "rm -r my.db src/draft.py ideas notes.txt; date > ideas; mkdir -p notes.txt/in; date > notes.txt/in/it"
    rig.model.on("work", does(f"{RENAME}; {swap}"))
    closed = rig.run(plan())
    assert (closed.state, rig.cli("prune")[0]) == ("CLOSED", 0)
    assert "my.db was deleted" in closed.card
    kept = closed.results[0].notes[-1].rpartition(" is in ")[2]
    assert [rig.read(name) for name in (f"{kept}/src/draft.py", "ideas/first.md", "notes.txt")] == [*mine.values()]


def test_a_deleted_ignored_file_is_put_back_outside_the_scope_and_flagged_inside_it(rig):
    mine = {".env": "KEY=hunter2\n", "data/large.csv": "1,2\n" * 2**19}
    rig.commit({".gitignore": ".env\ndata/\n*.db\n"})
    for name, text in (mine | {"src/stale.db": "rows", "data/my.db-journal": ""}).items():
        rig.write(name, text)
    (rig.root / ".env").chmod(0o600)
    rig.model.on("work", does(f"{RENAME}; rm -r .env data src/stale.db"))
    (result,) = rig.run(plan()).results
    assert {name: rig.read(name) for name in mine} == mine
    assert (rig.root / ".env").stat().st_mode & 0o777 == 0o600
    assert sorted(flag.split()[0] for flag in result.flags) == ["data/my.db-journal", "src/stale.db"]
    assert [f.name for f in rig.root.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()] == [".env"]


def test_what_no_reviewer_was_shown_is_not_committed_and_words_end_no_pause(rig):
    rig.commit({".gitignore": "src/local.cfg\n", "src/conf.py": "HOST = None\n"})
    rig.git("update-index", "--skip-worktree", "src/conf.py")
    for name in ("src/local.cfg", "src/.env", "src/conf.py"):
        rig.write(name, "private\n")
    rig.model.on("work", does(f"{RENAME}; : > .gitignore; echo KEY=1 > src/.env.prod"))
    step = plan(REVIEWED | {"allowedScope": ["src", ".gitignore"], "pause": True, "commit": True})
    assert codes(rig.run(step)) == ["paused"]
    exit_code, answer = rig.cli("cycle", "decide", "--answer", "no")
    assert (exit_code, answer["reasons"][0]["code"], codes(rig.run(step))) == (1, "paused", ["paused"])
    rig.git("add", "src/.env.prod", "src/local.cfg")
    assert rig.finish(step) == ["paused"]
    assert rig.git("show", "--name-only", "--format=").split() == [".gitignore", "src/cli.py"]
