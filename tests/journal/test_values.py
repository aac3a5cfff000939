"""A value comes back as it went in, or is refused."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statemachines import InvalidInput, Journal, Lifecycle, on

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


class Settings(TypedDict):
    size: Size


class Ping:
    pass


class Opaque:
    def __init__(self):
        self.content = 1


class Summer(tzinfo):
    def utcoffset(self, _):
        return timedelta(hours=1)


def machine_of(kind):
    box = attrs.make_class("Box", {"value": attrs.field(type=kind)}, frozen=True)
    rows = [on(box, "open", "open", apply=lambda _, event: event), on(Ping, "open", "open")]
    return Lifecycle("box", box, initial="open", transitions=rows), box


@pytest.fixture
def journal():
    with Journal.open(":memory:") as opened:
        yield opened


@pytest.mark.parametrize(
    ("kind", "value"),
    [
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
    ],
    ids=lambda value: repr(value)[:30] if not isinstance(value, Point | Colour) else "enum",
)
def test_a_value_comes_back_exactly(journal, kind, value):
    machine, box = machine_of(kind)
    journal.create(machine, "a", box(value))
    sent = journal.send(machine, "a", box(value))
    assert repr(sent.data) == repr(journal.get(machine, "a").data) == repr(box(value))
    assert journal.verify([machine]).problems == ()


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (float, float("nan")),
        (float | None, float("inf")),
        (int, 2**64),
        (int, 1.5),
        (int, "1"),
        (str, None),
        (str, "\ud800"),
        (bool, 1),
        (Size, "l"),
        (Literal["a", 1], "b"),
        (date, NOON),
        (datetime, NOON.replace(tzinfo=Summer())),
        (tuple[int, ...], [1]),
        (tuple[str, ...], "ab"),
        (dict[str, int], {1: 1}),
        (dict[int, int], {"1": 1}),
        (Cat, Kitten("a", 1)),
        (Cat | Dog, Kitten("a", 1)),
        (Opaque, Opaque()),
        (Noted, Noted((1,))),
        (list[Noted], [Noted(float("nan"))]),
        (Unique, Unique(NOON)),
        *[(Any, odd) for odd in (float("nan"), 2**64, NOON, Decimal(1), UUID(int=7), b"a", {1}, {1: 1}, (1,))],
        *[(Any, {"deep": [odd]}) for odd in (Cat("a"), Dog("a"), Colour.RED, Path("a"))],
    ],
)
def test_a_value_that_would_change_is_refused_by_its_path(journal, kind, value):
    machine, box = machine_of(kind)
    with pytest.raises(InvalidInput, match=r"cannot store Box\.value"):
        journal.create(machine, "a", box(value))
    assert journal.head() == 0


def test_what_a_reducer_gives_is_checked_too(journal):
    rows = [on(Ping, "open", "open", apply=lambda *_: {"ratio": float("nan")})]
    machine = Lifecycle("plain", dict, initial="open", transitions=rows)
    journal.create(machine, "a", {})
    with pytest.raises(InvalidInput, match=r"\['ratio'\]: nan would come back as None"):
        journal.send(machine, "a", Ping())
    assert journal.get(machine, "a").data == {}


def test_classes_that_do_not_compare_by_value_are_stored(journal):
    machine, box = machine_of(Unique)
    journal.create(machine, "a", box(Unique([1])))
    assert journal.send(machine, "a", Ping()).data.value._secret == [1]
    assert journal.verify([machine]).problems == ()


def test_changing_a_value_that_was_read_changes_nothing_stored(journal):
    machine, box = machine_of(list[int])
    with journal.transaction() as tx:
        tx.create(machine, "a", box([1])).data.value.append(2)
        tx.get(machine, "a").data.value.append(3)
        tx.send(machine, "a", Ping())
    assert journal.get(machine, "a").data == box([1])


def test_enums_are_stored_by_name_and_defaults_are_written(journal):
    @attrs.frozen
    class Order:
        size: Size = Size.BIG
        level: Level = Level.HIGH
        colour: Colour = Colour.RED

    journal.create(Lifecycle("order", Order, initial="open", transitions=[]), "a", Order())
    assert journal.entries()[0].body == {"size": "BIG", "level": "HIGH", "colour": "RED"}


def test_the_order_of_a_mappings_keys_is_no_part_of_a_commands_content(journal):
    machine, box = machine_of(Any)
    journal.create(machine, "a", box({"a": 1, "b": 2}), key="k")
    journal.create(machine, "a", box({"b": 2, "a": 1}), key="k")
    assert journal.head() == 1


def test_any_plain_value_is_kept_exactly_or_refused(journal):
    machine, box = machine_of(Any)
    journal.create(machine, "a", box(None))
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()

    @given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner)))
    def check(value):
        expected = journal.get(machine, "a").data
        try:
            journal.send(machine, "a", box(value))
        except InvalidInput:
            pass
        else:
            expected = box(value)
        assert repr(journal.get(machine, "a").data) == repr(expected)

    check()
