"""Where a project lies on disk, and what its settings say."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from statemachines.deferring import deferred
from statemachines.evidence.policy import COMPATIBILITY, STANDALONE, Policy, Settings
from statemachines.kernel import documents
from statemachines.kernel.errors import InvalidInput
from statemachines.workspace import evidence
from statemachines.workspace.paths import FOLDER, inside, real
from statemachines.workspace.repository import repository_around, repository_at
from statemachines.workspace.settings import EXECUTION, PROJECT, SettingsFiles, label

if TYPE_CHECKING:
    from statemachines.workspace import snapshot
else:
    globals().update(deferred(__package__, "snapshot"))

JOURNAL = "journal.db"
GITIGNORE = f"# Only the settings are tracked.\n*\n!/{EXECUTION}\n!/{PROJECT}\n"

# Taken for a path, this would put its password into messages and into the name of a folder in the checkout.
_MISTYPED_URL = re.compile(r"^postgres(ql)?:|:[^/\\].*@|password\s*=", re.IGNORECASE)


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = self.main_root = real(root)
        self.folder = self.root / FOLDER
        self._git_state_dir: Path | None = None
        if repository := repository_around(self.root):
            within = self.root.relative_to(repository.top)
            self.main_root = repository.in_main_worktree(self.root)
            subproject = ("projects", *within.parts, FOLDER) if within.parts else ()
            self._git_state_dir = repository.common_dir.joinpath("statemachines", *subproject)

    @classmethod
    def find(cls, path: str | os.PathLike[str] = ".") -> Self:
        """The nearest project around `path`; or else the one that first use would make, at the repository's top."""
        if not os.path.isdir(path):
            raise InvalidInput.of(f"{path}: is not a folder")
        start = real(path)
        repository = repository_around(start)
        for folder in (start, *start.parents):
            twin = repository.in_main_worktree(folder) if repository else folder
            if os.path.isdir(folder / FOLDER) or os.path.isdir(twin / FOLDER):
                return cls(folder)
            if (boundary := repository_at(folder)) and not boundary.is_submodule:
                break
        return cls(repository.top if repository else start)

    @cached_property
    def state_dir(self) -> Path:
        """Where the journal and the snapshots lie. A journal from before `git init` stays where it is."""
        plain, in_git = self.main_root / FOLDER, self._git_state_dir
        if in_git is None or ((plain / JOURNAL).exists() and not (in_git / JOURNAL).exists()):
            return plain
        return in_git

    @property
    def settings_files(self) -> SettingsFiles:
        """This worktree's own, or the main worktree's if it has none."""
        own = SettingsFiles(self.folder)
        return own if own.exist() else SettingsFiles(self.main_root / FOLDER)

    @property
    def set_up_marker(self) -> Path:
        """Written last by first use. It outlives the settings, so that losing them never relaxes the policy."""
        return self.state_dir / "set-up"

    @property
    def is_new(self) -> bool:
        return not (self.set_up_marker.exists() or self.settings_files.exist())

    @property
    def is_laid_out(self) -> bool:
        return self.set_up_marker.exists() and (self.folder / ".gitignore").exists()

    @property
    def has_journal(self) -> bool:
        """Whether there should be one, so that its absence is an error and not an empty history."""
        return not self.is_new or self.named_store is not None or (self.state_dir / JOURNAL).exists()

    @property
    def named_store(self) -> str | None:
        return os.environ.get("STATEMACHINES_STORE") or self.settings_files.store()

    @property
    def store(self) -> str:
        """The journal's URL or path. A relative path starts at the main worktree, so that all folders agree on it."""
        if (named := self.named_store) is None:
            return str(self.state_dir / JOURNAL)
        if "://" in named:
            return named
        if named == ":memory:" or _MISTYPED_URL.search(named):
            fix = "correct STATEMACHINES_STORE, or store in project.json"
            raise InvalidInput.of("store: must be a file's path or a URL like postgresql://USER@HOST/DATABASE", fix=fix)
        return str(self.main_root / os.path.expanduser(named.replace("\\", "/")))

    @property
    def journal_file(self) -> str | None:
        return store if os.path.isabs(store := self.store) else None

    @cached_property
    def holds_its_journal(self) -> bool:
        """Whether the journal goes along when the project is moved or copied."""
        named = self.named_store
        if named is None or self.journal_file is None or os.path.isabs(os.path.expanduser(named)):
            return named is None
        return inside(self.main_root, Path(self.journal_file)) is not None

    def checkout_ids(self, checkout: Path, host: str) -> tuple[str, str]:
        """A checkout's name in this journal, then the one that it had if the project has moved between stores."""
        # The project's own journal serves one host, whatever that is called today.
        local = f"local:{inside(self.main_root, checkout) or checkout.as_posix()}"
        shared = f"{host}:{checkout.as_posix()}"
        return (local, shared) if self.holds_its_journal else (shared, local)

    def ignore_evidence(self) -> None:
        if not os.path.lexists(self.folder / ".gitignore"):
            evidence.write(self.folder / ".gitignore", GITIGNORE)

    def policy(self) -> Policy:
        was_new = self.is_new  # asked first, in case another process is setting the project up just now
        try:
            return documents.load(Policy, self.settings_files.parse(EXECUTION), label(EXECUTION))
        except FileNotFoundError:
            return STANDALONE if was_new else COMPATIBILITY

    def settings(self) -> Settings:
        try:
            return documents.load(Settings, self.settings_files.parse(PROJECT), label(PROJECT))
        except FileNotFoundError:
            return Settings()

    @cached_property
    def snapshots(self) -> "snapshot.Snapshots":
        return snapshot.Snapshots(self.state_dir, self.journal_file)
