"""A whole project at a glance, at a cost that does not grow with the project. It is for one thread at a time."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias, TypeVar

from attrs import frozen

from statemachines.journal.rows import Entry
from statemachines.services.project import Project
from statemachines.services.watching import details, recorded
from statemachines.services.watching.cards import Card
from statemachines.services.watching.details import CycleDetail, TaskDetail
from statemachines.services.watching.follower import Follower
from statemachines.services.watching.index import Key, Selection, Shelves, Standing
from statemachines.services.watching.recorded import Tail
from statemachines.tasks.task import TASK

T = TypeVar("T")
Read: TypeAlias = Callable[[Key], Card]


@frozen
class Group:
    selection: Selection
    total: int
    cards: tuple[Card, ...]
    """Those that moved last come first."""


@frozen
class Machine:
    states: dict[str, int]
    latest: Group


@frozen
class Summary:
    standings: dict[Standing, int]
    waiting: Group
    tasks: tuple[Group, ...]
    """One for each state."""
    machines: dict[str, Machine]
    """Cycles, batches and users' own."""


class Overview:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._follower = Follower(project)

    def head(self) -> int:
        """The seq of the last event, once it has been taken in."""
        return self._follower.follow()

    def patrol(self, seconds: float) -> bool:
        """Spend about `seconds` on noticing what changed with no event. True if it is worth going straight on."""
        self._follower.follow()
        return self._follower.patrol(seconds)

    def standings(self) -> dict[Standing, int]:
        self._follower.follow()
        return _standings(self._follower.index)

    def summary(self, search: str = "", size: int = 8) -> Summary:
        """Counts, and the latest `size` of each group; of those that wait, which take more room, half as many."""

        def build(shelves: Shelves, read: Read) -> Summary:
            return Summary(
                _standings(shelves),
                _group(shelves, read, Selection(standing=Standing.WAITING), size // 2),
                tuple(_group(shelves, read, Selection(TASK.name, state), size) for state in TASK.state_by_name),
                {
                    name: Machine(states, _group(shelves, read, Selection(name), size))
                    for name, states in shelves.states().items()
                    if name != TASK.name
                },
            )

        return self._afresh(search, build)

    def group(self, selection: Selection, search: str = "", size: int = 30, skip: int = 0) -> Group:
        return self._afresh(search, lambda shelves, read: _group(shelves, read, selection, size, skip))

    def task(self, id: str) -> TaskDetail:
        self._follower.follow()
        telemetry = self._project.tasks.telemetry(id)
        with self._project.journal.reading() as reader:
            state, task = reader.get(TASK, id)
            return details.task_detail(reader, state, self._follower.sites.of(task, reader), telemetry)

    def cycle(self, id: str) -> CycleDetail:
        with self._project.journal.reading() as reader:
            return details.cycle_detail(reader, id)

    def evidence(self, task: str, path: str) -> Tail:
        with self._project.journal.reading() as reader:
            return recorded.read(reader, self._follower.sites.of(reader.get(TASK, task).data, reader), path)

    def history(self, machine: str, id: str, last: int) -> list[Entry]:
        return self._project.journal.history(machine, id, last)

    def _afresh(self, search: str, build: Callable[[Shelves, Read], T]) -> T:
        """Reading a card may move it to another group. So one pass reads what is likely to be shown, and one counts."""
        self._follower.follow()
        read = cache(self._follower.card)
        build(self._follower.matching(search), read)
        return build(self._follower.matching(search), read)


def _standings(shelves: Shelves) -> dict[Standing, int]:
    return {standing: shelves.count(Selection(standing=standing)) for standing in Standing}


def _group(shelves: Shelves, read: Read, selection: Selection, size: int, skip: int = 0) -> Group:
    cards = [read(row.key) for row in shelves.latest(selection, size, skip)]
    still = tuple(card for card in cards if selection.standing in (None, card.standing))
    return Group(selection, shelves.count(selection), still)
