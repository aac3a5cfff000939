"""The task verbs as MCP tools, for an adapter that fits them to its client."""

from statemachines.mcp.deriving import task_tools
from statemachines.operations.tasks.views import JobView
from statemachines.workspace.changes import Diff

__all__ = ["Diff", "JobView", "task_tools"]
