import json
from pathlib import Path

import pytest

from statemachines.evidence.results import Case, Outcome, Results

pytestmark = pytest.mark.runners

INSTALLED = Path(__file__).parents[2] / ".ci" / "runners"
MIXED = {
    "broken.test.js": "throw new Error('no')",
    "only.test.js": "test.only('this', () => {}); test('that', () => {})",
    "shop.test.js": """
        describe('shop', () => {
          test('fails', () => { throw new Error('no') })
          test('twin', () => {})
          test('twin', () => {})
          test.skip('later', () => {})
          test.todo('some day')
          test.each(['a', 'b'])('sells %s', () => {})
        })
    """,
}
MIXED_OUTCOMES = {
    "broken.test.js": "unloaded",
    "only.test.js > this": "passed",
    "only.test.js > that": "skipped",
    "shop.test.js > shop > fails": "failed",
    "shop.test.js > shop > twin": "passed",
    "shop.test.js > shop > twin #2": "passed",
    "shop.test.js > shop > later": "skipped",
    "shop.test.js > shop > some day": "skipped",
    "shop.test.js > shop > sells a": "passed",
    "shop.test.js > shop > sells b": "passed",
}
ONE = {"one.test.js": "test('one', () => {})"}
NODE_ONE = {"one.test.js": "require('node:test')('one', () => {})"}
ONE_PASSED = {"one.test.js > one": "passed"}
VITEST = "vitest --globals --allowOnly"


def install(project, script, version="current", **manifest):
    project.write({"package.json": json.dumps({"name": "shop", "scripts": {"test": script}, **manifest})})
    (project.root / "node_modules").symlink_to(INSTALLED / version / "node_modules")


@pytest.mark.parametrize("version", ["current", "old"])
@pytest.mark.parametrize("script", ["jest --bail --watchAll", f"{VITEST} --bail=1 --watch"])
def test_each_case_counts_once_and_no_failure_hides_another(project, script, version):
    install(project, script, version)
    project.write(MIXED)
    checked = project.check("npm", "test")
    assert (checked.outcomes, checked.results.fault, checked.exit_code) == (MIXED_OUTCOMES, "", 1)
    assert checked.case("shop.test.js > shop > sells a")[2:] == ("shop.test.js > shop > *", *["shop.test.js"] * 2)


@pytest.mark.parametrize("version", ["current", "old"])
@pytest.mark.parametrize("script", ["jest", VITEST])
def test_no_tests_is_told_from_settings_that_do_not_load(project, script, version):
    install(project, script, version)
    assert project.check("npm", "test").results == Results(found_none=True)
    project.write({**ONE, "jest.config.js": "throw 1", "vitest.config.mjs": "throw new Error()"})
    assert project.check("npm", "test").results == Results((Case(".", Outcome.UNLOADED, ".", "."),), stopped=True)


@pytest.mark.parametrize("script", ["jest -i", VITEST, "node --test"])
def test_an_exit_in_a_test_is_a_failure(project, script):
    install(project, script)
    header = "const test = require('node:test');" if script == "node --test" else ""
    project.write({"one.test.js": header + "test('one', () => process.exit(0)); test('two', () => {})"})
    assert {"failed", "unloaded"} & set(project.check("npm", "test").outcomes.values())


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("npx jest", "false"),
        ("pnpm test", "jest --coverage"),
        ("yarn test", "NODE_OPTIONS=--no-warnings jest"),
        ("npm test", "cross-env NODE_OPTIONS=--no-warnings jest && jest -t other"),
        ("pnpm test", f"node -e 0 && {VITEST}"),
    ],
)
def test_it_reports_through_a_launcher(project, command, script):
    install(project, script)
    project.write(ONE)
    checked = project.check(*command.split())
    assert (checked.outcomes, checked.exit_code) == (ONE_PASSED, 0)


@pytest.mark.parametrize("command", ["npm test --workspaces", "pnpm -r test"])
def test_every_member_of_a_workspace_reports_though_the_first_fails(project, command):
    install(project, "false", workspaces=["a", "b"])
    project.write({"pnpm-workspace.yaml": "packages: [a, b]\nworkspaceConcurrency: 1"})
    for name, body in {"a": "throw 1", "b": ""}.items():
        manifest = json.dumps({"name": name, "scripts": {"test": "node --test"}})
        test = f"require('node:test')('one', () => {{ {body} }})"
        project.write({f"{name}/package.json": manifest, f"{name}/one.test.js": test})
    checked = project.check(*command.split())
    assert checked.outcomes == {"a/one.test.js > one": "failed", "b/one.test.js > one": "passed"}
    assert checked.exit_code


@pytest.mark.parametrize(
    ("script", "settings"),
    [
        ("jest", {"jest.config.js": "module.exports = {reporters: ['jest-junit']}"}),
        (VITEST, {"vitest.config.mjs": "export default {test: {reporters: ['junit'], outputFile: 'junit.xml'}}"}),
    ],
)
def test_a_configured_reporter_still_writes_and_names_what_did_not_load(project, script, settings):
    install(project, script)
    project.write({**ONE, **settings, "broken.test.js": "throw new Error('no')"})
    assert sorted(project.check("npm", "test", junit="junit.xml").outcomes.values()) == ["passed", "unloaded"]


def test_node_counts_each_case_once(project):
    header = "const { describe, test } = require('node:test');"
    shop = """
        describe('shop', () => {
          test('fails', () => { throw new Error('no') })
          test('twin', () => {})
          test('twin', () => {})
          test.todo('some day')
          test('whole', async (t) => { await t.test('part', { skip: true }) })
        })
    """
    project.write({"shop.test.js": header + shop, "broken.test.js": "require('./missing')", "plain.test.js": ""})
    assert project.check("node", "--test").outcomes == {
        "broken.test.js": "unloaded",
        "plain.test.js": "passed",
        "shop.test.js > shop > fails": "failed",
        "shop.test.js > shop > twin": "passed",
        "shop.test.js > shop > twin #2": "passed",
        "shop.test.js > shop > some day": "skipped",
        "shop.test.js > shop > whole": "passed",
        "shop.test.js > shop > whole > part": "skipped",
    }


@pytest.mark.parametrize(
    "script", ["c8 --100 node --test", "node --test --test-reporter dot", "node --test --test-force-exit one.test.js"]
)
def test_node_keeps_its_own_options(project, script):
    install(project, script)
    project.write(NODE_ONE)
    checked = project.check("npm", "test")
    assert (checked.outcomes, checked.exit_code) == (ONE_PASSED, 0)


@pytest.mark.parametrize(("script", "expected"), [("node --test one.test.js", 1), ("mocha -u tdd one.test.js", None)])
def test_runs_that_the_tests_make_are_not_counted(project, script, expected):
    install(project, script)
    test = """
        (globalThis.test ?? require('node:test'))('one', () => {
          const env = { ...process.env, NODE_TEST_CONTEXT: undefined }
          require('child_process').execSync('node --test inner.js', { env })
        })
    """
    project.write({"one.test.js": test, "inner.js": NODE_ONE["one.test.js"]})
    checked = project.check("npm", "test")
    assert (checked.results and len(checked.results.cases), checked.exit_code) == (expected, 0)
