"""What an instance has been through."""

from collections.abc import Iterator
from typing import Any

from statemachines.journal.transaction import View
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.world import Sent


def story(view: View, machine: Lifecycle[Any, Any, Any], id: str, *, parts: bool) -> list[Sent]:
    """The events of an instance and, with `parts`, of those that belong to it, in the order of their commits."""
    entries = view.history(machine, id)
    for name, part in _parts(machine.name, view.get(machine, id).data) if parts else ():
        entries += view.history(name, part)
    return [Sent(e.machine, e.id, e.event, e.state) for e in sorted(entries, key=lambda entry: entry.seq)]


def _parts(machine: str, data: Any) -> Iterator[tuple[str, str]]:
    if machine == "task":
        yield from (("dispatch", attempt.id) for attempt in data.attempts)
