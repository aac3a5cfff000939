"""How a run of a check counts, given its baseline and what a person has tolerated."""

from collections.abc import Collection, Iterable
from typing import Self

from attrs import evolve, frozen

from statemachines.evidence.comparison import BARRED, Comparison
from statemachines.evidence.wording import listing

_NAMES_KEPT = 50


@frozen
class Names:
    """Some tests, however many."""

    count: int = 0
    first: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: Iterable[str]) -> Self:
        every = tuple(names)
        return cls(len(every), every[:_NAMES_KEPT])

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        return listing(self.first, count=self.count)

    def agreeing(self, one: str, several: str) -> str:
        """The form of a verb that agrees with them in number."""
        return one if self.count == 1 else several


@frozen(kw_only=True)
class Tally:
    broken: Names = Names()
    inherited: Names = Names()
    dropped: Names = Names()
    tolerated: Names = Names()
    """Taken out of the two above."""
    lost: Names = Names()
    mended: int = 0
    not_run: str = ""
    stuck: bool = False
    cut_short: bool = False
    barred: bool = False
    """All that is wrong is that tolerated failures keep the rest of the check from running."""

    @classmethod
    def of(cls, found: Comparison, may_fail: Collection[str] = (), may_vanish: Collection[str] = ()) -> Self:
        excused = [name for name in found.inherited if name in may_fail]
        excused += (name for name in found.dropped if name in may_vanish)
        tally = cls(
            broken=Names.of(found.broken),
            inherited=Names.of(name for name in found.inherited if name not in may_fail),
            dropped=Names.of(name for name in found.dropped if name not in may_vanish),
            tolerated=Names.of(excused),
            lost=Names.of(found.lost),
            mended=found.mended,
            not_run=found.not_run,
            stuck=found.stuck,
            cut_short=found.cut_short,
        )
        return evolve(tally, not_run=BARRED, stuck=True, barred=True) if found.barred and tally.passes else tally

    @property
    def passes(self) -> bool:
        return not (self.broken or self.inherited or self.dropped or self.not_run)

    @property
    def is_outdated(self) -> bool:
        """The failures that ended the run have been tolerated since, so what comes after them has yet to run."""
        return self.cut_short and self.passes

    @property
    def has_new_faults(self) -> bool:
        """Otherwise all that is wrong was wrong before the work, and a repair may have no way to mend it."""
        return bool(self.broken) or (bool(self.not_run) and not self.stuck)
