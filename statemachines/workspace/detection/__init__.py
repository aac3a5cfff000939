"""The suites that a project evidently has. They go into a tracked file, so they hold no path of this host."""

import posixpath
import re
from pathlib import Path

from statemachines.evidence.checks import TESTS, CheckSettings
from statemachines.workspace.detection import compiled, javascript, python
from statemachines.workspace.detection.tree import Suite, Tree, lineage

_FINDERS = (
    python.suites,
    compiled.cargo_suites,
    compiled.go_suites,
    compiled.jvm_suites,
    compiled.other_suites,
    javascript.suites,
)


def evident_suites(root: Path) -> dict[str, CheckSettings]:
    """The suite nearest to the root is `tests`. Each other is named for its folder, or else for its tool."""
    checks: dict[str, CheckSettings] = {}
    for suite in suites_in(Tree(root)):
        name = free_name(suite, checks) if checks else TESTS
        checks[name] = CheckSettings(suite.command, cwd=suite.folder or None, env=dict(suite.env))
    return checks


def suites_in(tree: Tree) -> list[Suite]:
    """Those nearest to the root come first."""
    found = [suite for find in _FINDERS for suite in find(tree)]
    found = [suite for suite in found if suite.has_tests] or [suite for suite in found if not suite.folder][:1]
    if not any(suite.has_tests and not suite.folder for suite in found):
        found = _with_fallback(tree, found)
    return sorted(found, key=lambda suite: len(lineage(suite.folder)))


def _with_fallback(tree: Tree, found: list[Suite]) -> list[Suite]:
    """What the root only suggests: a Makefile's rule, unless that runs the suites found, or else loose test files."""
    tested, makefile = [suite for suite in found if suite.has_tests], tree.text("Makefile")
    if re.search(r"^test\s*:(?!=)", makefile, re.MULTILINE) and not any(suite.folder in makefile for suite in tested):
        return [Suite("", "make", ("make", "test")), *tested]
    return [*python.loose_suites(tree), *tested] or found


def free_name(suite: Suite, taken: dict[str, CheckSettings]) -> str:
    labels = [posixpath.basename(suite.folder), suite.folder, f"{suite.folder}-{suite.label}"]
    labels += [f"{labels[-1][:60]}-{number}" for number in range(2, len(taken) + 3)]
    slugs = (re.sub(r"\W+", "-", label)[:70].strip("-") for label in labels)
    return next(name for slug in slugs if slug and (name := f"{TESTS}.{slug}") not in taken)
