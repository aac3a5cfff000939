"""Compares a run of a check with its baseline, test by test."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import NamedTuple

from statemachines.evidence.results import Case, Outcome, Results
from statemachines.evidence.scope import within

PASSED, FAILED, SKIPPED, UNLOADED = Outcome

EXIT = "(its exit code)"
"""Stands for a failure that no test accounts for."""
EVERYTHING = "(every test: none loaded)"
BARRED = (
    "it ends at the tolerated failures, so its other steps may not have run. Give them a check of their own, or let "
    "it go on past failed tests, as in `(TESTS || true) && REST`; its report still judges each test"
)

Pair = tuple[Case | None, Case | None]


class Observed(NamedTuple):
    exit_code: int
    results: Results | None = None

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.results.cases if self.results else ()

    @property
    def failing(self) -> list[Case]:
        return [case for case in self.cases if case.outcome is FAILED or case.outcome is UNLOADED]

    @property
    def ran_any(self) -> bool:
        return any(case.outcome is PASSED or case.outcome is FAILED for case in self.cases)

    @property
    def exited_badly(self) -> bool:
        return self.exit_code != 0 and not (self.results and self.results.found_none)

    @property
    def was_cut_short(self) -> bool:
        """As by `pytest && ruff check` with a failing test."""
        return self.exited_badly and self.results is not None and self.results.stopped

    @property
    def is_barred(self) -> bool:
        return self.exited_badly and self.results is not None and self.results.barred

    @property
    def failed_by_tests_alone(self) -> bool:
        return bool(self.failing) and not (self.was_cut_short or self.is_excused)

    @property
    def is_excused(self) -> bool:
        return self.results is not None and self.results.excused


class Before(NamedTuple):
    """The check's runs on source that lacks the work."""

    start: Observed | None = None
    commit: Observed | None = None
    """On the last commit, where the work includes edits that were there at its start."""


class Comparison(NamedTuple):
    """Tests by name. A name is a case's id, or its function where ids vary, or the suite that did not load."""

    broken: tuple[str, ...] = ()
    """They fail, and did not before."""
    inherited: tuple[str, ...] = ()
    """They fail, as they did before."""
    dropped: tuple[str, ...] = ()
    """They failed before, and are gone or skipped."""
    lost: tuple[str, ...] = ()
    """They ran before, passing or not, and are gone or skipped."""
    mended: int = 0
    not_run: str = ""
    """Why the run proves nothing."""
    stuck: bool = False
    """It proved nothing before either."""
    cut_short: bool = False
    barred: bool = False


def compare(now: Observed, before: Before, known: Collection[str] = ()) -> Comparison:
    """Of what no baseline reached, only the failures that a person has made `known` are from before."""
    references = [run for run in before if run is not None]
    failing = {case.id: name_of(case) for case in now.failing}
    inherited = {id for id, name in failing.items() if before.start or name in known}
    dropped: dict[str, None] = {}
    lost: dict[str, None] = {}
    mended = 0
    unloaded_now = _unloaded(now.cases)
    for reference in references:
        unloaded, failed_too = _unloaded(reference.cases), set()
        if reference.results is None and reference.exited_badly:
            unloaded = {"."}  # it failed, and nobody knows where
        for old, new in _differences(reference.cases, now.cases):
            was_failing = old.outcome is FAILED if old else new is not None and _under(unloaded, new.suite)
            if new and new.id in failing:
                if was_failing or (old and old.outcome is new.outcome):
                    failed_too.add(new.id)
                if old and old.id != new.id:
                    failing[new.id] = new.function
            elif new and new.outcome is PASSED:
                mended += was_failing and reference is before.start
            elif old and old.outcome in (PASSED, FAILED) and not _under(unloaded_now, old.suite):
                lost[old.id] = None
                if was_failing:
                    dropped[old.id] = None
        dropped |= dict.fromkeys(_never_loaded(reference, now))
        inherited &= failed_too
    went_further = before.start is None or (before.start.was_cut_short and now.is_excused)
    if went_further and before.start:
        reached = {case.id for reference in references for case in reference.cases}
        inherited |= {id for id, name in failing.items() if name in known and id not in reached}
    broken = [name for id, name in failing.items() if id not in inherited]
    from_before = [name for id, name in failing.items() if id in inherited]
    if now.exited_badly and not _tests_explain_the_exit(now, before.start):
        did_so = (run.exited_badly and not (now.is_excused and run.failed_by_tests_alone) for run in references)
        as_before = EXIT in known if went_further else all(did_so)
        (from_before if as_before else broken).append(EXIT)
    elif before.start and before.start.exited_badly and not (now.exited_badly or went_further):
        mended += 1
    fault = now.results.fault if now.results else ""
    return Comparison(
        tuple(dict.fromkeys(broken)),
        tuple(dict.fromkeys(from_before)),
        tuple(dropped),
        tuple(lost),
        mended,
        fault or _why_none_ran(now, before),
        stuck=bool(fault and before.start and before.start.results and before.start.results.fault),
        cut_short=now.was_cut_short,
        barred=now.is_barred,
    )


def updated(first: Observed, later: Observed) -> Observed:
    """The start as `later` found it, after others' work arrived.

    What did not load there is as `first` found it. So is a failure that has merely gone, as by a switch of branch.
    """
    if later.results is None:
        return later
    unloaded, never_loaded = _unloaded(later.cases), set(_never_loaded(first, later))
    kept = {case.id: case for case in first.cases if case.outcome is not UNLOADED and _under(unloaded, case.suite)}
    for old, new in _differences(first.cases, later.cases):
        is_gone = new is None or new.outcome is SKIPPED
        if old and is_gone and (old.outcome is FAILED or (old.outcome is UNLOADED and name_of(old) in never_loaded)):
            kept[old.id] = old
    cases = (*(case for case in later.cases if case.id not in kept), *kept.values())
    return later._replace(results=later.results._replace(cases=cases))


def gained(now: Observed, before: Before) -> list[str]:
    """The tests that run with the work, and did not without it."""
    ran = (PASSED, FAILED)
    pairs = _differences(reference.cases, now.cases) if (reference := before.commit or before.start) else ()
    return [new.id for old, new in pairs if new and new.outcome in ran and not (old and old.outcome in ran)]


def passing(names: Iterable[str], run: Observed) -> set[str]:
    """Those of `names` that pass in `run`."""
    passed = [case for case in run.cases if case.outcome is PASSED]
    failing = {name for case in run.failing for name in (name_of(case), case.function)}
    known = {name for case in passed for name in (case.id, case.function)}
    known |= {_suite_name(around) for suite in {case.suite for case in passed} for around in _lineage(suite)}
    return set(names) & known - failing


def name_of(case: Case) -> str:
    return _suite_name(case.suite) if case.outcome is UNLOADED else case.id


def _differences(old: Collection[Case], new: Collection[Case]) -> Iterator[Pair]:
    """Each case beside its earlier self, but for those that passed both times."""
    earlier = {case.id: case for case in old}
    fresh: defaultdict[str, list[Case]] = defaultdict(list)
    for case in new:
        if (twin := earlier.pop(case.id, None)) is None:
            fresh[case.function].append(case)
        elif twin.outcome is not PASSED or case.outcome is not PASSED:
            yield twin, case
    gone: defaultdict[str, list[Case]] = defaultdict(list)
    for case in earlier.values():
        gone[case.function].append(case)
    for function in {**gone, **fresh}:
        yield from _by_count(gone[function], fresh[function])


def _by_count(old: list[Case], new: list[Case]) -> Iterator[Pair]:
    """Pairs the cases of one function whose ids differ. Like goes with like, so a missing case is a failed one."""
    spare_old: list[Case] = []
    spare_new: list[Case] = []
    for outcome in Outcome:
        olds, news = ([case for case in side if case.outcome is outcome] for side in (old, new))
        yield from zip(olds, news, strict=False)
        spare_old += olds[len(news) :]
        spare_new += news[len(olds) :]
    yield from zip_longest(spare_old, spare_new)


def _never_loaded(reference: Observed, now: Observed) -> Iterator[str]:
    """The suites that did not load, and now give no test that runs."""
    if unloaded := _unloaded(reference.cases):
        alive = {case.suite for case in now.cases if case.outcome is not SKIPPED}
        for suite in sorted(unloaded):
            if not _under(_unloaded(now.cases), suite) and not any(within(suite, other) for other in alive):
                yield _suite_name(suite)


def _tests_explain_the_exit(now: Observed, start: Observed | None) -> bool:
    """A runner exits with the same code for any failed tests. Another code means that more went wrong."""
    if not now.failing or now.is_excused:
        return False
    if start is None or not start.failing or start.is_excused:
        return True
    return start.exit_code != 0 and now.exit_code in (1, start.exit_code)


def _why_none_ran(now: Observed, before: Before) -> str:
    if now.ran_any or now.failing:
        return ""
    if any(run and run.ran_any for run in before):
        return "no test ran, though some did at the start"
    return "it found no test" if before.start is None and now.exit_code and not now.exited_badly else ""


def _unloaded(cases: Iterable[Case]) -> set[str]:
    return {case.suite for case in cases if case.outcome is UNLOADED}


def _under(suites: Collection[str], suite: str) -> bool:
    return bool(suites) and any(around in suites for around in _lineage(suite))


def _lineage(suite: str) -> list[str]:
    return [suite, *map(str, PurePosixPath(suite).parents)]


def _suite_name(suite: str) -> str:
    return EVERYTHING if suite == "." else suite
