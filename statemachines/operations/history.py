"""A project's journal as a whole: its log, its audit, and its backups."""

import os
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

from statemachines.journal.audit import Audit
from statemachines.journal.journal import Journal
from statemachines.journal.rows import Entry
from statemachines.journal.transfer import Transfer
from statemachines.kernel.ledger import not_found
from statemachines.operations import catalogue
from statemachines.operations.project import Project

if TYPE_CHECKING:
    from statemachines.journal.pending import Pending


class History:
    def __init__(self, project: Project) -> None:
        self._project = project

    def log(self, last: int = 50, machine: str | None = None, id: str | None = None) -> list[Entry]:
        """The `last` events, oldest first. `machine` is a stored name, or anything else that names a machine."""
        machine = None if machine is None else self._name(machine)
        entries = self._project.journal.latest(last, machine, id)
        if id is not None and not entries:
            raise not_found(machine or "instance", id)
        return entries

    def pending(self, machine: str | None, id: str | None, stuck: bool, limit: int) -> "list[Pending]":
        name = None if machine is None else self._name(machine)
        return self._project.journal.pending(name, id, stuck=stuck, limit=limit)

    def retry(self, machine: str, id: str) -> "list[Pending]":
        return self._project.journal.retry(self._name(machine), id)

    def verify(self, machines: Iterable[str] = ()) -> Audit:
        """Replays the built-in machines, and those that `machines` name."""
        known = [*catalogue.builtin_machines().values(), *map(catalogue.lifecycle, machines)]
        return self._project.journal.verify(known)

    def export(self, out: str | os.PathLike[str]) -> Transfer:
        """An earlier export is replaced once the new one is whole, sound and holds all of it. No other file is."""
        return self._project.context.open_journal(create=False).export(out)

    def restore(self, file: IO[bytes]) -> Transfer:
        """Give a project whose journal is missing or empty the one in an export."""
        moved = Journal.restore(self._project.workspace.store, file)
        self._project.ensure()
        return moved

    def _name(self, machine: str) -> str:
        return machine if machine in self._project.journal.machines() else catalogue.lifecycle(machine).name
