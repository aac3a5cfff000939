"""Every release opens what the first one stored. Never regenerate the files in stored/; add new ones beside them."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, StrEnum
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any
from uuid import UUID

import pytest
from attrs import evolve, frozen

from statemachines import Instance, Journal, Lifecycle, Project, Refused, Worker, after, on
from tests.journal.crowd import kills
from tests.journal.samples import FORMAT_1, machine_of
from tests.journal.stores import run_sql

STORED = Path(__file__).parent / "stored"
Stage = Enum("Stage", "PACKING SENT")
Speed = StrEnum("Speed", {"FAST": "next-day"})


@frozen
class Item:
    name: str
    price: Decimal


@frozen
class Parcel:
    items: tuple[Item, ...] = ()
    speed: Speed = Speed.FAST
    id: UUID = UUID(int=7)
    label: bytes = b"\0\xff"
    tags: frozenset[str] = frozenset("ba")
    due: tuple[date, datetime, timedelta] = (date(2030, 1, 2), datetime(2030, 1, 2, 3, tzinfo=UTC), timedelta(1, 2, 3))
    gift: Item | str | None = None
    shelves: dict[int, Speed] | None = None
    extra: Any = None


@frozen
class Send:
    pass


PARCEL = Lifecycle(
    "parcel",
    Parcel,
    initial=Stage.PACKING,
    final=[Stage.SENT],
    transitions=[
        on(Item, Stage.PACKING, None, apply=lambda parcel, item: evolve(parcel, items=(*parcel.items, item))),
        on(Send, Stage.PACKING, Stage.SENT),
    ],
)
TEA = Item("thé", Decimal("1.10"))
FIRST = Parcel(gift=TEA, shelves={3: Speed.FAST}, extra={"kg": [0.1, 1e30, None]})


def check(store):
    with Journal.open(store, create=False) as journal:
        assert journal.list(PARCEL) == {
            "p1": Instance(Stage.SENT, evolve(FIRST, items=(TEA, TEA))),
            "p2": Instance(Stage.PACKING, Parcel()),
        }
        assert [entry.event for entry in journal.history(PARCEL, "p1")] == ["Created", "Item", "Item", "Send"]
        assert journal.send(PARCEL, "p1", TEA, key="tea").data.items == (TEA,)
        journal.send(PARCEL, "p2", Send())
        audit = journal.verify([PARCEL])
        assert (audit.events, audit.replayed, audit.problems) == (6, 2, ())


def test_a_journal_in_format_1_opens(tmp_path):
    check(shutil.copy(STORED / "format-1.sqlite", tmp_path))


def test_an_export_in_format_1_imports(store):
    with (STORED / "format-1.jsonl").open("rb") as file:
        Journal.restore(store, file)
    check(store)


def test_tasks_and_a_cycle_in_format_1_replay_and_go_on(repo, cli):
    assert cli("init").exit_code == 0
    shutil.copy(STORED / "format-1-protocols.sqlite", repo / ".git/statemachines/journal.db")
    assert cli("journal", "verify").exit_code == 0
    assert cli("task", "inspect", "--id", "done", "--json").json["state"] == "DONE"
    assert cli("task", "telemetry", "--id", "done", "--json").json["costUsd"]["total"] == 2
    assert (
        cli("task", "recover", "--id", "child", "--reason", "old", "--json").json["dispatches"][0]["state"] == "FAILED"
    )
    assert cli("task", "cancel", "--id", "child", "--reason", "old", "--json").json["state"] == "CANCELLED"
    with Project.open() as project:
        assert project.cycles.status("01").state.name == "POST_DISPATCH_PARKED"


def format_of(store):
    return run_sql(str(store), "SELECT format FROM journal_format" if "://" in str(store) else "PRAGMA user_version")[
        0
    ][0]


def put_back(store, name, format):
    """A stored journal, with the tables that it had then."""
    if "://" not in store:
        shutil.copy(STORED / f"{name}.sqlite", store)
        return
    with (STORED / f"{name}.jsonl").open("rb") as file:
        Journal.restore(store, file)
    later = "DROP TABLE journal_agenda", "ALTER TABLE journal_instances DROP COLUMN plan"
    run_sql(store, *later, f"UPDATE journal_format SET format = {format}")


@pytest.fixture
def released(store):
    """A journal in format 1, in which the first release stored each value as data, and again in a keyed event."""
    put_back(store, "format-1-values", 1)
    with Journal.open(store, create=False) as journal:
        yield journal


def test_every_kind_of_value_and_key_in_format_1_is_read_as_it_was_written(released, store):
    for number, (kind, value) in enumerate(FORMAT_1):
        machine, box = machine_of(kind, f"box-{number}")
        repeats = (
            released.create(machine, "a", box(value), f"c{number}"),
            released.send(machine, "a", box(value), f"s{number}"),
        )
        assert [(repr(each.data), each.repeated) for each in repeats] == [(repr(box(value)), True)] * 2
        assert repr(released.get(machine, "a").data) == repr(box(value))
        assert released.verify([machine]).problems == ()


def test_the_first_write_makes_it_format_3_and_leaves_its_history_as_it_is(released, store):
    before = run_sql(store, "SELECT * FROM journal_events ORDER BY seq")
    machines = []
    for number, (kind, value) in enumerate(FORMAT_1):
        machine, box = machine_of(kind, f"box-{number}")
        released.send(machine, "a", box(value))
        machines.append(machine)
    assert (format_of(store), released.verify(machines).problems) == (3, ())
    assert run_sql(store, "SELECT * FROM journal_events ORDER BY seq")[: len(before)] == before


def timed_parcel():
    rows = [*PARCEL.transitions, after(timedelta(days=1), Stage.PACKING, Stage.SENT)]
    return Lifecycle("parcel", Parcel, initial=Stage.PACKING, final=[Stage.SENT], transitions=rows)


@pytest.mark.parametrize("format", [1, 2])
def test_an_earlier_format_is_read_as_it_is_and_then_takes_timers(store, format):
    put_back(store, f"format-{format}", format)
    timed, later = timed_parcel(), datetime(2100, 1, 1, tzinfo=UTC)
    with Journal.open(store, clock=lambda: later) as journal, Journal.open(store) as reader:
        for _ in range(7):  # until PostgreSQL has prepared the statements
            assert reader.ids(timed, Stage.PACKING, entered_before=later) == ["p2"]
            assert (reader.get(timed, "p2").state, reader.pending()) == (Stage.PACKING, [])
        assert (reader.verify([timed]).problems, reader.export(BytesIO()).events, format_of(store)) == ((), 5, format)
        Worker(journal, [timed]).drain()
        assert (reader.get(timed, "p2").state, reader.ids(timed, Stage.SENT)) == (Stage.SENT, ["p1", "p2"])
        assert (reader.verify([timed]).problems, format_of(store)) == ((), 3)


@pytest.mark.parametrize("format", [1, 2])
def test_writers_that_come_at_once_upgrade_it_once(store, format):
    put_back(store, f"format-{format}", format)
    with Journal.open(store) as journal, ThreadPoolExecutor(8) as pool:
        assert len([*pool.map(lambda _: journal.send(PARCEL, "p2", TEA), range(8))]) == 8
        assert (len(journal.get(PARCEL, "p2").data.items), journal.verify([PARCEL]).problems) == (8, ())


@pytest.mark.parametrize("format", [1, 2])
def test_a_command_that_writes_nothing_leaves_the_format_as_it_is(store, format):
    put_back(store, f"format-{format}", format)
    with Journal.open(store) as journal:
        with pytest.raises(Refused):
            journal.send(PARCEL, "p1", Send())
        with suppress(ZeroDivisionError), journal.transaction() as tx:
            tx.create(timed_parcel(), "p3", Parcel())
            raise ZeroDivisionError
        with pytest.raises(Refused), (STORED / "format-2.jsonl").open("rb") as file:
            Journal.restore(store, file)
        assert (journal.send(PARCEL, "p1", TEA, key="tea").repeated, format_of(store)) == (True, format)
        journal.create(timed_parcel(), "p3", Parcel())
        assert ([each.id for each in journal.pending()], format_of(store)) == (["p3"], 3)


def test_an_export_in_format_2_imports(store):
    with (STORED / "format-2.jsonl").open("rb") as file:
        Journal.restore(store, file)
    check(store)


def keep_migrating(round, acknowledge, folder):
    for number in count():
        path = Path(folder, f"{round}-{number}.db")
        Path(shutil.copy(STORED / "format-1.sqlite", f"{path}.part")).rename(path)
        acknowledge(number)
        with Journal.open(path) as journal:
            journal.send(PARCEL, "p2", TEA)


def test_a_killed_migration_is_whole_or_not_made(tmp_path):
    list(kills(keep_migrating, str(tmp_path), within=0.02))
    for path in tmp_path.glob("*.db"):
        with Journal.open(path, create=False) as journal:
            audit = journal.verify([PARCEL])
            assert (format_of(path), audit.events, audit.problems) in [(1, 5, ()), (3, 6, ())]
            assert journal.send(PARCEL, "p1", TEA, key="tea").repeated
