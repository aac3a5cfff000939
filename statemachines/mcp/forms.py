"""Putting a choice to the user in the client's own form, which no model can fill in."""

import asyncio
from collections.abc import Sequence
from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext

from statemachines.kernel import codec


class FormFirst(Exception):
    """Ends a call. The client shows the form, and makes the call again with the answer."""

    def __init__(self, key: str, form: types.ElicitRequestFormParams) -> None:
        self.result = types.InputRequiredResult(input_requests={key: types.ElicitRequest(params=form)})


def choose(
    context: ServerRequestContext[Any],
    call: types.CallToolRequestParams,
    loop: asyncio.AbstractEventLoop,
    question: str,
    options: Sequence[str],
) -> str | None:
    """The field is required and has no default, since a client may accept an empty form unasked."""
    session, key = context.session, codec.digest([question, *options])  # so that no answer reaches another question
    schema = {
        "type": "object",
        "properties": {"choice": {"type": "string", "enum": [*options]}},
        "required": ["choice"],
    }
    if not (session.client_capabilities and session.client_capabilities.elicitation):
        return None
    answer = (call.input_responses or {}).get(key)
    if session.can_send_request:  # as a server could before the protocol of 2026
        asking = session.elicit_form(question, schema, context.request_id)
        try:
            answer = asyncio.run_coroutine_threadsafe(asking, loop).result()
        except MCPError:
            return None
    elif answer is None:
        raise FormFirst(key, types.ElicitRequestFormParams(message=question, requested_schema=schema))
    filled = answer.content if isinstance(answer, types.ElicitResult) and answer.action == "accept" else None
    return next((option for option in options if option == (filled or {}).get("choice")), None)
