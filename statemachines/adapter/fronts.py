"""Adding commands and MCP tools, and asking about the commands that there are."""

from collections.abc import Sequence

import click

from statemachines.cli.deriving import VerbCommand, flag_of
from statemachines.cli.main import root
from statemachines.cli.output import DOCUMENT, Command, Group, format_reasons, say, show, show_unmet, wants_json
from statemachines.mcp.tool import Tool, Unlisted
from statemachines.operations.declaration import Caller, Form, Verb

# fmt: off
__all__ = [
    "DOCUMENT", "Group", "Tool", "Unlisted", "Verb", "caller_of", "format_reasons", "is_command", "is_group",
    "options_with_files", "options_with_values", "say", "show", "show_unmet", "verb_of", "wants_json",
]
# fmt: on


def is_command(name: str) -> bool:
    return name in root.list_commands(click.Context(root))


def is_group(name: str) -> bool:
    return isinstance(root.get_command(click.Context(root), name), click.Group)


def caller_of(words: Sequence[str]) -> Caller:
    """Who may run `statemachines WORDS`. What is not a command is nobody's but a person's."""
    found = _command(words)
    return found.caller_with(words) if isinstance(found, Command) else Caller.PERSON


def verb_of(words: Sequence[str]) -> Verb[..., object] | None:
    found = _command(words)
    return found.verb if isinstance(found, VerbCommand) else None


def options_with_files(verb: Verb[..., object]) -> set[str]:
    return {flag_of(each) for each in verb.parameters if each.arg.form in (Form.DOCUMENT, Form.PINNED_DOCUMENT)}


def options_with_values(group: str, verb: str) -> set[str]:
    """The options of `statemachines GROUP VERB` that take the next word as their value."""
    params = command.params if (command := _command([group, verb])) else []
    return {name for param in params if isinstance(param, click.Option) and not param.is_flag for name in param.opts}


def _command(words: Sequence[str]) -> click.Command | None:
    found: click.Command | None = root
    for word in words:
        if isinstance(found, click.Group) and not word.startswith("-"):
            found = found.get_command(click.Context(found), word)
    return found
