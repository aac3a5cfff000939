"""Files that a gate relies on, and what a service saw of the world just before it decided."""

import re
from typing import Annotated

from attrs import Factory, frozen

from statemachines.evidence.wording import listing
from statemachines.kernel.documents import Rule, Text

Sha256 = Annotated[str, Rule(re.compile("[0-9a-f]{64}").fullmatch, "must be 64 hex digits, as `task ref` prints")]


@frozen
class Evidence:
    path: Text
    sha256: Sha256


@frozen
class SettingsChange:
    """Settings that changed while a worker ran."""

    keys: tuple[str, ...]
    dispatch: str
    task: str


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
    settings_change: SettingsChange | None = None
    nothing_changed: bool = False
    """Known only while finished work, or an edit to it, waits to be recorded."""
    idle_checks: tuple[str, ...] = ()
    """Checks that name `paths`, none of which has changed."""
    ignored_paths: tuple[str, ...] = ()
    """Those of the write paths asked for that git ignores."""
    environment: str = ""
    """A digest of the caller's environment variables."""

    def changes(self, since: str | None) -> str:
        return listing(self.changed_since.get(since or "", ())) or "the work"
