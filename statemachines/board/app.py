"""The board over HTTP. An open page asks for itself a few times a second, and is told when nothing has changed."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from time import monotonic, time
from typing import TypeVar

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from statemachines.board.access import Doorkeeper
from statemachines.board.pages import Pages, Query
from statemachines.kernel.errors import Failure, InvalidInput, Refused, as_failure

T = TypeVar("T")

REFRESH_SECONDS = 2
"""Gates change with the source as well, so a page is also made anew this often."""
_SLICE_SECONDS, _BUSY_SLICE_SECONDS, _REST_SECONDS = 0.004, 0.05, 0.04
_UNWATCHED_SECONDS = 90


class Board:
    def __init__(self, pages: Pages, token: str) -> None:
        self.opened = threading.Event()
        self._pages = pages
        self._reader = ThreadPoolExecutor(1, "board")
        self._asked_at = monotonic()
        self.app = Starlette(
            routes=[
                Route("/", self._endpoint(pages.summary, HTMLResponse)),
                Route("/list", self._endpoint(pages.group, HTMLResponse)),
                Route("/show", self._endpoint(pages.instance, HTMLResponse)),
                Route("/evidence", self._endpoint(pages.evidence, PlainTextResponse)),
                Mount("/static", StaticFiles(packages=[("statemachines.board", "static")])),
            ],
            middleware=[Middleware(Doorkeeper, token=token)],
            lifespan=self._lifespan,
        )

    def _endpoint(self, page: Callable[[Query], str], kind: type[Response]) -> Callable[[Request], Awaitable[Response]]:
        def respond(request: Request) -> Response:
            try:
                version = f'"{self._pages.version()}-{time() // REFRESH_SECONDS:.0f}"'
                if request.headers.get("if-none-match") == version:
                    return Response(status_code=304)
                return kind(page(request.query_params), headers={"ETag": version})
            except (Failure, OSError) as error:
                return self._failed(as_failure(error))

        async def endpoint(request: Request) -> Response:
            try:
                return await self._read(lambda: respond(request))
            finally:
                self._asked_at = monotonic()
                self.opened.set()

        return endpoint

    def _failed(self, failure: Failure) -> Response:
        if isinstance(failure, Refused):
            status = 404 if "not-found" in failure.codes else 409
        else:
            status = 400 if isinstance(failure, InvalidInput) else 503
        return HTMLResponse(self._pages.failure(failure), status)

    async def _read(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._reader, work)

    async def _patrol(self) -> None:
        """In slices, so that no page waits for it. Unless it is finding things, it takes a tenth of the time."""
        busy = True
        while True:
            if busy or monotonic() - self._asked_at < _UNWATCHED_SECONDS:
                seconds, busy = _BUSY_SLICE_SECONDS if busy else _SLICE_SECONDS, False
                with suppress(Failure, OSError):  # the next page says what is wrong
                    busy = await self._read(partial(self._pages.overview.patrol, seconds))
            await asyncio.sleep(0 if busy else _REST_SECONDS)

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        with closing(self._pages), self._reader:
            async with asyncio.TaskGroup() as group:
                patrol = group.create_task(self._patrol())
                yield
                patrol.cancel()
