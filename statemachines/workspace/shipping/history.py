"""Reading commits as they are stored, whatever the user's configuration, grafts and replacements say."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from statemachines.evidence.proof import Fingerprint
from statemachines.evidence.validity import Commit
from statemachines.kernel.errors import InvalidInput, Reason, Unavailable
from statemachines.workspace.source import git

AS_STORED = "--no-replace-objects"
_DIFF = (AS_STORED, "-c", "core.quotePath=false", "-c", "diff.suppressBlankEmpty=false", "diff-tree", "-r")
_RAW = (*_DIFF, "-z", "--no-renames", "--ignore-submodules=none")
# Git merges two edits cleanly unless they touch, so one line around each is the same after a clean rebase.
_PATCH = (
    *(*_DIFF, "-p", "--text", "--ignore-submodules=none", "--submodule=short"),
    *("-M", "-l1000", "--diff-algorithm=myers", "--indent-heuristic"),
)
_POSITIONS = re.compile(rb"^(?:index |(?:dis)?similarity index |(@@) ).*", re.MULTILINE)


def top_of(folder: Path) -> Path:
    """The project lies in a git repository."""
    if (repository := git.repository_of(folder)) is None:
        message = f"{folder} is not in a git repository, or git is not installed"
        raise Unavailable(Reason("no-repository", message, "run this in a clone of the project"))
    return repository.top


def objects(top: Path, ids: Sequence[str]) -> Iterator[bytes]:
    """What each of these objects holds."""
    batch, at = git.run(top, AS_STORED, "cat-file", "--batch", feed="".join(f"{id}\n" for id in ids).encode()), 0
    for _ in ids:
        start = batch.index(b"\n", at) + 1
        size = batch[at:start].split()[-1]
        at = start + int(size) + 1 if size.isdigit() else start
        yield batch[start : at - 1]


def commits(top: Path, ids: Sequence[str]) -> list[Commit]:
    found = []
    for id, content in zip(ids, objects(top, ids), strict=True):
        head, _, body = content.partition(b"\n\n")
        headers = [line.partition(" ") for line in head.decode(errors="replace").split("\n")]
        named = {key: value for key, _, value in reversed(headers)}
        message = body.decode(errors="replace")
        with suppress(LookupError, ValueError):
            message = body.decode(named["encoding"])
        found.append(Commit(id, named["tree"], tuple(value for key, _, value in headers if key == "parent"), message))
    return found


def named_by(top: Path, revision: str) -> tuple[list[Commit], set[str]]:
    """The commits of a revision or range, oldest first, and those of them behind which a shallow clone hides more.

    A merge stands for all that it brings in.
    """
    if ".." not in revision:
        if (id := git.commit_id(top, revision)) is None:
            raise _unknown(revision)
        if not (alone := commits(top, [id]))[0].is_merge:
            return alone, set()
        if not has(top, first := alone[0].parents[0]):
            return alone, {id}
        revision = f"{first}..{id}"
    listed = git.ask(
        top, AS_STORED, "rev-list", "--parents", "--topo-order", "--reverse", "--end-of-options", revision, "--"
    )
    if listed is None:
        raise _unknown(revision)
    parents = {id: tuple(others) for id, *others in map(str.split, listed.splitlines())}
    found = commits(top, [*parents])
    return found, {commit.id for commit in found if commit.parents != parents[commit.id]}


def _unknown(revision: str) -> InvalidInput:
    fix = "name a commit, or a range such as origin/main..HEAD; a shallow clone may need `git fetch --unshallow`"
    return InvalidInput.of(f"revision: git knows no {revision}", fix=fix)


def has(top: Path, commit: str) -> bool:
    return git.commit_id(top, commit) is not None


def with_line(top: Path, line: str, head: str, since: str | None) -> list[Commit]:
    """The commits after `since` whose message has this line, newest first."""
    search = (
        "rev-list",
        "--ignore-missing",
        "--fixed-strings",
        f"--grep={line}",
        head,
        *([f"^{since}"] if since else ()),
    )
    found = commits(top, git.run(top, "-c", "i18n.logOutputEncoding=UTF-8", *search, "--").decode().split())
    return [commit for commit in found if line in commit.message.split("\n")]


def differences(top: Path, parent: str | None, tree: str) -> dict[bytes, list[bytes]]:
    """For each changed file: its old and new mode, its old and new object, and a letter for how it changed."""
    records = git.records(top, *_RAW, parent or empty_tree(top), tree, "--")
    return {name: details[1:].split() for details, name in zip(records[::2], records[1::2], strict=True)}


def fingerprint(top: Path, parent: str | None, tree: str) -> Fingerprint:
    files = differences(top, parent, tree).items()
    old, new = (digest_of({name: details[side:4:2] for name, details in files}) for side in (0, 1))
    patch = git.run(top, *_PATCH, parent or empty_tree(top), tree, "--", GIT_DIFF_OPTS="-u1")
    return Fingerprint(parent, old, new, sha256(_POSITIONS.sub(rb"\1", patch)).hexdigest()[:32])


def digest_of(files: dict[bytes, list[bytes]]) -> str:
    """Of these names, each with its mode and object."""
    return sha256(b"\0".join(b" ".join([*details, name]) for name, details in files.items())).hexdigest()[:32]


def is_clean_merge(top: Path, commit: Commit) -> bool:
    """Whether git alone would have made this tree of the parents."""
    return git.ask(top, AS_STORED, "merge-tree", "--write-tree", *commit.parents) == commit.tree


def empty_tree(top: Path) -> str:
    return git.run(top, "hash-object", "-t", "tree", "--stdin").decode().strip()
