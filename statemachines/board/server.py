"""Runs the board on loopback."""

import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import fsencode
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import uvicorn

from statemachines.board.access import token_for
from statemachines.board.app import Board
from statemachines.board.pages import Pages
from statemachines.kernel.errors import Reason, Unavailable
from statemachines.operations.watching.cards import AnyMachine

LOOPBACK = "127.0.0.1"
_USUAL_PORTS = range(20_000, 30_000)


class Served(NamedTuple):
    url: str
    opened: threading.Event
    """Set once someone has looked."""


@contextmanager
def serving(
    root: Path, port: int | None = None, key_file: Path | None = None, machines: Iterable[AnyMachine] = ()
) -> Iterator[Served]:
    """Serve the project at `root` until the block ends.

    Without a `port` it takes the project's usual one, if that is free. `key_file` keeps the token across runs.
    """
    with _listen(root, port) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
        port = listener.getsockname()[1]
        token = token_for(root, port, key_file)
        board = Board(Pages(root, token, machines), token)
        config = uvicorn.Config(
            board.app, log_config=None, log_level="error", lifespan="on", ws="none", timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield Served(f"http://{LOOPBACK}:{port}/?token={token}", board.opened)
        finally:
            server.should_exit = True
            thread.join()


def _listen(root: Path, port: int | None) -> socket.socket:
    """The board's port is free."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((LOOPBACK, _USUAL_PORTS[crc32(fsencode(root)) % len(_USUAL_PORTS)]))
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        message = f"cannot listen on port {port}: {error.strerror}"
        raise Unavailable(Reason("port-unavailable", message, "let it choose: statemachines board")) from None
