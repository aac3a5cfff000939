"""What a tool use comes to, where it must be judged exactly: it only reads, or is a call on statemachines."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from statemachines.adapter import Caller, deferred
from statemachines_claude.calls import TOOL_PREFIX, Call, call_by, calls_in
from statemachines_claude.events import Event

if TYPE_CHECKING:
    from statemachines_claude import plain
    from statemachines_claude.guard import folders, reading
else:
    globals().update(deferred("statemachines_claude", "plain guard.folders guard.reading"))


def doubt_about(event: Event) -> str:
    """Empty if all that the tool use does is to read, and to make calls that the other rules judge."""
    if event.tool_name != "Bash":
        return "" if event.tool_name.startswith(TOOL_PREFIX) else "the guard does not know what it does"
    if not (commands := plain.commands(event.argument("command"))):
        return "this line has a variable, a substitution, a redirection to a file or the like, which is not judged"
    start = here = folders.Folders(frozenset([event.cwd or "."]), Path(os.environ.get("CLAUDE_PROJECT_DIR", "")))
    for words in commands:
        target, words = _moving(words)
        if (moved := here.after(target) if target else here) is None:
            return f"`{target}` could be a folder outside the project's repository; name the files by their paths"
        here = moved
        if words and (doubt := _doubt_about_command(words, here)):
            return doubt
    is_misplaced = here != start and any(call.outputs for call in calls_in(event))
    return "where `--out` leads is not judged after a `cd`" if is_misplaced else ""


def only_reads(event: Event) -> bool:
    return not doubt_about(event) and all(c.caller is Caller.READER and not c.outputs for c in calls_in(event))


def sole_call(event: Event) -> Call | None:
    """The call on our own program that a Bash line consists of."""
    commands = plain.commands(event.argument("command")) if event.tool_name == "Bash" else []
    return _call(commands[0]) if len(commands) == 1 else None


def _moving(words: "list[plain.Word]") -> "tuple[str, list[plain.Word]]":
    """The folder that `cd` or `git -C` goes to, and what is left of the command."""
    match words:
        case [("cd", False), (target, False)] if not target.startswith(("-", "+")):
            return target, []
        case [("git", False) as git, ("-C", False), (target, False), *rest]:
            return target, [git, *rest]
    return "", words


def _doubt_about_command(words: "list[plain.Word]", here: "folders.Folders") -> str:
    if (call := _call(words)) is None:
        if ("", True) in words and here.hold_an_option():
            return "a file's name begins with a dash here, so `*` could expand to an option; write `./*`"
        return reading.doubt_about(words)
    imports = call.name.partition(" ")[0] in ("diagram", "machine") and any(":" in word for word in call.arguments)
    return "a machine that is named as module:attribute runs that module" if imports else ""


def _call(words: "list[plain.Word]") -> Call | None:
    return None if any(word.is_pattern for word in words) else call_by([word.text for word in words])
