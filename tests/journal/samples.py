"""Types and values of every kind. Those in `FORMAT_1` are stored in stored/format-1-values.*, by their position."""

import dataclasses
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping, MutableSequence, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from pathlib import Path
from typing import Annotated, Any, Final, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID

import attrs

from statemachines import Lifecycle, on

T = TypeVar("T")
Colour = Enum("Colour", {"RED": object()})
Size = StrEnum("Size", {"BIG": "l"})
Level = IntEnum("Level", {"HIGH": 9})
NOON = datetime(2030, 1, 2, 12, 0, 0, 5)


@attrs.frozen
class Cat:
    name: str


@dataclasses.dataclass
class Dog:
    name: str


@dataclasses.dataclass
class Tree:
    children: "list[Tree]"


@attrs.frozen
class Crate(Generic[T]):
    item: T


@attrs.frozen
class Kitten(Cat):
    age: int


@attrs.define(eq=False)
class Unique:
    _secret: Any


@attrs.frozen
class Noted:
    note: Any = attrs.field(eq=False)


@attrs.frozen
class Chain:
    links: tuple["Chain", ...]


@dataclasses.dataclass
class Sized:
    text: str
    length: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.length = len(self.text)


class Point(NamedTuple):
    x: int
    colour: Colour


class Pair(NamedTuple):
    number: int
    text: str


@attrs.frozen
class Packed(Crate[Decimal]):
    pass


class Word(str):
    pass


class Settings(TypedDict):
    size: Size


class Ping:
    pass


class Opaque:
    def __init__(self):
        self.content = 1


class Summer(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=4 < moment.month < 10)


def machine_of(kind, name="box"):
    box = attrs.make_class("Box", {"value": attrs.field(type=kind)}, frozen=True)
    rows = [on(box, "open", "open", apply=lambda _, event: event), on(Ping, "open", "open")]
    return Lifecycle(name, box, initial="open", transitions=rows), box


FORMAT_1 = [
    (int, 2**63 - 1),
    (float, 0.1),
    (float, 3),
    (str, "é\0\U0001f600"),
    (bytes, b"\0\xff"),
    (Colour, Colour.RED),
    (Size, Size.BIG),
    (Level | None, Level.HIGH),
    (Literal["a", 1], 1),
    (datetime, NOON),
    (datetime, NOON.replace(tzinfo=UTC)),
    (datetime, NOON.replace(tzinfo=timezone(timedelta(hours=-5)))),
    (date, NOON.date()),
    (time, NOON.time()),
    (timedelta, timedelta(days=-(10**8), microseconds=1)),
    (Decimal, Decimal("1.10")),
    (UUID, UUID(int=7)),
    (Path, Path("a/b")),
    (set[int], {3, 1, 2}),
    (frozenset[Size], frozenset(Size)),
    (tuple[int, str], (1, "a")),
    (tuple[Annotated[Cat, "note"], ...], (Cat("a"),)),
    (list[Size], [Size.BIG]),
    (dict[int, Cat], {1: Cat("a")}),
    (dict[Size, Level], {Size.BIG: Level.HIGH}),
    (dict[UUID, int], {UUID(int=7): 1}),
    (Cat | Dog, Dog("a")),
    (Cat | Dog | None, None),
    (str | int, "1"),
    (str | Size, Size.BIG),
    (str | tuple[str, ...], ("a",)),
    (Tree, Tree([Tree([])])),
    (Crate[Size], Crate(Size.BIG)),
    (Point, Point(1, Colour.RED)),
    (Settings, {"size": Size.BIG}),
    (Any, {"b": [1, 1.0, True, None], "a": "1"}),
    (dict, {"a": [1]}),
    (list, [1, "a"]),
    (Sequence[Size], (Size.BIG,)),
    (Mapping[str, Level], {"a": Level.HIGH}),
    (tuple[Size, bytes, Cat | Dog], (Size.BIG, b"a", Cat("a"))),
    (NewType("Id", UUID), UUID(int=7)),
    (Chain, Chain((Chain(()),))),
    (Sized, Sized("abc")),
    (int, True),
    (deque[Cat], deque([Cat("a")])),
    (OrderedDict[str, Size], OrderedDict(b=Size.BIG)),
    (Counter[str], Counter(a=2)),
    (defaultdict[str, int], defaultdict(int, a=1)),
    (MutableSequence[date], [NOON.date()]),
    (tuple, (1, "a")),
    (Literal[Size.BIG], Size.BIG),
    (Literal["a"] | int, "a"),
    (Final[Decimal], Decimal(2)),
    (Word, Word("a")),
    (Ping | None, None),
    (Decimal | str, "5.00"),
    (Decimal | str, Decimal("5.00")),
    (float | str, 3),
    (list[Cat] | dict[str, Cat], {"a": Cat("b")}),
    (Pair, Pair(1, "a")),
    (Crate[tuple[Cat, ...]], Crate((Cat("a"),))),
    (Packed, Packed(Decimal(1))),
    (time, time(1, 2, tzinfo=UTC)),
]
