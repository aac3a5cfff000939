"""Per-test results, kept beside the journal under their hashes, and which snapshots already have one."""

import json
import os
import time
import zlib
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from statemachines.evidence.results import Case, Outcome, Results
from statemachines.workspace import evidence

_SETTLED_SECONDS = 600  # a younger file may belong to a job that is not recorded yet


class ResultStore:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "results"
        self._index = state_dir / "cache" / "results"

    def keep(self, results: Results) -> str:
        content = json.dumps(results).encode()
        name = sha256(content).hexdigest()
        evidence.write(self._folder / name, zlib.compress(content, 1))
        return name

    def has(self, name: str) -> bool:
        return (self._folder / name).is_file()

    def read(self, name: str) -> Results | None:
        """None if they are gone or damaged."""
        with suppress(OSError, zlib.error, ValueError):
            return _read(self._folder / name)
        return None

    def remember(self, way: str, snapshot: str, trial: dict[str, Any]) -> None:
        """`way` is a digest of the checkout and of how the check is run."""
        with suppress(OSError):
            evidence.write(self._index / way / snapshot, json.dumps(trial), durable=False)

    def recall(self, way: str, snapshot: str) -> dict[str, Any] | None:
        return self._remembered(self._index / way / snapshot)

    def prune(self, keep: Collection[str]) -> int:
        """Forget all but `keep`, and each check's latest result, which is the next task's baseline."""
        needed, spare = set(keep), []
        for way in self._index.glob("*"):
            by_age = sorted(way.glob("[!.]*"), key=os.path.getmtime)
            spare += by_age[:-1]
            needed.update(trial["results"] for file in by_age[-1:] if (trial := self._remembered(file)))
        settled = time.time() - _SETTLED_SECONDS
        spare += (f for f in self._folder.glob("*") if f.name not in needed and f.stat().st_mtime < settled)
        freed = 0
        for file in spare:
            with suppress(FileNotFoundError):
                freed += file.stat().st_size
                file.unlink()
        return freed

    def _remembered(self, file: Path) -> dict[str, Any] | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            trial: dict[str, Any] = json.loads(file.read_bytes())
            return trial if trial["results"] is None or self.has(trial["results"]) else None
        return None


@lru_cache(maxsize=4)
def _read(file: Path) -> Results:
    content = zlib.decompress(file.read_bytes())
    if sha256(content).hexdigest() != file.name:
        raise ValueError(f"{file} is damaged")
    rows, *facts = json.loads(content)
    outcomes = {outcome.value: outcome for outcome in Outcome}
    return Results(tuple(Case(id, outcomes[outcome], *rest) for id, outcome, *rest in rows), *facts)
