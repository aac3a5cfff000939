"""Tasks' sites for a reader who looks at many, again and again: they share snapshots and the hashes of files."""

import os
from collections.abc import Collection, Hashable
from time import monotonic

from statemachines.kernel.ledger import Reader
from statemachines.services.task_verbs.site import Site
from statemachines.tasks.model import Task
from statemachines.workspace.root import Workspace

SNAPSHOT_SECONDS = 1.0
_REST = 10
"""A snapshot also stands for this many times as long as it took, so that a huge checkout is not scanned non-stop."""
_LARGE_BYTES = 2**18


class Sites:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.snapshots: dict[Hashable, tuple[float, str | None]] = {}
        self.hashes: dict[Hashable, tuple[Hashable, str | None]] = {}

    def of(self, task: Task, reader: Reader) -> Site:
        return _SharedSite(self, task, reader)


class _SharedSite(Site):
    def __init__(self, shared: Sites, task: Task, reader: Reader) -> None:
        super().__init__(shared.workspace, task, reader)
        self._shared = shared

    def snapshot(self, also_named: Collection[str] = ()) -> str | None:
        source, started = (self.checkout, self.task.not_source), monotonic()
        until, snapshot = self._shared.snapshots.get(source, (started, None))
        if until <= started:
            snapshot = super().snapshot(also_named)
            now = monotonic()
            self._shared.snapshots[source] = now + max(SNAPSHOT_SECONDS, _REST * (now - started)), snapshot
        return snapshot

    def sha256(self, path: str) -> str | None:
        """A large file, such as a check's log, is read again only once it has been touched."""
        file = self.locate(path)
        if not os.path.isfile(file) or (stat := file.stat()).st_size < _LARGE_BYTES:
            return super().sha256(path)
        stamp = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        if file not in self._shared.hashes or self._shared.hashes[file][0] != stamp:
            self._shared.hashes[file] = stamp, super().sha256(path)
        return self._shared.hashes[file][1]
