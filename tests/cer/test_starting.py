import pytest

from statemachines import Refused
from tests.cer.controller import EMPTY, KNOWN, PAYLOAD, PREFLIGHT, TRUTH, listing, readback

PLAIN = {"authorityClear": True, "acceptanceClear": True, "reversible": True}
RIVAL = {"threadId": "c-0", "title": "🚀 C:07｜Other"}


@pytest.mark.parametrize(
    ("facts", "route"),
    [
        ({}, "ordinary execution"),
        ({"longRunning": True}, "Goal"),
        ({"longRunning": True, "endpointClear": False}, "ordinary execution"),
        ({"longRunning": True, "goalAvailable": False}, "ordinary execution"),
        ({"longRunning": True, "formalAcceptance": True}, "CER Workflow"),
        ({"ownerDisputed": True}, "CER Workflow"),
        ({"externalEffect": True, "authorized": True}, "CER Workflow"),
        ({"externalEffect": True}, "blocked"),
        ({"reversible": False}, "blocked"),
        ({"authorityClear": False}, "blocked"),
        ({"acceptanceClear": False}, "blocked"),
        ({"missing": ["write\npermission"]}, "blocked"),
        ({"remote": True}, "blocked"),
    ],
)
def test_a_route_follows_from_the_facts_with_one_line_of_reason(c, facts, route):
    [line] = str(c.cycles.route({**PLAIN, **facts})).splitlines()
    assert line.startswith(f"Route: {route} — ")


def test_stepping_down_needs_a_quiet_persisted_cycle(c):
    safe = {**PLAIN, "current": "CER Workflow", "writerStopped": True, "resultsPersisted": True}
    for unsafe in ({"openBatch": True}, {"writerStopped": False}, {"resultsPersisted": False}):
        with c.refused("route-change-unsafe"):
            c.cycles.route({**safe, **unsafe})
    assert c.cycles.route(safe).route.value == "ordinary execution"
    c.start(targetRoot=None)
    c.staff("E1")
    c.order()
    with c.refused("route-change-unsafe", saying="a batch is open"):
        c.cycles.route(safe)


def test_stepping_up_needs_the_earlier_writer_stopped(c):
    up = {**PLAIN, "current": "Goal", "formalAcceptance": True}
    with c.refused("route-change-unsafe"):
        c.cycles.route(up)
    assert c.cycles.route({**up, "writerStopped": True}).route.value == "CER Workflow"


@pytest.mark.parametrize(
    "doubt",
    [
        {"listing": {"complete": False}},
        {"listing": listing(unreadableHosts=["laptop"])},
        {"listing": listing(RIVAL)},
        {"remote": {"cReady": "m-1"}},
    ],
)
def test_a_controller_must_be_proven_the_only_one(c, doubt):
    with c.refused("controller-not-unique"):
        c.start(**doubt)


@pytest.mark.parametrize(
    ("facts", "id"),
    [
        ({"listing": listing({**RIVAL, "closed": True})}, "08"),
        ({"listing": listing({**RIVAL, "title": "🚀 C:99✓｜Other"})}, "100"),
        ({"listing": listing({**RIVAL, "targetRoot": "/other"})}, "01"),
        ({"remote": {"cReady": "m-1", "cAccepted": "m-2"}}, "01"),
    ],
)
def test_a_cycle_takes_the_number_after_those_at_its_root(c, facts, id):
    view = c.start(**facts)
    assert (view.id, view.title, view.state.value) == (id, f"🚀 C:{id}｜Rename", "STARTING")


def test_a_root_takes_a_new_cycle_once_the_last_has_ended(c):
    first = c.start()
    with c.refused("controller-not-unique", saying="cycle status --id 01"):
        c.start(controller="c-2")
    c.stop()
    assert c.start(controller="c-2", listing=listing({"threadId": "c-1", "title": first.title})).id == "02"
    assert c.start(targetRoot="/other").id == "03"


def test_no_thread_of_a_closed_cycle_serves_again(begun):
    begun.close_out()
    for thread in ("c-1", "E1-of-01"):
        with begun.refused("role-reused"):
            begun.start(controller=thread)
    begun.start(controller="c-2")
    begun.create_role("E1", EMPTY)
    for thread in ("E1-of-01", "c-1", "c-2"):
        with begun.refused("role-reused"):
            begun.created(thread)


@pytest.mark.parametrize(
    "item",
    [
        {"mark": "critical missing", "statement": "?", "source": "?"},
        {**KNOWN, "source": " "},
        {"mark": "safe inference", "statement": "no commits", "source": "habit"},
    ],
)
def test_an_unsupported_preflight_item_blocks_roles_until_it_is_answered(c, item):
    view = c.start(preflight={**PREFLIGHT, "permissions": {**item, "question": "May it commit?"}})
    assert (view.state.value, view.questions) == ("BLOCKED", ("May it commit?",))
    assert "needs your decision" in view.card
    with c.refused("preflight-incomplete"):
        c.create_role("E1", EMPTY)
    assert c.decide({"answers": ["no"]}).state.value == "STARTING"


def test_a_safe_inference_with_its_counterfactual_passes(c):
    item = {"mark": "safe inference", "statement": "no commits", "counterfactual": "the files are the same"}
    assert c.start(preflight={**PREFLIGHT, "permissions": item}).state.value == "STARTING"


def test_questions_come_three_at_a_time(c):
    assert len(c.start(preflight={"conditions": [{"condition": "it parses", **TRUTH, "owner": ""}]}).questions) == 3
    with c.refused("invalid-input"):
        c.decide({"answers": ["a"] * 4})
    assert c.decide({"answers": ["a"] * 3}).questions[-1] == "Who or what decides 'it parses'?"
    assert c.decide({"answers": ["a"] * 3}).state.value == "STARTING"


def test_a_question_blocks_a_parked_cycle_and_a_push_is_not_lost_meanwhile(begun):
    begun.order()
    begun.ask("Which name?")
    assert begun.blockers == ["decision-needed"]
    assert begun.decide({"answers": ["--dry-run"]}).state.value == "POST_DISPATCH_PARKED"
    begun.ask("Sure?")
    assert begun.hear().state.value == "BLOCKED"
    assert begun.decide({"answers": ["yes"]}).state.value == "ADJUDICATING"


def test_cards_show_success_only_with_its_proof(c):
    assert "started" not in c.start().card
    assert "CER started" in c.staff("E1").card
    c.order()
    assert "CER blocked" in c.lose("silence").card
    assert "CER stopped" in c.stop(readback()).card
    assert "statemachines 0." in c.status().card


STEP_DOWN = {"authorityClear": True, "acceptanceClear": True, "reversible": True}
STEP_DOWN |= {"current": "CER Workflow", "writerStopped": True, "resultsPersisted": True}


@pytest.mark.parametrize("left", [{"contradictions": ["README says draft"]}, {"persistence_required": True}])
def test_what_the_journal_has_unsettled_stops_a_step_down_whatever_is_declared(c, left):
    c.start(targetRoot=None)
    c.staff("E1")
    c.batch(forbidden_next_use=["a release"], **left)
    with pytest.raises(Refused, match="route-change-unsafe"):
        c.cycles.route(STEP_DOWN)
    c.result(purpose="persistence")
    c.dispose(persistence_readback="read PLAN.md", resolved_contradictions=["README says draft"])
    carried = c.cycles.route(STEP_DOWN).checkpoint
    assert (carried.accepted, len(carried.working_material), carried.unfinished) == ((), 2, (carried.outcome,))
    assert (carried.forbidden, carried.readbacks) == (("a release",), ("read PLAN.md",))


def test_an_inference_reaches_each_packet_even_a_simple_one(c):
    inferred = {"mark": "safe inference", "statement": "no commits", "counterfactual": "the files are the same"}
    c.start(multiBatch=False, preflight=PREFLIGHT | {"permissions": inferred})
    c.staff("E1")
    packet = c.send({"simple": True, "payload": PAYLOAD}).open[0].packet
    assert packet.payload["living_brief"]["safe_inferences"] == [
        "permissions: no commits (if not: the files are the same)"
    ]
