"""What a shell offers after a Tab: machines, their instances' ids, their events and their states."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from glob import escape, glob
from typing import Any, TypeAlias

import click
from click.shell_completion import CompletionItem

from statemachines.kernel.lifecycle import Lifecycle, sendable
from statemachines.operations import catalogue
from statemachines.operations.project import Project

Completer: TypeAlias = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]
_MOST = 500


def machines(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    """A shell completes either words or files, so the built-in names show only where no file begins so."""
    names = [] if glob(f"{escape(typed)}*") else [name for name in catalogue.NAMES if name.startswith(typed)]
    return [*map(CompletionItem, names)] or [CompletionItem(typed, type="file")]


def _offering(words: Callable[[Lifecycle[Any, Any, Any], dict[str, Any]], Iterable[str]]) -> Completer:
    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
        given = context.params
        with suppress(Exception):  # half a command may be wrong in any way, and a Tab is no place to say so
            machine = catalogue.lifecycle(given.get("machine") or given.get("reference") or context.args[0])
            fitting = (word for word in words(machine, given) if word.startswith(typed) and word.isprintable())
            return [*map(CompletionItem, fitting)][:_MOST]
        return []

    return complete


@_offering
def ids(machine: Lifecycle[Any, Any, Any], _: dict[str, Any]) -> Iterable[str]:
    with Project.open() as project:
        return project.context.journal.ids(machine)


@_offering
def events(machine: Lifecycle[Any, Any, Any], given: dict[str, Any]) -> Iterable[str]:
    """Once the instance is named, only those that it takes."""
    if not given.get("id"):
        return machine.event_by_name
    with Project.open() as project:
        return sendable(machine.accepts(project.context.journal.get(machine, given["id"]).state))


@_offering
def states(machine: Lifecycle[Any, Any, Any], _: dict[str, Any]) -> Iterable[str]:
    return machine.state_by_name
