"""The commands that give a fresh worktree what its checks need. They install from lock files, and write none."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from statemachines.evidence.checks import CheckSettings, plain
from statemachines.workspace.interpreters import NODE_TOOLS, tool_of
from statemachines.workspace.project_files import NODE_LOCKS, read_document, upwards

_FROM_ITS_LOCK = {
    "npm": ("npm", "ci", "--no-audit", "--no-fund"),
    "pnpm": ("pnpm", "install", "--frozen-lockfile"),
    "yarn": ("yarn", "install", "--frozen-lockfile"),
    "bun": ("bun", "install", "--frozen-lockfile"),
}
_BY_TOOL = {
    "poetry": ("poetry.lock", ("poetry", "install", "--no-interaction")),
    "pdm": ("pdm.lock", ("pdm", "sync")),
    "pipenv": ("Pipfile.lock", ("pipenv", "sync", "--dev")),
    "cargo": ("Cargo.lock", ("cargo", "fetch", "--locked")),
    "go": ("go.sum", ("go", "mod", "download")),
}
_NODE_NEEDS = ("dependencies", "devDependencies", "workspaces")


class Step(NamedTuple):
    command: tuple[str, ...]
    folder: Path

    @property
    def needs_its_cache(self) -> bool:
        """Whether the check finds what this installs only in the tool's cache."""
        return self.command[0] == "uv" and not {"--isolated", "--with"}.isdisjoint(self.command)


def evident_steps(checkout: Path, checks: Iterable[CheckSettings]) -> list[Step]:
    """A Python project with no tool of its own needs none, since its checks borrow the main worktree's virtualenv."""
    submodules = Step(("git", "submodule", "update", "--init", "--recursive"), checkout)
    steps = (step for check in checks for step in _steps_for(checkout, check))
    return list(dict.fromkeys([*([submodules] if (checkout / ".gitmodules").is_file() else []), *steps]))


def _steps_for(checkout: Path, check: CheckSettings) -> Iterator[Step]:
    command, folder = check.command or (), checkout / plain(check.cwd or ".")
    tool, around = tool_of(command), upwards(folder, checkout)
    if tool in ("uv", "hatch") and command[0] == tool and "run" in command:
        launcher = command[: command.index("python")] if "python" in command else _up_to_the_program(command)
        yield Step((*launcher, "python", "-c", "pass"), folder)
    elif tool in _BY_TOOL:
        lock, install = _BY_TOOL[tool]
        yield from [Step(install, folder)] * any((each / lock).is_file() for each in around)
    elif tool in NODE_TOOLS:
        locks = ((each, manager) for each in around for lock, manager in NODE_LOCKS.items() if (each / lock).is_file())
        if locked := next(locks, None):
            yield Step(_FROM_ITS_LOCK[locked[1]], locked[0])
        elif any(map(read_document(folder / "package.json").get, _NODE_NEEDS)):
            yield Step(("npm", "install", "--no-package-lock", "--no-audit", "--no-fund"), folder)


def _up_to_the_program(command: tuple[str, ...]) -> tuple[str, ...]:
    """The launcher with its options, as in `uv run --extra test pytest`."""
    start, valued = command.index("run") + 1, ("--extra", "--group", "--with", "--package", "--python")
    pairs = takewhile(lambda pair: pair[1].startswith("-") or pair[0] in valued, pairwise(command[start - 1 :]))
    return (*command[:start], *(word for _, word in pairs))
