"""A task's change: what would ship, and none of what others have done meanwhile."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from attrs import evolve

from statemachines.evidence import authorship, scope
from statemachines.evidence.authorship import Change, Contribution
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch
from statemachines.tasks.model import TaskState
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind
from statemachines.workspace.changes import Changes, Diff


def changes_of(opened: OpenedTask) -> Changes:
    return Changes(opened.workspace.snapshots, opened.checkout, opened.task.place.base_commit)


def committed(opened: OpenedTask, *, only_whole: bool = False) -> str:
    task = opened.task
    return changes_of(opened).committed(task.baseline, opened.authorship, task.not_source, only_whole=only_whole)


def with_its_edits(opened: OpenedTask) -> OpenedTask:
    """A new task that takes the uncommitted edits in its paths as its work, and so begins at the source without them.

    With no paths it gets each edited file, but for credentials, which would be stored and shown if it named them.
    Finished work that has been edited since is taken whole, or neither task could be committed without the other.
    So is a file of finished work that a path names exactly.
    """
    task, snapshots, clean = opened.task, opened.workspace.snapshots, committed(opened, only_whole=True)
    if task.place.base_commit and (files := [p for p in task.write_paths if not (opened.checkout / p).is_dir()]):
        clean = snapshots.as_committed(clean, opened.checkout, task.place.base_commit, files, task.not_source)
    edited, kept_back = opened.changed(clean, task.baseline), set[str]()
    if not task.write_paths:
        kept_back = {*snapshots.credentials(opened.checkout, edited), *snapshots.overlooked(opened.checkout, edited)}
    paths = task.write_paths or tuple(path for path in edited if path not in kept_back)
    taken = scope.inside(task.write_paths, edited) if task.write_paths else paths
    start = _graft(opened, task.baseline, clean, taken)
    ignored = snapshots.take_ignored_before(opened.checkout, task.not_source, start, task.baseline)
    outset = task.outset and evolve(task.outset, committed=clean, ignored=ignored)
    begun = evolve(task, baseline=start, outset=outset, write_paths=paths, given=paths if taken else ())
    return OpenedTask(opened.workspace, begun, opened.reader)


def change_now(opened: OpenedTask, now: str, also_owned: Collection[str] = ()) -> Change:
    task = opened.task
    owned, start = (*task.write_paths, *also_owned), task.baseline
    clean = task.outset.committed if task.outset else start
    before = changes_of(opened).before(start, clean, owned)
    for snapshot, paths in _arrivals(opened, now, owned):
        before, start = _graft(opened, before, snapshot, paths), _graft(opened, start, snapshot, paths)
    return Change(before, start, now)


def to_record(opened: OpenedTask, now: str) -> Change:
    change = change_now(opened, now)
    unnamed = set(files_in(opened, change)).difference(opened.task.write_paths)
    hidden = {*opened.workspace.snapshots.secrets_in(now, opened.checkout, unnamed), *unignored(opened, change)}
    return evolve(change, hidden=tuple(sorted(hidden)))


def the_users_own(opened: OpenedTask, change: Change) -> tuple[str, ...]:
    """Files outside the task's paths that changed while none of its writers ran, such as a note saved in a review,
    or that the user was already editing when it began. Also those with earlier edits that git is told to pass over.
    """
    task, writers = opened.task, _writers(opened)
    in_progress = opened.changed(task.outset.committed, task.baseline) if task.outset else ()
    strays = {path for writer in writers for path in writer.stray_paths}.difference(in_progress)
    owned = [*task.write_paths, *(path for writer in writers for path in writer.write_paths), *strays]
    earlier = {*opened.changed(change.before, change.start), *scope.inside(task.given, files_in(opened, change))}
    overlooked = opened.workspace.snapshots.overlooked(opened.checkout, earlier.difference(task.write_paths))
    return (*scope.outside(owned, files_in(opened, change), opened.ignores_case), *overlooked)


def change_of(state: TaskState, opened: OpenedTask, now: str | None = None) -> Change:
    """That of ended work is on record. So is that of work which is recorded, while the source is the same."""
    task = opened.task
    if state not in TASK.final and (now := now or opened.snapshot()):
        return (
            task.work.change
            if task.work and task.work.change and task.work.snapshot == now
            else change_now(opened, now)
        )
    recorded = task.abandoned if state is TaskState.CANCELLED else task.work and task.work.change
    if recorded:
        return recorded
    left = (opened.reader.get(DISPATCH, attempt.id).data.final_snapshot for attempt in reversed(task.attempts))
    last = task.work.snapshot if task.work and state is TaskState.DONE else next(filter(None, left), None)
    return Change(task.baseline, task.baseline, last or task.baseline)


def files_in(opened: OpenedTask, change: Change) -> tuple[str, ...]:
    return changes_of(opened).files(change)


def difference(opened: OpenedTask, approved: Change, change: Change) -> Change:
    """What a review of `approved` has not seen of `change`. A file whose earlier side differs is unseen as a whole."""
    moved = {*opened.changed(approved.before, change.before), *opened.changed(approved.start, change.start)}
    moved |= set(approved.hidden).difference(change.hidden)
    seen = _graft(opened, approved.after, change.before, sorted(moved))
    return Change(seen, seen, change.after)


def patch_of(opened: OpenedTask, change: Change, only: Collection[str] | None = None) -> Iterator[str]:
    return changes_of(opened).patch(change, set(unignored(opened, change)), only)


def unignored(opened: OpenedTask, change: Change) -> tuple[str, ...]:
    outset = opened.task.outset
    return changes_of(opened).unignored(change, outset.ignored, opened.task.write_paths) if outset else ()


def unreviewed_beside(opened: OpenedTask, change: Change) -> tuple[str, ...]:
    """What the workers of other open tasks have written. The checks saw it, and it is no part of this change."""
    made = [each for each in _contributions(opened) if each.work != opened.task.id]
    finished = {each.work for each in made if each.finished}
    unfinished = (each for each in made if each.work not in finished)
    theirs = authorship.by_others(unfinished, opened.task.id, (), opened.changed)
    written = {path for _, paths in theirs for path in paths}
    return tuple(path for path in opened.changed(opened.task.baseline, change.start) if path in written)


def diff(state: TaskState, opened: OpenedTask, wanted: Sequence[str | Path], page: int, size: int | None) -> Diff:
    change = change_of(state, opened)
    return changes_of(opened).diff(change, set(unignored(opened, change)), wanted, page, size)


def _arrivals(opened: OpenedTask, now: str, owned: Collection[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Snapshots, each with the paths that came from it: by a pull, from another task, or from a merged child."""
    task, snapshots, outset = opened.task, opened.workspace.snapshots, opened.task.outset
    as_pulled: set[str] = set()
    if task.place.base_commit:
        since = task.place.base_commit, outset.at_ms if outset else None
        pulled = snapshots.pulled(opened.checkout, *since)
        nearby = snapshots.committed_nearby(opened.checkout, *since) if pulled else ()
        maybe_a_workers = set(scope.inside(_changed_under_writers(opened, now), nearby)) if nearby else set()
        for commit, brought in pulled:
            paths: Sequence[str] = [path for path in brought if path not in maybe_a_workers]
            theirs = snapshots.as_committed(now, opened.checkout, commit, paths, task.not_source)
            as_pulled |= set(paths).difference(opened.changed(theirs, now))
            yield theirs, paths
    for snapshot, paths in authorship.by_others(_contributions(opened), task.id, owned, opened.changed):
        yield snapshot, [path for path in paths if path not in as_pulled]
    for files in task.to_merge.values():
        yield now, [path for path, here in opened.fingerprints(files).items() if here == files[path]]


def _changed_under_writers(opened: OpenedTask, now: str) -> list[str]:
    spans = ((writer.snapshot, writer.final_snapshot or now) for writer in _writers(opened) if writer.session)
    return [path for before, after in spans if before for path in opened.changed(before, after)]


def _writers(opened: OpenedTask) -> list[Dispatch]:
    attempts = opened.task.attempts
    return [opened.reader.get(DISPATCH, each.id).data for each in attempts if each.kind is Kind.IMPLEMENTATION]


def _contributions(opened: OpenedTask) -> list[Contribution]:
    """Since the task began. Nobody will review what a cancelled task left, so that is as if nobody had made it."""
    since = opened.authorship.since(opened.task.outset.contributions if opened.task.outset else 0)
    others = (opened.reader.find(TASK, work) for work in {made.work for made in since} - {opened.task.id})
    cancelled = {other.data.id for other in others if other and other.state is TaskState.CANCELLED}
    return [made for made in since if made.work not in cancelled]


def _graft(opened: OpenedTask, base: str, other: str, paths: Sequence[str]) -> str:
    return opened.workspace.snapshots.graft(base, other, paths) if paths and base != other else base
