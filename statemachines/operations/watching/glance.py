"""Opens tasks as `inspect` would find them, for a reader who looks at many, again and again, and records nothing."""

import hashlib
import os
from collections.abc import Callable, Collection, Hashable
from functools import cache, cached_property
from pathlib import Path
from time import monotonic
from typing import Any

from statemachines.cer.status import CycleView
from statemachines.evidence.policy import Policy, Settings
from statemachines.journal.transaction import View
from statemachines.kernel.ledger import Ledger, Rehearsal
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.operations.accounts import Account
from statemachines.operations.tasks import following, jobs
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.facts import Evidence
from statemachines.tasks.model import Task, TaskState
from statemachines.tasks.task.table import TASK
from statemachines.workspace import evidence
from statemachines.workspace.jobs import poll
from statemachines.workspace.root import Workspace
from statemachines.workspace.settings import SettingsFiles

SNAPSHOT_SECONDS = 1.0
_REST = 10
"""A snapshot also stands for this many times as long as it took, so that a huge checkout is not scanned non-stop."""
_LARGE_BYTES = 2**18


class Disk:
    """What is slow to read, kept from one glance to the next."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.snapshots: dict[Hashable, tuple[float, str | None]] = {}
        self._hashes: dict[str, tuple[Hashable, str]] = {}

    def snapshot(self, source: Hashable, take: Callable[[], str | None]) -> str | None:
        started = monotonic()
        until, snapshot = self.snapshots.get(source, (started, None))
        if until <= started:
            snapshot, now = take(), monotonic()
            self.snapshots[source] = now + max(SNAPSHOT_SECONDS, _REST * (now - started)), snapshot
        return snapshot

    def sha256(self, path: str) -> str | None:
        """A large file, such as a check's log, is read again only once it has been touched."""
        if (file := evidence.open_regular(os.fsencode(path))) is None:
            return None
        with file:
            if (stat := os.fstat(file.fileno())).st_size < _LARGE_BYTES:
                return hashlib.sha256(file.read()).hexdigest()
            stamp = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            if path not in self._hashes or self._hashes[path][0] != stamp:
                self._hashes[path] = stamp, hashlib.file_digest(file, "sha256").hexdigest()
            return self._hashes[path][1]


class Glance(Rehearsal):
    """The journal and the disk at one moment. What several tasks have in common is read once."""

    def __init__(self, view: View, disk: Disk, account_of: Callable[[CycleView], Account | None]) -> None:
        super().__init__(view)
        self.view, self.disk, self.account_of = view, disk, account_of
        self.unwritten: dict[str, str] = {}
        """The hashes of the files that recording a job's end would write."""
        self.places: dict[Hashable, dict[str, object]] = {}
        self.is_plain = cache(self._is_plain)
        self._stored = cache(view.find)

    def find(self, machine: Lifecycle[Any, Any, Any], id: str) -> Instance[Any, Any] | None:
        return self.instances.get((machine.name, id)) or self._stored(machine, id)

    def open(self, id: str, *, for_its_standing: bool = False) -> tuple[TaskState, OpenedTask]:
        """`open_task`, with each of its commits only rehearsed. No setting changes a standing while work is out."""
        state, task = self.get(TASK, id)
        opened = _GlancedTask(self, task)
        for job in task.running:
            if result := poll(opened.home / job.folder, clear_up=False):
                self._rehearse(jobs.ending_of(opened, job, result)[1])
                opened = opened.again()
        may_follow = state not in TASK.final and not (for_its_standing and task.in_flight)
        if may_follow and following.follow(self._rehearse, opened):
            opened = opened.again()
        return state, opened

    def _rehearse(self, command: Callable[[Ledger], None]) -> None:
        command(self)

    def _is_plain(self, path: str) -> bool:
        """Whether no link and no `..` leads to it."""
        above, _, name = path.rpartition(os.sep)
        return not path or (name != ".." and not os.path.islink(path) and self.is_plain(above))


class _GlancedTask(OpenedTask):
    _OF_ITS_PLACE = ("checkout", "home", "checkout_ids", "project_id", "place_ids", "at_home", "settings")

    def __init__(self, glance: Glance, task: Task) -> None:
        super().__init__(glance.disk.workspace, task, glance)
        self._glance = glance
        place = task.place.host, task.place.checkout, task.place.home, task.place.origin
        if place not in glance.places:
            self.at_home = _ReadOnce(self.home)
            glance.places[place] = {name: getattr(self, name) for name in self._OF_ITS_PLACE}
        vars(self).update(glance.places[place])

    def again(self) -> "_GlancedTask":
        return _GlancedTask(self._glance, self.reader.get(TASK, self.task.id).data)

    def write(self, file: Evidence, content: bytes) -> None:
        self._glance.unwritten[file.path] = file.sha256

    def snapshot(self, also_named: Collection[str] = ()) -> str | None:
        take = super().snapshot
        return self._glance.disk.snapshot((self.checkout, self.task.not_source), lambda: take(also_named))

    def sha256(self, path: str) -> str | None:
        """Resolving a path costs several times what hashing a small file does, so one that needs none is spared it."""
        if path in self._glance.unwritten:
            return self._glance.unwritten[path]
        file = f"{self.checkout if path in self.artifacts else self.home}{os.sep}{path}"
        if not os.path.isabs(path) and self._glance.is_plain(file) and os.path.isfile(file):
            return self._glance.disk.sha256(file)
        return super().sha256(path)


class _ReadOnce(Workspace):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._policy, self._settings = cache(super().policy), cache(super().settings)

    @cached_property
    def settings_files(self) -> SettingsFiles:
        files = super().settings_files
        vars(files)["read"] = cache(files.read)
        return files

    def policy(self) -> Policy:
        return self._policy()

    def settings(self) -> Settings:
        return self._settings()
