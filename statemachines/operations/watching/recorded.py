"""The files that a task's own machinery wrote and pinned: handoffs, observations, logs, receipts and reports.

What an agent merely cited is left out, because that can be any file of the project.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.ledger import Reader, not_found
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.workspace import evidence
from statemachines.workspace.paths import inside

MAX_BYTES = 2**20


class Tail(NamedTuple):
    text: str
    skipped: int
    """How many bytes come before it."""


def read(reader: Reader, opened: OpenedTask, path: str) -> Tail:
    """The end of a recorded file, if it is still as it was recorded."""
    pinned = {file.sha256 for file in _files(reader, opened) if file.path == path}
    if not pinned:
        raise not_found(f"evidence of {opened.task.id} at", path)
    if opened.sha256(path) not in pinned or (found := tail(opened, path, MAX_BYTES)) is None:
        raise Refused(_altered(path))
    return found


def tail(opened: OpenedTask, path: str, most: int) -> Tail | None:
    """None if the file is gone, or if a link has taken its place or that of a folder above it."""
    if inside(opened.home, path) != path or (file := evidence.open_inside(opened.home, path)) is None:
        return None
    with file:
        skipped = file.seek(max(0, file.seek(0, os.SEEK_END) - most))
        return Tail(file.read(most).decode(errors="replace"), skipped)


def _files(reader: Reader, opened: OpenedTask) -> Iterator[Evidence]:
    task = opened.task
    for attempt in task.attempts:
        yield from reader.get(DISPATCH, attempt.id).data.evidence
    for run in task.runs:
        yield from run.evidence
    if task.report:
        yield task.report.file


def _altered(path: str) -> Reason:
    """Each file that a gate relies on still has the hash that was pinned."""
    return Reason("evidence-altered", f"{path} is missing or has changed since it was recorded", "restore it")
