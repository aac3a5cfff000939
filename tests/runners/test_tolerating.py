"""While failures are tolerated, a runner's exit code must not hide the rest of its check."""

import json

import pytest

from tests.runners.test_cargo import crate
from tests.runners.test_go import MODULE, package
from tests.runners.test_javascript import INSTALLED
from tests.runners.test_jvm import MIXED, java
from tests.runners.test_named_junit import REPORT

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


HALF = "function used() {}\nfunction unused() {\n  return 1\n}\n"
FAILS = "test('a', () => { used(); throw new Error() })"
COMMONJS = {
    "package.json": "{}",
    "shop.js": HALF + "module.exports = used",
    "a.test.js": f"const used = require('./shop'); {FAILS}",
}
GATES = {
    """node_modules/.bin/jest --coverage --coverageThreshold='{"global": {"functions": N}}'""": COMMONJS,
    "node_modules/.bin/vitest --globals --coverage --coverage.thresholds.functions=N": {
        "package.json": "{}",
        "shop.js": HALF + "export { used }",
        "a.test.js": f"import {{ used }} from './shop'; {FAILS}",
    },
    "node --test --experimental-test-coverage --test-coverage-functions=N": COMMONJS
    | {"a.test.js": "const test = require('node:test'); " + COMMONJS["a.test.js"]},
}


@pytest.mark.runners
@pytest.mark.parametrize("version", ["current", "old"])
@pytest.mark.parametrize(("runner", "files"), GATES.items(), ids=["jest", "vitest", "node"])
def test_a_coverage_threshold_keeps_its_own_verdict(project, runner, files, version):
    project.write(files)
    (project.root / "node_modules").symlink_to(INSTALLED / version / "node_modules")
    met, missed = (project.check("sh", "-c", runner.replace("N", n), tolerating=True) for n in ("40", "90"))
    if "bad option" in met.log:
        pytest.skip("thresholds came with Node.js 22.8")
    assert (met.exit_code, missed.exit_code) == (0, 1)
    assert met.outcomes == missed.outcomes == {"a.test.js > a": "failed"}


@pytest.mark.runners
def test_a_gradle_task_that_waits_for_the_tests_keeps_its_own_verdict(project, tmp_path):
    build = """
        apply plugin: 'java'
        dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }
        task gate(dependsOn: test) { doLast { assert !file('short').exists() } }
        task publish(dependsOn: test) { doLast { file('published').text = '' } }
    """
    project.write({"settings.gradle": "", "build.gradle": build} | java(".", MIXED))
    project.environment["GRADLE_USER_HOME"] = str(tmp_path / "gradle")
    assert project.check("gradle", "--offline", "gate").results.stopped
    assert project.check("gradle", "--offline", "gate", tolerating=True).exit_code == 0
    project.write({"short": ""})
    assert project.check("gradle", "--offline", "gate", tolerating=True).exit_code == 1
    assert project.check("gradle", "--offline", "publish", tolerating=True).results.barred
    assert not (project.root / "published").exists()


@pytest.mark.parametrize(
    ("script", "files", "is_barred"),
    [
        ("python run.py", {}, False),
        ("cd . && rm -f out.xml && A=1 python run.py", {}, False),
        ("true && python run.py out.xml", {}, False),
        ("true && python run.py", {}, True),
        ("python run.py out.xml && cat out.xml", {}, True),
        ("sh all.sh", {"all.sh": "#!/bin/sh\nset -e\n# tests\npython \\\n run.py\n"}, False),
        ("sh all.sh", {"all.sh": "set -e\npython run.py\ntrue\n"}, True),
        ("make all", {"Makefile": "all: test\ntest:\n\t@python run.py\nlint:\n\ttrue\n"}, False),
        ("make all", {"Makefile": "all: test lint\ntest:\n\t@python run.py\nlint:\n\ttrue\n"}, True),
        *(
            pytest.param(
                "npm test",
                {"package.json": json.dumps({"scripts": {"test": "python run.py", hook: "true"}})},
                hook == "posttest",
                marks=pytest.mark.runners,
            )
            for hook in ("pretest", "posttest")
        ),
    ],
)
def test_a_runner_that_we_cannot_reach_bars_the_steps_after_it(project, script, files, is_barred):
    project.write({"report": REPORT, "run.py": "import shutil\nshutil.copy('report', 'out.xml')\nexit(1)"} | files)
    checked = project.check("sh", "-c", script, junit="out.xml", tolerating=True)
    assert (checked.outcomes["Shop.fails"], checked.results.barred) == ("failed", is_barred)
