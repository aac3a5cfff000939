"""What committing and verifying give back."""

from typing import NamedTuple


class PullRequest(NamedTuple):
    title: str
    body: str
    """Markdown."""


class Committed(NamedTuple):
    commit: str
    branch: str | None
    """None on a detached HEAD."""
    files: tuple[str, ...]
    """From the repository's top."""
    left_out: tuple[str, ...]
    """Files of the reviewed change that never ship: credentials, and what the user saved outside the work's paths."""
    superseded: dict[str, str]
    """Files of which another, clashing version was staged, each with the path of a copy of that version."""
    rechecked: bool
    """The commit's tree is not what the checks had seen, so they ran on it in a scratch checkout."""
    repeated: bool
    """The work already had this commit, and nothing was done."""
    pull_request: PullRequest
