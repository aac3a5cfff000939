"""The sandbox of a task's checks, whoever runs them: that of the worker whose code they run."""

from typing import TYPE_CHECKING

from statemachines.deferring import deferred
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.machines.run import RUN, Crew
from statemachines.workspace.sandbox import Rights, Sandbox

if TYPE_CHECKING:
    from statemachines.operations.agents import roster
else:
    globals().update(deferred("statemachines.operations", "agents.roster"))


def sandbox_of(opened: OpenedTask) -> Sandbox | None:
    crew = _crew(opened)
    return roster.Roster(opened.at_home).sandbox(crew.confined_as, crew.network) if crew and crew.confined_as else None


def confinement_of(opened: OpenedTask) -> Rights | None:
    """Tells the results from its sandbox apart from those had with other rights."""
    crew = _crew(opened)
    return Rights(network=crew.network) if crew and crew.confined_as else None


def _crew(opened: OpenedTask) -> Crew | None:
    run = opened.reader.find(RUN, opened.task.id)
    return run.data.crew if run else None
