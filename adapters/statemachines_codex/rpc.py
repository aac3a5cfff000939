"""JSON-RPC with a child process, one object a line, as `codex app-server` speaks it."""

import asyncio
import itertools
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from statemachines.adapter import documents

MAX_LINE = 256 * 2**20  # a page of history holds whole command outputs
MAX_PAGES = 1000
EXIT_SECONDS = 5


class Incoming(NamedTuple):
    """A notification from the server, or a request if it has an `id`."""

    method: str
    params: dict[str, Any]
    id: int | str | None = None


class Rejected(Exception):
    """The server answered with an error. All its errors share one code, so only the text tells them apart."""


class ServerLost(Exception):
    """The server exited or did not answer, so what it did with the last request is unknown."""


class Connection:
    """Each message from the server goes to `listener`, which must not block. It gets None once the server is gone."""

    def __init__(self, process: asyncio.subprocess.Process, timeout: float) -> None:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        self.timeout = timeout
        self.listener: Callable[[Incoming | None], None] = lambda message: None
        self.process = process
        self._stdin = process.stdin
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[Any]] = {}
        self._last_words: deque[str] = deque(maxlen=4)
        self._complaints = asyncio.create_task(self._read_complaints(process.stderr))
        self._reader = asyncio.create_task(self._read(process.stdout))

    async def request(self, method: str, **params: Any) -> Any:
        if self._reader.done():
            raise self.lost()
        id = next(self._ids)
        answer = self._pending[id] = asyncio.get_running_loop().create_future()
        self._write({"id": id, "method": method, "params": params})
        try:
            async with asyncio.timeout(self.timeout):
                return await answer
        except TimeoutError:
            raise ServerLost(f"it did not answer {method} within {self.timeout:g} s") from None
        finally:
            del self._pending[id]

    async def pages(self, method: str, **params: Any) -> AsyncIterator[Any]:
        """Every entry of a listing. One that cannot be followed to its end raises, since it would prove no absence."""
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self.request(method, cursor=cursor, **params)
            for entry in page["data"]:
                yield entry
            if not (cursor := page.get("nextCursor")):
                return
        raise Rejected(f"{method} did not end within {MAX_PAGES} pages")

    def post(self, method: str, **params: Any) -> None:
        """Make a request whose answer does not matter."""
        self._write({"id": next(self._ids), "method": method, "params": params})

    def notify(self, method: str) -> None:
        self._write({"method": method})

    def answer(self, request: Incoming, result: object) -> None:
        self._write({"id": request.id, "result": result})

    def decline(self, request: Incoming) -> None:
        self._write({"id": request.id, "error": {"code": -32601, "message": f"{request.method} is never granted"}})

    def lost(self) -> ServerLost:
        return ServerLost("it exited" + "".join(f"\n{line}" for line in self._last_words))

    async def close(self) -> None:
        """End the server, and with it every command that it started. Nothing sent earlier can arrive after this."""
        self._stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), EXIT_SECONDS)
        if self.process.returncode is None:
            with suppress(psutil.Error):  # npm's `codex` can be a launcher, with the server as its child
                launcher = psutil.Process(self.process.pid)
                for process in [launcher, *launcher.children(recursive=True)]:
                    with suppress(psutil.Error):
                        process.kill()
            await self.process.wait()
        self._reader.cancel()
        self._complaints.cancel()

    def _write(self, message: object) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(documents.dumps(message) + b"\n")

    async def _read(self, stdout: asyncio.StreamReader) -> None:
        try:
            async for line in stdout:
                self._route(line)
            await asyncio.wait([self._complaints], timeout=1)
        finally:
            for answer in self._pending.values():
                if not answer.done():
                    answer.set_exception(self.lost())
            self.listener(None)

    def _route(self, line: bytes) -> None:
        try:
            message = documents.loads(line)
        except ValueError:
            message = None
        if not isinstance(message, dict):
            self._remember(line)
        elif "method" in message:
            self.listener(Incoming(message["method"], message.get("params") or {}, message.get("id")))
        elif (answer := self._pending.get(message.get("id", 0))) and not answer.done():  # else late or repeated
            if "error" in message:
                answer.set_exception(Rejected(message["error"]["message"]))
            else:
                answer.set_result(message["result"])

    async def _read_complaints(self, stderr: asyncio.StreamReader) -> None:
        async for line in stderr:
            self._remember(line)

    def _remember(self, line: bytes) -> None:
        if text := line.decode(errors="replace").strip():
            self._last_words.append(text[:300])


@asynccontextmanager
async def connect(
    command: Sequence[str], cwd: Path, timeout: float, env: Mapping[str, str] | None = None
) -> AsyncIterator[Connection]:
    """Start a server. Ctrl-C in our terminal does not reach it, so that we can still ask it to stop its threads."""
    pipe = asyncio.subprocess.PIPE
    apart: dict[str, Any] = {"creationflags": 0x200} if os.name == "nt" else {"start_new_session": True}
    process = await asyncio.create_subprocess_exec(
        *command, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, limit=MAX_LINE, **apart
    )
    connection = Connection(process, timeout)
    try:
        yield connection
    finally:
        await connection.close()
