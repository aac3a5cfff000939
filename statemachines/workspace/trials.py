"""Which checks already have a result on which source, for any protocol's baselines."""

from pathlib import Path

from attrs import asdict

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.comparison import Observed
from statemachines.evidence.trial import Trial
from statemachines.kernel import codec
from statemachines.workspace.environment import check_environment
from statemachines.workspace.jobs import trial_from
from statemachines.workspace.paths import checkout_id
from statemachines.workspace.programs import runner_programs
from statemachines.workspace.results import ResultStore
from statemachines.workspace.root import Workspace


class Trials:
    def __init__(self, workspace: Workspace, checkout: Path) -> None:
        self.store = ResultStore(workspace.state_dir)
        self._checkout = checkout

    def remember(self, check: CheckSettings, snapshot: str, trial: Trial, *, scratch: bool = False) -> None:
        if trial.obstacle is None:
            self.store.remember(self._way(check, scratch), snapshot, asdict(trial))

    def recall(self, check: CheckSettings, snapshot: str, *, scratch: bool = False) -> Trial | None:
        """A result from the checkout itself, by the runner as it is now. With `scratch`, one from a copy will do."""
        if known := self.store.recall(self._way(check, False), snapshot):
            if known["programs"] == runner_programs(self._checkout, check, check_environment(self._checkout, check)):
                return trial_from(known)
        elif scratch and (known := self.store.recall(self._way(check, True), snapshot)):
            return trial_from(known)
        return None

    def observed(self, trial: Trial) -> Observed | None:
        """None if its per-test results are gone."""
        results = self.store.read(trial.results) if trial.results else None
        return None if trial.results and results is None else Observed(trial.exit_code, results)

    def _way(self, check: CheckSettings, scratch: bool) -> str:
        return codec.digest([ascii(checkout_id(self._checkout)), check.command, check.manner, scratch])
