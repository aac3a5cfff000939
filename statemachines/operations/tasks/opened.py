"""One task's place on disk: where its files are, and the facts that its guards are given."""

import os
import time
from collections.abc import Collection, Iterable
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from statemachines.evidence.authorship import Authorship, authorship_of
from statemachines.evidence.checks import TESTS
from statemachines.evidence.custody import Fingerprints, custody_of
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.ledger import Reader
from statemachines.operations.tasks import changes
from statemachines.tasks.facts import Evidence, Facts, SettingsChange
from statemachines.tasks.machines.dispatch import COMPLETED, Dispatch
from statemachines.tasks.model import Task, TaskState
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind
from statemachines.workspace import evidence
from statemachines.workspace.paths import FOLDER, ignores_case, inside
from statemachines.workspace.root import Workspace

if TYPE_CHECKING:
    from statemachines.workspace.trials import Trials

EVIDENCE = f"{FOLDER}/evidence"

# What a shell or an agent's client sets for itself, and no test runner reads.
_INCIDENTAL = ("_", "AI_AGENT", "CLAUDE", "CODEX", "COREPACK_ENABLE", "GIT_EDITOR", "OLDPWD", "PWD", "SHLVL")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def nonce() -> str:
    """Makes an id unlike any from an earlier journal, whose files may still lie around."""
    return os.urandom(2).hex()


def environment_digest() -> str:
    return codec.digest(sorted(ascii(pair) for pair in os.environ.items() if not pair[0].startswith(_INCIDENTAL)))[:16]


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
    def __init__(self, workspace: Workspace, task: Task, reader: Reader) -> None:
        self.workspace = workspace
        self.task = task
        self.reader = reader

    def again(self) -> "OpenedTask":
        """With the task as it stands now."""
        return OpenedTask(self.workspace, self.reader.get(TASK, self.task.id).data, self.reader)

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
        return self.workspace.checkout_ids(self.checkout, self.task.place.host)

    @property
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
    def trials(self) -> "Trials":
        from statemachines.workspace.trials import Trials

        return Trials(self.workspace, self.checkout)

    @cached_property
    def settings(self) -> dict[str, Fingerprints]:
        """The settings that it runs under, then any others that lie in its checkout, by the name of each place."""
        places = [self.at_home, *([Workspace(self.checkout)] if self.checkout != self.home else [])]
        host = self.task.place.host
        return {self.workspace.checkout_ids(at.root, host)[0]: at.settings_files.fingerprints() for at in places}

    def settings_change(self) -> SettingsChange | None:
        for root in dict.fromkeys([self.home, self.checkout]):
            place = self.workspace.checkout_ids(root, self.task.place.host)[0]
            custody = custody_of(self.reader, place)
            if (who := custody.suspect or next(iter(custody.workers), None)) and (
                keys := custody.disputed(self.settings[place])
            ):
                return SettingsChange(tuple(keys), who.id, who.work)
        return None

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
        named = (*self.task.write_paths, *also_named)
        return (
            self.workspace.snapshots.take(self.checkout, self.task.not_source, named)
            if self.checkout.is_dir()
            else None
        )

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
            self.settings_change(),
            now is not None and self._has_changed_nothing(now, artifacts),
            self._idle_checks(now) if now else (),
            environment=environment_digest() if any(run.job.by_worker for run in task.runs) else "",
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

    def _has_changed_nothing(self, now: str, artifacts: dict[str, str | None]) -> bool:
        """A finished child's work and a required artifact count, though neither is in the task's own change."""
        task = self.task
        done = [a for a in task.attempts if a.kind is Kind.IMPLEMENTATION and a.state is COMPLETED]
        if not done or done[-1].consumed or any(a.kind is Kind.IMPLEMENTATION for a in task.in_flight):
            return False
        if TaskState.DONE in task.children.values() or any(map(artifacts.get, task.contract.outputs)):
            return False
        return now == changes.change_now(self, now).start

    def _idle_checks(self, now: str) -> tuple[str, ...]:
        contract = self.task.contract
        named = {*contract.intake.required_checks, *(criterion.check for criterion in contract.measured_criteria)}
        insisted_on = named - {TESTS}  # which `start` names by default
        choosy = [n for n in contract.required_checks if contract.settings_of(n).paths and n not in insisted_on]
        if not choosy or self.task.work_kind is not Kind.IMPLEMENTATION:
            return ()
        files = changes.files_in(self, changes.change_now(self, now))
        return tuple(name for name in choosy if not contract.settings_of(name).is_called_for(files))

    def _policy_change(self) -> str | None:
        try:
            now = documents.dump(self.at_home.policy())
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
        if origin != self.workspace.main_root and path.is_relative_to(origin) and self.workspace.holds_its_journal:
            return self.workspace.main_root / path.relative_to(origin)
        return path
