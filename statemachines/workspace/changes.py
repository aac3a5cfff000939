"""Reading a piece of work's change, for any protocol: what would ship, with the earlier edits apart."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from statemachines.evidence import authorship, scope
from statemachines.evidence.authorship import Authorship, Change
from statemachines.kernel.errors import InvalidInput
from statemachines.workspace.paths import inside
from statemachines.workspace.snapshot import Snapshots

PAGE_CHARACTERS = 100_000
REVIEWED_CHARACTERS = 40_000
"""How much of the diff a reviewer is given unasked. The whole is then in a file."""


class Diff(NamedTuple):
    files: tuple[str, ...]
    patch: str
    earlier: tuple[str, ...] = ()
    """The files that had uncommitted edits before the work began."""
    page: int = 1
    pages: int = 1


class Changes(NamedTuple):
    snapshots: Snapshots
    checkout: Path
    commit: str | None
    """HEAD when the work began."""
    noun: str = "task"

    def committed(
        self, start: str, authors: Authorship, exclude: Collection[str] = (), *, only_whole: bool = False
    ) -> str:
        """The starting source, less its uncommitted edits. What finished work has left uncommitted stays."""
        if self.commit is None:
            return start
        changed = self.snapshots.changed
        clean = self.snapshots.as_committed(start, self.checkout, self.commit, exclude=exclude)
        for _, paths in authorship.from_finished_work(
            authors, start, changed(clean, start), changed, only_whole=only_whole
        ):
            clean = self.snapshots.graft(clean, start, paths)
        return clean

    def before(self, start: str, committed: str, owned: Collection[str]) -> str:
        """The start, less the uncommitted edits that were already in the work's paths."""
        return self.snapshots.graft(start, committed, scope.inside(owned, self.snapshots.changed(committed, start)))

    def files(self, change: Change) -> tuple[str, ...]:
        changed = self.snapshots.changed
        return tuple(sorted({*changed(change.before, change.start), *changed(change.start, change.after)}))

    def unignored(self, change: Change, inventory: str, named: Collection[str]) -> tuple[str, ...]:
        """Ignored files that a changed rule has made source. They may be secrets, unless a write path names them."""
        unnamed = set(self.snapshots.changed(change.start, change.after)).difference(named)
        return self.snapshots.were_ignored(inventory, unnamed)

    def patch(self, change: Change, withheld: Collection[str], only: Collection[str] | None = None) -> Iterator[str]:
        """The earlier edits come first and apart, so that a worker's undoing of one shows."""
        earlier = list(self._between(change.before, change.start, withheld, only))
        if earlier:
            yield f"# Earlier: these edits were already in the {self.noun}'s paths, uncommitted, when it began.\n"
            yield from earlier
        for position, text in enumerate(self._between(change.start, change.after, withheld, only)):
            if earlier and position == 0:
                yield f"# Since the {self.noun} began:\n"
            yield text

    def diff(
        self,
        change: Change,
        withheld: Collection[str],
        wanted: Sequence[str | Path],
        page: int,
        size: int | None = None,
    ) -> Diff:
        files = self.files(change)
        if wanted:
            names = [self._as_listed(path) for path in wanted]
            files = tuple(file for file in files if any(scope.within(name, file) for name in names))
        pages = paged(self.patch(change, withheld, set(files)), size or PAGE_CHARACTERS)
        if not 1 <= page <= len(pages):
            raise InvalidInput.of(f"page: must be from 1 to {len(pages):,}")
        earlier = set(self.snapshots.changed(change.before, change.start))
        return Diff(files, pages[page - 1], tuple(file for file in files if file in earlier), page, len(pages))

    def _between(self, old: str, new: str, withheld: Collection[str], only: Collection[str] | None) -> Iterator[str]:
        if paths := [path for path in self.snapshots.changed(old, new) if only is None or path in only]:
            shown = [path for path in paths if path not in withheld]
            yield from (f"# {path!r} was ignored, so it is not shown.\n" for path in paths if path in withheld)
            patches = self.snapshots.patches(old, new, shown, checkout=self.checkout, commit=self.commit)
            yield from (each.text for each in patches)

    def _as_listed(self, path: str | Path) -> str:
        """A link is listed under its own name, so only its folder is resolved."""
        full = self.checkout / path
        name = inside(self.checkout, full.parent if full.is_symlink() else path)
        if name is None:
            raise InvalidInput.of(f"file: {path} is outside {self.checkout}")
        return (Path(name) / full.name).as_posix() if full.is_symlink() else name


def paged(patches: Iterator[str], size: int) -> list[str]:
    """Pages that add up to the whole. One ends with a file where it can, and else with a line."""
    pages = [""]
    for text in patches:
        if pages[-1] and len(pages[-1]) + len(text) > size >= len(text):
            pages.append("")
        at = 0
        while len(text) - at > (room := size - len(pages[-1])):
            end = text.rfind("\n", at, at + room) + 1 or (at if pages[-1] else at + room)
            pages[-1:] = pages[-1] + text[at:end], ""
            at = end
        pages[-1] += text[at:]
    return pages
