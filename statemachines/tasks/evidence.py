"""Files that a gate relies on, and what a service saw of the world just before it decided."""

import re
from collections.abc import Iterable
from typing import Annotated

from attrs import Factory, frozen

from statemachines.kernel.documents import Rule, Text

Sha256 = Annotated[str, Rule(re.compile("[0-9a-f]{64}").fullmatch, "must be 64 hex digits, as `task ref` prints")]


@frozen
class Evidence:
    path: Text
    sha256: Sha256


@frozen
class Facts:
    """Guards do no I/O, so everything that they need from the disk travels in the event."""

    snapshot: str | None
    """Of the source now. None when the checkout is gone."""
    changed_since: dict[str, tuple[str, ...]] = Factory(dict)
    """For each older snapshot that the task names, the files that differ now."""
    changed_inputs: tuple[str, ...] = ()
    policy_change: str | None = None
    altered: tuple[Evidence, ...] = ()
    """Evidence, pinned or cited, that is missing or no longer has its hash."""
    artifacts: dict[str, str] = Factory(dict)
    """The hash of each analysis result and required artifact that exists."""
    merged: tuple[str, ...] = ()
    """Children from other worktrees whose changes are present in this one."""

    def changes(self, since: str | None) -> str:
        return listing(self.changed_since.get(since or "", ())) or "the work"


def listing(names: Iterable[str], most: int = 10) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")
