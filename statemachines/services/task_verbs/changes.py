"""A task's change: what would ship, and none of what others have done meanwhile."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from statemachines.evidence import authorship, scope
from statemachines.evidence.authorship import Change
from statemachines.kernel.errors import InvalidInput
from statemachines.services.task_verbs.views import Diff
from statemachines.tasks.dispatch import DISPATCH
from statemachines.tasks.model import TaskState
from statemachines.tasks.task import TASK
from statemachines.workspace.paths import inside

if TYPE_CHECKING:
    from statemachines.services.task_verbs.site import Site

PAGE_CHARACTERS = 100_000
EARLIER = "# Earlier: these edits were already in the task's paths, uncommitted, when it began.\n"
LATER = "# Since the task began:\n"


def committed(site: "Site") -> str:
    """The starting source, less its uncommitted edits. What finished work has left uncommitted stays."""
    task, snapshots = site.task, site.workspace.snapshots
    if task.place.base_commit is None:
        return task.baseline
    clean = snapshots.as_committed(task.baseline, site.checkout, task.place.base_commit, exclude=task.not_source)
    edited = site.changed(clean, task.baseline)
    for _, paths in authorship.from_finished_work(site.authorship, task.baseline, edited, site.changed):
        clean = _graft(site, clean, task.baseline, paths)
    return clean


def change_now(site: "Site", now: str, also_owned: Collection[str] = ()) -> Change:
    task = site.task
    owned, start = (*task.write_paths, *also_owned), task.baseline
    clean = task.outset.committed if task.outset else start
    before = _graft(site, start, clean, scope.inside(owned, site.changed(clean, start)))
    for snapshot, paths in _arrivals(site, now, owned):
        before, start = _graft(site, before, snapshot, paths), _graft(site, start, snapshot, paths)
    return Change(before, start, now)


def change_of(state: TaskState, site: "Site", now: str | None = None) -> Change:
    """That of ended work is on record. So is that of work which is recorded, while the source is the same."""
    task = site.task
    if state not in TASK.final and (now := now or site.snapshot()):
        return (
            task.work.change if task.work and task.work.change and task.work.snapshot == now else change_now(site, now)
        )
    recorded = task.abandoned if state is TaskState.CANCELLED else task.work and task.work.change
    if recorded:
        return recorded
    left = (site.reader.get(DISPATCH, attempt.id).data.final_snapshot for attempt in reversed(task.attempts))
    last = task.work.snapshot if task.work and state is TaskState.DONE else next(filter(None, left), None)
    return Change(task.baseline, task.baseline, last or task.baseline)


def files_in(site: "Site", change: Change) -> tuple[str, ...]:
    return tuple(sorted({*site.changed(change.before, change.start), *site.changed(change.start, change.after)}))


def patch_of(site: "Site", change: Change, only: Collection[str] | None = None) -> Iterator[str]:
    """The earlier edits come first and apart, so that a worker's undoing of one shows."""
    snapshots, commit = site.workspace.snapshots, site.task.place.base_commit
    marked = False
    for heading, old, new in ((EARLIER, change.before, change.start), (LATER, change.start, change.after)):
        if paths := [path for path in site.changed(old, new) if only is None or path in only]:
            if marked := marked or heading is EARLIER:
                yield heading
            yield from (each.text for each in snapshots.patches(old, new, paths, checkout=site.checkout, commit=commit))


def diff(state: TaskState, site: "Site", wanted: Sequence[str | Path], page: int) -> Diff:
    change = change_of(state, site)
    files = files_in(site, change)
    if wanted:
        names = [_as_listed(site, path) for path in wanted]
        files = tuple(file for file in files if any(scope.within(name, file) for name in names))
    pages = paged(patch_of(site, change, set(files)), PAGE_CHARACTERS)
    if not 1 <= page <= len(pages):
        raise InvalidInput.of(f"page: must be from 1 to {len(pages):,}")
    earlier = set(site.changed(change.before, change.start))
    return Diff(files, pages[page - 1], tuple(file for file in files if file in earlier), page, len(pages))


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


def _arrivals(site: "Site", now: str, owned: Collection[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Snapshots, each with the paths that came from it: by a pull, from another task, or from a merged child."""
    task, snapshots, outset = site.task, site.workspace.snapshots, site.task.outset
    as_pulled: set[str] = set()
    if task.place.base_commit:
        for commit, paths in snapshots.pulled(site.checkout, task.place.base_commit, outset.at_ms if outset else None):
            theirs = snapshots.as_committed(now, site.checkout, commit, paths, task.not_source)
            as_pulled |= set(paths).difference(site.changed(theirs, now))
            yield theirs, paths
    since = site.authorship.since(outset.contributions if outset else 0)
    for snapshot, paths in authorship.by_others(since, task.id, owned, site.changed):
        yield snapshot, [path for path in paths if path not in as_pulled]
    for files in task.to_merge.values():
        yield now, [path for path, here in site.fingerprints(files).items() if here == files[path]]


def _graft(site: "Site", base: str, other: str, paths: Sequence[str]) -> str:
    return site.workspace.snapshots.graft(base, other, paths) if paths and base != other else base


def _as_listed(site: "Site", path: str | Path) -> str:
    """A link is listed under its own name, so only its folder is resolved."""
    full = site.checkout / path
    name = inside(site.checkout, full.parent) if full.is_symlink() else inside(site.checkout, path)
    if name is None:
        raise InvalidInput.of(f"file: {path} is outside {site.checkout}")
    return (Path(name) / full.name).as_posix() if full.is_symlink() else name
