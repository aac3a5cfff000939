"""Plans run against the real Codex, as a user meets them."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import tomllib

import pytest
import tomlkit
from attrs import evolve

from statemachines import Project, Refused, Unavailable
from statemachines.operations.watching.cards import cycle_view
from statemachines.operations.watching.glance import Disk, Glance
from tests.codex.model import TOKENS, Think, shell
from tests.codex.rig import IMPATIENT, MANUAL, PARSER, REVIEWED, WORK, codes, does, fault, plan
from tests.docs.blocks import blocks

pytestmark = pytest.mark.clients

RENAME = shell(WORK[PARSER["objective"]])


def botching(times):
    return [does(f"echo {attempt} > src/cli.py") for attempt in range(times)]


def command(rig, *arguments):
    process = rig.launch(*arguments, "--json")
    out, err = process.communicate(timeout=300)
    assert "Traceback" not in err
    return process.returncode, json.loads(out), err


def test_the_manuals_plan_runs_to_closed_and_only_once(rig):
    rig.write("tests/test_cli.py", "def test_flag():\n    assert '--dry-run' in open('src/cli.py').read()\n")
    path = rig.save(tomllib.loads(blocks("docs/codex.md", "toml")[0]))
    exit_code, status, progress = command(rig, "run", path)

    assert (exit_code, status["state"], status["done"]) == (0, "CLOSED", 2)
    assert status["tokens"] == TOKENS * len(rig.model.requests)
    assert all(words in progress for words in ("CER started", "`pytest -q` passed", "2 of 2", " tokens"))
    assert "--dry-run" in rig.read("docs/cli.md")
    assert rig.titles() == ["E1:01✓｜Rename the flag", "R1:01✓｜Rename the flag"]
    [archived] = rig.traffic("> thread/archive")
    assert status["threads"]["R1"] in archived
    assert not any(sent.disposition.promotes for sent in rig.project.cycles.current().batches[:-1])
    rig.assert_safe()

    traffic = rig.traffic()
    assert command(rig, "run", path)[:2] == command(rig, "status")[:2] == (0, status)
    assert rig.traffic() == traffic


def test_the_manuals_python_runs(rig):
    rig.write("plan.toml", tomlkit.dumps(plan()))
    example = [sys.executable, "-c", blocks("docs/codex.md", "python")[0]]
    assert subprocess.check_output(example, cwd=rig.root, env=rig.env).endswith(b"CLOSED\n")


def test_a_failed_check_earns_a_repair_that_is_shown_the_output(rig):
    noisy = ["sh", "-c", "echo FLAG is wrong; grep -q dry-run src/cli.py"]
    rig.model.on("work", *botching(1))
    assert rig.finish(plan(REVIEWED | {"checks": [noisy]})) == []
    assert [payload["purpose"] for payload in rig.sent("work")] == ["work", "repair"]
    assert rig.sent("work")[1]["checkOutput"][0].endswith("\nFLAG is wrong")
    assert len(rig.sent("review")) == 1


def test_a_review_that_did_not_look_at_the_outcome_is_no_pass(rig):
    rig.model.on("review", lambda message: [message.review(verdicts={"content_verdict": "pass"})])
    status = rig.run(plan(REVIEWED))
    assert (status.done, "not_reviewed" in status.questions[0]) == (0, True)
    rig.choose("go-on")
    assert (rig.finish(plan(REVIEWED)), len(rig.sent("review"))) == ([], 2)


def test_the_user_can_waive_what_repairs_did_not_mend(rig):
    rig.model.on("work", *botching(1))
    both = plan(PARSER, MANUAL, repairBudget=0)
    assert rig.run(both).done == 0
    rig.controller().decide(waive=True)
    status = rig.run(both)
    assert (status.state, status.done, "src/cli.py" in status.backlog[0]) == ("CLOSED", 2, True)
    assert [result.state for result in status.results] == ["waived", "accepted"]
    assert status.unmet == (f"batch 1 (waived): {PARSER['objective']}",)
    assert rig.project.cycles.current().unmet == (f"batch 1: {PARSER['objective']}",)


def test_a_check_that_cannot_start_spends_no_turn_and_can_be_corrected(rig):
    assert codes(rig.run(plan(PARSER | {"checks": [["no-such-checker"]]}))) == ["check-unusable"]
    slow = plan(PARSER | {"checks": [["sleep", "2"]]}, checkTimeoutMs=1900)
    assert (codes(rig.run(slow)), rig.model.messages) == (["check-unusable"], [])
    rig.choose("more-time")
    script = {"objective": "Add a script", "allowedScope": ["bin"], "checks": [["bin/check"]]}
    rig.model.work["Add a script"] = "mkdir bin; echo '#!/bin/sh' > bin/check; chmod +x bin/check"
    assert rig.run(slow | {"batches": [*slow["batches"], script]}, close=False).done == 2


def undoing(rig):
    """Two batches, of which the second undoes the first."""
    rig.model.work[MANUAL["objective"]] += "; echo undone > src/cli.py"
    return PARSER, MANUAL | {"allowedScope": ["docs", "src"]}


def test_a_batch_that_undoes_an_earlier_one_blocks_the_close_until_it_is_mended(rig):
    both = undoing(rig)
    status = rig.run(plan(*both))
    assert (status.state, codes(status), "src/cli.py" in status.questions[0]) == ("BLOCKED", ["check-regressed"], True)
    asyncio.run(rig.controller().stop())
    assert codes(rig.run(plan(*both))) == ["check-regressed"]
    assert rig.finish(plan(*both, PARSER)) == []
    assert "dry-run" in rig.read("src/cli.py")


def test_a_waived_regression_goes_to_the_backlog(rig):
    both = plan(*undoing(rig))
    rig.run(both)
    rig.choose("go-on")
    assert codes(rig.run(both)) == ["check-regressed"]
    rig.controller().decide(waive=True)
    status = rig.run(both)
    assert (status.state, status.done, "src/cli.py" in status.backlog[0]) == ("CLOSED", 2, True)


def test_a_check_that_was_waived_is_no_regression(rig):
    both = plan(*undoing(rig), repairBudget=0)
    rig.model.on("work", *botching(1))
    rig.run(both)
    rig.controller().decide(waive=True)
    assert rig.finish(both) == []


def stop_after_a_stray_write(rig):
    rig.model.on("work", None, lambda message: [shell("echo gone > notes.txt"), *rig.model.obey(message)])
    both = plan(PARSER, MANUAL, repairBudget=0)
    assert rig.run(both).state == "BLOCKED"
    asyncio.run(rig.controller().stop())
    return both


def test_a_write_outside_the_scope_is_not_forgotten_by_a_stop(rig):
    both = stop_after_a_stray_write(rig)
    status = rig.run(both)
    assert (status.cycle, status.state, "notes.txt" in status.questions[0]) == ("02", "BLOCKED", True)
    rig.write("notes.txt", "mine\n")
    assert rig.finish(both) == ["decision-needed"]
    assert rig.controller().status().results[1].files == ("docs/cli.md",)


def test_what_a_dropped_batch_wrote_is_named_at_the_close(rig):
    stop_after_a_stray_write(rig)
    assert rig.finish(plan(PARSER)) == ["off-course"]
    assert "notes.txt" in rig.controller().status().backlog[-1]
    assert "the user judged so" in rig.sent("closeout")[0]["pre_dispatch_evidence"]["drift_conclusion"]


def test_a_model_whose_pushes_are_all_refused_is_stopped(rig):
    rig.model.on("work", lambda message: [message.result(status="unheard of") for _ in range(100)])
    [reason] = rig.run(plan()).reasons
    assert (reason.code, "after 8 pushes" in reason.message) == ("recovery-required", True)
    assert len(rig.model.requests) < 50
    assert rig.finish(plan()) == []


def test_a_root_is_the_same_through_a_symlink(rig):
    (link := rig.folder / "link").symlink_to(rig.root)
    with Project.open(link) as project:
        first = asyncio.run(evolve(rig.controller(), project=project).run(plan(), close=False))
    assert rig.model.messages[0].data["targetRoot"] == str(rig.root)
    status = rig.run(plan())
    assert (status.state, status.cycle, status.threads) == ("CLOSED", first.cycle, first.threads)


def test_an_open_cycle_takes_more_batches_but_no_other_past(rig):
    assert rig.run(plan(), close=False).state == "READY"
    for other in (plan(MANUAL, PARSER), plan(name="Another"), plan(repairBudget=9)):
        with pytest.raises(Refused, match="plan-changed"):
            rig.run(other)
    rig.write("notes.txt", "the user's own edit, between batches\n")
    longer = plan(PARSER, MANUAL, anchor={"outcome": "the manual too"})
    assert rig.run(longer, close=False).done == 2
    assert command(rig, "close")[1]["state"] == "CLOSED"
    assert len(rig.sent("work")) == 2
    assert rig.run(plan(MANUAL, name="Another")).cycle == "02"


def start_writing(rig):
    """A running controller, whose executor has left a command writing in the background."""
    thinking = Think()
    ticking = shell("while :; do echo tick >> docs/ticks; sleep 0.02; done", yield_time_ms=300)
    rig.model.on("work", None, lambda message: [ticking, thinking])
    process = rig.launch("run", rig.save(plan(PARSER, MANUAL)), "--json")
    assert thinking.begun.wait(120)
    return process


def test_ctrl_c_stops_the_writer_and_the_plan_resumes(rig):
    process = start_writing(rig)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=120)
    assert (process.returncode, json.loads(out)["state"], "Traceback" in err) == (130, "BLOCKED", False)
    rig.assert_safe()
    ticks = rig.read("docs/ticks")
    assert rig.finish(plan(PARSER, MANUAL)) == []
    assert rig.read("docs/ticks") == ticks


def test_stop_reaches_a_running_controller_and_a_second_one_is_refused(rig):
    process = start_writing(rig)
    with pytest.raises(Refused, match="controller-not-unique"):
        rig.run(plan(PARSER, MANUAL))
    assert asyncio.run(rig.controller().stop()).state == "STOPPED"
    out, _ = process.communicate(timeout=120)
    assert (process.returncode, json.loads(out)["reasons"][0]["code"]) == (1, "cycle-stopped")
    assert len(rig.traffic("> initialize ")) == 1
    rig.assert_safe()

    assert rig.run(plan(PARSER, MANUAL)).cycle == "02"
    assert [payload["objective"] for payload in rig.sent("work")].count(PARSER["objective"]) == 1


def test_stop_proves_the_writer_stopped_after_the_controller_was_killed(rig):
    def on_the_board():
        with rig.project.journal.reading() as view:
            return cycle_view(Glance(view, Disk(rig.project.workspace), lambda cycle: None), "01").standing

    process = start_writing(rig)
    before = on_the_board()
    process.kill()
    process.communicate()
    assert (before, on_the_board()) == ("running", "idle")
    assert command(rig, "stop")[1]["state"] == "STOPPED"
    rig.assert_safe()


def test_a_signed_out_codex_is_named_before_any_cycle_starts(rig):
    rig.configure(rig.model.url, "requires_openai_auth = true\n")
    with pytest.raises(Unavailable, match="codex-signed-out"):
        rig.run(plan())
    assert rig.project.cycles.current() is None


@pytest.mark.parametrize(
    ("unfit", "code"),
    [
        (fault("spoil", "< answer config/read"), "codex-misconfigured"),
        (fault("reword", "< answer initialize", old=r"/0\.\d+", new="/0.172"), "codex-too-old"),
        (fault("kill", "> thread/list", "every"), "codex-failed"),
    ],
)
def test_a_codex_that_is_unfit_is_named(rig, unfit, code):
    rig.inject(unfit)
    with pytest.raises(Unavailable, match=code):
        rig.run(plan())


def test_an_unreachable_model_is_named_and_the_plan_resumes_once_it_is_back(rig):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        rig.configure(f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        exit_code, failure, _ = command(rig, "run", rig.save(plan()), "--timeout", IMPATIENT)
    assert (exit_code, failure["reasons"][0]["code"]) == (3, "model-unreachable")
    rig.configure(rig.model.url)
    assert rig.finish(plan()) == []


def test_a_model_that_fails_in_the_middle_of_a_batch_is_named(rig):
    rig.model.on("work", lambda message: [RENAME, 500])
    assert rig.finish(plan()) == ["model-unreachable"]


def test_a_scope_that_a_task_holds_stops_the_plan_until_it_is_free(rig):
    rig.project.ensure()
    rig.write(".statemachines/execution.json", json.dumps({"schemaVersion": 1, "maxParallelWorkers": 3}))
    rig.write(".statemachines/project.json", json.dumps({"checks": {"tests": {"command": ["true"]}}}))
    with Project.open(rig.root) as project:
        project.tasks.start("Tidy the parser", ["src/cli.py"], id="tidy")
    exit_code, refusal, _ = command(rig, "run", rig.save(plan()))
    [reason] = refusal["reasons"]
    assert (exit_code, reason["code"], reason["retryable"]) == (1, "path-overlap", True)
    assert not rig.traffic("> turn/start .*workspaceWrite")

    subprocess.run(reason["commands"][0]["argv"], cwd=rig.root, env=rig.env, check=True)
    assert rig.finish(plan()) == []
    assert len(rig.sent("work")) == 1
