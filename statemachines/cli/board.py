"""`statemachines board`."""

import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from statemachines.cli.output import Command, show
from statemachines.kernel.errors import missing_extra
from statemachines.operations import catalogue
from statemachines.operations.project import Project

if TYPE_CHECKING:
    from statemachines.board.server import Served


@click.command(cls=Command)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The port to listen on. Default: the same each time for this project."
)
@click.option(
    "--machine", "machines", multiple=True, metavar="MACHINE", help="A machine of your own, to draw its whole diagram."
)
def board(port: int | None, machines: tuple[str, ...]) -> None:
    """Serve a live web page of every task and cycle, until Ctrl-C.

    The page is read-only, and can be reached only from this computer.
    """
    with Project.open() as project:
        project.journal.head()  # a missing or damaged journal is reported here, as by any command
    key_file = Path(click.get_app_dir("statemachines"), "board.key")
    with serve_until_stopped(project.workspace.root, port, key_file, machines) as served:
        show({"url": served.url}, f"{served.url}\nThe board is at that address until you press Ctrl-C.")


@contextmanager
def serve_until_stopped(
    root: Path, port: int | None = None, key_file: Path | None = None, machines: Iterable[str] = ()
) -> "Iterator[Served]":
    """Serves during the block and after it, until the process is interrupted or told to end."""
    if not all(map(find_spec, ("jinja2", "pygraphviz", "starlette", "uvicorn"))):
        raise missing_extra("board")
    from statemachines.board.server import serving

    own = [catalogue.lifecycle(machine) for machine in machines]
    with suppress(KeyboardInterrupt), serving(root, port, key_file, own) as served:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield served
        while True:
            time.sleep(3600)
