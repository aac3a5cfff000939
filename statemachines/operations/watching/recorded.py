"""The files that a task's own machinery wrote and pinned: handoffs, observations, logs, receipts, results and reports.

What an agent merely cited is left out, because that can be any file of the project.
"""

import json
import os
from collections.abc import Iterable, Iterator
from io import BufferedReader
from typing import NamedTuple

from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.ledger import not_found
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.tasks.machines.job import JOB
from statemachines.tasks.runs import CheckRun
from statemachines.workspace import evidence
from statemachines.workspace.paths import real

MAX_BYTES = 2**20


class Excerpt(NamedTuple):
    text: str
    skipped: int
    """How many bytes of the file it lacks."""


def read(opened: OpenedTask, jobs: Iterable[str], path: str) -> Excerpt:
    """The end of a recorded file, if it is still as it was recorded."""
    pinned = {file.sha256 for file in _files(opened, jobs) if file.path == path}
    if not pinned:
        raise not_found(f"evidence of {opened.task.id} at", path)
    if opened.sha256(path) not in pinned or (found := tail(opened, path, MAX_BYTES)) is None:
        raise Refused(_altered(path))
    return found


def head(opened: OpenedTask, pinned: Evidence, most: int) -> Excerpt | None:
    """None unless the file is as it was recorded."""
    if opened.sha256(pinned.path) != pinned.sha256 or (file := _open(opened, pinned.path)) is None:
        return None
    with file:
        content = file.read(most)
        return Excerpt(
            content.decode(json.detect_encoding(content), "replace"), file.seek(0, os.SEEK_END) - len(content)
        )


def tail(opened: OpenedTask, path: str, most: int) -> Excerpt | None:
    if (file := _open(opened, path)) is None:
        return None
    with file:
        skipped = file.seek(max(0, file.seek(0, os.SEEK_END) - most))
        return Excerpt(file.read(most).decode(errors="replace"), skipped)


def results_of(opened: OpenedTask) -> list[Evidence]:
    """What an audit or plan delivered, and how a plan differs from the one that it revises."""
    task = opened.task
    declared = () if task.mode is Mode.IMPLEMENT else task.contract.intake.analysis_artifacts
    delivered = [file for file in (task.work.evidence if task.work else ()) if file.path in declared]
    return [*delivered, *([task.comparison.receipt] if task.comparison else [])]


def _open(opened: OpenedTask, path: str) -> BufferedReader | None:
    """None if the file is gone, or if a link has taken its place or that of a folder above it."""
    file = opened.locate(path)
    return evidence.open_regular(file) if real(file) == file else None


def _files(opened: OpenedTask, jobs: Iterable[str]) -> Iterator[Evidence]:
    task = opened.task
    for attempt in task.attempts:
        yield from opened.reader.get(DISPATCH, attempt.id).data.evidence
    for job in jobs:
        yield from CheckRun(opened.reader.get(JOB, job).data, 0).evidence
    yield from results_of(opened)
    if task.report:
        yield task.report.file


def _altered(path: str) -> Reason:
    """Each file that was recorded as evidence still exists, and has not changed."""
    return Reason("evidence-altered", f"{path} is missing or has changed since it was recorded", "restore it")
