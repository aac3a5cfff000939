"""An agent that is a command in `project.json`. It is the user's own, and nothing confines it."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from statemachines.kernel.errors import Reason
from statemachines.operations.agents.interface import Agent, Answer, Assignment
from statemachines.workspace.logs import log_tail
from statemachines.workspace.order import LOG
from statemachines.workspace.settings import PROJECT, label

_PROMPT = "prompt.md"


def command_agent(name: str, command: Sequence[str], root: Path) -> Agent:
    # A script in the project is the user's copy, which may be untracked, and which no worker has edited.
    program = shutil.which(root / os.path.expanduser(command[0]) if "/" in command[0] else command[0])

    def work(assignment: Assignment) -> Answer:
        (assignment.folder / _PROMPT).write_text(assignment.prompt, encoding="utf-8")
        with (assignment.folder / _PROMPT).open("rb") as prompt:
            try:
                process = assignment.start([os.path.abspath(program or command[0]), *command[1:]], prompt)
            except OSError as error:
                return Answer(
                    fault=_missing(name, f"{command[0]} cannot run: {error.strerror}"), usage={"toolCalls": 0}
                )
        if (code := process.wait()) == 0:
            return Answer()
        how = f"exited {code}" if code > 0 else f"was ended by signal {-code}"
        said = log_tail(assignment.folder, 1)[-300:]
        return Answer(cut_off=f"{name} {how}" + (f": {said} (see {assignment.folder / LOG})" if said else ""))

    absent = None if program else _missing(name, f"there is no program {command[0]}")
    return Agent(work, lambda: absent is None, lambda: absent, writes_handoff=True)


def _missing(name: str, why: str) -> Reason:
    """A configured agent's command can be run."""
    fix = f"install it, or correct agents.{name}.command in {label(PROJECT)}"
    return Reason("agent-missing", f"the agent {name} cannot start: {why}", fix)
