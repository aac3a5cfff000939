"""A field of an event that holds `NOW` is given the time when the event is stored."""

from collections.abc import Callable
from copy import copy
from datetime import UTC, datetime
from functools import cache
from typing import Any, Final, NoReturn, Self, TypeVar

from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.storing.kinds import fields_of, is_record

E = TypeVar("E")


class _Now(datetime):
    def __repr__(self) -> str:
        return "NOW"

    def replace(self, *parts: Any, **named: Any) -> Self:
        return self if not parts and named == {"tzinfo": self.tzinfo} else _refuse("NOW.replace")

    def date(self) -> NoReturn:
        _refuse("NOW.date")


EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
# An instant that nobody means, so that it is still known after a trip through JSON.
NOW: Final[datetime] = _Now(1970, 1, 1, microsecond=271_828, tzinfo=UTC)
"""A default for an event's `datetime` field, which the journal replaces with the time at which the event is sent.

Unlike a time that you read from the clock, it does not make a retry with the same key look like a different event.
"""


def stamped(event: E, time_for: Callable[[str], datetime]) -> E:
    """With a time for each field that holds `NOW`. It is a copy, whose constructor does not run again."""
    kind: type = type(event)
    twin = event
    for name in _names(kind):
        if isinstance(value := getattr(event, name, None), datetime):
            if value == NOW:
                twin = copy(twin)
                object.__setattr__(twin, name, time_for(name))
            elif type(value) is _Now:
                _refuse(f"{kind.__name__}.{name}")
    return twin


def _refuse(where: str) -> NoReturn:
    fix = "send NOW itself, and work the other time out in the reducer"
    raise InvalidInput.of(f"{where}: NOW is not a time until it is stamped, so nothing can be made from it", fix=fix)


@cache
def _names(kind: type) -> list[str]:
    try:
        return [field.name for field in fields_of(kind)] if is_record(kind) else []
    except NameError:  # which storing it explains
        return []
