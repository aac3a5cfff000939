"""Which content is still needed."""

from collections.abc import Iterable
from contextlib import suppress

import psutil

from statemachines.workspace.source.leases import Leases
from statemachines.workspace.source.manifests import Manifests, RecordGone


def needed(
    manifests: Manifests, leases: Leases, whole: Iterable[str], changes: Iterable[tuple[str, str]]
) -> set[tuple[bytes, bytes]]:
    """Names and marks. The leases are read first: their holders may record a task and end at any moment."""
    files: set[tuple[bytes, bytes]] = set()
    for snapshot in {*leases.held_by_others(psutil.pid_exists), *whole}:
        with suppress(RecordGone):
            files.update(manifests.files(snapshot))
    for before, after in set(changes):
        with suppress(RecordGone):
            files.update(
                (name, mark) for name, old, new in manifests.changes(before, after) for mark in (old, new) if mark
            )
    return files
