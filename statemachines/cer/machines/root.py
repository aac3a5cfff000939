"""A target root: it has one controller and one writer at a time."""

from enum import Enum
from typing import TypeAlias

from attrs import evolve, frozen

from statemachines.kernel.errors import Command, Reason
from statemachines.kernel.ledger import Ledger
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.table import ANY, on


class RootState(Enum):
    FREE = "FREE"
    CONTROLLED = "CONTROLLED"


FREE, CONTROLLED = RootState


@frozen
class Root:
    path: str
    cycle_id: str | None = None
    last_cycle_id: str | None = None
    executor: str | None = None
    """The cycle's executor. It counts as a writer until it is proven stopped, since commands outlive turns."""
    writers: tuple[str, ...] = ()
    """The threads whose batches may be writing now."""


@frozen
class Control:
    cycle_id: str


@frozen
class Appoint:
    thread_id: str


@frozen
class Write:
    thread_id: str


@frozen
class Doubt:
    """A thread may be writing, with or without leave."""

    thread_id: str


@frozen
class Rest:
    thread_id: str


@frozen
class Dismiss:
    pass


@frozen
class Release:
    pass


def no_other_controller(root: Root, event: Control) -> Reason | None:
    """No other cycle in the journal is open on this root."""
    if root.cycle_id is None:
        return None
    way = "carry on with it, or close or stop it:", Command.of("cycle", "status", "--id", root.cycle_id)
    return Reason.mended_by("controller-not-unique", f"cycle {root.cycle_id} still controls {root.path}", *way)


def no_other_writer(root: Root, event: Appoint | Write) -> Reason | None:
    """No other thread may be writing to this root."""
    others = sorted({*root.writers, root.executor or event.thread_id} - {event.thread_id})
    if not others:
        return None
    fix = "wait for its result, or stop it and recover its batch; a cycle's executor must be retired"
    return Reason("second-writer", f"{', '.join(others)} may be writing to {root.path}", fix, retryable=True)


def control(root: Root, event: Control) -> Root:
    return evolve(root, cycle_id=event.cycle_id, last_cycle_id=event.cycle_id)


def appoint(root: Root, event: Appoint) -> Root:
    return evolve(root, executor=event.thread_id)


def add_writer(root: Root, event: Write | Doubt) -> Root:
    return evolve(root, writers=tuple(sorted({*root.writers, event.thread_id})))


def drop_writer(root: Root, event: Rest) -> Root:
    return evolve(root, writers=tuple(writer for writer in root.writers if writer != event.thread_id))


def dismiss(root: Root, event: Dismiss) -> Root:
    return evolve(root, executor=None)


def release(root: Root, event: Release) -> Root:
    return evolve(root, cycle_id=None, executor=None)


RootEvent: TypeAlias = Control | Appoint | Write | Doubt | Rest | Dismiss | Release

# fmt: off
ROOT = Lifecycle[RootState, Root, RootEvent]("cer-root", Root, initial=FREE, transitions=[
    on(Control, ANY,        CONTROLLED, guards=[no_other_controller], apply=control),
    on(Appoint, CONTROLLED, None,       guards=[no_other_writer], apply=appoint),
    on(Dismiss, CONTROLLED, None,       apply=dismiss),
    on(Release, CONTROLLED, FREE,       apply=release),
    on(Write,   ANY,        None,       guards=[no_other_writer], apply=add_writer),
    on(Doubt,   ANY,        None,       apply=add_writer),
    on(Rest,    ANY,        None,       apply=drop_writer),
])
# fmt: on


def root_at(ledger: Ledger, path: str) -> Instance[RootState, Root]:
    return ledger.find(ROOT, path) or ledger.create(ROOT, path, Root(path))
