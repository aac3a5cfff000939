"""Telling whether a rebased commit still makes the change that was reviewed."""

from contextlib import suppress
from pathlib import Path

from attrs import evolve

from statemachines.evidence.proof import Fingerprint
from statemachines.evidence.validity import Commit
from statemachines.workspace.shipping import history
from statemachines.workspace.shipping.entries import Conflict, entry, merged
from statemachines.workspace.source import git


def change_in(top: Path, commit: Commit, reviewed: Fingerprint) -> Fingerprint:
    """The same lines may stand in two places of a file. So where they match, and the clone has the parent that was
    reviewed, the change is taken back onto that parent, where it has only one outcome.
    """
    change = history.fingerprint(top, commit.parent, commit.tree)
    is_known_by_its_lines = change.before != reviewed.before and change.edits == reviewed.edits
    if is_known_by_its_lines and reviewed.parent and (parent := git.commit_id(top, reviewed.parent)):
        with suppress(Conflict):
            return evolve(change, before=reviewed.before, after=_outcome_on(top, parent, commit))
    return change


def _outcome_on(top: Path, parent: str, commit: Commit) -> str:
    since, files = history.differences(top, commit.parent, parent), {}
    for name, details in history.differences(top, commit.parent, commit.tree).items():
        base = entry(*details[0:4:2])
        held = entry(*since[name][1:4:2]) if name in since else base
        outcome = merged(top, base, held, entry(*details[1:4:2]))
        files[name] = [part.encode() for part in outcome] if outcome else details[1:4:2]
    return history.digest_of(files)
