"""What came into HEAD from elsewhere. HEAD's reflog tells which commits were made in this checkout."""

import re
from pathlib import Path
from typing import NamedTuple

from statemachines.workspace.source import git
from statemachines.workspace.source.commits import DIFF_TREE, differing
from statemachines.workspace.source.names import is_within, source_among

# Reflog entries that move HEAD to a commit that already exists. Any other entry is taken to have made its commit.
_JOIN = r"(?:pull|merge)\b(?:(?!: ).)*(?<!\))"
_MOVED = re.compile(
    rf"(?:checkout|reset|clone|Branch): |{_JOIN}: Fast-forward|rebase: fast-forward$"
    r"|(?:pull|rebase)\b(?:(?!: ).)* \((?:start|finish|abort|reset)\): "
)
_MERGED_BY_GIT = re.compile(rf"{_JOIN}: Merge made by ")

Arrival = tuple[str, set[bytes]]


class _Move(NamedTuple):
    commit: str
    second: int
    action: str


def arrivals(checkout: Path, since: str, since_ms: int | None, head: str) -> list[Arrival]:
    if not (moves := _moves_since(checkout, since, since_ms)):
        return []
    first_actions = {move.commit: move.action for move in reversed(moves) if move.commit != since}
    made = {commit for commit, action in first_actions.items() if not _MOVED.match(action)}
    lines = git.run(checkout, "rev-list", "--parents", "--topo-order", "--reverse", head, f"^{since}", "--")
    history = {commit: parents for commit, *parents in map(str.split, lines.decode().splitlines())}

    ours: set[str] = set()  # made here, or built on what was
    for commit, parents in history.items():
        if ours.intersection(parents) or (commit in made and not _MERGED_BY_GIT.match(first_actions[commit])):
            ours.add(commit)
    theirs = [commit for commit in history if commit not in ours]
    superseded = {parent for commit in theirs for parent in history[commit]}
    surviving = _touched(checkout, made & ours)
    # Our commits that left the history may have come back squashed, under another's name.
    vanished = _touched(checkout, made - history.keys()) - surviving

    found: list[Arrival] = []
    switched = any(move.action.startswith("checkout: ") and move.commit != since for move in moves)
    if switched and (fork := git.ask(checkout, "merge-base", since, head)):
        found.append((fork, _without(differing(checkout, fork, since), surviving | vanished)))
    for commit in history:
        if commit in ours and commit not in made:
            found.append((commit, _without(_touched(checkout, {commit}), surviving | vanished)))
        elif commit not in ours and commit not in superseded:
            fork = git.ask(checkout, "merge-base", since, commit)
            found.append((commit, _without(differing(checkout, fork, commit), vanished) if fork else set()))
    return _latest(found)


def committed_nearby(checkout: Path, since: str, since_ms: int | None) -> set[bytes]:
    """The files of new commits that came from no remote, by no pull, and carry no proof, as from another worktree."""
    pulled = [move.commit for move in _moves_since(checkout, since, since_ms) if move.action.startswith("pull")]
    unproven = f"--max-age={(since_ms or 0) // 1000}", "--invert-grep", "--grep=^Proof-Seal: "
    listed = git.run(checkout, "rev-list", *unproven, "HEAD", "--not", since, "--remotes", *pulled, "--")
    return _touched(checkout, set(listed.decode().split()))


def _moves_since(checkout: Path, since: str, since_ms: int | None) -> list[_Move]:
    """Oldest first. The reflog's clock counts seconds, and a move that may have come after the start is included."""
    log = git.ask(checkout, "log", "-g", "--no-show-signature", "--date=unix", "--format=%H %gd %gs", "HEAD", "--")
    entries = re.findall(r"^(\w+) \S*@\{(\d+)\} (.*)$", log or "", re.MULTILINE)
    moves = [_Move(commit, int(second), action) for commit, second, action in reversed(entries)]
    visits = [place for place, move in enumerate(moves) if move.commit == since]
    earlier = [place for place in visits if moves[place].second < (since_ms or 0) // 1000]
    return moves[max(earlier, default=visits[0]) + 1 :] if visits else []


def _touched(checkout: Path, commits: set[str]) -> set[bytes]:
    """What `commits` change. A merge changes the files that differ from all of its parents."""
    feed = "".join(f"{commit}\n" for commit in commits).encode()
    arguments = "--stdin", "--root", "-c", "--name-only", "--no-commit-id"
    return set(git.records(checkout, *DIFF_TREE, *arguments, feed=feed)) if commits else set()


def _without(names: set[bytes], places: set[bytes]) -> set[bytes]:
    return {name for name in source_among(names) if not is_within(name, places)}


def _latest(found: list[Arrival]) -> list[Arrival]:
    """Each name under the last commit that brings it."""
    latest, seen = [], set[bytes]()
    for commit, names in reversed(found):
        if fresh := names - seen:
            latest.append((commit, fresh))
        seen |= names
    return latest[::-1]
