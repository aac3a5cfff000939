"""A changed declaration reads what was stored exactly, or not at all."""

import time
from collections import defaultdict, deque
from dataclasses import field, make_dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from itertools import count
from typing import Any
from uuid import UUID, uuid4

import attrs
import pytest

from statemachines import Journal, Lifecycle, Unavailable
from tests.journal.samples import NOON, Cat, Dog, Size
from tests.journal.stores import run_sql

PRICE = Decimal("5.00")


def record(**kinds):
    return make_dataclass(
        "Record", [(name, *kind) if type(kind) is tuple else (name, kind) for name, kind in kinds.items()]
    )


def reread(old, value, new, path=":memory:"):
    with Journal.open(path) as journal:
        journal.create(Lifecycle("m", old, initial="s", transitions=[]), "i", value)
        if path != ":memory:":  # as the first release stored it
            run_sql(str(path), "UPDATE journal_instances SET data = substr(data, 1, instr(data, char(10)) - 1)")
        return journal.get(Lifecycle("m", new, initial="s", transitions=[]), "i").data


TOLD_BY_THEIR_JSON = [
    (Decimal, PRICE, Decimal | int),
    (Size, Size.BIG, Size | int),
    (float, 19.99, Decimal),
    (int, 1, Cat | Dog | None),
    (Cat, Cat("a"), Cat | Dog),
    (str, "ab", tuple[str, ...]),
    (list[int], [1, 1], set[int]),
    (list[str], ["1"], tuple[int, ...]),
]
TOLD_BY_THEIR_OUTLINE = [
    *[(Decimal, PRICE, new) for new in (Decimal | str, str, Any)],
    (str, "5.00", Decimal),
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
        (deque[Size], deque([Size.BIG], 3), deque[Size | None]),
    ],
)
def test_a_wider_type_that_reads_it_exactly_needs_no_upgrade(old, value, new):
    holder = record(total=old)
    assert repr(reread(holder, holder(value), record(total=new)).total) == repr(value)


@attrs.frozen
class Options:
    tags: list[str] = attrs.Factory(list)


@attrs.frozen
class Ticket:
    id: UUID = attrs.Factory(uuid4)


def with_a_new_field(factory):
    return reread(old := record(n=int), old(1), record(n=int, more=(Any, field(default_factory=factory))))


@pytest.mark.parametrize(
    "factory",
    [list, dict, frozenset, Options, lambda: ["a"], lambda: {Size.BIG: PRICE}, partial(defaultdict, list), list[int]],
)
def test_a_new_field_takes_a_default_that_is_always_the_same(factory):
    assert with_a_new_field(factory).more == factory()


@pytest.mark.parametrize(
    "factory",
    [uuid4, datetime.now, date.today, lambda: int(time.time()), lambda: [date.today()], count().__next__, Ticket],
)
def test_but_not_one_that_could_differ(factory):
    with pytest.raises(Unavailable, match=r"definition-mismatch: .*more is not stored"):
        with_a_new_field(factory)


def test_such_a_default_is_fine_once_it_is_stored():
    assert reread(Ticket, ticket := Ticket(), Ticket) == ticket
