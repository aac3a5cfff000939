"""Reads the reports of each test task in a Gradle build. `injected/init.gradle` says which there are."""

import json
import re
from pathlib import Path
from tempfile import NamedTemporaryFile

from statemachines.workspace.runners import jvm
from statemachines.workspace.runners.injected.python.statemachines_reporters.report import FAILED, UNLOADED
from statemachines.workspace.runners.invocation import Invocation

_REPLACED = {"--fail-fast", "--daemon", "--continuous", "-t", "--continue", "--no-daemon", "--configuration-cache"}
_RUNS_NOTHING = {"--version", "-v", "--stop", "--status", "--help", "-h", "--dry-run", "-m"}
_PUBLISHING = re.compile(r"(.*:)?(publish|deploy|upload|release)")
_ADDED = ["--continue", "--no-daemon", "-Dorg.gradle.configuration-cache=false"]


def runs_tests(arguments: list[str]) -> bool:
    """Any task may depend on tests."""
    return not _RUNS_NOTHING & set(arguments)


def run(call: Invocation) -> int:
    given = [word for word in call.arguments if word not in _REPLACED]
    script = call.reports / "node_modules" / "init.gradle"
    report = call.begin_report("gradle")
    publishes = any(map(_PUBLISHING.match, given))  # which must not go on past a failure
    if report.tolerating and not publishes:
        given.append("-PstatemachinesTolerating")
    with NamedTemporaryFile(dir=call.reports) as listing:
        began = Path(listing.name).stat().st_mtime_ns
        exit_code = call.follow([*_ADDED, "-I", str(script), f"-PstatemachinesListing={listing.name}", *given], str)
        tasks = [json.loads(line) for line in listing]
    if not tasks and not (exit_code and any(map(_names_tests, given))):
        report.discard()
        return exit_code
    faults = []
    for task in tasks:
        project, suite = Path(task["project"]), task["task"].strip(":").replace(":", "/")
        files = sorted(file for file in Path(task["reports"]).glob("TEST-*.xml") if file.stat().st_mtime_ns >= began)
        found = jvm.read_module(call, files, project, suite, f"{task['task']} ")
        report.note(found.cases)
        faults.append(found.fault)
        if exit_code and task["hasTests"] and not files:
            report.note_unloaded(suite)
    if exit_code and not tasks:
        report.note_unloaded(".")
    # A failed test task keeps those that depend on it from running, such as a coverage gate.
    outcomes = {case[1] for case in report.cases.values()}
    objected = bool(exit_code) and UNLOADED not in outcomes
    report.finish(fault="; ".join(filter(None, faults)), objected=objected, barred=publishes and FAILED in outcomes)
    return exit_code


def _names_tests(word: str) -> bool:
    return word.lower().endswith(("test", "check", "build"))
