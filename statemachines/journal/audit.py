"""Checks every instance's chain of events, and its current state against that chain and against a replay."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from attrs import frozen

from statemachines.deferring import deferred
from statemachines.journal.faults import START_OVER
from statemachines.journal.rows import AgendaRow, EventRow, InstanceRow, Kind, Status, digest_of, link
from statemachines.journal.store import Connection
from statemachines.journal.versions import revive
from statemachines.kernel import codec
from statemachines.kernel.crashes import crashed
from statemachines.kernel.errors import Reason, Refused, Unavailable
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.storing import values
from statemachines.kernel.table import state_name

if TYPE_CHECKING:
    from statemachines.journal import agenda
    from statemachines.kernel import children, schedule
else:
    globals().update(deferred("statemachines", "journal.agenda kernel.children kernel.schedule"))

Machine = Lifecycle[Any, Any, Any]

MAX_PROBLEMS = 100
_ERASED = """
SELECT seq, machine, id FROM journal_register r WHERE NOT EXISTS (
    SELECT 1 FROM journal_events e WHERE e.seq = r.seq AND e.machine = r.machine AND e.id = r.id)
"""
_UNCHAINED = """
SELECT machine, id FROM journal_instances i WHERE NOT EXISTS (
    SELECT 1 FROM journal_events e WHERE e.seq = i.seq AND e.machine = i.machine AND e.id = i.id)
"""
_ORPHANED = """
SELECT DISTINCT machine, id FROM journal_agenda a WHERE NOT EXISTS (
    SELECT 1 FROM journal_instances i WHERE i.machine = a.machine AND i.id = a.id AND i.plan <> 0)
"""


@frozen
class Audit:
    """What `Journal.verify` checked, and what it found."""

    events: int
    instances: int
    replayed: int
    """How many instances were replayed with their definition. The others were checked by their hashes alone."""
    problems: tuple[Reason, ...]
    """The first problem of each instance that has one, for up to 100 instances."""


def verify(connection: Connection, machines: Iterable[Machine]) -> Audit:
    """Reads the events once, sorted by the store, so memory stays flat however long the history is."""
    connection.check_format()  # as this view has it
    connection.check_structure()
    known = {machine.name: machine for machine in machines}
    for parent in [machine for machine in known.values() if machine.duties]:
        known = schedule.family([parent]) | known
    events = instances = replayed = 0
    problems: dict[tuple[str, str], Reason] = {}

    def note(machine: str, id: str, problem: Reason | None) -> None:
        if problem and len(problems) < MAX_PROBLEMS:
            problems.setdefault((machine, id), problem)

    rows = map(EventRow._make, connection.stream("SELECT * FROM journal_events ORDER BY machine, id, seq"))
    for (machine, id), chain in groupby(rows, attrgetter("machine", "id")):
        trail = _Trail(connection, known.get(machine))
        note(machine, id, trail.problem(chain))
        events += trail.length
        instances += 1
        replayed += machine in known
    for seq, machine, id in connection.stream(_ERASED):
        note(machine, id, _removed(seq, machine, id))
    for machine, id in connection.stream(_UNCHAINED):
        note(machine, id, _state_altered(machine, id, "has no event behind it"))
    for machine, id in connection.stream(_ORPHANED) if connection.has_agenda else ():
        note(machine, id, _agenda_altered(machine, id, "belongs to no instance"))
    return Audit(events, instances, replayed, tuple(problems.values()))


class _Trail:
    """One instance's events, followed from the first."""

    def __init__(self, connection: Connection, machine: Machine | None) -> None:
        self.length = 0
        self._connection, self._machine = connection, machine
        self._replayed: Instance[Any, Any] | None = None

    def problem(self, chain: Iterator[EventRow]) -> Reason | None:
        last = None
        for event in chain:
            self.length += 1
            if problem := self._misplaced(last, event) or _altered(last, event) or self._replay(event):
                self.length += sum(1 for _ in chain)
                return problem
            last = event
        assert last is not None
        if (current := self._connection.instance(last.machine, last.id)) is None:
            return _state_altered(last.machine, last.id, "is gone")
        if current.seq != last.seq and not self._exists(current.seq):
            return _removed(current.seq, last.machine, last.id)
        return _unchained(last, current) or self._ends_at(last, current) or self._waits_rightly(current)

    def _waits_rightly(self, current: InstanceRow) -> Reason | None:
        if not current.plan:
            return None
        rows = agenda.rows_of(self._connection, current.machine, current.id)
        problem = next(_agenda_problems(rows), None) or next(self._lost_reports(rows), None)
        if not problem and (machine := self._machine) and schedule.schedule_of(machine).plan == current.plan:
            state = revive(machine, current.id, current.version, current.state, current.data).state
            if {row.state for row in rows if row.kind == Kind.STAY} != set(schedule.active(machine, state)):
                problem = "is that of another state"
        return _agenda_altered(current.machine, current.id, problem) if problem else None

    def _lost_reports(self, rows: list[AgendaRow]) -> Iterator[str]:
        """Each child that a parent waits for has been counted, or has yet to report."""
        for row in (row for row in rows if row.kind == Kind.CHILDREN and row.status != Status.DONE):
            machine, ids = row.name.removeprefix(children.SPAWN), codec.loads(row.body).values()
            theirs = (each for id in ids for each in agenda.rows_of(self._connection, machine, id))
            if row.attempts != len(ids) - sum(each.kind == Kind.REPORT for each in theirs):
                yield f"has lost count of its children in {row.state}"

    def _exists(self, seq: int) -> bool:
        return bool(self._connection.run("SELECT 1 FROM journal_events WHERE seq = ?", seq))

    def _misplaced(self, last: EventRow | None, event: EventRow) -> Reason | None:
        """An instance's events are stored in the order in which they happened."""
        if event.previous == (last.seq if last else 0):
            return None
        if event.previous and not self._exists(event.previous):
            return _removed(event.previous, event.machine, event.id)
        return Reason.mended_by("event-reordered", f"{_named(event)} is out of order", *START_OVER)

    def _replay(self, event: EventRow) -> Reason | None:
        """Older versions' rules are gone, so replay starts at an instance's first event under today's."""
        if (machine := self._machine) is None or event.version != machine.version:
            return None
        try:
            if not event.previous:
                self._replayed = machine.start(values.decode(machine.data_type, codec.loads(event.body), loose=True))
            elif self._replayed is None:
                self._replayed = revive(machine, event.id, event.version, event.state, event.result or "")
            else:
                sent: object = values.decode(machine.event_by_name[event.event], codec.loads(event.body), loose=True)
                try:
                    self._replayed = machine.step(self._replayed, sent)
                except Refused:
                    raise
                except (Exception, SystemExit) as error:
                    return _diverged(event, f"fails: {crashed(error).reasons[0].message}")
        except Exception as error:
            return _diverged(event, f"fails: {values.describe(error)}")
        state = state_name(self._replayed.state)
        return None if state == event.state else _diverged(event, f"gives {state}, not {event.state}")

    def _ends_at(self, last: EventRow, current: InstanceRow) -> Reason | None:
        if (machine := self._machine) is None:
            return None
        try:
            stored = revive(machine, current.id, current.version, current.state, current.data)
        except Unavailable as misfit:
            return misfit.reasons[0]
        if self._replayed is None or self._replayed == stored:
            return None
        texts = (values.encode(machine.data_type, value.data, loose=True)[0] for value in (self._replayed, stored))
        return None if values.same(*texts) else _diverged(last, "gives other data than is stored")


def _named(event: EventRow) -> str:
    return f"event {event.seq} ({event.event}) of {event.machine} {event.id}"


def _altered(last: EventRow | None, event: EventRow) -> Reason | None:
    """Each event still has the hash that it was given."""
    try:
        if link(last.hash if last else b"", event.hashed, event.digest) == event.hash:
            return None
    except TypeError:
        pass  # SQLite lets a column hold a value of any type
    return Reason.mended_by("event-altered", f"{_named(event)} was altered or moved", *START_OVER)


def _removed(seq: int, machine: str, id: str) -> Reason:
    """Every event is still there."""
    return Reason.mended_by("event-removed", f"event {seq} of {machine} {id} was removed", *START_OVER)


def _unchained(last: EventRow, current: InstanceRow) -> Reason | None:
    stored = current.version, current.seq, current.hash, digest_of(str(current.data))
    if current.state != last.state:
        return _state_altered(
            last.machine, last.id, f"is {current.state}, but event {last.seq} left it in {last.state}"
        )
    if stored != (last.version, last.seq, last.hash, last.digest):
        return _state_altered(last.machine, last.id, f"is not what event {last.seq} left")
    return None


def _state_altered(machine: str, id: str, problem: str) -> Reason:
    """An instance's stored state and data are those that its last event left."""
    return Reason.mended_by("state-altered", f"the stored state of {machine} {id} {problem}", *START_OVER)


def _agenda_problems(rows: list[AgendaRow]) -> Iterator[str]:
    for row in rows:
        if not _is_sound(row):
            yield f"has an altered row, {row.name or row.state}"
    stays = [row for row in rows if row.kind == Kind.STAY]
    expected = {(stay.state, slot) for stay in stays for slot in range(int(stay.body) + 1)}
    if not stays or expected != {(row.state, row.slot) for row in rows if row.kind != Kind.REPORT and row.slot >= 0}:
        yield "has lost or gained a row"


def _is_sound(row: AgendaRow) -> bool:
    try:
        if row.sealed() != row:
            return False
    except TypeError:  # SQLite lets a column hold a value of any type
        return False
    if row.slot < 0:
        return row.due is None
    if row.kind == Kind.TIMER and row.status == Status.WAITING:
        return str(row.due) == row.body
    if row.kind == Kind.EFFECT and row.status in (Status.WAITING, Status.RUNNING):
        return isinstance(row.due, int)
    return row.status in (Status.WAITING, Status.STUCK, Status.DONE)


def _agenda_altered(machine: str, id: str, problem: str) -> Reason:
    """An instance's pending timers, effects and children are those that its states started."""
    return Reason.mended_by("agenda-altered", f"the pending work of {machine} {id} {problem}", *START_OVER)


def _diverged(event: EventRow, outcome: str) -> Reason:
    """Replaying an instance's events gives its stored state and data."""
    way = "if the machine's rules have changed, raise its version; otherwise,", *START_OVER
    return Reason.mended_by("replay-differs", f"replaying up to {_named(event)} {outcome}", *way)
