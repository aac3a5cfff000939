"""Which names in a folder are source. Git is only asked for names, so none of its settings can hide an edit."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from statemachines.workspace.paths import FOLDER
from statemachines.workspace.repository import repository_around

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

# Inside a git hook these point at the hook's repository, whatever folder we ask about.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_CEILING_DIRECTORIES")


@contextmanager
def listing(folder: Path, *, ask_git: bool = True) -> Iterator[Callable[[], list[bytes]]]:
    """Start to list `folder`, and give the function that waits for the names, so that other work can overlap.

    A name may repeat, or be of a deleted file. A repository inside the folder is one name.
    """
    if not (ask_git and _git_knows(folder)):
        yield lambda: list(_walk(folder, "", [("", _patterns([*TOOL_CACHES, FOLDER, ".git"]))]))
        return
    unlisted = [f"--exclude={pattern}" for pattern in (*TOOL_CACHES, FOLDER)]
    with _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard", *unlisted) as git:
        yield lambda: _without_settings(_output(git, folder).replace(b"/\0", b"\0"))


def names_in(folder: Path, *, ask_git: bool = True) -> list[bytes]:
    with listing(folder, ask_git=ask_git) as names:
        return names()


def tracked_names(folder: Path) -> list[bytes]:
    if not _git_knows(folder):
        return []
    with _git(folder, "ls-files", "-z", "--recurse-submodules") as git:
        return _output(git, folder).split(b"\0")[:-1]


def _without_settings(output: bytes) -> list[bytes]:
    names, ours = output.split(b"\0")[:-1], f"/{FOLDER}/".encode()
    if ours in output:
        return [name for name in names if ours not in b"/" + name]
    return names if ours[1:] not in output else [name for name in names if not name.startswith(ours[1:])]


def _git_knows(folder: Path) -> bool:
    """False also in a folder that the repository around it ignores, where git would list nothing."""
    if (repository := repository_around(folder)) is None or not shutil.which("git"):
        return False
    if repository.top == folder:
        return True
    with _git(
        repository.top, "check-ignore", "--quiet", "--no-index", f"./{folder.relative_to(repository.top)}"
    ) as git:
        git.communicate()
        return git.returncode != 0


def _git(folder: Path, *arguments: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        ["git", "-C", folder, "-c", "core.fsmonitor=", *arguments],
        env={name: value for name, value in os.environ.items() if name not in _REDIRECTIONS},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pipesize=2**20,  # so that git need not wait for us to read
    )


def _output(git: "subprocess.Popen[bytes]", folder: Path) -> bytes:
    """Git can list the checkout's files."""
    output, complaint = git.communicate()
    if git.returncode:
        from statemachines.kernel.errors import Reason, Unavailable

        said = complaint.decode(errors="replace").strip()
        raise Unavailable(Reason("git-failed", f"git cannot list {folder}: {said}", "make `git status` work there"))
    return output


def _walk(top: Path, prefix: str, rules: "list[tuple[str, GitIgnoreSpec]]") -> Iterator[bytes]:
    """What git would list. `rules` pairs each folder that has patterns with them, the one that decides first."""
    if os.path.isfile(ignore_file := top / prefix / ".gitignore"):
        lines = ignore_file.read_text("utf-8-sig", "surrogateescape").splitlines()
        rules = [rules[0], (prefix, _patterns(lines)), *rules[1:]]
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


def _patterns(lines: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    readable = []
    for line in lines:
        with suppress(ValueError):  # git, too, passes over a pattern that it cannot read
            GitIgnoreSpec.from_lines([line], backend="simple")
            readable.append(line)
    return GitIgnoreSpec.from_lines(readable, backend="simple")
