"""The changes between two snapshots, written as git writes them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeGuard

from statemachines.workspace.source.hunks import hunks_of, similar
from statemachines.workspace.source.manifests import Change
from statemachines.workspace.source.marks import EXECUTABLE, LINK, is_content_of
from statemachines.workspace.source.names import path_of
from statemachines.workspace.source.store import Gap

Reader = Callable[[bytes, bytes], bytes | Gap]
"""Gives the content for a name and a mark."""

MAX_RENAME_CANDIDATES = 1000
"""Past this many added and removed files, only a file that moved unchanged is seen as renamed."""

_BATCH_BYTES = 2**20  # of content that one git process compares; each file counts for at least a hundredth
_MODES = {EXECUTABLE: "100755", LINK: "120000"}
_NEEDS_QUOTES = re.compile('[\0-\x1f\x7f"\\\\]')


class FilePatch(NamedTuple):
    path: str
    """The new path, if the file was renamed."""
    text: str


class _Side(NamedTuple):
    name: bytes
    mark: bytes

    @property
    def mode(self) -> str:
        return _MODES.get(self.mark[:1], "100644")

    @property
    def is_link(self) -> bool:
        return self.mark.startswith(LINK)


class _Delta(NamedTuple):
    name: bytes
    old: _Side | None
    new: _Side | None

    @property
    def changes_type(self) -> bool:
        return bool(self.old and self.new and self.old.is_link != self.new.is_link)

    def contents(self, read: Reader) -> tuple[bytes, bytes] | Gap:
        """Those of a file that only moved or changed its mode are not needed, and read as empty."""
        if self.old and self.new and self.old.mark[1:] == self.new.mark[1:] and not self.changes_type:
            return b"", b""
        old, new = (read(*side) if side else b"" for side in (self.old, self.new))
        return new if isinstance(new, Gap) else old if isinstance(old, Gap) else (old, new)


def patches(changes: list[Change], read: Reader) -> Iterator[FilePatch]:
    batch, size = [], 2 * _BATCH_BYTES // 3  # the first is smaller, for a reader who wants only the start
    for delta in _deltas(changes, read):
        contents = delta.contents(read)
        batch.append((delta, contents))
        size += _BATCH_BYTES // 100 + (0 if isinstance(contents, Gap) else sum(map(len, contents)))
        if size >= _BATCH_BYTES:
            yield from _write(batch)
            batch, size = [], 0
    yield from _write(batch)


def _deltas(changes: list[Change], read: Reader) -> Iterator[_Delta]:
    removed = [_Side(name, old) for name, old, new in changes if old and not new]
    added = [_Side(name, new) for name, old, new in changes if new and not old]
    origins = _moved(removed, added)
    origins |= _moved_and_edited(sorted({*removed} - {*origins.values()}), sorted({*added} - {*origins}), read)
    renamed = set(origins.values())
    for name, old_mark, new_mark in changes:
        old, new = (_Side(name, mark) if mark else None for mark in (old_mark, new_mark))
        if old not in renamed:
            yield _Delta(name, origins.get(new, old) if new else old, new)


def _moved(removed: list[_Side], added: list[_Side]) -> dict[_Side, _Side]:
    """The origin of each added file that a removed one equals. Files that keep their base name pair up first."""
    origins: dict[_Side, _Side] = {}
    for label in (os.path.basename, lambda name: b""):
        waiting, taken = defaultdict(list), set(origins.values())
        for side in reversed(removed):
            if side not in taken and not is_content_of(side.mark, b""):
                waiting[label(side.name), side.is_link, side.mark[1:]].append(side)
        for side in added:
            if side not in origins and (equal := waiting[label(side.name), side.is_link, side.mark[1:]]):
                origins[side] = equal.pop()
    return origins


def _moved_and_edited(removed: list[_Side], added: list[_Side], read: Reader) -> dict[_Side, _Side]:
    if not (removed and added) or len(removed) + len(added) > MAX_RENAME_CANDIDATES:
        return {}
    old, new = (
        {side: text for side in sides if not side.is_link and _is_text(text := read(*side)) and text}
        for sides in (removed, added)
    )
    origins, targets = list(old), list(new)
    return {targets[to]: origins[of] for to, of in similar(list(old.values()), list(new.values())).items()}


def _is_text(content: bytes | Gap) -> TypeGuard[bytes]:
    return isinstance(content, bytes) and b"\0" not in content[:8000]  # as git tells them apart


def _write(batch: list[tuple[_Delta, tuple[bytes, bytes] | Gap]]) -> Iterator[FilePatch]:
    texts = {delta: pair for delta, pair in batch if not isinstance(pair, Gap) and all(map(_is_text, pair))}
    hunks = dict(zip(texts, hunks_of(list(texts.values())), strict=True))
    for delta, contents in batch:
        if isinstance(contents, Gap):
            text = _not_kept(delta, contents)
        elif delta.changes_type:  # which git writes as a removal and an addition
            halves = [(delta._replace(new=None), (contents[0], b"")), (delta._replace(old=None), (b"", contents[1]))]
            text = "".join(half.text for half in _write([*halves]))
        else:
            text = "".join(f"{line}\n" for line in _header(delta)) + _body(delta, hunks.get(delta))
        yield FilePatch(path_of(delta.name), text)


def _not_kept(delta: _Delta, gap: Gap) -> str:
    name, old, new = delta
    what = "changed" if old and new else "added" if new else "deleted"
    mode = f" from mode {old.mode} to {new.mode}" if old and new and old.mode != new.mode else ""
    return f"{_quoted(name)} was {what}{mode}; its content is not kept, because {gap.value}\n"


def _header(delta: _Delta) -> Iterator[str]:
    name, old, new = delta
    yield f"diff --git {_quoted(b'a/' + (old.name if old else name))} {_quoted(b'b/' + name)}"
    if old and new:
        if old.mode != new.mode:
            yield from (f"old mode {old.mode}", f"new mode {new.mode}")
        if old.name != new.name:
            yield from (f"rename from {_quoted(old.name)}", f"rename to {_quoted(new.name)}")
        if old.is_link and old.mark != new.mark:
            yield f"index 0000000..0000000 {old.mode}"  # the one place where git names a mode that stays
    elif old:
        yield f"deleted file mode {old.mode}"
    elif new:
        yield f"new file mode {new.mode}"


def _body(delta: _Delta, hunks: bytes | None) -> str:
    sides = (b"a/", delta.old), (b"b/", delta.new)
    old, new = (_quoted(prefix + side.name) if side else "/dev/null" for prefix, side in sides)
    if hunks is None:
        return f"Binary files {old} and {new} differ\n"
    old, new = (label + "\t" * (" " in label) for label in (old, new))
    return f"--- {old}\n+++ {new}\n{hunks.decode(errors='backslashreplace')}" if hunks else ""


def _quoted(name: bytes) -> str:
    if not _NEEDS_QUOTES.search(path := path_of(name)):
        return path
    return '"' + re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], name).decode() + '"'
