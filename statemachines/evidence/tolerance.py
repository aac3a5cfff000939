"""The failing tests that a person has accepted in a project. Each holds for later work, until it passes."""

import re
from enum import StrEnum

from attrs import evolve, frozen

from statemachines.evidence.comparison import EXIT
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import InvalidInput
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


def meant_by(name: str, tolerable: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A test's whole name or its end, with any parameters; or a file or class, for all that failed in it."""
    whole = ((check, test, test.partition("[subtest ")[0]) for check, test in tolerable)
    if exact := [(check, test) for check, test, of in whole if name in (test, of) or (name, test) == (check, EXIT)]:
        return exact
    typed = re.escape(name.strip().replace("\\", "/").removeprefix("./"))
    pattern = re.compile(rf"(^|::|[/. #]){typed}($|::|[\[/(]| >)")
    if not (found := [(check, test) for check, test in tolerable if pattern.search(test)]) or not name.strip():
        those = f"those are {listing(dict.fromkeys(test for _, test in tolerable))}" if tolerable else "there are none"
        raise InvalidInput.of(f"test: {name} is not among the failures from the start; {those}")
    if len(places := {test[: match.start()] for _, test in found if (match := pattern.search(test))}) > 1:
        problem = f"test: {name} is in {len(places)} places: {listing(dict.fromkeys(test for _, test in found))}"
        raise InvalidInput.of(problem, fix="give its whole name")
    return found
