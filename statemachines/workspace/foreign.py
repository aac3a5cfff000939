"""Where no variable can aim a check at this checkout's code."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from statemachines.evidence.checks import CheckSettings
from statemachines.workspace import interpreters
from statemachines.workspace.checkouts import Checkouts
from statemachines.workspace.environment import CHECKOUTS, REDIRECT, folder_of
from statemachines.workspace.interpreters import NATIVE_TOOLS, NODE_TOOLS, Environment, tool_of
from statemachines.workspace.paths import real
from statemachines.workspace.project_files import NODE_LOCKS, entries, upwards
from statemachines.workspace.source.listing import names_in

_IGNORES_PYTHONPATH = re.compile(
    r"python[\d.]* (-\w+ )*-[a-zA-Z]*[IE]\b|\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)|\benv -i\b"
)


def foreign_code(checkout: Path, check: CheckSettings, environment: Environment) -> str | None:
    """A sentence that says what the check would test in place of this checkout, and the remedy."""
    checkouts, cwd = Checkouts(checkout), folder_of(checkout, check)
    checkouts.others += map(Path, environment.get(CHECKOUTS, "").split("\n")[1:])
    return next(
        (fault for find in (_named, _python, _node) for fault in find(checkouts, cwd, check, environment)), None
    )


def _named(checkouts: Checkouts, cwd: Path, check: CheckSettings, environment: Environment) -> Iterator[str]:
    """The settings' own words are never rewritten."""
    values = [*(check.command or ()), *(entry for value in check.env.values() for entry in value.split(os.pathsep))]
    for path in (cwd, *(Path(value) for value in values if os.path.isabs(value))):
        installed = "node_modules" in path.parts or any(map(interpreters.is_virtualenv, upwards(path)))
        if checkouts.twin(path) and not installed:
            yield f"the check names {path}, which is in another checkout; give it as a relative path in the settings"


def _python(checkouts: Checkouts, cwd: Path, check: CheckSettings, environment: Environment) -> Iterator[str]:
    if tool_of(check.command) == "uv" and "UV_NO_SYNC" not in environment and "--no-sync" not in (check.command or ()):
        return
    sites = interpreters.site_folders(cwd, check.command, environment)
    remedy = "give this checkout a virtualenv of its own, and install the project there with `pip install -e`"
    for install in interpreters.local_installs(sites):
        if not install.is_pure and checkouts.twin(install.folder):
            yield f"Python would import {install.name} as it was built from {install.folder}; {remedy}"
    redirected = str(REDIRECT) in environment.get("PYTHONPATH", "").split(os.pathsep)
    if not redirected or _IGNORES_PYTHONPATH.search(" ".join(check.command or ())):
        for path in interpreters.editable_paths(sites):
            if checkouts.twin(path) and "site-packages" not in real(path).parts:
                yield f"Python would import {real(path)}, which is in another checkout; {remedy}"


def _node(checkouts: Checkouts, cwd: Path, check: CheckSettings, environment: Environment) -> Iterator[str]:
    tool = tool_of(check.command)
    if tool not in NODE_TOOLS and (
        tool in NATIVE_TOOLS or "pytest" in (check.command or ()) or not (cwd / "package.json").is_file()
    ):
        return
    manifests = (cwd / os.fsdecode(name) for name in names_in(cwd) if name.endswith(b"/package.json"))
    nearer: set[str] = set()
    links = [link for manifest in manifests for link in _packages(manifest.parent).values()]
    for folder in upwards(cwd):
        packages = _packages(folder)
        links += [link for name, link in packages.items() if name not in nearer]
        nearer |= packages.keys()
    targets = {
        link: target for link in links if link.is_symlink() and "node_modules" not in (target := real(link)).parts
    }
    checkouts.notice(targets.values())
    locks = (
        manager
        for folder in upwards(cwd, checkouts.here)
        for lock, manager in NODE_LOCKS.items()
        if (folder / lock).exists()
    )
    for link, target in targets.items():
        if checkouts.twin(target):
            remedy = f"run `{next(locks, 'npm')} install` in {checkouts.here}, into a node_modules of its own"
            yield f"{link} leads to {target}, which is in another checkout; {remedy}"


def _packages(folder: Path) -> dict[str, Path]:
    modules = folder / "node_modules"
    found = (each for entry in entries(modules) for each in (entries(entry) if entry.name[0] == "@" else [entry]))
    return {str(each.relative_to(modules)): each for each in found}
