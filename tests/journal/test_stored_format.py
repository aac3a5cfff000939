"""Every release opens what the first one stored. Never regenerate the files in stored/; add new ones beside them."""

import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, StrEnum
from pathlib import Path
from typing import Any
from uuid import UUID

from attrs import evolve, frozen

from statemachines import Instance, Journal, Lifecycle, Project, on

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
