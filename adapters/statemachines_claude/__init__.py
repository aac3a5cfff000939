"""Enforces the task protocol on Claude Code."""

from statemachines.adapter import Client

CLIENT = Client(
    "Claude Code",
    markers=("CLAUDECODE",),
    own_variables=("AI_AGENT", "CLAUDE", "COREPACK_ENABLE", "GIT_EDITOR"),
    reports_cost=False,
)
