"""Reads a machine of the `transitions` library, flat or nested, without changing it or loading that library."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from statemachines.kernel.table import listed, state_name

CALLBACKS = ("prepare", "before", "after")


class ForeignState(NamedTuple):
    name: str
    """With those of its ancestors, as the library spells it."""
    title: str
    parent: str | None
    initial: tuple[str, ...]
    is_parallel: bool
    own: Any
    """The library's object."""


class ForeignRow(NamedTuple):
    trigger: str
    source: str
    dest: str | None
    scope: str
    """The prefix of the state in which it was declared."""
    own: Any


def is_foreign(machine: object) -> bool:
    """Whoever has made one has loaded the library."""
    library = sys.modules.get("transitions")
    return library is not None and isinstance(machine, library.Machine)


def name_of_machine(machine: Any) -> str:
    return str(machine.name).removesuffix(": ")


def initial_of(scope: Any, prefix: str = "") -> tuple[str, ...]:
    return tuple(prefix + (getattr(state, "name", None) or state_name(state)) for state in listed(scope.initial))


def states_of(machine: Any) -> list[ForeignState]:
    """A parent comes before its children."""

    def inside(scope: Any, parent: str | None) -> Iterator[ForeignState]:
        for title, own in getattr(scope, "states", {}).items():
            name = title if parent is None else f"{parent}{_separator(machine)}{title}"
            initial = initial_of(own, name + _separator(machine)) if getattr(own, "states", None) else ()
            yield ForeignState(name, title, parent, initial, len(initial) > 1, own)
            yield from inside(own, name)

    return [*inside(machine, None)]


def rows_of(machine: Any) -> list[ForeignRow]:
    """Its author's, without the `to_STATE` rows that the library adds. Those declared deepest come first."""
    scopes = [(state.name + _separator(machine), state.own) for state in reversed(states_of(machine))]
    rows = []
    for prefix, scope in (*scopes, ("", machine)):
        for trigger, event in getattr(scope, "events", {}).items():
            for source, candidates in event.transitions.items():
                added = next((each for each in candidates if _could_be_automatic(machine, trigger, each)), None)
                rows += [
                    ForeignRow(trigger, prefix + source, each.dest and prefix + each.dest, prefix, each)
                    for each in candidates
                    if each is not added
                ]
    return rows


def _could_be_automatic(machine: Any, trigger: str, transition: Any) -> bool:
    names = f"to_{transition.dest}", f"to_{machine.model_attribute}_{transition.dest}"
    is_bare = not any(getattr(transition, part) for part in ("conditions", *CALLBACKS))
    return bool(machine.auto_transitions) and trigger in names and is_bare


def _separator(machine: Any) -> str:
    return getattr(machine.state_cls, "separator", "_")
