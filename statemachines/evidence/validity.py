"""How much of a proof still holds for the commit that carries it."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from statemachines.evidence.proof import Fingerprint, Proof
from statemachines.kernel.errors import Command, Reason


class Validity(StrEnum):
    HOLDS = "holds"
    STALE = "stale"
    """The checks ran on another tree."""
    RERUN = "rerun"
    """The checks ran just now, and passed."""
    FAILS = "fails"
    NONE = "none"
    """Nothing is claimed."""


class Commit(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]
    message: str

    @property
    def title(self) -> str:
        return self.message.strip().partition("\n")[0]

    @property
    def parent(self) -> str | None:
        return next(iter(self.parents), None)

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1


def is_as_made(commit: Commit, proof: Proof) -> bool:
    """With the same parent and the same tree it is the same change, so the parent itself need not be at hand."""
    return (commit.tree, *commit.parents) == (proof.tree.id, *filter(None, [proof.change.parent]))


def is_as_reviewed(commit: Commit, proof: Proof, change: Fingerprint) -> bool:
    """Only where others have changed the same files is the change known by its lines alone."""
    reviewed = proof.change
    if commit.is_merge or change.parent == reviewed.parent:
        return is_as_made(commit, proof)
    return change.after == reviewed.after if change.before == reviewed.before else change.edits == reviewed.edits


def review_holds(commit: Commit, proof: Proof, change: Fingerprint) -> Iterator[Reason]:
    """A commit makes exactly the change that was reviewed, according to its proof."""
    if not is_as_reviewed(commit, proof, change):
        message = "it is not the change that its proof is of: it was amended, or the proof was copied"
        yield Reason("change-differs", message, "restore the commit, or have the change reviewed as a new task")


def checks_are_stale(commit: Commit, proof: Proof | None) -> Reason:
    """The checks ran on exactly the files that the commit contains."""
    if proof is None:
        message = "it is a clean merge, and no check ran on its tree"
    else:
        message = f"{'the review holds, but ' * bool(proof.reviews)}the checks do not: they ran on another tree"
    return Reason.mended_by("checks-stale", message, Command.of("verify", commit.id, "--rerun"))
