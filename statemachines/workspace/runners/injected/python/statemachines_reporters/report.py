"""The report that each run of a runner writes.

Every line is a JSON object whose `cases` are rows of id, outcome, function, suite and file. While the run lasts,
lines are appended, so that what was known survives a sudden exit: a test is skipped when found, and failed while it
runs. At the end one line replaces them all, with `finished`, and perhaps a `fault`, the modules `imported`,
whether the runner `objected` to more than the tests, and whether it is `barred` from going on past their failures.
"""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from contextlib import suppress
from typing import Any, Iterable, Sequence

PASSED, FAILED, SKIPPED, UNLOADED = "passed", "failed", "skipped", "unloaded"
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Report:
    def __init__(self, folder: str, runner: str) -> None:
        self.cases: dict[str, Sequence[str]] = {}
        self.tolerating = os.path.exists(os.path.join(folder, "tolerating"))
        self._keeps_exit_code = False
        self._path = os.path.join(folder, f"{runner}-{time.time_ns()}-{os.getpid()}.report")
        self._file = open(self._path, "wb", buffering=0)  # noqa: SIM115

    def note(self, cases: Iterable[Sequence[str]]) -> None:
        rows = list(cases)
        for row in rows:
            self.cases[row[0]] = row
        with suppress(OSError):  # a test may close every descriptor
            self._file.write(_line({"cases": rows}))

    def note_unloaded(self, suite: str, file: str = "") -> None:
        self.note([(suite, UNLOADED, suite, suite, file)])

    def has_failure(self) -> bool:
        return any(row[1] in (FAILED, UNLOADED) for row in self.cases.values())

    def is_excused(self) -> bool:
        """Whether the runner is to exit with 0, and leave its failures to be judged one by one."""
        return self.tolerating and self.has_failure() and not self._keeps_exit_code

    def finish(self, **facts: Any) -> None:
        self._keeps_exit_code = bool(facts.get("objected") or facts.get("barred"))
        self.abandon()
        with open(self._path, "wb") as file:
            file.write(_line({"cases": list(self.cases.values()), "finished": True, **facts}))

    def abandon(self) -> None:
        """Leave the report unfinished."""
        with suppress(OSError):
            self._file.close()

    def discard(self) -> None:
        """The runner was not asked to run tests."""
        self.abandon()
        os.remove(self._path)


class Numbering:
    """Makes repeated names distinct, by their order."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def __call__(self, name: str) -> str:
        self._seen[name] += 1
        return name if self._seen[name] == 1 else f"{name} #{self._seen[name]}"


def subtest_of(test: str, number: int) -> str:
    """A subtest is a case of its own, or one that is tolerated would hide the others. Its parameters may not print."""
    return f"{test}[subtest {number}]"


def _line(entry: dict[str, Any]) -> bytes:
    return f"{_encode(entry)}\n".encode(errors="replace")
