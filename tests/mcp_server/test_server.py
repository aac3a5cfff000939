"""`statemachines mcp` as a process, spoken to in JSON-RPC."""

import json
import re
import sys
import tomllib
from enum import StrEnum
from typing import Any, Literal

import pytest
from attrs import field, frozen
from jsonschema import Draft202012Validator

from statemachines import Project
from statemachines.adapter import Caller
from statemachines.adapter.fronts import caller_of
from statemachines.kernel.documents import Name, spelt
from statemachines.mcp.schema import schema_of
from statemachines.mcp.tool import described
from tests.claude import shop
from tests.docs.blocks import ROOT, blocks
from tests.mcp_server.client import Server

INVALID_PARAMS = -32602
WAIT_FOR_FILE = (
    "import os, sys, time\nopen(sys.argv[1] + '.waiting', 'w')\nwhile not os.path.exists(sys.argv[1]): time.sleep(.02)"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("served") / "shop"
    shop.make(root)
    running = Server(root)
    yield running
    running.close()


def codes(answer):
    return [reason["code"] for reason in answer["reasons"]]


def create(server, id):
    intake = {"schemaVersion": 1, "objective": "Fix it", "mode": "implement", "requiredChecks": ["tests"]}
    assert server.call("task_init", id=id, intake=intake)["state"] == "INIT"


def test_it_lists_a_few_typed_tools_and_only_verbs_that_agents_may_use(server):
    tools = server.tools()
    assert 0 < len(tools) <= 12
    for tool in tools:
        Draft202012Validator.check_schema(tool["inputSchema"])
        expected = Caller.READER if tool["annotations"]["readOnlyHint"] else Caller.AGENT
        assert caller_of(tool["name"].split("_")) is expected
    assert server.reply(server.begin("task_cancel", id="fix"))["error"]["code"] == INVALID_PARAMS


def test_a_task_goes_to_done_through_the_tools(server):
    view = server.call("task_start", objective="Fix the total", write=["src"], fast=True, id="fix")
    assert (view["state"], view["risk"]) == ("WORK", "FAST")
    (server.root / "src/total.py").write_text(shop.FIXED)
    with Project.open(server.root) as project:
        while launch := view["launch"]:
            project.dispatches.claim(launch["dispatch"], "s", launch["dispatch"])
            path, text = shop.handoff_of(launch["prompt"])
            (server.root / path).parent.mkdir(exist_ok=True)
            (server.root / path).write_text(text)
            project.dispatches.complete(launch["dispatch"], launch["agent"])
            assert server.call("task_diff", id="fix")["files"] == ["src/total.py"]
            view = server.call("task_advance", id="fix")
    assert view["state"] == server.call("task_inspect", id="fix")["state"] == "DONE"
    assert [task["id"] for task in server.call("task_list", state="DONE")["tasks"]] == ["fix"]
    made = server.call("task_commit", id="fix", message="Mend the total")
    assert (made["files"], made["pullRequest"]["title"]) == (["src/total.py"], "Mend the total")


def test_it_gives_the_command_lines_results_and_reasons(server, cli, monkeypatch):
    monkeypatch.chdir(server.root)
    create(server, "same")
    assert server.call("task_resume", id="same") == cli("task", "resume", "--id", "same", "--json").json
    refused = cli("task", "report", "--id", "same", "--outcome", "success", "--summary", "x", "--json")
    assert refused.exit_code == 1
    assert server.call("task_report", id="same", outcome="success", summary="x") == refused.json
    reserved = server.call("task_reserve", id="same", write=["docs"])
    assert reserved["prompt"].startswith(f"[NCCGS-DISPATCH:{reserved['id']}]")
    assert cli("dispatch", "cancel", "--dispatch", reserved["id"], "--reason", "enough").exit_code == 0


def test_bad_arguments_are_all_named_at_once(server):
    reasons = server.call("task_start", write="src", fast=1, objectiv="x")["reasons"]
    assert sorted(reason["message"].split()[1] for reason in reasons) == ["fast", "objectiv", "objective", "write"]


def test_no_bad_message_or_event_ends_the_server(server):
    for line in (b"", b"not JSON", b"\xff\xfe", b"[" * 10_000, b'{"jsonrpc": "2.0", "id": "x", "method": "unknown"}'):
        server.write(line)
    assert "guard-undecided" in json.dumps(server.call("claude_hook", tool_input=[1], session_id={}))
    assert server.hook("src/total.py") == "{}"
    assert "protected-path" in server.hook(".mcp.json")


def test_a_running_check_delays_no_hook(server, tmp_path):
    create(server, "slow")
    command = [sys.executable, "-c", WAIT_FOR_FILE, str(tmp_path / "go")]
    check = server.begin("task_verify", id="slow", name="waits", command=command)
    while not (tmp_path / "go.waiting").exists():
        assert server.hook("src/total.py") == "{}"
    assert "protected-path" in server.hook(".mcp.json")
    assert check not in server.replies
    (tmp_path / "go").touch()
    assert json.loads(server.result(check)["content"][0]["text"])["status"] == "PASS"


def test_a_long_check_reports_progress_and_ends_when_it_is_cancelled(server, tmp_path):
    create(server, "long")
    server.replies.clear()
    arguments = {"id": "long", "name": "waits", "command": [sys.executable, "-c", WAIT_FOR_FILE, str(tmp_path / "go")]}
    check = server.ask("tools/call", name="task_verify", arguments=arguments, _meta={"progressToken": "mine"})
    first, second = (server.reply(None)["params"] for _ in range(2))
    assert (first["progressToken"], first["progress"] < second["progress"]) == ("mine", True)
    assert first["message"].startswith("waits has run for")
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": check}}
    server.write(json.dumps(cancel).encode())
    with Project.open(server.root) as project:
        [running] = project.tasks.inspect("long").checks
        assert "asked to stop" in project.tasks.job_wait("long", running.job, 60_000).reasons[0].message


def test_claude_codes_set_gives_handles_and_a_long_diff_in_pages_of_text(tmp_path):
    shop.make(tmp_path)
    server = Server(tmp_path, "--tools", "claude")
    started = server.call("task_start", objective="Fix the total", write=["src"], id="fix")
    assert started.keys() == {"id", "state", "launch", "did", "next"}
    assert started["launch"]["prompt"] == f"[NCCGS-DISPATCH:{started['launch']['dispatch']}]"
    assert "gates" in server.call("task_inspect", id="fix")
    assert "Do as the fix says" in server.call("task_report", id="fix", outcome="success", summary="x")["next"]
    lines = [f"VALUE_{number} = {'1' * 40}" for number in range(2000)]
    (tmp_path / "src/total.py").write_text("\n".join(lines) + "\n")
    pages = []
    while not pages or "again with page" in pages[-1]:
        pages.append(server.result(server.begin("task_diff", id="fix", page=len(pages) + 1))["content"][0]["text"])
    assert max(map(len, pages)) < 21_000
    assert [line[1:] for page in pages for line in page.splitlines() if line.startswith("+V")] == lines
    server.close()


def test_the_server_leaves_with_its_client_and_the_check_goes_on(server, tmp_path):
    create(server, "left")
    leaving = Server(server.root)
    command = [sys.executable, "-c", WAIT_FOR_FILE, str(tmp_path / "go")]
    leaving.begin("task_verify", id="left", name="waits", command=command)
    while not (tmp_path / "go.waiting").exists():
        leaving.tools()
    leaving.close()
    (tmp_path / "go").touch()
    with Project.open(server.root) as project:
        [running] = project.tasks.inspect("left").checks
        assert project.tasks.job_wait("left", running.job).status == "PASS"


def test_the_manuals_tool_is_offered_only_when_asked_for(server, tmp_path, monkeypatch):
    [(group, points)] = tomllib.loads(*blocks("docs/mcp.md", "toml"))["project"]["entry-points"].items()
    (tmp_path / "counting.py").write_text(*blocks("docs/mcp.md", "python"))
    (metadata := tmp_path / "counting-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: counting\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\ncounting = {points['counting']}\nbroken = absent:tools\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    asked, unasked = Server(server.root, "--tools", "counting"), Server(server.root)
    assert [tool["name"] for tool in asked.tools()] == ["task_count"]
    assert asked.call("task_count", state="CANCELLED") == {"count": 0}
    assert unasked.tools() == server.tools()
    assert unasked.reply(unasked.begin("task_count", state="DONE"))["error"]["code"] == INVALID_PARAMS
    asked.close()
    unasked.close()


def test_the_manual_lists_each_tool_with_its_arguments(server):
    rows = re.findall(r"^\| `(task_\w+)` \|(.*?)\|", (ROOT / "docs/mcp.md").read_text(), re.MULTILINE)
    documented = {name: re.findall(r"`(\w+)`", arguments) for name, arguments in rows}
    assert documented == {tool["name"]: list(tool["inputSchema"]["properties"]) for tool in server.tools()}


def test_an_unknown_set_or_a_missing_extra_is_one_line(cli, monkeypatch):
    assert cli("mcp", "--tools", "nonsense", "--json").codes == ["invalid-input"]
    monkeypatch.setattr("statemachines.cli.mcp.find_spec", lambda name: None)
    assert cli("mcp", "--json").codes == ["extra-missing"]


def test_a_schema_follows_its_record():
    class Size(StrEnum):
        SMALL = "s"

    @frozen
    class Order:
        order_id: Name = field(metadata=described("Which"))
        size: Size | None = field(default=None, metadata=spelt("SIZE"))
        notes: str | tuple[int, ...] = ""
        extras: dict[str, Any] = field(factory=dict)
        version: Literal[1] = 1

    assert schema_of(Order) == {
        "type": "object",
        "properties": {
            "orderId": {"type": "string", "description": "Which"},
            "SIZE": {"enum": ["s"]},
            "notes": {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "integer"}}]},
            "extras": {"type": "object", "additionalProperties": {}},
            "version": {"enum": [1]},
        },
        "required": ["orderId"],
        "additionalProperties": False,
    }
