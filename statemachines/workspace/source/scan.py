"""What each source file holds now, reading only those that may have been written since the last scan."""

import marshal
import os
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress
from operator import not_
from pathlib import Path
from typing import Self

from statemachines.workspace import evidence
from statemachines.workspace.repository import repository_at
from statemachines.workspace.source.listing import Listing, list_folder, listing_of, walk
from statemachines.workspace.source.marks import FOLDER_MARK, LINK, MARK_SIZE, examine
from statemachines.workspace.source.names import source_among
from statemachines.workspace.stamps import UNTRUSTED, stamp_of

_CACHE_FORMAT = 2
_RUN = 256


class Scan:
    """Files in the order of their names, as flat arrays, which load and save far faster than a record for each."""

    def __init__(self, names: bytes = b"", marks: bytes = b"", stamps: bytes = b"") -> None:
        self.names = names.split(b"\0") if names else []
        self.marks = bytearray(marks)
        self.stamps = array("q", stamps)
        self.index_stamp = UNTRUSTED
        self.doubtful: set[bytes] = set()
        self.unkept: set[bytes] = set()
        """The files whose content the store may lack, for as long as it is in this `generation`."""
        self.generation = 0
        self.untracked: set[bytes] = set()
        self._saved_notes: object = None

    @classmethod
    def load(cls, cache: Path) -> Self:
        with suppress(OSError, ValueError, EOFError, TypeError):
            content = memoryview(cache.read_bytes())
            if content[:4] == _checksum(content[4:]):
                *arrays, notes = marshal.loads(content[4:])
                loaded = cls(*arrays)
                loaded.index_stamp, loaded.generation, doubtful, unkept = loaded._saved_notes = notes
                loaded.doubtful, loaded.unkept = set(doubtful), set(unkept)
                return loaded
        return cls()

    def save(self, cache: Path) -> None:
        if (notes := (self.index_stamp, self.generation, self.doubtful, self.unkept)) == self._saved_notes:
            return
        content = marshal.dumps((b"\0".join(self.names), self.marks, self.stamps, notes))
        with suppress(OSError), evidence.writing(cache, durable=False) as file:
            file.writelines([_checksum(content), content])

    def put(self, name: bytes, mark: bytes, stamp: int) -> None:
        self._splice(self.place_of(name), [name], mark, [stamp])
        self.unkept.add(name)

    def mark_at(self, place: int) -> bytes:
        return bytes(self.marks[place * MARK_SIZE : (place + 1) * MARK_SIZE])

    def drop(self, place: range) -> None:
        if place:
            self._splice(place, [], b"", [])

    def place_of(self, name: bytes) -> range:
        """Where `name` is; or an empty range where it would go."""
        start = bisect_left(self.names, name)
        return range(start, start + (self.names[start : start + 1] == [name]))

    def beneath(self, folder: bytes) -> range:
        return range(bisect_left(self.names, folder + b"/"), bisect_left(self.names, folder + b"0"))  # "/" + 1

    def links(self) -> list[bytes]:
        kinds = self.marks[::MARK_SIZE]
        return list(compress(self.names, map(LINK[0].__eq__, kinds))) if LINK in kinds else []

    def _splice(self, place: range, names: list[bytes], marks: bytes, stamps: list[int]) -> None:
        self.names[place.start : place.stop] = names
        self.marks[place.start * MARK_SIZE : place.stop * MARK_SIZE] = marks
        self.stamps[place.start : place.stop] = array("q", stamps)
        self._saved_notes = None


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content, _CACHE_FORMAT).to_bytes(4)


def scan(checkout: Path, exclude: set[bytes], cache: Path, *, names_only: bool = False) -> Scan:
    """With `names_only` no file is read, and the marks are not to be relied on or saved."""
    top = os.fsencode(checkout) + b"/"
    with list_folder(checkout, vouch=True) as finish_listing:
        files = Scan.load(cache)
        listing = finish_listing()

    for path in exclude:
        files.drop(files.place_of(path))
        files.drop(files.beneath(path))
    touched = set(_touched(top, files, listing))
    differing = _in_only_one(sorted(listing.names), files.names)
    unlisted = {name for name in differing if files.place_of(name)}
    unread = _to_read((differing | touched) - unlisted, exclude)
    while unread:
        name = unread.pop()
        mark, stamp = examine(top + name, unread=names_only)
        if mark == FOLDER_MARK:
            nested = _listing_within(top, name, listing.names)
            inner = {name + b"/" + other for other in nested.names}
            listing.untracked.update(name + b"/" + other for other in nested.untracked)
            unread += _to_read((inner - unlisted) | (inner & touched), exclude)
            unlisted -= inner
            listing.doubtful.update(inner)
        if mark is None or mark == FOLDER_MARK:
            files.drop(files.place_of(name))
        else:
            files.put(name, mark, stamp)
    for name in sorted(unlisted, reverse=True):
        files.drop(files.place_of(name))
    for link in files.links():  # git lists the files of a folder that a link has replaced, until that is staged
        files.drop(files.beneath(link))

    files.index_stamp, files.doubtful, files.untracked = listing.index_stamp, listing.doubtful, listing.untracked
    return files


def _in_only_one(listed: list[bytes], known: list[bytes]) -> set[bytes]:
    """Of two sorted lists. Most runs of names are the same in both, and comparing those is faster than hashing them."""
    differing, start = set(), 0
    for place in range(0, len(known), _RUN):
        run = known[place : place + _RUN]
        end = bisect_right(listed, run[-1], start)
        if listed[start:end] != run:
            differing |= set(listed[start:end]) ^ set(run)
        start = end
    return differing.union(listed[start:])


def _touched(top: bytes, files: Scan, listing: Listing) -> Iterator[bytes]:
    """The known files that no longer match their stamps.

    Asking for each file's status is most of a scan's cost, and git does it faster. A file that matched an entry of
    git's index last time, and matches the same entry now, has the same ctime to the second. Its stamp was taken
    after that second, so it has not been written since.
    """
    places: Iterable[int] = range(len(files.names))
    if listing.index_stamp == files.index_stamp != UNTRUSTED:
        doubted = (place for name in listing.doubtful | files.doubtful for place in files.place_of(name))
        places = {*doubted, *compress(places, map(not_, files.stamps))}
    for place in places:
        name = files.names[place]
        try:
            if stamp_of(os.lstat(top + name)) != files.stamps[place]:
                yield name
        except OSError:
            yield name


def _to_read(names: set[bytes], exclude: set[bytes]) -> list[bytes]:
    """Last first, so that popping them appends to the arrays."""
    return sorted(source_among(names, exclude), reverse=True)


def _listing_within(top: bytes, name: bytes, listed: list[bytes]) -> Listing:
    """The files of a submodule or a nested repository are source. Those of a nested worktree are not."""
    folder, nothing = Path(os.fsdecode(top + name)), Listing([], set(), UNTRUSTED, set())
    if repository := repository_at(folder):
        return nothing if repository.is_linked_worktree else listing_of(folder)
    prefix = name + b"/"
    was_a_file = any(other.startswith(prefix) for other in listed)
    return nothing if was_a_file else walk(folder)  # a submodule that is not checked out, where git does not look
