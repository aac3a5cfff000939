"""One task's place on disk: where its files are, and the facts that its guards are given."""

import os
import time
from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from statemachines.kernel import codec, documents
from statemachines.kernel.errors import InvalidInput
from statemachines.tasks.dispatch import Dispatch
from statemachines.tasks.evidence import Evidence, Facts
from statemachines.tasks.model import Task
from statemachines.workspace import evidence
from statemachines.workspace.paths import FOLDER, inside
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


class Site:
    def __init__(self, workspace: Workspace, task: Task) -> None:
        self.workspace = workspace
        self.task = task

    @cached_property
    def checkout(self) -> Path:
        return self._where_now(self.task.place.checkout)

    @cached_property
    def home(self) -> Path:
        """Paths in the task's records start here. The evidence of a removed worktree is in the main one."""
        home = self._where_now(self.task.place.home)
        return home if home.is_dir() else self.workspace.main_root

    @property
    def checkout_ids(self) -> tuple[str, str]:
        """Its name in this journal, then the one that it had if the project has moved between stores."""
        # The project's own journal moves with it and serves one host, whatever that is called today.
        local = f"local:{inside(self.workspace.main_root, self.checkout) or self.checkout.as_posix()}"
        shared = f"{self.task.place.host}:{self.checkout.as_posix()}"
        return (shared, local) if self.workspace.named_store else (local, shared)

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
            relative = root == self.home or name in self._artifacts
            adopted.append(Evidence(name if relative else (root / name).as_posix(), file.sha256))
        return tuple(adopted)

    def locate(self, path: str) -> Path:
        return (self.checkout if path in self._artifacts else self.home) / path

    def write(self, file: Evidence, content: bytes) -> None:
        evidence.write(self.home / file.path, content)

    def sha256(self, path: str) -> str | None:
        file = self.locate(path)
        root = next((root for root in (self.home, self.checkout) if file.is_relative_to(root)), file.parent)
        return evidence.sha256_of(root, file)

    def snapshot(self) -> str | None:
        return self.workspace.snapshots.take(self.checkout, self.task.not_source) if self.checkout.is_dir() else None

    def changed(self, before: str | None, after: str | None) -> tuple[str, ...]:
        return self.workspace.snapshots.changed(before, after) if before and after else ()

    def facts(
        self,
        *,
        dispatch: Dispatch | None = None,
        cited: Iterable[Evidence] = (),
        since: Iterable[str | None] = (),
        snapshot: str | None = None,
    ) -> Facts:
        """What is so now. `dispatch`, `cited` and `since` add evidence and snapshots that the task lacks."""
        task, contract = self.task, self.task.contract
        now = snapshot or self.snapshot()
        named = [*since, task.work and task.work.snapshot, dispatch and dispatch.snapshot]
        if contract.intake.mode != "implement":
            named.append(task.baseline)
        relied_on = dict.fromkeys([*task.relied_on(now), *cited, *(dispatch.evidence if dispatch else ())])
        artifacts = {path: self.sha256(path) for path in self._artifacts}
        return Facts(
            now,
            # A message lists the first few; more would only swell the journal.
            {old: self.changed(old, now)[:1000] for old in named if isinstance(old, str) and old != now},
            tuple(pin.path for pin in (contract.intake_file, *contract.sources) if self.sha256(pin.path) != pin.sha256),
            self._policy_change(),
            tuple(file for file in relied_on if self.sha256(file.path) != file.sha256),
            {path: sha256 for path, sha256 in artifacts.items() if sha256},
            tuple(child for child, files in task.to_merge.items() if self.fingerprints(files) == files),
        )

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
    def _artifacts(self) -> tuple[str, ...]:
        return self.task.contract.intake.analysis_artifacts + self.task.contract.intake.required_artifacts

    def _policy_change(self) -> str | None:
        at_home = self.workspace if self.home == self.workspace.root else Workspace(self.home)
        try:
            now = documents.dump(at_home.policy())
        except (InvalidInput, OSError) as error:
            return (
                f"the policy cannot be read: {error.reasons[0].message if isinstance(error, InvalidInput) else error}"
            )
        pinned = documents.dump(self.task.contract.policy)
        differing = [f"{key} was {codec.dumps(was).decode()}" for key, was in pinned.items() if now[key] != was]
        return f"the policy has changed since {self.task.id} began: {', '.join(differing)}" if differing else None

    def _where_now(self, recorded: str) -> Path:
        """A project that holds its own journal takes its tasks along when it is moved or copied."""
        path, origin = Path(recorded), Path(self.task.place.origin)
        if origin != self.workspace.main_root and path.is_relative_to(origin) and not self.workspace.named_store:
            return self.workspace.main_root / path.relative_to(origin)
        return path
