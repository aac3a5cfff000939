"""A throw-away checkout of a commit, in which checks can run. The user's repository never learns of it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from statemachines.kernel.errors import Unavailable
from statemachines.workspace.paths import real
from statemachines.workspace.root import Workspace
from statemachines.workspace.shipping.entries import own_index
from statemachines.workspace.shipping.hooks import git_path
from statemachines.workspace.source import commits, git, restoring
from statemachines.workspace.source.listing import UNLISTED, tracked_names
from statemachines.workspace.source.marks import examine, still_has
from statemachines.workspace.source.names import path_of, source_among


@contextmanager
def checked_out(top: Path, commit: str) -> Iterator[tuple[Path, Workspace]]:
    """Gives its top, and a workspace for its jobs' records. It has the ignored files of `top` that tests may need."""
    with TemporaryDirectory(prefix="statemachines-", ignore_cleanup_errors=True) as scratch:
        folder, records = real(scratch) / "checkout" / top.name, Workspace(Path(scratch))
        records.state_dir = records.root / "state"
        _borrow_history(top, folder, commit)
        written = commits.check_out(top, commit, {b"."}, Path(scratch, "written"), in_full=True)
        places = {bytes(folder) + b"/" + name: path for name, path in written if path and os.path.lexists(path)}
        for parent in {os.path.dirname(target) for target in places}:
            os.makedirs(parent, exist_ok=True)
        for target, path in places.items():
            os.rename(path, target)
        records.snapshots.lend_ignored(top, folder)
        yield folder, records


def is_checkout_of(top: Path, commit: str) -> bool:
    """Whether the user's own checkout has just the files of `commit`."""
    with own_index(top) as index:
        index.run("read-tree", commit)
        index.run("update-index", "-q", "--refresh")
        differing = index.run("diff-files", "-z", "--name-only", "--ignore-submodules=none")
        untracked = index.run("ls-files", "-zo", "--exclude-standard", *UNLISTED)
    return not source_among((differing + untracked).split(b"\0")[:-1])


def watch_tracked(checkout: Path) -> Callable[[], list[str]]:
    """Gives the function that lists the tracked files which have changed, come or gone since now."""
    root = bytes(checkout) + b"/"
    before = {name: examine(root + name) for name in source_among(tracked_names(checkout))}

    def changed() -> list[str]:
        edited = {name for name, found in before.items() if not still_has(root + name, *found)}
        return sorted(map(path_of, edited | (before.keys() ^ source_among(tracked_names(checkout)))))

    return changed


def _borrow_history(top: Path, folder: Path, commit: str) -> None:
    """Tests and build tools may ask git for the version or the files. A clone alone may lack a commit on no branch."""
    folder.mkdir(parents=True)
    restoring.add_history(folder, top)
    with suppress(FileNotFoundError, Unavailable):
        (folder / ".git/objects/info/alternates").write_bytes(bytes(git_path(top, "objects")) + b"\n")
        git.run(folder, *commits.OWN_INDEX, "update-ref", "--no-deref", "HEAD", commit)
        git.run(folder, *commits.OWN_INDEX, "read-tree", commit)
