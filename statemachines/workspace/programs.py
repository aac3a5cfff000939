"""Fingerprints of a test runner's own program, which lies outside the source where no snapshot sees an edit."""

import hashlib
import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator
from pathlib import Path

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.scripts import NODE_MANAGERS, scripts_run, words
from statemachines.workspace import interpreters
from statemachines.workspace.environment import check_environment, folder_of
from statemachines.workspace.interpreters import NODE_TOOLS, Environment, find_program, tool_of
from statemachines.workspace.paths import real
from statemachines.workspace.project_files import content_of, entries, read_document, upwards

_PYTEST = ("pytest", "_pytest", "pluggy")
_LOADED_FIRST = {
    "jest": ("jest", "jest-cli", "@jest/core", "jest-circus", "expect"),
    "vitest": ("vitest", "@vitest/runner", "@vitest/expect"),
    "mocha": ("mocha",),
}
_HASHED_BYTES = 2**20  # of each file, along with its size: a compiler is too large to read at every run


def missing_program(checkout: Path, check: CheckSettings) -> str | None:
    """The program that the check runs, if it is not to be found."""
    if not check.command:
        return None
    name = check.command[0]
    return None if find_program(name, folder_of(checkout, check), check_environment(checkout, check)) else name


def runner_programs(checkout: Path, check: CheckSettings, environment: Environment) -> dict[str, str]:
    """By names that are the same in any checkout. A name is missing where there is no such program yet."""
    cwd, command = folder_of(checkout, check), check.command or ()
    found = {}
    for name in command[:1]:
        if (program := find_program(name, cwd, environment)) and not _is_source(real(checkout), program):
            found[program.name] = _launcher(program)
    if sites := [site for site in interpreters.site_folders(cwd, command, environment) if site.is_dir()]:
        found |= _python(sites)
    if tool_of(command) in NODE_TOOLS:
        found |= _node(cwd, command)
    return found


def _is_source(checkout: Path, program: Path) -> bool:
    installed = "node_modules" in program.parts or interpreters.is_virtualenv(program.parent.parent)
    return program.is_relative_to(checkout) and not installed


def _launcher(program: Path) -> str:
    """Without the folders that an installer writes into it, which differ between checkouts."""
    content = content_of(program, _HASHED_BYTES) or b""
    if content.startswith(b"#!"):
        return hashlib.sha256(content.replace(os.fsencode(program.parent.parent), b"")).hexdigest()
    return _digest([program])


def _python(sites: list[Path]) -> Iterator[tuple[str, str]]:
    for name in _PYTEST:
        if package := next((site / name for site in sites if (site / name).is_dir()), None):
            yield f"the Python package {name}", _digest(_files(package, ".py"))
    # Always there, so that a first such file changes it. What an installer vouches for is a dependency like any other.
    hooks = [
        file
        for site in sites
        for file in entries(site, ".pth")
        if file.name not in ("easy-install.pth", "_virtualenv.pth")
    ]
    hooks += [
        file
        for site in sites
        for name in ("sitecustomize", "usercustomize")
        for file in (site / f"{name}.py", *_files(site / name, ".py"))
    ]
    yield "sitecustomize and .pth files", _digest(_unrecorded([file for file in hooks if file.is_file()], sites))


def _unrecorded(files: list[Path], sites: list[Path]) -> list[Path]:
    hashes = {file: urlsafe_b64encode(hashlib.sha256(content_of(file) or b"").digest()).rstrip(b"=") for file in files}
    for record in (each / "RECORD" for site in sites for each in entries(site, ".dist-info")):
        if hashes:
            listed = content_of(record) or b""
            hashes = {file: digest for file, digest in hashes.items() if digest not in listed}
    return list(hashes)


def _node(cwd: Path, command: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    scripts = scripts_run(read_document(cwd / "package.json"), command[1:]) if tool_of(command) in NODE_MANAGERS else {}
    # A script that hands over to a workspace's packages does not name their runner.
    for name in dict.fromkeys([*_LOADED_FIRST, *words(" ".join([*command, *scripts.values()]))]):
        if re.fullmatch(r"\w[\w.-]*", name) and (program := _installed(cwd, f".bin/{name}")):
            yield f"node_modules/.bin/{name}", _launcher(program)
            around = cwd
            for package in _LOADED_FIRST.get(name, ()):
                if folder := _installed(around, package):
                    around = real(folder)  # pnpm keeps a package's dependencies beside its real folder
                    yield f"node_modules/{package}", _digest(_files(around, ".js", ".mjs", ".cjs"))


def _installed(start: Path, name: str) -> Path | None:
    return next((path for folder in upwards(start) if os.path.exists(path := folder / "node_modules" / name)), None)


def _files(folder: Path, *suffixes: str) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in ("node_modules", "__pycache__")]
        found += [Path(parent, name) for name in names if name.endswith(suffixes)]
    return sorted(found)


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in filter(os.path.isfile, files):
        digest.update(os.fsencode(f"{file.name} {file.stat().st_size}\n") + (content_of(file, _HASHED_BYTES) or b""))
    return digest.hexdigest()
