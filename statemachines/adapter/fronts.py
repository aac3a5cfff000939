"""Adding commands and MCP tools, and asking who may call a command."""

from statemachines.cli.main import COMMANDS
from statemachines.cli.output import DOCUMENT, Group, format_reasons, say, show, show_unmet, wants_json
from statemachines.mcp.tool import Tool, Unlisted

# fmt: off
__all__ = [
    "COMMANDS", "DOCUMENT", "Group", "Tool", "Unlisted", "format_reasons", "say", "show", "show_unmet", "wants_json",
]
