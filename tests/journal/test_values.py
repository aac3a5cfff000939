"""A value comes back as it went in, or is refused."""

from collections import ChainMap, Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Flag
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, NewType, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statemachines import InvalidInput, Journal, Lifecycle, on, register_type
from tests.journal.samples import (
    FORMAT_1,
    NOON,
    Cat,
    Colour,
    Crate,
    Dog,
    Kitten,
    Level,
    Noted,
    Opaque,
    Pair,
    Ping,
    Size,
    Summer,
    Unique,
    Word,
    machine_of,
)

Access = Flag("Access", "READ WRITE")
Untyped = namedtuple("Untyped", "item")
LABELLED = Dog("a")
LABELLED.label = "is no field"
PARIS = ZoneInfo("Europe/Paris")


class Priced(TypedDict):
    price: Decimal


@pytest.fixture
def journal():
    with Journal.open(":memory:") as opened:
        yield opened


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *FORMAT_1,
        (deque[int], deque([1], maxlen=2)),
        (datetime, NOON.replace(tzinfo=PARIS)),
        *[(datetime, datetime(2030, 10, 27, 2, 30, tzinfo=PARIS, fold=fold)) for fold in (0, 1)],  # comes twice
        (datetime, datetime(2030, 3, 31, 2, 30, tzinfo=PARIS)),  # is skipped
        (time, time(9, tzinfo=PARIS)),
        (ZoneInfo, PARIS),
        (Fraction, Fraction(1, 3)),
        (IPv4Address, IPv4Address("192.0.2.1")),
        (Path | int, Path("a")),
        (Mapping[int, Size], {1: Size.BIG}),
        (Crate, Crate(1)),
        (Decimal, 5),
        *[(Access, flags) for flags in (Access(0), Access.READ, Access.READ | Access.WRITE)],
        (Untyped, Untyped(1)),
        (datetime, NOON.replace(tzinfo=timezone(timedelta(hours=1), "CET"))),
        (Decimal | str, 0),
        (Sequence[Decimal], [Decimal(1)]),
        *[(dict[key, str], {1: "a"}) for key in (NewType("Id", int), Annotated[int, "positive"])],
        (Priced | int, {"price": Decimal(1)}),
        (Mapping[str, int] | int, {"a": 1}),
        *[(list[Decimal] | list[str], [item]) for item in (Decimal(1), "1")],
        *[(Crate[int] | Crate[str], Crate(item)) for item in (1, "1")],
    ],
    ids=lambda value: getattr(value, "__name__", type(value).__name__),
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
        (Cat | Dog | None, 42),
        (Cat | Dog, None),
        (Dog, LABELLED),
        (ChainMap[str, int], ChainMap({"a": 1}, {"a": 2})),
        (int | str, 1.5),
        (Decimal, 0.5),
        (Decimal | int, "5"),
        (Literal[1], True),
        (str, Word("a")),
        (bytes, bytearray(b"a")),
        (frozenset[int], {1}),
        (set[Any], {Word("a")}),
        (tuple[int, str], Pair(1, "a")),
        (tuple[tuple[int, ...], ...], (("1",),)),
        (Mapping[str, int], MappingProxyType({})),
        (dict[str, int], {Word("a"): 1}),
        (defaultdict[str, int], defaultdict(lambda: 5)),
        *[(kind, odd) for kind in (dict[str, int], Any) for odd in (defaultdict(int), Counter(), OrderedDict())],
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


def test_an_enum_that_is_plain_json_comes_back_as_its_value_where_no_type_is_declared(journal):
    machine, box = machine_of(Any)
    assert repr(journal.create(machine, "a", box([Size.BIG, {Size.BIG: Level.HIGH}])).data.value) == "['l', {'l': 9}]"


def test_a_named_zone_keeps_its_summer_time(journal):
    machine, box = machine_of(datetime)
    stored = journal.create(machine, "a", box(NOON.replace(tzinfo=PARIS))).data.value
    assert (stored + timedelta(days=180)).utcoffset() == timedelta(hours=2)


class Money:
    def __init__(self, cents, note=""):
        self.cents, self.note = cents, note


def test_a_registered_type_is_stored_wherever_it_is_declared_and_is_checked_like_any_other(journal):
    machine, box = machine_of(dict[str, Money | int])
    with pytest.raises(InvalidInput, match=r"Box\.value: Money has no stored form"):
        journal.create(machine, "a", box({"fee": Money(5)}))
    register_type(Money, write=lambda money: money.cents, read=Money)
    journal.create(machine, "a", box({"fee": Money(5), "tax": 5}))
    stored = journal.get(machine, "a").data.value
    assert (stored["fee"].cents, stored["tax"]) == (5, 5)
    with pytest.raises(InvalidInput, match=r"Box\.value\['fee'\]: its attributes would be lost"):
        journal.create(machine, "b", box({"fee": Money(5, "which write drops")}))
