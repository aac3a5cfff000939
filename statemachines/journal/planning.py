"""Keeps an instance's agenda in step with its states, inside the transaction that moves it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, Protocol

from statemachines.journal.agenda import Agenda, Docket
from statemachines.journal.clocks import MICROSECOND, Ticks
from statemachines.journal.rows import AgendaRow, EventRow, InstanceRow, Kind, Status
from statemachines.journal.versions import plain_data
from statemachines.kernel import codec
from statemachines.kernel.children import Children
from statemachines.kernel.effects import Effect
from statemachines.kernel.errors import Refused
from statemachines.kernel.ledger import Ledger, is_listed
from statemachines.kernel.lifecycle import Instance
from statemachines.kernel.schedule import Job, Machine, Passage, Timer, active, beginning, schedule_of
from statemachines.kernel.schedule import passage as passage
from statemachines.kernel.storing import values


class Host(Ledger, Protocol):
    """The transaction."""

    ticks: Ticks

    @property
    def agenda(self) -> Agenda: ...

    def row(self, machine: str, id: str) -> InstanceRow | None: ...

    def events_of(self, machine: str, id: str) -> list[EventRow]: ...


def job_of(machine: Machine, row: AgendaRow) -> Any:
    """The row of the table that a row of a settled docket stands for."""
    return schedule_of(machine).of(row.state)[row.slot - 1]


def report_name(parent: str) -> str:
    return f"report to {parent}"


def begin(host: Host, machine: Machine, stored: InstanceRow, first: Instance[Any, Any], at: int) -> None:
    """For a new instance."""
    host.agenda.of(stored)
    follow(host, machine, stored, beginning(machine, first), at)


def follow(host: Host, machine: Machine, stored: InstanceRow, step: Passage, at: int) -> None:
    """Drop the rows of the states that `step` left, and add those of the states that it entered."""
    if not step.left and not step.entered:
        return
    schedule, (state, data) = schedule_of(machine), step.after
    rows, dropped = [], []
    for row in host.agenda.of(stored).rows:
        if row.kind == Kind.REPORT:
            rows.append(row._replace(due=at) if state in machine.final else row)
        elif row.state not in step.left or (row.kind == Kind.STAY and row.state in step.entered):
            rows.append(row)  # a state that leads to itself starts its jobs afresh, but grows no younger
        elif row.kind == Kind.CHILDREN and row.slot > 0:
            dropped.append(row)
    for row in dropped:
        _cancel(host, job_of(machine, row), row)
    staying = {row.state for row in rows}
    for name in step.entered:
        if name not in staying:
            rows.append(_stay(stored, name, len(schedule.of(name)), at))
        for slot, job in enumerate(schedule.of(name), 1):
            rows.append(_start(host, job, _blank(stored, name, slot, at), data))
    host.agenda.put(stored.instance, Docket(schedule.plan, tuple(rows)))


def settle(host: Host, machine: Machine, stored: InstanceRow, current: Instance[Any, Any]) -> None:
    """Bring a docket that another definition made, or none did, into line with this one. What is under way goes on."""
    schedule, docket = schedule_of(machine), host.agenda.of(stored)
    if docket.plan == schedule.plan:
        return
    states = active(machine, current.state)
    stays = {row.state: row for row in docket.rows if row.kind == Kind.STAY}
    former = _former_names(machine, stored, [*stays], states)
    ended = host.ticks() if current.state in machine.final else None
    rows = [row._replace(due=ended) for row in docket.rows if row.kind == Kind.REPORT]
    for name in states:
        was, jobs = former.get(name, name), schedule.of(name)
        at = stays[was].at if was in stays else _arrival(host, machine, stored, name)
        spare = [row for row in docket.rows if row.state == was and row.slot]
        blank = _blank(stored, name, 0, max((row.at for row in spare), default=at))
        rows += _stay(stored, name, len(jobs), at), *_carried_over(host, jobs, spare, blank, current.data)
    host.agenda.put(stored.instance, Docket(schedule.plan, tuple(rows)))


def _former_names(machine: Machine, stored: InstanceRow, before: Sequence[str], now: Sequence[str]) -> dict[str, str]:
    """For each state that an upgrade has renamed, the name that its rows have."""
    gone, new = [name for name in before if name not in now], [name for name in now if name not in before]
    if len(gone) == len(new) == 1:
        return {new[0]: gone[0]}
    former = {}
    for old in gone:
        with suppress(Exception):  # an upgrade function need only take whole stored states
            name, plain = old, plain_data(stored.machine, stored.id, stored.data)
            for version in range(stored.version, machine.version):
                name, plain = machine.upgrades[version](name, plain)
            former[name] = old
    return {name: former[name] for name in new if name in former}


def _carried_over(
    host: Host, jobs: Sequence[Job], spare: list[AgendaRow], blank: AgendaRow, data: object
) -> Iterator[AgendaRow]:
    """Each job takes over the old row of its name, and an effect else an unfinished one that no other job wants."""
    kinds = [_kind_now(job, data) for job in jobs]
    names = [kind.__name__ if kind else job.label for job, kind in zip(jobs, kinds, strict=True)]
    namesakes = [_taken(spare, (row for row in spare if row.name == name)) for name in names]
    for slot, (job, kind, row) in enumerate(zip(jobs, kinds, namesakes, strict=True), 1):
        if row is None and isinstance(job, Effect):  # the data may have changed since it chose among its classes
            row = _taken(spare, (each for each in spare if each.name in (job.declared() or job.apparent())))
        if row is None or (kind and _is_outdated(row, kind)):
            new = _start(host, job, blank._replace(slot=slot, key=_new_key()), data)
            old = row or _taken(spare, (each for each in spare if kind and _is_open_effect(each)))
            row = old._replace(name=new.name, body=new.body) if old else new
        if row.status == Status.STUCK or (row.slot < 0 and row.status != Status.DONE):
            row = row.afresh(row.at)  # a new definition may be the remedy
        yield row._replace(state=blank.state, slot=slot).sealed()
    # Definitions take turns during a deploy. What one lacks is set aside, so that the other does not start it anew.
    for slot, row in enumerate(spare, 1):
        status = Status.DONE if row.status == Status.DONE else Status.WAITING
        yield row._replace(state=blank.state, slot=-slot, status=status, due=None).sealed()


def _is_open_effect(row: AgendaRow) -> bool:
    return row.kind == Kind.EFFECT and row.slot > 0 and row.status != Status.DONE


def _taken(spare: list[AgendaRow], fitting: Iterator[AgendaRow]) -> AgendaRow | None:
    if row := next(fitting, None):
        spare.remove(row)
    return row


def _kind_now(job: Job, data: object) -> type | None:
    """The class of effect that this data asks for. `make` need only work on the data at its state's entry."""
    with suppress(Exception):
        return type(job.make(data)) if isinstance(job, Effect) else None
    return None


def _is_outdated(row: AgendaRow, kind: type) -> bool:
    """Whether it is of this class by name, and no longer fits it."""
    with suppress(Exception):
        values.decode(kind, codec.loads(row.body))
        return False
    return row.name == kind.__name__


def _arrival(host: Host, machine: Machine, stored: InstanceRow, state: str) -> int:
    """Since when the instance has been in `state`, by its history."""
    history = host.events_of(stored.machine, stored.id)[::-1]
    stay = takewhile(lambda event: event.state == history[0].state or is_listed(machine, event.state, state), history)
    return [host.ticks(), *(event.at for event in stay)][-1]


def _new_key() -> str:
    return os.urandom(16).hex()


def _blank(stored: InstanceRow, state: str, slot: int, at: int) -> AgendaRow:
    return AgendaRow(stored.machine, stored.id, state, slot, "", "", _new_key(), at, "", b"")


def _stay(stored: InstanceRow, state: str, jobs: int, at: int) -> AgendaRow:
    return AgendaRow(stored.machine, stored.id, state, 0, Kind.STAY, "", "", at, str(jobs), b"", Status.DONE).sealed()


def _start(host: Host, job: Job, row: AgendaRow, data: object) -> AgendaRow:
    due: int | None
    if isinstance(job, Timer):
        due = row.at + job.delay // MICROSECOND
        kind, name, body = Kind.TIMER, job.label, str(due)
    elif isinstance(job, Effect):
        effect, due = job.make(data), row.at
        kind, name, body = Kind.EFFECT, type(effect).__name__, values.encode(type(effect), effect)[0]
    else:
        ids = {name: _spawn(host, job, row, name, first) for name, first in job.data_for(data).items()}
        kind, name, body, due = Kind.CHILDREN, job.label, codec.dumps(ids).decode(), None if ids else row.at
    return AgendaRow(*row[:4], kind, name, row.key, row.at, body, b"", Status.WAITING, due).sealed()


def _spawn(host: Host, job: Children, parent: AgendaRow, name: str, data: object) -> str:
    """A child's report falls due when it ends, so whoever moves it needs no definition of its parent."""
    child = host.create(job.machine, id := job.free_id(host, parent.id, name), data)
    stored = host.row(job.machine.name, id)
    assert stored is not None
    if not job.machine.indexed:
        begin(host, job.machine, stored, child, parent.at)
    report = _blank(stored, "", 0, parent.at)._replace(
        kind=Kind.REPORT,
        name=report_name(parent.machine),
        body=codec.dumps([parent.machine, parent.id, parent.key, name]).decode(),
        due=parent.at if child.state in job.machine.final else None,
    )
    plan, rows = host.agenda.of(stored)
    host.agenda.put(stored.instance, Docket(plan, (*rows, report.sealed())))
    return id


def _cancel(host: Host, job: Children, row: AgendaRow) -> None:
    for id in codec.loads(row.body).values() if job.cancel is not None else ():
        with suppress(Refused):  # it has ended, or is past stopping
            host.send(job.machine, id, job.cancel)
