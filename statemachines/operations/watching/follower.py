"""Keeps an index in step with a project's journal and with its source."""

import unicodedata
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from math import inf
from time import monotonic

from statemachines.evidence.standing import Standing
from statemachines.journal.pending import Pending
from statemachines.kernel.errors import Failure, as_failure
from statemachines.kernel.table import state_name
from statemachines.operations import catalogue
from statemachines.operations.accounts import account_of
from statemachines.operations.project import Project
from statemachines.operations.watching import cards
from statemachines.operations.watching.cards import AnyMachine, Card, Label
from statemachines.operations.watching.glance import Disk, Glance
from statemachines.operations.watching.index import NAMES, UNREAD, Index, Key, Row, Selection, Shelves
from statemachines.operations.watching.trails import Trails
from statemachines.tasks.machines.budget import BUDGET
from statemachines.tasks.task.table import TASK

REREAD_SECONDS = 2.0
_SECONDS_PER_MOVE, _PROMPT_SECONDS = 0.01, 0.2
"""How long a caller may be kept waiting for what has moved to be read. The rest is left to `patrol`."""
_FEW = 16
_MOST_EVENTS = 2000
"""Past this, reading every instance's state is quicker than reading what happened."""

_NEVER = -inf
_FINAL = {name: {state_name(state) for state in machine.final} for name, machine in cards.SUPERVISED.items()}


class Follower:
    """Whether a task waits on a person depends on the disk too, so no query finds those that do.

    Each open one is therefore read: at once when it moves, and otherwise in turn, by `patrol`.
    """

    def __init__(self, project: Project, definitions: Mapping[str, AnyMachine]) -> None:
        self._project, self._definitions = project, definitions
        self._disk = Disk(project.workspace)
        self._forget()

    def _forget(self) -> None:
        self.index, self.trails = Index(), Trails()
        self._seen = 0
        self._read_at: OrderedDict[Key, float] = OrderedDict()
        """The open tasks and cycles, the next to be read first."""
        self._titles: dict[Key, str] = {}
        self._untitled: set[Key] = set()
        self._stuck: dict[Key, list[Pending]] = {}
        self._stuck_read_at = _NEVER

    @contextmanager
    def glance(self) -> Iterator[Glance]:
        with self._project.journal.reading() as view:
            yield Glance(view, self._disk, partial(account_of, self._project))

    def follow(self) -> int:
        """Take in what has been committed, and give the seq of the last event."""
        workspace = self._project.workspace
        if not self._seen and workspace.is_new and workspace.named_store is None:
            return 0
        journal = self._project.journal
        if (head := journal.head()) == self._seen:
            return head
        if head < self._seen:  # an older copy of the journal has been restored
            self._forget()
        if self._seen and head - self._seen <= _MOST_EVENTS:
            moves = [(e.seq, e.machine, e.id, e.state) for e in journal.entries(self._seen, _MOST_EVENTS)]
        else:
            shown = filter(_is_shown, journal.machines())
            moves = sorted((seq, name, id, state) for name in shown for id, state, seq in journal.tips(name))
        for move in moves:
            self._note(*move)
        self._seen = head
        self._disk.snapshots.clear()  # an event may be about newer source than we have seen
        self._read_labels(monotonic() + min(_PROMPT_SECONDS, _SECONDS_PER_MOVE * len(moves)), read_before=_NEVER)
        return head

    def patrol(self, seconds: float) -> bool:
        """Do the most pressing reading. True if it brought news, so that more is likely to."""
        if (now := monotonic()) - self._stuck_read_at > REREAD_SECONDS:
            self._find_stuck()
        if self._untitled and not self.index.count(Selection(standing=UNREAD)):
            self._read_titles(now + seconds)
            return True
        return self._read_labels(now + seconds, read_before=now - REREAD_SECONDS)

    def look_again(self, glance: Glance) -> None:
        """At the few that were read longest ago. In a small project that is all, so its counts are never behind."""
        self._find_stuck()
        for key in list(islice(self._read_at, _FEW)):
            self._read_label(glance, key)

    def card(self, glance: Glance, key: Key) -> Card:
        """The instance as it is now. One that cannot be read says why, and hides none of the others."""
        row = self.index.rows[key]
        try:
            card = cards.card(glance, row, self._definitions.get(row.machine))
        except (Failure, OSError) as error:
            card = Card(*key, cards.unreadable(row), cards.moved_at(glance, key), waiting=as_failure(error).reasons)
        self._file(row, card.label)
        return cards.stuck(card, self._stuck[key]) if key in self._stuck else card

    def matching(self, search: str) -> Shelves:
        """The instances that have each word of `search` in their machine's name, id, state, standing or title."""
        if not (words := _folded(search).split()):
            return self.index
        self._read_titles(inf)

        def matches(row: Row) -> bool:
            text = _folded(f"{row.machine} {row.id} {row.state} {NAMES.get(row.standing, '')} ")
            return all(map((text + self._titles.get(row.key, "")).__contains__, words))

        return self.index.where(matches)

    def _note(self, seq: int, machine: str, id: str, state: str) -> None:
        if machine == BUDGET.name and (task := self.index.rows.get((TASK.name, id))):
            machine, state = task.machine, task.state
        key = machine, id
        if not _is_shown(machine) or (key in self.index.rows and self.index.rows[key].seq >= seq):
            return
        standing = None if machine not in _FINAL else Standing.ENDED if state in _FINAL[machine] else UNREAD
        self.index.put(Row(seq, machine, id, state, Standing.WAITING if key in self._stuck else standing))
        self._read_at.pop(key, None)
        if standing is not None:
            self._untitled.add(key)
        may_be_renamed = standing is None and machine in self._definitions and self._definitions[machine].upgrades
        if standing is UNREAD or may_be_renamed:
            self._read_at[key] = _NEVER
            self._read_at.move_to_end(key, last=False)

    def _find_stuck(self) -> None:
        """Work gets stuck, and is retried, with no event."""
        before, self._stuck, self._stuck_read_at = self._stuck, {}, monotonic()
        for each in self._project.journal.pending(stuck=True) if self._seen else ():
            self._stuck.setdefault((each.machine, each.id), []).append(each)
        for key in before.keys() ^ self._stuck.keys():
            if row := self.index.rows.get(key):
                self._file(row, Label(row.state))

    def _read_labels(self, deadline: float, read_before: float) -> bool:
        """Whether any had changed."""

        def is_due() -> bool:
            return next(iter(self._read_at.values()), inf) <= read_before and monotonic() < deadline

        changed = False
        if is_due():
            with self.glance() as glance:
                while is_due():
                    changed |= self._read_label(glance, next(iter(self._read_at)))
        return changed

    def _read_label(self, glance: Glance, key: Key) -> bool:
        row = self.index.rows[key]
        try:
            label = cards.label(glance, row, self._definitions.get(row.machine))
        except (Failure, OSError):
            label = cards.unreadable(row)
        self._file(row, label)
        return (row.state, row.standing) != (label.state, label.standing)

    def _file(self, row: Row, label: Label) -> None:
        key = row.key
        self.index.put(Row(row.seq, *key, label.state, Standing.WAITING if key in self._stuck else label.standing))
        self._titles[key] = _folded(label.title)
        self._untitled.discard(key)
        self._read_at.pop(key, None)
        if label.standing not in (None, Standing.ENDED):
            self._read_at[key] = monotonic()

    def _read_titles(self, deadline: float) -> None:
        with self.glance() as glance:
            while self._untitled and monotonic() < deadline:
                key = self._untitled.pop()
                with suppress(Failure):  # its card says what is wrong
                    self._titles[key] = _folded(cards.title(glance, key))


def _is_shown(machine: str) -> bool:
    """Dispatches, budgets and the like are seen as parts of their task or cycle."""
    return machine in _FINAL or machine == "batch" or not catalogue.is_reserved(machine)


def _folded(text: str) -> str:
    """Without case and without accents."""
    if text.isascii():
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", text).casefold() if not unicodedata.combining(c))
