"""A scripted controller. Its defaults are all sound, so that a test states only what it changes."""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import pytest

from statemachines import InvalidInput, Journal, Refused
from statemachines.cer.commands.blocking import awake
from statemachines.cer.documents.disposition import CloseBundle
from tests.cer.remedies import follow

ROOT = "/project"
OUTCOME = "--dry is --dry-run everywhere"
EMPTY = {"complete": True}
KNOWN = {"mark": "confirmed", "statement": "as asked", "source": "the user"}
PREFLIGHT = dict.fromkeys(["endpoint", "sources", "boundary", "permissions", "acceptance"], KNOWN)
TRUTH = {"owner": "docs/cli.md", "consumer": "scripts", "effect": "names the flag", "counterexample": "--dry parses"}
EVIDENCE = {
    "outcome_anchor": OUTCOME,
    "condition": OUTCOME,
    "expected_difference": "the parser takes --dry-run",
    "truth_source": TRUTH,
    "sources_read": ["docs/cli.md"],
    "lane": "mainline_outcome",
    "drift_conclusion": "on course",
}
PAYLOAD = {
    "objective": "Rename the flag",
    "allowedScope": ["src/"],
    "acceptance": ["pytest passes"],
    "stopConditions": ["a test outside src/ fails"],
}
CANDIDATE = {"candidateIdentity": "b1", "candidateManifest": ["src/cli.py"], "deliveryEvidence": "its push"}
PROGRESS = {"progress_effect": "accepted_outcome_delta"}
NO_EFFECTS = {"accepted_as": "working_candidate", "authority_effect": "none", "progress_effect": "none"}
ON_COURSE = {"servesAnchor": True, "expectedDifference": "the manual is right", "mainlineReplaced": False}


def readback(writer="stopped", workspace="changed", **more):
    return {"writer": writer, "workspace": workspace, "evidence": "looked", **more}


def listing(*threads, **more):
    return {"complete": True, "threads": [{"targetRoot": ROOT, **thread} for thread in threads], **more}


@contextmanager
def refused(project, *codes, saying=""):
    """The block is refused for exactly these codes, each with a way forward that works, and records nothing."""
    head = project.journal.head()
    with (
        patch.object(Journal, "atomically", autospec=True, side_effect=Journal.atomically) as atomically,
        pytest.raises(InvalidInput if codes == ("invalid-input",) else Refused) as caught,
    ):
        yield
    assert set(caught.value.codes) == set(codes)
    assert saying in str(caught.value)
    assert all(reason.fix or reason.code == "invalid-input" for reason in caught.value.reasons)
    assert project.journal.head() == head
    for reason in caught.value.reasons:
        follow(project, reason, lambda ledger: atomically.call_args.args[1](ledger), answers)


def answers(project, id):
    """What a controller for whom all goes well would fill in, by the verb and the option before the blank."""
    view = project.cycles.status(id)
    role, batch = view.roles[-1] if view.roles else None, view.open[-1] if view.open else None
    found = {"--listing": EMPTY, "--checkpoint": ON_COURSE, "--readback": readback(workspace="unchanged")}
    found["close --readback"] = {"readback": readback(), "writerClosed": True}
    if role:
        found["reconcile --listing"] = listing({"threadId": "found", "title": role.title})
        readbacks = dict.fromkeys(role.candidates, found["--readback"])
        found["--choice"] = {"threadId": min(role.candidates, default=""), "readbacks": readbacks}
    if batch:
        packet, kind = batch.packet, "BATCH_SUPERSEDED" if batch.stage == "withdrawing" else "RESULT_READY"
        about = {"threadId": packet.thread_id, "batchId": packet.batch_id, "payloadDigest": packet.payload_digest}
        found["--message"] = {**about, "type": kind, "result": {"done": True}}
        found["--sign"] = {"kind": "receipt", "messageId": batch.message_id}
        found["--disposition"] = {**NO_EFFECTS, "bundle": CloseBundle.of(packet), "verdicts": {}}
    return found


class Controller:
    """Any method of `Project.cycles` that is not scripted here is passed on, with the cycle's id."""

    def __init__(self, project):
        self.project, self.cycles, self.id = project, project.cycles, None
        self.refused = partial(refused, project)

    def __getattr__(self, name):
        return partial(getattr(self.cycles, name), self.id)

    @property
    def state(self):
        return self.status().state.value

    @property
    def blockers(self):
        for reason in (reasons := self.status().blockers):
            follow(self.project, reason, partial(awake, id=self.id), answers)
        return [reason.code for reason in reasons]

    @property
    def packet(self):
        return self.status().open[-1].packet

    def start(self, **changes):
        charter = {"name": "Rename", "controller": "c-1", "targetRoot": ROOT, "listing": EMPTY, "multiBatch": True}
        view = self.cycles.start({**charter, "anchor": {"outcome": OUTCOME}, "preflight": PREFLIGHT, **changes})
        self.id = view.id
        return view

    def staff(self, role):
        self.create_role(role, EMPTY)
        self.created(thread := f"{role}-of-{self.id}")
        return self.hello(role, thread)

    def hello(self, name, thread, **changes):
        view = self.status()
        message = {"threadId": thread, "role": name, "targetRoot": view.target_root, "returnTarget": view.controller}
        return self.ready({**message, "title": f"{name}:{self.id}｜Rename", "zeroWrite": True, **changes})

    def order(self, role=None, evidence=(), **payload):
        usual = {"input": {"source": "clean_baseline"}, "pre_dispatch_evidence": {**EVIDENCE, **dict(evidence)}}
        return self.send({"role": role, "payload": {**PAYLOAD, **usual, **payload}})

    def hear(self, type="RESULT_READY", packet=None, **changes):
        packet = packet or self.packet
        about = {"threadId": packet.thread_id, "batchId": packet.batch_id, "payloadDigest": packet.payload_digest}
        return self.push({**about, "type": type, "result": {"done": True}, **changes})

    def sign(self, kind):
        return self.delivery({"kind": kind, "messageId": self.status().open[-1].message_id})

    def bundle(self):
        identity = {"batchId": self.packet.batch_id, "payloadDigest": self.packet.payload_digest}
        return {"dispatch": identity, "result": identity, "ack": identity, "delivery_state": "confirmed_delivered"}

    def dispose(self, **changes):
        return self.judge({**NO_EFFECTS, "bundle": self.bundle(), **changes})

    def result(self, **payload):
        """Send a batch, and hear its result."""
        self.order(**payload)
        return self.hear()

    def batch(self, **disposition):
        """A batch from its send to its disposition."""
        self.result()
        return self.dispose(**disposition)

    def repair(self, still=(), **payload):
        self.checkpoint(ON_COURSE)
        self.result(purpose="repair", **payload)
        return self.dispose(acceptance_blockers=list(still))

    def review(self, role="R1", blockers=(), **verdicts):
        if role not in {known.name for known in self.status().roles}:
            self.staff(role)
        self.result(role=role, **CANDIDATE)
        return self.dispose(accepted_as="evidence_only", verdicts=verdicts, acceptance_blockers=list(blockers))

    def close_out(self):
        self.checkpoint(ON_COURSE)
        self.close()
        self.hear()
        return self.finish({"readback": readback(), "writerClosed": True})
