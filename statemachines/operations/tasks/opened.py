"""A task with its place on disk: where its checkout, settings and evidence are now."""

import os
import time
from collections.abc import Collection, Iterable
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path

from statemachines.evidence.authorship import Authorship, authorship_of
from statemachines.evidence.custody import Fingerprints, custody_of
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.ledger import Reader
from statemachines.operations.tasks.lookout import Lookout
from statemachines.tasks.facts import Evidence, SettingsChange
from statemachines.tasks.model import Task
from statemachines.tasks.task.table import TASK
from statemachines.workspace import evidence
from statemachines.workspace.paths import FOLDER, ignores_case, inside, paths_from
from statemachines.workspace.root import Workspace

EVIDENCE = f"{FOLDER}/evidence"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def nonce() -> str:
    """Makes an id unlike any from an earlier journal, whose files may still lie around."""
    return os.urandom(2).hex()


def task_folder(id: str) -> str:
    return f"{EVIDENCE}/tasks/{id}"


def reference(root: Path, path: str | os.PathLike[str]) -> Evidence:
    name = inside(root, os.fspath(path))
    if name is None or (sha256 := evidence.sha256_of(root, name)) is None:
        raise InvalidInput.of(f"{path}: is not a file inside {root}")
    return Evidence(name, sha256)


def named_by_content(stem: str, suffix: str, content: bytes | str | dict[str, object]) -> tuple[Evidence, bytes]:
    """Evidence to be written. Its name follows its content, so that racing writers never overwrite one another."""
    if isinstance(content, dict):
        content = codec.pretty(documents.dump(content)) + "\n"
    raw = content.encode() if isinstance(content, str) else content
    digest = sha256(raw).hexdigest()
    return Evidence(f"{stem}-{digest[:8]}{suffix}", digest), raw


class OpenedTask:
    def __init__(self, workspace: Workspace, task: Task, reader: Reader, lookout: Lookout | None = None) -> None:
        self.workspace = workspace
        self.task = task
        self.reader = reader
        self._lookout = lookout

    def again(self) -> "OpenedTask":
        """With the task as it stands now."""
        return OpenedTask(self.workspace, self.reader.get(TASK, self.task.id).data, self.reader, self._lookout)

    @cached_property
    def checkout(self) -> Path:
        return self._where_now(self.task.place.checkout)

    @cached_property
    def home(self) -> Path:
        """Paths in the task's records start here. The evidence of a removed worktree is in the main one."""
        home = self._where_now(self.task.place.home)
        return home if home.is_dir() else self.workspace.main_root

    @cached_property
    def checkout_ids(self) -> tuple[str, str]:
        """Its name in this journal, then the one that it had if the project has moved between stores."""
        return self.workspace.checkout_ids(self.checkout, self.task.place.host)

    @cached_property
    def project_id(self) -> str:
        return self.workspace.checkout_ids(self.workspace.main_root, self.task.place.host)[0]

    @cached_property
    def at_home(self) -> Workspace:
        """The project whose settings the task runs under."""
        return self.workspace if self.home == self.workspace.root else Workspace(self.home)

    @cached_property
    def ignores_case(self) -> bool:
        return self.checkout.is_dir() and ignores_case(self.checkout)

    @property
    def authorship(self) -> Authorship:
        return authorship_of(self.reader, self.checkout_ids[0])

    @cached_property
    def settings(self) -> dict[str, Fingerprints]:
        """The settings that it runs under, then any others that lie in its checkout, by the name of each place."""
        places = [self.at_home, *([Workspace(self.checkout)] if self.checkout != self.home else [])]
        host = self.task.place.host
        return {self.workspace.checkout_ids(at.root, host)[0]: at.settings_files.fingerprints() for at in places}

    @cached_property
    def place_ids(self) -> tuple[str, ...]:
        """The names of its home and, if that is elsewhere, of its checkout."""
        roots = dict.fromkeys([self.home, self.checkout])
        return tuple(self.workspace.checkout_ids(root, self.task.place.host)[0] for root in roots)

    def settings_change(self) -> SettingsChange | None:
        for place in self.place_ids:
            custody = custody_of(self.reader, place)
            if (who := custody.suspect or next(iter(custody.workers), None)) and (
                keys := custody.disputed(self.settings[place])
            ):
                return SettingsChange(tuple(keys), who.id, who.work)
        return None

    def as_typed_in(self, cwd: Path | None, paths: Collection[str | Path]) -> tuple[str, ...]:
        """Paths begin at `cwd` if that lies in the task's checkout, and otherwise at the checkout's root."""
        return paths_from(cwd if paths and cwd and Workspace.find(cwd).root == self.checkout else None, paths)

    def shown(self, path: str) -> str:
        """A recorded path as the caller sees it: from their project's root, or in full."""
        return path if self.home == self.workspace.root else self.locate(path).as_posix()

    def adopt(self, cited: Iterable[Evidence]) -> tuple[Evidence, ...]:
        """The caller's references, as the task will record them."""
        adopted = []
        for file in cited:
            roots = (self.workspace.root, self.home, self.checkout)
            found = ((root, inside(root, self.workspace.root / file.path.replace("\\", "/"))) for root in roots)
            root, name = next((pair for pair in found if pair[1]), (None, None))
            if root is None or name is None:
                raise InvalidInput.of(f"{file.path}: is outside the project", fix=f"keep evidence under {EVIDENCE}")
            relative = root == self.home or name in self.artifacts
            adopted.append(Evidence(name if relative else (root / name).as_posix(), file.sha256))
        return tuple(adopted)

    def locate(self, path: str) -> Path:
        return (self.checkout if path in self.artifacts else self.home) / path

    def write(self, file: Evidence, content: bytes) -> None:
        self.keep_untracked()
        evidence.write(self.home / file.path, content)

    def keep_untracked(self) -> None:
        """`git clean -x` takes the file that keeps evidence out of commits."""
        self.at_home.ignore_evidence()

    def sha256(self, path: str) -> str | None:
        file = self.locate(path)
        root = next((root for root in (self.home, self.checkout) if file.is_relative_to(root)), file.parent)
        return evidence.sha256_of(root, file)

    def snapshot(self, also_named: Collection[str] = ()) -> str | None:
        if not self.checkout.is_dir():
            return None
        named = (*self.task.write_paths, *also_named)
        take = partial(self.workspace.snapshots.take, self.checkout, self.task.not_source, named)
        return self._lookout.snapshot(self.task, named, take) if self._lookout else take()

    def changed(self, before: str | None, after: str | None) -> tuple[str, ...]:
        return self.workspace.snapshots.changed(before, after) if before and after else ()

    def fingerprints(self, paths: Iterable[str]) -> dict[str, str | None]:
        """What a snapshot counts of each file: a link's target, or content and executable bit. None if it is absent."""
        found: dict[str, str | None] = {}
        for path in paths:
            if os.path.islink(file := self.checkout / path):
                found[path] = f"link {os.readlink(file)!a}"
            else:
                content = evidence.sha256_of(self.checkout, path)
                found[path] = content and f"{'program' if file.stat().st_mode & 0o100 else 'file'} {content}"
        return found

    @property
    def artifacts(self) -> tuple[str, ...]:
        return self.task.contract.intake.analysis_artifacts + self.task.contract.intake.required_artifacts

    def _where_now(self, recorded: str) -> Path:
        """A project that holds its own journal takes its tasks along when it is moved or copied."""
        path, origin = Path(recorded), Path(self.task.place.origin)
        if origin != self.workspace.main_root and path.is_relative_to(origin) and self.workspace.holds_its_journal:
            return self.workspace.main_root / path.relative_to(origin)
        return path
