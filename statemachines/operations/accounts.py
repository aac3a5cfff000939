"""What the program that controls a cycle knows beyond it: its plan, and the commands that its own user has."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import NamedTuple, TypeAlias

from statemachines.cer.status import CycleView
from statemachines.evidence.authorship import Change
from statemachines.kernel.errors import Command, Reason
from statemachines.operations import clients
from statemachines.operations.project import Project
from statemachines.workspace.changes import Changes

Rows: TypeAlias = Mapping[str, Sequence[str]]
"""Texts by their label."""


class Made(NamedTuple):
    """A change, with what it takes to read it."""

    changes: Changes
    change: Change
    withheld: tuple[str, ...] = ()


class Step(NamedTuple):
    """One batch of the plan, through all its repairs and reviews."""

    number: int
    objective: str
    state: str
    rows: Rows
    made: Made | None = None


class Account(NamedTuple):
    waiting: tuple[Reason, ...]
    commands: tuple[Command, ...]
    steps: tuple[Step, ...]
    closing: Rows
    """What is known of the source once the batches are done."""


def account_of(project: Project, view: CycleView) -> Account | None:
    """None unless an adapter controls the cycle."""
    given = (resolve_name(client.accounts)(project, view) for client in clients.known() if client.accounts)
    return next(filter(None, given), None)
