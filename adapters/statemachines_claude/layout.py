"""Where our configuration lies in a project, and the tools that need no decision. The guard and installer share it."""

import os
from pathlib import Path

LOCAL_SETTINGS = ".claude/settings.local.json"
SHARED_SETTINGS = ".claude/settings.json"
SERVERS = ".mcp.json"
RECEIPT = ".claude/statemachines.json"
SKILL_NAME = "statemachines"
SKILL = f".claude/skills/{SKILL_NAME}/SKILL.md"
ROLE = ".claude/agents/{}.md"
HOOK_TOOL = "claude_hook"
HEADLESS = "STATEMACHINES_CLAUDE_HEADLESS"
"""Set in a session that we started and guard over its own pipes, where the installed hooks have nothing to do."""

LONGEST_WAIT_SECONDS = 6 * 3600
"""For a call or a hook that runs a task's checks, each of which has a limit of its own."""

HARMLESS_TOOLS = (
    *("Read", "Grep", "Glob", "LS", "LSP", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch"),
    *("ListAgents", "ListMcpResourcesTool", "ReadMcpResourceTool", "TaskOutput", "TaskStop"),
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TodoWrite"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
    *("ReportFindings", "StructuredOutput", "SubagentHandback"),
)
"""They read, plan or hand a report back."""


def client_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
