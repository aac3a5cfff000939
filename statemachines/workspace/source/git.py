"""Running git so that it only reads, and answers about the folder that it is asked about."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from statemachines.kernel.errors import Reason, Unavailable
from statemachines.workspace.repository import Repository, repository_around

# Inside a git hook these point at the hook's repository, whatever folder we ask about.
_REDIRECTIONS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_CEILING_DIRECTORIES",
    "GIT_OBJECT_DIRECTORY",
)
_MORE_OPTIONS: ContextVar[tuple[str, ...]] = ContextVar("git options", default=())
_STRICT = ["-c", "core.fsmonitor=", "-c", "core.trustctime=true", "-c", "core.checkStat=default"]


@contextmanager
def without_hooks() -> Iterator[None]:
    """Moving a branch or the index runs hooks, and a sandboxed worker may have written those."""
    token = _MORE_OPTIONS.set(("-c", f"core.hooksPath={os.devnull}"))
    try:
        yield
    finally:
        _MORE_OPTIONS.reset(token)


def is_installed() -> bool:
    return shutil.which("git") is not None


def repository_of(folder: Path) -> Repository | None:
    """None also in a folder that the repository around it ignores, where git would list nothing."""
    if (repository := repository_around(folder)) is None or not is_installed():
        return None
    if repository.top == folder:
        return repository
    ignored = ask(repository.top, "check-ignore", "-q", "--no-index", f"./{folder.relative_to(repository.top)}")
    return repository if ignored is None else None


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REDIRECTIONS}


def start(folder: Path, *arguments: str | bytes, **variables: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        ["git", "-C", folder, "--no-optional-locks", *_STRICT, *_MORE_OPTIONS.get(), *arguments],
        env=environment() | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def finish(git: "subprocess.Popen[bytes]", folder: Path, feed: bytes = b"") -> bytes:
    output, complaint = git.communicate(feed)
    if git.returncode:
        raise _failed(folder, complaint.decode(errors="replace").strip())
    return output


def _failed(folder: Path, said: str) -> Unavailable:
    """Git can read the checkout and its repository."""
    return Unavailable(Reason("git-failed", f"git cannot read {folder}: {said}", "make `git status` work there"))


def run(folder: Path, *arguments: str | bytes, feed: bytes = b"", **variables: str) -> bytes:
    with start(folder, *arguments, **variables) as git:
        return finish(git, folder, feed)


def records(folder: Path, *arguments: str | bytes, feed: bytes = b"") -> list[bytes]:
    """The output of a command that was given `-z`."""
    return run(folder, *arguments, feed=feed).split(b"\0")[:-1]


def ask(folder: Path, *arguments: str | bytes) -> str | None:
    """A one-line answer, or None where git says no."""
    with start(folder, *arguments) as git:
        answer = git.communicate()[0]
    return None if git.returncode else os.fsdecode(answer).removesuffix("\n")


def commit_id(folder: Path, revision: str) -> str | None:
    return ask(folder, "rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}")
