"""Suites that pytest, unittest or Django runs."""

import posixpath
import re
import shutil
from collections.abc import Iterator

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.formats import strings
from statemachines.workspace.detection import python_tools
from statemachines.workspace.detection.tree import Command, Suite, Tree, is_aside, is_listed, lineage, relative
from statemachines.workspace.environment import check_environment

_PYTEST_SECTIONS: dict[str, list[tuple[str, ...]]] = {
    "pytest.toml": [("pytest",)],
    "pytest.ini": [("pytest",)],
    "pyproject.toml": [("tool", "pytest", "ini_options"), ("tool", "pytest")],
    "tox.ini": [("pytest",)],
    "setup.cfg": [("tool:pytest",)],
}
_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")
_MANIFESTS = (*_PYTEST_SECTIONS, *_PACKAGING, "manage.py", "requirements.txt", "requirements-dev.txt")
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_PYTHON_FILE = re.compile(r"\.py$")
_CONFTEST = re.compile(r"(^|/)conftest\.py$")
_NEEDS_PYTEST = re.compile(r"^(import pytest|from pytest|(async )?def test_)", re.MULTILINE)


def suites(tree: Tree) -> Iterator[Suite]:
    projects = _projects(tree)
    for folder in projects:
        yield from _suites_of(tree, folder, projects)


def loose_suites(tree: Tree) -> Iterator[Suite]:
    """The tests that lie in no project."""
    if "" not in (projects := _projects(tree)):
        yield from _suites_of(tree, "", projects)


def _projects(tree: Tree) -> list[str]:
    """The folders that run tests of their own. A tests folder with a requirements.txt is not one."""
    at_top = any(_PYTEST_FILE.fullmatch(relative(path, "tests")) for path in tree.under("tests")[:1000])
    projects = [""] if at_top and not tree.has("", "Makefile") else []
    for folder in tree.projects(*_MANIFESTS):
        outer = next((outer for outer in lineage(folder) if outer in projects), None)
        if outer is None or (outer != folder and _stands_alone(tree, folder, outer)):
            projects.append("" if re.fullmatch("tests?", folder) and not _is_packaged(tree, folder) else folder)
    return list(dict.fromkeys(projects))


def _stands_alone(tree: Tree, folder: str, outer: str) -> bool:
    tested = [
        path for each in _option(tree, outer, "testpaths") for path in (each, f"{each}/**", each.rpartition("/")[0])
    ]
    if is_listed(folder, outer, tested):
        return False
    return _is_packaged(tree, folder) or (tree.has(folder, "manage.py") and "pytest" not in _declared(tree, outer))


def _is_packaged(tree: Tree, folder: str) -> bool:
    return any(tree.has(folder, name) for name in _PACKAGING) and not tree.has(folder, "__init__.py")


def _suites_of(tree: Tree, folder: str, projects: list[str]) -> Iterator[Suite]:
    named = _PYTHON_FILE if _option(tree, folder, "python_files") else _TEST_FILE
    candidates = [path for path in tree.owned(folder, named, projects) if not _is_aside(relative(path, folder))]
    tests = [path for path in candidates if _PYTEST_FILE.search(path) or _defines_tests(tree.text(path))]
    asks_for_pytest = "pytest" in _declared(tree, folder) or tree.has(folder, "pytest.ini")
    is_django = "django" in tree.text(folder, "manage.py")
    if is_django and not asks_for_pytest:
        launcher = python_tools.launcher(tree, folder, needs_pytest=False)
        yield Suite(folder, "django", (*_python(launcher), "manage.py", "test", "--noinput"), bool(tests))
    elif tests and not asks_for_pytest and _suits_unittest(tree, folder, tests):
        yield from _unittest_suites(tree, folder, tests)
    elif tests or asks_for_pytest:
        yield Suite(folder, "pytest", _pytest(tree, folder, projects), bool(tests))


def _is_aside(path: str) -> bool:
    """What lies in a tests folder is a test, whatever it tests."""
    return is_aside(
        re.split(r"(?:^|/)tests?/", path)[0] if "test" in posixpath.dirname(path) else posixpath.dirname(path)
    )


def _defines_tests(source: str) -> bool:
    return bool(re.search(r"^\s*(async )?def test", source, re.MULTILINE))


def _declared(tree: Tree, folder: str) -> str:
    return "\n".join(tree.text(folder, name) for name in _MANIFESTS)


def _option(tree: Tree, folder: str, name: str) -> list[str]:
    """One of pytest's settings."""
    places = ((file, section) for file, sections in _PYTEST_SECTIONS.items() for section in sections)
    return next(filter(None, (strings(tree.document(folder, file), *section, name) for file, section in places)), [])


def _python(launcher: Command) -> Command:
    return (*launcher, "python") if launcher else ("python3",)


def _has_src(tree: Tree, folder: str) -> bool:
    source = posixpath.join(folder, "src")
    return not tree.has(source, "__init__.py") and any(tree.owned(source, _PYTHON_FILE, ()))


def _pytest(tree: Tree, folder: str, projects: list[str]) -> Command:
    inner = [other for other in projects if other != folder and folder in lineage(other)]
    if _option(tree, folder, "testpaths"):
        ignored = []
    else:
        strays = (
            posixpath.dirname(path)
            for path in tree.owned(folder, _PYTEST_FILE, inner)
            if _is_aside(relative(path, folder))
        )
        packaged = tree.holding(*_PACKAGING)
        foreign = {
            outer for stray in strays for outer in lineage(stray) if outer in packaged and outer not in lineage(folder)
        }
        ignored = [f"--ignore={relative(other, folder)}" for other in sorted({*inner, *foreign})]
    if launcher := python_tools.launcher(tree, folder, needs_pytest=True):
        # A launcher that lacks the program `pytest` would take another environment's from PATH.
        return (*launcher, "python", "-m", "pytest", *ignored)
    # Not `python -m pytest`: outside an activated environment, that is a Python without pytest, or none at all.
    source = "pythonpath=. src" if _has_src(tree, folder) else "pythonpath=."
    return ("pytest", *(() if _option(tree, folder, "pythonpath") else ("-o", source)), *ignored)


def _suits_unittest(tree: Tree, folder: str, tests: list[str]) -> bool:
    """Pytest runs unittest's tests too, and any that a worker adds, so it is used wherever the project has it."""
    if any(tree.owned(folder, _CONFTEST, ())) or any(_NEEDS_PYTEST.search(tree.text(path)) for path in tests):
        return False
    if not any("TestCase" in tree.text(path) for path in tests):
        return False
    if python_tools.launcher(tree, folder, needs_pytest=False) or not all(map(_PYTEST_FILE.search, tests)):
        return True
    environment = check_environment(tree.root, CheckSettings(cwd=folder or None))
    virtualenv = environment.get("VIRTUAL_ENV")
    return not shutil.which("pytest", path=f"{virtualenv}/bin" if virtualenv else environment["PATH"])


def _unittest_suites(tree: Tree, folder: str, tests: list[str]) -> Iterator[Suite]:
    """One discovery takes one pattern, and enters only packages."""
    discoveries = set()
    for path in tests:
        within, name = posixpath.split(path)
        start = next(each for each in lineage(within) if each == folder or not tree.has(each, "__init__.py"))
        discoveries.add((relative(start, folder), not name.startswith("test")))
    python = _python(python_tools.launcher(tree, folder, needs_pytest=False))
    env = (("PYTHONPATH", "src"),) * _has_src(tree, folder)
    for start, by_suffix in sorted(discoveries):
        command = (*python, "-m", "unittest", "discover", "-s", start, *(("-p", "*_test.py") * by_suffix))
        yield Suite(folder, f"{start}-suffixed" if by_suffix else start, command, env=env)
