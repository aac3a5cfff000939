"""A file's name is bytes from the checkout's root. Callers know it as a path, which is text that can be printed."""

import posixpath
import re
from collections.abc import Container, Iterable, Iterator

from statemachines.workspace.paths import FOLDER

_OURS = f"/{FOLDER}/".encode()
_ESCAPE = re.compile(rb"\\x([89a-f][0-9a-f])")


def path_of(name: bytes) -> str:
    """Bytes that are not UTF-8 show as escapes."""
    return name.decode(errors="backslashreplace")


def names_of(paths: Iterable[str]) -> set[bytes]:
    """The names that `paths` may stand for: an escape is either one byte, or just what the file is called."""
    typed = {posixpath.normpath(path).encode(errors="surrogateescape") for path in paths}
    return typed | {_ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), name) for name in typed}


def folders_of(name: bytes) -> Iterator[bytes]:
    """The folders that lead to `name`, innermost first, without the root."""
    while name := name.rpartition(b"/")[0]:
        yield name


def is_within(name: bytes, places: Container[bytes]) -> bool:
    """Whether `name` is one of `places`, or lies in one."""
    return name in places or b"." in places or any(folder in places for folder in folders_of(name))


def source_among(names: Iterable[bytes], exclude: Iterable[bytes] = ()) -> list[bytes]:
    folders = tuple(path + b"/" for path in exclude)
    return [name for name in names if not (name + b"/").startswith(folders) and _OURS not in b"/" + name]
