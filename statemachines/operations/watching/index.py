"""Instances, shelved so that counting them and finding the latest costs the same however many there are."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from enum import StrEnum
from heapq import merge
from itertools import islice
from typing import NamedTuple, TypeAlias

from statemachines.evidence.standing import Standing

Key: TypeAlias = tuple[str, str]
"""A machine's name and an id."""


class Pending(StrEnum):
    UNREAD = "unread"


UNREAD = Pending.UNREAD
NAMES: dict[Standing | Pending | None, str] = {
    Standing.WAITING: "Needs you",
    Standing.RUNNING: "Running",
    Standing.HELD: "Held up",
    Standing.IDLE: "Idle",
    Standing.ENDED: "Ended",
    UNREAD: "Not read yet",
}
"""What people see, and so what they search for."""


class Row(NamedTuple):
    seq: int
    """Of its last event."""
    machine: str
    id: str
    state: str
    standing: Standing | Pending | None
    """None for a machine whose meaning we do not know."""

    @property
    def key(self) -> Key:
        return self.machine, self.id


class Selection(NamedTuple):
    """A field that is None takes in everything."""

    machine: str | None = None
    state: str | None = None
    standing: Standing | Pending | None = None


class Shelves:
    """Each shelf holds the rows of one machine, state and standing, in the order of their last events."""

    def __init__(self, shelves: dict[Selection, list[Row]]) -> None:
        self._shelves = shelves

    def where(self, holds: Callable[[Row], bool]) -> "Shelves":
        return Shelves({label: [*filter(holds, shelf)] for label, shelf in self._shelves.items()})

    def count(self, selection: Selection) -> int:
        return sum(map(len, self._shelves_in(selection)))

    def latest(self, selection: Selection, count: int, skip: int = 0) -> list[Row]:
        return list(islice(merge(*map(reversed, self._shelves_in(selection)), reverse=True), skip, skip + count))

    def states(self) -> dict[str, Counter[str]]:
        """How many instances each machine has in each state."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for shelf in filter(None, self._shelves.values()):
            counts[shelf[0].machine][shelf[0].state] += len(shelf)
        return dict(sorted(counts.items()))

    def _shelves_in(self, selection: Selection) -> Iterator[list[Row]]:
        for label, shelf in self._shelves.items():
            if all(wanted in (None, actual) for wanted, actual in zip(selection, label, strict=True)):
                yield shelf


class Index(Shelves):
    def __init__(self) -> None:
        super().__init__({})
        self.rows: dict[Key, Row] = {}

    def put(self, row: Row) -> None:
        if old := self.rows.get(row.key):
            shelf = self._shelf_of(old)
            del shelf[bisect_left(shelf, old)]
        self.rows[row.key] = row
        insort(self._shelf_of(row), row)

    def _shelf_of(self, row: Row) -> list[Row]:
        return self._shelves.setdefault(Selection(row.machine, row.state, row.standing), [])
