"""Enforces the task protocol on Claude Code."""

from statemachines.operations.clients import Client

CLIENT = Client(
    "Claude Code", ("CLAUDECODE",), ("AI_AGENT", "CLAUDE", "COREPACK_ENABLE", "GIT_EDITOR"), reports_cost=False
)
