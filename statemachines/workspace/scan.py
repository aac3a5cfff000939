"""What each source file holds now, reading only those that may have been written since the last scan."""

import errno
import hashlib
import marshal
import os
import stat
import time
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress
from operator import not_
from pathlib import Path
from typing import Self

from statemachines.workspace import evidence
from statemachines.workspace.listing import Listing, list_folder, names_in, walk
from statemachines.workspace.paths import FOLDER
from statemachines.workspace.repository import repository_at
from statemachines.workspace.stamps import SECOND, UNTRUSTED, stamp_of, trusted_stamp

# A file's mark is one of these letters, then a SHA-256.
PLAIN, EXECUTABLE, LINK, UNREADABLE = b"f", b"x", b"l", b"?"
MARK_SIZE = 33
_FOLDER = b"d"

_CACHE_FORMAT = 1
_OURS = f"/{FOLDER}/".encode()


class Scan:
    """Files in the order of their names, as flat arrays, which load and save far faster than a record for each."""

    def __init__(self, names: bytes = b"", marks: bytes = b"", stamps: bytes = b"", index: int = UNTRUSTED) -> None:
        self.names = names.split(b"\0") if names else []
        self.marks = bytearray(marks)
        self.stamps = array("q", stamps)
        self.index_stamp = index
        self.doubtful: set[bytes] = set()
        self.is_saved = True

    @classmethod
    def load(cls, cache: Path) -> Self:
        with suppress(OSError, ValueError, EOFError, TypeError):
            content = memoryview(cache.read_bytes())
            if content[:4] == _checksum(content[4:]):
                *arrays, doubtful = marshal.loads(content[4:])
                loaded = cls(*arrays)
                loaded.doubtful = doubtful
                return loaded
        return cls()

    def save(self, cache: Path) -> None:
        content = marshal.dumps((b"\0".join(self.names), self.marks, self.stamps, self.index_stamp, self.doubtful))
        with suppress(OSError), evidence.writing(cache, durable=False) as file:
            file.writelines([_checksum(content), content])

    def put(self, name: bytes, mark: bytes, stamp: int) -> None:
        self._splice(self.place_of(name), [name], mark, [stamp])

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
        self.is_saved = False


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content, _CACHE_FORMAT).to_bytes(4)


def scan(checkout: Path, exclude: list[bytes], cache: Path) -> Scan:
    top = os.fsencode(checkout) + b"/"
    with list_folder(checkout, vouch=True) as finish_listing:
        files = Scan.load(cache)
        listing = finish_listing()

    for path in exclude:
        files.drop(files.place_of(path))
        files.drop(files.beneath(path))
    touched = set(_touched(top, files, listing))
    differing = set(listing.names) ^ set(files.names)
    unlisted = {name for name in differing if files.place_of(name)}
    unread = _source((differing | touched) - unlisted, exclude)
    while unread:
        name = unread.pop()
        mark, stamp = _examine(top + name)
        if mark == _FOLDER:
            inner = {name + b"/" + other for other in _names_within(top, name, listing.names)}
            unread += _source((inner - unlisted) | (inner & touched), exclude)
            unlisted -= inner
            listing.doubtful.update(inner)
        if mark is None or mark == _FOLDER:
            files.drop(files.place_of(name))
        else:
            files.put(name, mark, stamp)
    for name in sorted(unlisted, reverse=True):
        files.drop(files.place_of(name))
    for link in files.links():  # git lists the files of a folder that a link has replaced, until that is staged
        files.drop(files.beneath(link))

    if not files.is_saved or (files.index_stamp, files.doubtful) != (listing.index_stamp, listing.doubtful):
        files.index_stamp, files.doubtful = listing.index_stamp, listing.doubtful
        files.save(cache)
    return files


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


def _source(names: set[bytes], exclude: list[bytes]) -> list[bytes]:
    """Last first, so that popping them appends to the arrays."""
    folders = tuple(path + b"/" for path in exclude)
    kept = (name for name in names.difference(exclude) if not name.startswith(folders) and _OURS not in b"/" + name)
    return sorted(kept, reverse=True)


def _names_within(top: bytes, name: bytes, listed: list[bytes]) -> Iterable[bytes]:
    """The files of a submodule or a nested repository are source. Those of a nested worktree are not."""
    folder = Path(os.fsdecode(top + name))
    if repository := repository_at(folder):
        return [] if repository.is_linked_worktree else names_in(folder)
    prefix = name + b"/"
    was_a_file = any(other.startswith(prefix) for other in listed)
    return [] if was_a_file else walk(folder)  # a submodule that is not checked out, where git does not look


def _examine(path: bytes) -> tuple[bytes | None, int]:
    """A file's mark, and the stamp under which the mark may be used again."""
    this_second = time.time_ns() // SECOND * SECOND
    try:
        status = os.lstat(path)
        return _mark(path, status), trusted_stamp(status, this_second)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None, UNTRUSTED
        raise


def _mark(path: bytes, status: os.stat_result) -> bytes | None:
    if stat.S_ISDIR(status.st_mode):
        return _FOLDER
    if stat.S_ISLNK(status.st_mode):
        return LINK + hashlib.sha256(os.readlink(path)).digest()
    try:
        file = evidence.open_regular(path) if stat.S_ISREG(status.st_mode) else None
    except PermissionError:
        return UNREADABLE + hashlib.sha256(b"%d" % stamp_of(status)).digest()
    if file is None:
        return None
    with file:
        digest = hashlib.sha256()
        while block := file.read1(2**16):  # `file_digest` clears a buffer that is larger than most files
            digest.update(block)
    return (EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN) + digest.digest()
