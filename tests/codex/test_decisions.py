"""The user's word, and what a plan may ask for, on the real Codex."""

import asyncio
import json
import os
import re
import sys

import pytest
import tomlkit

from statemachines import Refused, Unavailable
from tests.codex.model import PASSED, Think, Trouble, say, shell
from tests.codex.rig import IMPATIENT, MANUAL, PARSER, REVIEWED, WORK, Rig, codes, does, fault, plan
from tests.running.clients import Clients

pytestmark = pytest.mark.clients

RENAME = WORK[PARSER["objective"]]


def test_only_an_option_aimed_at_the_open_question_decides_it(rig):
    rig.model.on("work", does("echo 1 > src/cli.py"), does("echo 2 > src/cli.py"))
    step = plan(repairBudget=0)
    first = rig.run(step).reasons[0].commands[0]
    head = rig.project.journal.head()
    for words in (["stop"], ["--answer", "no"], ["--repair", "--answer", "TEXT"], ["--go-on"], ["--repair", "--waive"]):
        assert rig.cli("codex", "decide", *words)[0] == 2
    assert (rig.project.journal.head(), rig.run(step).state, len(rig.sent("work"))) == (head, "BLOCKED", 1)

    rig.follow(first)
    second = rig.run(step).reasons[0].commands[0]
    assert (len(rig.sent("work")), rig.cli(*first.argv[1:])[1]["reasons"][0]["code"]) == (2, "not-found")
    assert second in rig.project.cycles.current().blockers[0].commands
    assert rig.finish(step) == ["decision-needed"]


def test_a_scope_widens_only_by_the_users_word(rig):
    stuck = does("", status="blocked", summary="It is in notes.txt too.", needs=["notes.txt"])
    rig.model.on("work", stuck, does(f"{RENAME}; date > notes.txt"), does("date > docs/cli.md"))
    finding = {"acceptanceBlockers": ["the manual is stale"], "needs": ["./docs/cli.md"]}
    rig.model.on("review", lambda message: [message.review(**finding)])
    assert rig.finish(plan(REVIEWED, repairBudget=0)) == ["needs-paths", "needs-paths"]
    scopes = [payload["allowedScope"][2:] for payload in rig.sent("work")]
    assert scopes == [[], ["notes.txt"], ["notes.txt", "docs/cli.md"]]


def test_a_checkpoint_that_the_facts_do_not_pass_is_put_to_the_user(rig):
    rig.model.on("work", does("echo 1 > elsewhere"), does("echo 2 > elsewhere"), does(f"rm elsewhere; {RENAME}"))
    assert rig.finish(plan()) == ["off-course"]
    first, _, third = (payload["pre_dispatch_evidence"] for payload in rig.sent("work"))
    assert "the user judged so, knowing that" in third["drift_conclusion"]
    assert "0 files in its scope and 1 outside" in third["drift_conclusion"]
    assert all("grep -q dry-run" in first["truth_source"][key] for key in ("consumer", "counterexample"))
    assert re.fullmatch(r"docs/cli.md \(sha256 \w{12}\)", *first["sources_read"])


def test_a_result_for_a_replaced_anchor_completes_nothing_and_high_risk_is_reviewed(rig):
    rig.model.on("handshake", None, lambda message: [500])
    risky = plan(PARSER, MANUAL, highRisk=True)
    with pytest.raises(Unavailable, match="model-unreachable"):
        rig.run(risky)
    assert (
        rig.run(risky | {"anchor": {"outcome": "--dry stays as an alias"}, "batches": [PARSER]}, close=False).done == 1
    )
    assert [p["pre_dispatch_evidence"]["outcome_anchor"] for p in rig.sent("work")][1:] == ["--dry stays as an alias"]
    assert len(rig.sent("review")) == 1

    rig.run(risky | {"anchor": {"outcome": "--dry is gone"}, "batches": [PARSER]}, close=False)
    assert codes(asyncio.run(rig.controller().close())) == ["off-course"]
    rig.choose("go-on")
    closed = asyncio.run(rig.controller().close())
    assert (closed.state, "no batch was accepted for the outcome '--dry is gone'" in closed.card) == ("CLOSED", True)
    assert rig.sent("closeout")[0]["objective"].startswith("Close out: write nothing")


def test_a_batch_is_shown_paused_and_committed_with_its_proof(rig):
    rig.write("notes.txt", "mine, and not committed\n")
    both = plan(REVIEWED | {"pause": True, "commit": True}, MANUAL)
    status = rig.run(both)
    assert (codes(status), status.results[0].commit, len(rig.sent("work"))) == (["paused"], None, 1)
    assert any("said    did it\n  files   src/cli.py" in progress.text for progress in rig.progress)
    rig.choose("go-on")
    closed = asyncio.run(rig.controller().close())
    assert closed.results[0].commit == rig.git("rev-parse", "HEAD").strip()
    assert (rig.git("status", "--short", "-uno"), rig.cli("verify")[0]) == (" M notes.txt\n", 0)
    assert closed.unmet == (f"batch 2 (not begun): {MANUAL['objective']}",)
    assert rig.project.cycles.current().unmet == (f"batch 2: {MANUAL['objective']}",)

    before = rig.cli("codex", "diff", "--batch", 1)
    rig.write("src/cli.py", "later\n")
    assert rig.cli("prune")[0] == 0
    assert (rig.cli("codex", "diff") == before, '+FLAG = "--dry-run"' in before[1]["patch"]) == (True, True)


def test_a_commit_runs_its_hooks_with_the_executors_rights(rig):
    (hook := rig.root / ".git/hooks/pre-commit").parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\ntouch .git/unconfined\n")
    hook.chmod(0o755)
    step = plan(PARSER | {"commit": True})
    (refused,) = rig.run(step).reasons
    assert (refused.code, "in the executor's sandbox" in refused.message) == ("commit-refused", True)
    hook.write_text("#!/bin/sh\ntouch .git/unconfined || true\n")
    rig.choose("go-on")
    assert rig.finish(step) == []
    assert rig.controller().status().results[0].commit == rig.git("rev-parse", "HEAD").strip()
    assert not (rig.root / ".git/unconfined").exists()


def test_a_check_that_cannot_run_spends_no_repair_and_its_waiver_earns_no_proof(rig):
    step = plan(PARSER | {"checks": [["no-such-checker"]], "commit": True})
    head = rig.git("rev-parse", "HEAD")
    assert codes(rig.run(step)) == ["check-unusable"]
    rig.choose("waive")
    assert (codes(rig.run(step)), len(rig.sent("work"))) == (["check-not-run"], 1)
    rig.choose("waive")
    assert rig.finish(step) == ["commit-refused"]
    assert (rig.controller().status().results[0].state, rig.git("rev-parse", "HEAD")) == ("waived", head)


def test_a_command_in_the_settings_reviews_a_batch(rig):
    (script := rig.folder / "reviewer.py").write_text(
        "import json, re, sys\n"
        "prompt = sys.stdin.read()\n"
        "packet = json.loads(prompt[prompt.index('\\n{'):])\n"
        "review = {key: packet[key] for key in ('batchId', 'payloadDigest')}\n"
        f"review |= {{'summary': 'looks right', 'verdicts': {PASSED}}}\n"
        "json.dump(review, open(re.search('to the file (.*), by this', prompt)[1], 'w'))\n"
    )
    rig.project.ensure()
    rig.write(
        ".statemachines/project.json", json.dumps({"agents": {"mine": {"command": [sys.executable, str(script)]}}})
    )
    assert rig.finish(plan(PARSER | {"reviewer": "mine"})) == []
    assert rig.controller().status().results[0].review == "R1 (mine) passed it: looks right"
    assert not [progress for progress in rig.progress if "warning" in progress.text]


def test_the_executor_has_the_checks_environment(rig):
    rig.commit({".gitignore": ".venv\n"})
    rig.write(".venv/pyvenv.cfg", "")
    rig.write(".venv/bin/own-tool", f"#!/bin/sh\n{RENAME}\n")
    (rig.root / ".venv/bin/own-tool").chmod(0o755)
    (rig.root / ".venv/bin/python").symlink_to(sys.executable)
    rig.model.on("work", lambda message: [shell("own-tool") | {"arguments": '{"cmd": "own-tool"}'}, message.result()])
    assert rig.finish(plan()) == []


def run_from_the_project(rig, document):
    rig.write("plan.toml", tomlkit.dumps(document))
    return asyncio.run(rig.controller().run(document, file=rig.root / "plan.toml"))


def kill_while_writing(rig, command):
    rig.commit({"plan.toml": tomlkit.dumps(plan())})
    rig.model.on("work", lambda message: [shell(command), shell("sleep 0.5"), thinking])
    thinking, process = Think(), rig.launch("run", "plan.toml")
    assert thinking.begun.wait(120)
    process.kill()
    process.communicate()


def test_what_the_user_edits_after_a_kill_is_not_blamed_on_the_executor(rig):
    kill_while_writing(rig, RENAME)
    rig.write("notes.txt", "edited meanwhile\n")
    status = run_from_the_project(rig, longer := plan(PARSER, MANUAL))
    assert (codes(status), status.questions[0].startswith("notes.txt changed")) == (["zero-write-violated"], True)
    rig.choose("go-on")
    rig.model.on("work", does("echo '# mine now' >> plan.toml"))
    closed = run_from_the_project(rig, longer)
    assert [result.files for result in closed.results] == [("src/cli.py",), ("docs/cli.md",)]
    assert (closed.state, rig.read("plan.toml"), rig.read("notes.txt")) == (
        "CLOSED",
        tomlkit.dumps(longer),
        "edited meanwhile\n",
    )


def test_a_plan_that_the_executor_rewrote_before_a_kill_is_not_adopted(rig):
    kill_while_writing(rig, "sed -i s/grep/true/ plan.toml")
    with pytest.raises(Refused, match="may be the executor's"):
        asyncio.run(rig.controller().run(tomlkit.parse(rig.read("plan.toml")).unwrap(), file=rig.root / "plan.toml"))
    assert run_from_the_project(rig, plan()).state == "CLOSED"


def test_a_compaction_and_a_rate_limit_are_waited_for(rig):
    config = rig.home / "config.toml"
    config.write_text(
        "model_auto_compact_token_limit = 100000\n" + config.read_text().replace("stream_max_retries = 0", "")
    )
    limited = Trouble({"code": "rate_limit_exceeded", "message": f"Rate limit reached. Try again in {IMPATIENT + 1}s."})

    rig.model.compacting = Think(say("So far, so good."), seconds=IMPATIENT + 1)
    rig.model.on("work", lambda message: [shell(RENAME), limited, message.result(), say("Done.") | {"tokens": 200_000}])
    assert rig.finish(plan(), timeout=IMPATIENT) == []
    assert not rig.traffic("> turn/interrupt")
    assert rig.traffic('< error .*"willRetry":true')
    started, echoed = (
        rig.traffic().index(rig.traffic(p)[0]) for p in ("contextCompaction", "< item/started .*Close out")
    )
    assert started < echoed


@pytest.mark.parametrize(
    ("trouble", "code"),
    [
        (Trouble({"type": "usage_limit_reached", "message": "limit", "plan_type": "plus"}, 429), "usage-limit"),
        (Trouble({"code": "context_length_exceeded", "message": "too long"}), "context-full"),
    ],
)
def test_each_fault_of_the_model_has_its_own_name_and_the_plan_resumes(rig, trouble, code):
    rig.model.on("work", lambda message: [trouble])
    assert rig.finish(plan()) == [code]


@pytest.mark.parametrize("verb", ["stop", "close"])
def test_a_thread_that_cannot_be_resumed_and_is_not_held_blocks_nothing(rig, verb):
    rig.run(plan(), close=False)
    rig.inject(fault("spoil", "< answer thread/resume", "every"))
    status = asyncio.run(getattr(rig.controller(timeout=IMPATIENT), verb)())
    assert (status.state, list(status.threads)) == (("STOPPED", ["E1"]) if verb == "stop" else ("CLOSED", ["E1", "E2"]))


def test_claude_code_reviews_a_batch_and_its_finding_earns_a_repair(tmp_path):
    def play(prompt):
        packet, _ = json.JSONDecoder().raw_decode(prompt, prompt.index("\n{") + 1)
        faults = [] if "findingsToRetest" in packet["payload"] else ["the help is stale"]
        identity = {key: packet[key] for key in ("batchId", "payloadDigest")}
        return [identity | {"summary": "read it", "verdicts": PASSED, "acceptanceBlockers": faults}]

    with Rig(tmp_path) as rig, Clients(tmp_path / "claude") as clients:
        clients.play = play
        os.environ.update(clients.environment, PATH=f"{rig.env['PATH']}:{clients.bin}", CODEX_HOME=str(rig.home))
        rig.model.on("work", None, does("date > src/help.txt"))
        assert rig.finish(plan(PARSER | {"reviewer": "claude"})) == []
        [result] = rig.controller().status().results
    assert (result.findings, result.review) == (("review: the help is stale",), "R2 (claude) passed it: read it")
