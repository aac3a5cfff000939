"""Tells the files that a run wrote from those that were lying there."""

import glob
from contextlib import suppress
from pathlib import Path

from statemachines.workspace.stamps import Versions, version_of


def versions(folder: Path, pattern: str) -> Versions:
    """To be taken before the run."""
    found = {}
    for name in {pattern, *glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)}:
        with suppress(OSError, ValueError):
            if (path := folder / name).is_file():
                found[str(path)] = version_of(path.stat())
    return found


def since(before: Versions, folder: Path, pattern: str) -> list[Path]:
    now = versions(folder, pattern)
    return [Path(path) for path in sorted(now) if now[path] != before.get(path)]
