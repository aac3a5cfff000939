"""The command that evidently runs a project's tests. It goes into a tracked file, so it holds no path of this host."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

from statemachines.workspace import evidence
from statemachines.workspace.environment import check_environment

Command = tuple[str, ...]

_PYTEST_CONFIGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
_PYTHON_TESTS = (
    "test_*.py",
    "*_test.py",
    "conftest.py",
    "test*/**/test_*.py",
    "test*/**/*_test.py",
    "*/tests/test_*.py",
)
_NODE_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_BY_FILE: dict[str, Command] = {
    "Cargo.toml": ("cargo", "test"),
    "go.mod": ("go", "test", "./..."),
    "gradlew": ("./gradlew", "test"),
    "mvnw": ("./mvnw", "test"),
    "pom.xml": ("mvn", "test"),
    "mix.exs": ("mix", "test"),
    "Package.swift": ("swift", "test"),
    ".rspec": ("bundle", "exec", "rspec"),
    "*.sln": ("dotnet", "test"),
}


def evident_test_command(root: Path) -> Command | None:
    """What the project configures comes before what its files only suggest."""
    config = b"\n".join(_content(root, name) for name in _PYTEST_CONFIGS)
    if b"pytest" in config or (root / "pytest.ini").is_file():
        return _pytest(root, config)
    if _has_test_script(root):
        runner = next((runner for lock, runner in _NODE_RUNNERS.items() if (root / lock).is_file()), "npm")
        return ("bun", "run", "test") if runner == "bun" else (runner, "test")
    if command := next((command for pattern, command in _BY_FILE.items() if any(root.glob(pattern))), None):
        return command
    if re.search(rb"^test\s*:(?!=)", _content(root, "Makefile"), re.MULTILINE):
        return ("make", "test")
    if test := next((path for pattern in _PYTHON_TESTS for path in root.glob(pattern)), None):
        return _unittest(root, test) or _pytest(root, config)
    return None


def _has_test_script(root: Path) -> bool:
    with suppress(ValueError, LookupError, TypeError):
        return "no test specified" not in json.loads(_content(root, "package.json"))["scripts"]["test"]
    return False


def _unittest(root: Path, test: Path) -> Command | None:
    """Only where pytest, which runs these tests too, is not installed."""
    if b"TestCase" not in _content(root, test) or shutil.which("pytest", path=check_environment(root)["PATH"]):
        return None
    return ("python3", "-m", "unittest", "discover", "-s", test.parent.relative_to(root).as_posix())


def _pytest(root: Path, config: bytes) -> Command:
    # Not `python -m pytest`: outside an activated environment, that is a Python without pytest, or none at all.
    runner = ("poetry", "run") if (root / "poetry.lock").is_file() else ()
    flat_layout = () if b"pythonpath" in config else ("-o", "pythonpath=.")
    return (*runner, "pytest", *flat_layout)


def _content(root: Path, name: str | Path) -> bytes:
    return evidence.read(root, name) or b""
