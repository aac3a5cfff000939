"""A pytest plugin. It loads with pytest's own, and so before any conftest can fail."""

from __future__ import annotations

import os
from typing import Any, Callable, Generator, Iterable, TypeVar

from . import job
from .report import FAILED, PASSED, SKIPPED, Report, subtest_of

_IN_WORKER = "STATEMACHINES_XDIST_WORKER"
_RAN_TO_THE_END = (0, 1, 5)
_Hook = TypeVar("_Hook")


def attach(config_module: Any) -> None:
    config_module.default_plugins = (*config_module.default_plugins, __name__)


def _hook(**options: bool) -> Callable[[_Hook], _Hook]:
    """`pytest.hookimpl`, which cannot be imported while pytest itself is loading."""

    def mark(function: _Hook) -> _Hook:
        function.pytest_impl = options  # type: ignore[attr-defined]
        return function

    return mark


@_hook(hookwrapper=True)
def pytest_cmdline_parse(pluginmanager: Any) -> Generator[None, Any, None]:
    if job.Turn.taken:
        yield
        return
    turn = job.Turn()
    report = None if os.environ.pop(_IN_WORKER, None) else Report(job.REPORTS, "pytest")
    parsed = yield
    if not parsed.excinfo:
        config = parsed.get_result()
        pluginmanager.register(Reporter(config, turn, report) if report else WorkerReporter(config), "statemachines")
        return
    turn.end()
    error = parsed.excinfo[1]
    if report and type(error).__name__ == "UsageError":
        reason = " ".join(str(error).rpartition("error: ")[2].split())
        report.finish(fault=f"pytest did not accept its arguments or settings: {reason}")
    elif report:
        report.note_unloaded(".")
        report.finish()


class _Names:
    """Spells node ids from the checkout's root, wherever pytest has its own."""

    def __init__(self, config: Any) -> None:
        self._root = os.path.relpath(os.path.realpath(config.rootdir), job.checkout())
        self._files: dict[str, str] = {}

    def row(self, nodeid: str, outcome: str) -> tuple[str, str, str, str, str]:
        path, colons, name = nodeid.partition("::")
        if path not in self._files:
            self._files[path] = os.path.normpath(f"{self._root}/{path}")
        file = self._files[path]
        return file + colons + name, outcome, file + colons + name.partition("[")[0], file, file

    def unrun(self, items: Iterable[Any]) -> list[tuple[str, ...]]:
        return [self.row(item.nodeid, SKIPPED) for item in items]


def _never_stop_early(config: Any) -> None:
    vars(config.option).update(maxfail=0, continue_on_collection_errors=True, stepwise=False, looponfail=False)


class Reporter:
    def __init__(self, config: Any, turn: job.Turn, report: Report) -> None:
        self._turn, self._report, self._names = turn, report, _Names(config)
        self._outcomes: dict[str, str] = {}
        self._subtests: dict[str, int] = {}
        self._began = self._interrupted = False
        self._failures = 0
        _never_stop_early(config)

    @_hook(hookwrapper=True)
    def pytest_cmdline_main(self) -> Generator[None, Any, None]:
        ran = yield
        if not self._began and (ran.excinfo or ran.get_result()):
            self._report.note_unloaded(".")
            self._report.finish()
        elif not self._began:
            self._report.discard()
        elif not ran.excinfo and self._report.is_excused():
            ran.force_result(0)
        self._report.abandon()
        self._turn.end()

    @_hook(hookwrapper=True)
    def pytest_sessionstart(self, session: Any) -> Generator[None, Any, None]:
        _never_stop_early(session.config)
        if distributor := session.config.pluginmanager.getplugin("dsession"):
            distributor.maxfail = 0
            # Its workers start now. They need this plugin, and each withdraws it again.
            os.environ["PYTHONPATH"] = ":".join(filter(None, [job.PYTHON_FOLDER, os.environ.get("PYTHONPATH")]))
            os.environ[_IN_WORKER] = "1"
        started = yield
        job.withdraw()
        os.environ.pop(_IN_WORKER, None)
        self._began = not started.excinfo

    def pytest_collectreport(self, report: Any) -> None:
        file = self._names.row(report.nodeid, SKIPPED)[3]
        self._failures += report.failed
        if report.failed:
            self._report.note_unloaded(file, file if file.endswith(".py") else "")
        elif report.skipped:
            self._report.note(self._names.unrun([report]))

    def pytest_deselected(self, items: list[Any]) -> None:
        self._report.note(self._names.unrun(items))

    def pytest_collection_finish(self, session: Any) -> None:
        self._report.note(self._names.unrun(session.items))

    @_hook(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        rows = (self._names.row(nodeid, SKIPPED) for nodeid in ids)
        self._report.note(row for row in rows if row[0] not in self._report.cases)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._report.note([self._names.row(nodeid, FAILED)])

    def pytest_runtest_logreport(self, report: Any) -> None:
        nodeid = report.nodeid
        self._failures += report.failed
        if type(report).__name__.lower() == "subtestreport" and not report.skipped:
            self._subtests[nodeid] = number = self._subtests.get(nodeid, 0) + 1
            self._report.note([self._names.row(subtest_of(nodeid, number), FAILED if report.failed else PASSED)])
        if report.outcome == "rerun":
            self._outcomes.pop(nodeid, None)
            self._subtests.pop(nodeid, None)
        elif report.failed:
            self._outcomes[nodeid] = FAILED
            self._report.note([self._names.row(nodeid, FAILED)])
        elif self._outcomes.get(nodeid) != FAILED and (report.skipped or report.when == "call"):
            self._outcomes[nodeid] = SKIPPED if report.skipped else PASSED

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._report.note([self._names.row(nodeid, self._outcomes.get(nodeid, SKIPPED))])

    def pytest_keyboard_interrupt(self) -> None:
        self._interrupted = True

    @_hook(tryfirst=True)
    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if self._interrupted:
            return
        if exitstatus not in _RAN_TO_THE_END:
            self._report.note_unloaded(".")
        objected = session.testsfailed > self._failures  # as pytest-cov does, when coverage falls short
        self._report.finish(imported=job.imported(), objected=objected)


class WorkerReporter:
    """Reports what a worker of pytest-xdist does not pass on: the tests it left out, and the modules it imported."""

    def __init__(self, config: Any) -> None:
        self._names = _Names(config)
        self._deselected: list[tuple[str, ...]] = []

    def pytest_sessionstart(self, session: Any) -> None:
        _never_stop_early(session.config)

    def pytest_deselected(self, items: list[Any]) -> None:
        self._deselected += self._names.unrun(items)

    @_hook(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        report = Report(job.REPORTS, "pytest")
        report.note(self._deselected)
        report.finish(imported=job.imported())
