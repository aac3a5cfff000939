"""The failing tests that a person has accepted in a project. Each holds for later work, until it passes."""

from enum import StrEnum

from attrs import evolve, frozen

from statemachines.kernel.ledger import Ledger, Reader
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import ANY, on


class ToleranceState(StrEnum):
    NONE = "NONE"
    TOLERATING = "TOLERATING"


@frozen
class Grant:
    check: str
    tests: tuple[str, ...]
    reason: str
    work: str
    """The task or batch that it was given for."""


@frozen
class Tolerance:
    grants: tuple[Grant, ...] = ()

    def tests_of(self, check: str) -> set[str]:
        return {test for grant in self.grants if grant.check == check for test in grant.tests}


@frozen
class Lapse:
    """These tests have passed."""

    check: str
    tests: tuple[str, ...]


class LastLapse(Lapse):
    pass


def add(tolerance: Tolerance, event: Grant) -> Tolerance:
    return Tolerance((*remove(tolerance, Lapse(event.check, event.tests)).grants, event))


def remove(tolerance: Tolerance, event: Lapse) -> Tolerance:
    passed = set(event.tests)
    grants = (
        evolve(grant, tests=tuple(t for t in grant.tests if t not in passed)) if grant.check == event.check else grant
        for grant in tolerance.grants
    )
    return Tolerance(tuple(grant for grant in grants if grant.tests))


NONE, TOLERATING = ToleranceState

# fmt: off
TOLERANCE = Lifecycle[ToleranceState, Tolerance, Grant | Lapse](
    "statemachines.tolerance", Tolerance, initial=NONE, transitions=[
        on(Grant,     ANY,        TOLERATING, apply=add),
        on(Lapse,     TOLERATING, None,       apply=remove),
        on(LastLapse, TOLERATING, NONE,       apply=remove),
    ])
# fmt: on


def tolerated(reader: Reader, project: str) -> Tolerance:
    found = reader.find(TOLERANCE, project)
    return found.data if found else Tolerance()


def grant(ledger: Ledger, project: str, event: Grant) -> None:
    if ledger.find(TOLERANCE, project) is None:
        ledger.create(TOLERANCE, project, Tolerance())
    ledger.send(TOLERANCE, project, event)


def lapse(ledger: Ledger, project: str, check: str, tests: tuple[str, ...]) -> None:
    now, event = tolerated(ledger, project), Lapse(check, tests)
    if (left := remove(now, event)) != now:
        ledger.send(TOLERANCE, project, event if left.grants else LastLapse(check, tests))
