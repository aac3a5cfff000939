"""What a commit holds, and how a checkout differs from it. Submodules count as the folders that they fill."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from statemachines.workspace.repository import repository_at
from statemachines.workspace.source import git
from statemachines.workspace.source.marks import is_content_of
from statemachines.workspace.source.names import folders_of, is_within, source_among

_SUBMODULE = b"160000"
OWN_INDEX = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", f"core.hooksPath={os.devnull}"]
# Of `ls-files -sv`: entries with any tag but H, which `git status` passes over, and submodules.
_UNWATCHED = re.compile(rb"\0([^H]|H(?= 160000)) (\d+) [^\t]*\t([^\0]*)")
DIFF_TREE = ("diff-tree", "-r", "-z", "--relative", "--no-renames", "--ignore-submodules=none")


def uncommitted(folder: Path) -> set[bytes]:
    """The files that differ from HEAD or may, and the folders of which it knows nothing."""
    prefix = git.run(folder, "rev-parse", "--show-prefix")[:-1]
    status = git.records(
        folder, "status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty", "."
    )
    names = {entry[3:].removeprefix(prefix).rstrip(b"/") for entry in status}
    for _, mode, name in _unwatched(folder):
        names.add(name)
        if mode == _SUBMODULE and (submodule := _submodule(folder, name)):
            recorded = git.ask(folder, "rev-parse", "--verify", "-q", b"HEAD:./" + name)
            if recorded and git.commit_id(submodule, recorded):
                names.remove(name)
                inner = uncommitted(submodule) | differing(submodule, recorded, "HEAD")
                names.update(name + b"/" + other for other in inner)
    return names


def differing(folder: Path, old: str, new: str) -> set[bytes]:
    """The files that differ between two commits. A submodule that lacks either of its own is named whole."""
    names: set[bytes] = set()
    entries = git.records(folder, *DIFF_TREE, old, new, "--")
    for entry, name in zip(entries[::2], entries[1::2], strict=True):
        old_mode, new_mode, *commits, _ = entry[1:].decode().split()
        submodule = _submodule(folder, name) if old_mode == new_mode == _SUBMODULE.decode() else None
        if submodule and all(git.commit_id(submodule, commit) for commit in commits):
            names.update(name + b"/" + other for other in differing(submodule, *commits))
        else:
            names.add(name)
    return names


def filtered(folder: Path) -> set[bytes]:
    """The files in which a filter may hide an edit from `git status`. That of Git LFS hides none."""
    return set(git.records(folder, "ls-files", "-z", ".", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)"))


def overlooked(folder: Path) -> set[bytes]:
    """The files whose edits git has been told to pass over, with `--skip-worktree` or `--assume-unchanged`."""
    return {name for tag, _, name in _unwatched(folder) if tag == b"S" or tag.islower()}


def absent(folder: Path) -> set[bytes]:
    """The files that a sparse checkout leaves out."""
    return {name for tag, _, name in _unwatched(folder) if tag in b"Ss" and not _exists(folder, name)}


def check_out(
    folder: Path, commit: str, places: set[bytes], into: Path, *, in_full: bool = False
) -> Iterator[tuple[bytes, bytes | None]]:
    """Write under `into` what `commit` has in `places`, as git would check it out in `folder`.

    Gives each name and where its file now lies, or None for a submodule that has not fetched its commit.
    """
    sparse = set() if in_full else absent(folder)
    above = {parent for place in places for parent in folders_of(place)}
    files = []
    for entry in git.records(folder, "ls-tree", "-rz", commit):
        details, _, name = entry.partition(b"\t")
        if not details.startswith(_SUBMODULE):
            files += [name] if is_within(name, places) and name not in sparse else []
        elif (name in above or is_within(name, places)) and (submodule := _submodule(folder, name)):
            if recorded := git.commit_id(submodule, details.split()[2].decode()):
                inner = {b"."} if is_within(name, places) else _beneath(name, places)
                written = check_out(submodule, recorded, inner, into / "submodules" / os.fsdecode(name))
                yield from ((name + b"/" + other, path) for other, path in written)
            else:
                yield name, None
    if files := source_among(files):
        old_attributes = any(name.endswith(b".gitattributes") for name in (*places, *files))
        top = _write(folder, commit, files, into, old_attributes=old_attributes)
        yield from ((name, top + name) for name in files)


def committed_content(folder: Path, commit: str, name: bytes, mark: bytes) -> bytes | None:
    """The content that `mark` stands for, if `commit` has it under `name`, as stored or as checked out."""
    for form in ("blob", "--filters"):
        with git.start(folder, "cat-file", form, commit.encode() + b":./" + name) as reading:
            content = reading.communicate()[0]
        if reading.returncode == 0 and is_content_of(mark, content):
            return content
    return None


def _write(folder: Path, commit: str, names: list[bytes], into: Path, *, old_attributes: bool) -> bytes:
    """Through an index of our own, so that the user's is left alone. Gives the folder in which the files lie."""
    prefix, tree = git.run(folder, "rev-parse", "--show-prefix")[:-1], into / "files"
    tree.mkdir(parents=True)
    with TemporaryDirectory() as scratch:
        own = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git.run(folder, *OWN_INDEX, "read-tree", commit, feed=b"", **own)
        # Git reads attributes from the work tree first. An empty one has none, but lacks a filter's own script too.
        if old_attributes:
            own["GIT_WORK_TREE"], names = str(tree), [prefix + name for name in names]
        arguments = "checkout-index", "-f", "-z", "--stdin", f"--prefix={tree}/"
        git.run(folder, *OWN_INDEX, *arguments, feed=b"\0".join([*names, b""]), **own)
    return os.fsencode(tree) + b"/" + prefix


def _unwatched(folder: Path) -> list[tuple[bytes, bytes, bytes]]:
    return _UNWATCHED.findall(b"\0" + git.run(folder, "ls-files", "-zsv"))


def _submodule(folder: Path, name: bytes) -> Path | None:
    """Its folder, if it is checked out."""
    return inner if repository_at(inner := folder / os.fsdecode(name)) else None


def _exists(folder: Path, name: bytes) -> bool:
    return os.path.lexists(folder / os.fsdecode(name))


def _beneath(folder: bytes, places: set[bytes]) -> set[bytes]:
    return {place[len(folder) + 1 :] for place in places if place.startswith(folder + b"/")}
