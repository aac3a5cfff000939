"""The agenda as users see it."""

from collections.abc import Iterator
from datetime import datetime

from attrs import frozen

from statemachines.journal import faults
from statemachines.journal.agenda import Agenda
from statemachines.journal.clocks import moment_of
from statemachines.journal.listing import checked_limit
from statemachines.journal.rows import AgendaRow, InstanceRow, Kind, Status
from statemachines.journal.store import Connection
from statemachines.kernel.errors import Command, Reason, Refused
from statemachines.kernel.ledger import checked_name

_STUCK = f"status = '{Status.STUCK}'"
_OPEN = f"slot >= 0 AND status <> '{Status.DONE}' AND (kind <> '{Kind.REPORT}' OR due IS NOT NULL)"


@frozen(kw_only=True)
class Pending:
    """A timer, an effect, a set of children or a child's report to its parent, which a `Worker` has yet to finish."""

    machine: str
    id: str
    state: str
    """The state that started it."""
    kind: str
    """It is "timer", "effect", "children" or "report"."""
    name: str
    key: str
    status: str
    """It is "waiting", "running" or "stuck"."""
    due: datetime | None
    """When a worker next takes it up. For a running effect, that is when its lease ends."""
    attempts: int
    """How many attempts have failed or, for children, how many have ended."""
    error: str | None

    @property
    def retry(self) -> Command | None:
        """The command that tries it again, if it is stuck."""
        words = "journal", "retry", "--machine", self.machine, "--id", self.id
        return Command.of(*words) if self.status == Status.STUCK else None


def select(
    connection: Connection, machine: str | None, id: str | None, stuck: bool, limit: int | None
) -> list[Pending]:
    if not connection.has_agenda:
        return []
    given = {name: checked_name(name, value) for name, value in {"machine": machine, "id": id}.items() if value}
    where = " AND ".join([_STUCK if stuck else _OPEN, *(f"{name} = ?" for name in given)])
    sql = f"SELECT * FROM journal_agenda WHERE {where} ORDER BY machine, id, state, slot LIMIT ?"
    return [_shown(AgendaRow._make(row)) for row in connection.run(sql, *given.values(), checked_limit(limit))]


def retry(agenda: Agenda, stored: InstanceRow, now: int) -> Iterator[Pending]:
    rows = [row for row in agenda.of(stored).rows if row.status == Status.STUCK]
    if not rows:
        raise _not_stuck(stored)
    for row in rows:
        agenda.update(row := row.afresh(now))
        yield _shown(row)


def _shown(row: AgendaRow) -> Pending:
    fields = {name: getattr(row, name) for name in ("machine", "id", "state", "kind", "name", "key", "status", "error")}
    try:
        return Pending(**fields, attempts=row.attempts, due=None if row.due is None else moment_of(row.due))
    except (TypeError, OverflowError):
        raise faults.damaged("the journal", f"{row.name} of {row.machine} {row.id} cannot be read") from None


def _not_stuck(stored: InstanceRow) -> Refused:
    """The instance that is given to `retry` has some stuck work."""
    message = f"nothing of {stored.machine} {stored.id} is stuck"
    return Refused(Reason("not-stuck", message, "a worker takes up the rest when it is due"))
