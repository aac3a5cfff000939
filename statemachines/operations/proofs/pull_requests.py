"""The text of a pull request for a proven commit."""

from collections.abc import Sequence
from shlex import join
from typing import NamedTuple

from statemachines.evidence import markdown
from statemachines.evidence.proof import Proof
from statemachines.evidence.validity import Commit
from statemachines.operations.proofs.views import PullRequest

_MOST_ROWS = 50


class Remark(NamedTuple):
    about: str
    said: str


def pull_request(
    commit: Commit, proof: Proof, objective: str, files: Sequence[str], remarks: Sequence[Remark]
) -> PullRequest:
    checks = [(c.name, join(c.command), "passed" if c.passed is None else f"{c.passed:,} passed") for c in proof.checks]
    parts = [
        markdown.text(objective),
        markdown.bullets("Changed files", _first(files)),
        markdown.table("Checks", ["Check", "Command", "Result"], checks) or "No check ran.",
        markdown.bullets("Tolerated", _first([f"{t.test} in {t.check}: {t.reason}" for t in proof.tolerated])),
        markdown.bullets("Reviewed by", [*map(str, proof.reviews)]) or "Nobody reviewed it.",
        markdown.table("The reviewer's remarks", ["About", "Remark"], remarks),
        f"To confirm the proof: `statemachines verify {commit.id[:12]} --rerun`",
    ]
    return PullRequest(commit.title, "\n\n".join(filter(None, parts)) + "\n")


def _first(items: Sequence[str]) -> list[str]:
    return [*items[:_MOST_ROWS], *([f"and {len(items) - _MOST_ROWS:,} more"] if items[_MOST_ROWS:] else ())]
