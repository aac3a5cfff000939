"""What a tool use comes to, where it must be judged exactly: it only reads, or is a call on statemachines."""

from typing import TYPE_CHECKING

from statemachines.adapter import Caller, deferred
from statemachines_claude.calls import TOOL_PREFIX, Call, call_by, calls_in
from statemachines_claude.events import Event

if TYPE_CHECKING:
    from statemachines_claude import plain
    from statemachines_claude.guard import reading
else:
    globals().update(deferred("statemachines_claude", "plain guard.reading"))


def doubt_about(event: Event) -> str:
    """Empty if all that the tool use does is to read, and to make calls that the other rules judge."""
    if event.tool_name != "Bash":
        return "" if event.tool_name.startswith(TOOL_PREFIX) else "the guard does not know what it does"
    if not (commands := plain.commands(event.argument("command"))):
        return "this line has a redirection, substitution, variable, leading wildcard or the like, which is not judged"
    return next(filter(None, map(_doubt_about_command, commands)), "")


def only_reads(event: Event) -> bool:
    return not doubt_about(event) and all(c.caller is Caller.READER and not c.outputs for c in calls_in(event))


def sole_call(event: Event) -> Call | None:
    """The call on our own program that a Bash line consists of."""
    commands = plain.commands(event.argument("command")) if event.tool_name == "Bash" else []
    return _call(commands[0]) if len(commands) == 1 else None


def _doubt_about_command(words: "list[plain.Word]") -> str:
    if (call := _call(words)) is None:
        return reading.doubt_about(words)
    imports = call.name.partition(" ")[0] in ("diagram", "machine") and any(":" in word for word in call.arguments)
    return "a machine that is named as module:attribute runs that module" if imports else ""


def _call(words: "list[plain.Word]") -> Call | None:
    return None if any(word.is_pattern for word in words) else call_by([word.text for word in words])
