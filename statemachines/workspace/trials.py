"""Which checks already have a result on which source, for any protocol's baselines."""

from collections.abc import Collection, Sequence
from pathlib import Path

from attrs import asdict

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.comparison import Before, Observed, updated
from statemachines.evidence.trial import Trial
from statemachines.kernel import codec
from statemachines.workspace.environment import check_environment
from statemachines.workspace.jobs import trial_from
from statemachines.workspace.paths import checkout_id
from statemachines.workspace.programs import runner_programs
from statemachines.workspace.results import ResultStore
from statemachines.workspace.root import Workspace
from statemachines.workspace.sandbox import Rights


class Trials:
    def __init__(
        self, workspace: Workspace, checkout: Path, exclude: Collection[str] = (), rights: Rights | None = None
    ) -> None:
        """With `rights`, the results are those from a sandbox, where other tests may pass than outside it."""
        self._confinement = [ascii(rights)] if rights else []
        self.store = ResultStore(workspace.state_dir)
        self._snapshots, self._checkout, self._exclude = workspace.snapshots, checkout, exclude

    def remember(self, check: CheckSettings, snapshot: str, trial: Trial, *, scratch: bool = False) -> None:
        if trial.obstacle is None:
            self.store.remember(self._way(check, scratch), snapshot, asdict(trial))

    def recall(self, check: CheckSettings, snapshot: str, *, scratch: bool = False) -> Trial | None:
        """A result from the checkout itself, as it is now. With `scratch`, one from a copy will do."""
        if known := self.store.recall(self._way(check, False), snapshot):
            if self._surroundings_are_the_same(check, trial := trial_from(known)):
                return trial
        elif scratch and (known := self.store.recall(self._way(check, True), snapshot)):
            return trial_from(known)
        return None

    def observed(self, trial: Trial) -> Observed | None:
        """None if its per-test results are gone."""
        results = self.store.read(trial.results) if trial.results else None
        return None if trial.results and results is None else Observed(trial.exit_code, results)

    def before(self, start: Sequence[Trial], commit: Sequence[Trial]) -> Before | None:
        """A check's baselines on each side, oldest first, as one run. None if the results of any are gone."""
        sides: list[Observed | None] = []
        for trials in (start, commit):
            runs = [run for trial in trials if (run := self.observed(trial))]
            if len(runs) < len(trials):
                return None
            sides.append(updated(runs[0], runs[-1]) if len(runs) > 1 else next(iter(runs), None))
        return Before(*sides)

    def _surroundings_are_the_same(self, check: CheckSettings, trial: Trial) -> bool:
        """An ignored file, such as a local database, can decide which tests run."""
        if trial.programs != runner_programs(self._checkout, check, check_environment(self._checkout, check)):
            return False
        then, now = trial.ignored, self._snapshots.take_ignored(self._checkout, self._exclude)
        differences = self._snapshots.ignored_changes
        return then is not None and {*differences(then, now), *differences(now, then)} <= {*trial.wrote}

    def _way(self, check: CheckSettings, scratch: bool) -> str:
        return codec.digest(
            [ascii(checkout_id(self._checkout)), check.command, check.manner, scratch, *self._confinement]
        )
