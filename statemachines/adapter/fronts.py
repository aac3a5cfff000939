"""Adding commands and MCP tools, and asking about the commands that there are."""

import inspect
from collections.abc import Sequence
from typing import NamedTuple

import click

from statemachines.cli.deriving import VerbCommand, flag_of
from statemachines.cli.main import root
from statemachines.cli.output import DOCUMENT, Command, Group, format_reasons, say, show, show_unmet, wants_json
from statemachines.kernel.documents import MAX_BYTES
from statemachines.kernel.formats import parse_file
from statemachines.mcp.tool import CHOOSE, Tool, Unlisted
from statemachines.operations.declaration import Caller, Declared, Form

# fmt: off
__all__ = [
    "CHOOSE", "DOCUMENT", "AboutVerb", "Group", "Tool", "Unlisted", "caller_of", "format_reasons", "is_command",
    "is_group", "options_with_values", "read_document", "say", "show", "show_unmet", "verb_of", "wants_json",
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


class AboutVerb(NamedTuple):
    declared: Declared
    summary: str
    file_options: frozenset[str]
    """Those that name a file for it to read."""
    may_run_checks: bool


def verb_of(words: Sequence[str]) -> AboutVerb | None:
    if not isinstance(found := _command(words), VerbCommand):
        return None
    verb, summary = found.verb, (inspect.getdoc(found.verb.call) or "").partition("\n\n")[0]
    files = frozenset(flag_of(p) for p in verb.parameters if p.arg.form in (Form.DOCUMENT, Form.PINNED_DOCUMENT))
    return AboutVerb(verb.declared, " ".join(summary.split()), files, "on_progress" in verb.signature.parameters)


def options_with_values(group: str, verb: str) -> set[str]:
    """The options of `statemachines GROUP VERB` that take the next word as their value."""
    params = command.params if (command := _command([group, verb])) else []
    return {name for param in params if isinstance(param, click.Option) and not param.is_flag for name in param.opts}


def read_document(name: str) -> object:
    """A JSON or TOML file that the user names, or `-` for JSON on standard input."""
    with click.File("rb").convert(name, None, click.get_current_context()) as file:
        return parse_file(file.read(MAX_BYTES + 1), "standard input" if name == "-" else name)


def _command(words: Sequence[str]) -> click.Command | None:
    found: click.Command | None = root
    for word in words:
        if isinstance(found, click.Group) and not word.startswith("-"):
            found = found.get_command(click.Context(found), word)
    return found
