"""A check tests this checkout's code, with the project's own tools."""

import shutil
import subprocess
import venv

import pytest

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.results import Edit
from statemachines.workspace.environment import check_environment
from statemachines.workspace.foreign import foreign_code
from statemachines.workspace.installed import lacking
from statemachines.workspace.programs import runner_programs
from tests.workspace.helpers import commit, git, put

PROBE = "import importlib.util as u, shop; print(shop.WHERE, bool(u.find_spec('gone')))"
PYTHON = CheckSettings(("python", "-c", PROBE))


@pytest.fixture
def main(tmp_path, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    files = {"pyproject.toml": "[project]\nname = 'shop'", "src/shop.py": "WHERE = 'main'", "src/gone.py": ""}
    root = commit(tmp_path / "main", {**files, "package.json": "{}", ".gitignore": ".venv\nnode_modules\nnested\n"})
    venv.create(root / ".venv", symlinks=True)
    put(site(root), {"shop.pth": str(root / "src")})
    return root


def site(root):
    return next(root.glob(".venv/lib/*/site-packages"))


def worktree(main, path="../linked"):
    git(main, "worktree", "add", "-q", path)
    return (main / path).resolve()


def output(root, check, original=None):
    environment = check_environment(root, check, original)
    assert foreign_code(root, check, environment) is None
    return subprocess.check_output(check.command, cwd=root, env=environment, text=True).strip()


@pytest.mark.parametrize("kind", ["linked", "nested", "copied", "scratch"])
def test_an_editable_install_gives_this_checkouts_code_and_not_what_was_deleted(main, kind):
    if kind in ("linked", "nested"):
        here = worktree(main, "nested" if kind == "nested" else "../linked")
    else:
        left_out = shutil.ignore_patterns(*[".venv", ".git"] * (kind == "scratch"))
        here = shutil.copytree(main, main.parent / kind, symlinks=True, ignore=left_out)
    put(here, {"src/shop.py": "WHERE = 'here'"}).joinpath("src/gone.py").unlink()
    assert output(here, PYTHON, main if kind == "scratch" else None) == "here False"
    assert output(main, PYTHON) == "main True"


@pytest.mark.runners
@pytest.mark.parametrize("backend", ["setuptools.build_meta", "hatchling.build"])
def test_the_import_hook_of_a_real_editable_install_is_aimed_here(main, backend):
    project = f"[project]\nname = 'flat'\nversion = '1'\n[build-system]\nrequires = ['{backend.split('.')[0]}']\n"
    project += f"build-backend = '{backend}'\n[tool.setuptools]\npackages = ['flat']\n"
    project += "[tool.hatch.build]\ndev-mode-exact = true\n"
    commit(main, {"pyproject.toml": project, "flat/__init__.py": ""})
    subprocess.run(["uv", "pip", "install", "-q", "editables", "-e", "."], cwd=main, check=True)
    here = worktree(main)
    check = CheckSettings(("python", "-P", "-c", "import flat; print(flat.__file__)"))
    assert output(here, check) == str(here / "flat/__init__.py")


def test_another_project_that_is_installed_stays_where_it_is(main):
    other = commit(main.parent / "other", {"pyproject.toml": "[project]\nname = 'other'", "src/library.py": "V = 1"})
    put(site(main), {"other.pth": str(other / "src"), "sitecustomize.py": "print('own')"})
    assert output(worktree(main), CheckSettings(("python", "-c", "import library; print(library.V)"))) == "own\n1"


def test_a_python_that_ignores_variables_is_foreign_only_in_another_checkout(main):
    check, here = CheckSettings(("python", "-I", "-c", PROBE)), worktree(main)
    assert str(main / "src") in foreign_code(here, check, check_environment(here, check))
    assert output(main, check) == "main True"


def test_a_workspace_link_into_another_checkout_is_foreign_until_this_one_has_its_own(main):
    check, here = CheckSettings(("npm", "test")), worktree(main, "nested")
    faults = []
    for root in (main, here):
        (root / "node_modules").mkdir()
        (root / "node_modules/shop").symlink_to("../src")
        faults.append(foreign_code(here, check, check_environment(here, check)))
    assert "npm install" in faults[0]
    assert faults[1] is None


def test_an_active_virtualenv_comes_after_a_subfolders_and_before_the_roots(main, monkeypatch):
    put(main, {"api/.venv/pyvenv.cfg": ""})
    monkeypatch.setenv("VIRTUAL_ENV", "elsewhere")
    assert check_environment(main, CheckSettings())["VIRTUAL_ENV"] == "elsewhere"
    assert check_environment(main, CheckSettings(cwd="api"))["PATH"].startswith(f"{main}/api/.venv/bin:")


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("GIT_INDEX_FILE", "{main}/.git/index", None),
        ("GIT_AUTHOR_NAME", "me", "me"),
        ("PYTEST_ADDOPTS", "--collect-only", None),
        ("npm_config_ignore_scripts", "true", None),
        ("GOFLAGS", "-run=None -mod=mod", "-mod=mod"),
        ("NODE_OPTIONS", "--max-old-space-size=99 --test-name-pattern 'a b'", "--max-old-space-size=99"),
        ("MAVEN_ARGS", "-DskipTests -o", "-o"),
        ("NODE_PATH", "{main}/src:/opt/lib", "{here}/src:/opt/lib"),
        ("GOWORK", "{main}/go.work", None),
        ("UV_PROJECT_ENVIRONMENT", "{main}/.venv", None),
        ("CARGO_TARGET_DIR", "{main}/../shared", "{here}/.statemachines/caches/cargo"),
    ],
)
def test_what_is_inherited_unless_the_check_sets_it(main, monkeypatch, name, value, expected):
    here = worktree(main)
    monkeypatch.setenv(name, value.format(main=main))
    assert check_environment(here, CheckSettings()).get(name) == (expected and expected.format(here=here))
    assert check_environment(here, CheckSettings(env={name: "set"}))[name] == "set"


@pytest.mark.parametrize("file", ["_pytest/main.py", "sitecustomize.py", "hook.pth", "library/__init__.py"])
def test_only_an_edit_to_the_runner_changes_its_fingerprint(main, file):
    put(site(main), {"_pytest/main.py": ""})
    before = runner_programs(here := worktree(main), PYTHON, check_environment(here, PYTHON))
    put(site(main), {file: "import os"})
    assert (runner_programs(main, PYTHON, check_environment(main, PYTHON)) == before) == file.startswith("library")


@pytest.mark.parametrize(
    ("command", "path", "text", "expected"),
    [
        ("python", "requirements.txt", "six>=1.10\nSix>=2\nrich", ("Six>=2", "rich")),
        ("python", "pyproject.toml", "[tool.poetry.dependencies]\nsix = '^1.2'", ()),
        ("uv run pytest", "requirements.txt", "rich", ()),
        ("uv run --frozen pytest", "requirements.txt", "rich", ("rich",)),
        ("npm test", "package.json", '{"dependencies": {"@a/b": "^1.2.0"}}', ()),
        ("npm test", "package.json", '{"dependencies": {"@a/b": "~1.2.0", "c": "*"}}', ("@a/b@~1.2.0", "c@*")),
        ("npm test", "package.json", "{", ("package.json",)),
        ("cargo test", "Cargo.toml", "[dependencies]\nserde = '1'", ()),
    ],
)
def test_a_dependency_is_lacking_unless_what_is_installed_satisfies_it(main, command, path, text, expected):
    put(site(main), {"six-1.16.0.dist-info/METADATA": ""})
    put(main, {"node_modules/@a/b/package.json": '{"version": "1.3.0"}'})
    check = CheckSettings(tuple(command.split()))
    assert lacking(main, check, check_environment(main, check), Edit(path, None, text.encode())) == expected


LOCKS = {
    "package-lock.json": '{"packages": {"": {"version": "V"}, "node_modules/c/node_modules/@a/b": {"version": "V"}}}',
    "npm-shrinkwrap.json": '{"dependencies": {"c": {"version": "1", "dependencies": {"@a/b": {"version": "V"}}}}}',
    "yarn.lock": '"@a/b@^1.0.0", "@a/b@^1.1.0":\n  version "V"\n',
    "pnpm-lock.yaml": "packages:\n\n  '@a/b@V':\n    resolution: {}\nsnapshots:\n  '@a/b@V(c@1)': {}\n",
    "bun.lock": '{"packages": {\n  "@a/b": ["@a/b@V", "", {}, "sha512-"],\n}}',
    "uv.lock": 'name = "six"\nversion = "V"\n\nname = "shop"\nversion = "V"\nsource = { editable = "." }\n',
    "poetry.lock": '[[package]]\nname = "Six"\nversion = "V"\n',
    "Pipfile.lock": '{"_meta": {"hash": {}}, "default": {"six": {"version": "==V"}}}',
}


def bumped(main, command, path, old, new, text=None):
    check, (before, after) = (
        CheckSettings((*command.split(),)),
        ((text or LOCKS[path]).replace("V", v) for v in (old, new)),
    )
    return lacking(main, check, check_environment(main, check), Edit(path, before.encode(), after.encode()))


@pytest.mark.parametrize("path", LOCKS)
def test_a_version_that_only_a_lock_file_changes_is_lacking_until_it_is_installed(main, path):
    put(site(main), {"six-1.3.0.dist-info/METADATA": "", "shop-0.dist-info/METADATA": ""})
    put(main, {"node_modules/c/node_modules/@a/b/package.json": '{"version": "1.3.0"}'})
    own, other, pin = ("npm test", "python", "@a/b@") if "@a/b" in LOCKS[path] else ("python", "npm test", "six==")
    assert bumped(main, own, path, "1.3.0", "1.4.0") == (f"{pin}1.4.0",)
    assert bumped(main, own, path, "1.2.0", "1.3.0") == bumped(main, other, path, "1.3.0", "1.4.0") == ()


def test_a_lock_file_is_doubted_where_the_checks_environment_cannot_be_seen_to_follow_it(main):
    with_another = 'name = "six"\nversion = "1"\n\nname = "colorama"\nversion = "V"\n'
    assert bumped(main, "python", "uv.lock", "1", "2", with_another) == ("colorama==2",)
    put(site(main), {"six-1.dist-info/METADATA": ""})
    assert bumped(main, "python", "uv.lock", "1", "2", with_another) == ()  # it is for another platform
    commands = "uv run --frozen pytest", "uv run --no-sync pytest", "tox"
    assert [bumped(main, command, "uv.lock", "1", "2") for command in commands] == [(), ("six==2",), ("six==2",)]
    for path, text in ("bun.lockb", "\0V"), ("package-lock.json", "{V"):
        assert bumped(main, "npm test", path, "1", "2", text) == (path,)


@pytest.mark.runners
def test_cargo_does_not_run_what_it_built_from_another_checkout(main, monkeypatch):
    commit(
        main, {"Cargo.toml": "[package]\nname = 'shop'\nedition = '2021'", "src/main.rs": 'fn main() { print!("a") }'}
    )
    here = put(worktree(main), {"src/main.rs": 'fn main() { print!("b") }'})
    monkeypatch.setenv("CARGO_TARGET_DIR", str(main.parent / "shared"))
    check = CheckSettings(("cargo", "run", "-q"))
    assert [output(root, check) for root in (main, here)] == ["a", "b"]


@pytest.mark.runners
def test_a_worktree_gets_the_virtualenv_that_poetry_keeps_for_the_main_one(main, monkeypatch):
    shutil.rmtree(main / ".venv")
    monkeypatch.setenv("POETRY_VIRTUALENVS_PATH", str(main.parent / "virtualenvs"))
    project = "[project]\nname = 'shop'\nversion = '1'\n[tool.poetry]\npackages = [{include = '*.py', from = 'src'}]"
    subprocess.run(["poetry", "install", "-q"], cwd=commit(main, {"pyproject.toml": project}), check=True)
    here = put(worktree(main), {"src/shop.py": "WHERE = 'here'"})
    assert output(here, CheckSettings(("poetry", "run", *PYTHON.command))) == "here True"
