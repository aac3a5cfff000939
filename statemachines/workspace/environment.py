"""The variables that a check starts with: the project's own tools, aimed at this checkout's code."""

import os
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.formats import dig
from statemachines.workspace import interpreters
from statemachines.workspace.checkouts import Checkouts
from statemachines.workspace.inherited import inherited
from statemachines.workspace.interpreters import NODE_TOOLS, is_virtualenv, tool_of
from statemachines.workspace.paths import FOLDER, real
from statemachines.workspace.project_files import read_document, upwards

CHECKOUTS = "STATEMACHINES_CHECKOUTS"
"""This checkout and then the others, one a line, for `redirect/sitecustomize.py`."""
REDIRECT = Path(__file__).with_name("redirect")

_PATH_LISTS = (
    *("PATH", "PYTHONPATH", "NODE_PATH", "CLASSPATH", "PERL5LIB", "RUBYLIB", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("GOWORK", "BUNDLE_GEMFILE", "PIPENV_PIPFILE", "PDM_PROJECT", "HATCH_PROJECT"),
)
_ASK_FOR_VIRTUALENV = {"poetry": ("poetry", "env", "info", "--path"), "pipenv": ("pipenv", "--venv")}
_CARGO_OUTPUT = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}


def check_environment(checkout: Path, check: CheckSettings, original: Path | None = None) -> dict[str, str]:
    """`original` is the checkout that this one was copied from. Nothing on disk is changed."""
    checkouts, environment = Checkouts(checkout, original), inherited()
    cwd = folder_of(checkout, check)
    checkouts.notice(Path(entry) for name in _PATH_LISTS for entry in _split(environment, name) if os.path.isabs(entry))
    if virtualenv := next(_virtualenvs(checkouts, cwd, check, environment), None):
        environment["VIRTUAL_ENV"] = str(virtualenv)
    first = [str(virtualenv / "bin")] if virtualenv and str(virtualenv) != os.environ.get("VIRTUAL_ENV") else []
    environment["PATH"] = os.pathsep.join([*first, *os.get_exec_path()])
    sites = interpreters.site_folders(cwd, check.command, {**_with_our_scripts(environment), **check.env})
    installs = interpreters.local_installs(sites)
    checkouts.notice([*interpreters.editable_paths(sites), *(install.folder for install in installs)])

    for name in environment.keys() & _PATH_LISTS:
        environment[name] = os.pathsep.join(_aimed_here(checkouts, entry) for entry in _split(environment, name))
    environment = _with_our_scripts(environment) | {"PWD": str(cwd)}
    _aim_uv(checkouts, cwd, environment)
    _aim_go(checkouts, cwd, environment)
    _aim_cargo(checkouts, cwd, environment)
    if tool_of(check.command) in NODE_TOOLS:
        # These runners then neither watch nor write snapshots. Elsewhere it mostly makes tests skip themselves.
        environment["CI"] = "true"
    environment |= check.env
    _aim_python(checkouts, installs, environment)
    return environment


def folder_of(checkout: Path, check: CheckSettings) -> Path:
    return Path(os.path.normpath(real(checkout) / (check.cwd or "")))


def _split(environment: dict[str, str], name: str) -> list[str]:
    return environment[name].split(os.pathsep) if environment.get(name) else []


def _with_our_scripts(environment: dict[str, str]) -> dict[str, str]:
    return environment | {"PATH": os.pathsep.join([environment["PATH"], sysconfig.get_path("scripts")])}


def _virtualenvs(checkouts: Checkouts, cwd: Path, check: CheckSettings, environment: dict[str, str]) -> Iterator[Path]:
    """The best first. An active one comes after a subfolder's, and after our own if it is another checkout's."""
    roots = [checkouts.here, *checkouts.lenders]

    def kept_in(folder: Path, roots: list[Path]) -> Iterator[Path]:
        within = folder.relative_to(checkouts.here)
        return filter(is_virtualenv, (root / within / name for root in roots for name in (".venv", "venv")))

    for folder in upwards(cwd, checkouts.here)[:-1]:
        yield from kept_in(folder, roots)
    if active := environment.get("VIRTUAL_ENV"):
        if checkouts.twin(active):
            yield from kept_in(checkouts.here, roots[:1])
        yield Path(active)
    yield from kept_in(checkouts.here, roots)
    if question := _ASK_FOR_VIRTUALENV.get(tool_of(check.command)):  # these keep one for each folder, elsewhere
        answers = (interpreters.ask(question, root / (check.cwd or ""), environment) for root in roots)
        yield from (Path(answer) for answer in answers if answer and is_virtualenv(Path(answer)))


def _aimed_here(checkouts: Checkouts, entry: str) -> str:
    """Installed tools are not the other checkout's code, so they stay in reach unless there are some here."""
    if not os.path.isabs(entry) or (twin := checkouts.twin(entry)) is None:
        return entry
    folders = upwards(Path(entry))
    if any(is_virtualenv(each) or os.path.isdir(each / "conda-meta") for each in folders):
        return entry
    return entry if "node_modules" in twin.parts and not twin.exists() else str(twin)


def _aim_python(checkouts: Checkouts, installs: list[interpreters.LocalInstall], environment: dict[str, str]) -> None:
    path = _split(environment, "PYTHONPATH")
    for install in installs:
        folder = checkouts.twin(install.folder) or install.folder
        if install.is_pure and checkouts.holds(folder):
            path.append(str(folder / "src" if os.path.isdir(folder / "src") else folder))
    if checkouts.others:
        path.insert(0, str(REDIRECT))
        environment[CHECKOUTS] = "\n".join(map(str, [checkouts.here, *checkouts.others]))
    if path:
        environment["PYTHONPATH"] = os.pathsep.join(path)


def _aim_uv(checkouts: Checkouts, cwd: Path, environment: dict[str, str]) -> None:
    """`uv run` installs the project that it runs, which would turn a shared environment away from its owner."""
    shared = environment.get("UV_PROJECT_ENVIRONMENT", "")
    if os.path.isabs(shared) and not checkouts.holds(shared):
        installed = interpreters.editable_paths(interpreters.site_folders(cwd, ["uv"], environment))
        if checkouts.lenders or any(map(checkouts.twin, [Path(shared), *installed])):
            del environment["UV_PROJECT_ENVIRONMENT"]
    name = environment.get("UV_PROJECT_ENVIRONMENT", ".venv")
    if any(checkouts.twin(folder / name) for folder in upwards(cwd, checkouts.here)):
        environment["UV_NO_SYNC"] = "1"


def _aim_go(checkouts: Checkouts, cwd: Path, environment: dict[str, str]) -> None:
    """Go looks upwards for a go.work, which from a nested worktree leads into the main one."""
    named = environment.get("GOWORK", "")
    if os.path.isabs(named) and (not os.path.isfile(named) if checkouts.holds(named) else checkouts.lenders):
        del environment["GOWORK"]
    found = next((each for each in upwards(cwd) if os.path.isfile(each / "go.work")), None)
    if found and checkouts.twin(found):
        environment.setdefault("GOWORK", "off")


def _aim_cargo(checkouts: Checkouts, cwd: Path, environment: dict[str, str]) -> None:
    """Cargo judges by mtime, so in a shared folder it would run what it built from another checkout."""
    homes = [
        *(each / ".cargo" for each in upwards(cwd)),
        Path(environment.get("CARGO_HOME") or os.path.expanduser("~/.cargo")),
    ]
    configs = [(home.parent, read_document(home / name)) for home in homes for name in ("config", "config.toml")]
    for key, variables in _CARGO_OUTPUT.items():
        chosen = [cwd / environment[name] for name in variables if environment.get(name)]
        chosen += [base / value for base, config in configs if isinstance(value := dig(config, "build", key), str)]
        if not checkouts.holds([*chosen, cwd / "target"][0]):
            environment[variables[0]] = str(checkouts.here / FOLDER / "caches" / "cargo")
