"""Turns JUnit files into cases."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from statemachines.evidence import junit
from statemachines.evidence.results import Case, Outcome, Results, unloaded
from statemachines.workspace.runners.injected.python.statemachines_reporters.report import Numbering

_OUTCOMES = {junit.Ending.PASSED: Outcome.PASSED, junit.Ending.SKIPPED: Outcome.SKIPPED}
_PARAMETERS = re.compile(r"(?<=\S)[\[(].*|/\d+$|^\[\d+\] .*", re.DOTALL)


def read(files: Iterable[Path], folder: Path, checkout: Path) -> Results:
    """`folder` is where the runner ran, which its paths start from."""
    cases, faults, numbered = [], [], Numbering()
    for path in files:
        name = os.path.relpath(path, checkout)
        try:
            document = junit.parse(path.read_bytes())
        except (OSError, ValueError) as error:
            faults.append(f"{name} cannot be read as JUnit XML: {error}")
            continue
        listed = [_case(entry, numbered, folder, checkout) for entry in document.entries]
        declares_failure = document.totals["failures"] or document.totals["errors"]
        if declares_failure and all(case.outcome in _OUTCOMES.values() for case in listed):
            listed.append(unloaded("."))
        elif document.totals["tests"] and not listed:
            faults.append(f"{name} counts {document.totals['tests']} tests, but lists none")
        cases += listed
    return Results(tuple(cases), "; ".join(faults))


def _case(entry: junit.Entry, numbered: Numbering, folder: Path, checkout: Path) -> Case:
    file = os.path.relpath(folder / entry.file, checkout) if entry.file else ""
    file = "" if file.startswith("../") else file
    if entry.unloaded:  # nothing says what its tests' classes would have been called
        return Case(entry.name, Outcome.UNLOADED, entry.name, ".", file)
    owner = f"{entry.classname}." if entry.classname else ""
    outcome = _OUTCOMES.get(entry.ending, Outcome.FAILED)
    function = owner + _PARAMETERS.sub("", entry.name)
    return Case(numbered(owner + entry.name), outcome, function, file or owner[:-1] or ".", file)
