"""Adding commands and MCP tools, and asking about the commands that there are."""

from collections.abc import Sequence

import click

from statemachines.cli.main import root
from statemachines.cli.output import DOCUMENT, Command, Group, format_reasons, say, show, show_unmet, wants_json
from statemachines.kernel.documents import MAX_BYTES
from statemachines.kernel.formats import parse_file
from statemachines.mcp.tool import Tool, Unlisted
from statemachines.operations.declaration import Caller

# fmt: off
__all__ = [
    "DOCUMENT", "Group", "Tool", "Unlisted", "caller_of", "format_reasons", "is_command", "is_group",
    "options_with_values", "read_document", "say", "show", "show_unmet", "wants_json",
]
# fmt: on


def is_command(name: str) -> bool:
    return name in root.list_commands(click.Context(root))


def is_group(name: str) -> bool:
    return isinstance(root.get_command(click.Context(root), name), click.Group)


def caller_of(words: Sequence[str]) -> Caller:
    """Who may run `statemachines WORDS`. What is not a command is nobody's but a person's."""
    found: click.Command | None = root
    for word in words:
        if isinstance(found, click.Group) and not word.startswith("-"):
            found = found.get_command(click.Context(found), word)
    return found.caller_with(words) if isinstance(found, Command) else Caller.PERSON


def options_with_values(group: str, verb: str) -> set[str]:
    """The options of `statemachines GROUP VERB` that take the next word as their value."""
    context = click.Context(root)
    verbs = root.get_command(context, group)
    command = verbs.get_command(context, verb) if isinstance(verbs, click.Group) else None
    params = command.params if command else []
    return {name for param in params if isinstance(param, click.Option) and not param.is_flag for name in param.opts}


def read_document(name: str) -> object:
    """A JSON or TOML file that the user names, or `-` for JSON on standard input."""
    with click.File("rb").convert(name, None, click.get_current_context()) as file:
        return parse_file(file.read(MAX_BYTES + 1), "standard input" if name == "-" else name)
