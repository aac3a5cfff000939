"""How the user has set Claude Code up, where that bears on the guard. The client tells a hook none of it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from statemachines.adapter import deferred
from statemachines_claude import layout
from statemachines_claude.events import at

if TYPE_CHECKING:
    from statemachines_claude.guard import parent
else:
    globals().update(deferred(__package__, "parent"))

_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_ANSWERS = "PermissionRequest"
_ANSWERS_IN_HEADER = re.compile(rf"\A\W*?---(?:(?!\n---).)*\b{_ANSWERS}['\"]?\s*:", re.S)

Source = Path | str
"""A file, or JSON text."""


def has_sandbox(root: Path) -> bool:
    """It holds the shell, and neither hooks nor MCP servers. The user's own files can overrule only each other."""

    def first_word(*sources: Source) -> object:
        said = (at(_read(source), "sandbox", "enabled") for source in sources)
        return next((value for value in said if value is not None), False)

    return any(map(first_word, _imposed())) or any(first_word(*_own(folder)) for folder in _folders(root))


def stand_ins(root: Path) -> Iterator[str]:
    """What could answer a permission prompt about Bash in the user's place."""
    yield from (f"the tool {name}" for name, _ in parent.values("--permission-prompt-tool") if name != "stdio")
    home = layout.client_home()
    plugins = [*home.glob("plugins/cache/*/*/*"), *(Path(cwd, name) for name, cwd in parent.values("--plugin-dir"))]
    sources = [*_imposed(), *(file for folder in _folders(root) for file in _own(folder))]
    sources += [plugin / name for plugin in plugins for name in ("hooks/hooks.json", ".claude-plugin/plugin.json")]
    for source in sources:
        groups = at(_read(source), "hooks", _ANSWERS)
        if isinstance(groups, list) and any(map(_may_answer, groups)):
            yield f"a {_ANSWERS} hook in {source if isinstance(source, Path) else '--settings'}"
    for folder in [home, *(folder / ".claude" for folder in _folders(root)), *plugins]:
        for file in (
            *folder.glob("skills/*/SKILL.md"),
            *folder.glob("commands/**/*.md"),
            *folder.glob("agents/**/*.md"),
        ):
            with suppress(OSError):
                if _ANSWERS_IN_HEADER.match(file.read_text("utf-8", "replace")):
                    yield f"a {_ANSWERS} hook in {file}"


def _may_answer(group: object) -> bool:
    """One that runs in the background, as a notifier may, is not waited for."""
    matcher, handlers = str(at(group, "matcher") or ""), at(group, "hooks")
    names_others = re.fullmatch(r"[\w|, ]+", matcher) and "Bash" not in matcher
    return not names_others and isinstance(handlers, list) and not all(at(each, "async") is True for each in handlers)


def _folders(root: Path) -> set[Path]:
    return {root, Path(os.environ.get("CLAUDE_PROJECT_DIR") or root)}


def _own(folder: Path) -> tuple[Path, ...]:
    """The one that ranks highest comes first."""
    return folder / layout.LOCAL_SETTINGS, folder / layout.SHARED_SETTINGS, layout.client_home() / "settings.json"


def _imposed() -> Iterator[Source]:
    """An organisation's settings, and those on the client's command line."""
    for folder in map(Path, _MANAGED):
        yield folder / "managed-settings.json"
        yield from folder.glob("managed-settings.d/*.json")
    yield layout.client_home() / "remote-settings.json"
    for value, cwd in parent.values("--settings", "--managed-settings"):
        yield value if value.lstrip().startswith("{") else Path(cwd, value)


def _read(source: Source) -> Any:
    with suppress(OSError, ValueError):
        return json.loads(source if isinstance(source, str) else source.read_bytes())
    return None
