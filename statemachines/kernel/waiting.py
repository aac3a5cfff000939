"""The timers, effects and children that a world's instances are waiting for, as one immutable value."""

from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from statemachines.kernel.children import Children
from statemachines.kernel.effects import Effect
from statemachines.kernel.errors import Refused
from statemachines.kernel.ledger import Ledger
from statemachines.kernel.schedule import Job, Machine, Passage, schedule_of
from statemachines.kernel.storing import values


class Waiting(NamedTuple):
    machine: str
    id: str
    state: str
    slot: int
    content: Any
    """An effect, or the children's ids by name."""
    runs: int = 0
    """How often an effect's handler has run to its end, or whether a parent has been told."""


class Backlog(NamedTuple):
    waiting: tuple[Waiting, ...] = ()
    late: tuple[Waiting, ...] = ()
    """Effects that no state waits for any longer. A worker may be in the middle of one all the same."""
    done: tuple[Any, ...] = ()
    """The effects that have happened outside."""


class Host(Ledger, Protocol):
    backlog: Backlog
    machines: dict[str, Machine]


def job_of(host: Host, waiting: Waiting) -> Any:
    return schedule_of(host.machines[waiting.machine]).of(waiting.state)[waiting.slot]


def follow(host: Host, machine: Machine, id: str, step: Passage) -> None:
    """Cancel what the states that `step` left had started, and start what those that it entered ask for."""
    host.machines.setdefault(machine.name, machine)
    for each in [each for each in host.backlog.waiting if each[:2] == (machine.name, id) and each.state in step.left]:
        end(host, each)
        if isinstance(job := job_of(host, each), Children) and job.cancel is not None:
            for child in each.content.values():
                with suppress(Refused):
                    host.send(job.machine, child, job.cancel)
    started = [
        Waiting(machine.name, id, state, slot, _content(host, job, id, step.after.data))
        for state in step.entered
        for slot, job in enumerate(schedule_of(machine).of(state))
    ]
    waiting = sorted((*host.backlog.waiting, *started), key=lambda each: each[:4])
    host.backlog = host.backlog._replace(waiting=tuple(waiting))


def end(host: Host, ended: Waiting) -> None:
    waiting, late, done = host.backlog
    late += (ended,) if isinstance(job_of(host, ended), Effect) else ()
    host.backlog = Backlog(tuple(each for each in waiting if each[:4] != ended[:4]), late, done)


def _content(host: Host, job: Job, id: str, data: object) -> object:
    if isinstance(job, Effect):
        return values.encode(type(effect := job.make(data)), effect)[1]
    ids = {}
    if isinstance(job, Children):
        for name, first in job.data_for(data).items():
            ids[name] = job.free_id(host, id, name)
            host.create(job.machine, ids[name], first)
    return ids
