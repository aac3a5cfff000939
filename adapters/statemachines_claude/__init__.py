"""Enforces the task protocol on Claude Code."""

from statemachines.adapter import BRIEF, Client

CLIENT = Client(
    "Claude Code",
    markers=("CLAUDECODE",),
    own_variables=("AI_AGENT", "BASH_MAX_TIMEOUT_MS", BRIEF, "CLAUDE", "COREPACK_ENABLE", "GIT_EDITOR"),
    reports_cost=False,
)
