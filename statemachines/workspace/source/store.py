"""The content of files, compressed and stored once each, in a SQLite file that only its owner can read.

It is not git's object store, which `git gc` empties and `git push` sends away. A store that cannot be written
loses content and stops nothing, and what is read from it is checked against its hash.
"""

import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from enum import Enum
from hashlib import sha256
from pathlib import Path

from statemachines.workspace import evidence
from statemachines.workspace.source import credentials
from statemachines.workspace.source.marks import UNREADABLE, Files, is_content_of

MAX_KEPT_BYTES = 8 * 2**20

_BYTES_PER_COMMIT = 4 * 2**20  # so that a first snapshot neither fills memory nor keeps others waiting
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_SCHEMA = "CREATE TABLE IF NOT EXISTS files (key BLOB PRIMARY KEY, gap TEXT, content BLOB)"
_ADD = """INSERT INTO files VALUES (?, ?, ?)
    ON CONFLICT (key) DO UPDATE SET gap = NULL, content = excluded.content WHERE excluded.gap IS NULL"""


class Gap(Enum):
    """Why a file's content is not there."""

    TOO_LARGE = f"it is larger than {MAX_KEPT_BYTES // 2**20} MiB"
    CREDENTIAL = "it looks like a credential, and git does not track it"
    UNREADABLE = "it could not be read"
    GONE = "it was pruned or damaged, or could not be stored"


class StoreFailed(OSError):
    """The store cannot be read or written just now."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = folder / "content.db"

    def generation(self) -> int:
        """A number that changes whenever content is removed."""
        with self._writing() as database:
            return _generation(database)

    def lacking(self, files: Files) -> Files:
        query = "SELECT 1 FROM files WHERE key = ? AND gap IS NULL"
        with self._writing() as database:
            database.execute("BEGIN")
            return {n: mark for n, mark in files.items() if not database.execute(query, [_key(n, mark)]).fetchone()}

    def add(self, files: Iterable[tuple[bytes, bytes, bytes | Gap]]) -> None:
        """Each is a name, a mark, and the content or why there is none."""
        with self._writing() as database:
            for rows in _batches(files):
                with database:
                    database.execute("BEGIN IMMEDIATE")
                    database.executemany(_ADD, rows)

    def read(self, name: bytes, mark: bytes) -> bytes | Gap:
        if mark.startswith(UNREADABLE):
            return Gap.UNREADABLE
        key = _key(name, mark)
        with suppress(sqlite3.Error, KeyError), self._connect() as database:
            for gap, packed in database.execute("SELECT gap, content FROM files WHERE key = ?", [key]).fetchall():
                if gap:
                    return Gap[gap]
                with suppress(zlib.error, TypeError):
                    if is_content_of(mark, content := zlib.decompress(packed)):
                        return content
                with _removing(database):  # damaged: the next snapshot that has this file stores it again
                    database.execute("DELETE FROM files WHERE key = ?", [key])
        return Gap.GONE

    def keep_only(self, needed: Callable[[], Iterable[tuple[bytes, bytes]]]) -> int:
        """Gives the bytes freed. `needed` is asked for names and marks while nobody else can use the store."""
        if not self._file.exists():
            return 0
        with self._writing() as database, _removing(database):
            size, keys = self._file.stat().st_size, {_key(name, mark) for name, mark in needed()}
            unneeded = [row for row in database.execute("SELECT key FROM files") if row[0] not in keys]
            database.executemany("DELETE FROM files WHERE key = ?", unneeded)
        return max(0, size - self._file.stat().st_size)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            if not os.path.exists(self._file):
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                evidence.write(self.folder / ".gitignore", "*\n", durable=False)  # for a later `git init`
                self._file.touch(mode=0o600)
            with self._connect() as database:
                database.execute("PRAGMA synchronous = NORMAL")
                if not _generation(database):
                    database.execute("PRAGMA auto_vacuum = FULL")
                    with _removing(database):
                        database.execute(_SCHEMA)
                yield database
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
                self._file.unlink(missing_ok=True)
            raise StoreFailed(f"{self._file}: {error}") from error

    def _connect(self) -> "closing[sqlite3.Connection]":
        address = f"{self._file.absolute().as_uri()}?mode=rw"
        return closing(sqlite3.connect(address, uri=True, timeout=60, isolation_level=None))


def _key(name: bytes, mark: bytes) -> bytes:
    """A credential's key includes its name, so that an equal file that is kept does not reveal it."""
    return sha256(name + mark[1:]).digest() if credentials.is_named_like_one(name) else mark[1:]


def _batches(files: Iterable[tuple[bytes, bytes, bytes | Gap]]) -> Iterator[list[tuple[bytes, str | None, bytes]]]:
    rows, size = [], 0
    for name, mark, content in files:
        gap, packed = (content.name, b"") if isinstance(content, Gap) else (None, zlib.compress(content, 1))
        rows.append((_key(name, mark), gap, packed))
        if (size := size + len(packed)) > _BYTES_PER_COMMIT:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _generation(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def _removing(database: sqlite3.Connection) -> Iterator[None]:
    with database:
        database.execute("BEGIN EXCLUSIVE")
        database.execute(f"PRAGMA user_version = {int.from_bytes(os.urandom(4)) >> 1 | 1}")
        yield
