"""The agenda is what instances are waiting for. It has rows for each state that an indexed instance is in.

An instance's rows are read and written only while that instance is locked, so they always agree with its state.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from statemachines.journal.rows import AgendaRow, InstanceRow, Status
from statemachines.journal.statements import INSERT, Statements, update
from statemachines.journal.store import Connection

Name: TypeAlias = tuple[str, str]
"""A machine's name and an id."""

SELECT_DOCKET = "SELECT * FROM journal_agenda WHERE machine = ? AND id = ? ORDER BY state, slot"
_SOON, _NEVER = 10**6, 2**63
_FIXED, _PLACE = AgendaRow._fields.index("status"), AgendaRow._fields.index("kind")
# For a bare slot, SQLite would compile the statement anew each time, to see whether an index of stays could serve it.
_KEY = "machine = ? AND id = ? AND state = ? AND slot = ? + 0"
_DELETE = f"DELETE FROM journal_agenda WHERE {_KEY}"
_PROGRESS, _REPLACE = (update("journal_agenda", AgendaRow._fields[first:], _KEY) for first in (_FIXED, _PLACE))


class Docket(NamedTuple):
    """One instance's part of the agenda."""

    plan: int
    """Of the schedule by which its rows were made, or 0 if it has none."""
    rows: tuple[AgendaRow, ...] = ()


class Agenda:
    """The dockets that one transaction has read, and its changes to them."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.exists = connection.has_agenda
        """In a journal of an older format, the first commit makes it."""
        self._stored: dict[Name, Docket] = {}
        self.dockets: dict[Name, Docket] = {}
        self.log: list[tuple[Name, Docket]] = []
        """Before each change, what it replaced."""

    def take(self, instances: Iterable[InstanceRow], rows: Iterable[tuple[Any, ...]]) -> None:
        """Keep the dockets that are not at hand yet, from rows that were read while these instances were locked."""
        found: defaultdict[Name, list[AgendaRow]] = defaultdict(list)
        for row in rows:
            found[row[:2]].append(AgendaRow._make(row))
        for instance in instances:
            if (name := instance.instance) not in self.dockets:
                docket = Docket(instance.plan, tuple(found[name]) if instance.plan else ())
                self.dockets[name] = self._stored[name] = docket

    def of(self, instance: InstanceRow) -> Docket:
        if (name := instance.instance) not in self.dockets:
            self.take([instance], self._connection.run(SELECT_DOCKET, *name) if instance.plan else ())
        return self.dockets[name]

    def put(self, name: Name, docket: Docket) -> None:
        self.log.append((name, self.dockets[name]))
        self.dockets[name] = docket

    def find(self, name: Name, key: str) -> AgendaRow | None:
        return next((row for row in self.dockets[name].rows if row.key == key), None)

    def update(self, row: AgendaRow) -> None:
        """In place of the row with the same key, unless that has gone with its state."""
        plan, rows = self.dockets[name := (row.machine, row.id)]
        self.put(name, Docket(plan, tuple(row if each.key == row.key else each for each in rows)))

    def remove(self, row: AgendaRow) -> None:
        plan, rows = self.dockets[name := (row.machine, row.id)]
        self.put(name, Docket(plan, tuple(each for each in rows if each.key != row.key)))

    def undo_to(self, length: int) -> None:
        while len(self.log) > length:
            name, self.dockets[name] = self.log.pop()

    def new_plans(self) -> dict[Name, int]:
        return {name: docket.plan for name, docket in self.dockets.items() if docket.plan != self._stored[name].plan}

    def writes(self, now: int) -> tuple[Statements, bool]:
        """The statements that store the changes, and whether those bring work that is due before a worker polls."""
        by_statement: dict[str, list[tuple[object, ...]]] = {}
        wakes = False
        for old, new in self._differences():
            if new is None:
                assert old is not None
                statement, values = _DELETE, old[:_PLACE]
            elif old is None:
                statement, values = INSERT["journal_agenda"], new
            else:
                statement, first = (_PROGRESS, _FIXED) if old.seal == new.seal else (_REPLACE, _PLACE)
                values = new[first:] + new[:_PLACE]
            by_statement.setdefault(statement, []).append(values)
            wakes = wakes or (new is not None and new.status == Status.WAITING and (new.due or _NEVER) < now + _SOON)
        return [*by_statement.items()], wakes

    def _differences(self) -> Iterator[tuple[AgendaRow | None, AgendaRow | None]]:
        for name in dict(self.log):
            stored = {(row.state, row.slot): row for row in self._stored[name].rows}
            for row in self.dockets[name].rows:
                if (old := stored.pop((row.state, row.slot), None)) != row:
                    yield old, row
            yield from ((old, None) for old in stored.values())


def rows_of(connection: Connection, machine: str, id: str) -> list[AgendaRow]:
    return [*map(AgendaRow._make, connection.run(SELECT_DOCKET, machine, id))]
