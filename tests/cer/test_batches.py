import hashlib
import json
from functools import partial

import pytest

from statemachines import Project
from statemachines.kernel.documents import dump
from tests.cer.controller import CANDIDATE, EVIDENCE, PAYLOAD, readback, refused

DRAFT = {
    "cycle": 1,
    "role": "E1",
    "threadId": "t-1",
    "returnTarget": "c-1",
    "targetRoot": "/project",
    "batchId": "b1",
    "batchSeq": 1,
    "simple": True,
    "payload": PAYLOAD,
}
RESULT = {"changed": ["src/cli.py"]}
SECOND = {"batchId": "b2", "batchSeq": 2}


def digest(draft):
    canonical = json.dumps(draft, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


class Recipient:
    def __init__(self, project, thread="t-1"):
        self.batches, self.thread, self.refused = project.batches, thread, partial(refused, project)

    def seal(self, **changes):
        return dump(self.batches.seal({**DRAFT, "threadId": self.thread, **changes}))

    def receive(self, **changes):
        return self.batches.receive(self.thread, self.seal(**changes))

    def do(self, *verbs):
        """Apply each verb to b1."""
        details = {"ready": [RESULT], "lose": ["a crash"], "supersede": ["b2", 2]}
        for verb in verbs:
            view = getattr(self.batches, verb)(self.thread, "b1", *details.get(verb, []))
        return view

    def recover(self, *facts, **more):
        return self.batches.recover(self.thread, "b1", readback(*facts, **more))


@pytest.fixture
def e1(project):
    return Recipient(project)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("purpos", "purpose"),
        ("Takeover", "takeover"),
        ("mehtod", "method"),
        ("failure_class", "failureClass"),
        ("preDispatchEvidence", "pre_dispatch_evidence"),
    ],
)
def test_a_misspelt_payload_key_is_named(e1, typed, meant):
    with e1.refused("invalid-input", saying=f"{typed} is not a known key; did you mean {meant}?"):
        e1.seal(payload={**PAYLOAD, typed: "repair"})


def test_a_payload_carries_keys_of_its_own(e1):
    own = dict.fromkeys(["hostId", "output", "disallowedScope", "acceptanceCriteria", "resultFormat"], "kept")
    assert e1.seal(payload=PAYLOAD | own)["payload"] == PAYLOAD | own


def test_the_digest_covers_the_draft_in_any_key_order(e1):
    draft = {**DRAFT, "payload": {**PAYLOAD, "notes": {"café": [1, None]}}}
    sealed = dump(e1.batches.seal(dict(reversed(draft.items()))))
    assert sealed == {**draft, "payloadDigest": digest(draft), "messageId": sealed["messageId"]}
    assert dump(e1.batches.seal(sealed)) == sealed
    assert e1.seal()["messageId"] != sealed["messageId"]


@pytest.mark.parametrize(
    ("verbs", "reply", "result"),
    [
        ([], "BATCH_RECEIVED", None),
        (["start"], "BATCH_IN_PROGRESS", None),
        (["start", "ready"], "RESULT_READY", RESULT),
        (["start", "ready", "accept"], "DUPLICATE_IGNORED", RESULT),
    ],
)
def test_a_repeat_is_answered_from_the_state_and_changes_nothing(project, e1, verbs, reply, result):
    e1.receive()
    e1.do(*verbs, "show")
    head = project.journal.head()
    again = e1.receive()
    assert (again.reply.value, again.result, project.journal.head()) == (reply, result, head)


def test_a_batch_starts_once(e1):
    e1.receive()
    e1.receive()
    assert e1.do("start").state.value == "IN_PROGRESS"
    with e1.refused("wrong-state"):
        e1.do("start")


@pytest.mark.parametrize(("verb", "code"), [("lose", "recovery-required"), ("supersede", "batch-superseded")])
def test_a_repeat_of_a_lost_or_superseded_batch_is_refused(e1, verb, code):
    e1.receive()
    e1.do(verb)
    with e1.refused(code):
        e1.receive()


def test_a_batch_superseded_before_it_arrives_is_refused_and_its_successor_is_not(e1):
    assert e1.do("supersede").reply.value == "BATCH_SUPERSEDED"
    with e1.refused("batch-superseded"):
        e1.receive()
    assert e1.receive(**SECOND).reply.value == "BATCH_RECEIVED"


@pytest.mark.parametrize(
    "verbs", [[], ["start"], ["start", "ready"], ["start", "ready", "accept"], ["lose"], ["supersede"]]
)
def test_a_known_id_with_other_content_is_refused_in_every_state(e1, verbs):
    e1.receive()
    e1.do(*verbs, "show")
    with e1.refused(
        "digest-mismatch", *{"lose": ["recovery-required"], "supersede": ["batch-superseded"]}.get("".join(verbs), [])
    ):
        e1.receive(payload={**PAYLOAD, "objective": "Something else"})


def test_an_altered_packet_is_refused_but_its_message_id_may_differ(e1):
    with e1.refused("digest-mismatch"):
        e1.batches.receive("t-1", {**e1.seal(), "batchSeq": 7})
    e1.batches.receive("t-1", {**e1.seal(), "messageId": "m-2"})


@pytest.mark.parametrize("change", [{"cycle": 2}, {"role": "E2"}, {"targetRoot": "/other"}, {"threadId": "t-2"}])
def test_the_first_packet_binds_the_thread(e1, change):
    e1.receive()
    e1.do("start", "ready", "accept")
    with e1.refused("wrong-recipient"):
        e1.receive(**SECOND, **change)
    e1.receive(**SECOND, targetRoot="/project/")


def test_sequence_numbers_rise_with_gaps_allowed(e1):
    e1.receive(batchSeq=5)
    e1.do("start", "ready", "accept")
    with e1.refused("stale-sequence"):
        e1.receive(batchId="b2", batchSeq=5)
    e1.receive(batchId="b2", batchSeq=9)


def test_a_successor_is_another_batch_with_a_higher_number(e1):
    e1.receive(batchSeq=2)
    for by, seq in [("b2", 2), ("b1", 3)]:
        with e1.refused("stale-sequence"):
            e1.batches.supersede("t-1", "b1", by, seq)
    e1.batches.supersede("t-1", "b1", "b2", 3)


@pytest.mark.parametrize("verbs", [[], ["start"], ["start", "ready"], ["lose"], ["start", "supersede"]])
def test_no_new_batch_while_the_last_is_open(e1, verbs):
    e1.receive()
    e1.do(*verbs, "show")
    with e1.refused("previous-batch-open"):
        e1.receive(**SECOND)


def test_a_superseded_batch_that_started_is_recovered_with_stop_proof(e1):
    e1.receive()
    e1.do("start", "supersede")
    with e1.refused("stop-unproven"):
        e1.recover("running")
    assert e1.recover("stopped").state.value == "SUPERSEDED"
    e1.receive(**SECOND)


def test_an_accepted_batch_cannot_be_superseded(e1):
    e1.receive()
    e1.do("start", "ready", "accept")
    with e1.refused("wrong-state"):
        e1.do("supersede")


@pytest.mark.parametrize(
    ("writer", "workspace", "result", "state"),
    [
        ("stopped", "unchanged", None, "RECEIVED_ZERO_WRITE"),
        ("stopped", "changed", None, "IN_PROGRESS"),
        ("running", "unchanged", None, "IN_PROGRESS"),
        ("running", "changed", RESULT, "IN_PROGRESS"),
        ("stopped", "changed", RESULT, "RESULT_READY"),
    ],
)
def test_recovery_goes_as_far_as_is_proven(e1, writer, workspace, result, state):
    e1.receive()
    e1.do("start", "lose")
    assert e1.recover(writer, workspace, result=result).state.value == state


def test_a_readback_that_did_not_see_the_writer_recovers_nothing(e1):
    e1.receive()
    e1.do("start", "lose")
    with e1.refused("recovery-required", saying="whether t-1 is running"):
        e1.recover("unknown", "unchanged", result=RESULT)


@pytest.mark.parametrize(("verbs", "blocker"), [(["ready"], True), (["start", "ready"], False)])
def test_a_result_before_the_start_is_a_blocker(e1, verbs, blocker):
    e1.receive()
    assert e1.do(*verbs).blocker is blocker


def test_one_thread_writes_to_a_root_at_a_time(project, e1):
    e2, reviewer, elsewhere = (Recipient(project, thread) for thread in ("t-2", "t-3", "t-4"))
    e1.receive()
    e2.receive(role="E2")
    reviewer.receive(role="R1", payload={**PAYLOAD, **CANDIDATE})
    elsewhere.receive(targetRoot="/other")
    for free in (e1, reviewer, elsewhere):
        free.do("start")
    e1.do("lose")
    with e2.refused("second-writer", saying="t-1"):
        e2.do("start")
    e1.recover("stopped", "unchanged")
    e2.do("start")


@pytest.mark.parametrize(
    ("change", "path"),
    [
        *(({"payload": {k: v for k, v in PAYLOAD.items() if k != key}}, f"payload.{key}") for key in PAYLOAD),
        ({"payload": {**PAYLOAD, "acceptance": [" "]}}, "payload.acceptance"),
        ({"payload": {**PAYLOAD, "notes": [{"who": "<owner>"}]}}, "payload.notes[0].who"),
        ({"threadId": "<threadId>"}, "threadId"),
        ({"threadId": "same E1"}, "threadId"),
        ({"returnTarget": "the controller above"}, "returnTarget"),
        ({"batchId": ""}, "batchId"),
        ({"targetRoot": "."}, "targetRoot"),
        ({"role": "C"}, "role"),
        ({"role": "R1"}, "payload.candidateManifest"),
    ],
)
def test_only_a_self_contained_packet_is_sealed(e1, change, path):
    with e1.refused("packet-not-sendable", saying=path):
        e1.seal(**change)


def test_angle_brackets_in_prose_and_real_coordinates_are_fine(e1):
    payload = {**PAYLOAD, "objective": "<b>Return List<T> as above</b>"}
    assert e1.receive(payload=payload, batchId="next-gen/1", targetRoot="C:\\the project").batch_id == "next-gen/1"


def test_a_packet_that_is_not_simple_needs_all_its_evidence(e1):
    for key in EVIDENCE:
        partial_evidence = {k: v for k, v in EVIDENCE.items() if k != key}
        with e1.refused("evidence-missing", saying=key):
            e1.seal(simple=False, payload={**PAYLOAD, "pre_dispatch_evidence": partial_evidence})
    e1.receive(simple=False, payload={**PAYLOAD, "pre_dispatch_evidence": EVIDENCE})


def test_the_command_line_takes_a_batch_through_from_any_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "draft.json").write_text(json.dumps(DRAFT), encoding="utf-16")
    (tmp_path / "packet.json").write_text(cli("batch", "seal", "--packet", "draft.json").out)
    assert not (tmp_path / ".statemachines").exists()
    received = cli("batch", "receive", "--thread", "t-1", "--packet", "packet.json", "--json").json
    assert (received["batchId"], received["state"], received["reply"]) == (
        "b1",
        "RECEIVED_ZERO_WRITE",
        "BATCH_RECEIVED",
    )
    which = ("--thread", "t-1", "--batch", "b1")
    assert "batch ready --thread t-1 --batch b1 --result FILE" in cli("batch", "start", *which).out
    assert cli("batch", "ready", *which, "--result", "draft.json", "--json").json["result"] == DRAFT
    assert cli("batch", "accept", *which).out == f"{cli('batch', 'show', *which).out}"
    assert cli("batch", "start", *which, "--json").codes == ["wrong-state"]
    assert cli("batch", "show", "--thread", "t-2", "--batch", "b1", "--json").codes == ["not-found"]


def test_a_recipient_answers_missing_evidence_without_writing(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draft = {**DRAFT, "simple": False}
    (tmp_path / "p.json").write_text(json.dumps({**draft, "payloadDigest": digest(draft), "messageId": "m-1"}))
    ran = cli("batch", "receive", "--thread", "t-1", "--packet", "p.json", "--json")
    assert (ran.exit_code, ran.codes) == (1, ["evidence-missing"])
    assert ran.json["reply"] == "BATCH_BLOCKED_MISSING_PRE_DISPATCH_EVIDENCE"
    assert not (tmp_path / ".statemachines").exists()


def test_a_malformed_draft_has_every_problem_named(e1):
    with e1.refused("invalid-input", saying="batchSeq must be a whole number"):
        e1.seal(batchSeq="1", cycle=None)
    with e1.refused("invalid-input", saying="allowedScope must be a list"):
        e1.seal(payload={**PAYLOAD, "allowedScope": "src/"})


def test_what_a_batch_wrote_in_its_scope_is_no_stray_to_a_task_beside_it(repo):
    with Project.open(repo) as project:
        project.ensure()
        (repo / ".statemachines/project.json").write_text('{"checks": {"tests": {"command": ["true"]}}}')
        launch = project.tasks.start("Write the manual", ["manual.md"], id="beside").launch
        project.dispatches.claim(launch.dispatch, session="s", tool_use="t")
        about = {"cycle": 1, "role": "E1", "threadId": "t", "returnTarget": "c", "batchId": "b1", "batchSeq": 1}
        payload = PAYLOAD | {"allowedScope": ["cli.py"]}
        draft = about | {"targetRoot": str(repo), "simple": True, "payload": payload}
        project.batches.receive("t", project.batches.seal(draft))
        project.batches.start("t", "b1")
        for name in ("cli.py", "manual.md", "nobodys.txt"):
            (repo / name).write_text("new\n")
        project.batches.ready("t", "b1", {})
        project.batches.accept("t", "b1")
        (repo / project.tasks.inspect("beside").dispatches[0].handoff).write_text("Status: COMPLETE\nWritten.\n")
        project.dispatches.complete(launch.dispatch, agent_id="a")
        assert [flag.subject for flag in project.tasks.advance("beside").flags] == ["nobodys.txt"]
