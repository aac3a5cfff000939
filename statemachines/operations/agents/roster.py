"""The agents that a project can call on, by name: those in its settings, then those that adapters provide."""

import os
from collections.abc import Iterator
from pathlib import Path

from statemachines.evidence.policy import AgentSettings
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import InvalidInput, Reason, Unavailable
from statemachines.operations.agents.configured import command_agent
from statemachines.operations.agents.interface import Agent, Find
from statemachines.operations.clients import entry_points
from statemachines.workspace.root import Workspace
from statemachines.workspace.sandbox import Rights, Sandbox
from statemachines.workspace.settings import PROJECT, label


class Roster:
    def __init__(self, workspace: Workspace) -> None:
        self._root, self._settings = workspace.root, workspace.settings().agents
        self._provided = {point.name: point for point in entry_points("statemachines.agents")}
        self.configured = [name for name, settings in self._settings.items() if settings.command]
        self.names = list(dict.fromkeys([*self.configured, *sorted(self._provided)]))

    def settings(self, name: str) -> AgentSettings:
        return self._settings.get(name, AgentSettings())

    def agent(self, name: str) -> Agent:
        if command := self.settings(name).command:
            return command_agent(name, command, self._root)
        if name not in self._provided:
            fix = f"name one of {listing(self.names)}, or give agents.{name} a command in {label(PROJECT)}"
            raise InvalidInput.of(f"{name}: is not an agent", fix=fix)
        provided: Agent = self._provided[name].load()
        return provided

    def rights(self, name: str, network: bool = False) -> Rights:
        settings = self.settings(name)
        folders = (Path(os.path.realpath(self._root / os.path.expanduser(folder))) for folder in settings.writable)
        return Rights(tuple(folders), network or settings.network)

    def sandbox(self, name: str, network: bool = False) -> Sandbox | None:
        """Where the checks of this agent's work run. If its own sandbox is not on this machine, another's will do."""
        if (own := self.agent(name).sandbox) is None:
            return None
        faults = []
        for find in self._sandboxes(own):
            if not isinstance(found := find(), Reason):
                return Sandbox(found, self.rights(name, network))
            faults.append(found)
        raise Unavailable(faults[0])

    def _sandboxes(self, first: Find) -> Iterator[Find]:
        yield first
        yield from filter(None, (self.agent(name).sandbox for name in self.names))
