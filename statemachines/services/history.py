"""A project's journal as a whole: its log, its audit, and its backups."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING

from statemachines.journal import faults
from statemachines.journal.journal import Journal
from statemachines.journal.rows import Entry
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.ledger import not_found
from statemachines.services import catalogue
from statemachines.workspace.paths import JOURNAL_SUFFIXES

if TYPE_CHECKING:
    from statemachines.journal.audit import Audit
    from statemachines.journal.transfer import Transfer
    from statemachines.services.project import Project


class History:
    def __init__(self, project: "Project") -> None:
        self._project = project

    def log(self, last: int = 50, machine: str | None = None, id: str | None = None) -> list[Entry]:
        """The `last` events, oldest first. `machine` is a stored name, or anything else that names a machine."""
        journal = self._project.journal
        if machine is not None and machine not in journal.machines():
            machine = catalogue.lifecycle(machine).name
        entries = journal.latest(last, machine, id)
        if id is not None and not entries:
            raise not_found(machine or "instance", id)
        return entries

    def verify(self, machines: Iterable[str] = ()) -> "Audit":
        """Replays the built-in machines, and those that `machines` name."""
        known = [*catalogue.builtin_machines().values(), *map(catalogue.lifecycle, machines)]
        return self._project.journal.verify(known)

    def export(self, out: str | os.PathLike[str]) -> "Transfer":
        """An earlier export of this journal is replaced, once the new one is whole and sound. No other file is."""
        from statemachines.journal.files import drafted
        from statemachines.journal.transfer import is_export, origin

        journal = self._project.open_journal(create=False)
        path = Path(os.path.realpath(out))
        if path.exists() and not (path.is_file() and (is_export(path) or not path.stat().st_size)):
            raise InvalidInput.of(f"{out}: exists and is not an export", fix="choose another name")
        if str(path).removeprefix(journal.store.where) in JOURNAL_SUFFIXES:
            raise InvalidInput.of(f"{out}: is one of the journal's own files", fix="choose another name")
        path.parent.mkdir(parents=True, exist_ok=True)
        with drafted(path, f".{os.getpid()}.part") as draft:
            with draft.open("wb") as file:
                moved = journal.export(file)
            # A routine backup must not destroy the last good copy just after the journal was lost or damaged.
            if path.exists() and (earlier := origin(path)):
                if problems := journal.verify().problems:
                    raise faults.damaged(journal.store.where, f"{problems[0].message}; so {out} is kept as it was")
                if origin(draft) != earlier:
                    raise InvalidInput.of(f"{out}: is an export of another journal", fix="choose another name")
        return moved

    def restore(self, file: IO[bytes]) -> "Transfer":
        """Give a project whose journal is missing or empty the one in an export."""
        moved = Journal.restore(self._project.workspace.store, file)
        self._project.ensure()
        return moved
