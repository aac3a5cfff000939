"""Whether Claude Code sandboxes its shell. It does not sandbox hooks or MCP servers, and tells neither of them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from statemachines.adapter import deferred
from statemachines_claude import layout
from statemachines_claude.events import at

if TYPE_CHECKING:
    from statemachines_claude.guard import parent
else:
    globals().update(deferred(__package__, "parent"))

_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")


def is_on(root: Path) -> bool:
    """By the source of settings that ranks highest. The user's own files can turn off only each other."""
    if any(map(_enables, _imposed())):
        return True
    started_in = Path(os.environ.get("CLAUDE_PROJECT_DIR") or root)
    personal = layout.client_home() / "settings.json"
    for folder in {root, started_in}:
        files = (folder / layout.LOCAL_SETTINGS, folder / layout.SHARED_SETTINGS, personal)
        if next((said for file in files if (said := _enables(file)) is not None), False):
            return True
    return False


def _imposed() -> Iterator[Path | str]:
    """An organisation's settings, and those on the client's command line."""
    for folder in map(Path, _MANAGED):
        yield folder / "managed-settings.json"
        yield from folder.glob("managed-settings.d/*.json")
    yield layout.client_home() / "remote-settings.json"
    yield from parent.settings_given()


def _enables(settings: Path | str) -> object:
    with suppress(OSError, ValueError):
        return at(json.loads(settings if isinstance(settings, str) else settings.read_bytes()), "sandbox", "enabled")
    return None
