"""What "checked" and "changed" mean, for a controller's own work. The same code holds tasks to these rules."""

from statemachines.evidence import scope
from statemachines.evidence.authorship import Change, Contribution
from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS, CheckSettings, TimeoutMs
from statemachines.evidence.comparison import EVERYTHING, EXIT, Comparison
from statemachines.evidence.flags import MEANINGS, Flag, unanswered
from statemachines.evidence.tally import Names, Tally
from statemachines.evidence.tolerance import meant_by
from statemachines.evidence.wording import listing
from statemachines.operations.examining import Baseline, Check, Checked, Examiner, Run
from statemachines.workspace.changes import REVIEWED_CHARACTERS, Changes, Diff, paged
from statemachines.workspace.snapshot import ANYTHING
from statemachines.workspace.source.byproducts import is_output
from statemachines.workspace.source.spares import Spares

# fmt: off
__all__ = [
    "ANYTHING", "DEFAULT_TIMEOUT_MS", "EVERYTHING", "EXIT", "MAX_TIMEOUT_MS", "MEANINGS", "REVIEWED_CHARACTERS",
    "Baseline", "Change", "Changes", "Check", "CheckSettings", "Checked", "Comparison", "Contribution", "Diff",
    "Examiner", "Flag", "Names", "Run", "Spares", "Tally", "TimeoutMs", "is_output", "listing", "meant_by", "paged",
    "scope", "unanswered",
]
