"""What the core knows of agents' clients. It names none: each adapter describes its own, through an entry point."""

import os
from collections.abc import Collection, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from statemachines.kernel.errors import Reason, Refused

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

BRIEF = "STATEMACHINES_BRIEF"
"""A variable for an adapter to set if it gives each worker its prompt. Commands then show only the dispatch's tag."""


WORKER = "STATEMACHINES_WORKER"
"""Set for each agent that we start, whatever program that is."""


class Client(NamedTuple):
    """Describes an agent's program, such as Claude Code, so that commands can tell when they run in its sessions."""

    name: str
    markers: tuple[str, ...]
    """Environment variables, any of which shows that a command runs in one of its agents' sessions."""
    own_variables: tuple[str, ...] = ()
    """The prefixes of the environment variables that it sets for itself, and that no check reads."""
    reports_cost: bool = True
    keeps: str = ""
    """The `module:function` that takes a project and returns the `Kept` files that `prune` must leave alone."""
    accounts: str = ""
    """The `module:function` that takes a project and a cycle's view, and returns an `Account` if it controls it."""


class Kept(NamedTuple):
    snapshots: Collection[str] = ()
    changes: Collection[tuple[str, str]] = ()
    """Pairs of snapshots, of which only the files that differ are needed."""
    results: Collection[str] = ()


@cache
def entry_points(group: str) -> "EntryPoints":
    from importlib import metadata  # which takes a tenth of a short command's time

    return metadata.entry_points(group=group)


def known() -> Iterator[Client]:
    return (point.load() for point in entry_points(group="statemachines.clients"))


def surrounding() -> Client | None:
    """The client in whose agent's session this process runs."""
    candidates = (*known(), Client("a task's run", (WORKER,)))
    return next((client for client in candidates if any(map(os.environ.get, client.markers))), None)


def require_a_person(command: str) -> None:
    """A person runs this command, outside any agent's session."""
    if client := surrounding():
        message = f"{command} is for an operator, and this is an agent's session in {client.name}"
        raise Refused(Reason("operator-only", message, "ask the user to run it in a terminal of their own"))
