"""Quiets the hooks of `claude install` in a session that we guard ourselves, and leaves the user's own hooks on.

Claude Code can only turn all hooks off, or none. So the server that ours call is played here, and objects to nothing.
"""

from statemachines_claude.calls import SERVER
from statemachines_claude.events import at

SERVERS = {"mcpServers": {SERVER: {"type": "sdk", "name": SERVER}}}


def reply(message: object) -> dict[str, object]:
    """To one of the client's MCP messages."""
    results: dict[object, object] = {
        "initialize": {
            "protocolVersion": at(message, "params", "protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": SERVER, "version": "1"},
        },
        "tools/list": {"tools": []},
        "tools/call": {"content": [{"type": "text", "text": "{}"}]},
    }
    return {"jsonrpc": "2.0", "id": at(message, "id") or 0, "result": results.get(at(message, "method"), {})}
