"""The Python that a command uses and what is installed in it, found without running anything that is installed."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from glob import glob
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from statemachines.evidence.formats import dig, text_of
from statemachines.workspace.project_files import content_of, entries, read_document, read_text, upwards

Environment = Mapping[str, str]

NATIVE_TOOLS = frozenset({"cargo", "go", "gradle", "gradlew", "mvn", "mvnw", "mix", "swift", "dotnet"})
"""They fetch what a manifest asks for at each run."""
NODE_TOOLS = frozenset({"npm", "pnpm", "yarn", "bun", "npx", "node", "jest", "vitest", "mocha"})
PYTHON_TOOLS = re.compile(r"python[\d.]*|pytest|poetry|pdm|pipenv|uv|hatch|tox|nox")

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_SITES = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')"
_DECIDE_SITES = ("HOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH")
_ASK_SECONDS = 30


class LocalInstall(NamedTuple):
    """A distribution that was built from a folder and copied, so that later edits to the folder do not reach it."""

    name: str
    folder: Path
    is_pure: bool


def tool_of(command: Sequence[str] | None) -> str:
    """The name of the program, past `env` and a shell that is given a script."""
    names = (os.path.basename(word) for word in command or () if "=" not in word)
    return next((name for name in names if name not in ("env", "sh", "bash")), "")


def find_program(name: str, cwd: Path, environment: Environment) -> Path | None:
    found = shutil.which(cwd / name if "/" in name else name, path=environment.get("PATH"))
    return Path(found) if found else None


def is_virtualenv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def site_folders(cwd: Path, command: Sequence[str] | None, environment: Environment) -> list[Path]:
    tool = tool_of(command)
    if tool in NATIVE_TOOLS | NODE_TOOLS:
        return []
    if tool == "uv":
        homes = (
            each / environment.get("UV_PROJECT_ENVIRONMENT", ".venv")
            for each in upwards(cwd)
            if os.path.isfile(each / "uv.lock")
        )
        return _sites_of(next(homes, cwd / ".venv"))
    if (python := _interpreter(cwd, command or (), environment)) is None:
        return []
    prefix = python.parent.parent
    if is_virtualenv(prefix):
        return _sites_of(prefix)
    real = os.path.realpath(python)
    if content_of(python, 2) == b"#!" or not _PYTHON.fullmatch(os.path.basename(real)):
        return _ask_for_sites(python, cwd, environment)  # a launcher, which may choose by the folder or any variable
    return list(_sites_of_program(python, real, *map(environment.get, _DECIDE_SITES)))


@cache
def _sites_of_program(python: Path, real: str, *values: str | None) -> list[Path]:
    environment = {name: value for name, value in zip(_DECIDE_SITES, values, strict=True) if value is not None}
    return _ask_for_sites(python, python.parent, environment)


def _ask_for_sites(python: Path, cwd: Path, environment: Environment) -> list[Path]:
    return [Path(line) for line in ask([str(python), "-I", "-S", "-c", _SITES], cwd, environment).splitlines()]


def ask(command: Sequence[str], cwd: Path, environment: Environment) -> str:
    """A tool's answer, or nothing if it has none."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            command, cwd=cwd, env=environment, input=b"", capture_output=True, timeout=_ASK_SECONDS, check=True
        )
        return os.fsdecode(done.stdout).strip()
    return ""


def editable_paths(sites: Sequence[Path]) -> Iterator[Path]:
    """The folders that editable installs have Python import from."""
    for site in sites:
        for file in entries(site, ".pth", ".egg-link"):
            lines = read_text(file).splitlines()
            yield from (
                site / line
                for line in lines
                if line.strip() and not line.startswith(("#", "import")) and "\0" not in line
            )
    yield from (folder for _, folder, editable in _from_folders(sites) if editable)


def local_installs(sites: Sequence[Path]) -> list[LocalInstall]:
    return [
        LocalInstall(record.name.partition("-")[0], folder, "Root-Is-Purelib: true" in read_text(record / "WHEEL"))
        for record, folder, editable in _from_folders(sites)
        if not editable
    ]


def _from_folders(sites: Sequence[Path]) -> Iterator[tuple[Path, Path, bool]]:
    for file in (site / name for site in sites for name in sorted(glob("*.dist-info/direct_url.json", root_dir=site))):
        if "dir_info" in (origin := read_document(file)):
            yield (
                file.parent,
                Path(unquote(urlsplit(str(origin.get("url"))).path)),
                bool(dig(origin, "dir_info", "editable")),
            )


def _sites_of(virtualenv: Path) -> list[Path]:
    return sorted(virtualenv.glob("lib/*/site-packages"))


def _interpreter(cwd: Path, command: Sequence[str], environment: Environment) -> Path | None:
    """The one that the command or its first line names. A launcher or a shell script gets the one on PATH."""
    named = []
    if command and tool_of(command) not in ("poetry", "pdm", "pipenv", "hatch"):
        program = find_program(command[0], cwd, environment)
        start = text_of(content_of(program, 512)) if program else ""
        named = [
            command[0],
            *(re.findall(r"""[^\s'"!]+""", " ".join(start.splitlines()[:2])) if start.startswith("#!") else ()),
        ]
    pythons = [word for word in named if _PYTHON.fullmatch(os.path.basename(word))]
    return next(filter(None, (find_program(name, cwd, environment) for name in (*pythons, "python3"))), None)
