"""An agent in Codex as the controller."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters, types

from statemachines import Project
from statemachines_codex.rpc import connect
from statemachines_codex.server import Server
from statemachines_codex.tools import COMMANDS
from statemachines_codex.turns import Turn, Turns
from tests.cer.controller import EVIDENCE, ON_COURSE, PAYLOAD, Controller
from tests.codex.model import call, shell
from tests.codex.rig import CODEX, PARSER, codes, plan

NAMES = {f"cer_{verb}" for verb in ("auto", "start", "status", "diff", "decide", "stop", "close", "help")}
ALLOWED = ["required=true", 'default_tools_approval_mode="approve"']  # in place of a user who approves each call


def chat(rig, *settings, writable=False):
    """One turn in a thread of the user's own."""

    async def converse():
        command = [str(CODEX), "app-server", *(f"-c{setting}" for setting in settings)]
        async with connect(command, rig.root, 120, rig.env) as connection:
            await (server := Server(connection, rig.root)).greet()
            thread = await server.create("the user", [])
            await Turns(server, 300).take(
                Turn(thread.id, "1", "/CER-start", on_push=str, profile=":workspace" if writable else None), print
            )

    asyncio.run(converse())


def test_the_tools_are_served_only_when_they_are_asked_for(repo):
    async def names(*options):
        server = StdioServerParameters(command=sys.executable, args=["-m", "statemachines", "mcp", *options], cwd=repo)
        async with Client(server) as client:
            return {tool.name for tool in (await client.list_tools()).tools}

    assert asyncio.run(names("--tools", "codex")) == NAMES
    assert not asyncio.run(names()) & NAMES


@pytest.mark.clients
def test_an_agent_in_codex_controls_a_cycle_after_install(rig):
    subprocess.run([sys.executable, "-m", "statemachines", "codex", "install"], env=rig.env, check=True)
    facts = {"authorityClear": True, "acceptanceClear": True, "reversible": True, "formalAcceptance": True}
    unsourced = plan(sources=[])
    steps = [
        (call("cer_help"), next(iter(COMMANDS))),
        (call("cer_auto", **facts), "Route: CER Workflow"),
        (call("cer_start", **plan(PARSER | {"checks": "all"})), "checks must be a list"),
        (call("cer_start", **unsourced), "preflight-incomplete"),
        (call("cer_decide", answers=["docs/cli.md"]), "STARTING"),
        (call("cer_start", **unsourced), "READY"),
        (call("cer_status"), "src/cli.py"),
        (call("cer_diff", batch=1), "+FLAG"),
        (call("cer_close"), "writer closed"),
        (call("cer_stop"), "CLOSED"),
    ]
    rig.model.on("chat", lambda message: [output | {"namespace": "mcp__statemachines"} for output, _ in steps])
    chat(rig, *(f"mcp_servers.statemachines.{setting}" for setting in ALLOWED))
    for output, words in steps:
        assert words in rig.model.heard[output["call_id"]]
    assert "--dry-run" in rig.read("src/cli.py")
    assert "statemachines-cer" in json.dumps(rig.model.requests[0])
    roles_requests = [request for request in rig.model.requests if "cer_ready" in json.dumps(request["tools"])]
    assert roles_requests
    assert "mcp__statemachines" in json.dumps(rig.model.requests[0])
    assert "mcp__statemachines" not in json.dumps(roles_requests)


@pytest.mark.clients
def test_an_agents_shell_runs_cycle_and_batch_commands_but_no_operators(rig):
    rig.env["STATEMACHINES_STORE"] = str(rig.folder / "tmp/journal.db")  # Codex's sandbox keeps .git read-only
    subprocess.run(["statemachines", "init"], cwd=rig.root, env=rig.env, check=True)
    charter = {"name": "Rename", "controller": "mine", "listing": {"complete": True}, "anchor": {"outcome": "Renamed"}}
    rig.write("charter.json", json.dumps(charter))
    steps = [
        (shell("statemachines checks add lint -- true"), "an agent's session in Codex"),
        (shell("statemachines task cancel --id any --reason none"), "operator-only"),
        (shell("statemachines cycle start --charter charter.json"), "CER needs your decision"),
        (shell("statemachines batch supersede --thread t --batch b1 --by b2 --seq 2"), "BATCH_SUPERSEDED"),
    ]
    rig.model.on("chat", lambda message: [output for output, _ in steps])
    chat(rig, writable=True)
    for output, words in steps:
        assert words in rig.model.heard[output["call_id"]]


@pytest.mark.clients
def test_only_the_user_can_confirm_a_choice_that_an_agent_passes_on(rig):
    subprocess.run([sys.executable, "-m", "statemachines", "codex", "install"], env=rig.env, check=True)
    assert codes(rig.run(plan(PARSER | {"pause": True}))) == ["paused"]
    calls = [call("cer_decide", choice="go-on") | {"namespace": "mcp__statemachines"} for _ in range(4)]
    rig.model.on("chat", lambda message: calls[:1], lambda message: calls[1:])
    replies = [{"action": "accept", "content": {"choice": choice}} for choice in ("no", "go-on")]
    replies.insert(0, {"action": "decline"})
    forms = []

    async def converse():
        command = [str(CODEX), "app-server", *(f"-cmcp_servers.statemachines.{setting}" for setting in ALLOWED)]
        async with connect(command, rig.root, 120, rig.env) as connection:
            await Server(connection, rig.root).greet()
            connection.listener = (inbox := asyncio.Queue()).put_nowait
            for policy in ("never", "on-request"):
                thread = (await connection.request("thread/start", approvalPolicy=policy))["thread"]["id"]
                await connection.request("turn/start", threadId=thread, input=[{"type": "text", "text": policy}])
                while (heard := await asyncio.wait_for(inbox.get(), 120)).method != "turn/completed":
                    if heard.method == "mcpServer/elicitation/request":
                        forms.append(heard.params["message"])
                        connection.answer(heard, replies.pop(0))

    asyncio.run(converse())
    assert ["operator-only" in rig.model.heard[each["call_id"]] for each in calls] == [True, True, True, False]
    assert (len(forms), "the plan pauses here" in forms[0], rig.controller().status().reasons) == (3, True, ())


@pytest.mark.clients
def test_a_client_of_the_older_protocol_shows_the_form_too(rig):
    async def confirm(context, form):
        return types.ElicitResult(action="accept", content={"choice": "go-on"})

    async def is_refused(**user):
        words = ["-m", "statemachines", "mcp", "--tools", "codex"]
        server = StdioServerParameters(command=sys.executable, args=words, cwd=rig.root, env=rig.env)
        async with Client(server, mode="legacy", **user) as client:
            return (await client.call_tool("cer_decide", {"choice": "go-on"})).is_error

    rig.run(plan(PARSER | {"pause": True}))
    assert (asyncio.run(is_refused()), asyncio.run(is_refused(elicitation_callback=confirm))) == (True, False)


@pytest.mark.clients
@pytest.mark.parametrize("left", ["a contradiction", "owed persistence", "one defect under three names"])
def test_an_agent_that_controls_by_hand_cannot_pass_over_what_is_open(rig, left):
    rig.env["STATEMACHINES_STORE"] = os.environ["STATEMACHINES_STORE"] = str(rig.folder / "tmp/journal.db")
    payload = PAYLOAD | {"input": {"source": "clean_baseline"}, "pre_dispatch_evidence": EVIDENCE}
    with Project.open(rig.root) as project:
        (controller := Controller(project)).start(targetRoot=None, repairBudget=9)
        controller.staff("E1")
        if left == "one defect under three names":
            controller.batch(**(defect := {"acceptance_blockers": ["the help is stale"]}))
            for name in ("help", "wording"):
                controller.result(purpose="repair", failureClass=name)
                controller.dispose(**defect)
                controller.checkpoint(ON_COURSE)
            payload |= {"purpose": "repair", "failureClass": "manual"}
            refusals = {"send --packet packet.json": "same-failure-class"}
        else:
            is_owed = left == "owed persistence"
            controller.batch(**{"persistence_required": True} if is_owed else {"contradictions": ["README differs"]})
            refusals = {
                "send --packet packet.json": "dispatch-blocked",
                "route --facts facts.json": "route-change-unsafe",
            }
    declared = ("authorityClear", "acceptanceClear", "reversible", "writerStopped", "resultsPersisted")
    rig.write("facts.json", json.dumps(dict.fromkeys(declared, True) | {"current": "CER Workflow"}))
    rig.write("packet.json", json.dumps({"payload": payload}))
    steps = [(shell(f"statemachines cycle {words} --json"), code) for words, code in refusals.items()]
    rig.model.on("chat", lambda message: [output for output, _ in steps])
    chat(rig, writable=True)
    for output, code in steps:
        assert code in rig.model.heard[output["call_id"]]
