"""What the server serves. An adapter's entry point in `statemachines.tools` is a function that gives some of these."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from attrs import frozen

from statemachines.operations.declaration import Progress
from statemachines.operations.project import Project

A = TypeVar("A")

PROGRESS: ContextVar[Progress | None] = ContextVar("progress", default=None)
"""While a tool runs, this tells its client of a running check."""

CHOOSE: ContextVar[Callable[[str, Sequence[str]], str | None]] = ContextVar("choose", default=lambda *_: None)
"""While a tool runs, this puts a question and its options to the user in the client's own form, which no model can
fill in. It gives their choice, or None if they made none or the client shows no form. The tool may be run again from
its start to get that, so it asks before it changes anything."""


@frozen
class Tool(Generic[A]):
    """A tool for the model. It is served only when its set is asked for, with `--tools SET`.

    The record `takes` gives its schema and checks its arguments. `run` gives a record or a dict, or raises a `Failure`.
    Text that it gives is sent as it is.
    """

    name: str
    description: str
    takes: type[A]
    run: Callable[[Project, A], object]
    read_only: bool = False
    meta: Mapping[str, Any] | None = None
    """Hints that only some clients read."""


@frozen
class Unlisted:
    """A tool for the client itself. It is always served and never listed, so no model can call it."""

    name: str
    answer: Callable[[Mapping[str, Any]], str]


def described(text: str) -> dict[str, str]:
    """Field metadata that tells the model what an argument is for."""
    return {"description": text}
