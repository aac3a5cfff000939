"""The stored form of each type that has no parts to declare. Later releases must read what this one writes."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from enum import Enum, Flag
from functools import cache, reduce
from operator import or_
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from statemachines.kernel.storing.kinds import SCALARS

Moment = TypeVar("Moment", datetime, time)


class Leaf(NamedTuple):
    """From a value to plain JSON values, and back."""

    name: str
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


REGISTERED: dict[type, Leaf] = {}
OFFSET_NAME = "name="


def expect(plain: Any, kind: type) -> Any:
    if type(plain) is not kind:
        raise TypeError(f"{plain!r:.60} is not {kind.__name__}")
    return plain


def leaf_of(kind: Any) -> Leaf | None:
    return (REGISTERED.get(kind) or _built_in(kind)) if isinstance(kind, type) else None


@cache
def _built_in(kind: Any) -> Leaf | None:
    name = kind.__name__
    if issubclass(kind, Flag):  # a combination is named as in "READ|WRITE"
        return _text("enum", lambda flags: flags._name_ or "", lambda names: _flags(kind, names))
    if issubclass(kind, Enum):
        return _text("enum", lambda member: member._name_, kind.__members__.__getitem__)
    if kind in (datetime, time):
        return _text(name, write_moment, lambda text: _read_moment(kind, text))
    if kind is date:
        return _text(name, date.isoformat, date.fromisoformat)
    if kind is timedelta:
        return Leaf(name, lambda t: [t.days, t.seconds, t.microseconds], lambda parts: timedelta(*expect(parts, list)))
    if kind is bytes:
        return _text(name, lambda value: b64encode(value).decode(), lambda text: b64decode(text, validate=True))
    # By their modules' names, to spare the imports.
    if kind.__module__ == "decimal":  # an int may stand in for one, as it may for a float
        _, write, read = _text(name, str, kind)
        return Leaf(name, lambda n: n if type(n) is int else write(n), lambda n: n if type(n) is int else read(n))
    if kind.__module__ in ("fractions", "ipaddress", "uuid", "zoneinfo") or issubclass(kind, PurePath):
        return _text(name, str, kind)
    if kind not in SCALARS and (base := next((base for base in SCALARS if issubclass(kind, base)), None)):
        return Leaf(name, base, lambda plain: kind(expect(plain, base)))
    if kind.__module__.startswith("pydantic.") and hasattr(kind, "__get_pydantic_core_schema__"):  # a URL, say
        from pydantic import TypeAdapter

        adapter = TypeAdapter(kind)
        return Leaf(name, lambda value: adapter.dump_python(value, mode="json"), adapter.validate_python)
    return None


def _text(name: str, write: Callable[[Any], str], read: Callable[[str], Any]) -> Leaf:
    def read_text(plain: object) -> object:
        try:
            return read(expect(plain, str))
        except (ArithmeticError, TypeError):
            raise ValueError(f"{plain!r:.60} is not {name}") from None

    return Leaf(name, write, read_text)


def _flags(kind: Any, names: str) -> object:
    return reduce(or_, (kind[name] for name in names.split("|") if name), kind(0))


def write_moment(value: datetime | time) -> str:
    """ISO 8601, with a zone's name in brackets after it, as in RFC 9557."""
    zone: Any = value.tzinfo
    if type(zone).__name__ == "ZoneInfo" and zone.key:
        return f"{value.isoformat()}[{zone.key}]"
    if zone is UTC:
        return value.isoformat()
    if type(zone) is timezone and (name := zone.tzname(None)) != timezone(zone.utcoffset(None)).tzname(None):
        return f"{value.isoformat()}[{OFFSET_NAME}{name}]"
    if zone is not None and zone.utcoffset(None) is None:
        raise ValueError(f"{value} would lose its time zone; give it a ZoneInfo or a fixed offset")
    if zone is None and value.fold:
        raise ValueError(f"{value} is the second of two with that reading; give it a time zone")
    return value.isoformat()


def _read_moment(kind: type[Moment], text: str) -> Moment:
    if not text.endswith("]"):
        return kind.fromisoformat(text)
    from zoneinfo import ZoneInfo

    reading, _, name = text[:-1].partition("[")
    moment = kind.fromisoformat(reading)
    if name.startswith(OFFSET_NAME):
        return moment.replace(tzinfo=timezone(expect(moment.utcoffset(), timedelta), name.removeprefix(OFFSET_NAME)))
    zone = ZoneInfo(name)
    if isinstance(moment, datetime) and moment.tzinfo:
        clocks = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
        # If the zone's rules have changed since, the instant is kept and the clock's reading gives way.
        return next((clock for clock in clocks if clock.utcoffset() == moment.utcoffset()), moment.astimezone(zone))
    return moment.replace(tzinfo=zone)
