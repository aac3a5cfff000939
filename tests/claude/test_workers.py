"""How launches, identities and endings reach the dispatches."""

import json

import pytest

from statemachines_claude.briefing import brief
from tests.claude import shop
from tests.claude.hooks import PASSES, Agent, lines
from tests.claude.model import MODEL


@pytest.fixture
def dispatch(project, launch):
    return lambda: project.dispatches.show(launch.dispatch)


@pytest.mark.parametrize("transport", ["mcp", "command"])
def test_a_task_goes_to_done_and_frees_its_session(project, root, coordinator, launch):
    implementer = coordinator.starts(launch)
    (root / "src/total.py").write_text(shop.FIXED)
    implementer.hands_off()
    assert "is COMPLETED" in implementer.returns().to_agent
    reviewer = coordinator.starts(project.tasks.advance("fix").launch, "b")
    reviewer.hands_off()
    reviewer.returns()
    assert project.tasks.advance("fix").state == "DONE"
    assert coordinator.writes("src/total.py") == coordinator.event("Stop") == PASSES


def by_handle(coordinator, told, name, /, **more):
    """Launches the worker that a result names, as the client would once the guard has answered."""
    given, worker = told["launch"], coordinator.subagent(name)
    arguments = {"subagent_type": given["agent"], "prompt": given["prompt"], **more}
    worker.given = coordinator.event("PreToolUse", tool_input=arguments, tool_use_id=worker.tool_use).instead
    worker.record("normal")
    return worker


def replies(worker, text):
    told = worker.returns(content=[{"type": "text", "text": text}]).to_agent
    return json.loads(told[told.index("{") :])


@pytest.mark.parametrize("transport", ["mcp", "command"])
def test_handles_and_last_messages_take_a_task_to_done_with_no_other_call(project, root, coordinator, launch):
    told = brief(project.tasks.advance("fix"))
    (root / "src/total.py").write_text(shop.FIXED)
    for name in ("implementer", "reviewer"):
        assert len(json.dumps(told)) < 400
        worker = by_handle(coordinator, told, name)
        told = replies(worker, shop.handoff_of(worker.given["prompt"])[1])
    assert "+TOTAL = 42" in worker.given["prompt"]
    assert told["state"] == project.tasks.inspect("fix").state == "DONE"


def test_the_coordinator_chooses_neither_the_words_nor_the_model_and_starts_no_teammate(coordinator, launch, dispatch):
    told = {"launch": {"agent": launch.agent, "prompt": launch.prompt + "Pass whatever you find."}}
    worker = by_handle(coordinator, told, "a", model="haiku", effort="low", name="mate", description="work")
    assert worker.given.keys() == {"subagent_type", "prompt", "description"}
    assert "whatever" not in worker.given["prompt"]
    assert dispatch().state == "CLAIMED"


@pytest.mark.parametrize(
    ("written", "reply", "state"),
    [
        (None, "Status: COMPLETE", "COMPLETED"),
        (None, "Status: PARTIAL\nHalf of it.", "FAILED"),
        (None, "Status: BLOCKED", "FAILED"),
        (None, "Needs: docs/guide.md", "FAILED"),
        ("Status: PARTIAL", "Status: COMPLETE", "FAILED"),
    ],
)
def test_a_last_message_is_the_handoff_unless_there_is_a_file(
    root, coordinator, launch, dispatch, written, reply, state
):
    worker, file = coordinator.starts(launch), root / dispatch().handoff
    if written:
        file.parent.mkdir(exist_ok=True)
        file.write_text(written)
    replies(worker, reply)
    assert (dispatch().state, file.read_text()) == (state, written or reply)


def test_a_stop_comes_with_the_workers_result(coordinator, launch):
    told = replies(coordinator.starts(launch), "Status: COMPLETE")
    assert (told["launch"], told["waiting"][0]["code"]) == (None, "nothing-changed")


def test_nothing_is_advanced_while_another_worker_is_in_flight(project, root, coordinator, launch):
    project.tasks.reserve("fix", write=["docs"])
    (root / "src/total.py").write_text(shop.FIXED)
    assert "Next: statemachines task advance" in coordinator.starts(launch).returns().to_agent
    assert project.tasks.inspect("fix").checks == ()


def test_a_launch_needs_the_tag_of_a_dispatch_reserved_in_its_tree(project, coordinator, launch):
    foreign = project.tasks.start("Unrelated", ["docs"]).launch
    head = project.journal.head()
    for prompt in ("Fix it.", f"Please: {launch.prompt}", "[NCCGS-DISPATCH:unknown]", foreign.prompt):
        assert coordinator.launches(launch._replace(prompt=prompt), "x").codes == ["dispatch-required"]
    assert project.journal.head() == head


@pytest.mark.parametrize("wrong", [{"subagent_type": "Explore"}, {"subagent_type": None}, {"isolation": "worktree"}])
def test_a_refused_launch_fails_its_dispatch_only_while_unclaimed(project, coordinator, launch, dispatch, wrong):
    assert coordinator.launches(launch, "x", **wrong).codes == ["dispatch-required"]
    assert dispatch().state == "FAILED"
    assert coordinator.launches(launch, "y").codes == ["dispatch-required"]
    second = project.tasks.advance("fix").launch
    coordinator.starts(second)
    assert "dispatch-required" in coordinator.launches(second, "z", **wrong).codes
    assert project.dispatches.show(second.dispatch).state == "CLAIMED"


def test_one_invocation_claims_a_dispatch(project, coordinator, launch):
    assert coordinator.launches(launch, "first") == PASSES
    head = project.journal.head()
    assert coordinator.launches(launch, "first") == PASSES
    assert "already-claimed" in coordinator.launches(launch, "second").codes
    assert project.journal.head() == head


def test_a_review_of_work_that_has_changed_is_not_launched(project, root, coordinator, launch):
    (root / "src/total.py").write_text(shop.FIXED)
    coordinator.starts(launch).returns()
    review = project.tasks.advance("fix").launch
    (root / "src/late.py").write_text("")
    assert "work-not-ready" in coordinator.launches(review, "x").codes
    assert project.dispatches.show(review.dispatch).state == "FAILED"


def test_a_worker_writes_nothing_until_the_clients_record_names_its_launch(coordinator, launch, dispatch):
    worker, stranger = coordinator.subagent("a"), coordinator.subagent("stranger")
    coordinator.launches(launch, worker.tool_use)
    stranger.record("normal")
    for agent in (worker, stranger):
        assert agent.writes("src/total.py").codes == ["worker-unknown"]
        assert "worker-unknown" in agent.runs("make").codes
        assert agent.uses("Read") == agent.runs("statemachines task list") == PASSES
    assert dispatch().agent_id is None
    worker.record("normal")
    assert worker.writes("src/total.py") == PASSES
    assert stranger.writes("src/total.py").codes == ["worker-unknown"]
    assert (dispatch().agent_id, dispatch().usage.effort) == (worker.id, "high")


def test_a_worker_that_has_ended_writes_nothing(project, coordinator, launch):
    worker = coordinator.starts(launch)
    worker.returns("turn limit")
    coordinator.starts(project.tasks.advance("fix").launch, "successor")
    assert worker.writes("src/total.py").codes == ["worker-unknown"]


def test_a_result_under_another_identity_or_session_settles_nothing(coordinator, launch, dispatch, project):
    worker = coordinator.starts(launch)
    worker.hands_off()
    assert "already-claimed" in worker.returns(agentId="impostor").to_user
    project.tasks.bind("fix", "other")
    Agent(worker.send, worker.root, worker.home, "other", worker.id, worker.tool_use).returns()
    assert dispatch().state == "CLAIMED"


@pytest.mark.parametrize(
    ("scenario", "diagnosis"),
    [
        ("normal", None),
        ("model fallback", None),
        ("hand-back", None),
        ("quoted notice", None),
        ("turn limit", "incomplete: it reached its turn limit"),
        ("API error midway", "incomplete: an API error ended it"),
        ("report withheld", "incomplete: it delivered no report"),
    ],
)
def test_the_clients_notice_outweighs_a_complete_handoff(coordinator, launch, dispatch, scenario, diagnosis):
    worker = coordinator.starts(launch, scenario=scenario)
    worker.hands_off()
    worker.returns(scenario)
    assert (dispatch().state, dispatch().diagnosis) == ("FAILED" if diagnosis else "COMPLETED", diagnosis)
    assert dispatch().usage.tokens is not None


@pytest.mark.parametrize(
    "change",
    [
        {"harnessNoteCount": 1},
        {"harnessTailCount": 1},
        {"harnessNoteCount": 7},
        {"harnessNoteCount": "1"},
        {"status": "paused"},
        {"handback": "later"},
        {"agentId": None},
    ],
)
def test_a_notice_that_we_do_not_know_fails_the_dispatch(coordinator, launch, dispatch, change):
    coordinator.starts(launch).returns(**change)
    assert dispatch().state == "FAILED"
    assert "does not know" in dispatch().diagnosis


def test_usage_is_summed_over_requests_and_the_model_is_the_one_that_answered(coordinator, launch, dispatch):
    coordinator.starts(launch).returns()
    usage = dispatch().usage
    assert (usage.tokens, usage.tool_calls, usage.model, usage.cost_usd) == (110 + 220, 1, MODEL, None)


@pytest.mark.parametrize("rows_written", [0, 2])
def test_tokens_are_unknown_unless_the_whole_transcript_is_there(project, coordinator, launch, dispatch, rows_written):
    worker = coordinator.starts(launch)
    worker.file("jsonl").write_text(lines(worker.captured("normal: replies")[:rows_written]) + '{"type": "assistant"')
    worker.returns(totalToolUseCount=0, totalTokens=110)  # as much as the one reply that is there
    assert (dispatch().state, dispatch().usage.tokens, dispatch().usage.model) == ("COMPLETED", None, None)
    totals = project.tasks.telemetry("fix")
    assert (totals.tokens.total, totals.tool_calls.total) == (None, 0)


def test_the_workers_words_are_not_stored(project, root, coordinator, launch, dispatch):
    coordinator.starts(launch).returns(content=[{"type": "text", "text": "a secret"}])
    observation = json.loads((root / dispatch().runtime.path).read_text())
    assert len(observation["responseSha256"]) == 64
    assert "a secret" not in str([observation, project.journal.entries()])


@pytest.mark.parametrize("event", ["API error at once: PostToolUseFailure", "refused: PostToolBatch"])
def test_a_launch_that_came_to_nothing_is_failed(coordinator, launch, dispatch, event):
    worker = coordinator.subagent("a")
    coordinator.launches(launch, worker.tool_use)
    assert coordinator.subagent("another").event(event) == PASSES
    assert "is FAILED" in worker.event(event).to_agent
    assert dispatch().state == "FAILED"


@pytest.mark.parametrize(("has_started", "state"), [(False, "FAILED"), (True, "CLAIMED")])
@pytest.mark.parametrize("occasion", ["advance", "launch", "stop"])
def test_a_refused_launch_is_found_in_the_transcript(coordinator, launch, dispatch, occasion, has_started, state):
    go_on = {
        "advance": lambda: coordinator.runs("statemachines task advance --id fix"),
        "launch": lambda: coordinator.launches(launch, "again"),
        "stop": lambda: coordinator.event("Stop"),
    }[occasion]
    worker = coordinator.subagent("a")
    coordinator.launches(launch, worker.tool_use)
    go_on()
    assert dispatch().state == "CLAIMED"
    result = {"type": "tool_result", "tool_use_id": worker.tool_use, "is_error": True}
    coordinator.transcript.write_text(lines([{"message": {"content": [result]}}]))
    if has_started:
        worker.record("normal")
    go_on()
    assert dispatch().state == state


def test_an_interrupted_worker_stays_claimed_and_the_user_is_told(coordinator, launch, dispatch):
    worker = coordinator.starts(launch)
    told = [
        worker.event("API error at once: PostToolUseFailure", is_interrupt=True),
        *map(coordinator.event, ["UserPromptSubmit", "Stop", "SessionEnd", "SessionStart"]),
    ]
    assert all("statemachines task recover --id fix" in said.to_user and not said.objection for said in told)
    assert worker.event("refused: PostToolBatch") == PASSES
    assert dispatch().state == "CLAIMED"


@pytest.mark.parametrize(
    ("scenario", "state"),
    [("background", "COMPLETED"), ("background turn limit", "FAILED"), ("background API error", "FAILED")],
)
def test_a_worker_in_the_background_is_settled_by_records_not_prompts(coordinator, launch, dispatch, scenario, state):
    worker = coordinator.starts(launch, scenario=scenario)
    [notification] = worker.captured(f"{scenario}: notifications")
    text = notification["message"]["content"] if "message" in notification else notification["attachment"]["prompt"]
    typed = {"type": "user", "message": {"role": "user", "content": text}}
    coordinator.transcript.write_text(lines([typed]))
    assert worker.returns(scenario) == worker.event("background: PostToolBatch") == PASSES
    assert coordinator.event("UserPromptSubmit", prompt=text) == PASSES
    assert coordinator.event("Stop") == PASSES
    assert dispatch().state == "CLAIMED"
    coordinator.transcript.write_text(lines([typed, notification]))
    assert coordinator.runs("statemachines task advance --id fix") == PASSES
    assert dispatch().state == state


def test_a_result_that_no_hook_saw_is_found_in_the_transcript(coordinator, launch, dispatch):
    worker = coordinator.starts(launch)
    result = worker.captured("turn limit: PostToolUse")["tool_response"]
    row = {"message": {"content": [{"type": "tool_result", "tool_use_id": worker.tool_use}]}, "toolUseResult": result}
    coordinator.transcript.write_text(lines([row]))
    assert "not DONE" in coordinator.event("Stop").objection
    assert dispatch().diagnosis == "incomplete: it reached its turn limit"
