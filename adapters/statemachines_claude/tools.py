"""The hook handler, as a tool of the MCP server."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from statemachines.adapter.fronts import Unlisted
from statemachines_claude import events, layout
from statemachines_claude.handler import Handler


def tools() -> Iterator[Unlisted]:
    handler = Handler(os.getcwd())

    def hook(arguments: Mapping[str, Any]) -> str:
        name, answer = handler.answer(lambda: events.decode_template(arguments))
        return answer.as_json(name)

    yield Unlisted(layout.HOOK_TOOL, hook)
