"""Files that gates rely on: read without leaving the project, and written whole or not at all."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, BufferedWriter
from pathlib import Path

from statemachines.journal.files import drafted, sync_folder
from statemachines.kernel.errors import InvalidInput
from statemachines.workspace.paths import inside

MAX_BYTES = 8 * 2**20

# A pipe must not block the open, and a link swapped in after the path was checked must not be followed.
_CAUTIOUS = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)


def read(root: Path, path: str | Path, limit: int = MAX_BYTES) -> bytes | None:
    """The file's content; None if it is missing, not a regular file or outside `root`. Past `limit` is bad input."""
    if (file := open_inside(root, path)) is None:
        return None
    with file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InvalidInput.of(f"{path}: is larger than the limit of {limit:,} bytes")
    return content


def sha256_of(root: Path, path: str | Path) -> str | None:
    """The hash of a file of any size; None where `read` gives None."""
    if (file := open_inside(root, path)) is None:
        return None
    with file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def open_inside(root: Path, path: str | Path) -> BufferedReader | None:
    if (relative := inside(root, path)) is None or not os.path.isfile(root / relative):
        return None
    return open_regular(root / relative)


def open_regular(path: Path | bytes) -> BufferedReader | None:
    try:
        file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | _CAUTIOUS))  # noqa: SIM115
    except (FileNotFoundError, IsADirectoryError):
        return None
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        return file
    file.close()
    return None


def write(path: Path, content: bytes | str, *, overwrite: bool = True, durable: bool = True) -> None:
    """Put `content` at `path` in one step. Without `overwrite`, a file already there is a `FileExistsError`."""
    with writing(path, overwrite=overwrite, durable=durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def writing(path: Path, *, overwrite: bool = True, durable: bool = True) -> Iterator[BufferedWriter]:
    """A file that appears at `path` once the block ends, and never in part."""
    made = [folder for folder in (path.parent, *path.parent.parents) if not os.path.lexists(folder)]
    if made:
        path.parent.mkdir(parents=True, exist_ok=True)
    draft = f".{os.urandom(8).hex()}.draft"
    try:
        with drafted(path, draft, overwrite=overwrite, durable=durable) as hidden, hidden.open("xb") as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # name the file, not its draft
    if durable:
        for folder in made:
            sync_folder(folder.parent)
