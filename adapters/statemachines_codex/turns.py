"""One turn at a time: a message goes to an idle thread, and we listen until the thread has stopped again.

A turn that we did not start, or that a second message joins, is interrupted on sight.
"""

import asyncio
from collections.abc import Callable
from typing import TypeAlias

from attrs import define, frozen

from statemachines import Failure, Reason, Unavailable
from statemachines_codex.rpc import Incoming, Rejected
from statemachines_codex.server import Server
from statemachines_codex.trouble import is_offline, model_fault

READ_ONLY = {"type": "readOnly"}
MAX_PUSHES = 8
"""A turn needs one. A model that goes on being refused, or repeating itself, would spend tokens for ever."""

OnPush: TypeAlias = Callable[[str, object], str]
"""Takes a tool's name and arguments, and gives the reply, or raises a `Failure` for the model to read."""


@frozen
class Turn:
    thread: str
    message_id: str
    text: str
    on_push: OnPush
    profile: str | None = None
    """The permissions with which it may write. Without any it is read-only."""


@define
class TurnEnding:
    delivered: bool = False
    pushed: bool = False
    how: str = "it ended"
    fault: Reason | None = None
    """Why the model gave no answer."""
    said: str = ""
    """The model's last message."""

    def require_model(self) -> None:
        if self.fault and not self.pushed:
            raise Unavailable(self.fault)


class Turns:
    def __init__(self, server: Server, silence: float) -> None:
        self.tokens: dict[str, int] = {}
        """Each thread's total, which Codex carries across restarts."""
        self._server = server
        self._connection = server.connection
        self._silence = silence
        self._inbox: asyncio.Queue[Incoming | None] | None = None
        self._idle: set[str] = set()
        self._connection.listener = self._hear

    async def take(self, turn: Turn, show: Callable[[str], object]) -> TurnEnding:
        """Returns once the thread is proven stopped."""
        if turn.thread not in self._idle:  # a message to an active thread would join that turn, in that turn's sandbox
            await self._server.halt(turn.thread)
        ending = TurnEnding()
        inbox = self._inbox = asyncio.Queue()
        try:
            started = await self._connection.request(
                "turn/start",
                threadId=turn.thread,
                input=[{"type": "text", "text": turn.text}],
                clientUserMessageId=turn.message_id,
                approvalPolicy="never",
                **({"permissions": turn.profile} if turn.profile else {"sandboxPolicy": READ_ONLY}),
            )
            await self._follow(turn, started["turn"]["id"], inbox, ending, show)
        except Rejected as error:
            ending.how = f"Codex refused it: {error}"
        finally:
            self._inbox = None
            self._idle.add(turn.thread)  # by the halt below, unless another turn is heard to start
            while not inbox.empty():
                self._hear(inbox.get_nowait())
        await self._server.halt(turn.thread)
        return ending

    async def _follow(
        self,
        turn: Turn,
        id: str,
        inbox: asyncio.Queue[Incoming | None],
        ending: TurnEnding,
        show: Callable[[str], object],
    ) -> None:
        clock, timeout = asyncio.get_running_loop().time, self._connection.timeout
        deadline = clock() + timeout
        messages: set[str] = set()
        open_calls: set[str] = set()
        pushes, is_compacting, has_worked = 0, False, False
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    message = await inbox.get()
            except TimeoutError:
                ending.how = "it went silent"
                return
            if message is None:
                raise self._connection.lost()
            if (message.params.get("threadId"), _turn_of(message)) != (turn.thread, id):
                self._turn_away(message)
                continue
            item = message.params.get("item", {})
            match message.method, item.get("type"):
                case "turn/completed", _:
                    error = message.params["turn"].get("error")
                    ending.fault = model_fault(error) if error else None
                    ending.how = f"it was {message.params['turn']['status']}"
                    return
                case "error", _:
                    error = message.params["error"]
                    show(f"has no answer from its model: {error['message']}")
                    is_waiting = message.params.get("willRetry") and (has_worked or not is_offline(error))
                    if not ending.fault:  # Codex may go on trying for ever
                        deadline = clock() + (self._silence if is_waiting and not ending.pushed else timeout)
                    ending.fault = model_fault(error)
                    continue
                case "item/started" | "item/completed", "contextCompaction":  # it comes before the message's echo
                    if is_compacting := message.method == "item/started":
                        show("compacts its history")
                case "item/completed", "agentMessage":
                    ending.said = item["text"]
                case "item/started" | "item/completed", "userMessage":
                    messages.add(item["id"])
                    if len(messages) > 1 or item["clientId"] != turn.message_id:
                        ending.how = "a second message joined it"
                        return
                    ending.delivered |= message.method == "item/completed"
                case "item/tool/call", _:
                    ending.pushed |= self._reply(message, turn.on_push)
                    if (pushes := pushes + 1) == MAX_PUSHES:
                        ending.how = f"it was stopped after {pushes} pushes"
                        return
                case "item/started", "dynamicToolCall":
                    open_calls.add(item["id"])
                case "item/completed", "dynamicToolCall":
                    open_calls.discard(item["id"])
                case "item/started", "commandExecution":
                    show(f"runs {_on_one_line(item['command'])}")
                case "item/completed", "fileChange":
                    show("edits " + ", ".join(change["path"] for change in item["changes"]))
                case _ if message.id is not None:
                    self._connection.decline(message)
            ending.fault = None
            has_worked |= item.get("type") in ("commandExecution", "fileChange")
            at_work = is_compacting or (ending.delivered and not ending.pushed and not open_calls)
            deadline = clock() + (self._silence if at_work else timeout)

    def _reply(self, call: Incoming, on_push: OnPush) -> bool:
        try:
            text, taken = on_push(call.params["tool"], call.params.get("arguments")), True
        except Failure as failure:
            text, taken = f"Refused. Nothing was recorded.\n{failure}", False
        self._connection.answer(call, {"success": taken, "contentItems": [{"type": "inputText", "text": text}]})
        return taken

    def _hear(self, message: Incoming | None) -> None:
        if message and message.method == "thread/tokenUsage/updated":
            thread, total = message.params["threadId"], message.params["tokenUsage"]["total"]["totalTokens"]
            self.tokens[thread] = max(total, self.tokens.get(thread, 0))
        if self._inbox is not None:
            self._inbox.put_nowait(message)
        elif message:
            self._turn_away(message)

    def _turn_away(self, message: Incoming) -> None:
        if message.id is not None:
            self._connection.decline(message)
        elif message.method == "turn/started":
            self._idle.discard(thread := message.params["threadId"])
            self._connection.post("turn/interrupt", threadId=thread, turnId=_turn_of(message))
            self._connection.post("thread/backgroundTerminals/clean", threadId=thread)


def _turn_of(message: Incoming) -> object:
    return message.params.get("turnId") or message.params.get("turn", {}).get("id")


def _on_one_line(command: str, width: int = 160) -> str:
    """A command may hold a whole file."""
    line = " ".join(command.split())
    return line if len(line) <= width else f"{line[:width]}..."
