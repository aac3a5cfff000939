"""One set of rights for the executor and for the checks of its code. Neither can reach the journal."""

import json
import os
from pathlib import Path

from statemachines import Project, Reason, Unavailable
from statemachines.adapter.agents import Rights, Roster, Sandbox, variables_for_commands
from statemachines.adapter.checks import Check
from statemachines.adapter.workspace import JOURNAL_SUFFIXES
from statemachines_codex import sandbox
from statemachines_codex.plan import THREAD, Plan
from statemachines_codex.server import Codex


class Confinement:
    def __init__(self, project: Project, codex: Codex, plan: Plan, temporary: Path) -> None:
        workspace = project.workspace
        self._root, self._temporary, self._codex = workspace.root, temporary, codex
        granted = Roster(workspace).rights(THREAD)
        journal = [Path(file + suffix) for suffix in JOURNAL_SUFFIXES if (file := workspace.journal_file)]
        elsewhere = [path for path in journal if path.exists() and path.parent != workspace.state_dir]
        self.granted = granted._replace(protected=(workspace.state_dir, *elsewhere))
        is_ever_online = any(step.network for step in plan.batches)
        self.variables = variables_for_commands(self._root, temporary, self._rights(is_ever_online))

    def profile(self, network: bool) -> str:
        return f"{sandbox.PROFILE}-workspaceWrite" + "-network" * network

    def overrides(self) -> list[str]:
        """For the server, because a resumed thread forgets its own."""
        rights = {online: self._rights(online).at_work_in(self._root, self._temporary) for online in (False, True)}
        return [
            'default_permissions=":read-only"',
            *(sandbox.override(each, self.profile(online)) for online, each in rights.items()),
            "allow_login_shell=false",  # a profile would reset PATH, and no check reads one
            *(
                f"shell_environment_policy.set.{n}={json.dumps(v, ensure_ascii=False)}"
                for n, v in self.variables.items()
            ),
        ]

    def for_check(self, check: Check) -> Sandbox:
        return self.sandbox(check.network)

    def sandbox(self, network: bool) -> Sandbox:
        if isinstance(enter := sandbox.find(self._codex.locate()), Reason):
            raise Unavailable(enter)
        own = self._codex.env or os.environ  # so that it is the Codex that the threads run on
        home = own.get("CODEX_HOME") or os.path.join(own.get("HOME", "~"), ".codex")
        prefix = () if self._codex.env is None else ("/usr/bin/env", f"CODEX_HOME={home}")
        return Sandbox(lambda rights: [*prefix, *enter(rights)], self._rights(network))

    def _rights(self, network: bool) -> Rights:
        return self.granted._replace(network=self.granted.network or network)
