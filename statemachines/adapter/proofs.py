"""Committing a controller's finished work, with the proof that `statemachines verify` reads."""

from statemachines.evidence.proof import Excused, Reviewer
from statemachines.operations.proofs.committing import Finished, commit
from statemachines.operations.proofs.pull_requests import Remark
from statemachines.operations.proofs.rerunning import Check

__all__ = ["Check", "Excused", "Finished", "Remark", "Reviewer", "commit"]
