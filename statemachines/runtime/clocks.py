"""A clock for tests."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from statemachines.kernel.errors import InvalidInput

if TYPE_CHECKING:
    from statemachines.runtime.worker import Worker


class FakeClock:
    """A clock for tests, which stands still until you advance it. Pass it to `Journal.open` as `clock`."""

    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        self.now = start

    def __call__(self) -> datetime:
        return self.now

    def advance(self, span: timedelta = timedelta(), **parts: float) -> None:
        """Move the time forward by a `timedelta`, or by its parts, as in `advance(hours=24)`."""
        self.now += _span(span, parts)

    def run(self, worker: "Worker", span: timedelta = timedelta(), **parts: float) -> None:
        """Let time pass while `worker` works, as in `run(worker, days=90)`.

        The clock stops wherever a timer or a retry is due, so each happens at its own time and can lead to the next.
        `advance` is one jump, as if no worker had been running.

        Raises:
            InvalidInput: The worker's journal has another clock.
        """
        if worker.journal.now() != self.now:
            raise InvalidInput.of("worker: its journal has another clock", fix="pass this one to Journal.open as clock")
        end = self.now + _span(span, parts)
        worker.drain()
        while self.now < end:
            self.now = min([end, *(each.due for each in worker.journal.pending() if each.due and each.due > self.now)])
            worker.drain()


def _span(span: timedelta, parts: dict[str, float]) -> timedelta:
    if not isinstance(span, timedelta):
        raise InvalidInput.of(f"span: must be a timedelta, not {span!r}", fix="give a unit, as in hours=24")
    return span + timedelta(**parts)
