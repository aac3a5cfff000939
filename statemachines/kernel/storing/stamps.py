"""A field of an event that holds `NOW` is given the time when the event is stored."""

from collections.abc import Callable
from copy import copy
from datetime import UTC, datetime
from functools import cache
from typing import Final, TypeVar

from statemachines.kernel.storing.kinds import fields_of, is_record

E = TypeVar("E")


class _Now(datetime):
    def __repr__(self) -> str:
        return "NOW"


EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
NOW: Final[datetime] = _Now(1970, 1, 1, tzinfo=UTC)


def stamped(event: E, time_for: Callable[[str], datetime]) -> E:
    """With a time for each field that holds `NOW`. It is a copy, whose constructor does not run again."""
    kind: type = type(event)
    twin = event
    for name in _names(kind):
        if type(getattr(event, name, None)) is _Now:
            twin = copy(twin)
            object.__setattr__(twin, name, time_for(name))
    return twin


@cache
def _names(kind: type) -> list[str]:
    try:
        return [field.name for field in fields_of(kind)] if is_record(kind) else []
    except NameError:  # which storing it explains
        return []
