"""Setting a project up, and changing its policy."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from attrs import evolve, frozen

from statemachines.evidence.policy import COMPATIBILITY, STANDALONE, ModelProfile, Policy
from statemachines.kernel import documents
from statemachines.kernel.errors import InvalidInput, Unavailable
from statemachines.operations.context import Context
from statemachines.operations.first_use import lay_out
from statemachines.workspace.backups import Backups
from statemachines.workspace.settings import EXECUTION, PROJECT, Contents, render

T = TypeVar("T")

_POLICIES: dict[str, Policy] = {policy.name: policy for policy in (STANDALONE, COMPATIBILITY)}
_PROFILES = {profile.name: profile for profile in (ModelProfile(),)}


@frozen
class ProjectView:
    root: str
    settings: str
    journal: str
    journal_created: bool
    created: tuple[str, ...]
    policy: str
    checks: dict[str, tuple[str, ...]]
    """The pinned commands."""


@frozen
class Change:
    key: str
    before: Any
    after: Any


@frozen
class Migration:
    policy: str
    dry_run: bool
    changed: tuple[str, ...]
    """The files."""
    changes: tuple[Change, ...]
    backup: str | None = None
    """The id to roll back with."""


class Setup:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._workspace = context.workspace

    def init(self) -> ProjectView:
        """Make whatever is missing, a lost journal included. That is why it is for operators."""
        workspace = self._workspace
        policy = workspace.policy()
        workspace.settings()  # bad settings are refused before anything is made
        had_journal = self._has_journal()
        created = lay_out(workspace, self._context.open_journal, may_create_journal=True)
        workspace.settings_files.finish()
        return ProjectView(
            root=str(workspace.root),
            settings=str(workspace.settings_files.folder),
            journal=self._context.journal.store.where,
            journal_created=not had_journal,
            created=tuple(map(str, created)),
            policy=policy.name,
            checks={name: check.command for name, check in workspace.settings().checks.items() if check.command},
        )

    def migrate(self, to: str, *, model_profile: str | None = None, dry_run: bool = False) -> Migration:
        """Take on the closing gates of the policy `to`. The rest of a readable policy stays as it is."""
        target = _named(_POLICIES, to, "--to")
        profile = None if model_profile is None else _named(_PROFILES, model_profile, "--model-profile")
        if not dry_run:
            self._context.ensure()
        files = self._workspace.settings_files
        before = files.contents()
        after = dict(before)
        old = self._readable_policy()
        new = evolve(
            old or target,
            name=target.name,
            external_review=target.external_review,
            acceptance_required=target.acceptance_required,
        )
        changes = list(_changes(old, new))
        if changes:
            after[EXECUTION] = render(new)
        if profile and profile != (old_profile := self._workspace.settings().model_profile):
            document = files.parse(PROJECT) if before[PROJECT] else {}
            after[PROJECT] = render({**document, "modelProfile": profile})
            changes.append(Change("modelProfile", *documents.dump([old_profile, profile])))
        migration = Migration(new.name, dry_run, _differing(before, after), tuple(changes))
        if dry_run or not changes:
            return migration
        backup = Backups(files.folder).keep(before, after)
        files.replace(before, after)
        return evolve(migration, backup=backup)

    def rollback(self, id: str, *, dry_run: bool = False) -> Migration:
        """Put back, byte for byte, the settings from before the migration that gave `id`."""
        files = self._workspace.settings_files
        now = files.contents()
        saved = Backups(files.folder).restorable(documents.load(documents.Name, id, "--rollback"), now)
        restored = None
        with suppress(InvalidInput):
            content = saved[EXECUTION]
            restored = COMPATIBILITY if content is None else documents.load(Policy, documents.parse(content, ""), "")
        changes = tuple(_changes(self._readable_policy(), restored))
        if not dry_run:
            files.replace(now, saved)
        return Migration(restored.name if restored else "malformed", dry_run, _differing(now, saved), changes)

    def _readable_policy(self) -> Policy | None:
        with suppress(InvalidInput):
            return self._workspace.policy()
        return None

    def _has_journal(self) -> bool:
        try:
            self._context.open_journal(create=False)
        except Unavailable as error:
            if error.codes == ("journal-missing",):
                return False
            raise
        return True


def _named(known: dict[str, T], name: str, option: str) -> T:
    if name not in known:
        raise InvalidInput.of(f"{option}: must be {' or '.join(known)}, not {name!r}")
    return known[name]


def _changes(old: Policy | None, new: Policy | None) -> Iterator[Change]:
    before, after = documents.dump(old) or {}, documents.dump(new) or {}
    for key in before or after:
        if before.get(key) != after.get(key):
            yield Change(key, before.get(key), after.get(key))


def _differing(before: Contents, after: Contents) -> tuple[str, ...]:
    return tuple(name for name in before if before[name] != after[name])
