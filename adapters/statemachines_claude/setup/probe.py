"""Calls the hook through the installed MCP server, as Claude Code would."""

import json
import tempfile
from pathlib import Path
from typing import TextIO

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client, types

from statemachines_claude import layout
from statemachines_claude.setup.entries import Json


def ask(entry: Json, root: Path, environment: dict[str, str], events: list[Json], seconds: float) -> list[Json]:
    """Start the server that `entry` names, and give its answer to each event."""
    server = StdioServerParameters(
        command=entry["command"], args=entry["args"], cwd=root, env=environment | entry.get("env", {})
    )

    async def converse(log: TextIO) -> list[str]:
        with anyio.fail_after(seconds):
            async with stdio_client(server, log) as streams, ClientSession(*streams) as session:
                await session.initialize()
                calls = [types.CallToolRequestParams(name=layout.HOOK_TOOL, arguments=event) for event in events]
                # Not `call_tool`, which complains of a tool that is not listed.
                results = [
                    await session.send_request(types.CallToolRequest(params=call), types.CallToolResult)
                    for call in calls
                ]
        return [getattr(result.content[0], "text", "") for result in results]

    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w+", errors="replace") as log:
        try:
            return [json.loads(text or "{}") for text in anyio.run(converse, log)]
        except Exception as error:
            log.seek(0)
            raise ChildProcessError(f"the server failed: {log.read().strip()[-300:] or repr(error)}") from None
