import json
import shlex

import pytest

from statemachines.operations import cycle_samples as samples
from tests.docs.transcripts import follow_scripts


@pytest.fixture
def cycle(cli, tmp_path, monkeypatch):
    """Runs `statemachines cycle WORDS`, with any document as the value of the last option."""
    monkeypatch.chdir(tmp_path)

    def run(words, document=None):
        if document:
            (tmp_path / "document.json").write_text(document, encoding="utf-8")
        return cli("cycle", *shlex.split(words), *(["document.json"] if document else []))

    return run


def test_the_manuals_batch_runs(tmp_path):
    assert "DUPLICATE_IGNORED" in follow_scripts("docs/batches.md", tmp_path)


def test_the_manuals_cycle_runs_to_its_close(tmp_path):
    assert "CER closed" in follow_scripts("docs/cer.md", tmp_path)


def test_every_sample_in_the_help_works_as_shown(cycle):
    def about_open_batch(sample):
        packet = cycle("status --json").json["open"][0]["packet"]
        text = sample.replace("DIGEST", packet["payloadDigest"]).replace('"b1"', json.dumps(packet["batchId"]))
        return text.replace(json.loads(samples.SIGN)["messageId"], packet["messageId"])

    def step(words, sample=None, *, exit_code=0, filled=False):
        if sample:
            assert sample.splitlines()[-1] in cycle(f"{words.split()[0]} --help").out
        ran = cycle(words, about_open_batch(sample) if filled else sample)
        assert ran.exit_code == exit_code, ran.out + ran.err
        return ran.out

    assert step("route --facts", samples.FACTS).startswith("Route: CER Workflow — ")
    step("start --charter", samples.CHARTER)
    assert "Write nothing" in cycle("create --role E1 --listing", '{"complete": true}').out
    assert "cycle reconcile --id 01 --listing FILE" in step("created --error timeout", exit_code=1)
    step("reconcile --listing", samples.LISTING)
    twins = [{"threadId": thread, "targetRoot": "/project", "tag": "cer-01-E1-1"} for thread in ("t-1", "t-2")]
    assert cycle("reconcile --listing", json.dumps({"complete": True, "threads": twins})).exit_code == 1
    step("choose --choice", samples.CHOICE)
    assert "CER started" in step("ready --message", samples.HELLO)
    assert "Deliver to t-1" in step("send --packet", samples.ORDER)
    step("delivery --sign", samples.SIGN, filled=True)
    step("lose --reason silence", exit_code=1)
    step("recover --readback", samples.READBACK)
    step("push --message", samples.PUSH, filled=True)
    step("read")
    step("judge --disposition", samples.DISPOSITION, filled=True)
    step("ask 'Keep an alias?'", exit_code=1)
    assert "Keep an alias?" in step("status")
    step("decide --answer yes --anchor", samples.ANCHOR)
    step("resume")
    step("checkpoint --checkpoint", samples.CHECKPOINT)
    step("close --write PLAN.md")
    step("push --message", samples.PUSH, filled=True)
    assert "CER closed" in step("close --readback", samples.CLOSURE)
    assert "warning" not in step("tidy --seen", samples.TIDYING)


def test_a_takeover_and_a_stop(cycle):
    cycle("start --charter", samples.CHARTER)
    cycle("create --role E1 --listing", '{"complete": true}')
    cycle("created --thread t-1")
    cycle("ready --message", samples.HELLO)
    message = cycle("send --json --packet", samples.ORDER).json["open"][0]["messageId"]
    cycle("delivery --sign", json.dumps({"kind": "absent", "messageId": message}))
    assert cycle("resend --json").codes == ["resend-not-allowed"] * 2
    assert "Deliver to t-1" in cycle("resend --unique-recipient --deduplicates").out
    assert "cycle retire --id 01 --role E1" in cycle("supersede --reason silence").out
    assert cycle("stop --json").codes == ["writer-not-closed"]
    assert "--role E2" in cycle("retire --role E1 --readback", samples.READBACK).out
    assert "CER stopped" in cycle("stop").out


def test_bad_input_and_a_missing_cycle_set_nothing_up(cycle, tmp_path):
    assert cycle("status --json").codes == ["not-found"]
    assert cycle("stop --id 07 --json").codes == ["not-found"]
    ran = cycle("start --charter", '{"name": " ", "listing": [], "anchor": {"outcom": "x"}}')
    assert ran.exit_code == 2
    for problem in ("name must not be blank", "controller is required", "listing must be", "did you mean outcome?"):
        assert problem in ran.err
    assert not (tmp_path / ".statemachines").exists()
