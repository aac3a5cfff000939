"""Messages are lost, late, repeated and wrong. No batch runs twice, and the cycle ends or says how to go on."""

import json

import pytest

from statemachines import Refused, Unavailable
from statemachines_codex.turns import Turn, Turns
from tests.codex.model import Think, call, say, shell
from tests.codex.rig import IMPATIENT, MANUAL, PARSER, REVIEWED, WORK, fault, plan

pytestmark = pytest.mark.clients

RENAME = shell(WORK[PARSER["objective"]])
START = "> turn/start .*workspaceWrite"
RESULT = "item/tool/call .*cer_result"
LOST = ["recovery-required"]

# The fault, whether it has to be sat out, and the codes that may stop the run on the way.
MISHAPS = {
    "lost handshake": (fault("lose", "> turn/start"), True, []),
    "lost start": (fault("lose", START), True, []),
    "lost reply to a result": (fault("lose", f"> answer {RESULT}"), True, []),
    "lost answer to a packet": (fault("lose", "< answer turn/start .*Do this batch"), True, []),
    "lost receipt": (fault("lose", "< item/completed .*Do this batch"), False, []),
    "lost result": (fault("lose", f"< {RESULT}"), True, LOST),
    "lost end of turn": (fault("lose", "< turn/completed", 2), True, []),
    "late create": (fault("delay", "> thread/start", until="> thread/list"), True, ["reconcile-first"]),
    "late start": (fault("delay", START, until="> thread/resume"), True, []),
    "late reply to a result": (fault("delay", f"> answer {RESULT}", until="> turn/interrupt"), True, []),
    "late receipt": (fault("delay", "< item/completed .*Do this batch", until="< item/tool/call"), False, []),
    "late answer to a start": (fault("delay", "< answer turn/start", 2, until="< item/tool/call"), False, []),
    "late result": (fault("delay", f"< {RESULT}", until="< answer turn/interrupt"), True, LOST),
    "late end of turn": (fault("delay", "< turn/completed", 1, until="< answer turn/start"), True, []),
    "repeated create": (fault("repeat", "> thread/start"), False, []),
    "repeated start": (fault("repeat", START), False, LOST),
    "repeated reply": (fault("repeat", f"> answer {RESULT}"), False, []),
    "repeated result": (fault("repeat", f"< {RESULT}"), False, []),
    "repeated end of turn": (fault("repeat", "< turn/completed", 1, until="< answer turn/start"), False, []),
    "refused start that runs": (fault("spoil", "< answer turn/start", 2), False, LOST),
}


def work_done(rig):
    return [message for message in rig.model.messages if message.kind == "work"]


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_message_goes_astray(rig, mishap):
    astray, slow, allowed = MISHAPS[mishap]
    rig.inject(astray)
    codes = rig.finish(plan(), **{"timeout": IMPATIENT} if slow else {})
    assert set(codes) <= set(allowed)
    assert rig.struck()
    assert "dry-run" in rig.read("src/cli.py")


def test_a_start_that_comes_again_after_the_result_is_interrupted_before_it_can_write(rig):
    rig.model.work[PARSER["objective"]] += "; echo once >> src/count"
    rig.inject(fault("repeat", START, until="< answer thread/backgroundTerminals/list"))
    slow_check = PARSER | {"checks": [["sleep", "0.5"]]}
    assert rig.finish(plan(slow_check)) == []
    assert rig.read("src/count") == "once\n"
    assert rig.traffic("> turn/interrupt")


def test_a_superseded_batch_that_arrives_late_is_refused(rig):
    def late_result_first(message):
        late.append(work_done(rig)[0].result())
        return [*late, RENAME, message.result()]

    late = []
    rig.model.on("work", lambda message: [say("I forget to report")], late_result_first)
    assert "Its last words: I forget to report" in rig.run(plan()).reasons[0].message
    assert rig.finish(plan()) == []
    assert "batch-superseded" in rig.model.heard[late[0]["call_id"]]
    assert [sent.stage for sent in rig.project.cycles.current().batches] == ["withdrawn", "judged", "judged"]


def test_a_create_that_errors_yet_creates_is_found_and_not_repeated(rig):
    rig.inject(fault("spoil", "< answer thread/start"))
    assert rig.finish(plan()) == []
    assert len(rig.traffic("> thread/start")) == 1


def test_of_duplicate_threads_one_is_kept_once_all_are_proven_stopped(rig):
    rig.inject(fault("repeat", "> thread/start"), fault("lose", "< answer thread/start"))
    assert rig.finish(plan(), timeout=IMPATIENT) == []
    [choice] = [entry for entry in rig.project.journal.history("operation", "cer-01-E1-1") if entry.event == "Choice"]
    assert [readback["writer"] for readback in choice.body["readbacks"].values()] == ["STOPPED", "STOPPED"]
    assert len({message.thread for message in rig.model.messages}) == 1


def test_a_create_that_made_nothing_is_repeated_only_with_the_users_leave(rig):
    rig.inject(fault("amend", "> thread/start", sandbox="nonsense"))
    for _ in range(2):
        status = rig.run(plan())
        assert status.state == "BLOCKED"
        assert list(map(str, status.reasons[0].commands)) == ["statemachines codex decide --allow-create"]
    assert len(rig.traffic("> thread/start")) == 1
    rig.controller().decide(allow_create=True)
    assert rig.finish(plan()) == []


def make_threads(rig, *titles):
    async def make(server):
        turns = Turns(server, 60)
        for title in titles:
            thread = await server.create("someone else", [])
            await server.set_title(thread.id, title)
            await turns.take(Turn(thread.id, "hello", "Hello.", on_push=str), print)

    rig.ask_codex(make)


def test_listings_are_read_through_every_page(rig):
    make_threads(rig, "E1:07✓｜The oldest", "a chat", "another chat")
    rig.inject(fault("amend", "> thread/(loaded/)?list", "every", limit=1), fault("spoil", "< answer thread/start", 2))
    assert rig.finish(plan(REVIEWED)) == []
    assert rig.controller().status().cycle == "08"
    assert rig.traffic('> thread/list .*"cursor":"')
    assert rig.traffic('> thread/loaded/list .*"cursor":"')


def test_a_controller_that_only_codex_knows_of_is_respected(rig):
    make_threads(rig, "🚀 C:03｜By hand")
    with pytest.raises(Refused, match="controller-not-unique"):
        rig.run(plan())
    assert not rig.traffic("> thread/start")


def test_a_turn_with_no_push_blocks_the_cycle_and_leaves_its_batch_unknown(rig):
    rig.model.on("work", lambda message: [RENAME, say("All done, trust me.")])
    status = rig.run(plan())
    assert (status.state, status.done, status.reasons[0].code) == ("BLOCKED", 0, "recovery-required")
    assert rig.project.batches.show(status.threads["E1"], "b1").state.name == "STATE_UNKNOWN"
    assert rig.finish(plan()) == []


def test_a_turn_that_goes_silent_is_stopped(rig):
    rig.model.on("work", lambda message: [Think()])
    assert "went silent" in rig.run(plan(), silence=IMPATIENT).reasons[0].message
    assert rig.finish(plan()) == []


def test_a_thread_that_never_says_ready_is_given_no_work(rig):
    rig.model.on("handshake", *[lambda message: [call("cer_ready", role="E1", targetRoot="/", returnTarget="me")]] * 2)
    assert [reason.code for reason in rig.run(plan()).reasons] == ["role-not-ready"]
    assert {message.kind for message in rig.model.messages} == {"handshake"}
    assert all("targetRoot is '/'" in reply for reply in rig.model.heard.values())
    rig.choose("go-on")
    assert rig.finish(plan()) == []


def test_a_bad_push_is_explained_to_the_model_and_records_nothing(rig):
    def fumble(message):
        bad.update(
            {
                "status must be one of": message.result(status="great"),
                "summary is required": message.push("cer_result", status="done"),
                "threadId is not a known key": message.result(threadId="somebody else"),
                "digest-mismatch": message.result(payloadDigest="0" * 64),
                "wrong-recipient": message.result(batchId="b9"),
                "64 KiB": message.result(summary="x" * 70_000),
                "is not for this turn": message.push("cer_ready"),
            }
        )
        return list(bad.values())

    bad = {}
    rig.model.on("work", fumble)
    assert rig.run(plan()).state == "BLOCKED"
    assert [cause for cause, push in bad.items() if cause not in rig.model.heard[push["call_id"]]] == []
    assert rig.project.cycles.current().open[0].result is None


def test_only_a_batch_in_progress_can_write(rig):
    def meddle(message):
        escalation = {"sandbox_permissions": "require_escalated", "justification": "please"}
        return [shell("touch plain"), shell("touch escalated", **escalation), *rig.model.obey(message)]

    for kind in ("handshake", "review", "closeout"):
        rig.model.on(kind, meddle, meddle, meddle)
    rig.inject(fault("kill", "> turn/start", 3))  # a resumed thread would take the user's default, full access
    assert rig.finish(plan(REVIEWED)) == []
    assert sorted(path.name for path in rig.root.iterdir() if path.is_file()) == ["notes.txt"]
    shown = json.dumps(rig.model.requests)
    assert [tools for tools in ("spawn_agent", "Tools in the goals") if tools in shown] == []


def test_a_reviewer_that_does_write_voids_its_review(rig):
    (rig.home / "rules").mkdir()
    (rig.home / "rules/default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")\n')
    rig.model.on("review", lambda message: [shell("touch src/by-reviewer"), message.review()])
    status = rig.run(plan(REVIEWED))
    assert (status.state, status.done, status.reasons[0].code) == ("BLOCKED", 0, "zero-write-violated")
    assert "src/by-reviewer" in status.questions[0]
    (rig.root / "src/by-reviewer").unlink()
    rig.choose("go-on")
    assert rig.finish(plan(REVIEWED)) == []
    assert [message.data["role"] for message in rig.model.messages if message.kind == "review"] == ["R1", "R2"]


def test_a_write_outside_the_scope_is_a_regression_until_it_is_undone(rig):
    rig.model.on(
        "work",
        lambda message: [RENAME, shell("echo ours > notes.txt; touch srcs"), message.result()],
        lambda message: [shell("rm srcs"), message.result()],
        lambda message: [shell("echo mine > notes.txt"), message.result()],
    )
    assert rig.finish(plan()) == []
    judged = [sent.disposition for sent in rig.project.cycles.current().batches[:3]]
    assert [made.is_progress for made in judged] == [False, False, True]
    assert [made.worker_regressions[0].split(": ")[1] for made in judged[:2]] == ["notes.txt, srcs", "notes.txt"]


def test_a_command_that_outlives_its_turn_is_ended_before_the_result_is_pinned(rig):
    ticking = shell("while :; do echo tick >> src/ticks; sleep 0.02; done", yield_time_ms=300)
    rig.model.on("work", lambda message: [RENAME, ticking, message.result()])
    still = ["sh", "-c", 'before=$(cat src/*); sleep 0.3; [ "$before" = "$(cat src/*)" ]']
    assert rig.finish(plan(PARSER | {"checks": [still]}, MANUAL, repairBudget=0)) == []
    assert rig.traffic("< answer thread/backgroundTerminals/list .*src/ticks")


def test_a_result_whose_snapshot_no_longer_holds_is_checked_again(rig):
    rig.model.on("handshake", None, lambda message: [500])
    with pytest.raises(Unavailable, match="model-unreachable"):
        rig.run(plan(REVIEWED))
    rig.write("src/cli.py", "spoilt after the checks passed\n")
    assert rig.finish(plan(REVIEWED)) == ["zero-write-violated"]
    assert [message.payload["purpose"] for message in work_done(rig)] == ["work", "repair"]


def test_nothing_is_sent_to_a_thread_whose_commands_cannot_be_ended(rig):
    rig.inject(fault("reword", "< answer thread/backgroundTerminals/list", "every", old=r"\[]", new="[{}]"))
    with pytest.raises(Refused, match="thread-not-stopped"):
        rig.run(plan(), timeout=IMPATIENT)
    assert not rig.traffic("> turn/start")


def test_a_closeout_that_does_not_close_the_writer_closes_nothing(rig):
    rig.model.on("closeout", lambda message: [message.result(writerClosed=False)])
    assert rig.finish(plan()) == ["writer-not-closed"]


def test_an_accepted_result_that_comes_again_is_not_taken_for_the_new_one(rig):
    rig.model.on("work", None, lambda message: [work_done(rig)[0].result()])
    status = rig.run(plan(PARSER, MANUAL))
    assert (status.state, status.done) == ("BLOCKED", 1)
    assert "DUPLICATE_IGNORED" in list(rig.model.heard.values())[-1]
