"""Our tools in the MCP server: the hook handler, and the task verbs with results that are fitted to Claude Code."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from attrs import evolve

from statemachines import Project, Refused
from statemachines.adapter.fronts import Tool, Unlisted
from statemachines.adapter.tasks import DispatchView, TaskView
from statemachines.adapter.tools import Diff, JobView, task_tools
from statemachines_claude import briefing, events, layout
from statemachines_claude.handler import Handler

_START = (
    "Use this for every fix or feature that the user asks for: a worker edits, the checks run, another reviews. "
    "First find the paths, since you edit no source while it is open. Or, for a change of a few lines, edit first "
    "and pass fromDiff, with the files that you edited as write. Then do as each result's `next` says."
)
_ADVANCE = "Go on with a task after a stop. It runs the checks, and gives the next `launch` or closes the task."
_AT_HAND = {"task_start": _START, "task_advance": _ADVANCE}
"""These come with the first request. The others cost nothing until the model searches for them."""


def tools() -> Iterator[Tool[Any] | Unlisted]:
    handler = Handler(os.getcwd())

    def hook(arguments: Mapping[str, Any]) -> str:
        name, answer = handler.answer(lambda: events.decode_template(arguments))
        return answer.as_json(name)

    yield Unlisted(layout.HOOK_TOOL, hook)
    # A command of the agent's choosing goes through Bash, where the user's own rules and sandbox hold it.
    for tool in task_tools(without=("command",), present=_shortened):
        if tool.name in _AT_HAND:
            tool = evolve(tool, description=_AT_HAND[tool.name], meta={"anthropic/alwaysLoad": True})
        yield evolve(tool, run=partial(_with_advice, tool))


def _with_advice(tool: Tool[Any], project: Project, arguments: object) -> object:
    try:
        return tool.run(project, arguments)
    except Refused as refusal:
        refusal.details = {**refusal.details, "next": briefing.on_stop(refusal.reasons)}
        raise


def _shortened(verb: str, result: object) -> object:
    match result:
        case TaskView() if verb != "inspect":  # which is asked for its detail
            return briefing.brief(result)
        case DispatchView():
            return {"id": result.task, **briefing.launching(result.id, result.agent)}
        case JobView(status=status, tests=tests, log=log, reasons=reasons):
            return {"status": status, "tests": tests, "log": log and log.path, "faults": [r.message for r in reasons]}
        case Diff(files=files, patch=patch, page=page, pages=pages):
            more = f" Call this again with page {page + 1} for more." if page < pages else ""
            return f"{patch}\nPage {page} of {pages}.{more}" if files else "Nothing has changed."
    return None
