"""The suites that set-up pins."""

import json
import os
import shutil
import subprocess

import pytest

from statemachines import Project
from statemachines.workspace.detection import evident_suites
from statemachines.workspace.environment import check_environment
from tests.workspace.helpers import commit, git, put

PYTEST = "pytest -o pythonpath=."
UNITTEST = "import unittest, app\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
PROJECT = "[project]\nname = 'app'\nversion = '1'\n"
RUST = "#[test]\nfn works() {}\n"


def package(test, **more):
    return json.dumps({"scripts": {"test": test}, **more})


def run(root, check):
    options = {"cwd": root / (check.cwd or ""), "env": check_environment(root, check)}
    return subprocess.run(check.command, **options, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


MEMBER = {"packages/a/package.json": package("jest"), "packages/a/a.test.js": ""}
LAYOUTS = [
    ({"tests/unit/test_a.py": ""}, [PYTEST]),
    ({"pyproject.toml": "[tool.pytest.ini_options]\npythonpath = ['src']"}, ["pytest"]),
    ({"test_a.py": "", "poetry.lock": ""}, ["poetry run python -m pytest"]),
    (
        {"test_a.py": "", "uv.lock": "", "pyproject.toml": "[project.optional-dependencies]\ntest = ['pytest']"},
        ["uv run --frozen --extra test python -m pytest"],
    ),
    ({"test_a.py": "", "uv.lock": "", "pyproject.toml": PROJECT}, ["uv run --frozen --with pytest python -m pytest"]),
    ({"manage.py": "import django", "shop/tests.py": UNITTEST}, ["python3 manage.py test --noinput"]),
    (
        {"setup.py": "", "test_a.py": "", "api/setup.py": "", "api/test_a.py": ""},
        [f"{PYTEST} --ignore=api", f"api: {PYTEST}"],
    ),
    ({"package.json": package("jest --watchAll")}, ["npm test -- --watchAll=false"]),
    ({"package.json": package("vitest"), "pnpm-lock.yaml": ""}, ["pnpm test --run"]),
    ({"package.json": package("vitest run").encode("utf-16"), "bun.lock": ""}, ["bun run test"]),
    ({"package.json": package('echo "Error: no test specified" && exit 1')}, []),
    ({"package.json": "{", "pyproject.toml": b"\xff[", "setup.cfg": " x"}, []),
    ({"package.json": package("npm test --workspaces", workspaces=["packages/*"]), **MEMBER}, ["npm test"]),
    ({"package.json": package("jest", workspaces=["packages/*"]), **MEMBER}, ["npm test"]),
    (
        {"package.json": package("jest test", workspaces=["packages/*"]), "test/a.js": "", **MEMBER},
        ["npm test", "packages/a: npm test"],
    ),
    ({"package.json": "{}", "yarn.lock": "", **MEMBER}, ["packages/a: yarn test"]),
    (
        {"Cargo.toml": "[workspace]\nexclude = ['b']", "a/Cargo.toml": "", "b/Cargo.toml": ""}
        | {"a/src/lib.rs": RUST, "b/src/lib.rs": RUST},
        ["cargo test --workspace", "b: cargo test"],
    ),
    (
        {"go.work": "use (\n./a\n./b\n)"} | {f"{m}/{file}": "" for m in "abc" for file in ("go.mod", "x_test.go")},
        ["go test ./a/... ./b/...", "c: go test ./..."],
    ),
    ({"go.mod": "", "a_test.go": "", "package.json": package("jest"), "a.test.js": ""}, ["go test ./...", "npm test"]),
    ({"go.mod": "", "a_test.go": "", "package.json": package("jest")}, ["go test ./..."]),
    ({"build.gradle": ""}, ["gradle test --no-daemon"]),
    ({"build.gradle": "", "gradlew": ""}, ["sh ./gradlew test --no-daemon"]),
    ({"pom.xml": "<module>a</module>", "a/pom.xml": "", "a/src/test/java/A.java": ""}, ["mvn test"]),
    ({"Makefile": "all:\r\ntest: all\r\n"}, ["make test"]),
    ({"Makefile": "test := 1\n", "pyproject.toml": "[project]"}, []),
]


@pytest.mark.parametrize(("files", "commands"), LAYOUTS)
def test_each_suite_is_found_once(tmp_path, files, commands):
    found = evident_suites(put(tmp_path, files)).values()
    assert [f"{check.cwd}: " * bool(check.cwd) + " ".join(check.command) for check in found] == commands


@pytest.mark.parametrize("folder", ["examples/a", "tests/cases/a", "vendor/a", "docs", "ignored", "tools/a"])
def test_only_the_projects_own_work_is_a_suite(tmp_path, folder):
    files = {f"{each}/{file}": "" for each in (".", folder) for file in ("go.mod", "a_test.go")}
    names = list(evident_suites(commit(tmp_path, {**files, ".gitignore": "ignored"})))
    assert names == (["tests", "tests.a"] if folder == "tools/a" else ["tests"])


def test_what_init_pins_runs_with_no_environment_active(repo, cli, monkeypatch):
    put(repo, {"api/setup.py": "", "api/app.py": "", "api/tests/test_app.py": "import app\ndef test_it(): assert app"})
    assert "tests runs: pytest" in cli("init").out
    monkeypatch.setenv("PATH", os.path.dirname(shutil.which("git")))
    assert "1 passed" in run(repo, Project.open(repo).workspace.settings().checks["tests"])


def test_unittest_runs_every_test_once_where_the_projects_virtualenv_lacks_pytest(repo, monkeypatch):
    tests = ["test_a.py", "unit/test_b.py", "unit/c_test.py", "pkg/test_d.py"]
    put(repo, {"app.py": "", "pkg/__init__.py": "", **dict.fromkeys(tests, UNITTEST)})
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    assert evident_suites(repo)["tests"].command[0] == "pytest"
    outputs = [run(repo, check) for check in evident_suites(put(repo, {".venv/pyvenv.cfg": ""})).values()]
    assert sum(int(output.split("Ran ")[1].split()[0]) for output in outputs) == len(tests)


@pytest.mark.runners
@pytest.mark.parametrize("locked", [True, False])
def test_uv_runs_a_workspace_member_and_leaves_the_source_alone(repo, locked):
    root = PROJECT + "[dependency-groups]\ntest = ['pytest']\n[tool.uv.workspace]\nmembers = ['lib']\n"
    member = {"lib/pyproject.toml": PROJECT.replace("app", "lib"), "lib/test_a.py": "def test_it(): pass"}
    put(repo, {"pyproject.toml": root, **member})
    if locked:
        subprocess.run(["uv", "lock", "-q"], cwd=repo, check=True)
    (check,) = evident_suites(commit(repo, {".gitignore": "__pycache__"})).values()
    assert "1 passed" in run(repo, check)
    assert git(repo, "status", "--porcelain") == ""


def test_init_says_when_the_program_of_a_check_is_missing(repo, cli):
    cli("init")
    assert cli("checks", "add", "tests", "--", "git", "status").exit_code == 0
    assert "not found" not in cli("init").out
    cli("checks", "add", "tests", "--", "no-such-runner")
    ran = cli("init")
    assert (ran.exit_code, "no-such-runner was not found, so this check cannot start" in ran.out) == (0, True)
