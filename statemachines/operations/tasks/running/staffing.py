"""Who works and who reviews. Whatever can be known against an agent is known before a dispatch is spent on it."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from statemachines.evidence.wording import listing
from statemachines.kernel.errors import InvalidInput, Reason, Unavailable
from statemachines.operations.agents.roster import Roster
from statemachines.tasks.machines.run import Crew
from statemachines.workspace.settings import PROJECT, label


def crew_for(
    roster: Roster, worker: str | None, reviewer: str | None, network: bool, *, counts_cost: bool, was: Crew | None
) -> Crew:
    """An agent that is not named is the first one that is ready, and if possible not the one in the other role."""
    if was:
        worker, reviewer, network = worker or was.worker, reviewer or was.reviewer, network or was.network
    named = list(dict.fromkeys(filter(None, (worker, reviewer))))
    if unmeasured := [name for name in named if counts_cost and not roster.agent(name).reports_cost]:
        problem = f"maxCostUsd: cannot be held to, because {listing(unmeasured)} reports no cost"
        raise InvalidInput.of(problem, fix="name an agent that does, or leave the limit out")
    spare = [] if worker and reviewer else [name for name in roster.names if _may_serve(roster, name, counts_cost)]
    obstacles = _obstacles(roster, dict.fromkeys([*named, *spare]))
    if faults := [fault for name in named if (fault := obstacles[name])]:
        raise Unavailable(*faults)
    if not (ready := [name for name, fault in obstacles.items() if fault is None]):
        raise Unavailable(*(list(filter(None, obstacles.values())) or _nobody(roster)))
    worker = worker or min(ready, key=lambda name: name == reviewer)
    reviewer = reviewer or min(ready, key=lambda name: name == worker)
    confined_as = worker if roster.sandbox(worker) else was.confined_as if was else None
    return Crew(worker, reviewer, network, confined_as)


def _may_serve(roster: Roster, name: str, counts_cost: bool) -> bool:
    agent = roster.agent(name)
    return agent.is_installed() and (agent.reports_cost or not counts_cost)


def _obstacles(roster: Roster, names: Iterable[str]) -> Mapping[str, Reason | None]:
    agents = {name: roster.agent(name) for name in names}
    with ThreadPoolExecutor() as pool:
        return dict(zip(agents, pool.map(lambda agent: agent.obstacle(), agents.values()), strict=True))


def _nobody(roster: Roster) -> list[Reason]:
    """Some agent that can do the work is installed."""
    absent = (agent.obstacle() for agent in map(roster.agent, roster.names) if not agent.is_installed())
    fix = f"install one of those above, or give a command of your own under agents in {label(PROJECT)}"
    return [*filter(None, absent), Reason("agent-missing", "no agent that could do this is installed", fix)]
