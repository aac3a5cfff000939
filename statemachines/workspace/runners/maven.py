"""Reads the reports of Surefire and Failsafe, in every module of a build."""

import os
from collections.abc import Iterator
from pathlib import Path

from statemachines.workspace.runners import jvm, written
from statemachines.workspace.runners.injected.python.statemachines_reporters.report import FAILED
from statemachines.workspace.runners.invocation import Invocation

_REPORTS = "target/*-reports/TEST-*.xml"
_PUBLISHING = {"install", "deploy"}
_TESTING = {"test", "package", "integration-test", "verify", "surefire:test", *_PUBLISHING}
_SKIPPING = {"-DskipTests", "-DskipTests=true", "-Dmaven.test.skip", "-Dmaven.test.skip=true"}
_FAIL_FAST = {"-ff", "--fail-fast"}
_CRASH = "The forked VM terminated without properly saying goodbye"


def runs_tests(arguments: list[str]) -> bool:
    return bool(_TESTING & set(arguments)) and not _SKIPPING & set(arguments)


def run(call: Invocation) -> int:
    added = ["--fail-at-end", "-Dsurefire.skipAfterFailureCount=0", "-Dmaven.build.cache.skipCache=true"]
    if not _PUBLISHING & set(call.arguments):  # which must not go on past a failure
        added.append("-Dmaven.test.failure.ignore=true")
    before = {module: written.versions(module, _REPORTS) for module in _modules(call.checkout)}
    report, crashed = call.begin_report("maven"), False

    def read(line: str) -> str:
        nonlocal crashed
        crashed = crashed or _CRASH in line
        return line

    exit_code = call.follow([*(word for word in call.arguments if word not in _FAIL_FAST), *added], read)
    faults = []
    for module, versions in before.items():
        name = call.from_checkout(module)
        files = written.since(versions, module, _REPORTS)
        found = jvm.read_module(call, files, module, name, "" if name == "." else f"{name} ")
        report.note(found.cases)
        faults.append(found.fault)
    # Maven names the modules that it did not reach only in prose, so the whole run stands for them.
    if crashed or (exit_code and ("-Dmaven.test.failure.ignore=true" in added or not report.has_failure())):
        report.note_unloaded(".")
    barred = bool(_PUBLISHING & set(call.arguments)) and any(case[1] == FAILED for case in report.cases.values())
    report.finish(fault="; ".join(filter(None, faults)), barred=barred)
    return exit_code or int(report.has_failure())


def _modules(checkout: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(checkout):
        skipped = ("node_modules", "target", "src") if "pom.xml" in files else ("node_modules",)
        children[:] = sorted(name for name in children if name not in skipped and not name.startswith("."))
        if "pom.xml" in files:
            yield Path(folder)
