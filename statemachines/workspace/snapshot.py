"""A snapshot is one hash of the paths, contents and executable bits of a checkout's source, whose content is kept."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from statemachines.deferring import deferred
from statemachines.evidence.results import Edit
from statemachines.journal.files import JOURNAL_SUFFIXES
from statemachines.kernel.errors import Reason, Unavailable
from statemachines.workspace.paths import checkout_id, inside, real
from statemachines.workspace.repository import repository_around
from statemachines.workspace.source import git
from statemachines.workspace.source.keeping import is_credential, keep, keep_scanned
from statemachines.workspace.source.leases import Leases
from statemachines.workspace.source.listing import tracked_names
from statemachines.workspace.source.manifests import Change, Manifests, RecordGone
from statemachines.workspace.source.marks import Files
from statemachines.workspace.source.names import names_of, path_of, source_among
from statemachines.workspace.source.scan import scan
from statemachines.workspace.source.store import Gap, Store, StoreFailed

if TYPE_CHECKING:
    from statemachines.workspace.source import (
        arrivals,
        commits,
        grafts,
        ignored,
        inventory,
        patches,
        pruning,
        restoring,
        rules,
        spares,
    )
    from statemachines.workspace.source.patches import FilePatch
else:
    _RARER_JOBS = "arrivals commits grafts ignored inventory patches pruning restoring rules spares"
    globals().update(deferred(f"{__package__}.source", _RARER_JOBS))

ANYTHING = (".",)
"""What differs between two snapshots when the record of either is gone: the whole checkout may."""

_ATTEMPTS = 3  # to find the source holding still for long enough to keep it


class Snapshots:
    """Paths are from the checkout's root. Bytes in them that are not UTF-8 are written as escapes."""

    def __init__(self, state_dir: Path, journal_file: str | None = None) -> None:
        """A journal that lies in a checkout is not source, or every command would change the snapshot."""
        self._journal_file = journal_file
        self._caches = state_dir / "cache"
        self._manifests = Manifests(state_dir / "snapshots")
        self._store = Store(state_dir / "content")
        self._leases = Leases(state_dir / "cache" / "leases")

    def take(self, checkout: Path, exclude: Iterable[str] = (), named: Iterable[str] = ()) -> str:
        """The hash of the source now, less `exclude`. An untracked credential's content is kept only if `named`."""
        checkout = _existing(checkout)
        cache, excluded, allowed = self._cache(checkout), self._excluded(checkout, exclude), names_of(named)
        for _ in range(_ATTEMPTS):
            files = scan(checkout, excluded, cache)
            # The lease comes first: a `prune` either sees it, or has ended before we look for what the store lacks.
            snapshot = self._leases.grant(self._manifests.add(files.names, files.marks))
            held_still = keep_scanned(self._store, os.fsencode(checkout) + b"/", files, allowed)
            files.save(cache)
            if held_still:
                break
        return snapshot

    def changed(self, before: str, after: str) -> tuple[str, ...]:
        """The paths that differ between two snapshots of any checkouts."""
        try:
            return tuple(path_of(change.name) for change in self._manifests.changes(before, after))
        except RecordGone:
            return ANYTHING

    def edits(self, before: str, after: str, paths: Iterable[str]) -> Iterator[Edit]:
        """Both sides of those of `paths` that changed. Content that is not kept reads as its hash."""

        def side(name: bytes, mark: bytes) -> bytes:
            content = self._store.read(name, mark)
            return b"\0sha256:" + mark[1:].hex().encode() if isinstance(content, Gap) else content

        try:
            for name, old, new in self._changes(before, after, paths):
                yield Edit(path_of(name), old and side(name, old), new and side(name, new))
        except RecordGone:
            yield from (Edit(path, b"\0" + before.encode(), b"\0" + after.encode()) for path in paths)

    def patches(
        self,
        before: str,
        after: str,
        paths: Iterable[str] | None = None,
        *,
        checkout: Path | None = None,
        commit: str | None = None,
    ) -> Iterator["FilePatch"]:
        """A patch for each changed file. Content that was never kept is looked for in `commit` of `checkout`."""

        def read(name: bytes, mark: bytes) -> bytes | Gap:
            content = self._store.read(name, mark)
            if content is Gap.GONE and checkout and commit and git.is_installed():
                found = commits.committed_content(checkout, commit, name, mark)
                return content if found is None else found
            return content

        try:
            return patches.patches(self._changes(before, after, paths), read)
        except RecordGone:
            text = "Any file may have changed: the list of a snapshot's files is gone\n"
            return iter([patches.FilePatch(".", text)])

    def graft(self, base: str, other: str, paths: Iterable[str]) -> str:
        """The snapshot that is `base` with the files `paths` as `other` has them, or lacks them."""
        if base == other or not (names := names_of(paths)):
            return base
        files, donor = self.files(base), self.files(other)
        grafted = grafts.overlay(files, names, {name: donor[name] for name in names & donor.keys()})
        return self._leases.grant(self._manifests.add_files(grafted))

    def as_committed(
        self,
        snapshot: str,
        checkout: Path,
        commit: str | None,
        paths: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
    ) -> str:
        """`snapshot` with `paths`, or all that is uncommitted now, as a checkout of `commit` would have them."""
        if git.repository_of(checkout := _existing(checkout)) is None:
            return snapshot
        excluded = self._excluded(checkout, exclude)
        names = commits.uncommitted(checkout) if paths is None else names_of(paths)
        if not (places := set(source_among(names, excluded))):
            return snapshot
        with grafts.committed(self.files(snapshot), checkout, commit, places, excluded) as (files, written):
            snapshot = self._leases.grant(self._manifests.add_files(files))
            with suppress(StoreFailed):
                keep(self._store, {name: files[name] for name in written.keys() & files.keys()}, written.__getitem__)
        return snapshot

    def head(self, checkout: Path) -> str | None:
        if (repository := repository_around(checkout := real(checkout))) is None or not git.is_installed():
            return None
        return repository.plain_head() or git.commit_id(checkout, "HEAD")

    def uncommitted(self, checkout: Path, paths: Iterable[str]) -> tuple[str, ...]:
        """Those of `paths` in which git sees an edit."""
        return self._among(checkout, paths, lambda folder: commits.uncommitted(folder) - commits.overlooked(folder))

    def overlooked(self, checkout: Path, paths: Iterable[str]) -> tuple[str, ...]:
        """Those of `paths` whose edits git has been told to pass over."""
        return self._among(checkout, paths, commits.overlooked)

    def _among(self, checkout: Path, paths: Iterable[str], find: Callable[[Path], set[bytes]]) -> tuple[str, ...]:
        if not (paths := tuple(paths)) or git.repository_of(checkout := _existing(checkout)) is None:
            return ()
        found = set(map(path_of, find(checkout)))
        return tuple(path for path in paths if path in found)

    def pulled(self, checkout: Path, since: str, since_ms: int | None) -> list[tuple[str, tuple[str, ...]]]:
        """What came into HEAD from elsewhere after it was at `since`: commits, and the paths to take from each."""
        if (head := self.head(checkout)) is None or head == since:
            return []
        found = arrivals.arrivals(checkout, since, since_ms, head)
        return [(commit, tuple(map(path_of, sorted(names)))) for commit, names in found]

    def committed_nearby(self, checkout: Path, since: str, since_ms: int | None) -> tuple[str, ...]:
        """The paths of the commits in HEAD that were made on this machine meanwhile, without a proof."""
        return tuple(map(path_of, arrivals.committed_nearby(checkout, since, since_ms)))

    def restore(self, snapshot: str, folder: Path, checkout: Path) -> None:
        """Write `snapshot` into the empty `folder`, with the ignored files and history that its tests may need."""
        restoring.write_source(self._store, self.files(snapshot), folder, checkout := _existing(checkout))
        self.lend_ignored(checkout, folder)
        restoring.add_history(folder, checkout)

    def restore_within(self, snapshot: str, room: Path, checkout: Path) -> Path:
        """Gives the copy, which lies as deep in a clone of the repository as `checkout` does in its own."""
        repository = git.repository_of(checkout := _existing(checkout))
        top = repository.top if repository else checkout
        self.restore(snapshot, copy := room / top.name / checkout.relative_to(top), checkout)
        if top != checkout:
            restoring.add_history(room / top.name, top)
        return copy

    def write(self, snapshot: str, paths: Iterable[str], folder: Path) -> tuple[str, ...]:
        """Make `paths` in `folder` as `snapshot` has them, or lacks them. Gives those whose content was there."""
        folder.mkdir(parents=True, exist_ok=True)
        names = sorted(names_of(paths))
        return tuple(map(path_of, restoring.write_over(self._store, self.files(snapshot), names, folder)))

    def among(self, snapshot: str, paths: Iterable[str]) -> tuple[str, ...]:
        """Those of `paths` that are files of `snapshot`."""
        return tuple(map(path_of, sorted(names_of(paths) & self.files(snapshot).keys())))

    def lend_ignored(self, checkout: Path, folder: Path) -> None:
        restoring.add_ignored(list(self._survey(checkout, ())), folder, checkout)

    def hold_ignored(self, checkout: Path) -> "spares.Spares":
        return spares.Spares(checkout, self._survey(checkout, ()))

    def tracked(self, checkout: Path, paths: Iterable[str]) -> tuple[str, ...]:
        """Those of `paths` that git tracks, or that are folders with a tracked file."""
        if not (paths := tuple(paths)):
            return ()
        index = b"/\0".join([b"", *tracked_names(_existing(checkout)), b""])
        return tuple(path for path in paths if any(b"\0" + name + b"/" in index for name in names_of([path])))

    def credentials(self, checkout: Path, paths: Iterable[str]) -> tuple[str, ...]:
        """Those of `paths`, which need not exist, whose content is kept only if a write path names them."""
        suspects = [path for path in paths if is_credential(checkout / path, os.fsencode(path))]
        tracked = self.tracked(checkout, suspects)
        return tuple(path for path in suspects if path not in tracked)

    def secrets_in(self, snapshot: str, checkout: Path, paths: Iterable[str]) -> tuple[str, ...]:
        """The credentials among `paths` that `snapshot` has without their content."""
        suspects = names_of(self.credentials(checkout, paths))
        files = self.files(snapshot) if suspects else {}
        return tuple(path_of(n) for n in suspects & files.keys() if isinstance(self.content(n, files[n]), Gap))

    def ignored_paths(self, checkout: Path, paths: Iterable[str]) -> tuple[str, ...]:
        """Those of `paths`, which need not exist, that git ignores and tracks nothing in."""
        names = rules.ignored_among(_existing(checkout), names_of(paths := tuple(paths)))
        matching = [path for path in paths if names_of([path]) & names]
        tracked = self.tracked(checkout, matching)
        return tuple(path for path in matching if path not in tracked)

    def take_ignored(self, checkout: Path, exclude: Iterable[str] = ()) -> str:
        """The hash of an inventory of the ignored files. None of their content is kept."""
        cache = self._cache(checkout := _existing(checkout)).with_suffix(".ignored")
        return inventory.take_inventory(self._manifests, checkout, self._survey(checkout, exclude), cache)

    def take_ignored_before(self, checkout: Path, exclude: Iterable[str], before: str, now: str) -> str:
        """The same under the rules of an earlier snapshot, so that what only newer ones hide will count as new."""
        cache = self._cache(checkout := _existing(checkout)).with_suffix(".ignored")
        rule_files = (path for path in self.changed(before, now) if os.path.basename(path) == ".gitignore")
        edits = self.edits(before, now, rule_files)
        edited = {os.fsencode(edit.path): os.fsdecode(edit.old or b"").removeprefix("\ufeff") for edit in edits}
        return inventory.take_inventory(self._manifests, checkout, self._survey(checkout, exclude), cache, edited)

    def ignored_changes(self, before: str, after: str) -> tuple[str, ...]:
        """The ignored files that were made or changed between two inventories, other than tools' byproducts."""
        try:
            return tuple(map(path_of, inventory.made_or_changed(self._manifests, before, after)))
        except RecordGone:
            return ANYTHING

    def ignored_losses(self, before: str, now: str, checkout: Path) -> tuple[str, ...]:
        """The ignored files that were deleted between two inventories, other than tools' byproducts."""
        with suppress(Unavailable):
            paths = map(path_of, inventory.dropped(self._manifests, before, now))
            return tuple(path for path in paths if not os.path.lexists(checkout / path))
        return ()

    def were_ignored(self, taken: str, paths: Iterable[str]) -> tuple[str, ...]:
        """Those of `paths` that were there, and ignored, when that inventory was taken."""
        with suppress(Unavailable):
            return tuple(map(path_of, inventory.listed(self._manifests, taken, sorted(names_of(paths)))))
        return ()

    def prune(self, keep: Iterable[str], changes: Iterable[tuple[str, str]]) -> int:
        """Free all content but that of `keep`, and of the files that differ in `changes`. Gives the bytes freed.

        What another running program has just taken is spared. Generators are read after that is settled, so one
        that reads the journal misses no task that starts meanwhile. They must take no snapshot: the store is locked.
        """
        return self._store.keep_only(lambda: pruning.needed(self._manifests, self._leases, keep, changes))

    def files(self, snapshot: str) -> Files:
        return grafts.files_of(self._manifests, snapshot)

    def content(self, name: bytes, mark: bytes) -> bytes | Gap:
        return self._store.read(name, mark)

    def _changes(self, before: str, after: str, paths: Iterable[str] | None) -> list[Change]:
        changes = self._manifests.changes(before, after)
        names = None if paths is None else names_of(paths)
        return [change for change in changes if names is None or change.name in names]

    def _survey(self, checkout: Path, exclude: Iterable[str]) -> "ignored.Survey":
        excluded = self._excluded(checkout, exclude)
        return ignored.Survey(checkout, scan(checkout, excluded, self._cache(checkout), names_only=True), excluded)

    def _cache(self, checkout: Path) -> Path:
        return self._caches / sha256(os.fsencode(checkout_id(checkout))).hexdigest()

    def _excluded(self, checkout: Path, exclude: Iterable[str]) -> set[bytes]:
        journal = inside(checkout, Path(self._journal_file)) if self._journal_file else None
        return names_of([*exclude, *(journal + suffix for suffix in JOURNAL_SUFFIXES if journal)])


def _existing(checkout: Path) -> Path:
    _require_folder(checkout)
    return real(checkout)


def _require_folder(checkout: Path) -> None:
    """The checkout is a folder on this host."""
    if not os.path.isdir(checkout):
        fix = "restore the folder, or cancel the tasks that run in it"
        raise Unavailable(Reason("checkout-missing", f"the checkout {checkout} is not there", fix))
