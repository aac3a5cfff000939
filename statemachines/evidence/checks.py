"""A check is a command that a project's work must pass."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import PureWindowsPath
from typing import Annotated

from attrs import Factory, frozen

from statemachines.evidence.scope import overlap, within
from statemachines.kernel import codec
from statemachines.kernel.documents import NOT_EMPTY, Text, between

DEFAULT_TIMEOUT_MS = 300_000
MAX_TIMEOUT_MS = 7_200_000
TimeoutMs = Annotated[int, between(100, MAX_TIMEOUT_MS)]

_MAX_BRACES = 4

TESTS = "tests"
"""The name of a project's tests. Further suites are `tests.NAME`."""


@frozen
class CheckSettings:
    command: Annotated[tuple[str, ...], NOT_EMPTY] | None = None
    timeout_ms: TimeoutMs | None = None
    cwd: Text | None = None
    """The folder to run in, from the checkout's root."""
    env: dict[str, str] = Factory(dict)
    paths: tuple[Text, ...] = ()
    """Only a change under one of these calls for the check. Without any, every change does."""
    junit: Text | None = None
    """The JUnit XML that the command writes: a file or a glob, from `cwd`."""

    @property
    def manner(self) -> str:
        """A digest of all that, besides the command, decides what a run shows. Empty for the plain manner."""
        return codec.digest([self.cwd, self.env, self.junit]) if self.cwd or self.env or self.junit else ""

    def problems(self) -> Iterator[tuple[str, str]]:
        for key, paths in {"cwd": [self.cwd or "."], "paths": self.paths}.items():
            for path in paths:
                if PureWindowsPath(path).anchor or within("..", plain(path)) or "\0" in path:
                    yield key, f"must lie inside the checkout, from its root, and {path} does not"
                if path.count("{") > _MAX_BRACES:
                    yield key, f"may have up to {_MAX_BRACES} pairs of braces in a pattern"
        if any(not name or "=" in name or "\0" in name + value for name, value in self.env.items()):
            yield "env", "has a name or a value that no environment can hold"

    def is_called_for(self, changed: Iterable[str]) -> bool:
        """A pattern in `paths` matches as in the shell, but that `*` also spans folders."""
        paths = [plain(each) for path in self.paths for each in _alternatives(path)]
        return not paths or any(
            overlap(p, name) or fnmatchcase(name, p.replace("**/", "*")) for name in changed for p in paths
        )


def plain(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _alternatives(pattern: str) -> list[str]:
    """`*.{py,js}` stands for `*.py` and `*.js`."""
    if braces := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
        before, after = pattern[: braces.start()], pattern[braces.end() :]
        return [each for choice in braces[1].split(",") for each in _alternatives(before + choice + after)]
    return [pattern]


def is_test_suite(name: str) -> bool:
    return name.partition(".")[0] == TESTS
