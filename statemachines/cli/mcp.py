"""`statemachines mcp`"""

from importlib.util import find_spec

import click

from statemachines.cli.output import Command
from statemachines.kernel.errors import missing_extra


@click.command(cls=Command)
@click.option(
    "--tools",
    "sets",
    metavar="SET",
    multiple=True,
    default=["tasks"],
    help="The tools to offer the model: tasks (the default), or an adapter's name. Can be repeated.",
)
def mcp(sets: tuple[str, ...]) -> None:
    """Offer the task commands to an agent as MCP tools.

    This is a Model Context Protocol server on standard input and output. The agent's client starts and stops it.
    """
    if not find_spec("mcp"):
        raise missing_extra("mcp")
    from statemachines.mcp.server import serve

    serve(sets)
