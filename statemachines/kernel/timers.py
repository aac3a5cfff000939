"""A timer is a row whose event is the passing of time in a state."""

import re
from collections.abc import Hashable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, Literal, TypeVar

from statemachines.kernel.errors import DefinitionError
from statemachines.kernel.table import SAME, Elapsed, Guard, Reducer, Transition, on

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")

LONGEST = timedelta(days=36_500)
SPANS = "a time of at most 100 years with its unit, such as 500ms, 90s, 15m, 24h or 7d"
_UNITS = {
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
    "us": timedelta(microseconds=1),
}
_PART = re.compile(r"(\d{1,12}(?:\.\d{1,6})?) ?(ms|us|[dhms]) ?", re.ASCII)


def after(
    delay: timedelta,
    source: S | Sequence[S] | Literal["*"],
    dest: S | Sequence[S] | Literal["="] | None,
    *,
    guards: Sequence[Guard[D, Any]] = (),
    apply: Reducer[D, Any] | None = None,
) -> Transition[S, D]:
    """Return a timer row: an instance that has been in `source` for `delay` moves to `dest`.

    A `Worker` fires the timer. It never fires early, and it fires late if no worker was running. Leaving the state
    cancels it. The other arguments are the same as for `on`.

    Raises:
        DefinitionError: `delay` is not a `timedelta` from zero to 100 years, or is zero on a row that restarts itself.
    """
    if not is_span(delay):
        raise DefinitionError.of(f"after: needs a timedelta from zero to 100 years, not {delay!r}")
    row = on(_elapsed(delay), source, dest, guards=guards, apply=apply)
    if not delay and (dest == SAME or dest in row.sources):
        raise DefinitionError.of("after: a timer that starts itself again needs a delay above zero")
    return row


class _Elapsed(dict[str, Any], Elapsed):
    """It is its own data, like a file's event, because a record's class could not have such a name."""

    __slots__ = ()

    @property
    def state(self) -> str:  # type: ignore[override]
        return str(self.get("state", ""))

    def __repr__(self) -> str:
        return f"{type(self).__name__} in {self.state}"


@cache
def _elapsed(delay: timedelta) -> type[Any]:
    """Rows with the same delay and source are alternatives for one timer."""
    return type(f"after {spelt(delay)}", (_Elapsed,), {"delay": delay, "__slots__": ()})


def is_span(value: object) -> bool:
    return isinstance(value, timedelta) and timedelta() <= value <= LONGEST


def spelt(span: timedelta) -> str:
    """As `duration` reads it, such as "24h" or "1m30s"."""
    parts = []
    for unit, size in _UNITS.items():
        if span >= (2 * size if unit == "d" else size):
            count, span = divmod(span, size)
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def duration(text: str) -> timedelta | None:
    """None unless `text` is a span of at most 100 years, such as "24h", "1.5s" or "1h30m"."""
    if not text or len(text) > 100 or _PART.sub("", text):
        return None
    seconds = sum(float(count) * _UNITS[unit].total_seconds() for count, unit in _PART.findall(text))
    return timedelta(seconds=seconds) if seconds <= LONGEST.total_seconds() else None
