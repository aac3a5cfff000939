"""What the user has set up to hold Claude Code back in a project. A worktree lacks whatever of it is uncommitted."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from statemachines import InvalidInput
from statemachines.adapter.workspace import Workspace
from statemachines_claude import layout
from statemachines_claude.events import PRE_TOOL_USE, at
from statemachines_claude.setup import entries

MAIN_ROOT = "STATEMACHINES_MAIN_ROOT"
_SCRIPT = re.compile(r"""CLAUDE_PROJECT_DIR(?=\}?"?/([^\s"';|&]+))""")


def rules(checkout: Path) -> dict[str, list[str]]:
    """Those that deny, and those that ask, which with nobody to answer deny too."""
    files = list(_settings_in({checkout, Workspace(checkout).main_root}))
    return {kind: [rule for file in files for rule in _rules(file, kind)] for kind in ("deny", "ask")}


def hooks(checkout: Path) -> dict[str, list[entries.Json]]:
    """Those of the user's own checkout that can deny a tool use. The client runs a repeated hook once."""
    main = Workspace(checkout).main_root
    groups = (group for file in _settings_in({main} - {checkout}) for group in at(file, "hooks", PRE_TOOL_USE) or ())
    return {PRE_TOOL_USE: [group | {"hooks": list(_theirs(group["hooks"], checkout, main))} for group in groups]}


def has_our_hooks(checkout: Path) -> bool:
    return any(map(entries.our_hooks, _settings_in({checkout, Workspace(checkout).main_root})))


def _theirs(handlers: Iterable[entries.Json], checkout: Path, main: Path) -> Iterator[entries.Json]:
    def where(script: re.Match[str]) -> str:
        return MAIN_ROOT if (main / script[1]).exists() and not (checkout / script[1]).exists() else script[0]

    for handler in (each for each in handlers if not entries.is_our_hook(each)):
        command = at(handler, "command")
        yield handler | {"command": _SCRIPT.sub(where, command)} if isinstance(command, str) else handler


def _rules(file: entries.Json, kind: str) -> list[str]:
    given = at(file, "permissions", kind)
    return [rule for rule in given if isinstance(rule, str)] if isinstance(given, list) else []


def _settings_in(roots: Iterable[Path]) -> Iterator[entries.Json]:
    for path in (root / name for root in sorted(roots) for name in (layout.SHARED_SETTINGS, layout.LOCAL_SETTINGS)):
        with suppress(InvalidInput, OSError):  # the client skips such a file too
            yield entries.load(path)
