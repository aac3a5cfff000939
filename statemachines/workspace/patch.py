"""Changes as a patch, for a reader who has no shell."""

import os
import subprocess
from collections.abc import Sequence
from difflib import unified_diff
from pathlib import Path

from statemachines.kernel.errors import InvalidInput
from statemachines.workspace import evidence
from statemachines.workspace.repository import repository_around

MAX_FILES = 200
MAX_FILE_BYTES = 2**20


def head_commit(checkout: Path) -> str | None:
    found = _git(checkout, "rev-parse", "--verify", "-q", "HEAD") if repository_around(checkout) else None
    return found.decode().strip() if found else None


def patch(checkout: Path, commit: str | None, paths: Sequence[str]) -> str:
    """`paths` as they are now, against `commit`."""
    parts = []
    for path in paths[:MAX_FILES]:
        before = _git(checkout, "cat-file", "blob", f"{commit}:./{path}") if commit else None
        try:
            linked = (checkout / path).is_symlink()
            after = (
                os.fsencode(os.readlink(checkout / path)) if linked else evidence.read(checkout, path, MAX_FILE_BYTES)
            )
            parts.append(difference(path, before or b"", path, after or b""))
        except InvalidInput:
            parts.append(f"{path} is too large to show\n")
    return "".join(parts) + (f"{len(paths) - MAX_FILES:,} more files are not shown\n" if paths[MAX_FILES:] else "")


def difference(old_name: str, old: bytes, new_name: str, new: bytes) -> str:
    if b"\0" in old or b"\0" in new:
        return f"{old_name} and {new_name} {'are the same' if old == new else 'differ'}, and are not UTF-8 text\n"
    before, after = (content.decode(errors="replace").splitlines() for content in (old, new))
    return "".join(f"{line}\n" for line in unified_diff(before, after, f"a/{old_name}", f"b/{new_name}", lineterm=""))


def _git(checkout: Path, *arguments: str) -> bytes | None:
    done = subprocess.run(["git", *arguments], cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True)
    return done.stdout if done.returncode == 0 else None
