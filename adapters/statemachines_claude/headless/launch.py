"""The command line that gives Claude Code one assignment's rights, and no others."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from statemachines import InvalidInput
from statemachines.adapter import documents
from statemachines.adapter.agents import Assignment
from statemachines.adapter.workspace import Workspace
from statemachines_claude import layout
from statemachines_claude.events import at
from statemachines_claude.headless import sandbox
from statemachines_claude.setup import entries

_READING, _EDITING = ["Read", "Grep", "Glob"], ["Edit", "Write", "NotebookEdit"]
_STREAMS = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]


def arguments(assignment: Assignment) -> list[str]:
    """In the mode `dontAsk`, whatever neither the sandbox nor the guard allows is denied."""
    has_shell = bool(assignment.write) and sandbox.can_confine_commands()
    tools = [*_READING, *(_EDITING if assignment.write else []), *(["Bash"] * has_shell)]
    options = {
        "--tools": ",".join(tools),
        "--permission-mode": "dontAsk",
        "--settings": documents.dumps(_settings(assignment, has_shell)).decode(),
        # A reviewer meets the project's settings as a worker left them, and they can name commands to run.
        "--setting-sources": None if assignment.write else "user",
        "--json-schema": assignment.schema and documents.dumps(assignment.schema).decode(),
        "--max-budget-usd": assignment.max_cost_usd,
        "--model": assignment.model or (assignment.route and assignment.route.model),
        "--effort": None if assignment.model else assignment.route and assignment.route.effort,
    }
    given = (word for option, value in options.items() if value for word in (option, str(value)))
    return ["-p", *_STREAMS, "--strict-mcp-config", "--disable-slash-commands", *given]


def variables(assignment: Assignment) -> dict[str, str]:
    """Those for its commands go in a script that only their shell reads."""
    script = assignment.folder / "variables.sh"
    script.write_text("".join(f"export {name}={shlex.quote(v)}\n" for name, v in assignment.for_commands.items()))
    return {**assignment.environment, "CLAUDE_ENV_FILE": str(script), "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}


def _settings(assignment: Assignment, has_shell: bool) -> dict[str, Any]:
    project = _project_settings(assignment.checkout)
    denied = [rule for file in project if isinstance(rules := at(file, "permissions", "deny"), list) for rule in rules]
    readable = [f"Read(/{folder}/**)" for folder in assignment.read]
    return {
        "permissions": {"deny": [rule for rule in denied if isinstance(rule, str)], "allow": readable},
        **({"sandbox": sandbox.settings(assignment.rights)} if has_shell else {}),
        # Installed hooks of ours would wait for an MCP server that this session lacks, and then deny everything.
        **({"disableAllHooks": True} if assignment.write and any(map(entries.our_hooks, project)) else {}),
    }


def _project_settings(checkout: Path) -> list[entries.Json]:
    found = []
    for root in dict.fromkeys([checkout, Workspace(checkout).main_root]):
        for name in (layout.SHARED_SETTINGS, layout.LOCAL_SETTINGS):
            with suppress(InvalidInput, OSError):  # the client skips such a file too
                found.append(entries.load(root / name))
    return found
