"""Who has lately changed what in a checkout, so that one piece of work is never reviewed or blamed for another's."""

from collections.abc import Callable, Collection, Iterable, Iterator
from enum import StrEnum
from typing import TypeAlias

from attrs import frozen

from statemachines.evidence import scope
from statemachines.kernel.ledger import Ledger, Reader
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import on

REMEMBERED = 60
"""An older contribution counts as nobody's, so it can only make a change under review larger."""

Changed: TypeAlias = Callable[[str, str], tuple[str, ...]]
"""The paths that differ between two snapshots."""


@frozen
class Change:
    """A piece of work as three snapshots. What others did meanwhile is in all three."""

    before: str
    start: str
    """It differs from `before` by the uncommitted edits that were already in the work's paths."""
    after: str
    hidden: tuple[str, ...] = ()
    """The files whose content no reviewer is shown, since it may be secret. They are never committed."""


@frozen
class Contribution:
    work: str
    before: str
    after: str
    paths: tuple[str, ...] = (".",)
    finished: bool = False
    """It is a whole piece of work, checked and reviewed. Otherwise it is what one worker left."""


@frozen
class Authorship:
    count: int = 0
    recent: tuple[Contribution, ...] = ()

    def since(self, count: int) -> tuple[Contribution, ...]:
        return self.recent[max(0, len(self.recent) - (self.count - count)) :]


class AuthorshipState(StrEnum):
    KEPT = "KEPT"


def remember(authorship: Authorship, event: Contribution) -> Authorship:
    return Authorship(authorship.count + 1, (*authorship.recent, event)[-REMEMBERED:])


AUTHORSHIP = Lifecycle[AuthorshipState, Authorship, Contribution](
    "statemachines.authorship",
    Authorship,
    initial=AuthorshipState.KEPT,
    transitions=[on(Contribution, AuthorshipState.KEPT, None, apply=remember)],
)


def authorship_of(reader: Reader, checkout: str) -> Authorship:
    found = reader.find(AUTHORSHIP, checkout)
    return found.data if found else Authorship()


def contribute(ledger: Ledger, checkout: str, event: Contribution) -> None:
    if event.before != event.after:
        if ledger.find(AUTHORSHIP, checkout) is None:
            ledger.create(AUTHORSHIP, checkout, Authorship())
        ledger.send(AUTHORSHIP, checkout, event)


def by_others(
    contributions: Iterable[Contribution], work: str, owned: Collection[str], changed: Changed
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Snapshots, each with the paths that are another's doing in it, oldest first.

    In the work's own paths only finished work is another's, and not where it built on what this work had written.
    """
    written: set[str] = set()
    for made in contributions:
        paths = scope.inside(made.paths, changed(made.before, made.after))
        if made.work == work:
            written.update(paths)
        else:
            theirs = paths if made.finished else scope.outside(owned, paths)
            yield made.after, tuple(path for path in theirs if path not in written)


def from_finished_work(
    authorship: Authorship, snapshot: str, paths: Iterable[str], changed: Changed, *, only_whole: bool = False
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """For each finished piece of work, newest first, those of `paths` that `snapshot` has as that work left them.

    With `only_whole`, work does not count once any of its files has been edited.
    """
    left = set(paths)
    for made in reversed(authorship.recent):
        made_paths = scope.inside(made.paths, changed(made.before, made.after)) if left and made.finished else ()
        if touched := left.intersection(made_paths):
            kept = touched.difference(changed(made.after, snapshot))
            if kept == touched or not only_whole:
                left -= kept
                yield made.after, tuple(sorted(kept))
