"""Drives a CER cycle on Codex threads."""

SERVER_NAME = "statemachines"
"""Our name in Codex: as its client, and as an MCP server in its configuration."""

TESTED_VERSION = "0.177.4"

from statemachines.operations.clients import Client

CLIENT = Client("Codex", ("CODEX_THREAD_ID", "CODEX_SANDBOX"), ("CODEX",))
