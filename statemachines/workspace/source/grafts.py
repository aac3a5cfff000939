"""Snapshots that no checkout ever held: one snapshot, with some files taken from another or from a commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from statemachines.kernel.errors import Reason, Unavailable
from statemachines.workspace.source import git
from statemachines.workspace.source.commits import check_out
from statemachines.workspace.source.manifests import Manifests, RecordGone
from statemachines.workspace.source.marks import Files, examine
from statemachines.workspace.source.names import folders_of, is_within, source_among


def files_of(manifests: Manifests, snapshot: str) -> Files:
    try:
        return dict(manifests.files(snapshot))
    except RecordGone:
        raise _record_gone(snapshot) from None


def overlay(base: Files, removed: set[bytes], added: Files) -> Files:
    """A file that stands where an added one needs a folder gives way, and so does a folder where it needs a file."""
    gone = removed | {folder for name in added for folder in folders_of(name)}
    if new := added.keys() - base.keys():
        gone.update(name for name in base if is_within(name, new))
    return {name: mark for name, mark in base.items() if name not in gone} | added


@contextmanager
def committed(
    base: Files, checkout: Path, commit: str | None, places: set[bytes], exclude: set[bytes]
) -> Iterator[tuple[Files, dict[bytes, bytes]]]:
    """`base` with `places` as `commit` has them, and where those files lie until the block ends."""
    if commit and not (commit := git.commit_id(checkout, asked := commit)):
        raise _commit_missing(checkout, asked)
    with TemporaryDirectory() as scratch:
        written = dict(check_out(checkout, commit, places, Path(scratch))) if commit else {}
        unknown = {name for name, path in written.items() if path is None}
        paths = {name: path for name in source_among(written, exclude) if (path := written[name])}
        added = {name: mark for name, path in paths.items() if (mark := examine(path)[0])}
        removed = {name for name in base if is_within(name, places) and not is_within(name, unknown)}
        yield overlay(base, removed, added), paths


def _record_gone(snapshot: str) -> Unavailable:
    """The stored list of a snapshot's files still exists."""
    message = f"the list of files of snapshot {snapshot[:12]} is gone"
    return Unavailable(Reason("snapshot-gone", message, "start the work again"))


def _commit_missing(checkout: Path, commit: str) -> Unavailable:
    """The repository has the commit."""
    return Unavailable(Reason("commit-missing", f"{checkout} has no commit {commit}", "fetch it"))
