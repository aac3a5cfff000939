"""Listens to unittest's text runner, which `python -m unittest`, `unittest.main()` and Django all use."""

from __future__ import annotations

import os
import sys
from functools import partial, wraps
from typing import Any, Callable, Iterator

from . import job
from .report import FAILED, PASSED, SKIPPED, UNLOADED, Numbering, Report, subtest_of

_OUTCOMES = {
    "addSuccess": PASSED,
    "addError": FAILED,
    "addFailure": FAILED,
    "addUnexpectedSuccess": FAILED,
    "addSkip": SKIPPED,
    "addExpectedFailure": SKIPPED,
}


def attach(main: Any) -> None:
    _around(main.TestProgram, "createTests", _load)
    _around(main.loader.TestLoader, "loadTestsFromName", _load_by_name)
    _around(main.runner.TextTestRunner, "run", _run)


def _around(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def method(*arguments: Any, **options: Any) -> Any:
        return replacement(original, *arguments, **options)

    setattr(owner, name, method)


def _load(original: Callable[..., None], *arguments: Any, **options: Any) -> None:
    if job.Turn.taken:
        return original(*arguments, **options)
    reporter = Reporter()
    try:
        original(*arguments, **options)
    except BaseException:
        reporter.report.note_unloaded(".")
        reporter.finish()
        raise
    reporter.report.discard()  # the program may go on to a runner of its own, which we cannot hear
    reporter.turn.end()
    return None


def _load_by_name(original: Callable[..., Any], loader: Any, name: str, *arguments: Any, **options: Any) -> Any:
    """The stand-in for a module that failed to load is given only the last part of its name."""
    suite = original(loader, name, *arguments, **options)
    for test in filter(_is_unloaded, _flatten(suite)):
        before, part, _ = f".{name}.".partition(f".{test._testMethodName}.")
        test.module_name = (before + part).strip(".") if part else test._testMethodName
    return suite


def _run(original: Callable[..., Any], runner: Any, suite: Any) -> Any:
    if job.Turn.taken:
        return original(runner, suite)
    reporter = Reporter()
    reporter.find(suite)
    runner.failfast = False
    _around(runner, "_makeResult", lambda make: reporter.listen(make()))
    try:
        result = original(runner, suite)
    except BaseException:
        reporter.report.abandon()
        reporter.turn.end()
        raise
    finally:
        del runner._makeResult
    reporter.finish()
    if reporter.report.is_excused():
        result.failures, result.errors, result.unexpectedSuccesses = [], [], []
    return result


def _flatten(suite: Any) -> Iterator[Any]:
    if not hasattr(suite, "__iter__"):
        yield suite
        return
    for member in suite:
        yield from _flatten(member)


def _is_unloaded(test: Any) -> bool:
    return type(test).__name__ == "_FailedTest"


class Reporter:
    def __init__(self) -> None:
        self.turn, self.report = job.Turn(), Report(job.REPORTS, "unittest")
        self._checkout, self._started = job.checkout(), Numbering()
        self._running: Any = None
        self._row: list[str] = []
        self._outcome, self._subtests = SKIPPED, 0
        self._files: dict[str, str] = {}

    def find(self, suite: Any) -> None:
        numbered = Numbering()
        self.report.note(self._describe(test, numbered) for test in _flatten(suite) if hasattr(test, "id"))

    def listen(self, result: Any) -> Any:
        _around(result, "startTest", self._start)
        _around(result, "stopTest", self._stop)
        _around(result, "addSubTest", self._add_subtest)
        for name, outcome in _OUTCOMES.items():
            _around(result, name, partial(self._add, outcome))
        return result

    def finish(self) -> None:
        self.report.finish(imported=job.imported())
        self.turn.end()

    def _describe(self, test: Any, numbered: Numbering) -> list[str]:
        if _is_unloaded(test):
            module = getattr(test, "module_name", test._testMethodName)
            return [module, UNLOADED, module, module.replace(".", "/"), ""]
        module, name = type(test).__module__, test.id()
        if module == "doctest":
            module = test._dt_test.globs.get("__name__", module)
        if module not in self._files:
            path = getattr(sys.modules.get(module), "__file__", None)
            file = os.path.relpath(os.path.realpath(path), self._checkout) if path else ""
            self._files[module] = "" if file.startswith("../") else file
        function = name.partition("(")[0].partition("[")[0].strip()
        return [numbered(name), SKIPPED, function, module.replace(".", "/"), self._files[module]]

    def _note(self, row: Any, outcome: str) -> None:
        if row[1] != UNLOADED:
            self.report.note([(row[0], outcome, *row[2:])])

    def _start(self, original: Callable[..., None], test: Any) -> None:
        self._running, self._row, self._outcome = test, self._describe(test, self._started), SKIPPED
        self._subtests = 0
        self._note(self._row, FAILED)
        original(test)

    def _stop(self, original: Callable[..., None], test: Any) -> None:
        if test is self._running:
            self._note(self._row, self._outcome)
        self._running = None
        original(test)

    def _add(self, outcome: str, original: Callable[..., None], test: Any, *details: Any, **options: Any) -> None:
        if self._running is None and outcome == FAILED:
            self._fail_fixture(test.id())
        elif self._outcome != FAILED and (test is self._running or outcome == FAILED):
            self._outcome = outcome
        original(test, *details, **options)

    def _add_subtest(self, original: Callable[..., None], test: Any, subtest: Any, error: Any) -> None:
        if self._outcome != FAILED:
            self._outcome = FAILED if error else PASSED
        if test is self._running:
            self._subtests += 1
            self._note([subtest_of(self._row[0], self._subtests), *self._row[1:]], FAILED if error else PASSED)
        original(test, subtest, error)

    def _fail_fixture(self, description: str) -> None:
        """A class's or module's fixture is described as "setUpClass (module.Class)". Its tests fail with it."""
        owner = description.partition("(")[2].rstrip(")")
        rows = [row for row in self.report.cases.values() if row[0].startswith(f"{owner}.")]
        for row in rows:
            self._note(row, FAILED)
        if not rows:
            self.report.note_unloaded(".")
