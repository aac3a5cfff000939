"""Who changed the source: the executor, a check, or somebody else. Uncommitted work is never lost to the first two."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from statemachines import Project
from statemachines.adapter.checks import Change, Check, Contribution, is_output, listing, scope
from statemachines_codex import run as runs
from statemachines_codex.moves.context import CycleContext, changes_of, own_file
from statemachines_codex.rules.model import Work
from statemachines_codex.rules.question import Asked, Option

_BEAT_SECONDS = 0.1
_ALIVE = ".alive"


class _Rescue(NamedTuple):
    restored: tuple[str, ...] = ()
    irreparable: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def look(context: CycleContext, also_excluded: Collection[str] = ()) -> str:
    run = context.run
    return context.snapshots.take(context.root, (*run.byproducts, *also_excluded), run.scope)


def begin(context: CycleContext, checks: Collection[Check]) -> None:
    """Take the next step in hand. What the checks have left in its own paths is source again."""
    confirm_zero_write(context, "between two batches")
    run, snapshots, root = context.run, context.snapshots, context.root
    owned = [path for path in run.step.allowed_scope if path != "."]
    freed = [path for path in scope.inside(owned, run.byproducts) if path in owned or not is_output(path)]
    byproducts = tuple(path for path in run.byproducts if path not in freed)
    start, head = snapshots.take(root, byproducts, run.step.allowed_scope), snapshots.head(root)
    changes = changes_of(context.project, Work(base_commit=head))
    clean = changes.committed(start, context.examiner.authors(), byproducts)
    clean = snapshots.graft(clean, start, [run.plan_file] if run.plan_file else ())
    before = changes.before(start, clean, run.step.allowed_scope)
    work = Work(
        change=Change(before, start, start),
        base_commit=head,
        ignored=snapshots.take_ignored(root, byproducts),
        earlier=snapshots.changed(before, start),
    )
    context.note(runs.Begin(work, tuple(map(str, checks)), byproducts))


def pin(context: CycleContext, now: str, written: tuple[str, ...] = (), **more: Any) -> None:
    """Record the source. What changed outside the scope is no part of the work, unless the executor wrote it."""
    run, snapshots, change = context.run, context.snapshots, None
    if run.work and (was := run.work.change):
        theirs = _without(run.outside(snapshots.changed(was.after, now)), written)
        change = Change(snapshots.graft(was.before, now, theirs), snapshots.graft(was.start, now, theirs), now)
    later = snapshots.changed(change.start, now) if change else ()
    context.note(runs.Pin(snapshot=now, change=change, later=later, written=written, **more))


def take_over(context: CycleContext, *, is_watched: bool) -> None:
    """Take the source as it is, unless it has changed behind the back of an open batch."""
    run, now = context.run, look(context)
    changed = context.snapshots.changed(run.snapshot, now) if run.snapshot else ()
    if is_watched and not run.touched:
        _object(context, tuple(path for path in changed if path != run.plan_file), "since the controller last looked")
    with context.together():
        if changed and run.work and not run.work.sent:
            context.note(runs.Unbegin())
        pin(context, now)


def changes(context: CycleContext) -> tuple[str, ...]:
    return context.snapshots.changed(context.run.snapshot or "", look(context))


def confirm_zero_write(context: CycleContext, when: str) -> None:
    """Block the cycle if the source has changed while no batch was in progress."""
    _object(context, changes(context), when)


@asynccontextmanager
async def heartbeat(project: Project) -> AsyncIterator[None]:
    """Leaves the last moment at which a writable turn was watched. Its server does not outlive the controller."""
    file = own_file(project, _ALIVE)

    async def beat() -> None:
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            file.touch()

    file.touch()
    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
        file.touch()


def changed_unwatched(project: Project, path: str) -> bool:
    """Whether a file last changed after that moment. A program can set the other times of a file, but not this one."""
    file = project.workspace.root / path
    witness = next(each for each in (file, *file.parents) if os.path.lexists(each))  # a removal shows in its folder
    with suppress(OSError):
        return os.lstat(witness).st_ctime_ns > own_file(project, _ALIVE).stat().st_mtime_ns
    return True


def note_writes(context: CycleContext, *, was_watched: bool = True) -> None:
    """Pin what a writable turn left. Its thread must be proven stopped."""
    run, snapshots = context.run, context.snapshots
    if run.writing is None or not (run.work and run.work.change):
        return
    start, was, now = run.work.change.start, run.work.change.after, look(context)
    changed = snapshots.changed(was, now)
    outside = run.outside(changed)
    theirs = set(context.examiner.by_others(outside, run.writing)) if outside else set()
    doubtful = [p for p in outside if not was_watched and p not in theirs and changed_unwatched(context.project, p)]
    left = tuple(path for path in _new(context, outside) if is_output(path))
    strays = _without(outside, theirs, doubtful, left)
    rescue = _put_back(context, start, now, strays, "the executor")
    now = look(context, left) if left or rescue.restored else now
    now = snapshots.graft(now, was, doubtful)  # so that the user is asked about them
    written = tuple(_without(changed, theirs, doubtful, left, rescue.restored))
    unwatched = _keep(context, was, [p for p in doubtful if p != run.plan_file], "changed while no controller ran")
    overwritten = [path for path in run.work.earlier if path in written]
    edited = _keep(context, start, overwritten, "had your uncommitted edits, and the executor has changed that")
    deleted = _put_back_ignored(context, run.work.ignored) if run.work.ignored else ()
    result = next((batch.result for batch in context.view().open if batch.result), None)
    summaries = (result["summary"],) if result else ()
    with context.together():
        pin(
            context,
            now,
            written,
            byproducts=left,
            irreparable=rescue.irreparable,
            notes=rescue.notes + deleted + unwatched + edited,
            summaries=summaries,
        )
        context.examiner.sign(Contribution(work_name(context), was, now, run.scope))
        context.note_tokens()


def note_check(context: CycleContext, check: Check, after: str, *, is_baseline: bool) -> None:
    """What a check rewrote in the scope is part of the work. What else it made is not source."""
    run = context.run
    if not run.snapshot or not (changed := context.snapshots.changed(run.snapshot, after)):
        return
    outside = run.outside(changed)
    theirs = context.examiner.by_others(outside, context.examiner.authors().count)
    is_unclaimed = is_baseline and "." in run.scope
    new, inside = _without(_new(context, changed), run.scope, theirs), set(changed).difference(outside)
    left = tuple(path for path in new if path not in inside or is_output(path) or is_unclaimed)
    strays = _without(outside, left, theirs, run.rewritten)
    rescue = _put_back(context, run.snapshot, after, strays, f"the check {check}")
    if unexplained := tuple(_without(strays, rescue.restored)):
        pin(context, run.snapshot, byproducts=left, notes=rescue.notes)
        context.ask(_zero_write(unexplained, f"during the check {check}", (str(check),)))
    pin(context, look(context, left), byproducts=left, notes=rescue.notes)


def work_name(context: CycleContext) -> str:
    return f"cycle {context.id}, batch {context.run.done + 1}"


def _new(context: CycleContext, changed: tuple[str, ...]) -> list[str]:
    """Those that the pinned source lacks, and that git does not track."""
    if not changed:
        return []
    new = _without(changed, context.snapshots.among(context.run.snapshot or "", changed))
    return _without(new, context.snapshots.tracked(context.root, new))


def _without(paths: Iterable[str], *others: Iterable[str]) -> list[str]:
    excluded = set[str]().union(*others)
    return [path for path in paths if path not in excluded]


def _put_back(context: CycleContext, base: str, now: str, strays: list[str], by: str) -> _Rescue:
    """Restore what the strays replaced that no commit has, and keep a copy of each stray."""
    snapshots, root = context.snapshots, context.root
    if not (strays := strays and sorted(set(snapshots.changed(base, now)).intersection(strays))):
        return _Rescue()
    exposed = set(snapshots.among(base, strays))
    if head := snapshots.head(root):
        uncommitted = snapshots.changed(snapshots.as_committed(base, root, head, strays, context.run.byproducts), base)
        exposed = {path for path in strays if path in uncommitted or path == context.run.plan_file}
    folder = context.examiner.folder / "strays" / now[:12]
    context.project.workspace.ignore_evidence()
    present = snapshots.among(now, strays)
    copied = (*snapshots.write(now, present, folder), *_without(strays, present))
    restored = _restore(context, base, exposed.intersection(copied), set(copied).intersection(present))
    where = folder.relative_to(root).as_posix()
    notes = [f"{by} changed {path}, which is put back as it was; its version is {where}/{path}" for path in restored]
    if rest := _without(copied, restored):
        notes.append(f"{by} changed {listing(rest)} outside the scope; a copy is in {where}")
    for note in notes:
        context.say(note)
    return _Rescue(restored, tuple(sorted(exposed.difference(restored))), tuple(notes))


def _put_back_ignored(context: CycleContext, inventory: str) -> tuple[str, ...]:
    """Undo their deletion outside the scope. One that is no longer ignored would come back as source, and be kept."""
    snapshots, root = context.snapshots, context.root
    lost = snapshots.ignored_losses(inventory, snapshots.take_ignored(root, context.run.byproducts), root)
    restored = context.spares.put_back(snapshots.ignored_paths(root, context.run.outside(lost)) if lost else ())
    context.spares.release()
    notes = [f"{listing(restored)} was deleted outside the scope, and is put back"] * bool(restored)
    if gone := _without(lost, restored):
        notes.append(f"{listing(gone)} was deleted; git ignores that, so there is no copy")
    for note in notes:
        context.say(note)
    return tuple(notes)


def _restore(context: CycleContext, base: str, paths: set[str], copied: set[str]) -> tuple[str, ...]:
    """A file may have taken a folder's place, or a folder a file's. What has been copied makes way."""
    folders = {folder.as_posix() for path in paths for folder in PurePosixPath(path).parents}
    within = {path for path in copied if paths.intersection(map(str, PurePosixPath(path).parents))}
    cleared = context.snapshots.write(base, within | (copied & folders), context.root)
    for path in paths if within else ():
        for folder, _, _ in () if (context.root / path).is_symlink() else os.walk(context.root / path, topdown=False):
            with suppress(OSError):  # it holds something of which there is no copy
                os.rmdir(folder)
    return (*context.snapshots.write(base, paths.difference(cleared), context.root), *cleared)


def _keep(context: CycleContext, was: str, paths: list[str], why: str) -> tuple[str, ...]:
    """These stay as they are, with their earlier versions within reach."""
    if not (replaced := context.snapshots.among(was, paths) if paths else ()):
        return ()
    context.project.workspace.ignore_evidence()
    kept = context.snapshots.write(was, replaced, folder := context.examiner.folder / "earlier" / was[:12])
    where = folder.relative_to(context.root).as_posix()
    return (f"{listing(kept)} {why}; the earlier version is in {where}",) * bool(kept)


def _object(context: CycleContext, changed: tuple[str, ...], when: str) -> None:
    if changed:
        context.ask(_zero_write(changed, when))


def _zero_write(changed: tuple[str, ...], when: str, checks: tuple[str, ...] = ()) -> Asked:
    """The source changes only while the executor has started a batch and is allowed to write."""
    text = f"{listing(changed, 20)} changed {when}, when nothing may write. May the work go on from there?"
    first = "undo what should not stay, and have git ignore what other programs write; then"
    return Asked("zero-write-violated", text, ((Option.GO_ON, first),), paths=changed, checks=checks)
