"""What a test runner reported, test by test."""

from enum import StrEnum
from typing import NamedTuple


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    """Also disabled, expected to fail, or found and never run."""
    UNLOADED = "unloaded"
    """The case stands for a whole suite that did not load or compile."""


class Case(NamedTuple):
    id: str
    """Unique in its run, the same in any checkout, and spelt as the runner's users know it."""
    outcome: Outcome
    function: str
    """The id without what may differ from run to run, such as a parameter or a line number."""
    suite: str
    """What loads as one: a file, a package or a target, with `/` between its parts. "." is the whole run."""
    file: str = ""
    """Where the test is written, from the checkout's root, if that is known."""


def unloaded(suite: str) -> Case:
    return Case(suite, Outcome.UNLOADED, suite, suite)


class Results(NamedTuple):
    cases: tuple[Case, ...] = ()
    fault: str = ""
    """Why the report cannot be relied on: it is missing or unfinished, or the tests ran other code."""
    found_none: bool = False
    """The runner finished and said that there are no tests, which explains whatever code it exited with."""
    stopped: bool = False
    """A runner ended with its failures, which may have kept the rest of the check from running."""
    excused: bool = False
    """The runners kept their failures out of the exit code, which therefore speaks for the rest of the check."""
    barred: bool = False
    """It stopped so, and would stop again even if those failures were tolerated."""


class Edit(NamedTuple):
    """One file's change. A side is None where there is no such file."""

    path: str
    old: bytes | None
    new: bytes | None
