"""Puts a person's decision to that person, in the client's own permission prompt.

An operator's command refuses to run in an agent's shell, which it knows by a variable. We have the client ask, and
hand it the command without that variable, to run if the answer is yes. So an approval is nothing but that one call:
there is no token or record that an agent could forge or use again, and with the hook off the command still refuses.
"""

import shlex
from typing import TYPE_CHECKING

from statemachines import Project
from statemachines.adapter import deferred, tasks
from statemachines_claude import CLIENT, layout
from statemachines_claude.calls import PROGRAM, Call, own_program
from statemachines_claude.events import Answer
from statemachines_claude.guard.lines import sole_call
from statemachines_claude.guard.uses import Use

if TYPE_CHECKING:
    from statemachines_claude.guard import folders
else:
    globals().update(deferred(__package__, "folders"))

REASONS_SHOWN, CHARACTERS_SHOWN = 3, 300


def decision_in(use: Use) -> Call | None:
    """Only the main session asks, and only with a line that holds nothing else."""
    if use.event.agent_id or len(use.calls) != 1 or not use.calls[0].is_a_decision:
        return None
    call = sole_call(use.event)
    return call if call and call.is_a_decision else None


def question_about(project: Project, call: Call) -> Answer:
    """The agent's own description and options are dropped, so that what is asked is all that runs."""
    assert call.verb
    meaning = call.verb.summary
    ids = [id for id in call.values("--id")[-1:] if tasks.find_task(project, id)]
    waiting = [reason.message for id in ids for reason in project.tasks.inspect(id).waiting][:REASONS_SHOWN]
    lines = [
        f"This is your decision, not the agent's. {meaning}",
        *(f"The task waits because {_one_line(message)}" for message in waiting),
        f"Nothing runs unless you say yes. Yes runs this, once: {shlex.join([PROGRAM, *call.arguments])}",
    ]
    command = shlex.join([*(f"{marker}=" for marker in CLIENT.markers), *own_program(), *call.arguments])
    instead = {"command": command, "description": meaning, "timeout": 1000 * layout.LONGEST_WAIT_SECONDS}
    return Answer(question="\n".join(lines), instead=instead)


def question_about_checkout(project: Project, use: Use) -> str:
    """An allow rule lets a task start unasked, since that runs only the project's code. Elsewhere it would not."""
    root = project.workspace.root
    for checkout in (path for call in use.calls if call.creates for path in call.values("--checkout")):
        if folders.Folders(frozenset([use.event.cwd, str(root)]), root).after(checkout) is None:
            return f"This task's checks would run the code in {_one_line(checkout)}, which is no part of this project."
    return ""


def _one_line(text: str) -> str:
    """A test's name is the worker's to choose, and must not pass for a line of ours."""
    return "".join(each if each.isprintable() else " " for each in text[:CHARACTERS_SHOWN])
