"""Where our configuration lies in a project, and the tools that need no decision. The guard and installer share it."""

LOCAL_SETTINGS = ".claude/settings.local.json"
SHARED_SETTINGS = ".claude/settings.json"
SERVERS = ".mcp.json"
RECEIPT = ".claude/statemachines.json"
SKILL_NAME = "statemachines"
SKILL = f".claude/skills/{SKILL_NAME}/SKILL.md"
ROLE = ".claude/agents/{}.md"
HOOK_TOOL = "claude_hook"

HARMLESS_TOOLS = (
    *("Read", "Grep", "Glob", "LS", "LSP", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch"),
    *("ListAgents", "ListMcpResourcesTool", "ReadMcpResourceTool", "TaskOutput", "TaskStop"),
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TodoWrite"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
    *("ReportFindings", "StructuredOutput", "SubagentHandback"),
)
"""They read, plan or hand a report back."""
