"""Who may see the board: this machine's browser, with the token."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_KEY_BYTES = 32
_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def token_for(root: Path, port: int, key_file: Path | None) -> str:
    """The same for as long as `key_file` is kept, so that an open page outlives a restart. It opens no other board."""
    key = secrets.token_bytes(_KEY_BYTES)
    if key_file:
        with suppress(OSError):  # with no home to keep it in, the key lasts for this run
            key = _kept(key_file, key)
    return hmac.new(key, b"%d %s" % (port, os.fsencode(root)), "sha256").hexdigest()[:32]


def _kept(file: Path, new: bytes) -> bytes:
    file.parent.mkdir(parents=True, exist_ok=True)
    with open(file, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as opened:
        opened.seek(0)
        if len(opened.read(_KEY_BYTES)) < _KEY_BYTES:
            opened.write(new)  # appended, so that boards which start at once all read the first
        opened.seek(0)
        return opened.read(_KEY_BYTES)


class Doorkeeper:
    """The token travels in each address. A cookie would also go to every other server on this machine."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        objection = None if scope["type"] == "lifespan" else self._objection(Request(scope))
        await (PlainTextResponse(objection, 403) if objection else self._app)(scope, receive, send_with_headers)

    def _objection(self, request: Request) -> str | None:
        host, colon, port = request.headers.get("host", "").partition(":")
        if host.lower() not in _HOSTS or (colon and not port.isdecimal()):
            return f"The board answers only to {' and '.join(_HOSTS)}.\n"
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), self._token.encode()):
            return "Open the whole address that `statemachines board` printed, with its token.\n"
        return None
