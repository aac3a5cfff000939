"""Makes tools of the verbs' declarations."""

import inspect
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import attrs

from statemachines.mcp.tool import PROGRESS, Tool, described
from statemachines.operations.declaration import Caller, Service, Verb, verbs_of
from statemachines.operations.project import Project
from statemachines.operations.tasks.verbs import Tasks

PAGE_CHARACTERS = 20_000
"""Clients cut a longer result short, or move it to a file."""

Present = Callable[[str, Any], object]


def tools_of(
    group: str, service: type[Service[Any]], without: Collection[str] = (), present: Present | None = None
) -> Iterator[Tool[Any]]:
    """One for each verb that says what a model is to be told of it. No verb of a host's or a person's may."""
    for name, verb in verbs_of(service).items():
        if (declared := verb.declared).tool:
            assert declared.caller in (Caller.READER, Caller.AGENT), f"{name} is not for agents"
            if declared.for_a_person:
                assert declared.for_a_person[0] in declared.not_for_models, f"{name} offers a person's argument"
            fields = {
                each.name: attrs.field(
                    default=attrs.NOTHING if each.default is inspect.Parameter.empty else each.default,
                    type=each.takes,
                    metadata=described(each.arg.help),
                )
                for each in verb.parameters
                if each.name not in (*declared.not_for_models, *without)
            }
            takes = attrs.make_class(name, fields, frozen=True, kw_only=True)
            tool = f"{group}_{name.replace('-', '_')}"
            run = partial(_perform, verb, service, present)
            yield Tool(tool, declared.tool, takes, run, declared.caller is Caller.READER)


def task_tools(without: Collection[str] = (), present: Present | None = None) -> Iterator[Tool[Any]]:
    """No tool takes the arguments in `without`. `present` may answer for a verb's name and result, or give None."""
    return tools_of("task", Tasks, without, present)


def _perform(
    verb: Verb[..., Any], service: type[Service[Any]], present: Present | None, project: Project, arguments: Any
) -> object:
    given, adds = attrs.asdict(arguments, recurse=False), verb.declared.tool_adds
    result = verb.perform(service(project.context), given, on_progress=PROGRESS.get(), page_characters=PAGE_CHARACTERS)
    if present and (answer := present(verb.name or "", result)):
        return answer
    return {**verb.answer(result, given), **(adds(project.context, result) if adds else {})}
