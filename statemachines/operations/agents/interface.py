"""What an agent is asked, what it answers, and what an adapter provides to make one."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from attrs import Factory, frozen

from statemachines.evidence.policy import Route
from statemachines.kernel.errors import Reason
from statemachines.workspace.order import LOG, PID
from statemachines.workspace.sandbox import Enter, Rights

Find: TypeAlias = Callable[[], Enter | Reason]


@frozen(kw_only=True)
class Assignment:
    """One piece of work for an `Agent`: what to do, where, and with which permissions."""

    prompt: str
    checkout: Path
    folder: Path
    """A folder of its own, for its log and its answer. Whoever knows the folder can end the agent's processes."""
    write: tuple[str, ...] = ()
    """The paths that it may change, from the checkout's root. With none it only reads."""
    read: tuple[Path, ...] = ()
    """Folders outside the checkout that the prompt sends it to."""
    schema: Mapping[str, Any] | None = None
    """The JSON Schema of the answer's `data`."""
    rights: Rights = Rights()
    """What the user allows its commands. For a writer, `ask` adds the checkout and a temporary folder."""
    model: str | None = None
    route: Route | None = None
    """The model and effort that the project's profile asks for. It applies if there is no `model`."""
    max_cost_usd: float | None = None
    show: Callable[[str], object] = lambda doing: None
    """Call this with a few words on what the agent is doing now, to show them to the user."""
    environment: Mapping[str, str] = Factory(dict)
    """Filled in by `ask`: the variables to start it with."""
    for_commands: Mapping[str, str] = Factory(dict)
    """Filled in by `ask`: the variables that its commands need in a sandbox."""

    def start(self, command: Sequence[str], stdin: Any, stdout: Any = None) -> "subprocess.Popen[bytes]":
        """Start a program in the checkout. Any output that the caller does not take goes to the log."""
        with (self.folder / LOG).open("ab") as log:
            process = subprocess.Popen(
                command,
                cwd=self.checkout,
                env=self.environment,
                stdin=stdin,
                stdout=stdout or log,
                stderr=log,
                start_new_session=True,
            )
        (self.folder / PID).write_text(str(process.pid))
        return process


@frozen(kw_only=True)
class Answer:
    """What an `Agent` returns when it has finished an assignment."""

    text: str = ""
    """Its last message."""
    data: Any = None
    """Its structured answer, for the assignment's `schema`. It has not been validated."""
    usage: dict[str, Any] = Factory(dict)
    """Any of durationMs, toolCalls, tokens, costUsd and model. What is unknown is left out."""
    cut_off: str | None = None
    """Why it did not run to its end, if it did not."""
    fault: Reason | None = None
    """Why another attempt would fare no better, such as a usage limit."""


class Agent(NamedTuple):
    """An agent that `task run` can use to do or review work, as an adapter provides it."""

    work: Callable[[Assignment], Answer]
    """Carries out one assignment. It runs on a thread, and must return once its processes have been ended."""
    is_installed: Callable[[], bool] = lambda: True
    obstacle: Callable[[], Reason | None] = lambda: None
    """Returns why it cannot start, as when it is missing or signed out. This must cost no model request."""
    sandbox: Find | None = None
    """Finds how to run a command in its sandbox, or why there is none here. None for an agent without a sandbox."""
    writes_handoff: bool = False
    """Whether it reports through the file that its prompt names, and not in its answer."""
    reports_cost: bool = False
