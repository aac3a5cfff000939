"""How a run's caller follows it, and is asked."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from statemachines.kernel.errors import Reason
from statemachines.operations.declaration import Progress

OnStep: TypeAlias = Callable[[str], object]
"""Takes a line on what has just happened."""
OnQuestion: TypeAlias = Callable[[Sequence[Reason]], bool]
"""Puts a stop to a person, and says whether they have done something about it."""


class Watcher(NamedTuple):
    on_progress: Progress | None = None
    on_step: OnStep | None = None
    on_question: OnQuestion | None = None

    def say(self, *lines: str) -> None:
        for line in lines if self.on_step else ():
            assert self.on_step
            self.on_step(line)

    def ticker(self, who: str, doing: Callable[[], str]) -> Callable[[float], None]:
        return lambda seconds: self.on_progress(who, seconds, doing()) if self.on_progress else None
