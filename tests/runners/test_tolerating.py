"""While failures are tolerated, a runner's exit code must not hide the rest of its check."""

import pytest

from tests.runners.test_cargo import crate
from tests.runners.test_go import MODULE, package
from tests.runners.test_javascript import INSTALLED

UNITTEST = {"test_a.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): self.fail()"}
JEST = {"package.json": "{}", "a.test.js": "test('a', () => { throw new Error() })"}
REAL = {
    "node --test": {"a.test.js": "require('node:test')('a', () => { throw new Error() })"},
    "node_modules/.bin/jest": JEST,
    "node_modules/.bin/vitest --globals": JEST,
    "go test ./...": MODULE | package("a", "func TestA(t *testing.T) { t.Fail() }"),
    "cargo test": {"Cargo.toml": crate("app"), "src/lib.rs": "#[test] fn a() { panic!() }"},
}


@pytest.mark.parametrize(
    ("runner", "files"),
    [
        ("python -m pytest", UNITTEST),
        ("python -m unittest", UNITTEST),
        *(pytest.param(*each, marks=pytest.mark.runners) for each in REAL.items()),
    ],
)
def test_the_rest_of_a_check_runs_only_where_failures_are_tolerated(project, runner, files):
    project.write(files)
    (project.root / "node_modules").symlink_to(INSTALLED / "current" / "node_modules")
    stopped = project.check("sh", "-c", f"{runner} && exit 7")
    assert stopped.exit_code not in (0, 7)
    assert (stopped.results.stopped, stopped.results.excused) == (True, False)
    excused = project.check("sh", "-c", f"{runner} && exit 7", tolerating=True)
    assert (excused.exit_code, excused.results.stopped, excused.results.excused) == (7, False, True)
    assert list(excused.outcomes.values()) == list(stopped.outcomes.values()) == ["failed"]


def test_a_pytest_plugin_keeps_its_own_verdict(project):
    project.write(UNITTEST)
    assert not project.check("python", "-m", "pytest").results.stopped
    project.write({"conftest.py": "def pytest_collection_finish(session):\n    session.testsfailed += 1"})
    assert project.check("python", "-m", "pytest").results.stopped
    assert project.check("python", "-m", "pytest", tolerating=True).exit_code == 1
