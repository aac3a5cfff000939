"""Codex as a worker or a reviewer: one turn on a thread of its own, in Codex's sandbox."""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from attrs import define, field

from statemachines import Failure, Reason
from statemachines.adapter import documents
from statemachines.adapter.agents import Agent, Answer, Assignment
from statemachines_codex import SERVER_NAME
from statemachines_codex.rpc import Incoming, Rejected, ServerLost
from statemachines_codex.sandbox import PROFILE, fault, find, missing, profile
from statemachines_codex.server import Codex, Server, serve
from statemachines_codex.trouble import model_fault


def _is_installed() -> bool:
    return shutil.which("codex") is not None


def _obstacle() -> Reason | None:
    async def look() -> Reason | None:
        sandbox_fault = asyncio.create_task(asyncio.to_thread(fault))
        async with serve(Codex(), Path(gettempdir())) as server:
            await server.require_account()
        return await sandbox_fault

    if not _is_installed():
        return missing()
    try:
        return asyncio.run(look())
    except Failure as failure:
        return failure.reasons[0]
    except (ServerLost, Rejected, OSError) as error:
        return _unusable(error)


def _unusable(error: Exception) -> Reason:
    """Codex can start, and can open a thread."""
    return Reason("agent-unusable", f"Codex cannot be used: {error}", "see that `codex` works in a terminal")


@define
class _Heard:
    """What a turn has come to so far."""

    text: str = ""
    usage: dict[str, Any] = field(factory=lambda: {"toolCalls": 0})
    trouble: dict[str, Any] | None = None
    """The error that Codex last had from its model, unless it has got on since."""

    def answer(self, cut_off: str | None = None) -> Answer:
        data = None
        with suppress(ValueError):
            data = documents.loads(self.text.encode())
        error = self.trouble or {}
        lasting = model_fault(error) if error and error.get("codexErrorInfo") != "contextWindowExceeded" else None
        return Answer(text=self.text, data=data, usage=self.usage, cut_off=error.get("message", cut_off), fault=lasting)


def _work(assignment: Assignment) -> Answer:
    codex, heard = Codex(env=assignment.environment), _Heard()

    async def converse() -> str | None:
        async with serve(codex, assignment.checkout) as server:
            await server.require_account()
            return await _take_turn(server, assignment, heard, codex)

    try:
        return heard.answer(asyncio.run(converse()))
    except ServerLost as error:
        return heard.answer(f"Codex was lost: {error}")
    except Rejected as error:
        return Answer(usage=heard.usage, fault=_unusable(error))
    except Failure as failure:
        return Answer(usage=heard.usage, fault=failure.reasons[0])


async def _take_turn(server: Server, assignment: Assignment, heard: _Heard, codex: Codex) -> str | None:
    """Gives why the turn was cut off. Closing the server ends whatever the thread left running."""
    connection, inbox = server.connection, asyncio.Queue[Incoming | None]()
    connection.listener = inbox.put_nowait
    started = await connection.request(
        "thread/start",
        cwd=str(assignment.checkout),
        threadSource=SERVER_NAME,
        model=assignment.model,
        approvalPolicy="never",
        permissions=":read-only",  # a thread that starts as a writer has Codex trust the folder for good
        config={
            "default_permissions": ":read-only",
            f"permissions.{PROFILE}": profile(assignment.rights),
            **{f"shell_environment_policy.set.{name}": value for name, value in assignment.for_commands.items()},
        },
    )
    thread, heard.usage["model"] = started["thread"]["id"], started["model"]
    await connection.request(
        "turn/start",
        threadId=thread,
        input=[{"type": "text", "text": assignment.prompt}],
        permissions=PROFILE if assignment.write else ":read-only",
        approvalPolicy="never",
        outputSchema=assignment.schema and _strict(assignment.schema),
    )
    clock = asyncio.get_running_loop().time
    deadline = clock() + codex.silence
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                message = await inbox.get()
        except TimeoutError:
            return "Codex went silent"
        if message is None:
            raise connection.lost()
        if message.id is not None:
            connection.decline(message)
        elif message.params.get("threadId") != thread:
            continue
        elif message.method == "turn/completed":
            turn = message.params["turn"]
            heard.trouble = turn.get("error")
            return None if turn["status"] == "completed" else f"its turn was {turn['status']}"
        elif message.method == "error":
            assignment.show(f"has no answer from its model: {message.params['error']['message']}")
            deadline = deadline if heard.trouble else clock() + 4 * codex.timeout  # Codex would try for ever
            heard.trouble = message.params["error"]
        elif message.method.startswith(("item/", "thread/tokenUsage/")):
            _note(message, heard, assignment)
            heard.trouble, deadline = None, clock() + codex.silence


def _note(message: Incoming, heard: _Heard, assignment: Assignment) -> None:
    item = message.params.get("item", {})
    match message.method, item.get("type"):
        case "thread/tokenUsage/updated", _:
            heard.usage["tokens"] = message.params["tokenUsage"]["total"]["totalTokens"]
        case "item/completed", "agentMessage":
            heard.text = item["text"]
        case "item/started", "commandExecution":
            heard.usage["toolCalls"] += 1
            assignment.show(f"runs {item['command']}")
        case "item/started", "fileChange":
            heard.usage["toolCalls"] += 1
            assignment.show("edits " + ", ".join(Path(change["path"]).name for change in item["changes"]))


def _strict(schema: Any) -> Any:
    """The model's API wants every property required, so one that is optional may be null instead."""
    if "items" in schema:
        return {**schema, "items": _strict(schema["items"])}
    if "properties" not in schema:
        return schema
    properties = {
        key: _strict(each) if key in schema.get("required", ()) else {"anyOf": [_strict(each), {"type": "null"}]}
        for key, each in schema["properties"].items()
    }
    return {**schema, "properties": properties, "required": [*properties], "additionalProperties": False}


AGENT = Agent(_work, _is_installed, _obstacle, find)
