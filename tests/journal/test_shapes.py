"""A changed declaration reads what was stored exactly, or not at all."""

import time
from collections import defaultdict, deque
from dataclasses import field, make_dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from itertools import count
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import attrs
import pytest

from statemachines import Journal, Lifecycle, Unavailable, on
from tests.journal.samples import NOON, Cat, Dog, Ping, Size
from tests.journal.stores import run_sql

PRICE = Decimal("5.00")


class Spot(NamedTuple):
    lat: float
    lon: float


class Swapped(NamedTuple):
    lon: float
    lat: float


class Higher(NamedTuple):
    lat: float
    lon: float
    height: int = 0


DROP_OUTLINES = "UPDATE journal_instances SET data = substr(data, 1, instr(data, char(10)) - 1)"


def record(**kinds):
    return make_dataclass(
        "Record", [(name, *kind) if type(kind) is tuple else (name, kind) for name, kind in kinds.items()]
    )


def reread(old, value, new, path=":memory:", **versions):
    with Journal.open(path) as journal:
        journal.create(Lifecycle("m", old, initial="s", transitions=[]), "i", value)
        if path != ":memory:":  # as the first release stored it
            run_sql(str(path), DROP_OUTLINES)
        return journal.get(Lifecycle("m", new, initial="s", transitions=[], **versions), "i").data


def upgraded(old, value, new, convert=lambda plain: plain):
    upgrades = {1: lambda state, data: (state, {"total": convert(data["total"])})}
    return reread(holder := record(total=old), holder(value), record(total=new), version=2, upgrades=upgrades).total


TOLD_BY_THEIR_JSON = [
    (Decimal, PRICE, Decimal | int),
    (Size, Size.BIG, Size | int),
    (float, 19.99, Decimal),
    (Cat, Cat("a"), Cat | Dog),
    (Cat | None, Cat("a"), Cat | Dog | None),  # which have the same fields
    (str, "ab", tuple[str, ...]),
    (list[int], [1, 1], set[int]),
    (list[str], ["1"], tuple[int, ...]),
]
TOLD_BY_THEIR_OUTLINE = [
    *[(Decimal, PRICE, new) for new in (Decimal | str, str, Any)],
    (str, "5.00", Decimal),
    (int, 1, Cat | Dog | None),
    (Spot, Spot(48.8, 2.3), Swapped),
    (UUID, UUID(int=7), UUID | str),
    (Size, Size.BIG, str),
    (date, NOON.date(), datetime),
    (bytes, b"a", str),
    (tuple[int, ...], (1,), list[int]),
    (Cat, Cat("a"), dict[str, str]),
    (Cat | Dog, Cat("a"), Any),
    (dict[int, str], {1: "a"}, dict[str, str]),
    (dict[str, list[Decimal]], {"a": [PRICE]}, dict[str, list[Decimal | str]]),
    (deque[Decimal], deque([PRICE], 3), deque[str]),
]


@pytest.mark.parametrize(("old", "value", "new"), [*TOLD_BY_THEIR_JSON, *TOLD_BY_THEIR_OUTLINE])
def test_a_value_is_never_read_as_another(old, value, new):
    with pytest.raises(Unavailable, match=r"definition-mismatch: .*total"):
        reread(holder := record(total=old), holder(value), record(total=new))


@pytest.mark.parametrize(("old", "value", "new"), TOLD_BY_THEIR_JSON)
def test_nor_one_that_has_no_outline_where_its_json_tells(old, value, new, tmp_path):
    with pytest.raises(Unavailable, match=r"definition-mismatch: .*total"):
        reread(holder := record(total=old), holder(value), record(total=new), tmp_path / "j.db")


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        (Decimal, PRICE, Decimal | None),
        (Decimal | None, None, str | None),
        (int, 1, Decimal | int),
        (int, 1, float),
        (str, "a", Any),
        (Decimal | int, PRICE, Decimal | int | str),
        (Cat | Dog, Cat("a"), Cat | Dog | UUID),
        (list[str], [], list[Decimal]),
        (Cat | None, Cat("a"), Cat | record(n=int) | None),
        (deque[Size], deque([Size.BIG], 3), deque[Size | None]),
    ],
)
def test_a_wider_type_that_reads_it_exactly_needs_no_upgrade(old, value, new):
    holder = record(total=old)
    assert repr(reread(holder, holder(value), record(total=new)).total) == repr(value)


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        *[(type(value), value, type(value) | str) for value in (PRICE, b"hello", Size.BIG)],
        (list[Decimal], [PRICE], list[Decimal | str]),
        (bytes, b"hello", str),
        (Spot, Spot(48.8, 2.3), Swapped),
    ],
)
def test_a_new_version_does_not_excuse_a_field_that_its_upgrade_forgot(old, value, new):
    with pytest.raises(Unavailable, match=r"definition-mismatch: .*total.* was stored as"):
        upgraded(old, value, new)


def test_an_upgrade_changes_a_type():
    assert upgraded(Decimal, PRICE, Decimal | str, lambda plain: {"Decimal": plain}) == PRICE
    assert upgraded(Spot, Spot(48.8, 2.3), Swapped, lambda plain: plain[::-1]).lat == 48.8
    assert (upgraded(str, "5.00", Decimal), upgraded(str, "a", str | list[Decimal])) == (PRICE, "a")


def test_a_named_tuple_gains_a_field_with_a_default():
    assert reread(Spot, Spot(48.8, 2.3), Higher) == (48.8, 2.3, 0)


def test_a_scalar_that_format_1_let_into_a_union_is_still_read_and_moved(tmp_path):
    path, narrow = str(tmp_path / "j.db"), record(total=Cat | int)
    wide = record(total=Cat | str)
    assert reread(wide, wide("x"), narrow, path) == narrow("x")
    machine = Lifecycle("m", narrow, initial="s", transitions=[on(Ping, "s", "s")])
    with Journal.open(path) as journal:
        assert journal.send(machine, "i", Ping()).data == journal.get(machine, "i").data == narrow("x")


def test_a_new_converter_may_not_change_what_is_stored():
    rounded = attrs.make_class("Record", {"total": attrs.field(type=Decimal, converter=lambda n: round(n, 2))})
    old = record(total=Decimal)
    assert reread(old, old(PRICE), rounded).total == PRICE
    with pytest.raises(Unavailable, match="would change its total"):
        reread(old, old(Decimal("1.005")), rounded)


@attrs.frozen
class Options:
    tags: list[str] = attrs.Factory(list)


@attrs.frozen
class Ticket:
    id: UUID = attrs.Factory(uuid4)


def late_import():
    from time import time

    return int(time())


def with_a_new_field(factory):
    return reread(old := record(n=int), old(1), record(n=int, more=(Any, field(default_factory=factory))))


@pytest.mark.parametrize(
    "factory",
    [
        list,
        dict,
        frozenset,
        Options,
        lambda: ["a"],
        lambda: {Size.BIG: PRICE},
        partial(defaultdict, list),
        list[int],
        lambda: date(2020, 1, 1),
        lambda: ["now" for _ in range(2)],
    ],
)
def test_a_new_field_takes_a_default_that_is_always_the_same(factory):
    assert with_a_new_field(factory).more == factory()


@pytest.mark.parametrize(
    "factory",
    [
        uuid4,
        datetime.now,
        date.today,
        lambda: int(time.time()),
        lambda: [date.today()],
        count().__next__,
        Ticket,
        lambda: [date.today() for _ in range(2)],
        late_import,
    ],
)
def test_but_not_one_that_could_differ(factory):
    with pytest.raises(Unavailable, match=r"definition-mismatch: .*more is not stored"):
        with_a_new_field(factory)


def test_nor_one_that_the_constructor_takes_from_the_clock():
    @attrs.define
    class Dated:
        n: int
        day: date | None = None

        def __attrs_post_init__(self):
            if self.n:
                self.fill()

        def fill(self):
            self.day = self.day or date.today()

    old = record(n=int)
    assert reread(old, old(0), Dated).day is None
    with pytest.raises(Unavailable, match="day is not stored"):
        reread(old, old(1), Dated)


def test_such_a_default_is_fine_once_it_is_stored():
    assert reread(Ticket, ticket := Ticket(), Ticket) == ticket
