"""Finds instances by state and age, a page at a time, in the order of their ids."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from statemachines.deferring import deferred
from statemachines.journal.clocks import microseconds
from statemachines.journal.statements import Rows, marks
from statemachines.journal.store import Connection
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.ledger import checked_name, is_listed, known_state
from statemachines.kernel.lifecycle import Lifecycle

if TYPE_CHECKING:
    from statemachines.kernel import schedule
else:
    globals().update(deferred("statemachines.kernel", "schedule"))

_MOST, _PAGE, _LOOK_AHEAD = 2**62, 500, 4
_STAYS = "SELECT id, at FROM journal_agenda WHERE slot = 0 AND machine = ? AND state = ?"
_STRAYS = """
SELECT 1 WHERE (SELECT min(plan) FROM journal_instances WHERE machine = ? AND plan >= 0) < ?
    OR (SELECT max(plan) FROM journal_instances WHERE machine = ? AND plan >= 0) > ?
"""
# Each instance's events, back to the last one before a moment.
_SINCE = """
WITH RECURSIVE recent AS (
    SELECT e.id, e.seq, e.previous, e.state, e.at FROM journal_instances i JOIN journal_events e ON e.seq = i.seq
    WHERE i.machine = ? AND i.id IN ({ids})
    UNION ALL
    SELECT e.id, e.seq, e.previous, e.state, e.at FROM recent r JOIN journal_events e ON e.seq = r.previous
    WHERE r.at >= ? AND e.seq < r.seq)
SELECT id, state, at FROM recent ORDER BY id, seq
"""


class Query(NamedTuple):
    machine: Lifecycle[Any, Any, Any]
    state: str | None
    before: int | None
    after: str
    limit: int

    @classmethod
    def of(
        cls,
        machine: Lifecycle[Any, Any, Any],
        state: object,
        entered_before: datetime | None,
        after: str | None,
        limit: int | None,
    ) -> Self:
        before = None if entered_before is None else microseconds("entered_before", entered_before)
        last = checked_name("after", after) if after else ""
        return cls(machine, known_state(machine, state), before, last, checked_limit(limit))


def checked_limit(limit: int | None) -> int:
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise InvalidInput.of(f"limit: must be a whole number from 0 up, not {limit!r:.60}")
    return _MOST if limit is None else min(limit, _MOST)


def is_indexed(connection: Connection, query: Query) -> bool:
    """The index serves only while it has every instance, under today's names. A worker sees to that."""
    if not query.machine.indexed or query.state is None or not connection.has_agenda:
        return False
    name, plan = query.machine.name, schedule.schedule_of(query.machine).plan
    return not connection.run(_STRAYS, name, plan, name, plan)


def by_index(connection: Connection, query: Query) -> list[str]:
    machine, state, before, after, limit = query
    by_id = f"{_STAYS} AND id > ? ORDER BY id LIMIT ?"
    if before is None:
        return [id for id, _ in connection.run(by_id, machine.name, state, after, limit)]
    # Where few are old enough, it is quickest to sort those. Where many are, the next few ids fill the page.
    by_age = f"SELECT id FROM ({_STAYS} AND at < ? ORDER BY at LIMIT ?) old"
    if len(oldest := connection.run(by_age, machine.name, state, before, limit)) < limit:
        return sorted(id for (id,) in oldest if id > after)
    found: list[str] = []
    for _ in range(_LOOK_AHEAD):
        rows = connection.run(by_id, machine.name, state, after, limit)
        found += (id for id, at in rows if at < before)
        if len(found) >= limit or len(rows) < limit:
            return found[:limit]
        after = rows[-1][0]
    rest = machine.name, state, before, _MOST, after, limit - len(found)
    return found + [id for (id,) in connection.run(f"{by_age} WHERE id > ? ORDER BY id LIMIT ?", *rest)]


def stored(connection: Connection, machine: str, ids: Sequence[str]) -> Rows:
    """The id, version, state and data of each."""
    sql = "SELECT id, version, state, data FROM journal_instances WHERE machine = ? AND id = ?"
    return connection.run_all([(sql, [(machine, id) for id in ids])])[0]


def by_scan(connection: Connection, query: Query, columns: str) -> Iterator[tuple[Any, ...]]:
    """Those old enough that are in the state, or may be once upgraded. `columns` start with id, version and state."""
    machine, state, before, after, limit = query
    sql = f"SELECT {columns} FROM journal_instances WHERE machine = ? AND id > ?"
    values: list[object] = []
    if state is not None and not machine.nested:
        sql, values = f"{sql} AND (state = ? OR version < ?)", [state, machine.version]
    is_in = cache(partial(is_listed, machine, name=state))
    size = max(1, limit) if before is None and not machine.nested else _PAGE
    while page := connection.run(f"{sql} ORDER BY id LIMIT ?", machine.name, after, *values, size):
        rows = page if values or state is None else [row for row in page if is_in(row[2]) or row[1] < machine.version]
        yield from rows if before is None or not rows else old_enough(connection, query, rows)
        if len(page) < size:
            return
        after = page[-1][0]


def old_enough(connection: Connection, query: Query, rows: Rows) -> list[tuple[Any, ...]]:
    """Those that were in their present state before the query's moment, and have been ever since."""
    ids = [row[0] for row in rows]
    events = connection.run(_SINCE.format(ids=marks(ids)), query.machine.name, *ids, query.before)
    old = set()
    for id, group in groupby(events, itemgetter(0)):
        _, states, times = zip(*group, strict=True)
        if times[0] < query.before and all(is_same_stay(query, state, states[-1]) for state in states):
            old.add(id)
    return [row for row in rows if row[0] in old]


def is_same_stay(query: Query, earlier: str, later: str) -> bool:
    """Of two stored states. A chart can move about inside the state that is asked for."""
    return earlier == later or (query.state is not None and is_listed(query.machine, earlier, query.state))
