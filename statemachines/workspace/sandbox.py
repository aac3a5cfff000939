"""Running a check with no more rights than the worker whose code it runs. The sandbox itself is the client's."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from statemachines.workspace import evidence
from statemachines.workspace.paths import FOLDER

_CACHES = {"GOCACHE": "go", "UV_CACHE_DIR": "uv", "npm_config_cache": "npm"}


class Rights(NamedTuple):
    """What commands may do besides reading."""

    writable: tuple[Path, ...] = ()
    network: bool = False

    def and_write(self, *folders: Path) -> "Rights":
        return self._replace(writable=(*folders, *self.writable))


Enter: TypeAlias = Callable[[Rights], Sequence[str]]
"""Gives the words that run whatever command follows them with those rights alone."""


class Sandbox(NamedTuple):
    enter: Enter
    granted: Rights = Rights()
    """What the user allows beyond the checkout and a temporary folder."""

    def around(
        self, command: Sequence[str], inside: Mapping[str, str], outside: Mapping[str, str], *writable: Path
    ) -> list[str]:
        """The command to start with the variables `outside`. Those `inside` lead to code that a worker wrote."""
        unset = (word for name in outside if name not in inside for word in ("-u", name))
        changed = (f"{name}={value}" for name, value in inside.items() if outside.get(name) != value)
        return [*self.enter(self.granted.and_write(*writable)), "/usr/bin/env", *unset, *changed, *command]


def variables_within(checkout: Path, temporary: Path, rights: Rights) -> dict[str, str]:
    """Tools that cannot run without writing a cache get one that the sandbox lets them write."""
    caches = checkout / FOLDER / "caches"
    if not os.path.lexists(caches):
        evidence.write(caches / ".gitignore", "*\n", durable=False)
    offline = {} if rights.network else {"UV_NO_SYNC": "1"}
    return {"TMPDIR": str(temporary), **{name: str(caches / tool) for name, tool in _CACHES.items()}, **offline}
