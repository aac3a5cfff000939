"""Makes tools of the verbs' declarations."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

import attrs

from statemachines.mcp.tool import Tool, described
from statemachines.operations.declaration import Caller, Service, Verb, verbs_of
from statemachines.operations.project import Project
from statemachines.operations.tasks.verbs import Tasks


def tools_of(group: str, service: type[Service[Any]]) -> Iterator[Tool[Any]]:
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
                if each.name not in declared.not_for_models
            }
            takes = attrs.make_class(name, fields, frozen=True, kw_only=True)
            tool = f"{group}_{name.replace('-', '_')}"
            yield Tool(tool, declared.tool, takes, partial(_perform, verb, service), declared.caller is Caller.READER)


def task_tools() -> Iterator[Tool[Any]]:
    return tools_of("task", Tasks)


def _perform(verb: Verb[..., Any], service: type[Service[Any]], project: Project, arguments: Any) -> object:
    given = attrs.asdict(arguments, recurse=False)
    result, adds = verb.perform(service(project.context), given), verb.declared.tool_adds
    return {**verb.answer(result, given), **(adds(project.context, result) if adds else {})}
