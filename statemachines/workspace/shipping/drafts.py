"""The tree that is HEAD with a reviewed change. It is made from kept content, whatever the checkout holds by now."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from statemachines.evidence.authorship import Change
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Reason, Refused, require
from statemachines.workspace.project_files import content_of
from statemachines.workspace.repository import repository_at
from statemachines.workspace.shipping import history
from statemachines.workspace.shipping.entries import (
    EXECUTABLE,
    LINK,
    PLAIN,
    SUBMODULE,
    Conflict,
    Entry,
    entries_in,
    index_info,
    merged,
    own_index,
    store,
)
from statemachines.workspace.snapshot import Snapshots
from statemachines.workspace.source import commits, credentials, git, marks
from statemachines.workspace.source.names import folders_of, names_of, path_of
from statemachines.workspace.source.store import Gap

_KEY_HEADER_BYTES = 4096
_MODES = {marks.PLAIN: PLAIN, marks.EXECUTABLE: EXECUTABLE, marks.LINK: LINK}


class Draft(NamedTuple):
    tree: str
    old: dict[bytes, Entry | None]
    new: dict[bytes, Entry | None]
    """Both are of the files that it changes, from the repository's top."""
    earlier: dict[bytes, Entry | None]
    """Those that held reviewed edits when the work began, as they were then."""
    on_disk: set[bytes]
    """Those that the checkout still has as they were reviewed."""
    left_out: tuple[str, ...]


class _File(NamedTuple):
    """A file's marks in the three snapshots of a change."""

    name: bytes
    before: bytes | None
    start: bytes | None
    after: bytes | None


class Drafter:
    """Names are from the checkout's root, but for those of entries."""

    def __init__(self, snapshots: Snapshots, checkout: Path, top: Path, head: str | None) -> None:
        self._snapshots, self._checkout, self._top, self._head = snapshots, checkout, top, head
        self._prefix = b"" if checkout == top else os.fsencode(checkout.relative_to(top)) + b"/"
        self._base = head or history.empty_tree(top)
        self._held = entries_in(top, self._base)

    def draft(self, change: Change, withheld: Collection[str], named: Collection[str]) -> Draft:
        """`withheld` files stay out. So do untracked credentials, unless they are `named`."""
        every, allowed, unwanted = self._files(change), names_of(named), names_of(withheld)
        unwanted |= {file.name for file in every if file.name not in allowed and self._is_credential(file)}
        places: dict[bytes | None, list[_File]] = {}
        for file in every:
            if file.name not in unwanted:
                places.setdefault(self._repository_around(file.name), []).append(file)
        files = places.pop(None, [])
        wanted = dict(self._applied(files))
        wanted |= {self._prefix + name: self._submodule(name, inner) for name, inner in places.items() if name}
        new = {name: found for name, found in wanted.items() if found != self._held.get(name)}
        earlier = {self._prefix + f.name: self._kept(f.name, f.start) for f in files if f.before != f.start != f.after}
        left_out = tuple(path_of(file.name) for file in every if file.name in unwanted)
        on_disk = {self._prefix + file.name for file in files if file.after and self._is_on_disk(file.name, file.after)}
        old = {name: self._held.get(name) for name in new}
        return Draft(self._tree_with(new), old, new, earlier, on_disk, left_out)

    def _files(self, change: Change) -> list[_File]:
        sides = [self._snapshots.files(snapshot) for snapshot in (change.before, change.start, change.after)]
        names = {name for side in sides[::2] for name, _ in side.items() ^ sides[1].items()}
        return [_File(name, *(side.get(name) for side in sides)) for name in sorted(names)]

    def _is_credential(self, file: _File) -> bool:
        """One that git tracked was kept, and the reviewer saw it."""
        if file.after is None or self._prefix + file.name in self._held:
            return False
        if not isinstance(gap := self._snapshots.content(file.name, file.after), Gap):
            return False
        start = content_of(self._checkout / os.fsdecode(file.name), _KEY_HEADER_BYTES) or b""
        return gap is Gap.CREDENTIAL or credentials.is_named_like_one(file.name) or credentials.is_private_key(start)

    def _repository_around(self, name: bytes) -> bytes | None:
        for folder in reversed([*folders_of(name)]):
            held, path = self._held.get(self._prefix + folder), self._checkout / os.fsdecode(folder)
            if (held and held.mode == SUBMODULE) or (not path.is_symlink() and repository_at(path)):
                return folder
        return None

    def _applied(self, files: list[_File]) -> Iterator[tuple[bytes, Entry | None]]:
        """Where HEAD no longer has a file as the work found it, the edit is merged in, as a rebase would do."""
        reviewed, conflicts = self._as_reviewed(files), []
        held = {file.name: found for file in files if (found := self._held.get(self._prefix + file.name))}
        contents = dict(zip(held, history.objects(self._top, [found.object for found in held.values()]), strict=True))
        for file in files:
            ours, theirs = held.get(file.name), reviewed.get(file.name)
            try:
                if ours == theirs:
                    continue
                base = self._as_found(file, ours, contents.get(file.name))
                if base and theirs and file.before and file.after and file.before[:1] == file.after[:1]:
                    theirs = theirs._replace(mode=base.mode)
                yield self._prefix + file.name, merged(self._top, base, ours, theirs)
            except Conflict:
                conflicts.append(file.name)
        require(_head_takes_the_change(conflicts))

    def _as_found(self, file: _File, held: Entry | None, content: bytes | None) -> Entry | None:
        """What the reviewed edit is an edit of. The user may have committed the earlier edits since."""
        for mark in dict.fromkeys([file.before, file.start]):
            if held is None and mark is None:
                return None
            if held and mark and content is not None and self._is_checkout_of(file.name, content, mark):
                return held._replace(mode=_MODES.get(mark[:1], held.mode))
        if file.before and (found := self._kept(file.name, file.before)):
            return found
        raise Conflict

    def _is_checkout_of(self, name: bytes, content: bytes, mark: bytes) -> bool:
        is_plainly_so = marks.is_content_of(mark, content)
        return is_plainly_so or commits.committed_content(self._checkout, self._base, name, mark) is not None

    def _as_reviewed(self, files: list[_File]) -> dict[bytes, Entry]:
        """Git itself adds those that are still on disk, which may be too large to have been kept."""
        wanted = {file.name: file.after for file in files if file.after}
        on_disk = [name for name, mark in wanted.items() if self._is_on_disk(name, mark)]
        with own_index(self._top) as index:
            index.run("read-tree", self._base)
            feed = b"".join(self._prefix + name + b"\0" for name in on_disk)
            index.run("update-index", "--add", "--replace", "-z", "--stdin", feed=feed)
            added = entries_in(self._top, index.tree())
        found = {name: added.get(self._prefix + name) for name in on_disk if self._is_on_disk(name, wanted[name])}
        found = {name: found.get(name) or self._kept(name, mark) for name, mark in wanted.items()}
        require(_content_is_at_hand([name for name, each in found.items() if each is None]))
        return {name: each for name, each in found.items() if each}

    def _is_on_disk(self, name: bytes, mark: bytes) -> bool:
        path = self._checkout / os.fsdecode(name)
        is_direct = os.path.realpath(path.parent) == os.fspath(path.parent)
        return is_direct and mark[:1] in _MODES and marks.examine(os.fsencode(path))[0] == mark

    def _kept(self, name: bytes, mark: bytes | None) -> Entry | None:
        if mark is None or isinstance(content := self._snapshots.content(name, mark), Gap):
            return None
        mode, full_name = _MODES[mark[:1]], self._prefix + name
        is_filtered = mode != LINK and not (b"\r\n" in content and self._is_held_with_crlf(full_name))
        return Entry(mode, store(self._top, content, full_name if is_filtered else None))

    def _is_held_with_crlf(self, name: bytes) -> bool:
        """`git add` leaves the line endings of such a file alone, and `hash-object` does not know that."""
        held = self._held.get(name)
        return held is not None and b"\r\n" in next(history.objects(self._top, [held.object]))

    def _submodule(self, name: bytes, files: list[_File]) -> Entry:
        """Changes that the work made in a submodule are first committed there, with nothing else."""
        held, folder = self._held.get(self._prefix + name), self._checkout / os.fsdecode(name)
        wanted = {file.name[len(name) + 1 :]: file.after for file in files if file.before != file.after}
        if held and repository_at(folder) and history.has(folder, held.object):
            head = git.commit_id(folder, "HEAD") or held.object
            there = entries_in(folder, head)

            def is_there(inner: bytes, mark: bytes | None) -> bool:
                if mark is None or inner not in there:
                    return mark is None and inner not in there
                has_content = commits.committed_content(folder, head, inner, mark) is not None
                return has_content and there[inner].mode == _MODES.get(mark[:1])

            if all(map(is_there, wanted, wanted.values())) and commits.differing(folder, held.object, head) <= {
                *wanted
            }:
                return Entry(SUBMODULE, head)
        message = f"the change reaches into {path_of(name)}, which is a repository of its own"
        fix = f"commit just that part in {path_of(name)}, then repeat this; a new submodule is committed by hand"
        raise Refused(Reason("in-a-submodule", message, fix))

    def _tree_with(self, new: dict[bytes, Entry | None]) -> str:
        with own_index(self._top) as index:
            index.run("read-tree", self._base)
            index.run("update-index", "-z", "--index-info", feed=index_info(new, self._base))
            tree = index.tree()
        # Git silently drops whatever stands where a new file or its folder goes.
        require(_head_takes_the_change(history.differences(self._top, self._head, tree).keys() ^ new.keys()))
        return tree


def _head_takes_the_change(conflicts: Collection[bytes]) -> Iterator[Reason]:
    """The reviewed change applies to HEAD without a conflict."""
    if conflicts:
        message = (
            f"HEAD does not have {listing(sorted(map(path_of, conflicts)))} as the work found it, and the edits clash"
        )
        fix = "commit first what the work built on, such as an earlier task; or have the work reviewed as it is now"
        yield Reason("head-conflicts", message, fix)


def _content_is_at_hand(lost: Collection[bytes]) -> Iterator[Reason]:
    """The reviewed content of each file is still stored, or is still in the checkout."""
    if lost:
        message = f"{listing(map(path_of, lost))} changed after the review, and the reviewed content is not kept"
        yield Reason("content-gone", message, "put the file back, or have the work reviewed as it is now")
