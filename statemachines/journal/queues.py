"""How a worker finds what is due. Rows of one machine and name form a queue, so a long one holds up no other."""

from collections.abc import Sequence
from typing import NamedTuple

from statemachines.journal.rows import InstanceRow
from statemachines.journal.store import Connection
from statemachines.journal.transaction import Transaction
from statemachines.kernel.schedule import Machine, first_plan, schedule_of

_QUEUED = "FROM journal_agenda a WHERE a.machine = q.machine AND a.due IS NOT NULL"
# Hops from name to name in the index, where GROUP BY would read every row.
_HEADS = f"""
WITH RECURSIVE q (machine, name) AS (
    SELECT column1, CAST('' AS TEXT) {{collate}} FROM (VALUES {{machines}}) machines
    UNION ALL
    SELECT machine, (SELECT min(a.name) {_QUEUED} AND a.name > q.name) FROM q WHERE name IS NOT NULL)
SELECT machine, name, (SELECT min(a.due) {_QUEUED} AND a.name = q.name) FROM q WHERE name > ''
"""
# No join, for which a planner may read every instance of the machine.
_DUE = """
SELECT machine, id FROM journal_agenda a WHERE machine = ? AND name = ? AND due <= ? AND (
    SELECT 1 FROM journal_instances i WHERE i.machine = a.machine AND i.id = a.id AND i.version <= ? AND i.plan < ?
    {unless_locked}) = 1
ORDER BY due LIMIT ?
"""
_STRAYS = """
SELECT plan, id FROM journal_instances WHERE machine = ? AND (plan, id) > (?, ?) AND plan >= 0 AND plan < ?
ORDER BY plan, id LIMIT ?
"""


class Queue(NamedTuple):
    machine: str
    name: str
    due: int
    """Of its first row."""


def heads(connection: Connection, machines: Sequence[str]) -> list[Queue]:
    """Each queue that is not empty, the most pressing first."""
    if not connection.has_agenda or not machines:
        return []
    sql = _HEADS.format(machines=", ".join(["(?)"] * len(machines)), collate=connection.by_bytes)
    queues = (Queue(*row) for row in connection.run(sql, *machines) if isinstance(row[2], int))
    return sorted(queues, key=lambda queue: queue.due)


def hold_due(tx: Transaction, machine: Machine, name: str, now: int, limit: int) -> list[InstanceRow]:
    """Lock the instances at the front of a queue. Those that a newer version has touched are left to its workers."""
    return tx.hold_found(_DUE, machine.name, name, now, *_ours(machine), limit)


def is_ours(machine: Machine, stored: InstanceRow) -> bool:
    version, plan = _ours(machine)
    return stored.version <= version and stored.plan < plan


def strays(connection: Connection, machine: Machine, after: tuple[int, str], limit: int) -> list[tuple[int, str]]:
    """The plan and id of the next instances whose dockets were made by another definition that is no newer."""
    if not connection.has_agenda:
        sql = "SELECT 0, id FROM journal_instances WHERE machine = ? AND id > ? ORDER BY id LIMIT ?"
        return [*connection.run(sql, machine.name, after[1], limit)] if machine.indexed else []
    plan = schedule_of(machine).plan
    ranges = (*after, plan), (*max(after, (plan + 1, "")), _ours(machine)[1])
    return [*connection.run_all([(_STRAYS, [(machine.name, *each, limit) for each in ranges])])[0][:limit]]


def _ours(machine: Machine) -> tuple[int, int]:
    return machine.version, first_plan(machine.version + 1)
