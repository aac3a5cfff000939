"""The hook handler, as a command."""

import os
import sys
from contextlib import closing

from statemachines.adapter import fronts
from statemachines_claude import events, layout
from statemachines_claude.handler import Handler


def answer() -> int:
    """Answer the event on standard input, and give the exit code."""
    if os.environ.get(layout.HEADLESS):
        sys.stdin.buffer.read()
        return 0
    with closing(Handler(os.environ.get("CLAUDE_PROJECT_DIR"))) as handler:
        name, said = handler.answer(lambda: events.decode(sys.stdin.buffer.read()))
    # When a session ends, only a failed hook's words reach the user.
    if complaint := said.objection or (said.to_user if name == "SessionEnd" else ""):
        fronts.say(complaint, err=True)
        return 2
    if output := said.as_json(name):
        print(output)
    return 0
