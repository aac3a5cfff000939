"""The journal's time, which it keeps as microseconds since 1970."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta

from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.storing.stamps import EPOCH

Clock = Callable[[], datetime]
Ticks = Callable[[], int]

MICROSECOND = timedelta(microseconds=1)


def ticks_of(clock: Clock | None) -> Ticks:
    if clock is None:
        return lambda: time.time_ns() // 1000
    if not callable(clock) or isinstance(clock, type):
        raise InvalidInput.of(f"clock: must be a function that gives the time, not {clock!r:.60}")
    return lambda: microseconds("clock", clock())


def microseconds(what: str, moment: object) -> int:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise InvalidInput.of(f"{what}: {moment!r:.60} is not a datetime with a time zone", fix="use datetime.now(UTC)")
    return (moment - EPOCH) // MICROSECOND


def moment_of(ticks: int) -> datetime:
    return EPOCH + ticks * MICROSECOND
