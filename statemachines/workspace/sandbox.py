"""Running a check with no more rights than the worker whose code it runs. The sandbox itself is the client's."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from statemachines.workspace import evidence
from statemachines.workspace.paths import FOLDER

_CACHES = f"{FOLDER}/caches"
_CACHE_OF = {"GOCACHE": "go", "UV_CACHE_DIR": "uv", "npm_config_cache": "npm"}


class Rights(NamedTuple):
    """What commands may do besides reading."""

    writable: tuple[Path, ...] = ()
    network: bool = False
    protected: tuple[Path, ...] = ()
    """These stay read-only within a writable folder, but for a writable one that lies deeper still."""

    def at_work_in(self, checkout: Path, *others: Path) -> "Rights":
        """Neither the history nor our own files can be changed, other than the caches among them."""
        writable = (checkout, checkout / _CACHES, *others, *self.writable)
        return Rights(writable, self.network, (checkout / ".git", checkout / FOLDER, *self.protected))


Enter: TypeAlias = Callable[[Rights], Sequence[str]]
"""Gives the words that run whatever command follows them with those rights alone."""


class Sandbox(NamedTuple):
    enter: Enter
    granted: Rights = Rights()
    """What the user allows beyond the checkout and a temporary folder."""

    def around(
        self, command: Sequence[str], inside: Mapping[str, str], outside: Mapping[str, str], rights: Rights
    ) -> list[str]:
        """The command to start with the variables `outside`. Those `inside` lead to code that a worker wrote."""
        unset = (word for name in outside if name not in inside for word in ("-u", name))
        changed = (f"{name}={value}" for name, value in inside.items() if outside.get(name) != value)
        return [*self.enter(rights), "/usr/bin/env", *unset, *changed, *command]


def caches_within(checkout: Path) -> dict[str, str]:
    """Tools that cannot run without writing a cache get one that the sandbox lets them write."""
    caches = checkout / _CACHES
    if not os.path.lexists(caches):
        evidence.write(caches / ".gitignore", "*\n", durable=False)
    return {name: str(caches / tool) for name, tool in _CACHE_OF.items()}


def variables_within(checkout: Path, temporary: Path, rights: Rights) -> dict[str, str]:
    variables = {"TMPDIR": str(temporary), **caches_within(checkout)}
    if not rights.network:
        variables |= {"UV_OFFLINE": "1", **({"UV_NO_SYNC": "1"} if os.path.isdir(checkout / ".venv") else {})}
    return variables
