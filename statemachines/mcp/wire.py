"""The server's standard input and output, as the SDK's transport takes them.

Calls on unlisted tools are answered here, before the SDK sees them. The client waits for one on every edit, and the
SDK's event loop and validation would cost more than the answer does. Cancellations are noted here too, because the SDK
does not tell one from a client that has left, whose checks are to go on.
"""

import json
import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import anyio

from statemachines.mcp.tool import Unlisted
from statemachines.operations.cancellation import CANCELLED, Cancelled

MAX_CALLS_AT_ONCE = 64


class Outgoing(anyio.AsyncFile[str]):
    def __init__(self) -> None:
        super().__init__(open(os.dup(1), "w", encoding="utf-8", newline="\n"))  # noqa: SIM115
        os.dup2(2, 1)  # so that nothing else in this process, or in a child, can write into the protocol
        self._turn = threading.Lock()

    def send(self, line: str) -> int:
        with self._turn:
            self.wrapped.write(line)
            self.wrapped.flush()
        return len(line)

    async def write(self, line: str) -> int:
        return self.send(line)

    async def flush(self) -> None:
        """Each line is flushed as it is sent."""


class Incoming(anyio.AsyncFile[str]):
    def __init__(self, unlisted: Mapping[str, Unlisted], outgoing: Outgoing) -> None:
        super().__init__(open(os.dup(0), encoding="utf-8", errors="replace"))  # noqa: SIM115
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)  # and so that no child can read from it
        self._unlisted, self._outgoing = unlisted, outgoing
        self._threads = ThreadPoolExecutor(MAX_CALLS_AT_ONCE)
        self._calls: dict[object, threading.Event] = {}

    async def readline(self) -> str:
        others = (line for line in self.wrapped if not self._take(line))
        return await anyio.to_thread.run_sync(next, others, "")

    @contextmanager
    def cancellable(self, id: object) -> Iterator[threading.Event]:
        """What is set if the client cancels this call."""
        try:
            yield self._calls.setdefault(id, threading.Event())
        finally:
            self._calls.pop(id, None)

    def _take(self, line: str) -> bool:
        """Start on the answer, if this is a well-formed call on an unlisted tool."""
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case {"method": "tools/call", "id": int(id) | str(id), "params": {"name": str(name)} as params}:
                    if name in self._unlisted and isinstance(arguments := params.get("arguments") or {}, dict):
                        self._calls[id] = threading.Event()
                        self._threads.submit(self._answer, id, self._unlisted[name], arguments)
                        return True
                case {"method": "notifications/cancelled", "params": {"requestId": int(id) | str(id)}}:
                    if cancelled := self._calls.get(id):
                        cancelled.set()
        return False

    def _answer(self, id: int | str, tool: Unlisted, arguments: Mapping[str, Any]) -> None:
        try:
            with self.cancellable(id) as cancelled:
                CANCELLED.set(cancelled)
                text, failed = tool.answer(arguments), False
        except Cancelled:
            return
        except Exception as error:
            text, failed = repr(error), True
        result = {"content": [{"type": "text", "text": text}], "isError": failed, "resultType": "complete"}
        self._outgoing.send(json.dumps({"jsonrpc": "2.0", "id": id, "result": result}) + "\n")
