"""An export to a path, which never replaces a file that holds something that the new one lacks."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from statemachines.journal import audit, faults, transfer
from statemachines.journal.files import JOURNAL_SUFFIXES, drafted
from statemachines.journal.store import Store
from statemachines.journal.turns import alone_in
from statemachines.kernel import codec
from statemachines.kernel.errors import InvalidInput


def back_up(store: Store, out: str | os.PathLike[str]) -> transfer.Transfer:
    path = Path(os.path.realpath(out))
    if str(path).removeprefix(store.where) in JOURNAL_SUFFIXES:
        raise _kept(out, "is one of the journal's own files")
    path.parent.mkdir(parents=True, exist_ok=True)
    with alone_in(path.parent, store.timeout):  # or a slow export could replace one that began after it
        if path.exists() and not (path.is_file() and (transfer.is_export(path) or not path.stat().st_size)):
            raise _kept(out, "exists and is not an export")
        with drafted(path, f"{path.name}.{os.getpid()}.part") as draft:
            with draft.open("wb") as file:
                moved = transfer.export(store, file)
            if path.exists() and path.stat().st_size:
                _check_replacement(store, out, path, draft)
    return moved


def _check_replacement(store: Store, out: object, earlier: Path, draft: Path) -> None:
    """A routine backup must not destroy the last good copy just after the journal was damaged, lost or rolled back."""
    with store.connection("read") as connection:
        if problems := audit.verify(connection, ()).problems:
            raise faults.damaged(store.where, f"{problems[0].message}; so {out} is kept as it was")
    present = _events(draft)
    for number, (seq, hash) in enumerate(_events(earlier)):
        if (seq, hash) not in present:  # both are in order, so the search goes on from the last match
            lacking = f"holds events that this journal lacks, from event {seq} on"
            raise _kept(out, lacking if number else f"is an export of another journal: it {lacking}")


def _events(export: Path) -> Iterator[tuple[int, str]]:
    """The seq and hash of each that can be read."""
    with export.open(encoding="utf-8", errors="replace") as lines:
        transfer.check_heading(lines, str(export))
        for text in lines:
            with suppress(ValueError, TypeError, KeyError):
                if (line := codec.loads(text))["table"] == "journal_events":
                    yield line["row"]["seq"], line["row"]["hash"]


def _kept(out: object, problem: str) -> InvalidInput:
    return InvalidInput.of(f"{out}: {problem}", fix="choose another name; that file is as it was")
