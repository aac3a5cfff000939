"""Who changed a checkout's settings. What changes while a worker runs is the worker's, until a person adopts it."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeAlias

from attrs import Factory, evolve, frozen

from statemachines.kernel.errors import Reason
from statemachines.kernel.ledger import Ledger, Reader
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import ANY, on

Fingerprints: TypeAlias = dict[str, str]
"""A digest of each setting, by its name."""


class CustodyState(StrEnum):
    WITH_THE_USER = "WITH_THE_USER"
    WATCHED = "WATCHED"
    DISPUTED = "DISPUTED"


@frozen
class Worker:
    id: str
    work: str


@frozen
class Custody:
    trusted: dict[str, str] = Factory(dict)
    workers: tuple[Worker, ...] = ()
    suspect: Worker | None = None
    adoptions: int = 0
    adopted: dict[str, int] = Factory(dict)
    """For each setting whose trusted value a person chose by a command, the number of that adoption."""

    def disputed(self, now: Mapping[str, str]) -> list[str]:
        """The settings that a worker may have changed."""
        return differing(self.trusted, now) if self.suspect or self.workers else []

    def adopted_since(self, adoptions: int, now: Mapping[str, str]) -> set[str]:
        return {key for key, at in self.adopted.items() if at > adoptions and self.trusted.get(key) == now.get(key)}


def differing(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return sorted(key for key in {*one, *other} if one.get(key) != other.get(key))


@frozen
class Enter:
    worker: Worker
    settings: dict[str, str]


@frozen
class Leave:
    worker: Worker
    settings: dict[str, str]


@frozen
class Adopt:
    keys: tuple[str, ...]
    settings: dict[str, str]


def settings_as_trusted(custody: Custody, event: Leave) -> Reason | None:
    """The project's settings do not change while a worker is running."""
    if keys := differing(custody.trusted, event.settings):
        return Reason("settings-changed", f"{', '.join(keys)} changed while {event.worker.id} ran")
    return None


def last_to_leave(custody: Custody, event: Leave) -> Reason | None:
    """Changes to the settings count as the user's again only after the last worker has ended."""
    return Reason("wrong-state", "another worker is running") if len(custody.workers) > 1 else None


def trust(custody: Custody, event: Enter) -> Custody:
    edited = differing(custody.trusted, event.settings)
    adopted = {key: at for key, at in custody.adopted.items() if key not in edited}
    return evolve(custody, trusted=event.settings, workers=(event.worker,), adopted=adopted)


def enter(custody: Custody, event: Enter) -> Custody:
    return evolve(custody, workers=(*custody.workers, event.worker))


def leave(custody: Custody, event: Leave) -> Custody:
    return evolve(custody, workers=tuple(w for w in custody.workers if w != event.worker), suspect=None)


def suspect(custody: Custody, event: Leave) -> Custody:
    return evolve(leave(custody, event), suspect=custody.suspect or event.worker)


def adopt(custody: Custody, event: Adopt) -> Custody:
    trusted = {key: value for key, value in custody.trusted.items() if key not in event.keys}
    trusted |= {key: event.settings[key] for key in event.keys if key in event.settings}
    number = custody.adoptions + 1
    adopted = custody.adopted | dict.fromkeys(event.keys, number)
    return evolve(custody, trusted=trusted, adoptions=number, adopted=adopted)


@frozen
class Settle:
    """The settings are as trusted again, and no worker is running."""


def forgive(custody: Custody, event: Settle) -> Custody:
    return evolve(custody, suspect=None)


WITH_THE_USER, WATCHED, DISPUTED = CustodyState

# fmt: off
CUSTODY = Lifecycle[CustodyState, Custody, Enter | Leave | Adopt | Settle](
    "statemachines.custody", Custody, initial=WITH_THE_USER, transitions=[
        on(Enter,  WITH_THE_USER,       WATCHED,       apply=trust),
        on(Enter,  [WATCHED, DISPUTED], None,          apply=enter),
        on(Leave,  [WATCHED, DISPUTED], WITH_THE_USER, guards=[settings_as_trusted, last_to_leave], apply=leave),
        on(Leave,  [WATCHED, DISPUTED], WATCHED,       guards=[settings_as_trusted], apply=leave),
        on(Leave,  [WATCHED, DISPUTED], DISPUTED,      apply=suspect),
        on(Settle, DISPUTED,            WITH_THE_USER, apply=forgive),
        on(Adopt,  ANY,                 None,          apply=adopt),
    ])
# fmt: on


def custody_of(reader: Reader, checkout: str) -> Custody:
    found = reader.find(CUSTODY, checkout)
    return found.data if found else Custody()


def tell(ledger: Ledger, checkout: str, event: Enter | Leave | Adopt) -> None:
    """A worker that entered under an earlier release was never watched, so its leaving is no event."""
    if isinstance(event, Leave) and event.worker not in custody_of(ledger, checkout).workers:
        return
    if ledger.find(CUSTODY, checkout) is None:
        ledger.create(CUSTODY, checkout, Custody())
    ledger.send(CUSTODY, checkout, event)
    settle_if_undone(ledger, checkout, event.settings)


def is_undone(custody: Custody, now: Mapping[str, str]) -> bool:
    return custody.suspect is not None and not custody.workers and not custody.disputed(now)


def settle_if_undone(ledger: Ledger, checkout: str, now: Mapping[str, str]) -> None:
    if is_undone(custody_of(ledger, checkout), now):
        ledger.send(CUSTODY, checkout, Settle())
