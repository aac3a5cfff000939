"""How a run's caller follows it, and is asked."""

from collections.abc import Callable
from typing import NamedTuple

from statemachines.operations.declaration import OnQuestion, OnStep, Progress


class Watcher(NamedTuple):
    on_progress: Progress | None = None
    on_step: OnStep | None = None
    on_question: OnQuestion | None = None

    def say(self, line: str) -> None:
        if self.on_step:
            self.on_step(line)

    def ticker(self, who: str, doing: Callable[[], str]) -> Callable[[float], None]:
        return lambda seconds: self.on_progress(who, seconds, doing()) if self.on_progress and seconds >= 1 else None
