"""Which names in a folder are source. Git is never asked about contents, so no filter of its can hide an edit."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from statemachines.workspace.paths import FOLDER
from statemachines.workspace.repository import Repository
from statemachines.workspace.source import git
from statemachines.workspace.stamps import UNTRUSTED, trusted_stamp

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# What running a check leaves behind. These count as source only when git tracks them.
TOOL_CACHES = (
    "__pycache__/",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".hypothesis/",
    ".tox/",
    ".nox/",
    ".coverage",
    ".coverage.*.*",
    ".eslintcache",
    "**/node_modules/.cache/",
    "**/node_modules/.vite/",
    ".DS_Store",
)

UNLISTED = [f"--exclude={pattern}" for pattern in (*TOOL_CACHES, FOLDER)]
# Any tag but H: untracked, unmerged, assumed unchanged or outside a sparse checkout. Git does not watch those.
_UNWATCHED = re.compile(rb"\0([^H]) ([^\0]*)")

LARGE_INDEX_BYTES = 100_000
"""About a thousand files. Below that, one more git process costs more than it saves."""


class Listing(NamedTuple):
    """A name may repeat, or be of a deleted file. A repository inside the folder is one name."""

    names: list[bytes]
    untracked: set[bytes]
    index_stamp: int
    """The stamp of git's index, if each file's status matches its entry there, but for the `doubtful`."""
    doubtful: set[bytes]


@contextmanager
def list_folder(folder: Path, *, vouch: bool) -> Iterator[Callable[[], Listing]]:
    """Start to list `folder`, and give the function that waits for the end, so that other work can overlap."""
    if (repository := git.repository_of(folder)) is None:
        yield lambda: walk(folder)
        return
    index = _large_index_stamp(repository) if vouch else UNTRUSTED
    with ExitStack() as running:
        files = running.enter_context(git.start(folder, "ls-files", "-zvco", "--exclude-standard", *UNLISTED))
        if index:
            arguments = "diff-files", "-z", "--name-only", "--relative", "--ignore-submodules"
            mismatches = running.enter_context(git.start(folder, *arguments))

        def finish() -> Listing:
            tagged = b"\0" + git.finish(files, folder).replace(b"/\0", b"\0")
            names = _UNWATCHED.sub(b"\0H \\2", tagged)[:-1].split(b"\0H ")[1:]
            unwatched = {name: tag for tag, name in _UNWATCHED.findall(tagged)}
            untracked = {name for name, tag in unwatched.items() if tag == b"?"}
            if index:
                doubtful = {*unwatched, *mismatches.communicate()[0].split(b"\0")}
                if mismatches.returncode == 0 and _large_index_stamp(repository) == index:
                    return Listing(names, untracked, index, doubtful)
            return Listing(names, untracked, UNTRUSTED, set())

        yield finish


def listing_of(folder: Path) -> Listing:
    with list_folder(folder, vouch=False) as finish:
        return finish()


def names_in(folder: Path) -> list[bytes]:
    return listing_of(folder).names


def walk(folder: Path) -> Listing:
    """What git would list, were `folder` a new repository."""
    names = list(_walk(folder, "", [("", ignore_patterns([*TOOL_CACHES, FOLDER, ".git"]))]))
    return Listing(names, set(names), UNTRUSTED, set())


def tracked_names(folder: Path) -> list[bytes]:
    if git.repository_of(folder) is None:
        return []
    return git.records(folder, "ls-files", "-z", "--recurse-submodules")


def _large_index_stamp(repository: Repository) -> int:
    with suppress(OSError):
        now, status = time.time_ns(), (repository.git_dir / "index").stat()
        if status.st_size >= LARGE_INDEX_BYTES:
            return trusted_stamp(status, now)
    return UNTRUSTED


def _walk(top: Path, prefix: str, rules: "list[tuple[str, GitIgnoreSpec]]") -> Iterator[bytes]:
    """`rules` pairs each folder that has patterns with them, the one that decides first."""
    if lines := read_ignore_file(top / prefix / ".gitignore").splitlines():
        rules = [rules[0], (prefix, ignore_patterns(lines)), *rules[1:]]
    with suppress(FileNotFoundError, PermissionError):
        for entry in list(os.scandir(top / prefix)):
            is_folder = entry.is_dir(follow_symlinks=False)
            name = prefix + entry.name + "/" * is_folder
            verdicts = (patterns.check_file(name.removeprefix(base)).include for base, patterns in rules)
            if next((ignored for ignored in verdicts if ignored is not None), False):
                continue
            if is_folder and not os.path.lexists(f"{entry.path}/.git"):
                yield from _walk(top, name, rules)
            else:
                yield os.fsencode(prefix + entry.name)


def read_ignore_file(file: Path) -> str:
    is_readable = os.path.isfile(file) and os.access(file, os.R_OK)
    return file.read_text("utf-8-sig", "surrogateescape") if is_readable else ""


def ignore_patterns(lines: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    readable = []
    for line in lines:
        with suppress(ValueError):  # git, too, passes over a pattern that it cannot read
            GitIgnoreSpec.from_lines([line], backend="simple")
            readable.append(line)
    return GitIgnoreSpec.from_lines(readable, backend="simple")
