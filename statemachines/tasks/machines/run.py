"""A run is a task that we drive ourselves: where it works, with which agents, and the commit that it comes to."""

from enum import StrEnum

from attrs import evolve, frozen

from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import on


class RunState(StrEnum):
    PLANNED = "PLANNED"
    PLACED = "PLACED"
    """It has its checkout."""
    PREPARED = "PREPARED"
    """The checkout has its environment. From here on, the task says what happens next."""
    COMMITTED = "COMMITTED"


@frozen(kw_only=True)
class Brief:
    """What its task starts with."""

    objective: str
    write: tuple[str, ...] = (".",)
    checks: tuple[str, ...] = ()
    fast: bool = False
    max_cost_usd: float | None = None


@frozen
class Crew:
    worker: str
    reviewer: str
    network: bool = False
    confined_as: str | None = None
    """The last of its workers that had a sandbox. That one's code may still be there, so checks keep to it."""


@frozen
class Worktree:
    path: str
    branch: str
    base: str
    """The commit that the branch starts at."""


@frozen(kw_only=True)
class Run:
    id: str
    """Also its task's."""
    brief: Brief
    crew: Crew
    host: str
    worktree: Worktree | None
    """None where it works in a checkout that was there already."""
    checkout: str
    commit: str | None = None


@frozen
class Place:
    pass


@frozen
class Prepare:
    pass


@frozen
class Lose:
    """Its worktree went before its task began."""


@frozen
class Amend:
    brief: Brief
    crew: Crew


@frozen
class Commit:
    commit: str


def amend(run: Run, event: Amend) -> Run:
    return evolve(run, brief=event.brief, crew=event.crew)


def note_commit(run: Run, event: Commit) -> Run:
    return evolve(run, commit=event.commit)


PLANNED, PLACED, PREPARED, COMMITTED = RunState
RunEvent = Place | Prepare | Lose | Amend | Commit

# fmt: off
RUN = Lifecycle[RunState, Run, RunEvent](
    "task-run", Run, initial=PLANNED, final=[COMMITTED], transitions=[
        on(Place,   PLANNED,                     PLACED),
        on(Prepare, PLACED,                      PREPARED),
        on(Commit,  PREPARED,                    COMMITTED, apply=note_commit),
        on(Lose,    [PLACED, PREPARED],          PLANNED),
        on(Amend,   [PLANNED, PLACED, PREPARED], None,      apply=amend),
    ])
# fmt: on
