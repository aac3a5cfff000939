"""One transaction of a worker's: it records what handlers gave, fires what is due, and claims the next effects.

The transaction may be undone and run again, so a shift touches nothing but the journal and its own fields.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from statemachines.journal import planning, queues
from statemachines.journal.agenda import Name
from statemachines.journal.clocks import MICROSECOND
from statemachines.journal.queues import Queue
from statemachines.journal.rows import AgendaRow, InstanceRow, Kind, Status
from statemachines.journal.transaction import Transaction
from statemachines.kernel import codec, makers
from statemachines.kernel.children import Children
from statemachines.kernel.effects import GaveUp, described
from statemachines.kernel.errors import Refused, Unavailable, require
from statemachines.kernel.handlers import Handler
from statemachines.kernel.schedule import Machine, schedule_of, strays
from statemachines.kernel.storing import values
from statemachines.runtime.calls import Call, Ending
from statemachines.runtime.tracing import Tracer

BATCH = 200
SECOND_LOOK = 300 * 10**6
"""Microseconds until stuck work is tried again, where that calls no handler twice. A deploy may have mended it."""
SUSPECT_LAPSES, MAX_LAPSES = 3, 20
"""An effect whose workers keep dying may be what kills them. Suspects take turns, so the innocent get through."""


class Setup(NamedTuple):
    """What a worker was given."""

    machines: Mapping[str, Machine]
    handlers: Mapping[str, tuple[type, Handler]]
    lease: int
    concurrency: int
    tracer: Tracer


class Note(NamedTuple):
    """A line for the log, once the shift has committed."""

    level: int
    row: AgendaRow
    text: str
    error: BaseException | None = None


class Room:
    """How many more handlers may be called."""

    def __init__(
        self, setup: Setup, calls: Iterable[Call], overdue: Iterable[Call], unrecorded: Iterable[Call]
    ) -> None:
        self._setup = setup
        self._free = setup.concurrency
        self._claims = {_claim_of(call.row) for call in unrecorded}
        self._has_suspect = False
        self._by_name = Counter(call.row.name for call in overdue)  # each may still be using what its limit protects
        for call in calls:
            self.take(call.row)

    def in_queue(self, name: str) -> int:
        if name not in self._setup.handlers:
            return BATCH
        limit, free = self._setup.handlers[name][1].concurrency, self._free
        return free if limit is None else max(0, min(free, limit - self._by_name[name]))

    def fits(self, row: AgendaRow) -> bool:
        waits = self._has_suspect and row.lapses >= SUSPECT_LAPSES
        ours = row.status == Status.RUNNING and _claim_of(row) in self._claims
        return not ours and not waits and self.in_queue(row.name) > 0

    def take(self, row: AgendaRow) -> None:
        self._free -= 1
        self._claims.add(_claim_of(row))
        self._by_name[row.name] += 1
        self._has_suspect |= row.lapses >= SUSPECT_LAPSES


class Shift:
    def __init__(self, tx: Transaction, setup: Setup) -> None:
        self._tx, self._agenda, self._setup = tx, tx.agenda, setup
        self._held: set[Name] = set()
        self.recorded: list[Ending] = []
        self.leases: dict[Call, AgendaRow | None] = {}
        """Each renewed one's row, or None if it is no longer ours to renew."""
        self.claimed: list[Call] = []
        self.unreadable: dict[Name, BaseException] = {}
        self.notes: list[Note] = []

    @property
    def changed_anything(self) -> bool:
        return bool(self._agenda.log)

    def record(self, endings: Sequence[Ending]) -> None:
        """An ending whose instance somebody else holds is left for a later shift."""
        self._hold(ending.call.row[:2] for ending in endings)
        for ending in endings:
            call, name = ending.call, ending.call.row[:2]
            if name not in self._held:
                continue
            self.recorded.append(ending)
            row = self._agenda.find(name, call.row.key)
            # A result counts whichever attempt gave it. A failure counts only if no other attempt has begun since.
            if (
                row
                and self._is_ours(name)
                and (row.status != Status.DONE if ending.error is None else _is_claim(row, call))
            ):
                self._try([row], self._record, ending, for_good=True)
            else:
                self._note(logging.WARNING, call.row, "ended after it was cancelled or taken over, so that is ignored")

    def renew(self, calls: Sequence[Call]) -> None:
        self._hold(call.row[:2] for call in calls)
        for call in calls:
            if call.row[:2] in self._held:
                row = self._agenda.find(call.row[:2], call.row.key)
                self.leases[call] = self._lease(row) if row and _is_claim(row, call) else None

    def adopt(self, names: Sequence[Name]) -> None:
        """Give instances that another definition left the timers and effects of this one."""
        self._hold(names)
        for name in names:
            if name in self._held and self._is_ours(name) and (error := self._try([], self._settle, name)):
                self.unreadable[name] = error

    def work(self, due: Sequence[Queue], room: Room) -> None:
        """The queues go first, so that a machine which keeps asking for more starves no other."""
        for queue in due:
            if limit := room.in_queue(queue.name):
                machine = self._setup.machines[queue.machine]
                for stored in queues.hold_due(self._tx, machine, queue.name, self._tx.ticks(), limit):
                    self._attend(stored.instance, room)
        for name in dict(self._agenda.log):
            if self._is_ours(name):
                self._attend(name, room)

    def _attend(self, name: Name, room: Room) -> None:
        """Timers go before effects: one that is overdue may mean that an effect is no longer wanted."""
        if not (due := self._due(name)):
            return
        if not self._is_settled(name):
            if self._try(due, self._settle, name):
                return
            due = self._due(name)
        if chores := [row.key for row in due if row.kind != Kind.EFFECT]:
            for key in chores:
                if row := self._agenda.find(name, key):
                    self._try([row], self._do, row)
            due = self._due(name)
        if not any(row.kind == Kind.TIMER for row in due):
            for row in due:
                if row.kind == Kind.EFFECT and room.fits(row):
                    self._try([row], self._claim, row, room)

    def _do(self, row: AgendaRow) -> None:
        chores: dict[str, Callable[[AgendaRow], None]]
        chores = {Kind.TIMER: self._fire, Kind.REPORT: self._report, Kind.CHILDREN: self._join}
        with self._setup.tracer.span(row):
            chores[row.kind](row)

    def _claim(self, row: AgendaRow, room: Room) -> None:
        if row.name not in self._setup.handlers:
            raise LookupError(f"this worker has no handler for {row.name}")
        kind, handler = self._setup.handlers[row.name]
        effect = values.decode(kind, codec.loads(row.body))
        if row.status == Status.RUNNING:
            row = row._replace(lapses=row.lapses + 1)
            self._note(logging.WARNING, row, "was left by a worker whose lease ran out")
        if row.lapses >= MAX_LAPSES:
            self._stick(row, RuntimeError(f"{row.lapses} workers in a row have died during it"), for_good=True)
        else:
            self.claimed.append(Call(self._lease(row), effect, handler))
            room.take(row)

    def _lease(self, row: AgendaRow) -> AgendaRow:
        self._agenda.update(row := row._replace(status=Status.RUNNING, due=self._tx.ticks() + self._setup.lease))
        return row

    def _record(self, ending: Ending) -> None:
        call, result, error = ending
        self._settle(name := call.row[:2])
        row = self._agenda.find(name, call.row.key)
        if row is None or row.slot < 0:  # today's definition has no such effect
            return
        if error is None:
            if result is None and (promised := _promised(call.handler, self._machine(name))):
                raise TypeError(f"the handler of {row.name} is annotated to give {promised}, and gave None")
            if isinstance(result, type):
                raise TypeError(f"the handler of {row.name} gave a class, where {result.__name__}() belongs")
            self._finish(row, result)
            return
        row = row._replace(attempts=row.attempts + 1, lapses=0, error=described(error))
        self._note(logging.WARNING, row, f"failed in attempt {row.attempts}", error)
        if (pause := self._job(row).retry.pause(row.attempts, error)) is None:
            self._finish(row, GaveUp(row.name, row.attempts, described(error), row.state))
        else:
            self._agenda.update(row._replace(status=Status.WAITING, due=self._tx.ticks() + pause // MICROSECOND))

    def _fire(self, row: AgendaRow) -> None:
        try:
            self._finish(row, self._job(row).event(state=row.state))
        except Refused as refusal:
            self._note(logging.INFO, row, f"fired and was refused: {', '.join(refusal.codes)}")

    def _report(self, report: AgendaRow) -> None:
        """It waits while the parent is held elsewhere, or is for another worker."""
        parent, id, key, child = codec.loads(report.body)
        self._hold([name := (parent, id)])
        if name not in self._held or not self._is_ours(name):
            return
        self._settle(name)
        if (row := self._agenda.find(name, key)) and row.slot < 0 and row.status != Status.DONE:
            # Today's definition has no such children, but the one that started them may come back.
            self._agenda.update(report._replace(due=self._tx.ticks() + SECOND_LOOK))
            return
        self._agenda.remove(report)
        if row is None or row.status == Status.DONE:
            return
        job: Children = self._job(row)
        if failure := job.failure(child, self._tx.get(job.machine, report.id)):
            self._finish(row, failure)
        else:
            is_last = row.attempts + 1 == len(codec.loads(row.body))
            self._agenda.update(row._replace(attempts=row.attempts + 1, due=self._tx.ticks() if is_last else None))

    def _join(self, row: AgendaRow) -> None:
        job: Children = self._job(row)
        children = {name: self._tx.get(job.machine, id) for name, id in codec.loads(row.body).items()}
        self._finish(row, job.success(children))

    def _finish(self, row: AgendaRow, event: object) -> None:
        self._agenda.update(row._replace(status=Status.DONE, due=None))
        if event is not None:
            if (machine := self._machine(row[:2])).nested:
                require(strays(machine, self._tx.get(machine, row.id), row.state, event))
            self._tx.send(machine, row.id, event)
        self._note(logging.DEBUG, row, "is done")

    def _try(
        self, rows: Iterable[AgendaRow], action: Callable[..., None], *arguments: object, for_good: bool = False
    ) -> BaseException | None:
        """What goes wrong with one instance stops no other. It is undone and returned, and leaves `rows` stuck."""
        notes = len(self.notes)
        try:
            with self._tx.savepoint():
                action(*arguments)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) or (isinstance(error, Unavailable) and error.retryable):
                raise
            del self.notes[notes:]
            for row in rows:
                self._stick(row, error, for_good)
            return error
        return None

    def _stick(self, row: AgendaRow, error: BaseException, for_good: bool) -> None:
        due = None if for_good else self._tx.ticks() + SECOND_LOOK
        self._agenda.update(row._replace(status=Status.STUCK, due=due, error=described(error)))
        self._note(logging.ERROR, row, "is stuck", error)

    def _hold(self, names: Iterable[Name]) -> None:
        if wanted := {name for name in names if name[0] in self._setup.machines} - self._held:
            self._held.update(row.instance for row in self._tx.hold([*wanted]))

    def _is_settled(self, name: Name) -> bool:
        return self._agenda.dockets[name].plan == schedule_of(self._machine(name)).plan

    def _settle(self, name: Name) -> None:
        if not self._is_settled(name):
            machine = self._machine(name)
            planning.settle(self._tx, machine, self._stored(name), self._tx.get(machine, name[1]))

    def _due(self, name: Name) -> list[AgendaRow]:
        now = self._tx.ticks()
        rows = [row for row in self._agenda.dockets[name].rows if isinstance(row.due, int) and row.due <= now]
        return sorted(rows, key=lambda row: row.due or 0)

    def _is_ours(self, name: Name) -> bool:
        return name[0] in self._setup.machines and queues.is_ours(self._machine(name), self._stored(name))

    def _machine(self, name: Name) -> Machine:
        return self._setup.machines[name[0]]

    def _job(self, row: AgendaRow) -> Any:
        return planning.job_of(self._machine(row[:2]), row)

    def _stored(self, name: Name) -> InstanceRow:
        stored = self._tx.row(*name)
        assert stored is not None
        return stored

    def _note(self, level: int, row: AgendaRow, text: str, error: BaseException | None = None) -> None:
        self.notes.append(Note(level, row, text, error))


def _promised(handler: Handler, machine: Machine) -> str:
    """The events that it must choose from. Without one, its instance would wait for ever with nothing pending."""
    names = makers.declared(handler.function)
    return " or ".join(names) if all(name in machine.event_by_name for name in names) else ""


def _claim_of(row: AgendaRow) -> tuple[str, int, int]:
    """No two attempts have the same."""
    return row.key, row.attempts, row.lapses


def _is_claim(row: AgendaRow, call: Call) -> bool:
    return row.status == Status.RUNNING and _claim_of(row) == _claim_of(call.row)
