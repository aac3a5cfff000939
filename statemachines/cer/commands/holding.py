"""A batch that may be writing holds its scope in its checkout, in the same table as the tasks' workers."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from statemachines.cer.machines.batch import Batch, batch_key
from statemachines.evidence import authorship, holds
from statemachines.evidence.holds import CHECKOUT, READING, Hold
from statemachines.kernel.ledger import Ledger


class Ground(NamedTuple):
    """A batch's scope, as it lies in a checkout."""

    checkout_id: str
    paths: tuple[str, ...]
    max_writers: int
    ignores_case: bool = False
    snapshot: str | None = None
    """The checkout's source now, if it was looked at."""


Survey: TypeAlias = Callable[[str, tuple[str, ...]], Ground | None]
"""Finds a target root and a scope on disk. None if they are not on this host."""


def elsewhere(root: str, scope: tuple[str, ...]) -> None:
    """The survey of a caller that has no disk."""


def take(ledger: Ledger, batch: Batch, ground: Ground, *, reads: bool, with_leave: bool) -> None:
    """A batch that starts can be refused. One that was lost may be writing whether or not it should."""
    paths = () if reads else ground.paths
    hold = Hold(
        batch_key(batch.thread_id, batch.batch_id), batch.batch_id, paths, ground.max_writers, thread=batch.thread_id
    )
    if with_leave:
        holds.take(ledger, ground.checkout_id, holds.Read(hold) if reads else holds.Write(hold), ground.ignores_case)
    elif not reads and not ((place := ledger.find(CHECKOUT, ground.checkout_id)) and place.state is READING):
        holds.take(ledger, ground.checkout_id, holds.Occupy(hold), ground.ignores_case)


def sign(ledger: Ledger, batch: Batch, ground: Ground | None) -> None:
    """Put what a batch wrote in its scope down to it, so that no task is blamed for that."""
    if ground and ground.snapshot and batch.snapshot:
        work = batch_key(batch.thread_id, batch.batch_id)
        made = authorship.Contribution(work, batch.snapshot, ground.snapshot, ground.paths)
        authorship.contribute(ledger, ground.checkout_id, made)
