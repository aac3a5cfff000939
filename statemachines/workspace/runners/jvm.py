"""What Gradle and Maven share: each module leaves one JUnit file for each test class."""

import re
from collections.abc import Iterator
from pathlib import Path

from statemachines.evidence.results import Case, Outcome, Results, unloaded
from statemachines.workspace.runners import junit_files
from statemachines.workspace.runners.invocation import Invocation

_CLASS_FAILURES = (".", ".initializationError", ".classMethod", ".executionError")


def read_module(call: Invocation, files: list[Path], module: Path, suite: str, label: str) -> Results:
    """`label` tells this module's tests from their namesakes in another."""
    found = junit_files.read(files, module, call.checkout)
    return found._replace(cases=tuple(_placed(call, found.cases, module, suite, label)))


def _placed(call: Invocation, cases: tuple[Case, ...], module: Path, suite: str, label: str) -> Iterator[Case]:
    roots = sorted(module.glob("src/*/*/"))
    for case in cases:
        if case.outcome is Outcome.UNLOADED or case.suite.startswith("Gradle Test Executor"):
            yield unloaded(suite)
            continue
        owner = case.suite.partition("$")[0]
        sources = (root / f"{owner.replace('.', '/')}.{kind}" for root in roots for kind in ("java", "kt", "groovy"))
        file = next((call.from_checkout(source) for source in sources if source.is_file()), "")
        # A class whose set-up fails is reported as one test that no later run will have.
        whole_class = re.sub(r" #\d+$", "", case.id).removeprefix(case.suite) in (*_CLASS_FAILURES, f".{case.suite}")
        outcome = Outcome.UNLOADED if whole_class and case.outcome is Outcome.FAILED else case.outcome
        yield Case(label + case.id, outcome, label + case.function, f"{suite}/{owner}".removeprefix("./"), file)
