"""What committing and verifying give back."""

from typing import NamedTuple


class PullRequest(NamedTuple):
    """A title and a description to open a pull request with."""

    title: str
    body: str
    """Markdown."""


class Committed(NamedTuple):
    """The commit that `Tasks.commit` made."""

    commit: str
    branch: str | None
    """Its branch, or None on a detached HEAD."""
    files: tuple[str, ...]
    """The files that it changes, as paths from the top of the repository."""
    left_out: tuple[str, ...]
    """Reviewed files that are never committed: credentials, and what the user saved outside the task's paths."""
    superseded: dict[str, str]
    """Files of which another, clashing version was staged, each with the path of a copy of that version."""
    rechecked: bool
    """Whether the checks ran again in a scratch checkout, because the commit's files differ from what they had seen."""
    repeated: bool
    """Whether the work already had this commit, so that nothing was done."""
    pull_request: PullRequest
    edited_since: tuple[str, ...] = ()
    """Files that were edited after the review. Those edits are not in the commit, and are still uncommitted."""
