"""The MCP server, on standard input and output."""

import asyncio
import logging
import signal
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from itertools import count
from threading import Event
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from statemachines import __version__
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import Failure, InvalidInput, as_failure
from statemachines.mcp.forms import FormFirst, choose
from statemachines.mcp.schema import schema_of
from statemachines.mcp.tool import CHOOSE, PROGRESS, Tool, Unlisted
from statemachines.mcp.wire import MAX_CALLS_AT_ONCE, Incoming, Outgoing
from statemachines.operations.cancellation import CANCELLED, Cancelled
from statemachines.operations.declaration import Progress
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
    outgoing = Outgoing()
    incoming = Incoming(unlisted, outgoing)

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listing)

    async def call_tool(
        context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if (tool := tools.get(call.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {call.name}. The tools are {', '.join(tools)}.")
        with incoming.cancellable(context.request_id) as cancelled:
            use = partial(_use, tool, call.arguments or {}, cancelled, _progress(context))
            CHOOSE.set(partial(choose, context, call, asyncio.get_running_loop()))
            try:
                return _result(await anyio.to_thread.run_sync(use, abandon_on_cancel=True, limiter=apart))
            except FormFirst as form:
                return form.result
            except (Failure, OSError) as error:
                failure = as_failure(error)
                return _result(_as_json({**failure.details, "reasons": failure.reasons}), failed=True)

    server = Server("statemachines", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server(incoming, outgoing) as (received, replies):
        await server.run(received, replies, server.create_initialization_options())


def _progress(context: ServerRequestContext[Any]) -> Progress:
    """The protocol wants a figure that only grows, and one call may run several checks. So it counts the reports."""
    loop, reports = asyncio.get_running_loop(), count(1)

    def report(check: str, seconds: float, line: str) -> None:
        message = f"{check} has run for {seconds:.0f} s  {' '.join(line.split())}"[:200].rstrip()
        if not loop.is_closed():
            asyncio.run_coroutine_threadsafe(context.session.report_progress(next(reports), message=message), loop)

    return report


def _listed(tool: Tool[Any]) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=tool.read_only)
    schema, meta = schema_of(tool.takes), dict(tool.meta) if tool.meta else None
    return types.Tool(name=tool.name, description=tool.description, input_schema=schema, annotations=hints, _meta=meta)


def _use(tool: Tool[Any], arguments: Mapping[str, Any], cancelled: Event, on_progress: Progress) -> str:
    request = documents.load(tool.takes, arguments, tool.name)
    CANCELLED.set(cancelled)
    PROGRESS.set(on_progress)
    with suppress(Cancelled), Project.open() as project:
        answer = tool.run(project, request)
        return answer if isinstance(answer, str) else _as_json(answer)
    return "The call was cancelled."


def _as_json(result: object) -> str:
    return codec.dumps(documents.dump(result)).decode()


def _result(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)
