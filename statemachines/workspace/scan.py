"""What each source file holds now, reading only those that the file system says were touched since the last scan."""

import hashlib
import marshal
import os
import stat
import time
import zlib
from contextlib import suppress
from itertools import compress
from operator import attrgetter, ne
from pathlib import Path
from typing import NamedTuple, Self

from statemachines.workspace import evidence
from statemachines.workspace.listing import listing, names_in
from statemachines.workspace.repository import repository_at

# A file's mark is one of these letters, then a SHA-256.
PLAIN, EXECUTABLE, LINK, UNREADABLE = b"f", b"x", b"l", b"?"
MARK_SIZE = 33
_FOLDER = b"d"

# Programs can set a file's mtime, but not its ctime. Windows has no such time, so there every file is read.
_identity = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")
_UNTRUSTED, _GONE = 0, 1


class Scan(NamedTuple):
    """Parallel lists in the order of `names`, which load and compare far faster than a record per file."""

    names: list[bytes]
    marks: list[bytes]
    stamps: list[int]

    @classmethod
    def load(cls, cache: Path) -> Self:
        with suppress(OSError, ValueError, EOFError, TypeError):
            content = memoryview(cache.read_bytes())
            if content[:4] == zlib.crc32(content[4:]).to_bytes(4):
                return cls(*marshal.loads(content[4:]))
        return cls([], [], [])

    def save(self, cache: Path) -> None:
        content = marshal.dumps(tuple(self), 2)  # the last version that spends no time on shared objects
        with suppress(OSError):
            evidence.write(cache, zlib.crc32(content).to_bytes(4) + content, durable=False)


def settles_at(status: os.stat_result) -> int:
    """Until this time in ns, a file can be written again without its times moving, because their clock is coarse."""
    return status.st_ctime_ns + (30_000_000 if status.st_ctime_ns % 10**9 else 2_030_000_000)


def scan(checkout: Path, exclude: list[bytes], cache: Path) -> Scan:
    top = os.fsencode(checkout) + b"/"
    with listing(checkout) as listed:
        last = Scan.load(cache)
        touched = list(compress(last.names, map(ne, last.stamps, _stamps(top, last.names))))
        names = listed()
    marks = dict(zip(last.names, last.marks, strict=True))
    stamps = dict(zip(last.names, last.stamps, strict=True))
    for name in touched:
        del marks[name]

    sources: set[bytes] = set()
    while names:
        batch = set(_outside(names, exclude))
        sources |= batch
        names = []
        for name in batch.difference(marks):
            mark, stamps[name] = _examine(top + name)
            if mark == _FOLDER:
                names += [name + b"/" + inner for inner in _names_within(top, name, batch)]
            if mark in (None, _FOLDER):
                sources.remove(name)
            else:
                marks[name] = mark

    ordered = last.names if len(sources) == len(last.names) and sources.issuperset(last.names) else sorted(sources)
    # Git still lists the files of a folder that a link has replaced, until that is staged.
    links = {name for name, mark in marks.items() if mark[0] == LINK[0]}
    if replaced := tuple(link + b"/" for link in links if os.path.isdir(top + link)):
        ordered = [name for name in ordered if not name.startswith(replaced)]
    now = Scan(ordered, list(map(marks.__getitem__, ordered)), list(map(stamps.__getitem__, ordered)))
    if now != last:
        now.save(cache)
    return now


def _outside(names: list[bytes], exclude: list[bytes]) -> list[bytes]:
    if not exclude:
        return names
    files, folders = set(exclude), tuple(path + b"/" for path in exclude)
    return [name for name in names if name not in files and not name.startswith(folders)]


def _names_within(top: bytes, name: bytes, listed: set[bytes]) -> list[bytes]:
    """The files of a submodule or a nested repository are source. Those of a nested worktree are not."""
    folder = Path(os.fsdecode(top + name))
    if repository := repository_at(folder):
        return [] if repository.is_linked_worktree else names_in(folder)
    if any(other.startswith(name + b"/") for other in listed):  # a tracked file that has become a folder
        return []
    return names_in(folder, ask_git=False)


def _stamps(top: bytes, names: list[bytes]) -> list[int]:
    if os.name == "nt":
        return [_GONE] * len(names)
    stamps: list[int] = []
    lstat, folder = os.lstat, os.open(top, os.O_RDONLY)
    try:
        for name in names:
            try:
                stamps.append(hash(_identity(lstat(name, dir_fd=folder))))
            except OSError:
                stamps.append(_GONE)
    finally:
        os.close(folder)
    return stamps


def _examine(path: bytes) -> tuple[bytes | None, int]:
    """A file's mark, and the stamp under which the mark may be used again."""
    began = time.time_ns()
    try:
        status = os.lstat(path)
        return _mark(path, status), hash(_identity(status)) if settles_at(status) < began else _UNTRUSTED
    except (FileNotFoundError, NotADirectoryError):
        return None, _UNTRUSTED


def _mark(path: bytes, status: os.stat_result) -> bytes | None:
    if stat.S_ISDIR(status.st_mode):
        return _FOLDER
    if stat.S_ISLNK(status.st_mode):
        return LINK + hashlib.sha256(os.readlink(path)).digest()
    try:
        file = evidence.open_regular(path) if stat.S_ISREG(status.st_mode) else None
    except PermissionError:
        return UNREADABLE + hashlib.sha256(repr(_identity(status)).encode()).digest()
    if file is None:
        return None
    with file:
        digest = hashlib.sha256()
        while block := file.read1(2**16):
            digest.update(block)
    return (EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN) + digest.digest()
