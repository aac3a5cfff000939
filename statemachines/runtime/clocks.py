"""A clock for tests."""

from datetime import UTC, datetime, timedelta


class FakeClock:
    """A clock for tests, which stands still until you advance it. Pass it to `Journal.open` as `clock`."""

    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        self.now = start

    def __call__(self) -> datetime:
        return self.now

    def advance(self, span: timedelta = timedelta(), **parts: float) -> None:
        """Move the time forward by a `timedelta`, or by its parts, as in `advance(hours=24)`."""
        self.now += span + timedelta(**parts)
