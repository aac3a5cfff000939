"""Writing a snapshot out as a scratch copy in which the project's tests can run."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from statemachines.kernel.errors import InvalidInput, Reason, Unavailable
from statemachines.workspace import evidence
from statemachines.workspace.repository import repository_at
from statemachines.workspace.source import credentials, git
from statemachines.workspace.source.byproducts import Kind
from statemachines.workspace.source.ignored import Ignored
from statemachines.workspace.source.marks import EXECUTABLE, LINK, Files, examine
from statemachines.workspace.source.names import path_of
from statemachines.workspace.source.store import Gap, Store

MAX_COPIED_BYTES = 2**20
"""Of an ignored file that is not a compiled extension."""

_CACHES_AMONG_PACKAGES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")


def write_source(store: Store, files: Files, folder: Path, checkout: Path) -> None:
    """A file whose content is not kept is copied from `checkout`, if that still has it."""
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput.of(f"{folder}: must be an empty folder, or not exist")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    for name, mark in files.items():
        target, original = folder / os.fsdecode(name), checkout / os.fsdecode(name)
        if not make_room(folder, target):
            continue
        if isinstance(content := store.read(name, mark), Gap):
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
                shutil.copyfile(original, target, follow_symlinks=False)
            if (examine(os.fsencode(target))[0] or b"")[1:] != mark[1:]:
                raise _content_gone(name, content)
        elif mark.startswith(LINK):
            target.symlink_to(os.fsdecode(content))
        else:
            target.write_bytes(content)
        if mark.startswith(EXECUTABLE):
            target.chmod(0o755)


def write_over(store: Store, files: Files, names: Iterable[bytes], folder: Path) -> Iterator[bytes]:
    """Make these files in `folder` as `files` has them, or lacks them. Gives those for which that could be done."""
    for name in names:
        target, mark = folder / os.fsdecode(name), files.get(name)
        content = store.read(name, mark) if mark else b""
        if (
            isinstance(content, Gap)
            or not _has_parents(folder, target)
            or (target.is_dir() and not target.is_symlink())
        ):
            continue
        mode = stat.S_IMODE(target.stat().st_mode) if target.is_file() and not target.is_symlink() else 0o644
        if mark is None or mark.startswith(LINK):
            target.unlink(missing_ok=True)
        if mark and mark.startswith(LINK):
            target.symlink_to(os.fsdecode(content))
        elif mark:
            with evidence.writing(target) as file:
                os.chmod(file.name, mode | (mode & 0o444) >> 2 if mark.startswith(EXECUTABLE) else mode & 0o666)
                file.write(content)
        yield name


def _content_gone(name: bytes, gap: Gap) -> Unavailable:
    """Each file that must be restored is still stored, or is still in the checkout."""
    message = f"{path_of(name)} has changed, and its earlier content is not kept, because {gap.value}"
    return Unavailable(Reason("content-gone", message, "put the file back, or start the work again"))


def add_ignored(entries: Iterable[Ignored], folder: Path, checkout: Path) -> None:
    """Never build output or a cache: a tool that shared one would leave the other checkout's results in it."""
    for name, kind, _, sample in entries:
        target, original = folder / os.fsdecode(name), checkout / os.fsdecode(name)
        if kind is Kind.OUTPUT or (sample and kind is not Kind.DEPENDENCIES) or not make_room(folder, target):
            continue
        with suppress(FileNotFoundError, PermissionError):
            status = original.lstat()
            if original.name == "node_modules" and original.is_dir():
                _link_packages(original, target)
            elif stat.S_ISLNK(status.st_mode) and original.exists() and not original.resolve().is_relative_to(checkout):
                target.symlink_to(original.resolve())
            elif stat.S_ISLNK(status.st_mode):
                target.symlink_to(original.readlink())
            elif kind is Kind.DEPENDENCIES or credentials.is_named_like_one(name):
                target.symlink_to(original)
            elif stat.S_ISDIR(status.st_mode):
                shutil.copytree(original, target, symlinks=True)
            elif stat.S_ISREG(status.st_mode) and (kind is Kind.GENERATED or status.st_size <= MAX_COPIED_BYTES):
                shutil.copy2(original, target)


def add_history(folder: Path, checkout: Path) -> None:
    """A clone of its own, for tests that ask git for a version or a file list. Nothing leads back to the checkout."""
    if git.is_installed() and repository_at(checkout):
        with suppress(Unavailable), TemporaryDirectory(dir=folder) as clone:  # most tests need none
            git.run(folder, "clone", "-q", "--shared", "--no-checkout", "-o", "origin", bytes(checkout), clone)
            git.run(Path(clone), "config", "--remove-section", "remote.origin")
            Path(clone, ".git").rename(folder / ".git")
            git.run(folder, "read-tree", "HEAD")


def _link_packages(original: Path, target: Path) -> None:
    """One by one, so that the links to a workspace's own packages lead into the copy, and not back to the checkout."""
    target.mkdir()
    for package in original.iterdir():
        if package.is_symlink():
            (target / package.name).symlink_to(package.readlink())
        elif package.name.startswith("@") or package.name == ".bin":
            _link_packages(package, target / package.name)
        elif package.name not in _CACHES_AMONG_PACKAGES:
            (target / package.name).symlink_to(package)


def make_room(folder: Path, target: Path) -> bool:
    return _has_parents(folder, target) and not os.path.lexists(target)


def _has_parents(folder: Path, target: Path) -> bool:
    """Makes them. False if the place lies behind a file or a link, through which we would write elsewhere."""
    parent = folder
    for part in target.relative_to(folder).parts[:-1]:
        parent /= part
        if not os.path.lexists(parent):
            parent.mkdir()
        elif not stat.S_ISDIR(parent.lstat().st_mode):
            return False
    return True
