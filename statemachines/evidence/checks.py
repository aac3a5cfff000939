"""A check is a command that a project's work must pass."""

from typing import Annotated

from attrs import Factory, frozen

from statemachines.kernel.documents import NOT_EMPTY, Text, between

DEFAULT_TIMEOUT_MS = 300_000
MAX_TIMEOUT_MS = 7_200_000
TimeoutMs = Annotated[int, between(100, MAX_TIMEOUT_MS)]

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


def is_test_suite(name: str) -> bool:
    return name.partition(".")[0] == TESTS
