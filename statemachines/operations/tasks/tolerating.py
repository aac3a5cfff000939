"""Works out which failures a person's `tolerate` is about."""

from collections.abc import Sequence

from statemachines.evidence.comparison import EXIT, Before, compare, name_of, passing
from statemachines.evidence.tolerance import meant_by
from statemachines.evidence.wording import listing
from statemachines.kernel.errors import InvalidInput
from statemachines.operations.tasks import tallies
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.tallies import trials_of
from statemachines.tasks.runs import Waiver


def waivers(opened: OpenedTask, reason: str, named: Sequence[str]) -> tuple[Waiver, ...]:
    """Without names, all that failed at the start and is not mended yet."""
    checks = opened.task.contract.required_checks
    every = [(check, test) for check in checks for test in _tolerable(opened, check, by_name=bool(named))]
    chosen = [pair for name in named for pair in meant_by(name, every)] if named else every
    has_baseline = any(baseline.is_usable for baseline in opened.task.baselines)
    if not (chosen or has_baseline) and (failing := [t for c in checks for t in _tolerable(opened, c, by_name=True)]):
        fix = f"name each with --test: {listing(failing)}"
        raise InvalidInput.of("test: with no baseline, nobody knows which failures were there before", fix=fix)
    tests = {check: tuple(dict.fromkeys(test for of, test in chosen if of == check)) for check in checks}
    return tuple(Waiver(check, names, reason) for check, names in tests.items() if names)


def _tolerable(opened: OpenedTask, check: str, *, by_name: bool) -> list[str]:
    before = tallies.before_of(opened, check) or Before()
    run = opened.task.last_run(check)
    latest = trials_of(opened).observed(run.trial) if run and run.trial else None
    found = compare(latest, before) if latest else None
    if before.start is None:
        return list(found.broken) if found and by_name else []
    at_start = compare(before.start, before)
    names = [*at_start.inherited, *at_start.dropped, *(map(name_of, before.start.failing) if by_name else ())]
    if by_name and found and latest and latest.is_excused and before.start.was_cut_short:
        reached = set(map(name_of, before.start.cases))
        names += (name for name in found.broken if name not in reached)
    mended = passing(names, latest) | ({EXIT} if not latest.exited_badly else set()) if latest else set()
    return [*(name for name in names if name not in mended), *(found.inherited + found.dropped if found else ())]
