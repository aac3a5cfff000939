"""Making the commit and moving HEAD to it. No file in the checkout is written, and other staging stays."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from statemachines.kernel.errors import Reason, Unavailable, require
from statemachines.workspace.repository import repository_at
from statemachines.workspace.shipping import history
from statemachines.workspace.shipping.drafts import Draft
from statemachines.workspace.shipping.entries import Conflict, Entries, Entry, entry, index_info, merged
from statemachines.workspace.source import git

_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Head(NamedTuple):
    branch: str | None
    commit: str | None
    """None before the first commit."""


def head_of(top: Path) -> Head:
    branch = git.ask(top, "symbolic-ref", "-q", "HEAD")
    return Head(branch and branch.removeprefix("refs/heads/"), git.commit_id(top, "HEAD"))


def at_rest(top: Path) -> Iterator[Reason]:
    """No merge, rebase or the like is under way, and no file has a conflict."""
    repository = repository_at(top)
    begun = [what for name, what in _UNDER_WAY.items() if repository and (repository.git_dir / name).exists()]
    if begun or git.run(top, "ls-files", "--unmerged"):
        message = f"a {begun[-1]} is under way" if begun else "some files have conflicts"
        yield Reason("git-busy", message, "finish or abort what `git status` shows, then repeat this")


def make_commit(top: Path, tree: str, parent: str | None, message: str, *, final: bool) -> str:
    """No branch has it yet. A final one is signed if the user's commits are."""
    signed = final and git.ask(top, "config", "--type=bool", "commit.gpgSign") == "true"
    options = ["-S" if signed else "--no-gpg-sign", *(["-p", parent] if parent else ())]
    return _write(top, "-c", "i18n.commitEncoding=UTF-8", "commit-tree", *options, tree, feed=message.encode())


def land(top: Path, head: Head, draft: Draft, commit: str, title: str) -> dict[bytes, Path]:
    """Gives the kept copy of each staged version that the commit has superseded.

    The index moves first. A kill between the two then leaves the change staged, and never its reversal.
    """
    require([*at_rest(top), *_still_at(top, head)])
    was = {**draft.old, **{name: found for name, found in _staged(top, head).items() if name in draft.new}}
    wanted, superseded = {**was}, dict[bytes, Path]()
    for name, staged in was.items():
        try:
            wanted[name] = _restaged(top, draft, name, staged)
        except Conflict:
            # If the user has gone on from it to what was reviewed, their next commit must not bring it back.
            if name in draft.on_disk:
                wanted[name] = draft.new[name]
                superseded |= {name: _keep(top, name, staged)} if staged else {}
    moved = {name: found for name, found in wanted.items() if found != was[name]}
    _stage(top, moved, commit)
    try:
        _write(top, "update-ref", "-m", f"commit: {title}", "HEAD", commit, head.commit or "")
    except Unavailable:
        require(_still_at(top, head))
        _stage(top, {name: was[name] for name in moved}, commit)
        raise
    git.ask(top, "update-index", "-q", "--refresh")
    return superseded


def _keep(top: Path, name: bytes, staged: Entry) -> Path:
    """Only the index had it, and `git gc` drops an object that nothing names."""
    repository = repository_at(top)
    assert repository
    copy = repository.common_dir / "statemachines/unstaged" / staged.object[:12] / os.fsdecode(name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(next(history.objects(top, [staged.object])))
    return copy


def _still_at(top: Path, head: Head) -> Iterator[Reason]:
    """HEAD stays where it is while a commit is being made."""
    if head_of(top) != head:
        yield Reason("head-moved", "HEAD moved while the commit was being made", "repeat this", retryable=True)


def _staged(top: Path, head: Head) -> dict[bytes, Entry | None]:
    """Where the index differs from HEAD."""
    options = "--cached", "-z", "--no-renames", "--ignore-submodules=none", "--ita-invisible-in-index"
    records = git.records(top, "diff-index", *options, head.commit or history.empty_tree(top), "--")
    return {name: entry(*details.split()[1:4:2]) for details, name in zip(records[::2], records[1::2], strict=True)}


def _restaged(top: Path, draft: Draft, name: bytes, staged: Entry | None) -> Entry | None:
    """What the user has staged of their own stays staged, on top of the commit."""
    if staged and staged == draft.earlier.get(name):
        return draft.new[name]
    return merged(top, draft.old[name], staged, draft.new[name])


def _stage(top: Path, entries: Entries, any_object: str) -> None:
    _write(top, "update-index", "-z", "--index-info", feed=index_info(entries, any_object))


def _write(top: Path, *arguments: str, feed: bytes = b"") -> str:
    """Git can make the commit: it knows the author, can sign if signing is on, and is not locked."""
    with git.start(top, *arguments) as writing:
        output, complaint = writing.communicate(feed)
    if writing.returncode:
        message = f"git cannot make the commit: {complaint.decode(errors='replace').strip()}"
        raise Unavailable(Reason("commit-failed", message, "make `git commit` work here, then repeat this"))
    return output.decode().strip()
