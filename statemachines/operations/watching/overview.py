"""A whole project at a glance, at a cost that does not grow with the project. It is for one thread at a time."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple, TypeAlias, TypeVar

from attrs import frozen

from statemachines.evidence.standing import Standing
from statemachines.evidence.tally import Names
from statemachines.journal.rows import Entry
from statemachines.operations import catalogue
from statemachines.operations.project import Project
from statemachines.operations.watching import details, recorded
from statemachines.operations.watching.cards import AnyMachine, Card
from statemachines.operations.watching.details import CycleDetail, InstanceDetail, TaskDetail, Wanted
from statemachines.operations.watching.follower import Follower
from statemachines.operations.watching.index import UNREAD, Key, Pending, Selection, Shelves
from statemachines.operations.watching.recorded import Excerpt
from statemachines.operations.watching.trails import Arrival
from statemachines.tasks.task.table import TASK

T = TypeVar("T")
Counts: TypeAlias = dict[Standing | Pending, int]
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
    standings: Counts
    waiting: Group
    tasks: tuple[Group, ...]
    """One for each state."""
    machines: dict[str, Machine]
    """Cycles, batches and users' own."""


class History(NamedTuple):
    latest: list[Entry]
    length: int
    arrivals: tuple[Arrival, ...]
    """Each change of state, from the first event on."""


class Overview:
    def __init__(self, project: Project, machines: Iterable[AnyMachine] = ()) -> None:
        self.definitions = {machine.name: machine for machine in machines} | catalogue.builtin_machines()
        self._project = project
        self._follower = Follower(project, self.definitions)
        self._gains: dict[object, Names | None] = {}

    def head(self) -> int:
        """The seq of the last event, once it has been taken in."""
        return self._follower.follow()

    def patrol(self, seconds: float) -> bool:
        """Spend about `seconds` on noticing what changed with no event. True if it is worth going straight on."""
        self._follower.follow()
        return self._follower.patrol(seconds)

    def standings(self) -> Counts:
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

    def task(self, id: str, wanted: Wanted) -> TaskDetail:
        self._follower.follow()
        telemetry = self._project.tasks.telemetry(id)
        with self._follower.glance() as glance:
            trail = self._follower.trails.of(glance.view, (TASK.name, id))
            return details.task_detail(glance, id, trail, telemetry, wanted, self._gains)

    def cycle(self, id: str, wanted: Wanted) -> CycleDetail:
        with self._follower.glance() as glance:
            return details.cycle_detail(glance, id, wanted)

    def instance(self, key: Key, stored_state: str) -> InstanceDetail:
        with self._follower.glance() as glance:
            return details.instance_detail(glance, key, self.definitions.get(key[0]), stored_state)

    def evidence(self, task: str, path: str) -> Excerpt:
        with self._follower.glance() as glance:
            jobs = self._follower.trails.of(glance.view, (TASK.name, task)).jobs
            return recorded.read(glance.open(task)[1], jobs, path)

    def history(self, key: Key, last: int) -> History:
        with self._project.journal.reading() as view:
            trail = self._follower.trails.of(view, key)
            return History(view.history(*key, last), trail.length, tuple(trail.arrivals))

    def _afresh(self, search: str, build: Callable[[Shelves, Read], T]) -> T:
        """Reading a card may move it to another group. So one pass reads what is likely to be shown, and one counts."""
        self._follower.follow()
        with self._follower.glance() as glance:
            self._follower.look_again(glance)
            read = cache(partial(self._follower.card, glance))
            build(self._follower.matching(search), read)
            return build(self._follower.matching(search), read)


def _standings(shelves: Shelves) -> Counts:
    return {standing: shelves.count(Selection(standing=standing)) for standing in (*Standing, UNREAD)}


def _group(shelves: Shelves, read: Read, selection: Selection, size: int, skip: int = 0) -> Group:
    cards = [read(row.key) for row in shelves.latest(selection, size, skip)]
    still = tuple(card for card in cards if selection.standing in (None, card.label.standing))
    return Group(selection, shelves.count(selection), still)
