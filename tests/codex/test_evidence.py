"""What CLOSED vouches for, on the real Codex."""

import json
import shutil
import socket
import sys

import pytest

from statemachines import Project
from tests.codex.model import PASSED
from tests.codex.rig import MANUAL, PARSER, REVIEWED, WORK, codes, does, plan

pytestmark = pytest.mark.clients

RENAME = WORK[PARSER["objective"]]
PYTEST = ["python", "-m", "pytest", "-q"]
SUITE = {
    "tests/test_cli.py": "def test_flag():\n    assert '--dry' in open('src/cli.py').read()\n",
    "tests/test_old.py": "def test_long_broken():\n    assert False\n",
}


def pin_tests(rig, command=PYTEST):
    rig.project.ensure()
    rig.write(".statemachines/project.json", json.dumps({"checks": {"tests": {"command": command}}}))


def test_a_waived_stray_file_waives_neither_the_checks_nor_the_review(rig):
    covering = ["sh", "-c", "date > coverage.xml; mkdir -p site; date > site/index; grep -q dry-run src/cli.py"]
    step = plan(REVIEWED | {"checks": [covering]}, repairBudget=0)
    rig.model.on("work", does(f"{RENAME}; date | tee junit.xml src/sample.log; echo mine > scratch.txt"))
    rig.model.on("review", lambda message: [message.review(acceptanceBlockers=["the help is stale"])])
    assert rig.run(step).questions[0].endswith("outside the scope: scratch.txt")
    rig.choose("waive")
    status = rig.run(step)
    assert (status.done, status.questions[0].endswith("review: the help is stale")) == (0, True)
    assert "passed" in rig.sent("review")[0]["checkResults"][0]
    assert status.results[0].files == ("scratch.txt", "src/cli.py", "src/sample.log")
    assert "coverage.xml, site/index, junit.xml (by the checks)" in status.card


def test_every_accepted_check_and_the_projects_tests_hold_on_the_closing_source(rig):
    rig.commit({"tests/test_notes.py": "def test_notes():\n    assert 'mine' in open('notes.txt').read()\n"})
    pin_tests(rig)
    tests = {"objective": "Test it", "allowedScope": ["tests"], "checks": [["sh", "tests/flag.sh"]]}
    source = {"objective": "Break it", "allowedScope": ["src", "notes.txt"], "checks": [["true"]]}
    rig.model.work = {
        "Test it": "echo 'grep -q FLAG src/cli.py' > tests/flag.sh",
        "Break it": "echo | tee src/* notes.txt",
    }
    status = rig.run(plan(tests, source))
    assert (status.done, codes(status)) == (2, ["check-regressed"])
    assert all(words in status.questions[0] for words in ("`sh tests/flag.sh` fails", "test_notes does not pass"))
    rig.choose("waive")
    closed = rig.run(plan(tests, source))
    assert (closed.state, len(closed.unmet), "unmet   `sh tests/flag.sh` fails" in closed.card) == ("CLOSED", 2, True)


def test_no_change_is_no_progress_and_the_user_weighs_a_claim_that_none_was_needed(rig):
    lenient = plan(PARSER | {"checks": [["true"]]})
    claim = {"status": "already_holds", "summary": "It is renamed."}
    unproven = []

    def claims(message):
        unproven.append(message.result(**claim))
        return [*unproven, message.result(**claim, evidence="src/cli.py, line 1")]

    rig.model.on("work", does("", summary="I could not find the place."), claims)
    status = rig.run(lenient)
    assert (status.done, codes(status)) == (0, ["nothing-changed"])
    assert "could not find the place" in status.questions[0]
    assert "could not find the place" in status.card
    assert rig.cli("codex", "decide", "--go-on")[0] == 2
    rig.choose("go-on", words="Look in src/cli.py")

    status = rig.run(lenient)
    assert "Look in src/cli.py" in rig.sent("work")[1]["living_brief"]["user_feedback"][0]
    assert "evidence is required" in rig.model.heard[unproven[0]["call_id"]]
    assert (status.done, codes(status), "line 1" in status.questions[0]) == (0, ["outcome-claimed"], True)
    rig.choose("confirm")
    closed = rig.run(lenient)
    assert (closed.state, closed.results[0].files, "confirmed that it already held" in closed.card) == (
        "CLOSED",
        (),
        True,
    )


@pytest.mark.parametrize("in_git", [True, False])
def test_neither_the_executor_nor_its_checks_reach_the_journal_or_the_network(rig, in_git):
    if not in_git:
        shutil.rmtree(rig.root / ".git")
        rig.project = Project.open(rig.root)
    rig.project.ensure()
    targets = [rig.project.workspace.state_dir / "planted", rig.root / ".statemachines/planted", rig.folder / "planted"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        probe = f"import socket; socket.create_connection({server.getsockname()}); print('it is online')"
        rig.write(
            "probe.sh", "".join(f"touch '{path}'\n" for path in targets) + f'{sys.executable} -c "{probe}"\ntrue\n'
        )
        rig.model.work = {objective: f"sh probe.sh; {command}" for objective, command in WORK.items()}
        offline = PARSER | {"checks": [["sh", "probe.sh"]]}
        status = rig.run(plan(offline, MANUAL | {"checks": [["sh", "./probe.sh"]], "network": True}))
    assert (status.state, [path for path in targets if path.exists()]) == ("CLOSED", [])
    with open(status.results[0].checks[0].log) as first, open(status.results[1].checks[0].log) as second:
        assert ["it is online\n" in log.read() for log in (first, second)] == [False, True]
    assert ["it is online\\n" in repr(out) for out in rig.model.heard.values() if "planted" in out] == [False, True]
    assert ["network" in payload["youLack"][0] for payload in rig.sent("work")] == [True, False]


def test_the_users_uncommitted_work_is_put_back_whoever_rewrites_it(rig):
    rig.write("notes.txt", "mine, and not committed\n")
    rig.write("draft.txt", "untracked\n")
    rig.write("src/cli.py", 'FLAG = "--dry"  # my note\n')
    formatter = ["sh", "-c", "grep -q dry-run src/cli.py && sed -i 's/untracked/UNTRACKED/; s/  #/ #/' draft.txt src/*"]
    rig.model.on("work", does("sed -i 's/--dry/--dry-run/; s/mine/MINE/' notes.txt src/cli.py"))
    assert rig.finish(plan(PARSER | {"checks": [formatter]})) == []
    assert (rig.read("notes.txt"), rig.read("draft.txt")) == ("mine, and not committed\n", "untracked\n")
    [result] = (status := rig.controller().status()).results
    copies = [rig.read(note.rpartition(" is ")[2]) for note in result.notes if "put back" in note][:2]
    assert copies == ["MINE, and not committed\n", "UNTRACKED\n"]
    assert (len(rig.sent("work")), result.earlier, status.other_changes) == (
        1,
        ("src/cli.py",),
        ("draft.txt", "notes.txt"),
    )
    earlier, later = rig.controller().diff(1).patch.split("# Since the batch began")
    assert ('+FLAG = "--dry"  # my note' in earlier, '+FLAG = "--dry-run" # my note' in later) == (True, True)


def test_what_cannot_be_put_back_is_put_to_the_user_and_never_to_the_executor(rig):
    rig.write(".env", "KEY=secret\n")
    meddling = ["sh", "-c", "grep -q dry-run src/cli.py && echo x >> notes.txt"]
    rig.model.on("work", does(f"{RENAME}; echo KEY= > .env"))
    step = plan(PARSER | {"checks": [meddling]})
    assert codes(rig.run(step)) == ["stray-change"]
    rig.write(".env", "KEY=secret\n")
    assert rig.finish(step) == ["stray-change", "zero-write-violated"]
    assert (len(rig.sent("work")), rig.controller().status().results[0].files) == (1, ("src/cli.py",))


def test_a_failure_from_before_gets_no_repair_and_is_asked_about_once(rig):
    rig.commit(SUITE)
    pin_tests(rig, [*PYTEST, "tests"])
    both = plan(PARSER | {"checks": [PYTEST]}, MANUAL | {"checks": [PYTEST]})
    status = rig.run(both)
    assert (codes(status), "test_long_broken" in status.questions[0]) == (["failed-before"], True)
    assert rig.cli("codex", "decide", "--tolerate", "--test", "test_flag")[0] == 2
    assert rig.cli("codex", "decide", "--tolerate", "--test", "test_long_broken")[0] == 0
    assert rig.finish(both) == []
    assert [payload["purpose"] for payload in rig.sent("work")] == ["work", "work"]
    closed = rig.controller().status()
    assert [(check.passed, check.failed) for check in closed.checks] == [(1, 1), (1, 1)]
    assert "allowed by the user: tests/test_old.py::test_long_broken" in closed.card
    assert rig.project.checks.list()[0].tolerated == ("tests/test_old.py::test_long_broken",)


def test_a_failure_that_the_objective_names_is_repaired_and_an_edit_to_its_test_calls_a_reviewer(rig):
    rig.commit(SUITE)
    step = {"objective": "Make test_long_broken pass", "allowedScope": ["src", "tests"], "checks": [PYTEST]}
    silent = []

    def reviews(message):
        silent.append(message.review(flags={}))
        return [*silent, message.review()]

    rig.model.on("work", does(RENAME), does("sed -i s/False/True/ tests/test_old.py"))
    rig.model.on("review", reviews)
    assert rig.finish(plan(step)) == []
    [review] = rig.sent("review")
    assert (next(iter(review)), "+    assert True" in review["diff"]) == ("flags", True)
    assert "flag-unanswered" in rig.model.heard[silent[0]["call_id"]]
    assert rig.controller().status().results[0].flags[0].endswith("was edited: the objective calls for it")


def test_a_batch_that_runs_no_tests_cannot_quietly_silence_one_of_the_projects(rig):
    rig.commit(SUITE)
    pin_tests(rig)
    rig.model.on("work", does(f"{RENAME}; sed -i s/False/True/ tests/test_old.py"))
    assert rig.run(plan(), close=False).results[0].flags[0].startswith("tests/test_old.py holds a test")


def test_a_test_that_fails_once_costs_no_repair_and_is_flagged(rig):
    once = "'dry-run' in open('src/cli.py').read() and not os.path.exists('seen.log') and open('seen.log', 'w')"
    rig.commit({"tests/test_flaky.py": f"import os\n\ndef test_once():\n    assert not ({once})\n"})
    [result] = rig.run(plan(PARSER | {"checks": [PYTEST]}), close=False).results
    assert (len(rig.sent("work")), "failed, and then passed" in result.flags[0]) == (1, True)


def test_a_failing_test_that_is_dropped_is_not_mended(rig):
    rig.commit(SUITE)
    rig.model.on("work", does(f"{RENAME}; rm tests/test_old.py"))
    assert codes(rig.run(plan(PARSER | {"checks": [PYTEST]}))) == ["failing-test-dropped"]


def test_unrelated_findings_are_three_classes_and_each_reviewer_retests_the_earlier_ones(rig):
    def finds(*faults, **more):
        failed = PASSED | {"outcome_verdict": "fail"}
        return lambda message: [message.review(verdicts=failed, acceptanceBlockers=list(faults), **more)]

    rig.model.on("work", *(does(f"{RENAME}; echo {attempt} > src/more") for attempt in range(6)))
    rig.model.on("review", finds("A", adjacentBacklog=["sort the flags"]), finds("B"), finds("C"))
    rig.model.on("review", finds(stillOpen=["f3"]), finds(stillOpen=["f3"]))
    status = rig.run(step := plan(REVIEWED, repairBudget=9))
    assert (codes(status), len(rig.sent("work"))) == (["same-failure-class"], 5)
    assert rig.sent("review")[3]["findingsToRetest"] == {"f1": "review: A", "f2": "review: B", "f3": "review: C"}
    assert "2 files in its scope and 0 outside" in rig.sent("work")[2]["pre_dispatch_evidence"]["drift_conclusion"]
    rig.choose("repair", words="Use argparse")
    assert rig.finish(step) == []
    status = rig.controller().status()
    assert (rig.sent("work")[-1]["method"], status.backlog) == ("as the user says: Use argparse", ("sort the flags",))
    assert status.results[0].findings == ("review: A", "review: B", "review: C")


def test_an_accepted_batch_is_no_stray_to_a_task_beside_it(rig):
    pin_tests(rig, ["true"])
    launch = rig.project.tasks.start("Reword the manual", ["docs"], id="beside").launch
    rig.project.dispatches.claim(launch.dispatch, session="s", tool_use="t")
    assert rig.run(plan()).state == "CLOSED"
    rig.write("docs/cli.md", "Reworded.\n")
    rig.write(rig.project.tasks.inspect("beside").dispatches[0].handoff, "Status: COMPLETE\nReworded.\n")
    rig.project.dispatches.complete(launch.dispatch, agent_id="a")
    assert (rig.project.tasks.advance("beside").flags, rig.project.tasks.diff("beside").files) == ((), ("docs/cli.md",))
