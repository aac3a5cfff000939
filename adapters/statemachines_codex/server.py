"""What the controller asks of `codex app-server`: threads found, made, titled, resumed and proven stopped."""

import asyncio
import re
import shutil
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self

from attrs import frozen

from statemachines import InvalidInput, Reason, Refused, Unavailable, __version__
from statemachines.adapter.workspace import checkout_id
from statemachines_codex import SERVER_NAME, TESTED_VERSION
from statemachines_codex.rpc import EXIT_SECONDS, Connection, Rejected, connect

# Given to the process and not to each thread, because a resumed thread forgets its own overrides.
OVERRIDES = (
    "features.goals=false",  # a thread with a goal starts turns by itself
    "agents.enabled=false",  # a sub-agent would be a second writer
    f"mcp_servers.{SERVER_NAME}.enabled=false",  # no role may use the controller's tools
    f'mcp_servers.{SERVER_NAME}.command="{SERVER_NAME}"',  # even an entry that is off needs a command
)
OLDEST_VERSION = (0, 173)
PAGE_SIZE = 100
SETTLE_SECONDS = 0.05
_INSTALL = f"npm install -g @openai/codex@{TESTED_VERSION}"
_CONFINED = {"approvalPolicy": "never", "sandbox": "read-only"}


@frozen
class Codex:
    """Which Codex to run, and how many seconds to wait for it."""

    program: str = "codex"
    env: Mapping[str, str] | None = None
    """The whole environment of the program; by default, ours."""
    timeout: float = 30
    """For an answer, a receipt, or a model that cannot be reached."""
    silence: float = 900
    """For any sign of life from a thread at work."""

    def __attrs_post_init__(self) -> None:
        for name, seconds in (("timeout", self.timeout), ("silence", self.silence)):
            if not 0.1 <= seconds <= 86_400:  # so written, it refuses NaN too
                raise InvalidInput.of(f"{name} must be from 0.1 to 86400 seconds, not {seconds}")

    def locate(self) -> str:
        """Codex is installed.

        Gives the program's path.
        """
        if found := shutil.which(self.program, path=None if self.env is None else self.env.get("PATH", "")):
            return str(Path(found).absolute())
        fix = f"{_INSTALL}, or name the program with --codex"
        raise Unavailable(Reason("codex-missing", f"there is no program {self.program} to run", fix))


@frozen
class Thread:
    id: str
    title: str
    root: str
    tag: str | None
    """What its creator marked it with. Listings leave it out; `Server.read` has it."""
    active: bool

    @classmethod
    def of(cls, thread: dict[str, Any]) -> Self:
        active = thread["status"]["type"] == "active"
        return cls(thread["id"], thread["name"] or "", thread["cwd"], thread.get("threadSource"), active)


class Server:
    """One `codex app-server`, at work in one root."""

    def __init__(self, connection: Connection, root: Path) -> None:
        self.connection = connection
        self.root = root
        self.home = ""
        self._request = connection.request
        self._owned: set[str] = set()

    async def threads(self) -> list[Thread]:
        """Every thread of the root. One that never had a turn shows only among the loaded ones."""
        found: dict[str, Thread] = {}
        for archived in (False, True):
            wanted: Any = {"cwd": str(self.root), "archived": archived, "modelProviders": [], "limit": PAGE_SIZE}
            found |= {entry["id"]: Thread.of(entry) async for entry in self.connection.pages("thread/list", **wanted)}
        async for id in self.connection.pages("thread/loaded/list", limit=PAGE_SIZE):
            self._owned.add(id)
            if id not in found and Path((thread := await self.read(id)).root) == self.root:
                found[id] = thread
        return list(found.values())

    async def read(self, id: str) -> Thread:
        return Thread.of((await self._request("thread/read", threadId=id))["thread"])

    async def create(self, tag: str, tools: Sequence[object]) -> Thread:
        """Codex has no idempotency key. After an error or no answer, `tag` is the only way to find the thread."""
        started = await self._request(
            "thread/start", cwd=str(self.root), threadSource=tag, dynamicTools=tools, **_CONFINED
        )
        self._owned.add(started["thread"]["id"])
        return Thread.of(started["thread"])

    async def set_title(self, id: str, title: str) -> str:
        """Gives the title as read back."""
        await self._request("thread/name/set", threadId=id, name=title)
        return (await self.read(id)).title

    async def archive(self, id: str) -> None:
        await self._request("thread/archive", threadId=id)
        self._owned.discard(id)

    async def own(self, id: str) -> str | None:
        """Resume a thread on this server, or say why no Codex can. It is refused while another holds the thread.

        Only a thread's owner sees what it is doing; any other server shows a running turn as interrupted.
        """
        began, timeout = time.monotonic(), self.connection.timeout  # a killed controller's server takes a moment to go
        while id not in self._owned:
            try:
                await self._request("thread/resume", threadId=id, excludeTurns=True, **_CONFINED)
                self._owned.add(id)
            except Rejected as error:
                waited = time.monotonic() - began
                if "no rollout found" in str(error):
                    return "Codex no longer has its thread"
                if "active writer" not in str(error) and waited > min(timeout, EXIT_SECONDS):
                    return f"Codex cannot resume its thread: {error}"
                if waited > timeout:
                    raise Refused(_held(id, error)) from None
                if "is archived" in str(error):
                    await self._request("thread/unarchive", threadId=id)
                await asyncio.sleep(SETTLE_SECONDS)
        return None

    async def halt(self, id: str) -> None:
        """A thread that was told to stop is then seen with no active turn or background command.

        This tells it to stop, and looks.
        """
        deadline = time.monotonic() + self.connection.timeout
        while True:
            thread = await self.read(id)
            commands = (await self._request("thread/backgroundTerminals/list", threadId=id))["data"]
            if not thread.active and not commands:
                return
            if time.monotonic() > deadline:
                fix = "repeat the command: the thread's server is being ended, and its commands with it"
                raise Refused(
                    Reason("thread-not-stopped", f"{thread.title or id} is still running", fix, retryable=True)
                )
            if thread.active:
                with suppress(Rejected):  # it ended meanwhile
                    latest = await self._request("thread/turns/list", threadId=id, itemsView="notLoaded", limit=1)
                    for turn in latest["data"]:
                        await self._request("turn/interrupt", threadId=id, turnId=turn["id"])
            await self._request("thread/backgroundTerminals/clean", threadId=id)
            await asyncio.sleep(SETTLE_SECONDS)

    async def require_account(self) -> None:
        """Codex is signed in, if its model needs an account."""
        account = await self._request("account/read")
        if account["requiresOpenaiAuth"] and not account["account"]:
            raise Unavailable(Reason("codex-signed-out", "Codex is not signed in", "codex login"))

    async def greet(self) -> None:
        """Codex is recent enough, and can read its configuration.

        This opens the connection.
        """
        client = {"name": SERVER_NAME, "version": __version__}
        about = await self._request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        version = re.search(r"/(\d+)\.(\d+)\S*", about["userAgent"])
        if version and (int(version[1]), int(version[2])) < OLDEST_VERSION:  # it would ignore what it does not know
            raise Unavailable(Reason("codex-too-old", f"this Codex is version {version[0][1:]}", _INSTALL))
        self.home = checkout_id(about["codexHome"])
        self.connection.notify("initialized")
        try:
            await self._request("config/read")  # Codex would otherwise fall back on its defaults, model included
        except Rejected as error:
            raise Unavailable(Reason("codex-misconfigured", str(error), "correct that file")) from None


def _held(id: str, error: Rejected) -> Reason:
    """No other Codex program has the executor's or a reviewer's thread open."""
    fix = "close that thread in every other Codex, then repeat the command"
    return Reason("thread-held", f"Codex cannot resume {id}: {error}", fix, retryable=True)


@asynccontextmanager
async def serve(codex: Codex, root: Path, overrides: Sequence[str] = ()) -> AsyncIterator[Server]:
    command = [codex.locate(), "app-server", *(word for each in (*OVERRIDES, *overrides) for word in ("-c", each))]
    async with connect(command, root, codex.timeout, codex.env) as connection:
        server = Server(connection, root)
        await server.greet()
        yield server
