"""Drives a CER cycle on Codex threads."""

from statemachines.adapter import Client

SERVER_NAME = "statemachines"
"""Our name in Codex: as its client, and as an MCP server in its configuration."""

TESTED_VERSION = "0.177.4"


CLIENT = Client(
    "Codex",
    markers=("CODEX_THREAD_ID",),
    own_variables=("CODEX",),
    keeps="statemachines_codex.status:kept",
    accounts="statemachines_codex.account:account",
)
