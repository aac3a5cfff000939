"""The command line that gives Claude Code one assignment's rights, and no others."""

import shlex
from typing import Any

from statemachines.adapter import documents
from statemachines.adapter.agents import Assignment
from statemachines.adapter.workspace import Workspace
from statemachines_claude import layout
from statemachines_claude.headless import installed, safeguards, sandbox
from statemachines_claude.setup import entries

_READING, _EDITING = ["Read", "Grep", "Glob"], ["Edit", "Write", "NotebookEdit"]
_STREAMS = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]


def arguments(assignment: Assignment) -> list[str]:
    """In the mode `dontAsk`, whatever neither the sandbox nor the guard allows is denied."""
    has_shell = bool(assignment.write) and sandbox.can_confine_commands()
    tools = [*_READING, *(_EDITING if assignment.write else []), *(["Bash"] * has_shell)]
    meets_our_hooks = bool(assignment.write) and safeguards.has_our_hooks(assignment.checkout)
    options = {
        "--tools": ",".join(tools),
        "--permission-mode": "dontAsk",
        "--settings": documents.dumps(_settings(assignment, has_shell)).decode(),
        # A reviewer meets the project's settings as a worker left them, and they can name commands to run.
        "--setting-sources": None if assignment.write else "user",
        "--mcp-config": meets_our_hooks and documents.dumps(installed.SERVERS).decode(),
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
    own = {"CLAUDE_ENV_FILE": str(script), safeguards.MAIN_ROOT: str(Workspace(assignment.checkout).main_root)}
    return {**assignment.environment, **own, entries.FOREGROUND: "1", layout.HEADLESS: "1"}


def _settings(assignment: Assignment, has_shell: bool) -> dict[str, Any]:
    readable = [f"Read(/{folder}/**)" for folder in assignment.read]
    return {
        "permissions": {**safeguards.rules(assignment.checkout), "allow": readable},
        **({"hooks": safeguards.hooks(assignment.checkout)} if assignment.write else {}),
        **({"sandbox": sandbox.settings(assignment.rights)} if has_shell else {}),
    }
