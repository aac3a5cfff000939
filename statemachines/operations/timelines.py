"""What an instance has been through."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from statemachines.cer.machines.batch import batch_key
from statemachines.journal.transaction import View
from statemachines.kernel.errors import Refused
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.world import Sent


def story(view: View, machine: Lifecycle[Any, Any, Any], id: str, *, parts: bool) -> list[Sent]:
    """The events of an instance and, with `parts`, of those that belong to it, in the order of their commits."""
    entries = view.history(machine, id)
    for name, part in _parts(machine.name, view.get(machine, id).data) if parts else ():
        with suppress(Refused):  # a batch that never reached a recipient in this journal
            entries += view.history(name, part)
    return [Sent(e.machine, e.id, e.event, e.state) for e in sorted(entries, key=lambda entry: entry.seq)]


def _parts(machine: str, data: Any) -> Iterator[tuple[str, str]]:
    if machine == "task":
        yield from (("dispatch", attempt.id) for attempt in data.attempts)
    elif machine == "cycle":
        for sent in data.batches:
            yield from (("delivery", sent.message_id), ("batch", batch_key(sent.thread_id, sent.batch_id)))
