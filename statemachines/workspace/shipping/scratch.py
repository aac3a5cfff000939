"""A throw-away checkout of a commit, in which checks can run. The user's repository never learns of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from statemachines.workspace.paths import real
from statemachines.workspace.root import Workspace
from statemachines.workspace.shipping.hooks import git_path
from statemachines.workspace.source import commits, git


@contextmanager
def checked_out(top: Path, commit: str) -> Iterator[tuple[Path, Workspace]]:
    """Gives its top, and a workspace for its jobs' records. It has the ignored files of `top` that tests may need."""
    with TemporaryDirectory(prefix="statemachines-", ignore_cleanup_errors=True) as scratch:
        folder, records = real(scratch) / "checkout" / top.name, Workspace(Path(scratch))
        records.state_dir = records.root / "state"
        _borrow_history(top, folder, commit)
        for name, path in [*commits.check_out(top, commit, {b"."}, Path(scratch, "written"))]:
            if path and os.path.lexists(path):
                (target := folder / os.fsdecode(name)).parent.mkdir(parents=True, exist_ok=True)
                os.rename(path, target)
        records.snapshots.lend_ignored(top, folder)
        yield folder, records


def _borrow_history(top: Path, folder: Path, commit: str) -> None:
    """Tests and build tools may ask git for the version or the files."""
    folder.mkdir(parents=True)
    hashes = "sha256" if len(commit) == 64 else "sha1"
    git.run(folder, "init", "-q", "--template=", f"--object-format={hashes}")
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(git_path(top, "objects")) + b"\n")
    with suppress(FileNotFoundError):
        shutil.copyfile(git_path(top, "shallow"), folder / ".git/shallow")
    tags = git.run(top, "for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags")
    git.run(
        folder,
        *commits.OWN_INDEX,
        "update-ref",
        "--no-deref",
        "--stdin",
        feed=tags + f"update HEAD {commit}\n".encode(),
    )
    git.run(folder, *commits.OWN_INDEX, "read-tree", commit)
