"""The MCP server, on standard input and output."""

import logging
import signal
from collections.abc import Collection, Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from statemachines import __version__
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import Failure, InvalidInput, as_failure
from statemachines.mcp.schema import schema_of
from statemachines.mcp.tool import Tool, Unlisted
from statemachines.mcp.wire import MAX_CALLS_AT_ONCE, Incoming, Outgoing
from statemachines.operations.project import Project

GROUP = "statemachines.tools"
TASKS = EntryPoint("tasks", "statemachines.mcp.deriving:task_tools", GROUP)


def serve(sets: Collection[str]) -> None:
    """Serve the tools of the named sets, for the project around the current folder, until the client hangs up."""
    found = list(_gather(sets))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the thread that reads the input cannot be interrupted
    unlisted = {tool.name: tool for tool in found if isinstance(tool, Unlisted)}
    anyio.run(_run, {tool.name: tool for tool in found if isinstance(tool, Tool)}, unlisted)


def _gather(sets: Collection[str]) -> Iterator[Tool[Any] | Unlisted]:
    points = {point.name: point for point in (TASKS, *entry_points(group=GROUP))}
    if unknown := [name for name in sets if name not in points]:
        raise InvalidInput.of(*(f"--tools: {name} is not one of {', '.join(points)}" for name in unknown))
    for name, point in points.items():
        try:
            yield from (tool for tool in point.load()() if name in sets or isinstance(tool, Unlisted))
        except Exception as error:
            if name in sets:
                raise
            logging.warning("Serving without the %s tools, which cannot be loaded: %r", name, error)


async def _run(tools: Mapping[str, Tool[Any]], unlisted: Mapping[str, Unlisted]) -> None:
    listing = [_listed(tool) for tool in tools.values()]
    apart = anyio.CapacityLimiter(MAX_CALLS_AT_ONCE)  # so that running checks leave a thread to read the input

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listing)

    async def call_tool(_context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        tool, arguments = tools.get(call.name), call.arguments or {}
        try:
            if tool is None:
                raise InvalidInput.of(f"{call.name}: is not one of {', '.join(tools)}")
            return _result(await anyio.to_thread.run_sync(_use, tool, arguments, abandon_on_cancel=True, limiter=apart))
        except (Failure, OSError) as error:
            return _result(_as_json({"reasons": as_failure(error).reasons}), failed=True)

    server = Server("statemachines", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
    outgoing = Outgoing()
    async with stdio_server(Incoming(unlisted, outgoing), outgoing) as (received, replies):
        await server.run(received, replies, server.create_initialization_options())


def _listed(tool: Tool[Any]) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=tool.read_only)
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=schema_of(tool.takes), annotations=hints
    )


def _use(tool: Tool[Any], arguments: Mapping[str, Any]) -> str:
    request = documents.load(tool.takes, arguments, tool.name)
    with Project.open() as project:
        return _as_json(tool.run(project, request))


def _as_json(result: object) -> str:
    return codec.dumps(documents.dump(result)).decode()


def _result(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)
