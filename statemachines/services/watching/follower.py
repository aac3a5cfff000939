"""Keeps an index in step with a project's journal and with its source."""

from collections import OrderedDict
from time import monotonic

from statemachines.kernel.errors import Failure, as_failure
from statemachines.kernel.table import state_name
from statemachines.services import catalogue
from statemachines.services.project import Project
from statemachines.services.watching import cards
from statemachines.services.watching.cards import Card
from statemachines.services.watching.index import Index, Key, Row, Selection, Standing
from statemachines.services.watching.sites import Sites
from statemachines.tasks.budget import BUDGET
from statemachines.tasks.task import TASK

REREAD_SECONDS = 2.0
_PROMPT_SECONDS = 0.2
"""How long a caller may be kept waiting for what has moved to be read. The rest is left to `patrol`."""
_MOST_EVENTS = 2000
"""Past this, reading every instance's state is quicker than reading what happened."""
_NEVER = float("-inf")

_FINAL = {machine.name: {state_name(state) for state in machine.final} for machine in cards.SUPERVISED}


class Follower:
    """Whether a task waits on a person depends on the disk too, so no query finds those that do.

    Each open one is therefore read: at once when it moves, and otherwise in turn, by `patrol`.
    """

    def __init__(self, project: Project) -> None:
        self.index = Index()
        self.sites = Sites(project.workspace)
        self._project = project
        self._seen = 0
        self._read_at: OrderedDict[Key, float] = OrderedDict()
        """The open tasks and cycles, the next to be read first."""
        self._titles: dict[Key, str] = {}

    def follow(self) -> int:
        """Take in what has been committed, and give the seq of the last event."""
        workspace = self._project.workspace
        if not self._seen and workspace.is_new and workspace.named_store is None:
            return 0
        journal = self._project.journal
        if (head := journal.head()) == self._seen:
            return head
        self.sites.snapshots.clear()  # an event may be about newer source than we have seen
        if self._seen and 0 < head - self._seen <= _MOST_EVENTS:
            moves = [(e.seq, e.machine, e.id, e.state) for e in journal.entries(self._seen, _MOST_EVENTS)]
        else:
            shown = filter(_is_shown, journal.machines())
            moves = sorted((seq, name, id, state) for name in shown for id, state, seq in journal.tips(name))
            if head < self._seen:  # an older copy of the journal has been restored
                self.index, self._read_at, self._titles = Index(), OrderedDict(), {}
        moved = {key for move in moves if (key := self._note(*move))}
        self._seen = head
        self.patrol(_PROMPT_SECONDS, most=len(moved))
        return head

    def patrol(self, seconds: float, most: int | None = None) -> bool:
        """Read the open instances that were read longest ago. True if one had changed, so that more may have."""
        started, changed, count = monotonic(), False, 0
        while self._read_at and count != most and monotonic() < started + seconds:
            key, read_at = next(iter(self._read_at.items()))
            if read_at > started - REREAD_SECONDS:
                break
            changed |= self.index.rows[key].standing is not self.card(key).standing
            count += 1
        return changed

    def card(self, key: Key) -> Card:
        """The instance as it is now. One that cannot be read waits on a person, and hides none of the others."""
        row = self.index.rows[key]
        with self._project.journal.reading() as reader:
            try:
                card = cards.card(self._project, reader, self.sites, row)
            except (Failure, OSError) as error:
                card = cards.unreadable(reader, row, as_failure(error).reasons)
        self.index.put(row._replace(state=card.state, standing=card.standing))
        self._titles[key] = card.title
        self._read_at.pop(key, None)
        if card.standing not in (None, Standing.ENDED):
            self._read_at[key] = monotonic()
        return card

    def matching(self, search: str) -> Index:
        """The instances that have each word of `search` in their machine's name, id, state or title."""
        words = search.casefold().split()
        if not words:
            return self.index
        if untitled := [key for key in self.index.rows if key[0] in _FINAL and key not in self._titles]:
            with self._project.journal.reading() as reader:
                self._titles |= {key: cards.title(reader, key) for key in untitled}

        def matches(row: Row) -> bool:
            text = f"{row.machine} {row.id} {row.state} {self._titles.get(row.key, '')}".casefold()
            return all(word in text for word in words)

        return Index(filter(matches, self.index.rows.values()))

    @property
    def unread(self) -> int:
        return self.index.count(Selection(standing=Standing.UNREAD))

    def _note(self, seq: int, machine: str, id: str, state: str) -> Key | None:
        """Index an event. If it leaves an open task or cycle to be read again, give that."""
        if machine == BUDGET.name and (task := self.index.rows.get((TASK.name, id))):
            machine, state = task.machine, task.state
        key = machine, id
        if not _is_shown(machine) or (key in self.index.rows and self.index.rows[key].seq >= seq):
            return None
        standing = None if machine not in _FINAL else Standing.ENDED if state in _FINAL[machine] else Standing.UNREAD
        self.index.put(Row(seq, machine, id, state, standing))
        self._titles.pop(key, None)
        self._read_at.pop(key, None)
        if standing is not Standing.UNREAD:
            return None
        self._read_at[key] = _NEVER
        self._read_at.move_to_end(key, last=False)
        return key


def _is_shown(machine: str) -> bool:
    """Dispatches, budgets and the like are seen as parts of their task or cycle."""
    return machine in _FINAL or machine == "batch" or not catalogue.is_reserved(machine)
