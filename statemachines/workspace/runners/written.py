"""Tells the files that a run wrote from those that were lying there."""

import glob
from contextlib import suppress
from pathlib import Path

Versions = dict[str, tuple[int, int, int]]


def versions(folder: Path, pattern: str) -> Versions:
    """To be taken before the run."""
    found = {}
    for name in {pattern, *glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)}:
        with suppress(OSError, ValueError):
            if (path := folder / name).is_file():
                status = path.stat()
                found[str(path)] = (status.st_ino, status.st_mtime_ns, status.st_size)
    return found


def since(before: Versions, folder: Path, pattern: str) -> list[Path]:
    now = versions(folder, pattern)
    return [Path(path) for path in sorted(now) if now[path] != before.get(path)]
